"""Only the largest weights, as a sparse matrix: small and fast, and no longer exact."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from ease_native import _native
from ease_native._data._csr import Rows
from ease_native._data._stored import StoredArrays, row_arrays
from ease_native._runtime import _memory
from ease_native._runtime._progress import Progress
from ease_native._runtime._steps import Report, spans
from ease_native._runtime._threads import threads_for
from ease_native._weights import _base
from ease_native._weights._base import Weights
from ease_native._weights._dense import DenseWeights
from ease_native._weights._scales import Scales
from ease_native.typing import Array


class PrunedWeights(Weights):
    form = "pruned"
    marking_arrays = ("pruned_indptr",)

    def __init__(self, rows: Rows, dtype: np.dtype[np.generic], diagonal: Array | None) -> None:
        self.rows, self.diagonal = rows, diagonal
        self.n_items, self.dtype = rows.n_rows, dtype

    def to_arrays(self) -> dict[str, Array]:
        values = self.rows.numbers().astype(self.dtype, copy=False)
        return row_arrays("pruned", self.rows._replace(values=values))

    @classmethod
    def from_arrays(
        cls, stored: StoredArrays, diagonal: Array, scales: Scales, n_users: int
    ) -> "PrunedWeights":
        dtype = stored.vector("pruned_values", "f4", "f8").dtype
        return cls(stored.rows("pruned", len(diagonal), len(diagonal)), dtype, diagonal)

    def _additions(self, histories: Rows) -> float:
        return len(histories.indices) * len(self.rows.indices) / self.n_items

    def score_rows(self, histories: Rows, out: Array, n_threads: int, report: Report) -> None:
        _native.kernels.score_sparse(
            histories, self.rows, out, threads_for(8 * out.size, min(n_threads, len(out)))
        )
        report(out.size)

    def select(
        self,
        histories: Rows,
        items: Array,
        selection: Any,
        n_threads: int,
        report: Report,
    ) -> None:
        n_scores, additions = histories.n_rows * self.n_items, self._additions(histories)
        if 32 * additions > n_scores:  # scanning whole rows then beats tracking what was touched
            return self.select_by_rows(histories, selection, n_threads, report)
        n_threads = threads_for(128 * additions, n_threads)
        for users in spans(histories.n_rows, histories.n_rows * _base.STEP / 128 / (additions + 1)):
            part = histories.span(users)
            _native.kernels.select_sparse(part, self.rows, selection, users.start, n_threads)
            report(part.n_rows * self.n_items)

    def prefers_pairs(self, histories: Rows, pairs: Rows) -> bool:
        return True

    def score_pairs(self, histories: Rows, pairs: Rows, n_threads: int) -> Array:
        out, additions = np.empty(len(pairs.indices)), self._additions(histories)
        n_threads = threads_for(64 * additions, n_threads)
        for users in spans(histories.n_rows, histories.n_rows * _base.STEP / 64 / (additions + 1)):
            _native.kernels.score_sparse_pairs(
                histories.span(users),
                self.rows,
                pairs.span(users),
                out[pairs.indptr[users.start] :],
                n_threads,
            )
        return out

    def densify(self, n_threads: int) -> DenseWeights:
        return DenseWeights(self.to_array(n_threads), self.diagonal)

    def to_array(self, n_threads: int) -> Array:
        out = _base.square_array(self.n_items, self.dtype)
        return np.asarray(self.rows.to_scipy(self.dtype).toarray(out=out))


def prune(weights: Weights, keep: int, n_threads: int) -> PrunedWeights:
    """Keep the largest weights of each row, by magnitude. Zeros are not stored."""
    n = weights.n_items
    keep = min(keep, n)
    if isinstance(weights, PrunedWeights):
        return PrunedWeights(_largest(weights.rows, keep), weights.dtype, weights.diagonal)
    task = f"A sparse copy of {keep:,} weights for each of {n:,} items"
    _memory.require(36 * n * keep, task, "Prune with a lower keep")
    items = np.arange(n, dtype=np.int32)
    targets, values = np.empty((n, keep), np.int32), np.empty((n, keep), weights.dtype)
    with Progress("Pruning", n) as progress:
        for part, rows in weights.row_blocks(weights.inputs(Rows.units(items, n)), n_threads):
            if keep < n:
                threads = threads_for(8 * rows.size, n_threads)
                selection = _native.kernels.Selection(
                    len(rows), keep, items, items, None, None, None
                )
                _native.kernels.keep_largest(rows, selection, targets[part], values[part], threads)
            else:
                targets[part], values[part] = items, rows
            progress.advance(len(rows))
    indptr = np.arange(n + 1, dtype=np.int64) * keep
    kept = Rows(indptr, targets.ravel(), values.ravel().astype(np.float64), n).tidied()
    kept = kept if values.all() else kept.where(kept.numbers() != 0)
    return PrunedWeights(kept, weights.dtype, weights.diagonal)


def _largest(rows: Rows, keep: int) -> Rows:
    assert rows.values is not None
    _memory.require(32 * len(rows.values), "Pruning again", "Prune the original model")
    kept = np.ones(len(rows.values), bool)
    for row in np.flatnonzero(np.diff(rows.indptr) > keep).tolist():
        start, stop = rows.indptr[row : row + 2]
        kept[start + np.argsort(-np.abs(rows.values[start:stop]), kind="stable")[keep:]] = False
    return rows.where(kept)


def to_sparse(weights: Weights, n_threads: int) -> Any:
    """B as a new SciPy CSR array."""
    pruned = (
        weights
        if isinstance(weights, PrunedWeights)
        else prune(weights, weights.n_items, n_threads)
    )
    rows = pruned.rows
    assert rows.values is not None
    _memory.require(12 * len(rows.values), "A copy of the weights", "Prune with a lower keep")
    indptr = rows.indptr.astype(np.int32 if len(rows.values) < 2**31 else np.int64)
    arrays = rows.values.astype(weights.dtype), rows.indices.copy(), indptr
    return sp.csr_array(arrays, shape=(weights.n_items, weights.n_items))
