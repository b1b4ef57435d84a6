"""Decides how many threads the kernels and BLAS get."""

import math
import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

from ease_native import _cgroups, _cpu
from ease_native._errors import positive_int

# Below this many vectorised additions, waking more threads costs more than it saves.
SERIAL = 2**21
# The BLAS of the wheels of NumPy and SciPy.
TILED = {("openblas", "pthreads")}

_quota = _cgroups.cpu_quota()
_limiting = threading.Lock()
_limits: list[Any] = []  # the one in force, if any


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return math.ceil(min(cores or 1, _quota))


def resolve(n_threads: int | None) -> int:
    """The threads to use. More than the usable cores would only get in each other's way."""
    if n_threads is None or n_threads == -1:
        return min(_cpu.openmp_threads(), usable_cores())
    return min(positive_int("n_threads", n_threads), usable_cores())


def threads_for(work: float, n_threads: int) -> int:
    return n_threads if work >= SERIAL else 1


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def sharing_blas(n_threads: int) -> Iterator[int]:
    """How many of our threads may call BLAS at once, so that at most `n_threads` work.

    OpenBLAS's own threads would spin for 0.1 s after each call and stall the kernels that follow,
    so it is held to one. Any other BLAS keeps its threads, and is called from one of ours.
    """
    libraries = _blas().lib_controllers
    counts = [library.num_threads for library in libraries]
    tiled = {(lib.internal_api, getattr(lib, "threading_layer", "")) for lib in libraries} == TILED
    n_threads = min([n_threads, *counts])
    limit = 1 if tiled else n_threads
    with ExitStack() as stack:
        # The count is process-wide. If overlapping fits each restored it, one could do so wrongly.
        if max(counts, default=0) > limit and _limiting.acquire(blocking=False):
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
