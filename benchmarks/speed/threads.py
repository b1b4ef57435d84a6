"""How a fit and a ranking scale with threads: ``python -m benchmarks.speed.threads``."""

import argparse
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any
from unittest import mock

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.harness import datasets, machine
from benchmarks.harness.report import duration
from ease_native import EASE, _native
from ease_native._native import _lapack

# The kernels that run on all threads. Any time outside them counts as serial.
THREADED = {
    _lapack: ("invert", "add_gram"),
    _native.kernels: (
        *("transpose", "gram_rows", "gram_times", "mirror", "dense_times", "score_rows"),
        *("score_panels", "score_pairs", "eliminate_round", "invert_round"),
        *("sweep_to_core", "sweep_from_core", "add_own"),
    ),
}


@contextmanager
def threaded_seconds() -> Iterator[list[float]]:
    seconds = []

    def clocked(kernel: Callable[..., Any], *arguments: Any) -> Any:
        elapsed, result = machine.timed(partial(kernel, *arguments))
        seconds.append(elapsed)
        return result

    class Selection(_native.kernels.Selection):
        def offer_scores(self, *arguments: Any) -> None:
            clocked(super().offer_scores, *arguments)

        def drain(self, *arguments: Any) -> None:
            clocked(super().drain, *arguments)

    with ExitStack() as stack:
        stack.enter_context(mock.patch.object(_native.kernels, "Selection", Selection))
        for module, names in THREADED.items():
            for name in names:
                stack.enter_context(
                    mock.patch.object(module, name, partial(clocked, getattr(module, name)))
                )
        yield seconds


def measure(call: Callable[[], Any]) -> tuple[float, float]:
    """The seconds in all, and those that were serial, of the best run within about 3 s."""
    runs, deadline = [], time.perf_counter() + 3
    while time.perf_counter() < deadline and len(runs) < 10:
        with threaded_seconds() as threaded:
            seconds = machine.timed(call)[0]
        runs.append((seconds, seconds - sum(threaded)))
    return min(runs)


def sgemm_rate(n_threads: int) -> float:
    """GFLOP/s of threads that share nothing: the most that the cores can give."""
    blocks = [np.ones((2, 2048, 2048), np.float32) for _ in range(n_threads)]

    def work(block: np.ndarray) -> None:
        for _ in range(2):
            np.matmul(block[0], block[0], out=block[1])

    with threadpool_limits(1), ThreadPoolExecutor(n_threads) as pool:
        seconds = machine.fastest([lambda: list(pool.map(work, blocks))], 1)
    return n_threads * 4 * 2048**3 / seconds / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", nargs="+", choices=datasets.DATASETS, default=["ml20m", "small"])
    cores = machine.n_cores()
    powers = sorted({*(2**p for p in range(cores.bit_length())), cores})
    parser.add_argument("--threads", nargs="+", type=int, default=powers)
    args = parser.parse_args()
    rates = [sgemm_rate(n) for n in args.threads]
    machine.announce()
    print(f"| Threads | {' | '.join(map(str, args.threads))} | Serial, first | Serial, last |")
    print("|---" + "|--:" * (len(rates) + 2) + "|")
    print(
        f"| sgemm, GFLOP/s | {' | '.join(f'{r:,.0f} ({r / rates[0]:.1f}x)' for r in rates)} | | |"
    )
    for name in args.data:
        X, model = datasets.load(name), EASE()
        fits = [measure(partial(model.set_params(n_threads=n).fit, X)) for n in args.threads]
        rankings = [measure(model.set_params(n_threads=n).recommend) for n in args.threads]
        for step, runs in (("fit", fits), ("top 10 for all", rankings)):
            cells = [f"{duration(seconds)} ({runs[0][0] / seconds:.1f}x)" for seconds, _ in runs]
            cells += [f"{serial / seconds:.2%}" for seconds, serial in (runs[0], runs[-1])]
            print(f"| {name}, {step} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
