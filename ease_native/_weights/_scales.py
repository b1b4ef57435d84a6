"""The vectors that turn the inverse P into the weights B."""

from typing import NamedTuple

import numpy as np

from ease_native.typing import Array


class Scales(NamedTuple):
    """The vectors in B = diag(rows) (I - P diag(μ)) diag(columns).

    `own` is the diagonal of I - P diag(μ), which is each item's weight for itself. It stands in
    for μ. A vector that is None has its value in plain EASE: 0 for `own`, and 1 for the others.
    """

    own: Array | None = None
    rows: Array | None = None
    columns: Array | None = None

    def of_precision(self, diagonal: Array) -> Array:
        """What each column of P is multiplied by, -μ times `columns`, given P's diagonal."""
        factors = (-1 if self.own is None else self.own - 1) / diagonal
        return factors if self.columns is None else factors * self.columns

    def shifted(self, diagonal: Array) -> Array:
        """The diagonal to put in P, so that its product with those factors includes the I."""
        return np.zeros(len(diagonal)) if self.own is None else diagonal * self.own / (self.own - 1)
