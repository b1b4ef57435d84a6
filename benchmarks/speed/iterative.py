"""Our fit beside the plain inverse and irspack: ``python -m benchmarks.speed.iterative``."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from scipy import sparse

from benchmarks.harness import datasets, environments, machine, runner
from benchmarks.harness.report import duration


class Row(NamedTuple):
    title: str
    load: Callable[[], sparse.csr_matrix]
    regularization: float = 500
    has_peer: bool = True  # the other rows show what planning costs where the route cannot pay


def _top(name: str) -> sparse.csr_matrix:
    return datasets.most_popular(datasets.load(name), 20_000)


def _play_counts() -> sparse.csr_matrix:
    return datasets.with_play_counts(datasets.load("large"))


ROWS = {
    "ml20m": Row("ML-20M's shape", datasets.DATASETS["ml20m"]),
    "baskets": Row("Complete Journey baskets, top 20,000", lambda: _top("baskets")),
    "gowalla": Row("Gowalla, top 20,000", lambda: _top("gowalla")),
    "large": Row("11,000 items", datasets.DATASETS["large"]),
    "small": Row("3,000 items", datasets.DATASETS["small"], has_peer=False),
    "netflix": Row("Netflix's shape", datasets.DATASETS["netflix"], has_peer=False),
    "weak-ridge": Row("11,000 items, λ = 1", datasets.DATASETS["large"], 1, has_peer=False),
    "play-counts": Row("11,000 items, play counts", _play_counts, has_peer=False),
}
SIDES = ("auto", "dense", "irspack")
# The environment that holds every side to a set of instructions.
INSTRUCTIONS = {"native": {}, "avx2": {"EASE_NATIVE_ISA": "avx2", "OPENBLAS_CORETYPE": "Haswell"}}
HEADINGS = [
    *("Data", "Kernels", "Route, core", "Fit", '`solver="dense"`', "irspack"),
    *("Planned", "Planning", "Memory added", "Planned"),
]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--rows", nargs="+", choices=ROWS, default=list(ROWS), help="the fits to time")
    add("--sides", nargs="+", choices=SIDES, default=SIDES, help="who fits; auto always does")
    add("--instructions", nargs="+", choices=INSTRUCTIONS, default=["native"], help="for all sides")
    add("--inputs", type=Path, default=runner.OUTPUT / "inputs", help="folder that keeps the data")
    environments.add_arguments(parser)
    return parser.parse_args()


def cached(name: str, folder: Path) -> sparse.csr_matrix:
    """The row's data. Generating the largest takes longer than fitting it."""
    path = folder / f"{name}.npz"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        sparse.save_npz(
            unfinished := folder / "unfinished.npz", ROWS[name].load(), compressed=False
        )
        unfinished.rename(path)
    return sparse.load_npz(path)


def measure(
    side: str, row: Row, X: sparse.csr_matrix, instructions: str, args: argparse.Namespace
) -> dict[str, Any]:
    python: str | Path = sys.executable
    if side == "irspack":
        python = environments.interpreter(side, args.envs, args.python)
    results = runner.run(
        side,
        X,
        worker="benchmarks.speed.iterative_worker",
        python=python,
        options={"regularization": row.regularization},
        variables=INSTRUCTIONS[instructions],
    )
    if "failure" in results:
        sys.exit(f"{side} failed on {row.title}: {results['failure']}")
    return results


def cells(results: dict[str, dict[str, Any]]) -> list[str]:
    """All but the first cell of a row. Another side's time is followed by its ratio to ours."""
    ours = results["auto"]
    others = [results.get(side, {}).get("seconds") for side in SIDES[1:]]
    return [
        ours["instruction_set"],
        ours["routes"],
        duration(ours["seconds"]),
        *(f"{duration(s)}, {s / ours['seconds']:.2f}x" if s else "" for s in others),
        duration(ours["planned_seconds"]),
        duration(ours["planning_seconds"]),
        *(f"{ours[name] / 1e6:,.0f} MB" for name in ("added_bytes", "planned_bytes")),
    ]


def main() -> None:
    args = parse_arguments()
    machine.announce()
    print(f"| {' | '.join(HEADINGS)} |\n{'|---' * 3}{'|--:' * (len(HEADINGS) - 3)}|")
    libraries = set()
    for instructions in args.instructions:
        for name in args.rows:
            row, X = ROWS[name], cached(name, args.inputs)
            sides = {"auto", *args.sides} - (set() if row.has_peer else {"irspack"})
            results = {side: measure(side, row, X, instructions, args) for side in sorted(sides)}
            libraries |= {f"{side}: {blas}" for side in sides for blas in results[side]["blas"]}
            print(f"| {' | '.join([row.title, *cells(results)])} |", flush=True)
    print(*sorted(libraries), sep="\n", file=sys.stderr)


if __name__ == "__main__":
    main()
