"""The published Recall@20 on Gowalla, and each form's costs: ``python -m benchmarks.gowalla``."""

import argparse
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from scipy import sparse

from benchmarks import datasets, machine
from benchmarks.worker import median_seconds, typical_users
from ease_native import EASE

PUBLISHED = 0.1765
TOLERANCE = 0.0002


def recall(items: np.ndarray, test: sparse.csr_matrix) -> float:
    """Average hits / test items over the users who have any. Padding (-1) never hits."""
    held_out = np.split(test.indices, test.indptr[1:-1])
    pairs = zip(held_out, items, strict=True)
    return float(np.mean([np.isin(wanted, top).mean() for wanted, top in pairs if wanted.size]))


def row(name: str, model: EASE, train: sparse.csr_matrix, test: sparse.csr_matrix) -> float:
    """Print one form's figures, and return its recall."""
    start = time.perf_counter()
    top = model.recommend(k=20)
    ranking, measured = time.perf_counter() - start, recall(top.items, test)
    histories = (train[user].indices.tolist() for user in typical_users(train))
    latency = median_seconds([partial(model.recommend, histories=[h]) for h in histories])
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder, "model.npz"))
        size = path.stat().st_size
    cells = f"{measured:.4f} | {latency * 1e3:.3g} ms | {ranking:.2f} s | {size / 1e6:,.0f} MB"
    print(f"| {name} | {cells} |", flush=True)
    return measured


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--solver", choices=["auto", "dense"], default="auto")
    train, test = datasets.load("gowalla"), datasets.load("gowalla-test")
    model = EASE(regularization=80, solver=parser.parse_args().solver).fit(train)
    print(f"{machine.cpu_model()}, {machine.n_cores()} cores; {'; '.join(machine.blas())}\n")
    print(f"| Form | Recall@20 | One history | Top 20 for all | File |\n{'|---' * 5}|")
    exact = [row(model.form_, model, train, test)]
    if model.form_ != "dense":
        model = model.densify()
        exact.append(row(model.form_, model, train, test))
    for keep in (20, 50, 200, 1000, 4000):
        row(f"pruned, keep={keep}", model.prune(keep), train, test)
    if max(abs(measured - PUBLISHED) for measured in exact) > TOLERANCE:
        sys.exit(f"Recall@20 is more than {TOLERANCE} from the published {PUBLISHED}.")


if __name__ == "__main__":
    main()
