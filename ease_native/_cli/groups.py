"""Options that several commands share, each declared once."""

import inspect
from collections.abc import Callable
from dataclasses import asdict, dataclass, fields, is_dataclass, replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from typer import Argument, Option

if TYPE_CHECKING:
    from ease_native import EASE

column = partial(Option, metavar="COLUMN", rich_help_panel="Reading")
reading = partial(Option, rich_help_panel="Reading")
parameter = partial(Option, rich_help_panel="Model")
ranking = partial(Option, rich_help_panel="Filters")
output = partial(Option, rich_help_panel="Output")

ModelFile = Annotated[Path, Argument(help="A saved model.", metavar="MODEL")]
Seen = Annotated[
    bool | None,
    ranking(
        "--include-seen/--exclude-seen",
        help="Whether users may get items that they have. By default as the model was tuned, or "
        "else not.",
    ),
]
AsGiven = Annotated[
    bool, reading("--as-given", help="Read with only the options given, and not as the model was.")
]


def exclude_seen(include_seen: bool | None) -> bool | None:
    """The library's argument for that option. None leaves the choice to the model."""
    return None if include_seen is None else not include_seen


class Group:
    def given(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value is not None}  # type: ignore[call-overload]


@dataclass
class Spelling(Group):
    """How files are written, where they do not show it themselves."""

    encoding: Annotated[
        str | None,
        reading(help="The encoding of text that is not UTF-8, such as cp1252 or utf-16."),
    ] = None
    delimiter: Annotated[str | None, reading(help="What separates cells, such as ; or tab.")] = None
    quote: Annotated[
        Literal["double", "single", "none"] | None, reading(help="The quotes around cells.")
    ] = None
    escape: Annotated[
        Literal["doubled", "backslash"] | None,
        reading(help="How a quote inside a cell is written."),
    ] = None
    header: Annotated[bool | None, reading(help="Whether the first row names the columns.")] = None
    layout: Annotated[
        Literal["table", "baskets", "user-items"] | None,
        reading(help="What a line holds: one interaction, one basket, or a user and their items."),
    ] = None
    decimal: Annotated[str | None, reading(help="The decimal mark, a point or a comma.")] = None
    date_order: Annotated[
        str | None, reading(help="The order in dates like 01/02/2024: dmy, mdy or ymd.")
    ] = None
    time_format: Annotated[
        str | None,
        reading(
            help="How times are written: codes such as %d.%m.%Y, or seconds, milliseconds, "
            "microseconds, nanoseconds, spreadsheet or number."
        ),
    ] = None
    sheet: Annotated[list[str] | None, reading(help="A workbook's sheet. Repeatable.")] = None

    def of_other_files(self) -> dict[str, Any]:
        """The options for lists of ids, tags and titles, which have no layout or times."""
        return replace(self, layout=None, time_format=None).given()


@dataclass
class Columns(Group):
    """Which columns and rows of a file are the interactions."""

    user: Annotated[
        str | None, column(help="The users, by name or by number from 1. Usual names are found.")
    ] = None
    item: Annotated[
        str | None, column(help="The items, by name or by number from 1. Usual names are found.")
    ] = None
    value: Annotated[
        str | None, column(help="Values to sum for each pair. Without them, each pair counts 1.")
    ] = None
    time: Annotated[str | None, column(help="The times, as dates or numbers.")] = None
    where: Annotated[
        list[str] | None, reading(help='Keep the rows that meet a condition, as "Quantity > 0".')
    ] = None


@dataclass
class Minimums(Group):
    min_items: Annotated[int | None, reading(min=1, help="Leave out users with fewer items.")] = (
        None
    )
    min_users: Annotated[int | None, reading(min=1, help="Leave out items with fewer users.")] = (
        None
    )


@dataclass
class Features(Group):
    """A file of tags that describe the items."""

    features: Annotated[
        str | None, reading(metavar="FILE", help="A file of items and their tags.")
    ] = None
    feature: Annotated[
        list[str] | None, column(help="A column of tags in that file. Repeatable.")
    ] = None
    feature_item: Annotated[
        str | None, column(help="The column of items in that file, if its name is unusual.")
    ] = None
    feature_separator: Annotated[
        str | None,
        reading(help='What separates the tags in a cell. By default | or ; does, and "" is none.'),
    ] = None

    @property
    def files(self) -> list[str]:
        return [self.features] if self.features else []

    def remembered(self) -> dict[str, Any]:
        """What a model keeps of these options, which is all but the file's path."""
        return replace(self, features=None).given()

    def like(self, model: "EASE") -> Self:
        """These options, with the model's in place of those that were not given."""
        return replace(self, **model.metadata_.get("features", {}) | self.given())


@dataclass
class Parameters(Group):
    regularization: Annotated[
        float | None,
        parameter(help="The ridge penalty, 500 by default. More favours popular items."),
    ] = None
    dropout: Annotated[
        float | None,
        parameter(help="Extra regularization for popular items; try 0.5. From 0 to below 1."),
    ] = None
    max_diagonal: Annotated[
        float | None, parameter(help="The most weight that an item may give itself. From 0 to 1.")
    ] = None
    user_damping: Annotated[
        float | None, parameter(help="How much less users with many items count. From 0 to 1.")
    ] = None
    item_damping: Annotated[
        float | None, parameter(help="Shifts weight from popular items to rare ones. From 0 to 1.")
    ] = None
    popularity_penalty: Annotated[
        float | None, parameter(help="Divides scores by popularity to this power. From -1 to 1.")
    ] = None
    nonnegative: Annotated[
        bool | None, parameter("--nonnegative/--signed", help="Whether to drop negative weights.")
    ] = None
    feature_weight: Annotated[float | None, parameter(help="As how many users a tag counts.")] = (
        None
    )
    half_life: Annotated[
        float | None, parameter(help="The days, or units of time, in which a value halves.")
    ] = None
    n_threads: Annotated[
        int | None, parameter("--threads", help="The most threads to use. By default, all cores.")
    ] = None


@dataclass
class Filters:
    allow: Annotated[
        list[str] | None, ranking(metavar="ITEM", help="Offer only such items. Repeatable.")
    ] = None
    allow_file: Annotated[
        list[str] | None, ranking(metavar="FILE", help="Offer only the items in this file.")
    ] = None
    deny: Annotated[
        list[str] | None, ranking(metavar="ITEM", help="Never offer this item. Repeatable.")
    ] = None
    deny_file: Annotated[
        list[str] | None, ranking(metavar="FILE", help="Never offer the items in this file.")
    ] = None
    boost: Annotated[
        list[str] | None, ranking(metavar="FILE", help="A file of items and their multipliers.")
    ] = None

    @property
    def files(self) -> list[str]:
        return [*(self.allow_file or ()), *(self.deny_file or ()), *(self.boost or ())]


@dataclass
class Lookup:
    """The columns of ids in the files of a query."""

    user_column: Annotated[
        str | None, column(help="The users in the files given, if the name is unusual.")
    ] = None
    item_column: Annotated[
        str | None, column(help="The items in the files given, if the name is unusual.")
    ] = None


@dataclass
class Output:
    path: Annotated[
        Path | None,
        output("--output", "-o", help="Write to a .csv, .tsv, .parquet or .jsonl file."),
    ] = None
    format: Annotated[str | None, output(help="Write csv, tsv, parquet or jsonl.")] = None
    titles: Annotated[
        str | None, output(metavar="FILE", help="Add each item's title from this file.")
    ] = None
    title_column: Annotated[
        str | None, output(metavar="COLUMN", help="The column of titles in that file.")
    ] = None


def flattened(command: Callable[..., None]) -> Callable[..., None]:
    """The command with each group among its parameters replaced by the group's options."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {n: p.annotation for n, p in own.items() if is_dataclass(p.annotation)}

    def call(**arguments: Any) -> None:
        import_module("ease_native.files")  # whose error says what to install, unlike PyArrow's
        for name, group in groups.items():
            arguments[name] = group(**{f.name: arguments.pop(f.name) for f in fields(group)})
        command(**arguments)

    parameters = [p for name, p in own.items() if name not in groups]
    parameters += [
        p for group in groups.values() for p in inspect.signature(group).parameters.values()
    ]
    call.__signature__ = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in parameters])  # type: ignore[attr-defined]
    call.__annotations__ = {p.name: p.annotation for p in parameters}
    call.__name__, call.__doc__ = command.__name__, command.__doc__
    return call
