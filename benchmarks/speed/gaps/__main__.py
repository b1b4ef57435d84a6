"""Every feature beside its floor and the best peer: ``python -m benchmarks.speed.gaps``."""

import argparse
import json
import math
import sys
from typing import Any

from benchmarks.harness import datasets, environments, machine, runner
from benchmarks.harness.report import OURS, duration
from benchmarks.speed.gaps.cases import CASES, Case
from benchmarks.speed.gaps.worker import LIBRARIES

INPUTS = ("corner-shop", "middling", "large", "long-tail")
FACTORED = "long-tail"  # whose dense weights no peer could hold

Results = dict[str, dict[str, Any]]  # by library and case


def best_peer(results: Results, case: Case) -> tuple[float, str] | None:
    """A peer whose result is known to differ from ours did another job, and is left out."""
    ours, times = results[OURS][str(case)]["digest"], []
    for library in results.keys() - {OURS}:
        if figures := results[library].get(str(case.for_peers())):
            if None in (ours, figures["digest"]) or math.isclose(
                figures["digest"], ours, rel_tol=0.01
            ):
                times.append((figures["seconds"], library))
            else:
                print(f"{library} has another result in {case}", file=sys.stderr)
    return min(times, default=None)


def cell(results: Results, case: Case) -> str:
    """Our time; the best peer's over ours; ours over the floor. A miss is bold."""
    if (ours := results[OURS].get(str(case))) is None:
        return ""
    over, peer = ours["seconds"] / ours["floor"], best_peer(results, case)
    parts = [duration(ours["seconds"]), "none", _ratio(over, over > 2)]
    if peer:
        parts[1] = (
            f"{_ratio(peer[0] / ours['seconds'], peer[0] < ours['seconds'])} {peer[1][0].upper()}"
        )
    return " / ".join(parts)


def _ratio(value: float, missed: bool) -> str:
    text = f"{value:.1f}" if value < 10 else f"{value:,.0f}"
    return f"**{text}**" if missed else text


def markdown(record: dict[str, Results]) -> str:
    lines = [f"| Case | {' | '.join(record)} |", "|---" + "|--:" * len(record) + "|"]
    for case in CASES:
        if any(cells := [cell(results, case) for results in record.values()]):
            lines.append(f"| {case} | {' | '.join(cells)} |")
    last = next(iter(record.values()))
    notes = (
        f"- {name} {r.get('version')}: {'; '.join(r.get('blas', []))}" for name, r in last.items()
    )
    legend = "Our time / the best peer's over ours, with its initial / ours over the floor."
    return "\n".join([legend, "", *lines, "", *notes])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--data", nargs="+", choices=datasets.DATASETS, default=INPUTS)
    add("--peers", nargs="*", choices=LIBRARIES.keys() - {OURS}, default=list(LIBRARIES)[1:])
    add("--only", default="", help="a regular expression that selects cases")
    environments.add_arguments(parser)
    args = parser.parse_args()
    record: dict[str, Results] = {}
    runner.OUTPUT.mkdir(exist_ok=True)
    for name in args.data:
        X, record[name], dense = datasets.load(name), {}, name != FACTORED
        for library in [OURS, *args.peers * dense]:
            print(f"{name}: running {library}", file=sys.stderr)
            own = library in environments.PEERS
            python = (
                environments.interpreter(library, args.envs, args.python) if own else sys.executable
            )
            options = {"only": args.only, "dense": dense}
            record[name][library] = runner.run(
                library, X, worker="benchmarks.speed.gaps.worker", python=python, options=options
            )
            (runner.OUTPUT / "gaps.json").write_text(json.dumps(record))
    machine.announce()
    print(markdown(record))
    for name, results in record.items():
        for library in (library for library in results if "failure" in results[library]):
            sys.exit(f"{library} failed on {name}: {results[library]['failure']}")


if __name__ == "__main__":
    main()
