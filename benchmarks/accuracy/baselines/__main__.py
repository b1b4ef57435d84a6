"""Tune EASE and its baselines, then compare them: ``python -m benchmarks.accuracy.baselines``."""

import argparse
import sys

import numpy as np

from benchmarks.accuracy.baselines.models import MODELS
from benchmarks.accuracy.baselines.tuning import Record, Tuning, fit
from benchmarks.harness import datasets, environments, machine
from ease_native import evaluate
from ease_native.evaluation import Split, split_items

METRICS = ("capped_recall@20", "capped_recall@50", "ndcg@100")
HEADINGS = ("Model", *METRICS, "Training", "Settings tried", "Chosen setting", "Library")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--data", choices=datasets.DATASETS, default="citeulike-a", help="set")
    add("--models", nargs="+", choices=MODELS, default=list(MODELS), help="what to run")
    add("--trials", type=int, help="most settings for a baseline, in place of its own limit")
    add("--tune-only", action="store_true", help="stop before anything sees the test items")
    environments.add_arguments(parser)
    return parser.parse_args()


def row(name: str, best: Record, split: Split, args: argparse.Namespace) -> list[str]:
    """Refit the best setting on all the training items, and score it once on the test items."""
    model = MODELS[name]
    results = fit(model, best["setting"], best["epochs"], args, split.train)
    scores = evaluate(np.array(results["items"]), split.test, k=(20, 50, 100), train=split.train)
    setting = best["setting"] | ({"epochs": best["epochs"]} if model.epochs > 1 else {})
    return [
        name,
        *(f"{scores[metric]:.4f} ± {scores.errors[metric]:.4f}" for metric in METRICS),
        f"{results['seconds']:.3g} s",
        str(best["n_trials"]),
        ", ".join(f"{k}={v:.4g}" if type(v) is float else f"{k}={v}" for k, v in setting.items()),
        f"{model.library} {results['version']}",
    ]


def main() -> None:
    args = parse_arguments()
    split = split_items(datasets.load(args.data), share=0.2, seed=0)
    tuning = Tuning(split_items(split.train, share=0.2, seed=0), args)
    chosen = {name: tuning.best(name) for name in args.models}
    print(f"The trials are in {tuning.path}", file=sys.stderr)
    if args.tune_only:
        return
    machine.announce()
    print(f"| {' | '.join(HEADINGS)} |\n{'|---' * len(HEADINGS)}|")
    for name, best in chosen.items():
        print(f"| {' | '.join(row(name, best, split, args))} |", flush=True)
    print()
    for name, best in chosen.items():
        if best["notes"]:
            print(f"- {name}: {'; '.join(best['notes'])}.")


if __name__ == "__main__":
    main()
