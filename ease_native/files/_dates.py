"""SQL that turns a column into timestamps in UTC, or into numbers if it holds no dates."""

import re
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from ease_native.files._cells import NUMERIC_DATE, SPACE, Column
from ease_native.files._errors import UndecidedError
from ease_native.files._layout import NULL_WORDS
from ease_native.files._sources import literal

# Each unit of Unix time, in microseconds. From 1973 to 2286, the size of a time shows its unit.
_UNIX_UNITS = {"seconds": 1e6, "milliseconds": 1e3, "microseconds": 1.0, "nanoseconds": 1e-3}
_EARLIEST, _LATEST = 1e14, 1e16
_DAY = 86_400  # Among Unix times, a number up to this stands for a time that is not known.
_SERIALS = (20_000, 60_000)  # the days from 1954 to 2064, as spreadsheets count them
_NUMBER = r"-?\d+([.,]\d+)?(e\+\d+)?|\d\.\d{15,}E\+\d+"  # A spreadsheet's 1.51E+12 has lost digits.
_COMPACT = r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])([0-5]\d){0,3}(\.0)?"
_WRITTEN = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?(T.*| .*)?|\d\d?[-/.]\d\d?[-/.](19|20)\d\d( .*)?"
    r"|\d\d?/\d\d?/\d\d( .*)?"
    r"|(\w+,? )?(\d\d?[- ][A-Z][a-z]{2,8}[- ]|[A-Z][a-z]{2,8} \d\d?,? )\d\d(\d\d)?([ :].*)?"
)
_CLOCKS = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p"]
_CLOCKS += [" %H:%M:%S %z", " %H:%M %z"]
_DAYS = [
    *("%d.%m.%y", "%d.%m.%Y", "%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d-%b-%y", "%d-%b-%Y"),
    *(
        day.replace("%b", month)
        for day in ("%d %b %Y", "%b %d %Y", "%a %d %b %Y", "%A %b %d %Y")
        for month in ("%b", "%B")
    ),
]
_A_DATE = "a date; give its spelling as {time_format=}, such as '%d/%b/%Y:%H:%M'"


class Times(NamedTuple):
    """Two steps of SQL, so that the second can mention the first's result without repeating it."""

    parsed: str
    finish: Callable[[str], str] = str


def _size(cell: str) -> float:
    return float(cell.replace(",", "."))


def _unix_unit(number: float) -> str | None:
    fitting = (unit for unit, size in _UNIX_UNITS.items() if _EARLIEST <= number * size < _LATEST)
    return next(fitting, None)


def kind_of(cells: list[str]) -> str | None:
    """What most of these cells look like, if they could be times.

    They are "written" dates, "unix" times, "days" in digits, or "other" text with a year in it.
    """

    def kind(cell: str) -> str | None:
        if re.fullmatch(_WRITTEN, cell):
            return "written"
        if not re.fullmatch(_NUMBER, cell):
            return "other" if re.search(r"\b(19|20)\d\d\b", cell) else None
        if re.fullmatch(_COMPACT, cell) or _SERIALS[0] <= _size(cell) < _SERIALS[1]:
            return "days"
        unit = _unix_unit(_size(cell))
        return "unix" if unit and _size(cell) * _UNIX_UNITS[unit] < 2.2e15 else None  # until 2039

    kinds = [kind(cell) for cell in cells if cell not in ("", "0", *NULL_WORDS)]
    return next((k for k in set(kinds) if kinds.count(k) > len(kinds) / 2), None)


def times(column: Column, required: bool) -> Times:
    """`required` is true for the interactions' own times, and false for a column in a filter."""
    raw, cell, decisions = f"c{column.at}", column.text(), column.decisions
    given = decisions.options.time_format or ""
    assumed = decisions.assume.get("time_format") if required else None
    if re.match("DATE|TIMESTAMP", column.type):
        return Times(column.or_fail(f"{raw}::TIMESTAMP", raw, "a date", required))
    if "%" in given:
        value = f"try_strptime({cell}, {literal(given)})::TIMESTAMP"
        if not given.startswith("%Y-"):  # another export may have ISO dates, which mean one thing
            iso = f"CASE WHEN {cell} LIKE '____-__-__%' THEN TRY_CAST({cell} AS TIMESTAMPTZ) END"
            value = f"coalesce({value}, {iso}::TIMESTAMP)"
        pattern = given.replace("{", "{{").replace("}", "}}")
        return Times(column.or_fail(value, cell, f"a date such as {pattern}", required))
    cells = column.present
    if not all(re.fullmatch(_NUMBER, cell) for cell in cells):
        if not any(re.fullmatch(_NUMBER, cell) for cell in cells) or decisions.surveys:
            return Times(_written(column, required))
        raise UndecidedError  # The text may be in rows that the filter leaves out.
    telling = [cell for cell in cells if _size(cell) > 0]
    if required and not telling and not (decisions.surveys and (given or assumed)):
        raise UndecidedError  # The reader asks again, in the end with an assumption.
    if not cells and (given or assumed) != "number":
        return Times(_written(column, required))
    unit = given or (assumed if assumed == "number" or not telling else None)
    if not unit and all(re.fullmatch(_COMPACT, cell) for cell in telling):
        value = f"try_strptime(rpad(split_part({cell}, '.', 1), 14, '0'), '%Y%m%d%H%M%S')"
        return Times(column.or_fail(value, cell, "a date", required))
    is_guess, unit = not unit, unit or _unit(column, telling)
    if required:
        decisions.settled["time_format"] = unit
    if unit in _UNIX_UNITS:
        decisions.notes.append(f"{column.name} counts {unit} since 1970")
    elif unit == "spreadsheet":
        decisions.notes.append(f"{column.name} counts days as spreadsheets do")
    return Times(column.number(required), partial(_counted, column, unit, is_guess))


def _unit(column: Column, cells: list[str]) -> str:
    """What these positive numbers count."""
    unix = [cell for cell in cells if _unix_unit(_size(cell))]
    if not unix:
        serials = all(_SERIALS[0] <= _size(cell) < _SERIALS[1] for cell in cells)
        return "spreadsheet" if serials else "number"
    unit = str(_unix_unit(_size(unix[0])))
    others = [cell for cell in cells if _size(cell) > _DAY and not _unix_unit(_size(cell))]
    if others:
        problem = (
            "which looks like {unit} since 1970, and {other!r}, which does not; give "
            "{time_format=} as {unit} or number"
        )
        raise column.undecided(unix[0], problem, unit=unit, other=others[0])
    return unit


def _counted(column: Column, unit: str, is_guess: bool, number: str) -> str:
    """The time that a number stands for. It fails on a number that a guess did not foresee."""
    if unit == "number":
        if not is_guess or column.decisions.surveys:
            return number
        cases = {f"{number} < {_EARLIEST / 1e6}": number}
    elif unit == "spreadsheet":
        low, high = _SERIALS if is_guess else (0, 2_958_466)
        seconds = f"(({number} - 25569) * 86400)::BIGINT"
        fits = f"({number} >= {low} AND {number} < {high}) OR {number} <= 0"
        cases = {fits: f"make_timestamp({seconds} * 1000000)"}
    else:
        size, sizes = _UNIX_UNITS[unit], {}
        if is_guess:  # Logs that were joined may differ in their unit, which each size shows.
            for own in (size, *_UNIX_UNITS.values()):
                sizes[f"{number} >= {_EARLIEST / own} AND {number} < {_LATEST / own}"] = own
        most = _DAY if is_guess else 2.5e17 / size  # the year 9900
        sizes[f"{number} BETWEEN {-6.3e16 / size} AND {most}"] = size
        cases = {fits: f"make_timestamp(({number} * {own})::BIGINT)" for fits, own in sizes.items()}
    branches = " ".join(f"WHEN {fits} THEN {value}" for fits, value in cases.items())
    wrong = column.fail(number, f"which is no date in {unit}; give its unit as {{time_format=}}")
    return f"(CASE {branches} WHEN {number} IS NOT NULL THEN {wrong} END)"


def _written(column: Column, required: bool) -> str:
    raw, cell, days = f"c{column.at}::VARCHAR", column.text(), _DAYS
    if order := column.decisions.options.date_order or _date_order(column):
        layouts = (mark.join(f"%{part}" for part in order) for mark in "/-.")
        days = [day.replace("y", year) for day in layouts for year in "yY"] + days
    # With two digits, %Y would take a day for a year.
    formats = [day + clock for day in days for clock in _CLOCKS]
    formats += ["%a %b %d %H:%M:%S %Y", "%a %b %d %H:%M:%S %z %Y"]  # as C and Ruby write times
    year_first = ", ".join(literal(form) for form in formats if form.startswith("%Y"))
    others = ", ".join(literal(form) for form in formats if not form.startswith("%Y"))
    spaced = rf"regexp_replace({cell}, '(,|{SPACE})+', ' ', 'g')"
    spaced = rf"regexp_replace({spaced}, ' (GMT|UTC?|Z|\([A-Z]+\))$', '')"
    plain = f"{raw} LIKE '____-__-__' OR {raw} LIKE '____-__-_____:__:__'"
    iso = f"CASE WHEN {plain} THEN TRY_CAST({raw} AS TIMESTAMP) END"
    value = (
        rf"coalesce({iso}, CASE WHEN regexp_matches({cell}, '^\d{{4}}') THEN "
        f"coalesce(TRY_CAST({cell} AS TIMESTAMPTZ), try_strptime({spaced}, [{year_first}])) "
        f"ELSE try_strptime({spaced}, [{others}]) END::TIMESTAMP)"
    )
    return column.or_fail(value, cell, _A_DATE, required)


def _date_order(column: Column) -> str | None:
    """Whether 01/02/2024 starts with its day or its month, as the column's other dates show."""
    decisions = column.decisions
    found = [match for cell in column.present if (match := re.match(NUMERIC_DATE, cell))]
    if not found:
        return None
    first, second = (max(int(match[part]) for match in found) for part in (1, 2))
    possible = {"dmy": second <= 12, "mdy": first <= 12, "ymd": False}
    if len(found[0][3]) == 2 and second <= 12:
        # With two digits each, 24/01/15 may start with its year, which varies less than a day.
        firsts, lasts = ({match[part] for match in found} for part in (1, 3))
        unclear = "-" in found[0][0] or len(lasts) >= len(firsts) or not decisions.surveys
        possible["ymd"] = unclear or decisions.assume.get("date_order") == "ymd"
    orders = [order for order, fits in possible.items() if fits]
    if len(orders) == 1:
        order = decisions.settled["date_order"] = orders[0]
    elif decisions.assume.get("date_order") in orders:
        order = decisions.assume["date_order"]
    else:
        raise column.undecided(
            found[0].string,
            "and does not show the order of day, month and year; give {date_order=} as dmy, mdy "
            "or ymd",
        )
    part = {"d": "day", "m": "month", "y": "year"}[order[0]]
    decisions.notes.append(f"{column.name} has the {part} first")
    return order
