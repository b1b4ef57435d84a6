"""Time the cases through one library, in a process that `benchmarks.harness.runner` starts."""

import re
import tempfile
from collections.abc import Iterator
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from benchmarks.harness import machine, runner
from benchmarks.speed.gaps.cases import CASES, Case, Inputs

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
        library = getattr(import_module(f"{__package__}.{module}"), kind)(Inputs(X), Path(folder))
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
            figures = {"seconds": seconds, "digest": _digest(library, case, result, dense)}
            del result
            yield {str(case): figures | ({"floor": floor()} if module == "ours" else {})}
    yield {"blas": machine.blas()}


def _digest(library: Any, case: Case, result: Any, dense: bool) -> float | None:
    """None where there is nothing to compare. A peer's fit is checked through its rankings."""
    if hasattr(library, "digest"):
        comparable = dense and not case.call.startswith(("split", "tune", "command"))
        return library.digest(result) if comparable else None
    if case.call != "recommend":
        return None
    scores = np.abs(library.scores(result))
    return float(scores[scores < 1e30].sum(dtype=np.float64))


if __name__ == "__main__":
    runner.serve(measure)
