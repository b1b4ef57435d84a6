"""The Gram matrix G = X'X, from interactions or as the caller gave it."""

from typing import Any, Protocol

import numpy as np
import scipy.sparse as sp

from ease_native import _interactions, _lapack, _native, _threads
from ease_native._progress import Report, spans
from ease_native._rows import Array, Rows

# One step of the sparse walk takes about as long as this many float32 flops of BLAS.
WALK_FLOPS = 90
# Work between two chances for Ctrl-C: a second or two on two cores.
STEP_FLOPS = 4e11
# The order of the largest matrix that LAPACK factorises in one call.
LEAF = 256
# Elements in a temporary dense block.
BLOCK = 2**22


def blas_job(report: Report, n_threads: int) -> _lapack.Job:
    return _lapack.Job(report, LEAF, STEP_FLOPS * max(1, n_threads / 4))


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


class Gram(Protocol):
    n_items: int
    flops: float  # that `fill` reports
    scratch_bytes: int  # that `fill` needs

    def diagonal(self) -> Array: ...

    def fill(self, out: Array, n_threads: int, report: Report) -> None:
        """Write the lower triangle."""

    def times(self, probes: Array, n_threads: int) -> Array:
        """G @ probes in float64."""


class SparseGram:
    """Users with few items are walked pair by pair; those with many go to BLAS as dense rows."""

    def __init__(self, rows: Rows) -> None:
        self.rows, self.n_items = rows, rows.n_columns
        walk = WALK_FLOPS / 2 * np.diff(rows.indptr).astype(np.float64) ** 2
        self._heavy = walk > self.n_items**2
        # BLAS sums in the output's type, and float32 stops counting at 2²⁴.
        if not 16 <= np.count_nonzero(self._heavy) <= rows.n_rows < 2**24:
            self._heavy[:] = False
        self.flops = float(np.where(self._heavy, float(self.n_items) ** 2, walk).sum())
        entry_bytes = (4 if rows.values is None else 12) * (2 if self._heavy.any() else 1)
        self.scratch_bytes = entry_bytes * len(rows.indices) + 8 * BLOCK

    def diagonal(self) -> Array:
        if self.rows.values is None:
            return self.rows.column_counts()
        with np.errstate(over="ignore"):
            return np.bincount(self.rows.indices, self.rows.values**2, self.n_items)

    def fill(self, out: Array, n_threads: int, report: Report) -> None:
        heavy, light = (np.flatnonzero(m).astype(np.int32) for m in (self._heavy, ~self._heavy))
        rows = self.rows.take(light) if len(heavy) else self.rows
        columns = rows.transpose()
        walk = self.flops - len(heavy) * self.n_items**2
        for items in spans(self.n_items, min(8192, self.n_items * STEP_FLOPS / 2 / (walk + 1))):
            _native.kernels.gram_rows(rows, columns, out, items.start, items.stop, n_threads)
            report(walk * (items.stop - items.start) / self.n_items)
        if len(heavy):
            job = blas_job(report, n_threads)
            with _threads.blas_threads(n_threads):
                for users in spans(len(heavy), max(256, BLOCK / self.n_items)):
                    block = self.rows.take(heavy[users]).to_scipy(out.dtype).toarray()
                    _lapack.add_gram(block, out, job)

    def times(self, probes: Array, n_threads: int) -> Array:
        return _native.kernels.gram_times(self.rows, probes, n_threads)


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

    def diagonal(self) -> Array:
        return np.array(self.matrix.diagonal(), np.float64)

    def fill(self, out: Array, n_threads: int, report: Report) -> None:
        for rows in spans(self.n_items, BLOCK / self.n_items):
            strip = self.matrix[rows].toarray() if sp.issparse(self.matrix) else self.matrix[rows]
            if not (finite := np.isfinite(strip)).all():
                i, j = np.argwhere(~finite)[0]
                raise _interactions.not_finite("G", strip[i, j], rows.start + i, j)
            with np.errstate(over="ignore"):
                out[rows] = strip
        _check_symmetry(out)

    def times(self, probes: Array, n_threads: int) -> Array:
        if sp.issparse(self.matrix):
            return np.asarray(self.matrix @ probes)
        dtype = np.result_type(self.matrix.dtype, np.float32)
        strips = (self.matrix[rows] for rows in spans(self.n_items, BLOCK / self.n_items))
        native = np.float32 if dtype == np.float32 else np.float64
        return np.vstack(
            [dense_times(np.ascontiguousarray(s, native), probes, n_threads) for s in strips]
        )


def _check_symmetry(gram: Array) -> None:
    """Allow only for the rounding of a G that was summed in float32."""
    norms = np.sqrt(np.abs(gram.diagonal()))
    for rows in spans(len(gram), 256):
        for columns in spans(rows.stop, 256):
            lower, upper = gram[rows, columns], gram[columns, rows].T
            if np.array_equal(lower, upper):
                continue
            apart = np.abs(lower - upper) > 1e-5 * np.outer(norms[rows], norms[columns])
            if apart.any():
                i, j = np.argwhere(apart)[0] + (rows.start, columns.start)
                raise ValueError(
                    f"G must be symmetric, but G[{i}, {j}] is {gram[i, j]} and G[{j}, {i}] is "
                    f"{gram[j, i]}; pass the whole of X.T @ X"
                )
