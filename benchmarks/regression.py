"""Fail if the working tree is slower than a base commit: ``python -m benchmarks.regression``."""

import argparse
import json
import math
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.harness.report import duration
from benchmarks.harness.runner import ROOT, UNSET

SIDES = ("base", "work")
# All cases run this often. Those that look slower in either round then run several times more.
FULL_ROUNDS, MORE_ROUNDS = 2, 5

Times = dict[str, float]  # by case


def build(base: str, folder: Path) -> None:
    """One environment, so that both sides have the same NumPy and BLAS, and a folder for each."""

    def uv(*arguments: str | Path) -> None:
        subprocess.run([sys.executable, "-m", "uv", "--quiet", *arguments], cwd=ROOT, check=True)

    subprocess.run(["git", "archive", "-o", folder / "base.tar", base], cwd=ROOT, check=True)
    shutil.unpack_archive(folder / "base.tar", folder / "source")
    install = "pip", "install", "--python", folder / "env"
    uv("venv", "--no-project", "--python", sys.executable, folder / "env")
    uv(*install, "--compile-bytecode", "-r", "pyproject.toml", "--extra", "test")
    for side, source in zip(SIDES, (folder / "source", ROOT), strict=True):
        uv(*install, "--no-deps", "--reinstall", "--target", folder / side, source)
    # The working tree's cases time both, from where the checkout's package cannot shadow them.
    shutil.copytree(ROOT / "benchmarks", folder / "suite" / "benchmarks")


def run(folder: Path, side: str, selection: list[str]) -> Times:
    """The best time of each case. The base may fail those of features that it lacks."""
    env = {name: value for name, value in os.environ.items() if name not in UNSET}
    command = [folder / "env" / "bin" / "python", "-m", "pytest", "-q", *selection]
    command += [
        "--benchmark-json=times.json",
        "--benchmark-max-time=0.2",
        "--benchmark-min-rounds=3",
    ]
    (path := folder / "suite" / "times.json").unlink(missing_ok=True)
    env["PYTHONPATH"] = str(folder / side)
    done = subprocess.run(command, cwd=path.parent, env=env, capture_output=True, text=True)
    if done.returncode > (side == "base") or not path.stat().st_size:
        sys.exit(f"The benchmarks failed on the {side} side:\n{done.stdout}{done.stderr}")
    cases = json.loads(path.read_text())["benchmarks"]
    return {case["fullname"]: case["stats"]["min"] for case in cases}


def ratios(rounds: list[tuple[Times, Times]]) -> dict[str, list[float]]:
    """Of times that were taken one after the other, since a machine's speed drifts."""
    found: dict[str, list[float]] = {}
    for base, work in rounds:
        for case in base.keys() & work.keys():
            found.setdefault(case, []).append(work[case] / base[case])
    return found


def slower(rounds: list[tuple[Times, Times]], tolerance: float) -> list[str]:
    """The cases that lose more than the tolerance in most rounds, and also at their best."""

    def best(side: int, case: str) -> float:
        return min(times[side].get(case, math.inf) for times in rounds)

    return sorted(
        case
        for case, found in ratios(rounds).items()
        if min(statistics.median_low(found), best(1, case) / best(0, case)) > 1 + tolerance
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--base", default="main", help="a commit")
    parser.add_argument("--tolerance", type=float, default=0.2, help="the share that is noise")
    parser.add_argument("-k", default="", help="pytest's expression that selects cases")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        build(args.base, folder := Path(name))
        rounds, selection = [], ["benchmarks/speed/test_speed.py", "-k", args.k]
        for number in range(FULL_ROUNDS + MORE_ROUNDS):
            if number == FULL_ROUNDS:
                selection = [c for c, r in ratios(rounds).items() if max(r) > 1 + args.tolerance]
            if selection:
                print(f"Round {number + 1}", file=sys.stderr)
                times = {side: run(folder, side, selection) for side in SIDES[:: (-1) ** number]}
                rounds.append((times["base"], times["work"]))
    if not (found := ratios(rounds)):
        sys.exit("No case ran on both sides.")
    print("| Case | Base | Working tree / base | Rounds |\n|---|--:|--:|--:|")
    for case in sorted(found, key=lambda case: -statistics.median_low(found[case])):
        cells = duration(rounds[0][0][case]), f"{statistics.median_low(found[case]):.2f}"
        print(f"| {case.partition('::')[2]} | {' | '.join(cells)} | {len(found[case])} |")
    if lost := slower(rounds, args.tolerance):
        sys.exit(f"Slower by more than {args.tolerance:.0%}:\n" + "\n".join(lost))
    print(f"\nNone of {len(found)} cases is slower by more than {args.tolerance:.0%}.")


if __name__ == "__main__":
    main()
