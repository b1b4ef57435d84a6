"""Settles a file's delimiter and header from its first rows."""

import csv
import io
import re
from collections import Counter
from collections.abc import Mapping
from statistics import median_low
from typing import Any, NamedTuple

from ease_native.files import _names

Cells = list[list[str]]

# Of two that fit equally well, the earlier wins: commas and spaces also occur inside cells.
DELIMITERS = ("\t", "::", ";", "|", ",")
MAX_TITLE_ROWS = 50
_NUMBER_OR_DATE = re.compile(r"[-+]?\d[\d.,:/ TZ+-]*")


class Dialect(NamedTuple):
    delimiter: str
    quoted: bool
    rows: Cells


def _parse(text: str, delimiter: str) -> Dialect:
    if len(delimiter) > 1:  # which the csv module does not take
        text = text.replace(delimiter, "\x1f")
    single = delimiter if len(delimiter) == 1 else "\x1f"

    def rows(**options: Any) -> Cells:
        return list(csv.reader(io.StringIO(text), delimiter=single, **options))

    if delimiter not in ",;":
        # Such files seldom quote, and a title that starts with a quote must not swallow rows.
        bare = rows(quoting=csv.QUOTE_NONE)
        opened = [cell.strip() for row in bare for cell in row if cell.lstrip().startswith('"')]
        closed = sum(len(cell) > 1 and cell.endswith('"') for cell in opened)
        even = len({len(row) for row in bare[MAX_TITLE_ROWS:] or bare if len(row) > 1}) <= 1
        if not opened or (even and closed < len(opened)):
            return Dialect(delimiter, False, bare)
    return Dialect(delimiter, True, rows(skipinitialspace=delimiter != " "))


def usual_width(rows: Cells) -> tuple[int, float]:
    """The commonest number of cells, preferring several, and the share of rows that have it."""
    widths = Counter(len(row) for row in rows if any(map(str.strip, row)))
    width = max(widths, key=lambda w: (widths[w] * (1 if w > 1 else 0.1), w), default=1)
    return width, widths[width] / max(1, widths.total())


def dialect(text: str, delimiter: str | None, one_column: bool) -> Dialect:
    """The delimiter that cuts the most rows into the same number of cells."""
    if delimiter is not None:
        return _parse(text, {"tab": "\t", "\\t": "\t"}.get(delimiter, delimiter))

    def fit(candidate: Dialect) -> tuple[float, int]:
        width, share = usual_width(candidate.rows)
        names = [name for row in candidate.rows[:5] if len(row) == width for name in row]
        return (
            (round(share, 1), sum(bool(_names.matches(names, r, None)) for r in ("user", "item")))
            if width > 1
            else (0, 0)
        )

    best = max((_parse(text, d) for d in DELIMITERS if d in text or d == ","), key=fit)
    if usual_width(best.rows)[0] == 1 and not one_column:
        return _parse(text, " ")
    return best


def header(
    rows: Cells, wanted: Mapping[str, Any], has_header: bool | None, label: str
) -> tuple[int, bool]:
    """The number of rows above the table, and whether the table starts with names."""
    rows = [[cell.strip() for cell in row] for row in rows]
    width = usual_width(rows)[0]
    filled = [sum(map(bool, row)) for row in rows]
    named = {r: w for r, w in wanted.items() if w is not True and not str(w).isdecimal()}
    least = min(width, 2)
    full = [at for at, n in enumerate(filled) if n >= least and len(rows[at]) >= width - 1]
    if not full:
        return len(rows), False
    if has_header is not False and named:
        for at in full[:MAX_TITLE_ROWS]:
            if all(_names.matches(rows[at], role, name) for role, name in named.items()):
                return at, True
    # A row with fewer cells than usual, and none of them a number, is a title.
    usual = median_low(filled[at] for at in full)
    first = next(at for at in full if filled[at] >= usual - 1 or _has_number(rows[at]))
    if has_header is not None or width == 1:
        return first, bool(has_header)
    top, below = rows[first], [row for row in rows[first + 1 :] if len(row) == width]
    columns = [[cell for cell in column if cell] for column in zip(*below, strict=True)]
    if top == [str(number) for number in range(width)]:
        raise ValueError(f"{label}: the first row could be data or names; say which with header=")
    if _has_number(top) or any(name in column for name, column in zip(top, columns, strict=False)):
        return first, False
    typed = (column and all(map(_NUMBER_OR_DATE.fullmatch, column)) for column in columns)
    obvious = (_names.matches(top, role, None) for role in _names.OBVIOUS)
    if any(name and is_typed for name, is_typed in zip(top, typed, strict=False)) or any(obvious):
        return first, True
    if any(name is not None for name in named.values()):  # then the error lists the names
        return first, True
    raise ValueError(
        f"{label}: the first row, {top[:8]}, could be data or names; say which with header="
    )


def _has_number(row: list[str]) -> bool:
    return any(map(_NUMBER_OR_DATE.fullmatch, row))
