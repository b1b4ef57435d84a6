"""Times as float64: dates become days since 1970 in UTC, and numbers keep their own unit."""

import datetime
from typing import Any

import numpy as np

from ease_native import _tables
from ease_native._errors import positive_float
from ease_native._rows import Array

EPOCH, DAY = np.datetime64(0, "us"), np.timedelta64(1, "D")


def of_column(series: Any) -> tuple[Array, bool]:
    """The times, with NaN for null, and whether they are dates."""
    import narwhals as nw

    if series.dtype.is_numeric():
        return _tables.numbers(series), False
    if series.dtype == nw.Datetime:
        if series.dtype.time_zone is not None:
            series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        return _days(series.to_numpy()), True
    codes, distinct = _tables.factorize(series)  # dates, ISO text, or either held as objects
    if distinct.dtype.kind == "M":
        days = _days(distinct)
    else:
        name = f"the column {series.name!r}"
        days = _days([_date(value, name) for value in distinct.tolist()])
    return np.append(days, np.nan)[codes], True


def _days(dates: Any) -> Array:
    return np.asarray((np.asarray(dates, "datetime64[us]") - EPOCH) / DAY)


def moment(value: Any, dated: bool, name: str) -> float:
    """One time, to compare with dates or else with numbers. A date without a zone is in UTC."""
    if not dated:
        if not isinstance(value, int | float | np.number) or not np.isfinite(value):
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
    return positive_float(name, value)


def show(time: float, dated: bool) -> str:
    if not dated:
        return f"{time:.15g}"
    text = str((EPOCH + np.timedelta64(round(time * 86400), "s")).astype("datetime64[s]"))
    return text.replace("T", " ").removesuffix(" 00:00:00")
