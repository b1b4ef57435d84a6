"""SQL that turns a column's text into ids or numbers, and fails on anything doubtful.

A column is first judged by the file's first rows. The SQL then fails on any cell that those rows
did not foresee, and the reader tries again with a survey of the whole column.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from duckdb import DuckDBPyConnection

from ease_native._runtime._lazy import lazy
from ease_native.files._errors import UndecidedError, failure, refusal
from ease_native.files._layout import NULL_WORDS
from ease_native.files._options import Options
from ease_native.files._sources import Source, literal

SPACE = r"[\s\x{a0}\x{202f}\x{2009}\x{200b}\x{feff}]"
NULLS = ", ".join(map(literal, NULL_WORDS))
NUMERIC_DATE = r"^(\d\d?)[-/](\d\d?)[-/](\d\d+)"
# R writes round numbers with an exponent. Spreadsheets do so with long ones, and lose digits.
_ROUND = r"\d(\.\d{1,3})?e\+\d\d"
_ROUNDED = r"\d([.,]\d+)?[eE]\+\d+|(9\d{15}|\d{17,})\.0"
_ZEROS = "[.,](00?|0000+)"  # three may be thousands
WHOLE = rf"(-\d+|0|[1-9]\d*)({_ZEROS})?|{_ROUND}"
_POINT = r"[-+]?(\d*|[1-9]\d{0,2}(,\d\d)*(,\d{3})+)(\.\d*)?([eE][-+]?\d+)?"
_COMMA = r"[-+]?(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?([eE][-+]?\d+)?"
MAX_SHAPES = 20_000  # A survey stops here, as only free text has more.


@dataclass
class Decisions:
    """What is known about one source's spelling, and what is decided while its query is built."""

    options: Options
    assume: Mapping[str, str]  # what other files showed, for where this one does not
    database: DuckDBPyConnection
    surveys: bool  # whether columns are judged by all their rows, and not by the first ones
    settled: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def respelled(cell: str) -> str:
    """SQL that writes the ids 17850.0 and 1e+05 as whole numbers, and leaves others alone."""
    return (
        f"(CASE WHEN contains({cell}, '+') AND regexp_full_match({cell}, '{_ROUND}') "
        f"THEN coalesce(TRY_CAST({cell} AS HUGEINT)::VARCHAR, {cell}) "
        rf"ELSE regexp_replace({cell}, '^(-?\d+){_ZEROS}$', '\1') END)"
    )


@dataclass
class Column:
    """One column of a source."""

    source: Source
    at: int
    decisions: Decisions
    rows: str  # the relation of the rows that a survey looks at
    strict: bool = True  # whether a cell that cannot be read is an error, and not null

    @property
    def name(self) -> str:
        name = self.source.names[self.at]
        return repr(name) if name else f"column {self.at + 1}"

    @lazy
    def sample(self) -> list[str]:
        return [row[self.at] for row in self.source.sample if row[self.at]]

    @property
    def mean_length(self) -> float:
        n_characters = 0 if self.is_integer() else len("".join(self.sample))
        return n_characters / max(1, len(self.source.sample))

    @lazy
    def present(self) -> list[str]:
        """The cells that decisions rest on: those of the first rows, or else a survey's.

        A survey finds the least and the greatest cell of each shape, such as 9,999 or 99.9, and
        each date such as 01/02/2024.
        """
        cells = self.sample
        if self.decisions.surveys:
            date = f"nullif(regexp_extract(cell, '{NUMERIC_DATE}'), '')"
            extremes = self.decisions.database.sql(
                f"SELECT min(cell), max(cell) FROM (SELECT {self.text()} AS cell FROM {self.rows}) "
                rf"GROUP BY coalesce({date}, regexp_replace(cell, '\d', '9', 'g')) "
                f"ORDER BY 1 LIMIT {MAX_SHAPES}"
            ).fetchall()
            cells = [cell for pair in extremes for cell in pair if cell]
        return [cell for cell in cells if cell not in NULL_WORDS]

    @lazy
    def is_whole(self) -> bool:
        """Whether the cells are whole numbers, and not codes such as 007."""
        return bool(self.present) and all(re.fullmatch(WHOLE, cell) for cell in self.present)

    @property
    def type(self) -> str:
        kind = self.source.types.get(self.at, "VARCHAR")
        if kind == "NESTED":
            raise ValueError(f"{self.source.label}: {self.name} holds lists or objects")
        return kind

    def fail(self, cell: str, problem: str) -> str:
        """SQL for a cell that cannot be read. `problem` is part of a message's template."""
        template = "{name} has '{cell}', " + problem
        return failure(template, cell, name=self.name) if self.strict else "NULL"

    def undecided(self, cell: str, problem: str, **values: object) -> ValueError:
        """The error for a cell with two readings. `problem` is part of a message's template."""
        start = f"{self.source.label}: {self.name} has {cell!r}"
        return refusal("{start}, " + problem, UndecidedError, start=start, **values)

    def text(self) -> str:
        """Without the spaces around it, or quotes that they hid; null if it is empty.

        Accents that macOS stores as characters of their own are joined to their letters.
        """
        cell = f"c{self.at}" if self.type == "VARCHAR" else f"c{self.at}::VARCHAR"
        bare = f"""regexp_replace({cell}, '^ +"(.*)" *$', '\\1')"""
        tidy = f"nullif(regexp_replace({bare}, '^{SPACE}+|{SPACE}+$', '', 'g'), '')"
        plain = f"regexp_full_match({cell}, '[!-~]([ -~]*[!-~])?')"  # most are, and it is quicker
        return f"(CASE WHEN {plain} THEN {cell} ELSE nfc_normalize({tidy}) END)"

    def is_integer(self) -> bool:
        """Whether the file itself says that these ids are numbers."""
        return self.at in self.source.integers

    def has_integer_type(self) -> bool:
        return bool(re.search("INT$|INTEGER", self.type))

    def plain_bytes(self) -> bytes | None:
        """The lowest and highest byte of ids that need no tidying, if the first rows' are such."""
        if not self.sample or not self.source.n_rows or self.type != "VARCHAR":
            return None
        cells = "".join(self.sample)
        if re.fullmatch("[0-9]+", cells):
            return b"09"
        return b"-~" if re.fullmatch(r"[\--~]+", cells) else None

    def untidied(self) -> str:
        """The cell as it is. In delimited text, DuckDB has already made an empty one null."""
        is_ready = self.source.is_text or self.has_integer_type()
        return f"c{self.at}" if is_ready else f"nullif(c{self.at}, '')"

    def id(self) -> str:
        """The id as a filter compares it with a number."""
        if self.has_integer_type():
            return f"c{self.at}"
        cell = self.text()
        return f"(CASE WHEN {cell} NOT IN ({NULLS}) THEN {respelled(cell)} END)"

    def check_digits(self, cell: str) -> str:
        """A condition that is false, or else fails because this id was rounded."""
        lost = self.fail(cell, "a number that has lost digits; export the ids as text")
        suspect = f"contains({cell}, '+') OR (strlen({cell}) > 17 AND suffix({cell}, '.0'))"
        rounded = f"regexp_full_match({cell}, '{_ROUNDED}')"
        exact = f"regexp_full_match({cell}, '{_ROUND}')"
        if limit := {"FLOAT": 2**24, "DOUBLE": 2**53}.get(self.type):
            return f"(CASE WHEN abs(c{self.at}) >= {limit} THEN {lost} END)"
        return f"(CASE WHEN {suspect} THEN CASE WHEN {rounded} AND NOT {exact} THEN {lost} END END)"

    def is_negative(self) -> str:
        """A condition that holds for -1, (1) and 1-, whatever the decimal mark. It never fails."""
        cell = f"c{self.at}::VARCHAR"
        negative = r"^\W*[-−(]\W*[\d.,]*[1-9]|[1-9][\d.,]*-\s*$"  # noqa: RUF001
        unusual = f"{cell} < '0' OR {cell} >= ':' OR contains({cell}, '-')"
        return f"(CASE WHEN {unusual} THEN regexp_matches({cell}, '{negative}') END)"

    def number(self, required: bool) -> str:
        """1.234 and 1,234 mean what the column's other numbers, or `decimal`, say."""
        raw, cell = f"c{self.at}", self.text()
        if self.type != "VARCHAR":
            return self.or_fail(f"nullif({raw}::DOUBLE, 'NaN')", raw, "a number", required)
        shown, decimal, sure = self._decimal_mark()
        bare = rf"regexp_replace(replace({cell}, '−', '-'), '{SPACE}|[$€£¥''’]', '', 'g')"  # noqa: RUF001
        bare = rf"regexp_replace({bare}, '^\((.*)\)$|^([^-]*)-$', '-\1\2')"
        is_point, is_comma = (f"regexp_full_match({bare}, '{p}')" for p in (_POINT, _COMMA))
        by = {
            ".": f"TRY_CAST(replace({bare}, ',', '') AS DOUBLE)",
            ",": f"TRY_CAST(replace(replace({bare}, '.', ''), ',', '.') AS DOUBLE)",
        }
        # A mark that the first rows did not show may change their meaning, so it needs a survey.
        foreseen = ".," if self.decisions.surveys or self.decisions.options.decimal else shown
        point, comma = (by[mark] if mark in foreseen else "NULL" for mark in ".,")
        quick = f"nullif(TRY_CAST({raw} AS DOUBLE), 'NaN')"
        quick = quick if sure else f"CASE WHEN NOT contains({raw}, '.') THEN {quick} END"
        slow = (
            f"CASE WHEN {is_point} AND {is_comma} THEN CASE WHEN {by['.']} = {by[',']} "
            f"THEN {by['.']} ELSE {by.get(decimal, 'NULL')} END "
            f"WHEN {is_point} THEN {point} WHEN {is_comma} THEN {comma} "
            f"WHEN lower({cell}) IN ('true', 'false') THEN (lower({cell}) = 'true')::DOUBLE END"
        )
        return self.or_fail(f"coalesce({quick}, {slow})", cell, "a number", required)

    def _decimal_mark(self) -> tuple[str, str, bool]:
        """The marks that the cells show, the one that is taken, and whether 1.234 is a fraction."""
        decisions, marks, doubtful = self.decisions, set(), []
        if given := decisions.options.decimal:
            return given, given, given == "."
        for cell in set(self.present):
            bare = re.sub(r"^[-−(]|[-)]$", "", re.sub(r"[\s$€£¥'’]", "", cell))  # noqa: RUF001
            point, comma = (bool(re.fullmatch(pattern, bare)) for pattern in (_POINT, _COMMA))
            if point != comma:
                marks.add("." if point else ",")
            elif point and re.search("[.,]", bare):
                doubtful.append(cell)
        shown, assumed = "".join(marks), decisions.assume.get("decimal", "")
        if len(shown) == 1:
            decisions.settled["decimal"] = shown
            decisions.notes += [f"{self.name} has decimal commas"] if shown == "," else []
            return shown, shown, shown == "."
        # Whoever groups thousands with points seldom separates cells with commas.
        commas = self.source.delimiter == ","
        decimal = "" if shown or (commas and assumed == ",") else assumed
        sure = decimal == "." or (commas and not shown and not assumed)
        doubtful = [cell for cell in doubtful if not (sure and "." in cell)]
        if doubtful and not decimal:
            raise self.undecided(
                min(doubtful), "which has two readings; give the decimal mark as {decimal=}"
            )
        return shown, decimal, sure

    def or_fail(self, value: str, cell: str, expected: str, required: bool) -> str:
        """The value, or an error if it is null although the cell is filled or required."""
        empty = f"{cell} IS NULL OR {cell}::VARCHAR IN ({NULLS})"
        missing = "{name} has an empty cell; leave such rows out with {where=}"
        if_empty = failure(missing, name=self.name) if required else "NULL"
        wrong = self.fail(cell, "which is not " + expected)
        return f"coalesce({value}, CASE WHEN {empty} THEN {if_empty} ELSE {wrong} END)"
