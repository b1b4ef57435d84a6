"""The commands that edit a model."""

import logging
from pathlib import Path

import ease_native
from ease_native._cli import groups, recipe
from ease_native._cli.groups import Columns, Features, Lookup, ModelFile, Spelling, Texts, option
from ease_native._cli.ids import Ids, Reader
from ease_native._cli.output import reserve
from ease_native._cli.training import Files, moment, name_of, read_tags, roles_of, save

logger = logging.getLogger("ease_native.files")

REPLACEMENT = option("Save the result in this file. By default, over MODEL.", "--output", "-o")


def update(
    model_file: ModelFile,
    files: Files,
    columns: Columns,
    spelling: Spelling,
    tags: Features,
    target: Path | None = REPLACEMENT,
    as_given: bool = groups.AS_GIVEN,
    again: bool = option("Add a file even if the model has it already.", "--again", default=False),
) -> None:
    """Add new interactions, users and items to a model. The files are read as its first were.

    Example: ease-native update shop.npz today.csv
    """
    target = target or model_file
    with reserve(target, model_file, files, tags.features, model=True):
        model = ease_native.EASE.load(model_file)
        if (name := name_of(model)) != "ease":
            raise ValueError(
                f"the model {name} cannot be updated; fit all the files again with --like"
            )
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
            n_rows, exempt = len(table), {"user": reader.users.known, "item": reader.items.known}
            table = ease_native.files.apply_minimums(table, **reading.minimums, exempt=exempt)
            logger.info(
                f"The fit's minimum counts left out {n_rows - len(table):,} of the {n_rows:,} "
                "rows, for their new users or items"
            )
        tags = tags.like(model) if tags.features else tags
        features = read_tags(tags, table, spelling)
        if features is not None:
            features = reader.items.column(features, "item", True).rename_columns(
                {"item": model.columns_["item"]}
            )
            tags.note_in(model)
        if len(table) or features is not None:  # A quiet day is no mistake.
            model.partial_fit(table, **roles_of(table), item_features=features)
        model.annotate(files=known + recipe.file_entries(record, selection))
        save(model, target)


def forget(
    model_file: ModelFile,
    lookup: Lookup,
    spelling: Spelling,
    user: Texts = option("Remove this user. Repeatable.", metavar="ID"),
    user_file: Texts = option("Remove the users in this file.", metavar="FILE"),
    item: Texts = option("Remove this item. Repeatable.", metavar="ID"),
    item_file: Texts = option("Remove the items in this file.", metavar="FILE"),
    before: str | None = option("Remove the interactions before this time, such as 2024-01-01."),
    missing_ok: bool = option("Skip unknown ids, and go on.", "--missing-ok", default=False),
    target: Path | None = REPLACEMENT,
) -> None:
    """Remove users, items or old interactions, leaving no trace in the model's file.

    Example: ease-native forget shop.npz --user 17850
    """
    target = target or model_file
    # The lists of ids are no inputs here: nothing of them goes into the model.
    with ease_native.writing(target, inputs=[model_file]):
        model = ease_native.EASE.load(model_file)
        reader = Reader(model, lookup, spelling)

        def gone(ids: Ids, role: str, typed: Texts, path: Texts) -> list[int | str] | None:
            listed = reader.listed(role, typed, path)
            if not listed:
                return listed
            return ids.many(listed, f"{role}s") if missing_ok else ids.named(listed, role)

        users = gone(reader.users, "user", user, user_file)
        items = gone(reader.items, "item", item, item_file)
        save(model.forget(users, items, moment(before)), target)
