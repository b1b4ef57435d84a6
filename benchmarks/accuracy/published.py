"""Reproduce published accuracy: ``python -m benchmarks.accuracy.published``.

With --tune, try to beat it.
"""

import argparse
import logging
import sys
import time

from benchmarks.harness import datasets, machine
from ease_native import EASE, evaluate, tune

TOLERANCE = 0.0002
PUBLISHED = [
    ("gowalla", EASE(80), {"recall@20": 0.1765, "ndcg@20": 0.1467}),
    ("citeulike-t", EASE(111), {"recall@50": 0.2130, "recall@100": 0.2611}),
]
# Nobody has published these. They are this project's own figures, and guard against a change.
VARIANTS = [
    ("gowalla", EASE(60, dropout=0.8), {"recall@20": 0.1844, "ndcg@20": 0.1539}),
    (
        "gowalla",
        EASE(0, dropout=2 / 3, user_damping=0.8, item_damping=0.1),
        {"recall@20": 0.1905, "ndcg@20": 0.1594},
    ),
]
# The best entry of the BARS leaderboard for Gowalla.
LEADER = {"recall@20": 0.1872, "ndcg@20": 0.1580}


def print_headings(source: str) -> None:
    print(f"\n| Data | Setting | Ours ({source}) | Ours ({source}) |\n|---|---|---|---|")


def differences(name: str, model: EASE, expected: dict[str, float]) -> list[float]:
    """Print a fitted model's row, and return its figures less the expected ones."""
    ks = [int(metric.partition("@")[2]) for metric in expected]
    result = evaluate(model, datasets.load(f"{name}-test"), k=ks)
    cells = (f"{m} {result[m]:.4f} ± {result.errors[m]:.4f} ({x:.4f})" for m, x in expected.items())
    print(f"| {name} | `{model!r}` | {' | '.join(cells)} |", flush=True)
    return [result[metric] - figure for metric, figure in expected.items()]


def reproduce() -> None:
    worst = 0.0
    for source, rows in (("published", PUBLISHED), ("our own earlier figure", VARIANTS)):
        print_headings(source)
        for name, model, expected in rows:
            fresh = EASE(**model.get_params()).fit(datasets.load(name))
            worst = max(worst, *map(abs, differences(name, fresh, expected)))
    if worst > TOLERANCE:
        sys.exit(f"A figure is {worst:.4f} from the expected one, more than {TOLERANCE}.")


def beat_the_leader() -> None:
    """The test set is first read once the model has been chosen."""
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    train, start = datasets.load("gowalla"), time.perf_counter()
    best = tune(train, variants=True)
    minutes = (time.perf_counter() - start) / 60
    print(f"```text\n{best}\n```\n\n{minutes:.1f} minutes, {machine.peak_bytes() / 1e9:.1f} GB")
    print_headings("the leader")
    if min(differences("gowalla", best.model, LEADER)) <= 0:
        sys.exit("The tuned model does not beat the leader on both metrics.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tune", action="store_true", help="tune on Gowalla's training set")
    run = beat_the_leader if parser.parse_args().tune else reproduce
    machine.announce()
    run()
