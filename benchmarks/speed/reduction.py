"""The planned route beside the dense one and irspack: ``python -m benchmarks.speed.reduction``."""

import argparse
import gc
import math
import tempfile
import time
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

import ease_native
from benchmarks.harness import datasets, environments, machine, runner
from benchmarks.speed.worker import REPEAT_SECONDS

# Each data set's regularization, and what runs beside the planner's choice.
ROWS = {
    "citeulike-a": (500, "irspack"),
    "gowalla": (80, "dense"),
    "baskets": (500, None),
    "households": (500, None),
    "wide": (500, None),
    "ml20m": (500, "dense"),
    "small": (500, "dense"),
}
# Single runs of this one differ by a tenth, which would hide what the planner costs.
ROUNDS = {"ml20m": 4}
HEADINGS = [
    *("Data", "Solver", "Route, form, core", "Fit + top 10", "Planned", "Planning"),
    *("Peak", "Added", "Planned", "Error / largest", "Error / column"),
]


def errors(model: ease_native.EASE, X: sparse.csr_matrix) -> tuple[float, float]:
    """The worst error in 16 columns of B, from the most popular item's to the rarest's.

    The reference is conjugate gradients in float64. The error is relative to the largest weight
    of them all, and to each column's own.
    """
    X, n, penalty = X.astype(np.float64), X.shape[1], model.regularization
    A = LinearOperator((n, n), lambda v: X.T @ (X @ v) + penalty * v, dtype=np.float64)
    by_popularity = np.argsort(-X.getnnz(axis=0), kind="stable")
    ranks = np.r_[np.geomspace(1, n, 8), np.random.default_rng(0).integers(1, n, 8)].astype(int)
    everything, misses, sizes = list(range(n)), [], []
    for item in by_popularity[ranks - 1].tolist():
        column, failed = cg(A, np.eye(1, n, item)[0], rtol=1e-12)
        if failed:
            raise ArithmeticError(f"conjugate gradients did not converge for item {item}")
        expected = -column / column[item]
        expected[item] = 0
        shares = model.explain(everything, item)
        misses.append(np.abs([shares[i] for i in everything] - expected).max())
        sizes.append(np.abs(expected).max())
    return max(misses) / max(sizes), max(m / s for m, s in zip(misses, sizes, strict=True) if s)


def measure(path: Path, regularization: float, solver: str) -> dict[str, Any]:
    """Runs in a process of its own. A short run is repeated, and the best time kept."""
    X = sparse.load_npz(path)
    before, seconds, peak = machine.peak_bytes(), [], 0
    while sum(seconds) < REPEAT_SECONDS:
        model = None
        gc.collect()
        start = time.perf_counter()
        model = ease_native.EASE(regularization, solver=solver).fit(X)
        model.recommend(k=10)
        seconds.append(time.perf_counter() - start)
        peak = peak or machine.peak_bytes()
    error = errors(model, X)
    del model
    start = time.perf_counter()
    plan = ease_native.plan(X, regularization, solver=solver)
    planning = time.perf_counter() - start
    return {
        "seconds": min(seconds),
        "cells": [
            f"{plan.route}, {plan.form}, {plan.core_size:,}",
            f"{min(seconds):.3g} s",
            f"{plan.seconds + plan.ranking_seconds:.3g} s",
            f"{planning:.2f} s",
            *(f"{size / 1e6:,.0f} MB" for size in (peak, peak - before, plan.peak_bytes)),
            *(f"{value:.0e}" for value in error),
        ],
    }


def run(X: sparse.csr_matrix, regularization: float, solver: str) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        sparse.save_npz(path := Path(folder, "X.npz"), X, compressed=False)
        try:
            return machine.alone(measure, path, regularization, solver)
        except (BrokenProcessPool, MemoryError) as error:
            return {"seconds": math.inf, "cells": [f"failed: {type(error).__name__}"]}


def run_peer(peer: str, X: sparse.csr_matrix, args: argparse.Namespace) -> dict[str, Any]:
    results = runner.run(peer, X, python=environments.interpreter(peer, args.envs, args.python))
    if "failure" in results:
        return {"seconds": math.inf, "cells": [results["failure"]]}
    seconds, peak = results["fit_and_rank"], results["peak_bytes"]
    return {"seconds": seconds, "cells": ["", f"{seconds:.3g} s", "", "", f"{peak / 1e6:,.0f} MB"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", nargs="+", choices=ROWS, default=list(ROWS))
    environments.add_arguments(parser)
    args = parser.parse_args()
    machine.announce()
    print(f"| {' | '.join(HEADINGS)} |\n{'|---' * len(HEADINGS)}|")
    ratios = []
    for name in args.data:
        X, (regularization, other) = datasets.load(name), ROWS[name]
        calls = {"auto": partial(run, X, regularization, "auto")}
        if other == "dense":
            calls[other] = partial(run, X, regularization, other)
        elif other is not None:
            calls[other] = partial(run_peer, other, X, args)
        rounds = [{s: call() for s, call in calls.items()} for _ in range(ROUNDS.get(name, 1))]
        results = {s: min((r[s] for r in rounds), key=lambda r: r["seconds"]) for s in calls}
        if other is not None:
            ratio = results[other]["seconds"] / results["auto"]["seconds"]
            ratios.append(f"- {name}: {other} / auto = {ratio:.2f}")
        for solver, result in results.items():
            print(f"| {' | '.join([name, solver, *result['cells']])} |", flush=True)
    print("", *ratios, sep="\n")


if __name__ == "__main__":
    main()
