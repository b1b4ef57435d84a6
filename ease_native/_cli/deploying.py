"""The commands that put a model to work outside Python."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from ease_native._cli import groups
from ease_native._cli.groups import ModelFile, option
from ease_native._cli.output import answering, show
from ease_native._cli.querying import BATCH_ROWS
from ease_native._typed_ids import Ids

if TYPE_CHECKING:
    import pyarrow as pa

    from ease_native import Recommender


def serve(
    model_file: ModelFile,
    host: str = option(
        "The address to listen on. Any but loopback needs a secret in the environment variable "
        "EASE_NATIVE_TOKEN, which clients send as a bearer token.",
        default="127.0.0.1",
    ),
    port: int = option("The port. 0 takes a free one.", default=8000, min=0, max=65535),
    workers: int = option("How many processes answer. They share the weights.", default=1, min=1),
) -> None:
    """Answer queries over HTTP, and switch to the new model whenever the file is replaced.

    Example: ease-native serve shop.npz --port 8000
    """
    from ease_native._server import processes

    processes.serve(model_file, host, port, workers)


def export(
    model_file: ModelFile,
    keep: int = option("How many of each item's largest weights to keep.", default=200, min=1),
    path: Path | None = groups.output(
        "Write to a .csv, .tsv, .parquet or .jsonl file.", "--output", "-o"
    ),
    format: str | None = groups.FORMAT,
) -> None:
    """Write the largest weights as a table of item, target and weight, to rank from in SQL.

    Example: ease-native export shop.npz -o weights.parquet
    """
    out = groups.Output(path=path, format=format)
    with answering(model_file, out) as model:
        show(_weight_tables(model, keep), out)


def _weight_tables(model: "Recommender", keep: int) -> Iterator["pa.Table"]:
    import numpy as np
    import pyarrow as pa

    items, weights = Ids(model.items_), model.prune(keep).weights(sparse=True).tocoo()
    ids = pa.array(items.known, items.arrow_type)
    trend = model.trend_
    if trend is not None:
        weights.data *= trend[0][weights.col]
    for start in range(0, max(1, weights.nnz), BATCH_ROWS):
        rows = slice(start, start + BATCH_ROWS)
        yield pa.table(
            {
                "item": ids.take(weights.row[rows]),
                "target": ids.take(weights.col[rows]),
                "weight": weights.data[rows],
            }
        )
    if trend is not None and trend[1].any():
        # Everyone gets these terms, so they belong to no item of a history.
        targets = np.flatnonzero(trend[1])
        offsets = trend[1][targets].astype(weights.dtype)
        nulls = pa.nulls(len(targets), items.arrow_type)
        yield pa.table({"item": nulls, "target": ids.take(targets), "weight": offsets})
