"""The commands that read interactions."""

import logging
import re
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

import ease_native
from ease_native._cli.groups import (
    Columns,
    Features,
    Lookup,
    Minimums,
    Output,
    Parameters,
    Spelling,
    output,
)
from ease_native._cli.output import check_target, show
from ease_native._cli.querying import ModelFile, Seen
from ease_native._cli.typed import Ids, Reader, read_like

logger = logging.getLogger("ease_native.files")

Files = Annotated[list[str], Argument(help="CSV, TSV, Parquet, JSON Lines or xlsx; or patterns.")]
Target = Annotated[Path, Option("--output", "-o", help="The model's file, an .npz.")]
Replacement = Annotated[Path | None, Option("--output", "-o", help="By default, MODEL itself.")]
Users = Annotated[bool, Option(help="Save the users' ids and histories.")]
How = Annotated[
    Literal["time", "items", "users"] | None,
    Option(help="What to hold out. By default the latest rows if there are times, or else items."),
]
Cutoff = Annotated[str | None, Option(help="The first time to hold out, such as 2024-12-01.")]
Horizon = Annotated[float | None, Option(help="How many days to hold out.")]
Seed = Annotated[int, Option(min=0, help="Of a random split.")]


def _roles(table: Any) -> dict[str, Any]:
    return {name: name for name in table.column_names}


def _moment(text: str | None) -> str | float | None:
    return float(text) if text and re.fullmatch(r"-?\d+(\.\d*)?", text) else text


def _read(files: list[str], *groups: Any, find_time: bool) -> Any:
    options = {name: value for group in groups for name, value in group.given().items()}
    return ease_native.read_interactions(files, **{"time": find_time} | options)


def _tags(given: Features, table: Any, spelling: Spelling) -> Any:
    if bool(given.features) != bool(given.feature):
        raise ValueError("--features FILE and --feature COLUMN go together")
    if not given.features or not given.feature:
        return None
    columns = {f"feature {n}": name for n, name in enumerate(given.feature, 1)}
    tags = ease_native.files.read_columns(
        given.features, {"item": given.feature_item, **columns}, **spelling.given()
    )
    return Ids(table["item"].unique().to_numpy(zero_copy_only=False)).column(
        tags, "item", strict=True
    )


def _save(model: Any, target: Path, users: bool = True) -> None:
    model.save(target, include_users=users)
    kept = users and model.users_ is not None
    whose = f"the histories of {len(model.users_):,} users" if kept else "no users"
    logger.info("Saved %s: %s items and %s", target, f"{len(model.items_):,}", whose)


def fit(
    files: Files,
    target: Target,
    columns: Columns,
    minimums: Minimums,
    spelling: Spelling,
    tags: Features,
    parameters: Parameters,
    users: Users = True,
    stream: Annotated[
        bool, Option("--stream", help="For files beyond memory. Keeps no users.")
    ] = False,
) -> None:
    """Learn a model from interactions."""
    check_target(target, files, tags.features)
    model = ease_native.EASE(**parameters.given())
    if not stream:
        table = _read(
            files, columns, minimums, spelling, find_time=parameters.half_life is not None
        )
        model.fit(table, **_roles(table), item_features=_tags(tags, table, spelling))
        return _save(model, target, users)
    if columns.time or tags.features or parameters.half_life is not None:
        raise ValueError("--stream takes no --time, --half-life or --features")
    ease_native.plan([[1]], **parameters.given())  # refuse bad parameters before the long part
    total = ease_native.GramAccumulator(user_damping=model.user_damping, n_threads=model.n_threads)
    for batch in ease_native.files.stream_interactions(
        files, **columns.given(), **minimums.given(), **spelling.given()
    ):
        total.add(batch, **_roles(batch))
    _save(model.fit_gram(total), target)


def _split(
    table: Any, how: str | None, cutoff: str | None, horizon: float | None, seed: int
) -> Any:
    splits, ids = ease_native.evaluation, {"user": "user", "item": "item"}
    timed, asked = "time" in table.column_names, cutoff is not None or horizon is not None
    how = how or ("time" if timed or asked else "items")
    if how != "time" and asked:
        raise ValueError("--cutoff and --horizon need --split time")
    if how == "time":
        if not timed:
            raise ValueError("a split by time needs a column of times; name it with --time")
        parts = splits.split_time(table, _moment(cutoff), horizon, **ids, time="time")
    else:
        parts = getattr(splits, f"split_{how}")(table, **ids, seed=seed)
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
        Path | None, Option("--model", help="Test this model on all of FILES.")
    ] = None,
    k: Annotated[list[int], Option("-k", min=1, help="Repeatable.")] = [10, 20],  # noqa: B006
    split: How = None,
    cutoff: Cutoff = None,
    horizon: Horizon = None,
    seed: Seed = 0,
    include_seen: Seen = False,
    path: Annotated[Path | None, output("--output", "-o", help="For the figures.")] = None,
    format: Annotated[str | None, output(help="csv, tsv, parquet or jsonl.")] = None,
) -> None:
    """Hold out some interactions, fit on the rest, and compare with simple baselines."""
    import pyarrow as pa

    if path:
        check_target(path, files, model_file, tags.features)
    if model_file and (parameters.given() or split or cutoff or horizon or tags.features):
        raise ValueError("--model is tested as it is, so it takes no parameters, features or split")
    table = _read(
        files,
        columns,
        minimums,
        spelling,
        find_time=(not model_file and split in (None, "time")) or parameters.half_life is not None,
    )
    if model_file:
        model, histories = ease_native.EASE.load(model_file, mmap=True), None
        reader = Reader(model, Lookup(), spelling)
        test = reader.respelled(table)
        test = test.rename_columns([model.columns_[name] or name for name in test.column_names])
    else:
        train, test, histories = _split(table, split, cutoff, horizon, seed)
        model = ease_native.EASE(**parameters.given())
        model.fit(train, **_roles(table), item_features=_tags(tags, table, spelling))
    result = ease_native.evaluate(model, test, histories, k, exclude_seen=not include_seen)
    if not (path or format) and sys.stdout.isatty():
        return print(result)
    show([pa.Table.from_pylist(result.records())], Output(path, format))
    for note in result.notes:
        logger.info("%s", note)


def tune(
    files: Files,
    target: Target,
    columns: Columns,
    minimums: Minimums,
    spelling: Spelling,
    tags: Features,
    parameters: Parameters,
    variants: Annotated[bool, Option("--variants", help="Search their parameters too.")] = False,
    metric: Annotated[str, Option(help="Such as recall@10.")] = "ndcg@20",
    split: How = None,
    cutoff: Cutoff = None,
    horizon: Horizon = None,
    seed: Seed = 0,
    include_seen: Seen = False,
    users: Users = True,
) -> None:
    """Find the best parameters, holding those given fixed, and fit all the data with them."""
    import pyarrow as pa

    check_target(target, files, tags.features)
    table = _read(
        files,
        columns,
        minimums,
        spelling,
        find_time=split in (None, "time") or parameters.half_life is not None,
    )
    best = ease_native.tune(
        table,
        **_roles(table),
        item_features=_tags(tags, table, spelling),
        variants=variants,
        metric=metric,
        split=_split(table, split, cutoff, horizon, seed),
        exclude_seen=not include_seen,
        **parameters.given(),
    )
    _save(best.model, target, users)
    print(best, file=sys.stdout if sys.stdout.isatty() else sys.stderr)
    if not sys.stdout.isatty():
        show([pa.Table.from_pylist(best.trials)], Output())


def update(
    model_file: ModelFile,
    files: Files,
    columns: Columns,
    spelling: Spelling,
    tags: Features,
    target: Replacement = None,
) -> None:
    """Add interactions, users and items, as if the model had been fitted on all of them."""
    check_target(target or model_file, files, tags.features)
    model = ease_native.EASE.load(model_file)
    reader = Reader(model, Lookup(), spelling)
    table = read_like(
        model, files, model.columns_["time"] is not None, **columns.given(), **spelling.given()
    )
    table = reader.respelled(table)
    features = _tags(tags, table, spelling)
    if features is not None:
        features = reader.items.column(features, "item", True).rename_columns(
            {"item": model.columns_["item"]}
        )
    _save(model.partial_fit(table, **_roles(table), item_features=features), target or model_file)


def forget(
    model_file: ModelFile,
    lookup: Lookup,
    spelling: Spelling,
    user: Annotated[list[str] | None, Option(metavar="ID", help="Repeatable.")] = None,
    user_file: Annotated[list[str] | None, Option(metavar="FILE", help="Of users.")] = None,
    item: Annotated[list[str] | None, Option(metavar="ID", help="Repeatable.")] = None,
    item_file: Annotated[list[str] | None, Option(metavar="FILE", help="Of items.")] = None,
    before: Annotated[str | None, Option(help="A date such as 2024-01-01, or a number.")] = None,
    missing_ok: Annotated[bool, Option("--missing-ok", help="Skip unknown ids.")] = False,
    target: Replacement = None,
) -> None:
    """Remove users, items or old interactions, leaving no trace in the model's file."""
    check_target(target or model_file, user_file, item_file)
    model = ease_native.EASE.load(model_file)
    reader = Reader(model, lookup, spelling)

    def gone(
        ids: Ids, role: str, typed: list[str] | None, path: list[str] | None
    ) -> list[Any] | None:
        listed = reader.listed(role, typed, path)
        return listed and (ids.many(listed, f"{role}s") if missing_ok else ids.named(listed, role))

    users, items = (
        gone(reader.users, "user", user, user_file),
        gone(reader.items, "item", item, item_file),
    )
    model.forget(users, items, _moment(before))
    _save(model, target or model_file)
