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
    from ease_native.typing import Array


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
    """A trend's factors go into the weights, and its offsets become rows without an item."""
    import numpy as np
    import pyarrow as pa

    items, weights = Ids(model.items_), model.prune(keep).weights(sparse=True).tocoo()
    ids = pa.array(items.known, items.arrow_type)
    factors, offsets = model.trend_ or (np.ones(len(ids)), np.zeros(len(ids)))

    def table(sources: "pa.Array", targets: "Array", values: "Array") -> "pa.Table":
        weight = values.astype(weights.dtype)
        return pa.table({"item": sources, "target": ids.take(targets), "weight": weight})

    for start in range(0, max(1, weights.nnz), BATCH_ROWS):
        rows = slice(start, start + BATCH_ROWS)
        targets = weights.col[rows]
        yield table(ids.take(weights.row[rows]), targets, weights.data[rows] * factors[targets])
    if offsets.any():
        trending = np.argsort(-offsets, kind="stable")[: min(keep, np.count_nonzero(offsets))]
        yield table(pa.nulls(len(trending), ids.type), trending, offsets[trending])
