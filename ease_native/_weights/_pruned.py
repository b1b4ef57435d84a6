"""Only some of the weights, as a sparse matrix: small and fast, and no longer exact."""

from typing import Any, NamedTuple, Self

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

# The most weights that a row keeps in each excerpt.
EXCERPT_LENGTHS = (256, 2048, 16384)
# Adding a sparse weight takes as long as adding this many dense ones.
SPARSE_COST = 64


class Excerpt(NamedTuple):
    """The largest weights of the long rows. src/pruned.pxi says how ranking uses them."""

    pattern: Rows  # with nothing in the other rows, and with its columns in no order
    values: Array
    omitted: Array  # per row, the largest magnitude that is left out
    complete: Array  # per column, whether nothing is left out


def _excerpts(pattern: Rows, values: Array) -> list[Excerpt]:
    """Rows are cut if that halves them, and if they are so long that only a few can be."""
    lengths, excerpts = np.diff(pattern.indptr), []
    for length in EXCERPT_LENGTHS:
        is_cut = lengths > max(2 * length, 3 * lengths.mean())
        if not is_cut.any():
            break
        omitted, complete = np.zeros(pattern.n_rows), np.ones(pattern.n_rows, bool)
        kept = []
        for row in np.flatnonzero(is_cut).tolist():
            start, stop = pattern.indptr[row : row + 2]
            entries = start + np.argpartition(np.abs(values[start:stop]), -length - 1)
            omitted[row] = abs(values[entries[-length - 1]])
            complete[pattern.indices[entries[:-length]]] = False
            # With the largest first, a user's k-th best score rises sooner.
            kept.append(entries[-length:][np.argsort(-np.abs(values[entries[-length:]]))])
        entries, indptr = np.concatenate(kept), np.append(0, length * np.cumsum(is_cut))
        part = Rows(indptr.astype(np.int64), pattern.indices[entries], None, pattern.n_rows)
        excerpts.append(Excerpt(part, values[entries], omitted, complete))
    return excerpts


class PrunedWeights(Weights):
    """B in CSR form. The values are apart from the pattern, as they may be float32.

    `applied` are scales that have been multiplied into the values, which `rescaled` can take out.
    """

    form = "pruned"
    marking_arrays = ("pruned_indptr",)
    mapped_arrays = ("pruned_indices", "pruned_values")

    def __init__(
        self, pattern: Rows, values: Array, diagonal: Array | None, applied: Scales | None = None
    ) -> None:
        self.pattern, self.values, self.diagonal = pattern, values, diagonal
        self.n_items, self.dtype = pattern.n_rows, values.dtype
        self._applied = applied or Scales()
        self._kernel = _native.kernels.SparseWeights(pattern, values, _excerpts(pattern, values))
        # The longer an item's row, the more histories tend to have the item.
        lengths = np.diff(pattern.indptr).astype(np.float64)
        self._typical_length = float(np.square(lengths).sum()) / max(1, len(values))

    @classmethod
    def of_rows(cls, rows: Rows, dtype: np.dtype[Any], diagonal: Array | None) -> Self:
        return cls(rows._replace(values=None), rows.numbers().astype(dtype), diagonal)

    @classmethod
    def of_scipy(cls, matrix: Any, diagonal: Array | None, applied: Scales | None = None) -> Self:
        """Take over the arrays of a CSR matrix with sorted indices."""
        matrix.eliminate_zeros()
        indptr, indices = matrix.indptr.astype(np.int64), np.asarray(matrix.indices, np.int32)
        return cls(Rows(indptr, indices, None, matrix.shape[1]), matrix.data, diagonal, applied)

    def to_arrays(self) -> dict[str, Array]:
        return row_arrays("pruned", self.pattern._replace(values=self.values))

    @classmethod
    def from_arrays(
        cls, stored: StoredArrays, diagonal: Array, scales: Scales, n_users: int
    ) -> "PrunedWeights":
        pattern = stored.pattern("pruned", len(diagonal), len(diagonal))
        return cls(
            pattern, stored.get("pruned_values", pattern.indices.shape, "f4", "f8"), diagonal
        )

    def stored_sparse(self) -> Any:
        indptr = self.pattern.indptr.astype(np.int32 if len(self.values) < 2**31 else np.int64)
        return sp.csr_array((self.values, self.pattern.indices, indptr), (self.n_items,) * 2)

    def rescaled(self, scales: Scales) -> Self:
        matrix = rescale(self.stored_sparse().copy(), self._applied, scales)
        return self.of_scipy(matrix, self.diagonal, scales)

    def drop_negative(self, n_threads: int) -> bool:
        matrix = self.stored_sparse().copy()
        np.maximum(matrix.data, 0, out=matrix.data)
        positive = self.of_scipy(matrix, self.diagonal, self._applied)
        vars(self).update(vars(positive))
        return True

    def _steps(self, histories: Rows, n_threads: int) -> tuple[list[slice], int]:
        """Runs of users with a chance for Ctrl-C in between, and the threads that they repay."""
        additions = len(histories.indices) * self._typical_length + 256 * histories.n_rows
        # Each further thread needs a new row of sums.
        n_threads = min(n_threads, histories.n_rows, 1 + int(additions // self.n_items))
        n_threads = threads_for(SPARSE_COST * additions, max(1, n_threads))
        step = n_threads * _base.STEP / SPARSE_COST * histories.n_rows / (additions + 1)
        return spans(histories.n_rows, step), n_threads

    def score_rows(self, histories: Rows, out: Array, n_threads: int, report: Report) -> None:
        self._kernel.score(histories, out, threads_for(8 * out.size, min(n_threads, len(out))))
        report(out.size)

    def top_of_one(self, history: Rows, selection: Any, n_threads: int) -> tuple[Array, Array]:
        items, scores = np.empty((1, selection.k), np.int32), np.empty((1, selection.k), self.dtype)
        self._kernel.select(history, selection, 0, 1)
        selection.drain(items, scores, 1)
        return items, scores

    def select(
        self, histories: Rows, items: Array, selection: Any, n_threads: int, report: Report
    ) -> None:
        steps, n_threads = self._steps(histories, n_threads)
        for users in steps:
            self._kernel.select(histories.span(users), selection, users.start, n_threads)
            report((users.stop - users.start) * self.n_items)

    def columns(self, items: Array, n_threads: int) -> Array:
        return np.asarray(self.stored_sparse()[:, items].toarray(), np.float64)

    def prefers_pairs(self, histories: Rows, pairs: Rows) -> bool:
        return True

    def score_pairs(self, histories: Rows, pairs: Rows, n_threads: int) -> Array:
        out = np.empty(len(pairs.indices))
        steps, n_threads = self._steps(histories, n_threads)
        for users in steps:
            part = out[pairs.indptr[users.start] :]
            self._kernel.score_pairs(histories.span(users), pairs.span(users), part, n_threads)
        return out

    def densify(self, n_threads: int) -> DenseWeights:
        return DenseWeights(self.to_array(n_threads), self.diagonal)

    def to_array(self, n_threads: int) -> Array:
        out = _base.square_array(self.n_items, self.dtype)
        return np.asarray(self.stored_sparse().toarray(out=out))


def rescale(matrix: Any, old: Scales, new: Scales) -> Any:
    """Turn CSR weights with the `old` scales, which are overwritten, into ones with the `new`.

    Off the diagonal, B_ij is a regression coefficient times rows_i (1 - own_j) columns_j.
    """

    def vectors(scales: Scales) -> tuple[Array, Array, Array]:
        ones = np.ones(matrix.shape[0])
        own = 0 * ones if scales.own is None else scales.own
        rows, columns = (ones if scale is None else scale for scale in scales[1:])
        return rows, (1 - own) * columns, rows * own * columns

    (old_rows, old_columns, _), (rows, columns, own) = vectors(old), vectors(new)
    if old.rows is not None or new.rows is not None:
        matrix.data *= np.repeat((rows / old_rows).astype(matrix.dtype), np.diff(matrix.indptr))
    if not np.array_equal(columns, old_columns):
        matrix.data *= (columns / old_columns).astype(matrix.dtype)[matrix.indices]
    if old.own is not None or new.own is not None:
        matrix = matrix - sp.dia_array((matrix.diagonal(), 0), matrix.shape)
        matrix = sp.csr_array(matrix + sp.dia_array((own.astype(matrix.dtype), 0), matrix.shape))
    return matrix


def prune(weights: Weights, keep: int, n_threads: int) -> PrunedWeights:
    """Keep the largest weights of each row, by magnitude. Zeros are not stored."""
    n = weights.n_items
    keep = min(keep, n)
    if (matrix := weights.stored_sparse()) is not None:
        return PrunedWeights.of_scipy(_largest(matrix, keep), weights.diagonal)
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
    return PrunedWeights.of_rows(kept, weights.dtype, weights.diagonal)


def _largest(matrix: Any, keep: int) -> Any:
    _memory.require(32 * matrix.nnz, "Pruning again", "Prune the original model")
    matrix = matrix.copy()
    for row in np.flatnonzero(np.diff(matrix.indptr) > keep).tolist():
        values = matrix.data[matrix.indptr[row] : matrix.indptr[row + 1]]
        values[np.argsort(-np.abs(values), kind="stable")[keep:]] = 0
    return matrix


def to_sparse(weights: Weights, n_threads: int) -> Any:
    """B as a new SciPy CSR array."""
    matrix = weights.stored_sparse()
    if matrix is None:
        matrix = prune(weights, weights.n_items, n_threads).stored_sparse()
    _memory.require(12 * matrix.nnz, "A copy of the weights", "Prune with a lower keep")
    return matrix.copy()
