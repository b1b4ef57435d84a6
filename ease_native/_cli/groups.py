"""Options that several commands share, each declared once."""

import inspect
from collections.abc import Callable
from dataclasses import asdict, dataclass, fields, is_dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Option

column = partial(Option, metavar="COLUMN", rich_help_panel="Reading")
reading = partial(Option, rich_help_panel="Reading")
parameter = partial(Option, rich_help_panel="Model")
ranking = partial(Option, rich_help_panel="Filters")
output = partial(Option, rich_help_panel="Output")


class Group:
    def given(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value is not None}  # type: ignore[call-overload]


@dataclass
class Spelling(Group):
    encoding: Annotated[str | None, reading(help="Of text that is not UTF-8: cp1252, utf-16.")] = (
        None
    )
    delimiter: Annotated[str | None, reading(help="Such as ; or tab.")] = None
    header: Annotated[bool | None, reading(help="Whether the first row has names.")] = None
    decimal: Annotated[str | None, reading(help="The decimal mark: . or ,")] = None
    date_order: Annotated[
        str | None, reading(help="Of dates like 01/02/2024: dmy, mdy or ymd.")
    ] = None
    sheet: Annotated[list[str] | None, reading(help="Of a workbook. Repeatable.")] = None


@dataclass
class Columns(Group):
    user: Annotated[str | None, column(help="A name, or a number from 1.")] = None
    item: Annotated[str | None, column(help="Obvious names are found unasked.")] = None
    value: Annotated[str | None, column(help="Summed per pair. By default each counts 1.")] = None
    time: Annotated[str | None, column(help="Dates or numbers.")] = None
    where: Annotated[list[str] | None, reading(help='Keep only such rows: "Quantity > 0".')] = None


@dataclass
class Minimums(Group):
    min_items: Annotated[int, reading(min=1, help="Leave out users with fewer items.")] = 1
    min_users: Annotated[int, reading(min=1, help="Leave out items with fewer users.")] = 1


@dataclass
class Features:
    features: Annotated[str | None, reading(metavar="FILE", help="Of items and their tags.")] = None
    feature: Annotated[list[str] | None, column(help="Of tags in that file. Repeatable.")] = None
    feature_item: Annotated[str | None, column(help="Of items there, if not obvious.")] = None


@dataclass
class Parameters(Group):
    regularization: Annotated[float | None, parameter(help="Lambda, 500 by default.")] = None
    dropout: Annotated[float | None, parameter(help="From 0 to below 1.")] = None
    max_diagonal: Annotated[float | None, parameter(help="From 0 to 1.")] = None
    user_damping: Annotated[float | None, parameter(help="From 0 to 1.")] = None
    item_damping: Annotated[float | None, parameter(help="From 0 to 1.")] = None
    popularity_penalty: Annotated[float | None, parameter(help="From -1 to 1.")] = None
    nonnegative: Annotated[
        bool | None, parameter("--nonnegative", help="Drop negative weights.")
    ] = None
    feature_weight: Annotated[float | None, parameter(help="Of each tag, in users.")] = None
    half_life: Annotated[float | None, parameter(help="In days, or the times' own unit.")] = None
    n_threads: Annotated[int | None, parameter("--threads", help="By default, all.")] = None


@dataclass
class Filters:
    allow: Annotated[list[str] | None, ranking(metavar="ITEM", help="Only these. Repeatable.")] = (
        None
    )
    allow_file: Annotated[list[str] | None, ranking(metavar="FILE", help="Only its items.")] = None
    deny: Annotated[list[str] | None, ranking(metavar="ITEM", help="Never these. Repeatable.")] = (
        None
    )
    deny_file: Annotated[list[str] | None, ranking(metavar="FILE", help="Never its items.")] = None
    boost: Annotated[list[str] | None, ranking(metavar="FILE", help="Items and multipliers.")] = (
        None
    )


@dataclass
class Lookup:
    """For the files of a query."""

    user_column: Annotated[str | None, column(help="In these files, if it is not obvious.")] = None
    item_column: Annotated[str | None, column(help="In these files, if it is not obvious.")] = None


@dataclass
class Output:
    path: Annotated[
        Path | None, output("--output", "-o", help="A .csv, .tsv, .parquet or .jsonl file.")
    ] = None
    format: Annotated[str | None, output(help="csv, tsv, parquet or jsonl.")] = None
    titles: Annotated[str | None, output(metavar="FILE", help="Items and their titles.")] = None
    title_column: Annotated[str | None, output(metavar="COLUMN", help="In that file.")] = None


def flattened(command: Callable[..., None]) -> Callable[..., None]:
    """The command with each group among its parameters replaced by the group's options."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {n: p.annotation for n, p in own.items() if is_dataclass(p.annotation)}

    def call(**arguments: Any) -> None:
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
