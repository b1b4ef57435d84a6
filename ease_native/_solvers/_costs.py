"""The rates from which every route estimates its time and memory.

Times are nanoseconds of one core of the machine in docs/performance.md, in float32. They are
constants, so the same data, threads and memory always give the same plan.
"""

from ease_native._data._csr import Rows
from ease_native._weights._factored import APPLY_NS

FLOP_NS = 1 / 235  # per flop of BLAS
SQUARE_NS = 5.0  # per element of a dense square array, to get its pages, mirror and check it
SPARSE_NS = 40.0  # per entry of a sparse matrix, to sort and move it on one thread
TRANSPOSE_NS = 10.0  # per entry of X, to transpose it

CHECK_BYTES = 500  # per item, for the check of the weights' accuracy
RANKING_USER_BYTES = 420  # per user, to rank their top 10
PANEL_BYTES = 256  # per row of a packed panel of columns
BLAS_BYTES = 2**21  # per thread of BLAS, which packs its operands there
HELD_USER_BYTES = 16  # a user's id and the start of their history
HELD_ITEM_BYTES = 48  # an item's id and its entries in the model's vectors

# Packing the weights for ranking costs as much as this many entries of histories per item.
PACKING_ENTRIES = 24
# Ranking many users skips all but this share of the panels.
SCORED_SHARE = 1 / 3


def inverse_ns(order: int) -> float:
    """The time to invert a dense matrix in float32."""
    return (FLOP_NS * order + SQUARE_NS) * float(order) ** 2


def dense_ranking_ns(rows: Rows) -> float:
    """The time to find every user's top 10 from dense weights."""
    n_items = rows.n_columns
    return APPLY_NS * SCORED_SHARE * n_items * (len(rows.indices) + PACKING_ENTRIES * n_items)


def held_bytes(rows: Rows) -> int:
    """The model's copy of the histories, its ids, and its vectors."""
    entry_bytes = 4 if rows.values is None else 12
    return (
        entry_bytes * len(rows.indices)
        + HELD_USER_BYTES * rows.n_rows
        + HELD_ITEM_BYTES * rows.n_columns
    )
