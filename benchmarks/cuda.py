"""A fit on the GPU beside the other libraries' GPU paths: ``python -m benchmarks.cuda``.

It runs those of LensKit and fastEASE that are installed beside ease-native.
"""

import argparse
import os
from collections.abc import Callable
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any

import numpy as np
from scipy import sparse

from benchmarks import adapters, datasets, machine
from benchmarks.adapters import REGULARIZATION
from benchmarks.report import duration

# A fit, and how to get the first row of B from its result.
Fit = tuple[Callable[[], Any], Callable[[Any], Any]]


def ours(X: sparse.csr_matrix, device: str = "cuda") -> Fit:
    from ease_native import EASE

    return lambda: EASE(REGULARIZATION, device=device).fit(X), lambda m: m.predict([[0]])[0]


def ours_on_cpu(X: sparse.csr_matrix) -> Fit:
    return ours(X, "cpu")


def lenskit(X: sparse.csr_matrix) -> Fit:
    adapter = adapters.LensKit(X)
    os.environ["LK_DEVICE"] = "cuda"
    return lambda: adapter.fit() or adapter.model, lambda m: m.component("scorer").weights[0]


def fastease(X: sparse.csr_matrix) -> Fit:
    from fastEASE import Model

    return lambda: Model(X, REGULARIZATION).weights_matrix[0].get(), np.asarray


def cupy(X: sparse.csr_matrix) -> Fit:
    """The formula in float32, with the Gram matrix on the GPU too, from dense blocks of users."""
    import cupy as cp
    from cupyx.scipy.sparse import csr_matrix

    def fit() -> np.ndarray:
        G = cp.eye(X.shape[1], dtype="f4") * REGULARIZATION
        for start in range(0, X.shape[0], 8192):
            rows = csr_matrix(X[start : start + 8192])
            G += rows.T @ rows.toarray()
        B = cp.linalg.inv(G)
        B /= -B.diagonal()
        cp.fill_diagonal(B, 0)
        return B.get()

    return fit, lambda B: B[0]


# Each one's module and distribution.
FITS = {
    ours: ("ease_native", "ease-native"),
    cupy: ("cupy", "cupy-cuda13x"),
    lenskit: ("lenskit", "lenskit"),
    ours_on_cpu: ("ease_native", "ease-native"),
    fastease: ("fastEASE", "fastease"),
}


def measure(prepare: Callable[[Any], Fit], X: sparse.csr_matrix) -> tuple[list[float], np.ndarray]:
    """The first fit, which starts CUDA, and one more, or up to three within 5 s."""
    (fit, first_row), seconds = prepare(X), []
    while len(seconds) < 2 or (len(seconds) < 4 and sum(seconds) < 5):
        model = None
        elapsed, model = machine.timed(fit)
        seconds.append(elapsed)
    return seconds, first_row(model)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", nargs="+", choices=datasets.DATASETS, default=["ml20m"])
    parser.add_argument("--fits", nargs="+", choices=[fit.__name__ for fit in FITS])
    args = parser.parse_args()
    import cupy as cp

    print(cp.cuda.runtime.getDeviceProperties(0)["name"].decode(), "and", machine.summary())
    print(f"| Data | Fit | First | Later | Over ours | Difference |\n|---|---{'|--:' * 4}|")
    for name in args.data:
        X, first = datasets.load(name), None
        for prepare, (module, distribution) in FITS.items():
            if find_spec(module) and prepare.__name__ in (args.fits or [prepare.__name__]):
                seconds, row = machine.alone(measure, prepare, X)
                best, expected = first = first or (min(seconds[1:]), row)
                cells = [
                    name,
                    f"{prepare.__name__} {version(distribution)}",
                    duration(seconds[0]),
                    duration(min(seconds[1:])),
                ]
                cells += [
                    f"{min(seconds[1:]) / best:.1f}x",
                    f"{abs(row - expected).max() / abs(expected).max():.0e}",
                ]
                print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
