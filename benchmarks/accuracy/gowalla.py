"""Each form's accuracy and costs on Gowalla: ``python -m benchmarks.accuracy.gowalla``."""

import argparse
import tempfile
import time
from functools import partial
from pathlib import Path

from scipy import sparse

from benchmarks.harness import datasets, machine
from benchmarks.speed.worker import median_seconds, typical_users
from ease_native import EASE, evaluate


def row(name: str, model: EASE, train: sparse.csr_matrix, test: sparse.csr_matrix) -> None:
    start = time.perf_counter()
    top = model.recommend(k=20)
    ranking, measured = (
        time.perf_counter() - start,
        evaluate(top, test, k=20, train=train)["recall@20"],
    )
    histories = (train[user].indices.tolist() for user in typical_users(train))
    latency = median_seconds([partial(model.recommend, histories=[h]) for h in histories])
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder, "model.npz"))
        size = path.stat().st_size
    cells = f"{measured:.4f} | {latency * 1e3:.3g} ms | {ranking:.2f} s | {size / 1e6:,.0f} MB"
    print(f"| {name} | {cells} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--solver", choices=["auto", "dense"], default="auto")
    train, test = datasets.load("gowalla"), datasets.load("gowalla-test")
    model = EASE(regularization=80, solver=parser.parse_args().solver).fit(train)
    machine.announce()
    print(f"| Form | Recall@20 | One history | Top 20 for all | File |\n{'|---' * 5}|")
    row(model.form_, model, train, test)
    if model.form_ != "dense":
        model = model.densify()
        row(model.form_, model, train, test)
    for keep in (20, 50, 200, 1000, 4000):
        row(f"pruned, keep={keep}", model.prune(keep), train, test)


if __name__ == "__main__":
    main()
