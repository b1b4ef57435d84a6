"""What is current and what comes next: ``python -m benchmarks.accuracy.next_items``."""

import argparse
from collections.abc import Callable, Iterator
from functools import partial

from benchmarks.accuracy import pairs, sequences, trend
from benchmarks.harness import environments, machine

# A measurement yields rows of the table, each a label and a result.
Measurement = Callable[[], Iterator[tuple[str, str]]]


def measurements(arguments: argparse.Namespace) -> dict[str, Measurement]:
    beauty, sports = ("tiny", "tiny") if arguments.tiny else ("beauty", "sports")
    return {
        "movietweetings": partial(trend.movietweetings, arguments.tiny),
        "repeats": partial(trend.repeats, arguments.tiny),
        "gowalla-tune": partial(trend.gowalla, arguments.tiny),
        "beauty": partial(sequences.with_defaults, beauty),
        "beauty-neighbors": partial(sequences.with_defaults, beauty, neighbors=100),
        "beauty-tuned": partial(sequences.tuned, beauty),
        "sports-tuned": partial(sequences.tuned, sports),
        "beauty-fit": partial(sequences.beside_scipy, beauty),
        "baskets": partial(pairs.accuracy, arguments.tiny),
        "baskets-fit": partial(pairs.beside_admm, arguments.tiny),
        "sasrec": partial(sequences.sasrec, beauty, arguments),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiny", action="store_true", help="use generated data, to try it out")
    parser.add_argument("--minutes", type=float, default=30, help="when to stop SASRec's training")
    environments.add_arguments(parser)
    names = list(measurements(parser.parse_args([])))
    parser.add_argument("--rows", nargs="+", choices=names, default=names, help="what to measure")
    parser.add_argument("--skip", nargs="+", choices=names, default=[], help="what to leave out")
    arguments = parser.parse_args()
    known = measurements(arguments)
    machine.announce()
    print("| Case | Result |\n|---|---|")
    for name in (name for name in arguments.rows if name not in arguments.skip):
        for label, result in known[name]():
            print(f"| {label} | {result} |", flush=True)


if __name__ == "__main__":
    main()
