"""Time each framework before and after the swap: ``python -m benchmarks.speed.frameworks``."""

import argparse
import json
import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from benchmarks.harness import datasets, machine, runner
from benchmarks.speed.frameworks_worker import MODELS

Results = dict[str, Any]

# Ours goes first, so that it is the one to pay for cold caches.
SIDES = ("after", "before")


def split(X: sparse.csr_matrix) -> dict[str, sparse.csr_matrix]:
    """Hold out a fifth of the pairs, but never the first of a user or of an item."""
    users, items = X.nonzero()
    held = np.random.default_rng(0).random(len(users)) < 0.2
    for ids in (users, items):
        held[np.unique(ids, return_index=True)[1]] = False
    return {
        name: sparse.csr_matrix((X.data[kept], (users[kept], items[kept])), shape=X.shape)
        for name, kept in (("train", ~held), ("test", held))
    }


def measure(python: Path, framework: str, side: str, X: sparse.csr_matrix) -> Results:
    with tempfile.TemporaryDirectory() as folder:
        for name, part in split(X).items():
            sparse.save_npz(Path(folder, name), part, compressed=False)
        command = [python, "-m", "benchmarks.speed.frameworks_worker", framework, side, folder]
        if failure := runner.execute(command, timeout=None):
            return {"failure": failure}
        return json.loads(Path(folder, "results.json").read_text())


def markdown(cells: dict[str, dict[str, Results]]) -> str:
    """One data set's table, from the results by framework and side."""
    lines = [
        "| Framework | Model | Fit | Ranking | Whole workflow | Peak memory | NDCG@10 |",
        "|---|---|--:|--:|--:|--:|--:|",
    ]
    for framework, sides in cells.items():
        before, after = sides.get("before"), sides.get("after")
        version = next((side["version"] for side in sides.values() if "version" in side), "")
        title = f"{framework} {version}".strip()
        for model, cell in (("ALS" if framework == "implicit" else "own", before), ("ours", after)):
            if cell:
                lines.append(f"| {title} | {model} | {' | '.join(_figures(cell))} |")
                title = ""
    return "\n".join([*lines, "", *filter(None, (_ratios(*row) for row in cells.items()))])


def _figures(cell: Results) -> list[str]:
    if "failure" in cell:
        return [cell["failure"], "", "", "", ""]
    seconds = [f"{cell[name]:.3g} s" for name in ("fit", "ranking", "workflow")]
    return [*seconds, f"{cell['peak_bytes'] / 1e6:,.0f} MB", f"{cell['ndcg']:.4f}"]


def _ratios(framework: str, sides: dict[str, Results]) -> str | None:
    if any("fit" not in sides.get(side, {}) for side in SIDES):
        return None

    def ratio(*names: str) -> float:
        after, before = (sum(sides[side][name] for name in names) for side in SIDES)
        return before / after

    return (
        f"- {framework}: fit plus ranking is {ratio('fit', 'ranking'):.1f}x as fast and the whole "
        f"workflow {ratio('workflow'):.1f}x, in {1 / ratio('peak_bytes'):.0%} of the memory."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--frameworks", nargs="+", choices=MODELS, default=list(MODELS))
    add("--data", nargs="+", choices=datasets.DATASETS, default=["small", "citeulike-a"])
    add("--sides", nargs="+", choices=SIDES, default=SIDES)
    add("--envs", type=Path, default=runner.ROOT / ".nox", help="folder of nox's environments")
    add("--no-install", action="store_true", help="use the environments as they are")
    add("--resume", action="store_true", help="keep the saved results, and measure the rest")
    add("--output", type=Path, default=runner.OUTPUT / "frameworks.json")
    args = parser.parse_args()

    matrices, envs = {name: datasets.load(name) for name in args.data}, args.envs.absolute()
    if not args.no_install:
        nox = [sys.executable, "-m", "nox", "--install-only", "--envdir", envs]
        subprocess.run([*nox, "-s", *args.frameworks], cwd=runner.ROOT, check=True)
    args.output.parent.mkdir(parents=True, exist_ok=True)
    saved = json.loads(args.output.read_text()) if args.resume and args.output.exists() else {}

    machine.announce()
    for name, X in matrices.items():
        cells = saved.setdefault(name, {})
        for framework, side in product(args.frameworks, args.sides):
            if side not in (sides := cells.setdefault(framework, {})):
                sides[side] = measure(envs / framework / "bin" / "python", framework, side, X)
                args.output.write_text(json.dumps(saved, indent=1))
                print(name, framework, side, *_figures(sides[side]), sep=", ", file=sys.stderr)
        print(f"\n**{name}:** {X.shape[0]:,} users, {X.shape[1]:,} items, {X.nnz:,} pairs.\n")
        print(markdown(cells), flush=True)
    ours = (sides.get("after", {}) for cells in saved.values() for sides in cells.values())
    if any("failure" in cell for cell in ours):  # whereas an original's failure is a result
        sys.exit("An adapter failed.")


if __name__ == "__main__":
    main()
