"""EASE(neighbors=) beside SANSA and implicit: ``python -m benchmarks.speed.neighbors``.

Each part prints a Markdown table. Every fit runs in a process of its own. SANSA's environment
builds scikit-sparse, which needs SuiteSparse: on Debian, the package libsuitesparse-dev.
"""

import argparse
import os
import sys
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from benchmarks.accuracy.baselines.search import Setting, Space, climb
from benchmarks.harness import datasets, environments, machine, runner
from ease_native import EASE, evaluate, evaluation


class Peer(NamedTuple):
    """A model of another library, with the setting that `--search` found for it on Gowalla."""

    environment: str
    function: str  # in benchmarks.speed.neighbors_worker
    space: Space
    found: Setting


def _sansa(density: float, l2: float) -> Peer:
    """The density is the user's choice of cost, so each one gets a search of its own."""
    penalties = [1, 3, 10, 20, 40, 80, 160]
    space: Space = {"l2": (l2, penalties), "density": (density, [density])}
    return Peer("sansa", "sansa", space, {"l2": l2, "density": density})


PEERS = {
    "SANSA, density 0.05%": _sansa(0.0005, l2=20),
    "SANSA, density 0.25%": _sansa(0.0025, l2=20),
    "implicit, item-kNN": Peer(
        "implicit",
        "item_knn",
        {"weighting": ("TFIDF", ["Cosine", "TFIDF", "BM25"]), "neighbors": (100, [100])},
        {"weighting": "TFIDF", "neighbors": 100},
    ),
    "implicit, ALS": Peer(
        "implicit",
        "als",
        {
            "alpha": (30, [3, 10, 30, 100, 300]),
            "regularization": (30, [1, 3, 10, 30, 100, 300]),
            "factors": (64, [64]),
        },
        {"alpha": 100, "regularization": 100, "factors": 64},
    ),
}
MAX_TRIALS = 10
NEIGHBORS = 100
# Every model on a data set has the same λ. Gowalla's is the one published for the exact model.
REGULARIZATION = {"gowalla": 80, "citeulike-a": 200}
# At this density SANSA's factor may have 9 million weights, a few fewer than 100 neighbours give.
SANSA_DENSITY_OF_MILLION = 0.0001
GENERATED = {
    "million": lambda: datasets.generate(1_000_000, 300_000, 15_000_000),
    "flat": lambda: datasets.with_collectors(
        datasets.generate(200_000, 100_000, 10_000_000, head=20_000), 100_000
    ),
    "five-million": lambda: datasets.generate(5_000_000, 1_000_000, 75_000_000),
    "tiny": lambda: datasets.load("tiny"),
}
PARTS = ("gowalla", "million", "flat", "five-million")


def recall(top_items: Any, train: sparse.csr_matrix, test: sparse.csr_matrix) -> float:
    lists = [[item for item in items if item >= 0] for items in top_items]
    return evaluate(lists, test, k=20, train=train)["recall@20"]


class Bench:
    """Runs the models, each in its library's environment."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        self.arguments = arguments
        self.peers = {
            label: peer for label, peer in PEERS.items() if peer.environment in arguments.peers
        }

    def run(self, peer: Peer | None, X: Any, setting: Setting, **wanted: bool) -> dict[str, Any]:
        """Measure a peer, or without one, ease-native."""
        python = sys.executable
        if peer is not None:
            python = environments.interpreter(
                peer.environment, self.arguments.envs, self.arguments.python
            )
        return runner.run(
            "ease" if peer is None else peer.function,
            X,
            worker="benchmarks.speed.neighbors_worker",
            python=python,
            options={"setting": setting, "judged": False, "timings": False} | wanted,
        )

    def search(self) -> None:
        """Choose each peer's setting on a fifth of each user's training items on Gowalla."""
        train, validation, _ = evaluation.split_items(datasets.load("gowalla"))
        train = sparse.csr_matrix(train, dtype=np.float32)
        for label, peer in self.peers.items():
            trials: list[tuple[float, Setting]] = []

            def score(setting: Setting, peer: Peer = peer, trials: list = trials) -> float:
                results = self.run(peer, train, setting, judged=True)
                failed = "failure" in results
                trials.append(
                    (0 if failed else recall(results["top_items"], train, validation), setting)
                )
                print(f"{peer.function} {setting}: {trials[-1][0]:.4f}", file=sys.stderr)
                return trials[-1][0]

            if not climb(peer.space, score, MAX_TRIALS):
                sys.exit(f"The search for {label} found no peak in {MAX_TRIALS} trials.")
            self.peers[label] = peer._replace(found=max(trials, key=lambda trial: trial[0])[1])
            print(f"{label} is best at {self.peers[label].found}.", file=sys.stderr)

    def gowalla(self) -> None:
        train, test = datasets.load("gowalla"), datasets.load("gowalla-test")
        ours = {"regularization": REGULARIZATION["gowalla"], "neighbors": NEIGHBORS}
        print_header("Gowalla", "Recall@20", *COSTS)
        models = {f"`neighbors={NEIGHBORS}`": (None, ours)}
        models |= {label: (peer, peer.found) for label, peer in self.peers.items()}
        for label, (peer, setting) in models.items():
            results = self.run(peer, train, setting, judged=True, timings=True)
            found = recall(results["top_items"], train, test) if "top_items" in results else np.nan
            print_row(label, f"{found:.4f}", *costs(results))

    def generated(self, name: str) -> None:
        X = GENERATED[name]()
        print_header(f"{X.shape[0]:,} users, {X.shape[1]:,} items, {X.nnz:,} pairs", *COSTS)
        results = self.run(None, X, {"neighbors": NEIGHBORS}, timings=True)
        print_row(f"`neighbors={NEIGHBORS}`", *costs(results))
        if name not in ("million", "tiny"):
            return
        models = {peer.function: (label, peer) for label, peer in self.peers.items()}
        for label, peer in models.values():
            setting = peer.found
            if peer.function == "sansa":
                label = f"SANSA, density {SANSA_DENSITY_OF_MILLION:.2%}"
                setting = setting | {"density": SANSA_DENSITY_OF_MILLION}
            print_row(label, *costs(self.run(peer, X, setting, timings=True)))


COSTS = ("Weights", "Fit", "Memory of the fit", "Top 10 for all", "One history")


def costs(results: dict[str, Any]) -> list[str]:
    """The cells under `COSTS`."""
    if "failure" in results:
        return [results["failure"], *[""] * (len(COSTS) - 1)]
    return [
        f"{results['n_weights'] / 1e6:.1f} M",
        f"{results['fit']:,.1f} s",
        f"{results['fit_peak_bytes'] / 1e9:.2f} GB",
        f"{results['rank_all']:,.1f} s",
        f"{results['one_history'] * 1e3:.3f} ms",
    ]


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def print_header(title: str, *columns: str) -> None:
    print()
    print_row(title, *columns)
    print(f"|---|{'--:|' * len(columns)}")


def accuracy() -> None:
    """Recall against the number of neighbours. citeulike-a has no published split."""
    counts = (10, 25, 50, 100, 200, 400, None)
    print_header("Recall@20 by `neighbors`", *(str(count or "Exact") for count in counts))
    splits = {
        "gowalla": (datasets.load("gowalla"), datasets.load("gowalla-test")),
        "citeulike-a": evaluation.split_items(datasets.load("citeulike-a"), seed=1)[:2],
    }
    for name, (train, test) in splits.items():
        models = (EASE(REGULARIZATION[name], neighbors=count).fit(train) for count in counts)
        cells = (f"{evaluate(model, test, k=20)['recall@20']:.4f}" for model in models)
        print_row(f"{name}, λ = {REGULARIZATION[name]}", *cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add(
        "--parts",
        nargs="*",
        choices=[*PARTS, "accuracy", "tiny"],
        default=PARTS,
        help="the tables to make",
    )
    peers = ["sansa", "implicit"]
    add("--peers", nargs="*", choices=peers, default=peers, help="the libraries to compare with")
    add("--search", action="store_true", help="first repeat the search for the peers' settings")
    environments.add_arguments(parser)
    arguments = parser.parse_args()
    # Debian keeps SuiteSparse's headers where the build of scikit-sparse does not look.
    os.environ.setdefault("CPPFLAGS", "-I/usr/include/suitesparse")
    machine.announce()
    bench = Bench(arguments)
    if arguments.search:
        bench.search()
    for part in arguments.parts:
        if part == "gowalla":
            bench.gowalla()
        elif part == "accuracy":
            accuracy()
        else:
            bench.generated(part)


if __name__ == "__main__":
    main()
