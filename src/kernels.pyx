"""The sparse and ranking kernels, built once for each instruction set.

They trust their arguments: ease_native validates every index before it gets here.
"""

include "common.pxi"
include "rows.pxi"
include "lookup.pxi"
include "gram.pxi"
include "square.pxi"
include "packed.pxi"
include "sort.pxi"
include "caps.pxi"
include "select.pxi"
include "score.pxi"
include "panels.pxi"
include "pruned.pxi"
include "lagged.pxi"
include "products.pxi"
include "neighbors.pxi"
include "order.pxi"
include "eliminate.pxi"
include "sweeps.pxi"
include "conjugate.pxi"
