"""A Gram matrix that the caller gave."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from ease_native import _native
from ease_native._data import _interactions
from ease_native._data._events import not_finite
from ease_native._linalg import _gram, _square
from ease_native._native import _lapack
from ease_native._runtime import _threads
from ease_native._runtime._steps import Report, spans
from ease_native.typing import Array

# Of the difference between G_ij and G_ji, relative to the root of G_ii G_jj.
TOLERANCE = 1e-5


class GivenGram:
    """A dense or sparse G of any real type, read a strip at a time and never changed."""

    sparse = None
    flops = 0.0
    scratch_bytes = 16 * _gram.BLOCK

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
        for rows in spans(self.n_items, _gram.BLOCK / self.n_items):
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
        return _square.times(matrix, probes, n_threads)
    strips = (matrix[rows] for rows in spans(len(matrix), _gram.BLOCK / len(matrix)))
    return np.vstack(
        [_square.times(np.ascontiguousarray(s, dtype), probes, n_threads) for s in strips]
    )
