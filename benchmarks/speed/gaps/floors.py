"""The least time that this machine needs for some arithmetic, or to read some bytes."""

from functools import cache, partial

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

from benchmarks.harness.machine import fastest, n_cores

CACHED_BYTES = 2**19  # within a core's second-level cache


@cache
def sgemm_rate() -> float:
    a = np.ones((3072, 3072), np.float32)
    return 2 * len(a) ** 3 / fastest([partial(np.matmul, a, a, out=a.copy())], 2)


@cache
def read_rate(n_bytes: int, n_threads: int) -> float:
    """Bytes a second of `sgemv`, over and over on a matrix of this size."""
    a = np.ones((max(1, n_bytes // 4096), 1024), np.float32)
    with threadpool_limits(n_threads):
        return a.nbytes / fastest([partial(np.dot, a, a[0])] * 3)


def arithmetic(flops: float, itemsize: int = 4) -> float:
    return flops * itemsize / 4 / sgemm_rate()


def reading(n_bytes: float, out_of: float, with_repeats: float = 0) -> float:
    """Each byte comes once from an array of size `out_of`, and then from each core's cache."""
    size = min(2 ** int(out_of).bit_length(), 2**30)
    cached = n_cores() * read_rate(CACHED_BYTES, 1)
    return max(n_bytes / read_rate(size, n_cores()), with_repeats / cached)


def ranking(histories: sparse.csr_matrix, row_bytes: float) -> float:
    """Each entry of a history reads a row of the weights. Skipping panels can beat this."""
    n_rows, distinct = histories.shape[1], len(np.unique(histories.indices))
    return reading(distinct * row_bytes, n_rows * row_bytes, histories.nnz * row_bytes)
