"""The Gram matrix G = X'X, from interactions or as the caller gave it."""

from typing import Any, Protocol

import numpy as np
import scipy.sparse as sp

from ease_native import _interactions, _lapack, _memory, _native, _threads
from ease_native._lazy import lazy
from ease_native._log import not_finite
from ease_native._progress import Report, spans
from ease_native._rows import Array, Rows

# One step of the sparse walk takes about as long as this many float32 flops of BLAS.
WALK_FLOPS = 90
# Work between two chances for Ctrl-C: a second or two on two cores.
STEP_FLOPS = 4e11
# The order of the largest triangle in a call of BLAS. LAPACK, which is slower, gets its root.
LEAF = 1024
N_PROBES = 8  # columns in a product, as in src/common.pxi
# Elements in a temporary dense block.
BLOCK = 2**22
# Of the difference between G_ij and G_ji, relative to the root of G_ii G_jj.
TOLERANCE = 1e-5


def blas_job(report: Report, n_threads: int) -> _lapack.Job:
    return _lapack.Job(report, LEAF, STEP_FLOPS * max(1, n_threads / 4), 1e7, 1)


def mirror(matrix: Array, n_threads: int) -> None:
    """Copy the lower triangle to the upper one."""
    for rows in spans(len(matrix), 4096):
        _native.kernels.mirror(matrix, rows.start, rows.stop, n_threads)


def dense_times(matrix: Array, probes: Array, n_threads: int) -> Array:
    """matrix @ probes, summed in float64 without a float64 copy of the matrix."""
    out = np.empty((len(matrix), probes.shape[1]))
    for rows in spans(len(matrix), 64 * BLOCK / len(probes)):
        _native.kernels.dense_times(matrix[rows], probes, out[rows], n_threads)
    return out


def weighted_transpose(rows: Rows, weights: Array | None, n_threads: int) -> Rows:
    """X' diag(weights)"""
    columns = rows.transpose(n_threads)
    if weights is None:
        return columns
    factors = weights[columns.indices]
    if columns.values is not None:
        factors *= columns.values
    return columns._replace(values=factors)


class Gram(Protocol):
    n_items: int
    flops: float  # that `fill` reports
    scratch_bytes: int  # that `fill` needs

    @property
    def diagonal(self) -> Array: ...

    def fill(self, out: Array, n_threads: int, report: Report) -> None:
        """Write the lower triangle."""

    def times(self, probes: Array, n_threads: int) -> Array:
        """G @ probes in float64."""


class SparseGram:
    """X' diag(weights) X. Short rows are walked pair by pair; long ones go to BLAS as dense."""

    def __init__(self, rows: Rows, weights: Array | None = None) -> None:
        self.rows, self.weights, self.n_items = rows, weights, rows.n_columns
        walk = WALK_FLOPS / 2 * np.diff(rows.indptr).astype(np.float64) ** 2
        self._heavy = walk > self.n_items**2
        # BLAS sums in the output's type, and float32 stops counting at 2²⁴.
        if not 16 <= np.count_nonzero(self._heavy) <= rows.n_rows < 2**24:
            self._heavy[:] = False
        self.flops = float(np.where(self._heavy, float(self.n_items) ** 2, walk).sum())
        self._block_rows = max(256, BLOCK // max(1, self.n_items))
        entry_bytes = 4 if rows.values is None and weights is None else 12
        self.scratch_bytes = entry_bytes * len(rows.indices)
        if self._heavy.any():
            n_dense = min(int(np.count_nonzero(self._heavy)), self._block_rows)
            self.scratch_bytes = 2 * self.scratch_bytes + 4 * n_dense * self.n_items

    @lazy
    def diagonal(self) -> Array:
        rows, terms = self.rows, None
        with np.errstate(over="ignore"):
            if self.weights is not None:
                terms = np.repeat(self.weights, np.diff(rows.indptr))
            if rows.values is not None:
                terms = rows.values**2 if terms is None else terms * rows.values**2
        if terms is None:
            return rows.column_counts()
        return np.bincount(rows.indices, terms, self.n_items)

    def fill(self, out: Array, n_threads: int, report: Report) -> None:
        heavy, light = (np.flatnonzero(m).astype(np.int32) for m in (self._heavy, ~self._heavy))
        rows = self.rows.take(light) if len(heavy) else self.rows
        columns = weighted_transpose(
            rows, None if self.weights is None else self.weights[light], n_threads
        )
        walk = self.flops - len(heavy) * self.n_items**2
        threads = _threads.threads_for(walk / 4 + self.n_items**2, n_threads)
        for items in spans(self.n_items, min(8192, self.n_items * STEP_FLOPS / 2 / (walk + 1))):
            _native.kernels.gram_rows(rows, columns, out, items.start, items.stop, threads)
            report(walk * (items.stop - items.start) / self.n_items)
        if len(heavy):
            with _threads.blas_threads(n_threads):
                self._add_dense(heavy, out, blas_job(report, n_threads))

    def _add_dense(self, users: Array, out: Array, job: _lapack.Job) -> None:
        weights = np.ones(len(users)) if self.weights is None else self.weights[users]
        for sign in (1, -1):
            chosen, roots = users[sign * weights > 0], np.sqrt(sign * weights[sign * weights > 0])
            for part in spans(len(chosen), self._block_rows):
                block = self.rows.take(chosen[part]).to_scipy(out.dtype).toarray()
                if self.weights is not None:
                    block *= roots[part, None]
                _lapack.add_gram(block, sign, out, job)

    def times(self, probes: Array, n_threads: int) -> Array:
        return _native.kernels.gram_times(self.rows, self.weights, probes, n_threads)


class KeptGram(SparseGram):
    """For several fits: it keeps a copy of the matrix, if that saves time and there is room."""

    _copy: Array | None = None

    @classmethod
    def of(cls, gram: Gram) -> "KeptGram":
        assert isinstance(gram, SparseGram)
        return cls(gram.rows, gram.weights)

    def fill(self, out: Array, n_threads: int, report: Report) -> None:
        if self._copy is not None and self._copy.dtype == out.dtype:
            np.copyto(out, self._copy)
            return report(self.flops)
        self._copy = None
        super().fill(out, n_threads, report)
        if self.flops > self.n_items**3 / 20 and 4 * out.nbytes < _memory.available():
            self._copy = out.copy()


class GivenGram:
    """A dense or sparse G of any real type, read a strip at a time and never changed."""

    flops = 0.0
    scratch_bytes = 16 * BLOCK

    def __init__(self, data: Any) -> None:
        matrix = _interactions.as_matrix(data, "G")
        if matrix.shape[0] != matrix.shape[1]:
            raise ValueError(f"G must be square, items x items, but has shape {matrix.shape}")
        if sp.issparse(matrix):
            matrix = _interactions.from_matrix(matrix, "G").to_scipy()
        self.matrix, self.n_items = matrix, matrix.shape[0]
        self.diagonal = np.array(matrix.diagonal(), np.float64)
        self._lopsided = False

    def fill(self, out: Array, n_threads: int, report: Report) -> None:
        for rows in spans(self.n_items, BLOCK / self.n_items):
            strip = self.matrix[rows].toarray() if sp.issparse(self.matrix) else self.matrix[rows]
            with np.errstate(over="ignore"):
                out[rows] = strip
        # The triangles may differ, but only as much as sums in float32 do. They are averaged.
        self._lopsided, threads = False, _threads.threads_for(out.size, n_threads)
        for rows in spans(self.n_items, 4096):
            lopsided, bad = _native.kernels.symmetrize(
                out, TOLERANCE, rows.start, rows.stop, threads
            )
            self._lopsided |= lopsided
            if bad:
                self._find_fault(out, rows)

    def _find_fault(self, out: Array, rows: slice) -> None:
        """Raise the error for the first bad pair in these rows."""
        norms = np.sqrt(np.abs(out.diagonal()))
        for i in range(rows.start, rows.stop):
            with np.errstate(all="ignore"):
                near = (
                    np.abs(out[i, : i + 1] - out[: i + 1, i])
                    <= TOLERANCE * norms[i] * norms[: i + 1]
                )
            for j in np.flatnonzero(~near):
                for at in ((j, i), (i, j), (i, i)):
                    if not np.isfinite(self.matrix[at]):
                        raise not_finite("G", self.matrix[at], *at)
                if np.isfinite([out[i, j], out[j, i], norms[i], norms[j]]).all():
                    raise ValueError(
                        f"G must be symmetric, but G[{j}, {i}] is {out[j, i]} and G[{i}, {j}] is "
                        f"{out[i, j]}; pass the whole of X.T @ X"
                    )
                raise _lapack.NotDefinite("G overflows")

    def times(self, probes: Array, n_threads: int) -> Array:
        product = _times(self.matrix, probes, n_threads)
        if self._lopsided:
            product += _times(self.matrix.T, probes, n_threads)
            product /= 2
        return product


def _times(matrix: Any, probes: Array, n_threads: int) -> Array:
    if sp.issparse(matrix):
        return np.asarray(matrix @ probes)
    dtype = np.float32 if matrix.dtype == np.float32 else np.float64
    if matrix.dtype == dtype and matrix.flags.c_contiguous and matrix.flags.aligned:
        return dense_times(matrix, probes, n_threads)
    strips = (matrix[rows] for rows in spans(len(matrix), BLOCK / len(matrix)))
    return np.vstack(
        [dense_times(np.ascontiguousarray(s, dtype), probes, n_threads) for s in strips]
    )
