"""Decides how many threads the kernels and SciPy's BLAS get."""

import ctypes
import math
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache
from pathlib import Path

from scipy.linalg import cython_blas
from threadpoolctl import LibController, ThreadpoolController

from ease_native._native import _cpu
from ease_native._runtime import _cgroups
from ease_native._runtime._checks import positive_int

# Below this many vectorised additions, waking more threads costs more than it saves.
SERIAL = 2**21
# The kind of BLAS that our threads call on a tile each. SciPy's wheels have it.
TILED = {("openblas", "pthreads")}

_quota = _cgroups.cpu_quota()
_limiting = threading.Lock()
_limits: list[AbstractContextManager[object]] = []  # the one in force, if any


def usable_cores() -> int:
    """The cores that the affinity, the container's quota and the OpenMP runtime let us use."""
    if not _cpu.openmp_can_start_threads():
        return 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return math.ceil(min(cores or 1, _quota))


def resolve(n_threads: int | None) -> int:
    """The threads to use. More than the usable cores would only get in each other's way."""
    if n_threads is None or n_threads == -1:
        return min(_wanted(_cpu.openmp_threads(), _dask_limited_openmp), usable_cores())
    return min(positive_int("n_threads", n_threads), usable_cores())


def threads_for(work: float, n_threads: int) -> int:
    """One thread for a small job, and otherwise all of them."""
    return n_threads if work >= SERIAL else 1


def _serves_scipy(library: LibController) -> bool:
    """Whether SciPy calls this BLAS. NumPy, OpenCV and others each bring one of their own."""
    if sys.platform == "win32":  # There, only the folder tells which wheel a library came with.
        folder = Path(library.filepath).parent
        return folder.name == "scipy.libs" or folder.suffix != ".libs"

    def address(handle: ctypes.CDLL, symbol: str) -> int | None:
        return ctypes.cast(getattr(handle, symbol, 0), ctypes.c_void_p).value

    # A symbol is looked up in SciPy's module and in the libraries that it links, and nowhere else.
    scipy = ctypes.CDLL(cython_blas.__file__)
    return any(
        address(scipy, symbol) == address(library.dynlib, symbol) is not None
        for symbol in library.check_symbols
    )


@cache
def _blas() -> ThreadpoolController:
    """The controller of SciPy's BLAS, which is the only one that the inverse calls."""
    loaded = ThreadpoolController().select(user_api="blas")
    paths = [library.filepath for library in loaded.lib_controllers if _serves_scipy(library)]
    return loaded.select(filepath=paths)


def _written_by_dask(*variables: str) -> bool:
    """Whether these limits are in the environment only because Dask started workers from here.

    A local cluster sets them to 1 for its workers to inherit, and leaves them in this process,
    together with PYTHONHASHSEED. It keeps any value that the process was started with.
    """
    if "distributed" not in sys.modules or "PYTHONHASHSEED" not in os.environ:
        return False
    import psutil  # which Dask depends on

    at_start = psutil.Process().environ()
    return all(os.environ.get(name) == "1" and name not in at_start for name in variables)


# OpenMP and BLAS read these variables once, as they load, which they have done by now.
_dask_limited_openmp = _written_by_dask("OMP_NUM_THREADS") and _cpu.openmp_threads() == 1
_dask_limited_blas = _written_by_dask("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS") and all(
    library.num_threads == 1 for library in _blas().lib_controllers
)


def _wanted(count: int, limited_by_dask: bool) -> int:
    """A library's count of threads, unless it is the 1 that Dask meant for its workers."""
    return usable_cores() if count == 1 and limited_by_dask else count


@contextmanager
def sharing_blas(n_threads: int) -> Iterator[int]:
    """How many of our threads may call BLAS at once, so that at most `n_threads` work.

    OpenBLAS's own threads would spin for 0.1 s after each call and stall the kernels that follow,
    so it is held to one. Any other BLAS keeps its threads, and is called from one of ours.
    """
    libraries = _blas().lib_controllers
    counts = [library.num_threads for library in libraries]
    tiled = {(lib.internal_api, getattr(lib, "threading_layer", "")) for lib in libraries} == TILED
    n_threads = min([n_threads, *(_wanted(count, _dask_limited_blas) for count in counts)])
    limit = 1 if tiled else n_threads
    with ExitStack() as stack:
        # The count is process-wide. If overlapping fits each restored it, one could do so wrongly.
        if any(count != limit for count in counts) and _limiting.acquire(blocking=False):
            stack.callback(_limiting.release)
            stack.callback(_limits.clear)
            _limits.append(stack.enter_context(_blas().limit(limits=limit)))
        # threadpoolctl ignores the request while another thread has a limit in force.
        if tiled and all(library.num_threads == 1 for library in libraries):
            yield n_threads
        else:
            _cpu.stop_openmp_threads()
            yield 1


def _end_limit() -> None:
    """In a forked child, where the thread that would have ended it does not exist."""
    global _limiting
    _limiting = threading.Lock()
    while _limits:
        _limits.pop().__exit__(None, None, None)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_end_limit)
