"""Times as float64: dates become days since 1970 in UTC, and numbers keep their own unit."""

import datetime
import math
from decimal import Decimal
from typing import Any

import numpy as np

from ease_native._data import _tables
from ease_native._runtime._checks import positive_float
from ease_native.typing import Array

EPOCH, DAY = np.datetime64(0, "us"), np.timedelta64(1, "D")


def of_column(series: Any) -> tuple[Array, bool]:
    """Read a column's times, with NaN for null, and say whether they are dates."""
    import narwhals as nw

    if series.dtype.is_numeric():
        return _tables.numbers(series), False
    if series.dtype == nw.Datetime:
        if series.dtype.time_zone is not None:
            series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        return _days(series.to_numpy()), True
    codes, distinct = _tables.factorize(series)
    times, dated = _of_values(distinct, f"the column {series.name!r}")
    return np.append(times, np.nan)[codes], dated


def _of_values(distinct: Array, name: str) -> tuple[Array, bool]:
    """Dates, durations or numbers, which may be held as objects or as text."""
    if distinct.dtype.kind == "M":
        return _days(distinct), True
    if distinct.dtype.kind == "m":
        return np.asarray(distinct / DAY), False
    values = distinct.tolist()
    present = [value for value in values if not _tables.is_blank(value)]
    if all(_tables.as_number(value) is not None for value in present) and not all(
        map(_is_compact_date, present)
    ):
        return np.array([_tables.as_number(value) for value in values]), False
    return _days([None if _tables.is_blank(v) else _date(v, name) for v in values]), True


def _is_compact_date(value: Any) -> bool:
    """Whether this is text such as '20241231', which is a date although it is all digits."""
    return isinstance(value, str) and len(value) == 8 and value.isdigit()


def _days(dates: Any) -> Array:
    return np.asarray((np.asarray(dates, "datetime64[us]") - EPOCH) / DAY)


def moment(value: Any, dated: bool, name: str) -> float:
    """Convert one time to the unit of the data's times. A date without a zone is in UTC."""
    if not dated:
        if not _tables.is_number(value) or not math.isfinite(value):
            raise TypeError(f"{name} must be a finite number, as the times are, not {value!r}")
        return float(value)
    return float(_days(_date(value, name)))


def _date(value: Any, name: str) -> Any:
    if isinstance(value, str):
        try:
            value = datetime.datetime.fromisoformat(value)
        except ValueError:
            raise ValueError(
                f"{name} has {value!r}, which is not a date such as '2024-12-31 23:59'; convert "
                "it to a date or a number"
            ) from None
    value = getattr(value, "start_time", value)  # a pandas Period counts from its start
    if isinstance(value, datetime.datetime) and value.tzinfo is not None:
        value = value.astimezone(datetime.UTC).replace(tzinfo=None)
    if not isinstance(value, datetime.date | np.datetime64) or value != value:
        raise TypeError(f"{name} must be a date, not {value!r}")
    return value


def duration(value: Any, dated: bool, name: str) -> float:
    """A length of time: a number in the times' unit, which for dates is days, or a timedelta."""
    if isinstance(value, datetime.timedelta | np.timedelta64):
        if not dated:
            raise TypeError(
                f"{name} is {value!r}, but the times are plain numbers; give it in their unit"
            )
        value = float(np.timedelta64(value, "us") / DAY)
    return positive_float(name, float(value) if isinstance(value, Decimal) else value)


def show(time: float, dated: bool) -> str:
    """Write a time for a message."""
    if not dated:
        return f"{time:.15g}"
    text = str((EPOCH + np.timedelta64(round(time * 86400), "s")).astype("datetime64[s]"))
    return text.replace("T", " ").removesuffix(" 00:00:00")
