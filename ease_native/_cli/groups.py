"""Options that several commands share, each declared once."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import fields
from functools import partial
from importlib import import_module
from pathlib import Path
from types import UnionType
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, Union, get_args, get_origin

from typer import Argument, Option

from ease_native import parameters

if TYPE_CHECKING:
    from ease_native import Recommender

Keywords = dict[str, Any]  # the keyword arguments for a call of the library
Texts = list[str] | None  # what an option that may be repeated receives


def option(help: str, *names: str, default: object = None, **settings: Any) -> Any:
    """Declare an option. Without `names`, it is called after the parameter that receives it."""
    return Option(default, *names, help=help, **settings)


reading = partial(option, rich_help_panel="Reading")
column = partial(reading, metavar="COLUMN")
ranking = partial(option, rich_help_panel="Filters")
testing = partial(option, rich_help_panel="Testing")
output = partial(option, rich_help_panel="Output")

ModelFile = Annotated[Path, Argument(help="A model that fit or tune saved.", metavar="MODEL")]
INCLUDE_SEEN = ranking(
    "Whether users may be offered items that they have already. By default they may not, unless "
    "the model was tuned with --include-seen.",
    "--include-seen/--exclude-seen",
)
AS_GIVEN = reading(
    "Read the files with only the options given here, and not as the model's own were read.",
    "--as-given",
    default=False,
)
# Each model's name in the command, its class in the library, and its parameters.
MODELS: dict[str, tuple[str, type[Any]]] = {
    "ease": ("EASE", parameters.Parameters),
    "sequential": ("SequentialEASE", parameters.SequentialParameters),
    "higher-order": ("HigherOrderEASE", parameters.HigherOrderParameters),
}
ModelName = Literal["ease", "sequential", "higher-order"]
MODEL_HELP = (
    "Which model to fit: ease, the default; sequential, for what comes next; or higher-order, "
    "which learns from pairs of items too."
)
FORMAT = output("Write csv, tsv, parquet or jsonl. By default, the file's suffix decides.")


def exclude_seen(include_seen: bool | None) -> bool | None:
    """The library's argument for --include-seen. None leaves the choice to the model."""
    return None if include_seen is None else not include_seen


class Group:
    """Options that a command receives as one object. A subclass declares them as attributes."""

    def __init__(self, **given: object) -> None:
        vars(self).update({name: None for name, _, _ in self.options()} | given)

    @classmethod
    def options(cls) -> Iterator[tuple[str, object, object]]:
        """The name, the type and the declaration of each option."""
        for name, kind in inspect.get_annotations(cls).items():
            yield name, kind, getattr(cls, name)

    def given(self, *but: str) -> Keywords:
        """The options that the user gave, except for those named."""
        return {n: value for n, value in vars(self).items() if value is not None and n not in but}


class Spelling(Group):
    """How files are written, where they do not show it themselves."""

    encoding: str | None = reading("The encoding of text that is not UTF-8: cp1252, utf-16, ...")
    delimiter: str | None = reading("What separates the cells of a line, such as ; or tab.")
    quote: Literal["double", "single", "none"] | None = reading("Which quotes enclose a cell.")
    escape: Literal["doubled", "backslash"] | None = reading("How a quote in a cell is written.")
    header: bool | None = reading("Whether the first row names the columns.")
    layout: Literal["table", "baskets", "user-items"] | None = reading(
        "What a line holds: one interaction, one basket, or a user and then their items."
    )
    decimal: str | None = reading("The decimal mark in numbers like 1,234: a point or a comma.")
    date_order: str | None = reading("The order in dates like 01/02/2024: dmy, mdy or ymd.")
    time_format: str | None = reading(
        "How times are written: a pattern such as %d.%m.%Y, or what numbers count: seconds, "
        "milliseconds, microseconds, nanoseconds, spreadsheet (days) or number."
    )
    sheet: Texts = reading("Read this sheet of a workbook. Repeatable.", metavar="NAME")

    def of_other_files(self) -> Keywords:
        """The options for lists of ids, tags and titles, which have no layout or times."""
        return self.given("layout", "time_format")


class Columns(Group):
    """Which columns and rows of a file are the interactions."""

    user: str | None = column("The users' column, by name or number from 1. Usual names are found.")
    item: str | None = column("The items' column, by name or number from 1. Usual names are found.")
    value: str | None = column("A column to sum for each user and item. By default, each counts 1.")
    time: str | None = column("The column that says when, as dates or numbers.")
    where: Texts = reading('Keep only the rows that meet a condition in SQL: "Quantity > 0".')


class Minimums(Group):
    min_items: int | None = reading("Leave out the users who have fewer items than this.", min=1)
    min_users: int | None = reading("Leave out the items that have fewer users than this.", min=1)


class Features(Group):
    """A file of tags that describe the items."""

    features: str | None = reading("Also learn from this file of items' tags.", metavar="FILE")
    feature: Texts = column("A column of tags in --features, such as the genres. Repeatable.")
    feature_item: str | None = column("The items' column in --features, if its name is unusual.")
    feature_separator: str | None = reading(
        'What separates the tags in a cell. By default | or ; does, and "" keeps each cell whole.'
    )

    def like(self, model: "Recommender") -> Self:
        """These options, with the model's in place of those that were not given."""
        return type(self)(**model.metadata_.get("features", {}) | self.given())

    def note_in(self, model: "Recommender") -> None:
        """A model keeps all of these options but the file's path."""
        if self.features:
            model.annotate(features=self.given("features"))


class Parameters(Group):
    """The model's parameters, as the library declares them."""

    @classmethod
    def options(cls) -> Iterator[tuple[str, object, object]]:
        names = {"n_threads": ["--threads"], "nonnegative": ["--nonnegative/--signed"]}
        declaring = [(field, model) for model, of in MODELS.items() for field in fields(of[1])]
        for name in dict.fromkeys(field.name for field, _ in declaring):
            own = {model: field for field, model in declaring if field.name == name}
            first, field = next(iter(own.items()))
            # Of several types, the first is the one that can be typed on a command line.
            is_union = get_origin(field.type) in (Union, UnionType)
            kind: Any = get_args(field.type)[0] if is_union else field.type
            help = parameters.declarations(MODELS[first][1])[name].help
            if type(field.default) in (float, int):
                others = (
                    f"; {f.default:.3g} for {m}"
                    for m, f in own.items()
                    if f.default != field.default
                )
                help += f" By default, {field.default:g}{''.join(others)}."
            if len(own) < len(MODELS):
                help += f" Only for {' and '.join(own)}."
            declared = option(help, *names.get(field.name, []), rich_help_panel="Model")
            yield field.name, kind | None, declared


class Holdout(Group):
    """Which interactions are hidden from the model, in order to test it on them."""

    split: Literal["time", "items", "users", "last"] | None = testing(
        "What to hide and test on: the latest rows, some of each user's items, some users, or each "
        "user's last item. By default it is last for the sequential model, and otherwise time if "
        "the files have times, or else items."
    )
    cutoff: str | None = testing("Test on the rows from this time on, such as 2024-12-01.")
    horizon: float | None = testing("Test on this many days: the last, or those from --cutoff.")
    seed: int = testing("The seed of a random split. Another hides other rows.", default=0, min=0)


class Filters(Group):
    allow: Texts = ranking("Offer only the items that are allowed. Repeatable.", metavar="ITEM")
    allow_file: Texts = ranking("Offer only the items in this file.", metavar="FILE")
    deny: Texts = ranking("Never offer this item. Repeatable.", metavar="ITEM")
    deny_file: Texts = ranking("Never offer the items in this file.", metavar="FILE")
    boost: Texts = ranking("Raise or lower items by their factors in this file.", metavar="FILE")
    groups: Texts = ranking("A file of each item's group, such as its category.", metavar="FILE")
    group_column: str | None = ranking("The groups' column in --groups.", metavar="COLUMN")
    max_per_group: int | None = ranking("The most items of one of --groups in a list.", min=1)
    reserve: Texts = ranking("Let this item have a reserved place. Repeatable.", metavar="ITEM")
    reserve_file: Texts = ranking("Reserve places for the items in this file.", metavar="FILE")
    reserve_places: int | None = ranking(
        "How many places in each list go to the best of the reserved items. By default, 1.", min=1
    )

    @property
    def files(self) -> list[str]:
        lists = self.allow_file, self.deny_file, self.boost, self.groups, self.reserve_file
        return [name for names in lists for name in names or ()]

    def check(self) -> None:
        """Refuse an option that would have no effect without another."""
        if bool(self.groups) != bool(self.max_per_group) or (self.group_column and not self.groups):
            raise ValueError("--groups FILE and --max-per-group N go together")
        if self.reserve_places and not (self.reserve or self.reserve_file):
            raise ValueError("--reserve-places needs the items, as --reserve or --reserve-file")


class Lookup(Group):
    """The columns of ids in the files of a query."""

    user_column: str | None = column("The users' column in the files, if its name is unusual.")
    item_column: str | None = column("The items' column in the files, if its name is unusual.")


class Output(Group):
    path: Path | None = output("Write to a .csv, .tsv, .parquet or .jsonl file.", "--output", "-o")
    format: str | None = FORMAT
    titles: str | None = output("Add each item's title, from this file.", metavar="FILE")
    title_column: str | None = output("The titles' column in --titles.", metavar="COLUMN")


def flattened(command: Callable[..., None]) -> Callable[..., None]:
    """The command as Typer must see it, with each group replaced by the group's options."""
    own = inspect.signature(command).parameters
    groups = {n: p.annotation for n, p in own.items() if p.annotation in Group.__subclasses__()}

    def call(**arguments: object) -> None:
        import_module("ease_native.files")  # Unlike PyArrow's, its error says what to install.
        for name, group in groups.items():
            arguments[name] = group(**{n: arguments.pop(n) for n, _, _ in group.options()})
        command(**arguments)

    flat = [p.replace(kind=p.KEYWORD_ONLY) for name, p in own.items() if name not in groups]
    flat += [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=declared, annotation=kind)
        for group in groups.values()
        for name, kind, declared in group.options()
    ]
    call.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    call.__annotations__ = {p.name: p.annotation for p in flat}
    call.__name__, call.__doc__ = command.__name__, command.__doc__
    return call
