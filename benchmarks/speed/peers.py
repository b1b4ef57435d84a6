"""Compare ease-native with the other EASE libraries: ``python -m benchmarks.speed.peers``."""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from scipy import sparse

from benchmarks.harness import datasets, machine
from benchmarks.harness.environments import PEERS, add_arguments, interpreter
from benchmarks.harness.report import markdown
from benchmarks.harness.runner import OUTPUT, ROOT, run
from benchmarks.speed import chart
from benchmarks.speed.adapters import ADAPTERS


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--data", nargs="+", choices=datasets.DATASETS, default=["ml20m", "small"], help="sets")
    add("--libraries", nargs="+", choices=ADAPTERS, default=list(ADAPTERS), help="what to run")
    add("--timeout", type=float, default=1800, help="seconds for one library on one data set")
    add("--chart", type=Path, help="a file for the chart of the ratios")
    add_arguments(parser)
    return parser.parse_args()


def measure(library: str, X: sparse.csr_matrix, args: argparse.Namespace) -> dict[str, Any]:
    try:
        python = interpreter(library, args.envs, args.python) if library in PEERS else None
    except subprocess.CalledProcessError:
        return {"failure": "could not be installed"}
    return run(library, X, python=python or sys.executable, timeout=args.timeout)


def main() -> None:
    args = parse_arguments()
    OUTPUT.mkdir(exist_ok=True)
    path = OUTPUT / time.strftime("peers-%Y%m%d-%H%M%S.json")
    record: dict[str, Any] = {"cpu": machine.cpu_model(), "n_cores": machine.n_cores(), "data": {}}
    machine.announce()
    for name in args.data:
        X = datasets.load(name)
        report = {"n_users": X.shape[0], "n_items": X.shape[1], "n_interactions": X.nnz}
        record["data"][name] = report
        report["libraries"] = {}
        for library in args.libraries:
            print(f"{name}: running {library}", file=sys.stderr)
            report["libraries"][library] = measure(library, X, args)
            path.write_text(json.dumps(record))
        print(f"\n{markdown(name, report)}", flush=True)
    if args.chart:
        chart.draw(record, args.chart)
    print(f"Saved {path.relative_to(ROOT)}", file=sys.stderr)


if __name__ == "__main__":
    main()
