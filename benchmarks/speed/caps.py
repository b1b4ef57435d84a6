"""What a cap on each group costs when everyone is ranked: ``python -m benchmarks.speed.caps``."""

import argparse
from functools import partial

import numpy as np

from benchmarks.harness import datasets, machine
from benchmarks.harness.report import duration
from ease_native import EASE

DATA = ["large", "long-tail"]

# The relative sizes of the groups, to which the items are dealt at random.
SHARES = {
    "3 groups": np.ones(3),
    "20 groups": np.ones(20),
    "500 groups": np.ones(500),
    "100 groups, by Zipf's law": 1 / np.arange(1, 101),
    "One group has 90%": np.array([90, *[1] * 10]),
    "One group has 99.5%": np.array([995, *[1] * 5]),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", nargs="+", choices=datasets.DATASETS, default=DATA)
    parser.add_argument("--seconds", type=float, default=0.3, help="to spend on each figure")
    args = parser.parse_args()
    machine.announce()
    print(f"| Data and weights | No cap | {' | '.join(SHARES)} |")
    print("|---" + "|--:" * (len(SHARES) + 1) + "|")
    for name in args.data:
        X = datasets.load(name)
        exact = EASE().fit(X)
        models = {exact.form_: exact}
        if exact.form_ == "dense":
            models["pruned"] = exact.prune()
        else:  # The catalogue is large and sparse, which is what neighbours are for.
            models["50 neighbours"] = EASE(neighbors=50).fit(X)
        for form, model in models.items():
            rng = np.random.default_rng(0)
            plain = machine.fastest([model.recommend], args.seconds)
            cells = [duration(plain)]
            for shares in SHARES.values():
                groups = rng.choice(len(shares), len(model.items_), p=shares / shares.sum())
                capped = partial(model.recommend, groups=groups, max_per_group=2)
                cells.append(f"{machine.fastest([capped], args.seconds) / plain:.2f}x")
            print(f"| {name}, {form} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
