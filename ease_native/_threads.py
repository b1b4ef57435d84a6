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

_quota = _cgroups.cpu_quota()
_limiting = threading.Lock()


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


def after_blas(work: float, n_threads: int) -> int:
    """OpenBLAS's idle threads spin for up to 0.1 s, which would stall a short parallel loop."""
    return threads_for(work / 64, n_threads)


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def blas_threads(n_threads: int) -> Iterator[None]:
    """Hand the cores from OpenMP to BLAS, which uses at most `n_threads` of them."""
    _cpu.stop_openmp_threads()
    with ExitStack() as stack:
        paths = [info["filepath"] for info in _blas().info() if info["num_threads"] > n_threads]
        # The count is process-wide. If overlapping fits each restored it, one could do so wrongly.
        if paths and _limiting.acquire(blocking=False):
            stack.callback(_limiting.release)
            stack.enter_context(_blas().select(filepath=paths).limit(limits=n_threads))
        yield
