"""The dense inverse on an NVIDIA GPU, through CuPy, in place and in n³ flops.

CuPy has no `trtri` or `lauum`, so this is the sweep operator. With D = ±L L' a diagonal block and C
its column, a sweep takes C inverse(D) C' from the matrix, and puts C inverse(D) in place of C and
-inverse(D) in place of D. Sweeping every block leaves minus the inverse.
"""

from typing import Any

import numpy as np

from ease_native import _lapack
from ease_native._progress import Report, spans
from ease_native._rows import Array

# Rows swept at once. The error grows with it, and the speed hardly does.
BLOCK = 256


def _cupy() -> Any:
    try:
        import cupy
    except ImportError as error:
        raise ImportError(
            f"device='cuda' needs CuPy: install ease-native with the extra cuda ({error})"
        ) from error
    return cupy


def available() -> float:
    """The bytes that are free on the current GPU."""
    runtime = _cupy().cuda.runtime
    try:
        return float(runtime.memGetInfo()[0])
    except runtime.CUDARuntimeError as error:
        raise ValueError(f"device='cuda' needs an NVIDIA GPU, but none works: {error}") from error


def needed(n: int, dtype: np.dtype[Any]) -> int:
    """The matrix, a few of its block columns, and the workspaces of cuBLAS and cuSOLVER."""
    return dtype.itemsize * n * (n + 12 * BLOCK) + 2**28


def invert(matrix: Array, n_negative: int, report: Report) -> None:
    """As `_lapack.invert`."""
    cp, n = _cupy(), len(matrix)
    import cupyx

    pool = cp.cuda.MemoryPool()  # CuPy's own would keep the memory from other processes
    try:
        with cp.cuda.using_allocator(pool.malloc), cupyx.errstate(linalg="raise"):
            a = cp.empty((n, n), matrix.dtype)
            _copy_lower(a.data.ptr, matrix.ctypes.data, matrix)
            for block in spans(n_negative, BLOCK) + spans(n, BLOCK, n_negative):
                _sweep(a, block, -1 if block.start < n_negative else 1)
                report((block.stop - block.start) * n**2)
            a *= -1
            _copy_lower(matrix.ctypes.data, a.data.ptr, matrix)
    except np.linalg.LinAlgError as error:
        raise _lapack.NotDefinite("a pivot has the wrong sign") from error
    finally:
        a = None
        pool.free_all_blocks()


def _copy_lower(target: int, source: int, like: Array) -> None:
    cuda, pitch = _cupy().cuda, like.strides[0]
    cuda.get_current_stream().synchronize()
    for rows in spans(len(like), 4 * BLOCK):
        at, size = rows.start * pitch, (rows.stop * like.itemsize, rows.stop - rows.start)
        cuda.runtime.memcpy2D(
            target + at, pitch, source + at, pitch, *size, cuda.runtime.memcpyDefault
        )
    cuda.runtime.deviceSynchronize()


def _sweep(a: Any, block: slice, sign: int) -> None:
    """Only the lower triangle is read."""
    from cupy import cublas
    from cupyx.scipy.linalg import solve_triangular

    cp, start, stop = _cupy(), block.start, block.stop
    root = cp.linalg.cholesky(sign * a[block, block])
    # With -I in place of D, the block itself needs no rule of its own.
    column = cp.concatenate(
        [a[block, :start].T, -cp.eye(len(root), dtype=a.dtype), a[stop:, block]]
    )
    half = solve_triangular(root, column.T, lower=True)
    cublas.syrk("N", cp.ascontiguousarray(half.T), a, -sign, 1, lower=True)
    row = sign * solve_triangular(root, half, lower=True, trans="T")
    a[block, :stop], a[stop:, block] = row[:, :stop], row[:, stop:].T
