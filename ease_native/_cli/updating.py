"""The commands that edit a model."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import ease_native
from ease_native._cli import recipe
from ease_native._cli.groups import AsGiven, Columns, Features, Lookup, ModelFile, Spelling
from ease_native._cli.training import Files, moment, read_tags, roles_of, save
from ease_native._cli.typed import Ids, Reader

if TYPE_CHECKING:
    import pyarrow as pa

    from ease_native import EASE

logger = logging.getLogger("ease_native.files")

Replacement = Annotated[
    Path | None, Option("--output", "-o", help="Where to save the result. By default, over MODEL.")
]


def update(
    model_file: ModelFile,
    files: Files,
    columns: Columns,
    spelling: Spelling,
    tags: Features,
    target: Replacement = None,
    as_given: AsGiven = False,
    again: Annotated[
        bool, Option("--again", help="Add a file even if the model has it already.")
    ] = False,
) -> None:
    """Add interactions, users and items. The files are read as those of the fit were."""
    target = target or model_file
    with ease_native.writing(target, inputs=[model_file, *files, *tags.files]):
        model = ease_native.EASE.load(model_file)
        known = model.metadata_.get("files", [])
        reading = recipe.Recipe(model, columns.given() | spelling.given(), as_given)
        digests = [] if again else [file["sha256"] for file in known]
        table, record = reading.read(files, model.columns_["time"] is not None, digests)
        user_column = record.options.get("user", columns.user)
        selection = {} if reading.remembered else recipe.selection_of(reading.given, user_column)
        for file in record.skipped:
            earlier = [f.get("selection", {}) for f in known if f["sha256"] == file["sha256"]]
            if selection and selection not in earlier:
                raise ValueError(
                    f"the model has rows of {file['name']} already, chosen by another filter or "
                    "sheet; if these are other rows, pass --again"
                )
        if not record.files:
            logger.info("Nothing has changed, as the model has every one of these files already")
            if not (target.exists() and target.samefile(model_file)):
                save(model, target)
            return
        reader = Reader(model, Lookup(), spelling)
        table = reader.respelled(table)
        if reading.minimums:
            table = _frequent(table, model, **reading.minimums)
        tags = tags.like(model) if tags.features else tags
        features = read_tags(tags, table, spelling)
        if features is not None:
            features = reader.items.column(features, "item", True).rename_columns(
                {"item": model.columns_["item"]}
            )
            model.annotate(features=tags.remembered())
        if len(table) or features is not None:  # a quiet day is no mistake
            model.partial_fit(table, **roles_of(table), item_features=features)
        model.annotate(files=known + recipe.file_entries(record, selection))
        save(model, target)


def _frequent(
    table: "pa.Table", model: "EASE", min_items: int = 1, min_users: int = 1
) -> "pa.Table":
    """Without the new users and items that miss the fit's minimums. The model's own met them."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.compute as pc
    from scipy import sparse

    # Users and then items are the nodes of one graph, whose edges are the distinct pairs.
    ends, minimums, n_nodes = [], [], 0
    for role, own, minimum in (
        ("user", model.users_, min_items),
        ("item", model.items_, min_users),
    ):
        ids = pc.unique(table[role])
        is_known = pc.is_in(ids, pa.array([] if own is None else own, ids.type))
        ends.append(n_nodes + pc.index_in(table[role], ids).to_numpy())
        minimums.append(np.where(is_known.to_numpy(zero_copy_only=False), 0, minimum))
        n_nodes += len(ids)
    pairs = sparse.csr_array((np.ones(len(table)), ends), shape=(n_nodes, n_nodes))
    graph = (pairs + pairs.T).tocsr()
    surplus = np.diff(graph.indptr) - np.concatenate(minimums)
    leaving = np.flatnonzero(surplus < 0).tolist()
    while leaving:  # each node leaves once, so a chain of departures takes linear time
        node = leaving.pop()
        neighbours = graph.indices[graph.indptr[node] : graph.indptr[node + 1]]
        surplus[neighbours] -= 1
        leaving += neighbours[surplus[neighbours] == -1].tolist()
    kept = table.filter((surplus[ends[0]] >= 0) & (surplus[ends[1]] >= 0))
    logger.info(
        "The fit's minimum counts left out %s of the %s rows, for their new users or items",
        f"{len(table) - len(kept):,}",
        f"{len(table):,}",
    )
    return kept


def forget(
    model_file: ModelFile,
    lookup: Lookup,
    spelling: Spelling,
    user: Annotated[
        list[str] | None, Option(metavar="ID", help="A user to remove. Repeatable.")
    ] = None,
    user_file: Annotated[
        list[str] | None, Option(metavar="FILE", help="A file of users to remove.")
    ] = None,
    item: Annotated[
        list[str] | None, Option(metavar="ID", help="An item to remove. Repeatable.")
    ] = None,
    item_file: Annotated[
        list[str] | None, Option(metavar="FILE", help="A file of items to remove.")
    ] = None,
    before: Annotated[
        str | None,
        Option(help="Remove what is older than this date, such as 2024-01-01, or number."),
    ] = None,
    missing_ok: Annotated[
        bool, Option("--missing-ok", help="Skip the ids that the model does not know.")
    ] = False,
    target: Replacement = None,
) -> None:
    """Remove users, items or old interactions, leaving no trace in the model's file."""
    target = target or model_file
    # The lists of ids are no inputs here: nothing of them goes into the model.
    with ease_native.writing(target, inputs=[model_file]):
        model = ease_native.EASE.load(model_file)
        reader = Reader(model, lookup, spelling)

        def gone(
            ids: Ids, role: str, typed: list[str] | None, path: list[str] | None
        ) -> list[Any] | None:
            listed = reader.listed(role, typed, path)
            if not listed:
                return listed
            return ids.many(listed, f"{role}s") if missing_ok else ids.named(listed, role)

        users = gone(reader.users, "user", user, user_file)
        items = gone(reader.items, "item", item, item_file)
        save(model.forget(users, items, moment(before)), target)
