"""Reproduce EASE's published Recall@20 on Gowalla: ``python -m benchmarks.gowalla``."""

import sys
import time

import numpy as np
from scipy import sparse

from benchmarks import datasets, machine
from ease_native import EASE

PUBLISHED = 0.1765
TOLERANCE = 0.0002


def recall(items: np.ndarray, test: sparse.csr_matrix) -> float:
    """Average hits / test items over the users who have any. Padding (-1) never hits."""
    held_out = np.split(test.indices, test.indptr[1:-1])
    pairs = zip(held_out, items, strict=True)
    return float(np.mean([np.isin(wanted, top).mean() for wanted, top in pairs if wanted.size]))


def main() -> None:
    train, test = datasets.load("gowalla"), datasets.load("gowalla-test")
    start = time.perf_counter()
    model = EASE(regularization=80).fit(train)
    fitted = time.perf_counter()
    top = model.recommend(k=20)
    ranked = time.perf_counter()
    measured = recall(top.items, test)

    print(f"{machine.cpu_model()}, {machine.n_cores()} cores; {'; '.join(machine.blas())}")
    print(f"Fit: {fitted - start:.1f} s")
    print(f"Top 20 for every user: {ranked - fitted:.1f} s")
    print(f"Peak memory: {machine.peak_bytes() / 1e6:,.0f} MB")
    print(f"Recall@20: {measured:.4f} (published: {PUBLISHED})")
    if abs(measured - PUBLISHED) > TOLERANCE:
        sys.exit(f"Recall@20 is off by more than {TOLERANCE}.")


if __name__ == "__main__":
    main()
