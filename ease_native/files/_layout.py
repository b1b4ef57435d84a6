"""Finds the table among a file's first rows: the titles above it, its header and its width."""

import re
from collections import Counter
from collections.abc import Mapping
from statistics import median_low
from typing import NamedTuple

from ease_native.files import _names
from ease_native.files._dialect import usual_width
from ease_native.files._errors import LAYOUT_ADVICE, failure, refusal
from ease_native.files._sources import Cells, Wanted, literal

MAX_TITLE_ROWS = 50
NULL_WORDS = ("NA", "N/A", "#N/A", "NULL", "null", "NaN", "nan", "None", "\\N", "<NA>")
NUMBER_OR_DATE = re.compile(r"[-+]?\d[\d.,:/ TZ+-]*")
HEADER_DOUBT = "the first row, {row}, could be data or names; say which with {header=}"


class Table(NamedTuple):
    """What the first rows say about the table."""

    n_skipped: int  # the rows above the data, with the header
    names: list[str]
    sample: Cells
    about: str
    checks: dict[str, str]  # conditions in SQL that no row may meet, each with its error in SQL


def checked(relation: str, checks: Mapping[str, str]) -> str:
    """The relation, which fails at a row that meets one of the conditions."""
    cases = " ".join(f"WHEN {test} THEN {error}" for test, error in checks.items())
    return f"(FROM {relation} WHERE CASE {cases} ELSE true END)" if checks else relation


def table(rows: Cells, wanted: Wanted, has_header: bool | None, label: str) -> Table:
    """`has_header` is None where the rows are to show it."""
    rows = [[cell.strip() for cell in row] for row in rows]
    top, named, is_guess = _header(rows, wanted, has_header, label)
    if top == len(rows) and len(wanted) > 1:  # an empty list of ids means just that
        raise ValueError(f"{label} is empty, or has no row with two cells")
    below = rows[top + named :]
    width = usual_width(below or rows[top:])[0]
    names = rows[top] if named else [""] * width
    if any(names[width:]) or not any(map(any, below)):
        width = len(names)
    elif len(names) < width and any(any(r[len(names) :]) for r in below if len(r) == width):
        problem = f"{label}: the header has {len(names)} names, but the rows have {width} cells"
        raise refusal("{problem}. {advice}", problem=problem, advice=LAYOUT_ADVICE)
    names = (names + [""] * width)[:width]
    sample = [row[:width] for row in below if len(row) >= width and row[:width] != names]
    about = f"header in row {top + 1}" if named else "no header"
    if titles := [row for row in rows[:top] if any(row)]:
        shapes = {_shape(row) for row in sample[:MAX_TITLE_ROWS] if all(row) and _has_number(row)}
        if named and len(titles) > 1 and all(_shape(row) in shapes for row in titles):
            raise ValueError(
                f"{label}: the rows above the header in row {top + 1} could be data or titles; "
                "move the header to the top, or delete them"
            )
        about += f", skipped above it: {', '.join(repr(' '.join(r).strip()[:40]) for r in titles)}"
    checks = _header_checks(names, sample) if named and is_guess else {}
    return Table(top + named, names, sample, about, checks)


def refuse_lists(rows: Cells, wanted: Wanted, label: str) -> None:
    """Stop if nothing says which columns to read, and the rows are of many lengths."""
    lengths = Counter(
        max(at for at, cell in enumerate(row, 1) if cell.strip())
        for row in rows
        if any(map(str.strip, row))
    )
    if (
        all(wanted.get(role, "") is None for role in _names.IDS)
        and max(lengths, default=0) > len(wanted)
        and max(lengths.values()) < 0.9 * lengths.total()
        and not any(_names.has_obvious(row, _names.IDS) for row in rows[:MAX_TITLE_ROWS])
    ):
        first = _shown(next(row for row in rows if len(row) > 1))
        template = (
            "{label}: its rows differ in length, and {first} has no obvious user column. {advice}; "
            "if it is a table, {user=} and {item=}"
        )
        raise refusal(template, label=label, first=first, advice=LAYOUT_ADVICE)


def _shape(row: list[str]) -> tuple[str, ...]:
    return tuple(re.sub(r"[^\W\d]+", "a", re.sub(r"\d+", "0", cell)) for cell in row)


def _shown(row: list[str]) -> list[str]:
    return [cell[:40] for cell in row[:8]]


def _header_checks(names: list[str], sample: Cells) -> dict[str, str]:
    """A row that was taken for names because numbers stand below it must stay unlike all rows."""
    numeric = _numeric_columns(names, sample)
    if not numeric or _names.has_obvious(names):
        return {}
    same = [f"trim(c{at}) = {literal(name)}" for at, name in enumerate(names) if name]
    no_number = " AND ".join(
        f"NOT regexp_full_match(trim(c{at}), '({NUMBER_OR_DATE.pattern})?') "
        f"AND trim(c{at}) NOT IN ({', '.join(map(literal, NULL_WORDS))})"
        for at in numeric
    )
    is_alike = f"({' OR '.join(same)} OR {no_number}) AND ({' AND '.join(same)}) IS NOT TRUE"
    return {is_alike: failure(HEADER_DOUBT, row=_shown(names))}


def _numeric_columns(top: list[str], below: Cells) -> list[int]:
    """The columns that have a word in the top row, and only numbers or dates below it."""
    columns = [[cell for cell in column if cell] for column in zip(*below, strict=True)]
    return [
        at
        for at, (name, column) in enumerate(zip(top, columns, strict=False))
        if name not in ("", *NULL_WORDS) and column and all(map(NUMBER_OR_DATE.fullmatch, column))
    ]


def _header(
    rows: Cells, wanted: Wanted, has_header: bool | None, label: str
) -> tuple[int, bool, bool]:
    """The number of rows above the table, whether it starts with names, and if that is a guess."""
    width, n_ids = usual_width(rows)[0], len(wanted.keys() & set(_names.IDS))
    filled = [sum(map(bool, row)) for row in rows]
    full = [at for at, n in enumerate(filled) if n >= n_ids and len(rows[at]) >= width - 1]
    if not full:
        return len(rows), False, False
    given = {role: w for role, w in wanted.items() if isinstance(w, str) and not w.isdecimal()}
    sought = {role: None for role in wanted if role in _names.IDS} | given
    for at in full[:MAX_TITLE_ROWS] if has_header is not False else ():
        if all(_names.matches(rows[at], role, name) for role, name in sought.items()):
            return at, True, False
    # A row with fewer cells than usual, and none of them a number, may be a title.
    usual = median_low(filled[at] for at in full)
    first = next(at for at in full if filled[at] >= usual - 1 or _has_number(rows[at]))
    is_guess = has_header is None and not given
    if has_header is None:
        below = [row for row in rows[first + 1 :] if len(row) == width]
        has_header = bool(given) or (width > 1 and _are_names(rows[first], below, label))
    if has_header:
        return first, True, is_guess
    # Without a header, only a row that cannot hold the ids is taken for a title.
    return next(at for at, n in enumerate(filled) if n >= n_ids), False, False


def _are_names(top: list[str], below: Cells, label: str) -> bool:
    columns = [[cell for cell in column if cell] for column in zip(*below, strict=True)]
    counts = ([str(start + n) for n in range(len(below))] for start in (0, 1))
    if not top[0] and columns and columns[0] in counts:  # the index that pandas and R write
        return True
    if top != [str(number) for number in range(len(top))]:  # as pandas names unnamed columns
        pairs = list(zip(top, columns, strict=False))
        if _has_number(top) or any(name in column for name, column in pairs):
            return False
        if _numeric_columns(top, below) or _names.has_obvious(top):
            return True
        if sum(map(bool, top)) == 1:  # a list, with delimiters after its ids
            return False
    raise refusal("{label}: " + HEADER_DOUBT, label=label, row=_shown(top))


def _has_number(row: list[str]) -> bool:
    return any(map(NUMBER_OR_DATE.fullmatch, row))
