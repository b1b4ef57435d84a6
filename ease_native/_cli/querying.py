"""The commands that read a model."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Annotated, Any, Literal

from typer import Argument, Option

from ease_native._cli.groups import (
    AsGiven,
    Columns,
    Filters,
    Lookup,
    ModelFile,
    Output,
    Seen,
    Spelling,
    column,
    exclude_seen,
    ranking,
    reading,
)
from ease_native._cli.output import load_for, results_to, show
from ease_native._cli.recipe import Recipe
from ease_native._cli.typed import Ids, Reader

Depth = Annotated[int, Option("-k", min=1, help="How many items to give for each.")]
History = Annotated[
    list[str] | None,
    Option(metavar="ITEM", help="An item of the one history to ask about. Repeatable."),
]

BATCH_ROWS = 2**20  # of results in memory at once


def _batches(ids: Any, k: int) -> Iterator[Any]:
    step = max(1, BATCH_ROWS // k)
    return (ids[start : start + step] for start in range(0, max(1, len(ids)), step))


def _rows_in_batches(table: Any, users: Any, k: int) -> Iterator[Any]:
    """The table's rows for each of the batches of these users."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.compute as pc

    places = (
        pc.index_in(table["user"], pa.array(users, table["user"].type)).fill_null(-1).to_numpy()
    )
    order = np.argsort(places, kind="stable")
    ends = np.cumsum([0, *map(len, _batches(users, k))])
    return (table.take(order[a:b]) for a, b in pairwise(np.searchsorted(places[order], ends)))


def recommend(
    model_file: ModelFile,
    filters: Filters,
    out: Output,
    lookup: Lookup,
    spelling: Spelling,
    k: Depth = 10,
    user: Annotated[
        list[str] | None, Option(metavar="ID", help="A training user. Repeatable.")
    ] = None,
    user_file: Annotated[
        list[str] | None, Option(metavar="FILE", help="A file of training users.")
    ] = None,
    history: History = None,
    histories: Annotated[
        list[str] | None, Option(metavar="FILE", help="A file of any users and their items.")
    ] = None,
    where: Annotated[list[str] | None, reading(help="Keep only such rows of --histories.")] = None,
    value: Annotated[
        str | None, column("--value-column", help="The values in --histories.")
    ] = None,
    time: Annotated[str | None, column("--time-column", help="The times in --histories.")] = None,
    as_given: AsGiven = False,
    include_seen: Seen = None,
    candidates: Annotated[
        list[str] | None,
        ranking(metavar="FILE", help="Offer each user only their items in this file."),
    ] = None,
    exclude: Annotated[
        list[str] | None,
        ranking(metavar="FILE", help="Never offer a user their items in this file."),
    ] = None,
    unknown_users: Annotated[
        Literal["raise", "popular"],
        ranking(help="Stop at an unknown user, or offer popular items."),
    ] = "raise",
) -> None:
    """The best items for every training user, for some of them, or for any histories."""
    if sum(map(bool, (user or user_file, history, histories))) > 1:
        raise ValueError("give only one of --user, --history and --histories")
    if where and not histories:
        raise ValueError("--where filters the rows of --histories, which is not given")
    inputs = user_file, histories, candidates, exclude, filters.files, out.titles
    with results_to(out.path, model_file, *inputs):
        model = load_for(out.path, model_file)
        reader, k = Reader(model, lookup, spelling), min(k, len(model.items_))
        options = {"k": k, "exclude_seen": exclude_seen(include_seen), **reader.filters(filters)}
        pairs = {
            name: reader.items.column(reader.table(path, "user", "item"), "item")
            for name, path in (("candidates", candidates), ("exclude", exclude))
            if path
        }
        users: Any
        queries: Iterable[dict[str, Any]]
        if history:
            lists: dict[str, Any] = {
                name: [table["item"].to_pylist()] for name, table in pairs.items()
            }
            top = model.recommend(
                histories=[reader.items.many(history, "items")], **options, **lists
            )
            return show([top.to_arrow().drop_columns("user")], out, reader)
        if histories:
            import numpy as np

            columns = Columns(lookup.user_column, lookup.item_column, value, time, where)
            recipe = Recipe(model, columns.given() | spelling.given(), as_given)
            table, _ = recipe.read(histories, timed=model.half_life is not None)
            users = np.unique(table["user"].unique().to_numpy(zero_copy_only=False))
            reader.users = Ids(users)
            table = reader.items.column(table, "item")
            names = [model.columns_[name] for name in table.column_names]
            queries = (
                {"histories": rows.rename_columns(names)}
                for rows in _rows_in_batches(table, users, k)
            )
        else:
            if model.users_ is None:
                raise ValueError("this model has no users; give --history or --histories")
            listed = reader.listed("user", user, user_file)
            users = (
                reader.users.known
                if listed is None
                else list(dict.fromkeys(reader.users.named(listed, "user")))
            )
            queries = (
                {"users": part, "unknown_users": unknown_users} for part in _batches(users, k)
            )
        pairs = {
            name: _rows_in_batches(reader.users.column(table, "user"), users, k)
            for name, table in pairs.items()
        }
        tables = (
            model.recommend(
                **query, **options, **{n: next(rows) for n, rows in pairs.items()}
            ).to_arrow()
            for query in queries
        )
        show(tables, out, reader)


def similar(
    model_file: ModelFile,
    filters: Filters,
    out: Output,
    lookup: Lookup,
    spelling: Spelling,
    items: Annotated[
        list[str] | None, Argument(help="The items to ask about. By default, all.")
    ] = None,
    k: Depth = 10,
) -> None:
    """For each item, the others to which it gives the most weight."""
    with results_to(out.path, model_file, filters.files, out.titles):
        model = load_for(out.path, model_file)
        reader, k = Reader(model, lookup, spelling), min(k, len(model.items_))
        asked, options = (
            reader.items.named(items, "item") if items else model.items_,
            reader.filters(filters),
        )
        show(
            (model.similar_items(part, k, **options).to_arrow() for part in _batches(asked, k)),
            out,
            reader,
        )


def explain(
    model_file: ModelFile,
    item: Annotated[str, Argument(help="The item whose score to explain.")],
    out: Output,
    lookup: Lookup,
    spelling: Spelling,
    user: Annotated[str | None, Option(metavar="ID", help="A training user.")] = None,
    history: History = None,
) -> None:
    """Each history item's share of an item's score."""
    import pyarrow as pa

    if (user is None) == (history is None):
        raise ValueError("give either --user or --history")
    with results_to(out.path, model_file, out.titles):
        model = load_for(out.path, model_file)
        reader = Reader(model, lookup, spelling)
        own = (
            reader.items.many(history, "items")
            if history
            else model.history(*reader.users.named([user], "user"))
        )
        shares = model.explain(own, *reader.items.named([item], "item"))
        ids = pa.array(list(shares), reader.items.arrow_type)
        show(
            [pa.table({"item": ids, "share": pa.array(shares.values(), pa.float64())})], out, reader
        )
