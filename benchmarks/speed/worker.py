"""Measure one library on one matrix, in a process that `benchmarks.harness.runner` starts."""

import gc
import platform
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib.metadata import version
from typing import Any

import numpy as np
from scipy import sparse

from benchmarks.harness import machine, runner
from benchmarks.harness.machine import timed
from benchmarks.speed.adapters import ADAPTERS, Adapter

REPEATS = 5
REPEAT_SECONDS = 10  # no repeat starts once a measure has taken this long
RANK_ALL_SECONDS = 60  # a ranking expected to take longer is extrapolated...
SAMPLE_SECONDS = 15  # ...from a sample that takes at least this long
N_REQUESTS = 300
N_WARM_UPS = 20
N_CHECKED = 200


def best_of(measure: Callable[[], float]) -> float:
    deadline = time.perf_counter() + REPEAT_SECONDS
    seconds = [measure()]
    while len(seconds) < REPEATS and time.perf_counter() < deadline:
        seconds.append(measure())
    return min(seconds)


def sample(n_users: int, size: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).permutation(n_users)[:size])


def typical_users(X: sparse.csr_matrix) -> list[int]:
    """The users whose histories are nearest to the median length."""
    lengths = np.diff(X.indptr)
    nearest = np.argsort(abs(lengths - np.median(lengths)), kind="stable")
    return nearest[: N_WARM_UPS + N_REQUESTS].tolist()


def time_fit(adapter: Adapter) -> float:
    adapter.model = None  # two live models would double the peak memory
    gc.collect()
    return timed(adapter.fit)[0]


def time_ranking(adapter: Adapter, n_users: int) -> tuple[float, int]:
    """Return the seconds to rank every user, and how many users were really ranked."""
    size = 256
    while size < n_users:
        seconds = timed(partial(adapter.rank, sample(n_users, size)))[0]
        estimate = seconds * n_users / size
        if estimate <= RANK_ALL_SECONDS:
            break
        if seconds >= SAMPLE_SECONDS:
            return estimate, size
        size *= 4
    return best_of(lambda: timed(partial(adapter.rank, np.arange(n_users)))[0]), n_users


def median_seconds(calls: list[Callable[[], Any]]) -> float:
    """Time each call once, so that no request finds its own rows of B in the cache."""
    deadline = time.perf_counter() + REPEAT_SECONDS
    seconds = [timed(call)[0] for call in calls if time.perf_counter() < deadline]
    return statistics.median(seconds[min(N_WARM_UPS, len(seconds) // 2) :])


def measure(library: str, X: sparse.csr_matrix) -> Iterator[dict]:
    """Yield each group of results as soon as it is known. Times are in seconds."""
    yield {"version": version(library), "python": platform.python_version()}
    adapter = ADAPTERS[library](X)
    yield {"blas": machine.blas(), **adapter.details()}

    # The allocator may keep what a repeat frees, so read the memory after the first fit.
    fit = time_fit(adapter)
    yield {"fit": fit, "fit_peak_bytes": machine.peak_bytes(), "blas": machine.blas()}

    n_users = X.shape[0]
    yield {"top_items": adapter.items(adapter.rank(sample(n_users, N_CHECKED)))}

    requests = [adapter.requests(user) for user in typical_users(X)]
    for name in requests[0]:
        yield {name: best_of(partial(median_seconds, [request[name] for request in requests]))}
    del requests  # they hold the model

    rank_all, n_ranked = time_ranking(adapter, n_users)
    yield {"rank_all": rank_all, "n_ranked": n_ranked, "peak_bytes": machine.peak_bytes()}

    if fit < REPEAT_SECONDS:
        fit = min(fit, best_of(partial(time_fit, adapter)))
    yield {"fit": fit, "fit_and_rank": fit + rank_all}


if __name__ == "__main__":
    runner.serve(measure)
