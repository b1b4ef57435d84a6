"""Updates, the paper's large shapes, streaming and Dask: ``python -m benchmarks.speed.scale``.

All the data is generated. Each measure has a process of its own.
"""

import argparse
import copy
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from benchmarks.harness import datasets, machine
from benchmarks.harness.machine import timed
from ease_native import EASE, GramAccumulator, files

IDS = {"user": "user", "item": "item"}
N_NEW = 100


def peak() -> str:
    return f"peak {machine.peak_bytes() / 1e9:.2f} GB"


def as_table(X: sparse.csr_matrix) -> pd.DataFrame:
    return pd.DataFrame(dict(zip(IDS, X.nonzero(), strict=True)))


def update(path: Path) -> str:
    table = as_table(sparse.load_npz(path))
    is_new = table["user"] > table["user"].max() - N_NEW
    old, new = EASE().fit(table[~is_new], **IDS), table[is_new]
    seconds = [timed(lambda: copy.copy(old).partial_fit(new))[0] for _ in range(3)]
    refit = timed(lambda: EASE().fit(table, **IDS))[0]
    shown = ", ".join(f"{s:.2f} s ({refit / s:.1f}x)" for s in seconds)
    return f"adding {N_NEW} users, three times: {shown}; a refit: {refit:.1f} s"


def fit(path: Path) -> str:
    X = sparse.load_npz(path)
    seconds, model = timed(lambda: EASE().fit(X))
    return f"{X.shape}, {X.nnz:,} pairs: {seconds:.1f} s, {model.form_}, {model.dtype_}, {peak()}"


def stream(pattern: Path) -> str:
    """From Parquet files, as `ease-native fit --stream` does it, but without the inverse."""
    total, summing, start = GramAccumulator(), 0.0, time.perf_counter()
    for batch in files.stream_interactions(pattern):
        summing += timed(lambda batch=batch: total.add(batch, **IDS))[0]
    grouping = time.perf_counter() - start - summing
    return f"{total!r}: reading and grouping {grouping:.1f} s, Gram {summing:.1f} s, {peak()}"


def dask_steps(pattern: Path) -> str:
    """The workers' seconds in each step, summed, on two workers of one thread each."""
    import dask.dataframe as dd
    from distributed import Client, get_task_stream

    from ease_native.adapters import dask

    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": 0}
    with Client(n_workers=2, threads_per_worker=1, **local):
        rows = dd.read_parquet(pattern).repartition(npartitions=8)
        with get_task_stream() as tasks:
            fitting, model = timed(lambda: dask.fit(EASE(), rows, **IDS))
        ranking, n_rows = timed(lambda: len(dask.recommend(model, rows).compute()))
    steps = dict.fromkeys(["read and shuffle", "_accumulate", "_merged", "transfer"], 0.0)
    for task in tasks.data:
        for part in task["startstops"]:
            names = [name for name in steps if name in f"{part['action']} {task['key']}"]
            steps[names[-1] if names else "read and shuffle"] += part["stop"] - part["start"]
    times = [
        t
        for task in tasks.data
        for part in task["startstops"]
        for t in (part["start"], part["stop"])
    ]
    shown = ", ".join(f"{name.strip('_')} {seconds:.1f} s" for name, seconds in steps.items())
    return (
        f"fit {fitting:.1f} s, of which {np.ptp(times):.1f} s on the workers ({shown}); "
        f"{n_rows:,} recommendations in {ranking:.1f} s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiny", action="store_true", help="only show that it runs")
    parts = ["update", "stream", "dask", "netflix", "million-song"]
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    args = parser.parse_args()
    machine.announce()

    def report(name: str, measure: Callable[[Path], str], path: Path) -> None:
        if name in args.only:
            print(f"- {name}: {machine.alone(measure, path)}", flush=True)

    with tempfile.TemporaryDirectory() as name:
        folder, X = Path(name), datasets.load("tiny" if args.tiny else "ml20m")
        sparse.save_npz(folder / "X.npz", X, compressed=False)
        rng = np.random.default_rng(0)
        for number in range(10):  # the same histories for other users, in no order
            table = as_table(X).sample(frac=1, random_state=rng)
            table["user"] += number * X.shape[0]
            table.to_parquet(folder / f"{number}.parquet", index=False)
        del table, X
        report("update", update, folder / "X.npz")
        report("stream", stream, folder / "0.parquet")
        report("stream", stream, folder / "*.parquet")
        report("dask", dask_steps, folder / "0.parquet")
        for shape in (shape for shape in parts[3:] if shape in args.only):
            sparse.save_npz(
                folder / "X.npz", datasets.load("tiny" if args.tiny else shape), compressed=False
            )
            report(shape, fit, folder / "X.npz")


if __name__ == "__main__":
    main()
