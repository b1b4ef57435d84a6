"""The command that writes a report for people who read no code."""

import copy
from pathlib import Path

import ease_native
from ease_native._cli import groups, recipe, training
from ease_native._cli.groups import Columns, Features, Holdout, Minimums, Parameters, Spelling
from ease_native._cli.ids import Reader
from ease_native._cli.output import reserve


def report(
    files: training.Files,
    columns: Columns,
    minimums: Minimums,
    spelling: Spelling,
    tags: Features,
    parameters: Parameters,
    holdout: Holdout,
    path: Path = groups.output("Write the page to this .html file.", "--output", "-o", default=...),
    titles: str | None = groups.output("Show items by their titles in this file.", metavar="FILE"),
    title_column: str | None = groups.output("The titles' column in --titles.", metavar="COLUMN"),
    name_users: bool = groups.output(
        "Show the ids of the sample customers.", "--name-users", default=False
    ),
    model_name: groups.ModelName | None = training.MODEL,
    like: Path | None = training.LIKE,
    reset: groups.Texts = training.RESET,
    include_seen: bool | None = groups.INCLUDE_SEEN,
) -> None:
    """Test a model on the data, and describe it in one web page for people who read no code.

    Example: ease-native report orders.csv --titles orders.csv -o report.html
    """
    from ease_native._report import facts, page

    if path.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"the report is a web page, so name it like report.html, and not {path}")
    training.check_reset(reset, like)
    options = columns.given() | minimums.given() | spelling.given()
    with reserve(path, files, tags.features, titles, like):
        name: str | None = model_name
        settings, is_tuned = parameters.given(), False
        if like:
            if model_name:
                raise ValueError("--like chooses the model, so leave out --model")
            old = ease_native.Recommender.load(like, mmap=True)
            name, tags = training.name_of(old), training.features_like(old, like, tags)
            settings = training.inherited(old, reset) | settings
            is_tuned = "validation" in old.metadata_
            reading = recipe.Recipe(old, options, as_given=False)
            options = reading.minimums | reading.likely | reading.options
            reading.require_values(options)
            if include_seen is None:
                include_seen = not old.metadata_.get("serving", {}).get("exclude_seen", True)
        model = training.checked_model(name, settings, tags)
        is_random = holdout.split in ("items", "users")
        table, record = training.read_table(
            files, options, not is_random or training.fit_needs_times(model)
        )
        fitting = training.fit_arguments(model, table, tags, spelling)
        train, test, histories = training.split_table(table, holdout, model)
        result = ease_native.evaluate(
            copy.copy(model).fit(train, **fitting),
            test,
            histories,
            facts.K,
            exclude_seen=not include_seen,
            allow_overlap=True,  # Our own split has no leak.
        )
        model.fit(table, **fitting).annotate(serving={"exclude_seen": not include_seen})
        # A column that is given by its number says nothing of the file of titles.
        item_column = None if str(columns.item).isdecimal() else columns.item
        reader = Reader(model, groups.Lookup(item_column=item_column), spelling)
        html = page.render(
            model,
            table,
            result,
            by_time=not is_random and "time" in table.column_names,
            is_tuned=is_tuned,
            record=record,
            titles=reader.by_item(titles, "title", title_column) if titles else {},
            name_users=name_users,
            seed=holdout.seed,
        )
        ease_native.files.write_text(html, path)
    training.logger.info("Wrote %s. %s", path, result.verdict)
