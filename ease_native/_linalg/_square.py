"""Work on a dense square matrix, in steps."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from ease_native import _native
from ease_native._native import _lapack
from ease_native._runtime import _threads
from ease_native._runtime._steps import Report, spans
from ease_native.typing import Array

# Work between two chances for Ctrl-C: a second or two on two cores.
STEP_FLOPS = 4e11
# The most rows of a triangle in one call of BLAS. LAPACK is slower, and gets the root of this.
LEAF = 1024
N_PROBES = 8  # columns in a product, as in src/common.pxi


@contextmanager
def blas_job(report: Report, n_threads: int) -> Iterator[_lapack.Job]:
    """What a routine of `_lapack` needs: its threads, its steps, and where to report."""
    strip = STEP_FLOPS * max(1, n_threads / 4)
    with _threads.sharing_blas(n_threads) as n_callers:
        yield _lapack.Job(report, LEAF, strip, _threads.SERIAL, n_callers)


def mirror(matrix: Array, n_threads: int) -> None:
    """Copy the lower triangle to the upper one."""
    n_threads = _threads.threads_for(8 * matrix.size, n_threads)
    for rows in spans(len(matrix), 4096 * n_threads):
        _native.kernels.mirror(matrix, rows.start, rows.stop, n_threads)


def reorder(matrix: Array, sources: Array, n_threads: int) -> None:
    """Make it matrix[sources][:, sources], in place."""
    n_threads = _threads.threads_for(8 * matrix.size, n_threads)
    _native.kernels.reorder(matrix, sources.astype(np.int32), n_threads)


def times(matrix: Array, probes: Array, n_threads: int) -> Array:
    """matrix @ probes, summed in float64 without a float64 copy of the matrix."""
    out = np.empty((len(matrix), N_PROBES))
    n_threads = _threads.threads_for(8 * matrix.size, n_threads)
    for rows in spans(len(matrix), 2**28 * n_threads / len(probes)):
        _native.kernels.dense_times(matrix[rows], probes, out[rows], n_threads)
    return out
