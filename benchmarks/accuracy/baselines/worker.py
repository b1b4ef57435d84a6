"""Train one model with one setting, in a process that `benchmarks.harness.runner` starts."""

from collections.abc import Iterator
from importlib import import_module
from importlib.metadata import version
from typing import Any

from scipy import sparse

from benchmarks.accuracy.baselines.ranking import Steps, ndcg
from benchmarks.harness import runner
from benchmarks.harness.machine import timed

CHECK_EVERY = 3
PATIENCE = 6  # epochs without a new best


def measure(steps: Steps, epochs: int, held_out: sparse.csr_matrix | None = None) -> dict[str, Any]:
    """Return the rankings after `epochs`, or after the epoch that is best on `held_out`."""
    train, rank = steps
    seconds, curve, best = 0.0, {}, {}
    for epoch in range(1, epochs + 1):
        seconds += timed(train)[0]
        if epoch < epochs and (held_out is None or epoch % CHECK_EVERY):
            continue
        items = rank()
        curve[epoch] = 0.0 if held_out is None else ndcg(items, held_out)
        if not best or curve[epoch] > curve[best["epochs"]]:
            best = {"epochs": epoch, "seconds": seconds, "items": items.tolist()}
        elif epoch - best["epochs"] >= PATIENCE:
            break
    return best | {"curve": curve}


def main(
    library: str,
    X: sparse.csr_matrix,
    *held_out: sparse.csr_matrix,
    fit: str,
    setting: dict[str, Any],
    epochs: int,
) -> Iterator[dict[str, Any]]:
    module = import_module(f"{__package__}.{'neural' if library == 'recbole' else 'classical'}")
    yield measure(getattr(module, fit)(X, **setting), epochs, *held_out)
    yield {"version": version(library)}


if __name__ == "__main__":
    runner.serve(main)
