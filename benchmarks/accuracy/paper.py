"""The paper's experiment, on its raw files: ``python -m benchmarks.accuracy.paper ml-20m FOLDER``.

The protocol is that of Liang et al. (WWW 2018), which the paper follows. The users are drawn with
our own seed, so figures should agree to within their standard errors, and not exactly.
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import polars as pl

from ease_native import EASE, evaluate
from ease_native.evaluation import Evaluation, Split, split_items, split_users

METRICS = ("capped_recall@20", "capped_recall@50", "ndcg@100")
IDS = {"user": "user", "item": "item"}


def _find(folder: Path, *patterns: str) -> list[Path]:
    for pattern in patterns:
        if files := sorted(folder.rglob(pattern)):
            return files
    raise FileNotFoundError(f"{folder} holds no {' and no '.join(patterns)}")


def read_movielens(folder: Path) -> pl.DataFrame:
    """A header, then user, film, rating and time."""
    path = _find(folder, "ratings.csv", "rating.csv")[0]
    ratings = pl.scan_csv(path, schema_overrides={"rating": pl.Float32})
    return ratings.filter(pl.col("rating") > 3.5).select(user="userId", item="movieId").collect()


def read_netflix(folder: Path) -> pl.DataFrame:
    """A line "film:", then one of user, rating and date for each of its ratings."""
    parts = []
    for path in _find(folder, "mv_*.txt", "combined_data_*.txt"):
        lines = pl.read_csv(
            path, has_header=False, separator="\t", new_columns=["line"], infer_schema=False
        )
        line = pl.col("line")
        fields = line.str.split_exact(",", 2).struct
        film = pl.when(line.str.ends_with(":")).then(line.str.strip_suffix(":")).forward_fill()
        ratings = lines.select(user=fields[0], item=film, rating=fields[1].cast(pl.Int8))
        parts.append(
            ratings.filter(pl.col("rating") > 3.5).select(pl.col("user", "item").cast(pl.Int32))
        )
    return pl.concat(parts)


def read_million_song(folder: Path) -> pl.DataFrame:
    """User, song and plays, with tabs between them."""
    schema = {"user": pl.String, "item": pl.String, "plays": pl.Int32}
    path = _find(folder, "train_triplets.txt")[0]
    return pl.read_csv(path, has_header=False, separator="\t", schema=schema).drop("plays")


class Experiment(NamedTuple):
    read: Callable[[Path], pl.DataFrame]
    min_users: int  # of an item
    min_items: int  # of a user
    n_held_out: int  # users for validation, and as many for the test
    regularization: float
    published: tuple[float, float, float]


EXPERIMENTS = {
    "ml-20m": Experiment(read_movielens, 0, 5, 10_000, 500, (0.391, 0.521, 0.420)),
    "netflix": Experiment(read_netflix, 0, 5, 40_000, 1000, (0.362, 0.445, 0.393)),
    "million-song": Experiment(read_million_song, 200, 20, 50_000, 200, (0.333, 0.428, 0.389)),
}


def prepare(experiment: Experiment, folder: Path) -> Split:
    """Items are filtered first, and then users, once each.

    The held-out users lose the items that no training user has before their items are split.
    """
    pairs = experiment.read(folder).unique()
    pairs = pairs.filter(pl.len().over("item") >= experiment.min_users)
    pairs = pairs.filter(pl.len().over("user") >= experiment.min_items)
    rest, *tested = split_users(pairs, experiment.n_held_out, **IDS)
    train = split_users(rest, experiment.n_held_out, **IDS).train
    known = pl.concat(tested).join(train.select("item").unique(), on="item", how="semi")
    # Users who are left with fewer than five items are not tested.
    histories, test, _ = split_items(known.filter(pl.len().over("user") >= 5), **IDS)
    return Split(train, test, histories)


def run(experiment: Experiment, folder: Path) -> Evaluation:
    train, test, histories = prepare(experiment, folder)
    model = EASE(experiment.regularization).fit(train, **IDS)
    print(f"{len(model.users_):,} training users, {len(model.items_):,} items, {model!r}\n")
    result = evaluate(model, test, histories)
    print("| Metric | Ours | The paper |\n|---|--:|--:|")
    for metric, published in zip(METRICS, experiment.published, strict=True):
        print(
            f"| {metric} | {result[metric]:.3f} ± {result.errors[metric]:.3f} | {published:.3f} |"
        )
    return result


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", choices=EXPERIMENTS)
    parser.add_argument("folder", type=Path, help="that holds the unpacked files")
    parser.add_argument("--held-out", type=int, help="users, for files smaller than the paper's")
    args = parser.parse_args()
    chosen = EXPERIMENTS[args.data]
    try:
        run(chosen._replace(n_held_out=args.held_out or chosen.n_held_out), args.folder)
    except (FileNotFoundError, ValueError) as error:
        parser.exit(1, f"{error}\n")
