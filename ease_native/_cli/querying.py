"""The commands that read a model."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument

from ease_native._cli import groups
from ease_native._cli.groups import Filters, Lookup, ModelFile, Output, Spelling, Texts, option
from ease_native._cli.ids import Ids, Reader
from ease_native._cli.output import answering, show
from ease_native._cli.recipe import Recipe
from ease_native._cli.training import needs_times

if TYPE_CHECKING:
    import pyarrow as pa

DEPTH = option("How many items to give in each list.", "-k", default=10, min=1)
HISTORY = option(
    "Ask about a new visitor who has this item. Repeatable, oldest first.", metavar="ITEM"
)

BATCH_ROWS = 2**20  # So many rows of results are in memory at once.


def _batches(ids: Any, k: int) -> Iterator[Any]:
    step = max(1, BATCH_ROWS // k)
    return (ids[start : start + step] for start in range(0, max(1, len(ids)), step))


def _rows_in_batches(table: "pa.Table", users: Any, k: int) -> Iterator["pa.Table"]:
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
    k: int = DEPTH,
    user: Texts = option("Ask about this user of the model. Repeatable.", metavar="ID"),
    user_file: Texts = option("Ask about the model's users in this file.", metavar="FILE"),
    history: Texts = HISTORY,
    histories: Texts = option("Ask about any users, from a file of their items.", metavar="FILE"),
    where: Texts = groups.reading("Keep only the rows of --histories that meet this condition."),
    value: str | None = groups.column("The values' column in --histories.", "--value-column"),
    time: str | None = groups.column("The times' column in --histories.", "--time-column"),
    as_given: bool = groups.AS_GIVEN,
    include_seen: bool | None = groups.INCLUDE_SEEN,
    candidates: Texts = groups.ranking("Offer users only their items in FILE.", metavar="FILE"),
    exclude: Texts = groups.ranking("Never offer users their items in FILE.", metavar="FILE"),
    unknown_users: Literal["raise", "popular"] = groups.ranking(
        "Whether an unknown user is an error, or is offered the popular items.", default="raise"
    ),
) -> None:
    """List the best items for each of the model's users, for some of them, or for new ones.

    Example: ease-native recommend shop.npz --user 17850 -k 5
    """
    if sum(map(bool, (user or user_file, history, histories))) > 1:
        raise ValueError("give only one of --user, --history and --histories")
    if where and not histories:
        raise ValueError("--where filters the rows of --histories, which is not given")
    inputs = user_file, histories, candidates, exclude, filters.files
    with answering(model_file, out, *inputs) as model:
        reader, k = Reader(model, lookup, spelling), min(k, len(model.items_))
        options = reader.filters(filters)
        options["exclude_seen"] = groups.exclude_seen(include_seen)
        pairs = {
            name: reader.items.column(reader.table(path, "user", "item"), "item")
            for name, path in (("candidates", candidates), ("exclude", exclude))
            if path
        }
        queries: Iterable[groups.Keywords]
        if history:
            options |= {name: [table["item"].to_pylist()] for name, table in pairs.items()}
            top = model.recommend(histories=[reader.items.many(history, "items")], k=k, **options)
            return show([top.to_arrow().drop_columns("user")], out, reader)
        if histories:
            import numpy as np

            columns = groups.Columns(
                user=lookup.user_column,
                item=lookup.item_column,
                value=value,
                time=time,
                where=where,
            )
            recipe = Recipe(model, columns.given() | spelling.given(), as_given)
            timed = needs_times(model) and model.columns_["time"] is not None
            table, _ = recipe.read(histories, timed)
            users: Any = np.unique(table["user"].unique().to_numpy(zero_copy_only=False))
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
            users = reader.users.known
            if (listed := reader.listed("user", user, user_file)) is not None:
                users = list(dict.fromkeys(reader.users.named(listed, "user")))
            options["unknown_users"] = unknown_users
            queries = ({"users": part} for part in _batches(users, k))
        pairs = {
            name: _rows_in_batches(reader.users.column(table, "user"), users, k)
            for name, table in pairs.items()
        }
        queries = (query | {name: next(rows) for name, rows in pairs.items()} for query in queries)
        show(
            (model.recommend(**query, k=k, **options).to_arrow() for query in queries), out, reader
        )


def similar(
    model_file: ModelFile,
    filters: Filters,
    out: Output,
    lookup: Lookup,
    spelling: Spelling,
    items: Annotated[Texts, Argument(help="The items to ask about. By default, all.")] = None,
    k: int = DEPTH,
) -> None:
    """List the items that go best with each item.

    Example: ease-native similar shop.npz 85123A --titles products.csv
    """
    with answering(model_file, out, filters.files) as model:
        reader, k = Reader(model, lookup, spelling), min(k, len(model.items_))
        asked = reader.items.named(items, "item") if items else model.items_
        options = reader.filters(filters)
        tables = (model.similar_items(part, k, **options).to_arrow() for part in _batches(asked, k))
        show(tables, out, reader)


def audience(
    model_file: ModelFile,
    items: Annotated[list[str], Argument(help="The items to offer.")],
    out: Output,
    lookup: Lookup,
    spelling: Spelling,
    k: int = option("How many users to give for each item.", "-k", default=10, min=1),
    include_seen: bool | None = groups.INCLUDE_SEEN,
    allow_file: Texts = groups.ranking("Choose only among the users in FILE.", metavar="FILE"),
    deny_file: Texts = groups.ranking("Never choose the users in FILE.", metavar="FILE"),
) -> None:
    """List the users to offer an item to: those whose score for it is highest.

    Example: ease-native audience shop.npz 85123A -k 200 -o mailing.csv
    """
    with answering(model_file, out, allow_file, deny_file) as model:
        if model.users_ is None:
            raise ValueError("this model has no users to choose from; fit one that keeps them")
        reader, k = Reader(model, lookup, spelling), min(k, len(model.users_))
        options: groups.Keywords = {"exclude_seen": groups.exclude_seen(include_seen)}
        for name, path in (("allow", allow_file), ("deny", deny_file)):
            if (listed := reader.listed("user", None, path)) is not None:
                options[name] = reader.users.many(listed, f"users to {name}")
        asked = list(dict.fromkeys(reader.items.named(items, "item")))
        tables = (model.audience(part, k, **options).to_arrow() for part in _batches(asked, k))
        show(tables, out, reader)


def explain(
    model_file: ModelFile,
    item: Annotated[str, Argument(help="The item whose score to explain.")],
    out: Output,
    lookup: Lookup,
    spelling: Spelling,
    user: str | None = option("Explain the score for this user of the model.", metavar="ID"),
    history: Texts = HISTORY,
) -> None:
    """Show how much each of a user's items adds to the score of another item.

    Example: ease-native explain shop.npz 85123A --user 17850
    """
    import pyarrow as pa

    if (user is None) == (history is None):
        raise ValueError("give either --user or --history")
    with answering(model_file, out) as model:
        reader = Reader(model, lookup, spelling)
        own = (
            reader.items.many(history, "items")
            if history
            else model.history(*reader.users.named([user], "user"))
        )
        shares = model.explain(own, *reader.items.named([item], "item"))
        ids = pa.array(list(shares), reader.items.arrow_type)
        table = pa.table({"item": ids, "share": pa.array(shares.values(), pa.float64())})
        show([table], out, reader)
