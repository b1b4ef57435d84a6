"""Weights from items and from pairs of items, for the higher-order model."""

from typing import Self

import numpy as np

from ease_native import _native
from ease_native._data._csr import Rows
from ease_native._data._stored import StoredArrays, row_arrays
from ease_native._runtime import _memory
from ease_native._runtime._steps import Report
from ease_native._runtime._threads import threads_for
from ease_native._weights import _base
from ease_native._weights._base import Weights
from ease_native._weights._scales import Scales
from ease_native.typing import Array


def with_pairs(histories: Rows, pairs: Rows) -> Rows:
    """The histories, and after their columns one for each entry (i, j) of `pairs`: x_i x_j."""
    indptr = _native.kernels.count_with_pairs(histories, pairs)
    count, is_binary = int(indptr[-1]), histories.values is None
    task = f"Listing the pairs in {histories.n_rows:,} histories"
    _memory.require((4 if is_binary else 12) * count, task, "Lower n_pairs")
    values = None if is_binary else np.empty(count)
    extended = Rows(indptr, np.empty(count, np.int32), values, pairs.n_rows + len(pairs.indices))
    _native.kernels.write_with_pairs(histories, pairs, extended)
    return extended


class PairedWeights(Weights):
    """The matrix has a column per item, and a row per item and then per entry of `pairs`."""

    form = "paired"
    marking_arrays = mapped_arrays = ("paired_weights",)

    def __init__(self, matrix: Array, pairs: Rows, diagonal: Array) -> None:
        self.matrix, self.pairs, self.diagonal = matrix, pairs, diagonal
        self.n_items, self.dtype = pairs.n_rows, matrix.dtype
        self._scale = np.ones(self.n_items, self.dtype)

    def to_arrays(self) -> dict[str, Array]:
        return {"paired_weights": self.matrix, **row_arrays("pairs", self.pairs)}

    @classmethod
    def from_arrays(
        cls, stored: StoredArrays, diagonal: Array, scales: Scales, n_users: int
    ) -> Self:
        n = len(diagonal)
        pairs = stored.rows("pairs", n, n)
        shape = n + len(pairs.indices), n
        return cls(stored.get("paired_weights", shape, "f4", "f8"), pairs, diagonal)

    def score_rows(self, histories: Rows, out: Array, n_threads: int, report: Report) -> None:
        features = with_pairs(histories, self.pairs)
        n_threads = threads_for(len(features.indices) * self.n_items, n_threads)
        _native.kernels.score_rows(features, self.matrix, self._scale, out, n_threads)
        report(out.size)

    def features(self, histories: Rows) -> Rows:
        return with_pairs(histories, self.pairs)

    def columns(self, items: Array, n_threads: int) -> Array:
        return self.matrix[:, items].astype(np.float64)

    def prefers_pairs(self, histories: Rows, pairs: Rows) -> bool:
        return False

    def shares(self, history: Rows, item: int, n_threads: int) -> Array:
        """The two items of a pair each get half of its share."""
        features, n_own = with_pairs(history, self.pairs), len(history.indices)
        terms = features.numbers() * self.matrix[features.indices, item]
        held, shares = features.indices[n_own:] - self.n_items, terms[:n_own] + 0.0
        for members in (self.pairs.entry_rows()[held], self.pairs.indices[held]):
            np.add.at(shares, np.searchsorted(history.indices, members), terms[n_own:] / 2)
        return np.asarray(shares)

    def densify(self, n_threads: int) -> Self:
        return self

    def to_array(self, n_threads: int) -> Array:
        """The weights of the single items."""
        out = _base.square_array(self.n_items, self.dtype)
        out[:] = self.matrix[: self.n_items]
        return out
