"""SQL that turns a column's text into ids, numbers or dates, and fails on anything doubtful."""

import re
from dataclasses import dataclass
from typing import Any

from ease_native._lazy import lazy
from ease_native.files._layout import NULL_WORDS
from ease_native.files._sources import Source, literal

_SPACE = r"[\s\x{a0}\x{202f}\x{2009}\x{200b}\x{feff}]"
# R writes round numbers with an exponent. Spreadsheets do so with long ones, and lose digits.
_ROUND, _ROUNDED = r"\d(\.\d{1,3})?e\+\d\d", r"\d([.,]\d+)?[eE]\+\d+"
_ZEROS = "[.,](00?|0000+)"  # three may be thousands
_WHOLE = rf"-?\d+({_ZEROS})?|{_ROUND}"
NULLS = ", ".join(map(literal, NULL_WORDS))
_POINT = r"[-+]?(\d*|[1-9]\d{0,2}(,\d\d)*(,\d{3})+)(\.\d*)?([eE][-+]?\d+)?"
_COMMA = r"[-+]?(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?([eE][-+]?\d+)?"
_NUMERIC_DATE = r"^(\d\d?)[-/](\d\d?)[-/](\d\d+)"
_COMPACT_DATE = r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])([0-5]\d){0,3}"
_CLOCKS = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p", " %H:%M:%S %z"]
_DAYS = [
    *("%d.%m.%y", "%d.%m.%Y", "%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d-%b-%y", "%d-%b-%Y"),
    *(
        day.replace("%b", month)
        for day in ("%d %b %Y", "%b %d %Y", "%a %d %b %Y", "%A %b %d %Y")
        for month in ("%b", "%B")
    ),
]


@dataclass
class Column:
    """One column of a source. What it decides from the first rows is added to `notes`."""

    source: Source
    at: int
    notes: list[str]

    @property
    def name(self) -> str:
        name = self.source.names[self.at]
        return repr(name) if name else f"column {self.at + 1}"

    @lazy
    def sample(self) -> list[str]:
        return [row[self.at] for row in self.source.sample if row[self.at]]

    @property
    def mean_length(self) -> float:
        return (
            0 if self.is_integer() else len("".join(self.sample)) / max(1, len(self.source.sample))
        )

    @lazy
    def present(self) -> list[str]:
        return [cell for cell in self.sample if cell not in NULL_WORDS]

    @lazy
    def is_whole(self) -> bool:
        """Whether the first rows hold whole numbers, and not codes such as 007."""
        cells = self.present
        return bool(cells) and all(
            re.fullmatch(_WHOLE, c) and not re.match(r"0\d", c) for c in cells
        )

    @property
    def _type(self) -> str:
        kind = self.source.types.get(self.at, "VARCHAR")
        if kind == "NESTED":
            raise ValueError(f"{self.source.label}: {self.name} holds lists or objects")
        return kind

    def _fail(self, cell: str, problem: str) -> str:
        before, after = literal(f"{self.name} has '"), literal(f"', {problem}")
        return f"error({before} || left(coalesce({cell}::VARCHAR, ''), 60) || {after})"

    def text(self) -> str:
        """Without the spaces around it, or quotes that they hid; null if it is empty."""
        cell = f"c{self.at}" if self._type == "VARCHAR" else f"c{self.at}::VARCHAR"
        bare = f"""regexp_replace({cell}, '^ +"(.*)" *$', '\\1')"""
        tidy = f"nullif(regexp_replace({bare}, '^{_SPACE}+|{_SPACE}+$', '', 'g'), '')"
        plain = f"regexp_full_match({cell}, '[!-~](.*[!-~])?')"  # most are, and it is quicker
        return f"(CASE WHEN {plain} THEN {cell} ELSE {tidy} END)"

    def is_integer(self) -> bool:
        """Whether the file itself says that these ids are whole numbers."""
        whole = (re.fullmatch(r"-?\d+(\.0+)?|nan", cell) for cell in self.sample)
        return self.at in self.source.integers and all(whole)

    def plain_bytes(self) -> bytes | None:
        """The lowest and highest byte of ids that need no tidying, if the first rows' are such."""
        sample = self.sample
        if not sample or not self.source.sql.startswith("read_csv"):
            return None
        if all(re.fullmatch("[0-9]+", cell) for cell in sample):
            return b"09"
        return b"-~" if not self.is_whole and re.fullmatch(r"[\--~]+", "".join(sample)) else None

    def id(self) -> str:
        if re.search("INT$|INTEGER", self._type):
            return f"c{self.at}"
        raw, cell = f"c{self.at}::VARCHAR", self.text()
        meaning = "no id" if self.is_whole else "an id"
        words = sorted(set(self.sample) & set(NULL_WORDS))
        self.notes += [f"{word!r} in {self.name} is taken as {meaning}" for word in words]
        lost = self._fail(cell, "a number that has lost digits; export the ids as text")
        rounded = (
            f"WHEN contains({raw}, '+') AND regexp_full_match({cell}, '{_ROUNDED}') THEN {lost}"
        )
        if not self.is_whole:
            return f"(CASE {rounded} ELSE {cell} END)"
        return (
            f"(CASE WHEN regexp_full_match({raw}, '[0-9]+') THEN {raw} "
            f"WHEN {cell} IN ({NULLS}) THEN NULL "
            f"WHEN regexp_full_match({cell}, '{_ROUND}') THEN {cell}::HUGEINT::VARCHAR {rounded} "
            rf"ELSE regexp_replace({cell}, '^(-?\d+){_ZEROS}$', '\1') END)"
        )

    def number(self, decimal: str | None, required: bool) -> str:
        """1.234 and 1,234 mean what the column's other numbers, or `decimal`, say."""
        raw, cell = f"c{self.at}", self.text()
        if self._type != "VARCHAR":
            return self._present(f"nullif({raw}::DOUBLE, 'NaN')", raw, "number", required)
        if decimal is None:
            point, comma = (
                [bool(re.fullmatch(p, c)) for c in self.sample] for p in (_POINT, _COMMA)
            )
            if any(c and not p for p, c in zip(point, comma, strict=True)):
                decimal = ","
                self.notes.append(f"{self.name} has decimal commas")
            elif any(p and not c for p, c in zip(point, comma, strict=True)):
                decimal = "."
        bare = rf"regexp_replace(replace({cell}, '−', '-'), '{_SPACE}|[$€£¥''’]', '', 'g')"  # noqa: RUF001
        bare = rf"regexp_replace({bare}, '^\((.*)\)$|^([^-]*)-$', '-\1\2')"
        is_point, is_comma = (f"regexp_full_match({bare}, '{p}')" for p in (_POINT, _COMMA))
        doubt = self._fail(cell, "which has two readings; give the decimal mark as decimal=")
        by_point = f"TRY_CAST(replace({bare}, ',', '') AS DOUBLE)"
        by_comma = f"TRY_CAST(replace(replace({bare}, '.', ''), ',', '.') AS DOUBLE)"
        either = {".": by_point, ",": by_comma}.get(decimal or "", doubt)
        # Whoever groups thousands with points does not separate cells with commas.
        sure = decimal == "." or (decimal is None and self.source.delimiter == ",")
        quick = f"nullif(TRY_CAST({raw} AS DOUBLE), 'NaN')"
        quick = quick if sure else f"CASE WHEN NOT contains({raw}, '.') THEN {quick} END"
        slow = (
            f"CASE WHEN {is_point} AND {is_comma} AND {by_point} <> {by_comma} THEN {either} "
            f"WHEN {is_point} THEN {by_point} WHEN {is_comma} THEN {by_comma} "
            f"WHEN lower({cell}) IN ('true', 'false') THEN (lower({cell}) = 'true')::DOUBLE END"
        )
        return self._present(f"coalesce({quick}, {slow})", cell, "number", required)

    def _present(self, value: str, cell: str, kind: str, required: bool) -> str:
        empty = f"{cell} IS NULL OR {cell}::VARCHAR IN ({NULLS})"
        missing = literal(f"{self.name} has an empty cell; leave such rows out with where=")
        otherwise, wrong = f"error({missing})" if required else "NULL", f"which is not a {kind}"
        failure = f"CASE WHEN {empty} THEN {otherwise} ELSE {self._fail(cell, wrong)} END"
        return f"coalesce({value}, {failure})"

    def time(
        self, database: Any, date_order: str | None, decimal: str | None, required: bool
    ) -> str:
        """A timestamp in UTC; or a number, if the column holds numbers that are no dates."""
        raw, cell = f"c{self.at}", self.text()
        if re.match("DATE|TIMESTAMP", self._type):
            return self._present(f"{raw}::TIMESTAMP", raw, "date", required)
        sample = self.present
        if sample and all(re.fullmatch(_COMPACT_DATE, cell) for cell in sample):
            padded = f"rpad({cell}, 14, '0')"
            return self._present(f"try_strptime({padded}, '%Y%m%d%H%M%S')", cell, "date", required)
        if sample and all(re.fullmatch(r"-?\d+([.,]\d+)?", cell) for cell in sample):
            number, digits = (
                self.number(decimal, required),
                {len(re.split("[.,]", c)[0]) for c in sample},
            )
            for unit, most, factor in (("seconds", 10, 10**6), ("milliseconds", 13, 10**3)):
                if digits <= {most - 1, most}:
                    self.notes.append(f"{self.name} counts {unit} since 1970")
                    return f"make_timestamp(({number} * {factor})::BIGINT)"
            if all(20_000 <= int(re.split("[.,]", cell)[0]) < 60_000 for cell in sample):
                self.notes.append(f"{self.name} counts days as spreadsheets do")
                return f"make_timestamp((({number} - 25569) * 86400)::BIGINT * 1000000)"
            return number
        days = _DAYS
        if order := date_order or self._date_order(database, sample):
            layouts = (mark.join(f"%{part}" for part in order) for mark in "/-.")
            days = [day.replace("y", year) for day in layouts for year in "yY"] + days
        # With two digits, %Y would take a day for a year.
        formats = ", ".join(
            literal(day + clock) for day in days for clock in _CLOCKS if day[:2] != "%Y"
        )
        year_first = ", ".join(
            literal(day + clock) for day in days for clock in _CLOCKS if day[:2] == "%Y"
        )
        spaced = rf"regexp_replace({cell}, '(,|{_SPACE})+', ' ', 'g')"
        plain = f"{raw} LIKE '____-__-__' OR {raw} LIKE '____-__-_____:__:__'"
        iso = f"CASE WHEN {plain} THEN TRY_CAST({raw} AS TIMESTAMP) END"
        value = (
            rf"coalesce({iso}, CASE WHEN regexp_matches({cell}, '^\d{{4}}') THEN "
            f"coalesce(TRY_CAST({cell} AS TIMESTAMPTZ), try_strptime({spaced}, [{year_first}])) "
            f"ELSE try_strptime({spaced}, [{formats}]) END::TIMESTAMP)"
        )
        return self._present(value, cell, "date", required)

    def _date_order(self, database: Any, sample: list[str]) -> str | None:
        """Whether 01/02/2024 starts with its day or its month, as the column's other dates show."""
        found = [m for cell in sample if (m := re.match(_NUMERIC_DATE, cell))]
        if not found:
            return None
        first, second = (max(int(m[part]) for m in found) for part in (1, 2))
        if max(first, second) <= 12:
            parts = (f"regexp_extract({self.text()}, '{_NUMERIC_DATE}', {n})" for n in (1, 2))
            both = ", ".join(f"max(TRY_CAST({part} AS INT))" for part in parts)
            first, second = database.sql(f"SELECT {both} FROM {self.source.sql}").fetchall()[0]
        # With two digits each, 24-01-15 may start with its year, which varies less than a day does.
        firsts, lasts = ({m[part] for m in found} for part in (1, 3))
        short = len(found[0][3]) == 2 and ("-" in found[0][0] or len(lasts) > len(firsts))
        if (first > 12) == (second > 12) or (short and first > 12):
            raise ValueError(
                f"{self.source.label}: {self.name} has {found[0].string!r}, and does not show "
                "the order of day, month and year; give date_order= as dmy, mdy or ymd"
            )
        self.notes.append(f"{self.name} has the {'day' if first > 12 else 'month'} first")
        return "dmy" if first > 12 else "mdy"
