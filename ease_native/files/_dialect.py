"""Cuts text into cells, and settles a file's delimiter and quoting from its first rows."""

import re
from collections import Counter
from typing import NamedTuple

from ease_native.files import _names
from ease_native.files._errors import refusal
from ease_native.files._options import Options
from ease_native.files._sources import Cells, Wanted

# Of two that fit equally well, the earlier wins: commas and spaces also occur inside cells.
DELIMITERS = ("\t", "::", ";", "|", ",")
QUOTES = {None: '"', "double": '"', "single": "'", "none": ""}


class Dialect(NamedTuple):
    """How cells are written. An empty `quote` means that quotes are ordinary characters."""

    delimiter: str
    quote: str
    escape: str  # what stands before a quote within a quoted cell: that quote, or a backslash

    @classmethod
    def of(cls, delimiter: str, options: Options) -> "Dialect":
        quote = QUOTES[options.quote]
        escape = "\\" if quote and options.escape == "backslash" else quote
        return cls("\t" if delimiter in ("tab", "\\t") else delimiter, quote, escape)

    @property
    def quoted_text(self) -> str:
        """A pattern for a pair of quotes, with a group for what is between them."""
        quote, escape = self.quote, re.escape(self.escape)
        escaped = quote * 2 if self.escape == quote else r"\\[\s\S]"
        return f"{quote}((?:[^{quote}{escape}]|{escaped})*+){quote}"

    def rows(self, text: str) -> Cells:
        """A quote that is not closed at the end of a cell is kept as an ordinary character."""
        if not self.quote or self.quote not in text:
            return [line.split(self.delimiter) for line in text.removesuffix("\n").split("\n")]
        spaces, end = "" if " " in self.delimiter else " *+", rf"{re.escape(self.delimiter)}|\n"
        cell = f"(?:{spaces}{self.quoted_text}{spaces}|(.*?))({end})"
        rows: Cells = [[]]
        for quoted, bare, mark in re.findall(cell, text.removesuffix("\n") + "\n"):
            if self.escape in quoted:
                quoted = re.sub(rf"{re.escape(self.escape)}([\s\S])", r"\1", quoted)
            rows[-1].append(quoted or bare)
            if mark == "\n":
                rows.append([])
        return rows[:-1]


def usual_width(rows: Cells) -> tuple[int, float]:
    """The commonest number of cells, preferring several, and the share of rows that have it."""
    widths = Counter(len(row) for row in rows if any(map(str.strip, row)))
    width = max(widths, key=lambda w: (widths[w] * (1 if w > 1 else 0.1), w), default=1)
    return width, widths[width] / max(1, widths.total())


def _cut(text: str, delimiter: str, options: Options) -> tuple[Dialect, Cells]:
    """Files without commas or semicolons seldom quote, and their cells may start with a quote."""
    dialect = Dialect.of(delimiter, options)
    if dialect.delimiter not in ",;" and not (options.quote or options.escape) and '"' in text:
        bare = Dialect(dialect.delimiter, "", "")
        rows = bare.rows(text)
        opened = [cell.strip() for row in rows for cell in row if cell.lstrip().startswith('"')]
        widths = {len(row) for row in rows if len(row) > 1 or '"' in row[0]}
        if len(widths) == 1 and any(len(cell) < 2 or cell[-1] != '"' for cell in opened):
            # If a cell of several lines would fit as well, the check for stray quotes names both.
            quoted = dialect.rows(text)
            if len(quoted) == len(rows) or {len(row) for row in quoted if len(row) > 1} != widths:
                return bare, rows
    return dialect, dialect.rows(text)


def settle(text: str, wanted: Wanted, options: Options, label: str) -> tuple[Dialect, Cells]:
    """The dialect that cuts the most rows into the same number of cells, and those rows."""
    if options.delimiter is not None:
        return _cut(text, options.delimiter, options)

    def fit(rows: Cells) -> tuple[float, int]:
        width, share = usual_width(rows)
        names = [name for row in rows[:5] if len(row) == width for name in row[:1000]]
        n_found = sum(bool(_names.matches(names, r, wanted.get(r))) for r in _names.IDS)
        return (round(share, 1), n_found) if width > 1 else (0, 0)

    cuts = {mark: _cut(text, mark, options) for mark in DELIMITERS if mark in text or mark == ","}
    fits = {mark: fit(rows) for mark, (_, rows) in cuts.items()}
    best, *tied = [mark for mark in fits if fits[mark] == max(fits.values())]
    if fits[best] == (0, 0):
        return cuts[best] if len(wanted) == 1 else _cut(text, " ", options)
    if best == ";" and not re.search(r"(?<!\d),|,(?!\d)", text):  # those are decimal commas
        tied = [mark for mark in tied if mark != ","]
    if tied and best in ";|":
        raise two_delimiters(label, best, tied[0], "cells")
    return cuts[best]


def two_delimiters(label: str, first: str, second: str, what: str) -> ValueError:
    problem = f"{label}: either {first!r} or {second!r} could separate the {what}"
    return refusal("{problem}; say which with {delimiter=}", problem=problem)
