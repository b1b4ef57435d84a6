"""The commands that fit a model, and that test one."""

import logging
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

import ease_native
from ease_native._cli import recipe
from ease_native._cli.groups import (
    AsGiven,
    Columns,
    Features,
    Group,
    Lookup,
    Minimums,
    Output,
    Parameters,
    Seen,
    Spelling,
    exclude_seen,
    output,
)
from ease_native._cli.output import results_to, show
from ease_native._cli.typed import Ids, Reader

if TYPE_CHECKING:
    import pyarrow as pa

    from ease_native import EASE
    from ease_native.evaluation import Split
    from ease_native.files import ReadingRecord

logger = logging.getLogger("ease_native.files")

Files = Annotated[
    list[str], Argument(help="CSV, TSV, Parquet, JSON Lines or xlsx files, or patterns of them.")
]
Target = Annotated[Path, Option("--output", "-o", help="Where to save the model, as an .npz file.")]
Users = Annotated[
    bool | None, Option(help="Whether to save the users' ids and histories. By default, yes.")
]
How = Annotated[
    Literal["time", "items", "users"] | None,
    Option(help="What to hold out. By default the latest rows if there are times, or else items."),
]
Cutoff = Annotated[str | None, Option(help="The first time to hold out, such as 2024-12-01.")]
Horizon = Annotated[float | None, Option(help="How many days to hold out.")]
Seed = Annotated[int, Option(min=0, help="The seed of a random split.")]


def roles_of(table: "pa.Table") -> dict[str, Any]:
    """The arguments that name the columns of a table from the reader."""
    return {name: name for name in table.column_names}


def moment(text: str | None) -> str | float | None:
    """A typed time, which is a number or else a date."""
    return float(text) if text and re.fullmatch(r"-?\d+(\.\d*)?", text) else text


def _given(groups: Iterable[Group]) -> recipe.Options:
    return {name: value for group in groups for name, value in group.given().items()}


def _read(
    files: list[str], options: recipe.Options, find_time: bool
) -> tuple["pa.Table", "ReadingRecord"]:
    record = ease_native.files.ReadingRecord()
    options = {"time": find_time} | options
    return ease_native.read_interactions(files, record=record, **options), record


def read_tags(given: Features, table: "pa.Table", spelling: Spelling) -> "pa.Table | None":
    """The table of --features, with its items spelled as in the interactions."""
    if bool(given.features) != bool(given.feature):
        raise ValueError("--features FILE and --feature COLUMN go together")
    if not given.features or not given.feature:
        return None
    tags = ease_native.files.read_tags(
        given.features,
        given.feature,
        item=given.feature_item,
        separator=given.feature_separator,
        **spelling.of_other_files(),
    )
    items = Ids(table["item"].unique().to_numpy(zero_copy_only=False))
    return items.column(tags, "item", strict=True)


def save(model: "EASE", target: Path, users: bool | None = None) -> None:
    model.save(target, include_users=users is not False)
    whose = "no users"
    if users is not False and model.users_ is not None:
        whose = f"the histories of {len(model.users_):,} users"
    logger.info("Saved %s: %s items and %s", target, f"{len(model.items_):,}", whose)


def _remember(
    model: "EASE", record: "ReadingRecord", options: recipe.Options, tags: Features
) -> None:
    recipe.remember(model, record, options)
    if tags.features:
        model.annotate(features=tags.remembered())


def fit(
    files: Files,
    target: Target,
    columns: Columns,
    minimums: Minimums,
    spelling: Spelling,
    tags: Features,
    parameters: Parameters,
    users: Users = None,
    stream: Annotated[
        bool, Option("--stream", help="Read files that exceed the memory. This keeps no users.")
    ] = False,
    like: Annotated[
        Path | None,
        Option(metavar="MODEL", help="Read, fit and serve as this model does, on the new files."),
    ] = None,
    as_given: AsGiven = False,
) -> None:
    """Learn a model from interactions."""
    options, settings = _given([columns, minimums, spelling]), parameters.given()
    reading, serving = None, None
    with ease_native.writing(target, inputs=[*files, *tags.files, *([like] if like else [])]):
        if like:
            old = ease_native.EASE.load(like, mmap=True)
            reading, serving = recipe.Recipe(old, options, as_given), old.metadata_.get("serving")
            settings, tags = old.get_params() | settings, tags.like(old)
            if tags.feature and not tags.features:
                raise ValueError(f"{like} was fitted with features; give their file as --features")
            users = old.users_ is not None if users is None else users
            options = reading.minimums | reading.likely | reading.options
            reading.require_values(options)
            if old.columns_["time"] is not None:
                options.setdefault("time", True)
            del old  # Windows could not replace a file that is mapped
        model = ease_native.EASE(**settings)
        if stream:
            if options.get("time") or tags.features or model.half_life is not None:
                raise ValueError("--stream takes no --time, --half-life or --features")
            record = _fit_streaming(model, files, options)
        else:
            table, record = _read(files, options, find_time=model.half_life is not None)
            model.fit(table, **roles_of(table), item_features=read_tags(tags, table, spelling))
        if reading:
            reading.check_positions(record)
        if serving:
            model.annotate(serving=serving)
        _remember(model, record, options, tags)
        save(model, target, None if stream else users)


def _fit_streaming(model: "EASE", files: list[str], options: recipe.Options) -> "ReadingRecord":
    ease_native.plan([[1]], **model.get_params())  # refuse bad parameters before the long part
    record = ease_native.files.ReadingRecord()
    total = ease_native.GramAccumulator(user_damping=model.user_damping, n_threads=model.n_threads)
    for batch in ease_native.files.stream_interactions(files, record=record, **options):
        total.add(batch, **roles_of(batch))
    model.fit_gram(total)
    return record


def _split(
    table: "pa.Table", how: str | None, cutoff: str | None, horizon: float | None, seed: int
) -> "Split":
    splits = ease_native.evaluation
    timed, asked = "time" in table.column_names, cutoff is not None or horizon is not None
    how = how or ("time" if timed or asked else "items")
    if how != "time" and asked:
        raise ValueError("--cutoff and --horizon need --split time")
    if how == "time":
        if not timed:
            raise ValueError("a split by time needs a column of times; name it with --time")
        parts = splits.split_time(
            table, moment(cutoff), horizon, user="user", item="item", time="time"
        )
    else:
        split = splits.split_items if how == "items" else splits.split_users
        parts = split(table, user="user", item="item", seed=seed)
    logger.info(
        "Split by %s: %s rows to train on, %s to find",
        how,
        f"{len(parts.train):,}",
        f"{len(parts.test):,}",
    )
    return parts


def evaluate(
    files: Files,
    columns: Columns,
    minimums: Minimums,
    spelling: Spelling,
    tags: Features,
    parameters: Parameters,
    model_file: Annotated[
        Path | None, Option("--model", help="Test this saved model on all of FILES.")
    ] = None,
    k: Annotated[
        list[int], Option("-k", min=1, help="How many items to rank for each user. Repeatable.")
    ] = [10, 20],  # noqa: B006
    split: How = None,
    cutoff: Cutoff = None,
    horizon: Horizon = None,
    seed: Seed = 0,
    include_seen: Seen = None,
    allow_overlap: Annotated[
        bool, Option("--allow-overlap", help="Test --model even on pairs that it was fitted on.")
    ] = False,
    as_given: AsGiven = False,
    path: Annotated[
        Path | None, output("--output", "-o", help="Write the figures to this file.")
    ] = None,
    format: Annotated[str | None, output(help="Write csv, tsv, parquet or jsonl.")] = None,
) -> None:
    """Hold out some interactions, fit on the rest, and compare with simple baselines."""
    import pyarrow as pa

    if model_file and (parameters.given() or split or cutoff or horizon or tags.features):
        raise ValueError("--model is tested as it is, so it takes no parameters, features or split")
    options = _given([columns, minimums, spelling])
    with results_to(path, files, model_file, tags.features):
        if model_file:
            model, histories = ease_native.EASE.load(model_file, mmap=True), None
            table = recipe.Recipe(model, options, as_given).read_test(files)
            test = Reader(model, Lookup(), spelling).respelled(table)
            test = test.rename_columns([model.columns_[name] or name for name in test.column_names])
        else:
            find_time = split in (None, "time") or parameters.half_life is not None
            table, _ = _read(files, options, find_time)
            train, test, histories = _split(table, split, cutoff, horizon, seed)
            model = ease_native.EASE(**parameters.given())
            model.fit(train, **roles_of(table), item_features=read_tags(tags, table, spelling))
        result = ease_native.evaluate(
            model,
            test,
            histories,
            k,
            exclude_seen=exclude_seen(include_seen),
            allow_overlap=allow_overlap or not model_file,  # our own split has no leak
        )
        if not (path or format) and sys.stdout.isatty():
            return print(result)
        show([pa.Table.from_pylist(result.records())], Output(path, format))
    for sentence in (*result.notes, result.verdict):
        logger.info("%s", sentence)


def tune(
    files: Files,
    target: Target,
    columns: Columns,
    minimums: Minimums,
    spelling: Spelling,
    tags: Features,
    parameters: Parameters,
    variants: Annotated[
        bool, Option("--variants", help="Search the variants' parameters, such as dropout, too.")
    ] = False,
    metric: Annotated[str, Option(help="The figure to maximize, such as recall@10.")] = "ndcg@20",
    split: How = None,
    cutoff: Cutoff = None,
    horizon: Horizon = None,
    seed: Seed = 0,
    include_seen: Seen = None,
    users: Users = None,
) -> None:
    """Find the best parameters, holding those given fixed, and fit all the data with them."""
    import pyarrow as pa

    options = _given([columns, minimums, spelling])
    with ease_native.writing(target, inputs=[*files, *tags.files]):
        find_time = split in (None, "time") or parameters.half_life is not None
        table, record = _read(files, options, find_time)
        is_default = split is None and cutoff is None and horizon is None
        best = ease_native.tune(
            table,
            **roles_of(table),
            item_features=read_tags(tags, table, spelling),
            variants=variants,
            metric=metric,
            split=None if is_default else _split(table, split, cutoff, horizon, seed),
            seed=seed,
            exclude_seen=not include_seen,
            **parameters.given(),
        )
        _remember(best.model, record, options, tags)
        save(best.model, target, users)
    print(best, file=sys.stdout if sys.stdout.isatty() else sys.stderr)
    if not sys.stdout.isatty():
        show([pa.Table.from_pylist(best.trials)], Output())
