"""Decides how many threads the kernels and BLAS get."""

import math
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

from ease_native import _cgroups, _cpu
from ease_native._errors import positive_int

# Below this many vectorised additions, waking more threads costs more than it saves.
SERIAL = 2**21

_quota = _cgroups.cpu_quota()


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
    """OpenBLAS's idle threads spin for some 30 ms, which would stall a short parallel loop."""
    return threads_for(work / 64, n_threads)


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


class _Limits:
    """BLAS has one thread count per process: overlapping fits restore it when the last one ends."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.lock = threading.Lock()
        self.holders = 0
        self.original: list[int] = []


_limits = _Limits()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_limits.reset)


@contextmanager
def blas_threads(n_threads: int) -> Iterator[None]:
    """Hand the cores from OpenMP to BLAS, which uses at most `n_threads` of them."""
    libraries = _blas().lib_controllers
    _cpu.stop_openmp_threads()
    with _limits.lock:
        if not _limits.holders:
            _limits.original = [library.num_threads for library in libraries]
        _limits.holders += 1
    try:
        _set_threads(libraries, [min(count, n_threads) for count in _limits.original])
        yield
    finally:
        with _limits.lock:
            _limits.holders -= 1
            if not _limits.holders:
                _set_threads(libraries, _limits.original)


def _set_threads(libraries: list[Any], counts: list[int]) -> None:
    for library, count in zip(libraries, counts, strict=True):
        if library.num_threads != count:
            library.set_num_threads(count)
