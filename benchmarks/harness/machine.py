"""What a benchmark records: times, the machine, and its own process."""

import multiprocessing
import os
import platform
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

Calls = list[Callable[[], Any]]


def timed(call: Callable[[], Any]) -> tuple[float, Any]:
    """The seconds, and the result, so that freeing it is off the clock."""
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def fastest_with_result(calls: Calls, seconds: float = 0.3) -> tuple[float, Any]:
    """The mean time of a call in the best round, and the last call's result.

    There are at least two rounds, unless the first takes 2 s.
    """
    rounds: list[float] = []
    while sum(rounds) < (2 if len(rounds) == 1 else seconds) and len(rounds) < 100:
        rounds.append(0)
        for call in calls:
            result = None
            elapsed, result = timed(call)
            rounds[-1] += elapsed
    return min(rounds) / len(calls), result


def fastest(calls: Calls, seconds: float = 0.3) -> float:
    return fastest_with_result(calls, seconds)[0]


def n_cores() -> int:
    """Count the cores that this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def cpu_model() -> str:
    return _proc_field("cpuinfo", "model name") or platform.processor() or platform.machine()


def peak_bytes() -> int:
    """Return this process's peak resident memory so far."""
    # On Linux ru_maxrss starts at the parent's peak, whereas VmHWM starts afresh at exec.
    if peak := _proc_field("self/status", "VmHWM"):
        return int(peak.removesuffix("kB")) * 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # in bytes on macOS


def blas() -> list[str]:
    """Describe each BLAS that this process has loaded."""
    try:
        from threadpoolctl import threadpool_info
    except ImportError:  # an environment made by hand
        return []
    return sorted(
        f"{pool['internal_api']} {pool['version']} {pool.get('architecture', '')}, "
        f"{pool['num_threads']} threads"
        for pool in threadpool_info()
        if pool["user_api"] == "blas"
    )


def alone(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call it in a new process, so that its peak memory is its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def summary() -> str:
    return f"{cpu_model()}, {n_cores()} cores; {'; '.join(blas())}\n"


def announce() -> None:
    """Name the machine on stderr. Stdout is for the Markdown that `benchmarks.publish` keeps."""
    print(summary(), file=sys.stderr)


def _proc_field(file: str, field: str) -> str | None:
    path = Path("/proc", file)
    for line in path.read_text().splitlines() if path.exists() else []:
        if line.startswith(field):
            return line.partition(":")[2].strip()
    return None
