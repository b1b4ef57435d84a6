"""The vectors that turn the inverse P into the weights B."""

from typing import NamedTuple

import numpy as np

from ease_native.typing import Array


class Scales(NamedTuple):
    """B = diag(rows) (I - P diag(μ)) diag(columns), where `own` is the bracket's diagonal.

    None is as in plain EASE: 0 for `own`, and 1 for the others.
    """

    own: Array | None = None
    rows: Array | None = None
    columns: Array | None = None

    def of_precision(self, diagonal: Array) -> Array:
        """-μ columns, the factor of each column of P. `diagonal` is P's."""
        factors = (-1 if self.own is None else self.own - 1) / diagonal
        return factors if self.columns is None else factors * self.columns

    def shifted(self, diagonal: Array) -> Array:
        """The diagonal to put in P, so that its product with those factors includes the I."""
        return np.zeros(len(diagonal)) if self.own is None else diagonal * self.own / (self.own - 1)
