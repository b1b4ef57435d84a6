"""Only the largest weights, as a sparse matrix: small and fast, and no longer exact."""

from collections.abc import Iterator

import numpy as np

from ease_native import _memory, _native, _weights
from ease_native._dense import DenseWeights
from ease_native._lazy import lazy
from ease_native._progress import Progress, Report, spans
from ease_native._rows import Array, Rows
from ease_native._threads import threads_for
from ease_native._weights import ColumnBlock, Weights


class PrunedWeights(Weights):
    form = "pruned"

    def __init__(self, rows: Rows, dtype: np.dtype[np.generic], diagonal: Array | None) -> None:
        self.rows, self.diagonal = rows, diagonal
        self.n_items, self.dtype = rows.n_rows, dtype

    @lazy
    def _columns(self) -> Rows:
        return self.rows.transpose()

    def score_rows(self, histories: Rows, out: Array, n_threads: int, report: Report) -> None:
        _native.kernels.score_sparse(
            histories, self.rows, out, threads_for(8 * out.size, min(n_threads, len(out)))
        )
        report(out.size)

    def column_blocks(self, items: Array, n_threads: int) -> Iterator[ColumnBlock]:
        ones = np.ones(self.n_items, self.dtype)
        for part in spans(len(items), _weights.BLOCK / self.n_items):
            matrix = self._columns.take(items[part]).to_scipy(self.dtype).toarray()
            yield ColumnBlock(items[part], matrix, np.arange(len(matrix), dtype=np.int32), ones)

    def prefers_columns(self, histories: Rows, items: Array) -> bool:
        return False

    def densify(self, n_threads: int) -> DenseWeights:
        return DenseWeights(self.to_array(n_threads), self.diagonal)

    def to_array(self, n_threads: int) -> Array:
        out = _weights.square_array(self.n_items, self.dtype)
        return np.asarray(self.rows.to_scipy(self.dtype).toarray(out=out))


def prune(weights: Weights, keep: int, n_threads: int) -> PrunedWeights:
    """Keep the largest weights of each row, by magnitude. Zeros are not stored."""
    n = weights.n_items
    if isinstance(weights, PrunedWeights) and keep >= np.diff(weights.rows.indptr).max():
        return weights
    keep = min(keep, n)
    _memory.require(
        36 * n * keep, f"Keeping {keep:,} weights for each of {n:,} items", "Keep fewer"
    )
    items = np.arange(n, dtype=np.int32)
    targets, values = np.empty((n, keep), np.int32), np.empty((n, keep), weights.dtype)
    with Progress("Pruning", n) as progress:
        for part, rows in weights.row_blocks(Rows.units(items, n), n_threads):
            np.fill_diagonal(rows[:, part], 0)  # a factored form leaves rounding there
            if keep < n:
                threads = threads_for(8 * rows.size, n_threads)
                selection = _native.kernels.Selection(len(rows), keep, items, None, None)
                selection.offer_scores(np.abs(rows), 0, threads)
                selection.drain(items, targets[part], values[part], threads)
                targets[part].sort()
            else:
                targets[part] = items
            values[part] = np.take_along_axis(rows, targets[part], axis=1)
            progress.advance(len(rows))
    indptr = np.arange(n + 1, dtype=np.int64) * keep
    kept = Rows(indptr, targets.ravel(), values.ravel().astype(np.float64), n)
    kept = kept if values.all() else kept.where(values.ravel() != 0)
    return PrunedWeights(kept, weights.dtype, weights.diagonal)
