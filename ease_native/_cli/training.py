"""The commands that fit a model, and that test one."""

import logging
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument

import ease_native
from ease_native._cli import groups, recipe
from ease_native._cli.groups import (
    Columns,
    Features,
    Filters,
    Holdout,
    Keywords,
    Minimums,
    Parameters,
    Spelling,
    option,
)
from ease_native._cli.ids import Ids, Reader
from ease_native._cli.output import reserve, show
from ease_native._cli.shrinking import Guard

if TYPE_CHECKING:
    import pyarrow as pa

    from ease_native import EASE, Recommender
    from ease_native.evaluation import Split
    from ease_native.files import ReadingRecord

logger = logging.getLogger("ease_native.files")

Files = Annotated[
    list[str], Argument(help="CSV, TSV, Parquet, JSON Lines or xlsx files, or patterns of them.")
]
TARGET = option("Save the model in this file, such as shop.npz.", "--output", "-o", default=...)
MODEL = option(groups.MODEL_HELP, "--model", metavar="NAME", rich_help_panel="Model")
USERS = option("Whether the model keeps its users' ids and histories. By default, it does.")
LIKE = option("Take the options that this model was made with.", metavar="MODEL")
RESET = option(
    "Give this parameter its default, and not its value in the model of --like. Repeatable.",
    metavar="PARAMETER",
)
FORCE = option(
    "Replace a model even by one with under half its users or items.", "--force", default=False
)


def roles_of(table: "pa.Table") -> Keywords:
    """The arguments that name the columns of a table from the reader."""
    return {name: name for name in table.column_names}


def moment(text: str | None) -> str | float | None:
    """A typed time, which is a number or else a date."""
    return float(text) if text and re.fullmatch(r"-?\d+(\.\d*)?", text) else text


def read_table(
    files: list[str], options: Keywords, timed: bool
) -> tuple["pa.Table", "ReadingRecord"]:
    """If `timed`, a column of times is looked for even though none was named."""
    record = ease_native.files.ReadingRecord()
    options = {"time": timed, **options}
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


def save(model: "Recommender", target: Path, users: bool | None = None) -> None:
    if users is False and model.users_ is not None:
        model.annotate(n_users=len(model.users_))  # The next retraining is compared with it.
    model.save(target, include_users=users is not False)
    whose = "no users"
    if users is not False and model.users_ is not None:
        whose = f"the histories of {len(model.users_):,} users"
    logger.info("Saved %s: %s items and %s", target, f"{len(model.items_):,}", whose)


def checked_model(name: str | None, settings: Keywords, tags: Features) -> Any:
    """A new model. Bad parameters are refused before any file is read."""
    name = name or "ease"
    model = getattr(ease_native, groups.MODELS[name][0])()
    foreign = [key for key in settings if key not in model.get_params()]
    foreign += ["features"] if tags.features and name != "ease" else []
    if foreign:
        template = "the model {name} takes no {option}; leave it out, or choose another --model"
        raise ValueError(
            ease_native.Message(template, name=name, option=ease_native.Argument(foreign[0]))
        )
    model.set_params(**settings).check_parameters()
    return model


def name_of(model: "Recommender") -> str:
    """The model's name in the command."""
    return next(name for name, (_, of) in groups.MODELS.items() if isinstance(model, of))


def inherited(old: "Recommender", reset: groups.Texts) -> Keywords:
    """The parameters that --like takes from a model: all but those of --reset."""
    own, names = old.get_params(), [name.replace("-", "_") for name in reset or ()]
    if unknown := [name for name in names if name not in own]:
        raise ValueError(
            f"the model has no parameter {unknown[0]!r} to --reset; it has {', '.join(own)}"
        )
    return recipe.without(own, *names)


def features_like(old: "Recommender", path: Path, given: Features) -> Features:
    """The options for the features of a model like `old`, which keeps all but their file."""
    tags = given.like(old)
    if tags.feature and not tags.features:
        raise ValueError(f"{path} was fitted with features; give their file as --features")
    return tags


def check_reset(reset: groups.Texts, like: Path | None) -> None:
    if reset and not like:
        raise ValueError("--reset undoes a parameter of --like, which is not given")


def needs_times(model: "Recommender") -> bool:
    """Whether this model reads the times of its histories."""
    return name_of(model) == "sequential" or model.get_params().get("half_life") is not None


def fit_needs_times(model: "Recommender") -> bool:
    parameters = model.get_params()
    return needs_times(model) or bool(parameters["trend"] or parameters["trending_weight"])


def fit_arguments(
    model: "Recommender", table: "pa.Table", tags: Features, spelling: Spelling
) -> Keywords:
    """What `fit` and `tune` take besides the table."""
    if name_of(model) == "sequential" and "value" in table.column_names:
        raise ValueError("the model sequential takes no --value; it learns from the order alone")
    if name_of(model) == "sequential" and "time" not in table.column_names:
        raise ValueError("the model sequential needs a column of times; name it with --time")
    features = read_tags(tags, table, spelling)
    return roles_of(table) | ({} if features is None else {"item_features": features})


def fit(
    files: Files,
    columns: Columns,
    minimums: Minimums,
    spelling: Spelling,
    tags: Features,
    parameters: Parameters,
    target: Path = TARGET,
    model_name: groups.ModelName | None = MODEL,
    users: bool | None = USERS,
    stream: bool = option(
        "Read files that do not fit in memory. The model keeps no users.", "--stream", default=False
    ),
    like: Path | None = LIKE,
    reset: groups.Texts = RESET,
    as_given: bool = groups.AS_GIVEN,
    force: bool = FORCE,
) -> None:
    """Learn a model from files of users and their items.

    Example: ease-native fit orders.csv -o shop.npz
    """
    options, settings = columns.given() | minimums.given() | spelling.given(), parameters.given()
    check_reset(reset, like)
    reading, serving = None, None
    name: str | None = model_name
    with reserve(target, files, tags.features, like, model=True):
        if like:
            old = ease_native.EASE.load(like, mmap=True)
            name = name_of(old)
            if model_name not in (None, name):
                raise ValueError(f"{like} holds the model {name}; leave out --model or --like")
            reading, serving = recipe.Recipe(old, options, as_given), old.metadata_.get("serving")
            settings, tags = inherited(old, reset) | settings, features_like(old, like, tags)
            users = old.users_ is not None if users is None else users
            options = reading.minimums | reading.likely | reading.options
            reading.require_values(options)
            if old.columns_["time"] is not None:
                options.setdefault("time", True)
            del old  # Windows could not replace a file that is mapped
        model, guard = checked_model(name, settings, tags), Guard(target, force)
        if stream:
            if name_of(model) != "ease":
                raise ValueError(f"--stream cannot fit the model {name}; leave it out")
            if options.get("time") or tags.features or fit_needs_times(model):
                raise ValueError("--stream takes no --time, --half-life or --features, nor a trend")
            if model.neighbors is not None:
                raise ValueError("--neighbors needs all the histories at once; leave out --stream")
            record = _fit_streaming(model, files, options, guard)
        else:
            table, record = read_table(files, options, timed=fit_needs_times(model))
            guard.check_table(record, table)
            model.fit(table, **fit_arguments(model, table, tags, spelling))
        if reading:
            reading.check_positions(record)
        if serving:
            model.annotate(serving=serving)
        recipe.remember(model, record, options)
        tags.note_in(model)
        save(model, target, None if stream else users)


def _fit_streaming(
    model: "EASE", files: list[str], options: Keywords, guard: Guard
) -> "ReadingRecord":
    record = ease_native.files.ReadingRecord()
    total = ease_native.GramAccumulator(user_damping=model.user_damping, n_threads=model.n_threads)
    for batch in ease_native.files.stream_interactions(files, record=record, **options):
        total.add(batch, **roles_of(batch))
    guard.check(record, total.n_users, len(total.items))
    model.fit_gram(total).annotate(n_users=total.n_users)
    return record


def split_table(table: "pa.Table", holdout: Holdout, model: "Recommender") -> "Split":
    splits = ease_native.evaluation
    timed, asked = "time" in table.column_names, bool(holdout.given("split", "seed"))
    usual = "last" if name_of(model) == "sequential" else "time" if timed else "items"
    how = holdout.split or ("time" if asked else usual)
    if how != "time" and asked:
        raise ValueError("--cutoff and --horizon need --split time")
    if how in ("time", "last") and not timed:
        by = "by time" if how == "time" else "of the last items"
        raise ValueError(f"a split {by} needs a column of times; name it with --time")
    if how == "last":
        parts = splits.split_last(table, user="user", item="item", time="time")
    elif how == "time":
        cutoff, horizon = moment(holdout.cutoff), holdout.horizon
        parts = splits.split_time(table, cutoff, horizon, user="user", item="item", time="time")
    else:
        split = splits.split_items if how == "items" else splits.split_users
        parts = split(table, user="user", item="item", seed=holdout.seed)
    n_train, n_test = len(parts.train), len(parts.test)
    logger.info(f"Split by {how}: {n_train:,} rows to train on, {n_test:,} to find")
    return parts


def evaluate(
    files: Files,
    columns: Columns,
    minimums: Minimums,
    spelling: Spelling,
    tags: Features,
    parameters: Parameters,
    holdout: Holdout,
    filters: Filters,
    chosen: str | None = option(
        f"{groups.MODEL_HELP} Or the file of a saved model, to test it on all of FILES.",
        "--model",
        metavar="MODEL",
        rich_help_panel="Model",
    ),
    k: list[int] = groups.testing(
        "How many of each user's top items to judge. Repeatable.", "-k", default=[10, 20], min=1
    ),
    include_seen: bool | None = groups.INCLUDE_SEEN,
    allow_overlap: bool = groups.testing(
        "Test --model even on pairs that it was fitted on.", "--allow-overlap", default=False
    ),
    as_given: bool = groups.AS_GIVEN,
    path: Path | None = groups.output("Write the figures to this file.", "--output", "-o"),
    format: str | None = groups.FORMAT,
) -> None:
    """Hide some interactions, fit on the rest, and see whether the model beats simple rules.

    Example: ease-native evaluate orders.csv --horizon 14
    """
    import pyarrow as pa

    is_file = chosen is not None and (chosen not in groups.MODELS or Path(chosen).is_file())
    model_file = Path(chosen) if chosen and is_file else None
    if model_file and not model_file.suffix and not model_file.exists():
        raise ValueError(
            f"--model {chosen} is neither a file nor one of {', '.join(groups.MODELS)}"
        )
    if model_file and (parameters.given() or holdout.given("seed") or tags.features):
        raise ValueError("--model is tested as it is, so it takes no parameters, features or split")
    options = columns.given() | minimums.given() | spelling.given()
    filters.check()
    with reserve(path, files, model_file, tags.features, filters.files):
        if model_file:
            model, histories = ease_native.EASE.load(model_file, mmap=True), None
            table = recipe.Recipe(model, options, as_given).read_test(files)
            test = Reader(model, groups.Lookup(), spelling).respelled(table)
            test = test.rename_columns([model.columns_[name] or name for name in test.column_names])
        else:
            new = checked_model(chosen, parameters.given(), tags)
            timed = holdout.split in (None, "time", "last") or fit_needs_times(new)
            table, _ = read_table(files, options, timed)
            arguments = fit_arguments(new, table, tags, spelling)
            train, test, histories = split_table(table, holdout, new)
            model = new.fit(train, **arguments)
        # A column that is given by its number says nothing of the filters' files.
        lookup = groups.Lookup(item_column=None if str(columns.item).isdecimal() else columns.item)
        result = ease_native.evaluate(
            model,
            test,
            histories,
            k,
            exclude_seen=groups.exclude_seen(include_seen),
            allow_overlap=allow_overlap or not model_file,  # Our own split has no leak.
            **Reader(model, lookup, spelling).filters(filters),
        )
        if not (path or format) and sys.stdout.isatty():
            return print(result)
        show([pa.Table.from_pylist(result.records())], groups.Output(path=path, format=format))
    for sentence in (*result.notes, result.verdict):
        logger.info("%s", sentence)


def tune(
    files: Files,
    columns: Columns,
    minimums: Minimums,
    spelling: Spelling,
    tags: Features,
    parameters: Parameters,
    holdout: Holdout,
    target: Path = TARGET,
    model_name: groups.ModelName | None = MODEL,
    variants: bool = option(
        "Also search dropout and the other refinements, which is slower.",
        "--variants",
        default=False,
    ),
    metric: str = groups.testing("The figure to maximize, such as recall@10.", default="ndcg@20"),
    keep_test: bool = groups.testing(
        "Set aside a last test that nothing is chosen on, and report on that.",
        "--keep-test",
        default=False,
    ),
    include_seen: bool | None = groups.INCLUDE_SEEN,
    users: bool | None = USERS,
    force: bool = FORCE,
) -> None:
    """Find the best parameters, and fit all the data with them. Those that you give stay fixed.

    Example: ease-native tune orders.csv -o shop.npz
    """
    import pyarrow as pa

    if keep_test and holdout.given("seed", "horizon"):
        raise ValueError("--keep-test makes its own splits; leave out --split and --cutoff")
    is_given = holdout.given("seed") and not keep_test
    options = columns.given() | minimums.given() | spelling.given()
    with reserve(target, files, tags.features, model=True):
        # The search may find a dropout, which would make a regularization of 0 valid.
        model = checked_model(model_name, parameters.given("regularization"), tags)
        timed = holdout.split in (None, "time", "last") or fit_needs_times(model)
        table, record = read_table(files, options, timed)
        Guard(target, force).check_table(record, table)
        best = ease_native.tune(
            table,
            **fit_arguments(model, table, tags, spelling),
            model=model,
            variants=variants,
            metric=metric,
            split=split_table(table, holdout, model) if is_given else None,
            horizon=holdout.horizon if keep_test else None,
            keep_test=keep_test,
            seed=holdout.seed,
            exclude_seen=not include_seen,
            **parameters.given(),
        )
        recipe.remember(best.model, record, options)
        tags.note_in(best.model)
        save(best.model, target, users)
    print(best, file=sys.stdout if sys.stdout.isatty() else sys.stderr)
    if not sys.stdout.isatty():
        show([pa.Table.from_pylist(best.trials)], groups.Output())
