"""Time the cases through one library. `benchmarks.runner` starts this in a process of its own."""

import re
import tempfile
from collections.abc import Iterator
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from benchmarks import machine, runner
from benchmarks.gaps.cases import CASES, Inputs

LIBRARIES = {
    "ease-native": "ours.Ours",
    "numpy": "formula.Formula",
    "irspack": "peers.Irspack",
    "skrecsys": "peers.Skrecsys",
    "rusket": "peers.Rusket",
}
# Each needs all the dense weights, or a dense Gram matrix.
DENSE_CALLS = ("gram", "solve", "fit_gram", "accumulate", "top_k", "weights")


def measure(name: str, X: sparse.csr_matrix, only: str, dense: bool) -> Iterator[dict[str, Any]]:
    module, _, kind = LIBRARIES[name].partition(".")
    yield {"version": version(name)}
    with tempfile.TemporaryDirectory() as folder:
        library = getattr(import_module(f"benchmarks.gaps.{module}"), kind)(Inputs(X), Path(folder))
        for case in CASES:
            needs_dense = case.call in DENSE_CALLS or case.form == "nonnegative"
            if not re.search(only, str(case)) or (needs_dense and not dense):
                continue
            if module == "ours":
                calls, floor = getattr(library, case.call)(case)
            elif case != case.for_peers() or not (calls := library.calls(case)):
                continue
            seconds, result = machine.fastest_with_result(calls)
            if case.call == "fit" and case.source in (None, "pandas"):
                library.models[case.values, case.ids, case.form] = result  # saves fitting it again
            ranks = case.for_peers().call == "recommend"
            figures = {"seconds": seconds, "digest": _digest(library, result) if ranks else 0}
            del result
            yield {str(case): figures | ({"floor": floor()} if module == "ours" else {})}
    yield {"blas": machine.blas()}


def _digest(library: Any, ranked: Any) -> float:
    if hasattr(library, "digest"):
        return library.digest(ranked)
    scores = np.abs(library.scores(ranked))
    return float(scores[scores < 1e30].sum(dtype=np.float64))


if __name__ == "__main__":
    runner.serve(measure)
