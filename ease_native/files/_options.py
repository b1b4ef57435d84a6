"""The options that say how a file is read, checked before any file is opened."""

from collections.abc import Sequence
from dataclasses import dataclass

LAYOUTS = ("table", "baskets", "user-items")
TIME_UNITS = ("seconds", "milliseconds", "microseconds", "nanoseconds", "spreadsheet", "number")


@dataclass(frozen=True)
class Options:
    """Each field is a keyword of `read_interactions`. None leaves the choice to the file."""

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

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal= must be '.' or ',', not {self.decimal!r}")
        if self.date_order not in (None, "dmy", "mdy", "ymd"):
            raise ValueError(f"date_order= must be dmy, mdy or ymd, not {self.date_order!r}")
        if self.time_format not in (None, *TIME_UNITS) and "%" not in str(self.time_format):
            raise ValueError(
                "time_format= must be a pattern such as '%d/%b/%Y:%H:%M', or one of "
                f"{', '.join(TIME_UNITS)}; not {self.time_format!r}"
            )
        if self.delimiter == "":
            raise ValueError("delimiter= must not be empty")
        if self.quote not in (None, "double", "single", "none"):
            raise ValueError(f"quote= must be double, single or none, not {self.quote!r}")
        if self.escape not in (None, "doubled", "backslash"):
            raise ValueError(f"escape= must be doubled or backslash, not {self.escape!r}")
        if self.layout not in (None, *LAYOUTS):
            raise ValueError(f"layout= must be table, baskets or user-items, not {self.layout!r}")
