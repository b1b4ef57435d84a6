"""The options that say how a file is read, checked before any file is opened."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias, TypedDict, get_args

from ease_native._errors import Argument, Message

Paths: TypeAlias = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
"""A path or a pattern, or a list of them."""

ColumnChoice: TypeAlias = str | int | None
"""A name, a number from 1, None for an obvious column, or True for one only if there is one."""

TIME_UNITS = ("seconds", "milliseconds", "microseconds", "nanoseconds", "spreadsheet", "number")
# These say how one file was saved, and the next export may be saved in another way.
OF_THE_FILE = ("encoding", "delimiter")
ASSUMABLE = (*OF_THE_FILE, "decimal", "date_order", "time_format")


class ReadingOptions(TypedDict, total=False):
    """The keywords that every reading call takes. `read_interactions` describes them."""

    where: str | Sequence[str] | None
    encoding: str | None
    delimiter: str | None
    quote: Literal["double", "single", "none"] | None
    escape: Literal["doubled", "backslash"] | None
    header: bool | None
    layout: Literal["table", "baskets", "user-items"] | None
    decimal: Literal[".", ","] | None
    date_order: Literal["dmy", "mdy", "ymd"] | None
    time_format: str | None
    sheet: str | Sequence[str]
    assume: Mapping[str, str] | None


@dataclass(frozen=True)
class Options:
    """The `ReadingOptions` of one call. None leaves a choice to the file."""

    where: str | Sequence[str] | None = None
    encoding: str | None = None
    delimiter: str | None = None
    quote: str | None = None
    escape: str | None = None
    header: bool | None = None
    layout: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    time_format: str | None = None
    sheet: str | Sequence[str] = ()
    assume: Mapping[str, str] | None = None

    def __post_init__(self) -> None:
        for name, value in [*vars(self).items(), *(self.assume or {}).items()]:
            if value is not None and (requirement := _unmet_requirement(name, value)):
                text = f"{requirement}, not {value!r}"
                raise ValueError(Message("{name} must {text}", name=Argument(name), text=text))


def _unmet_requirement(name: str, value: object) -> str | None:
    if name in ("quote", "escape", "layout", "decimal", "date_order"):
        choices = get_args(get_args(ReadingOptions.__annotations__[name])[0])
        return None if value in choices else f"be {' or '.join(map(repr, choices))}"
    if name == "time_format" and value not in TIME_UNITS and "%" not in str(value):
        return f"be a pattern such as '%d/%b/%Y:%H:%M', or one of {', '.join(TIME_UNITS)}"
    if name == "assume" and not (isinstance(value, Mapping) and value.keys() <= set(ASSUMABLE)):
        return f"have only the keys {', '.join(ASSUMABLE)}"
    return "have at least one character" if name == "delimiter" and value == "" else None
