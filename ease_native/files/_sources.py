"""What every format is opened as: a relation that DuckDB reads strictly, and its first rows."""

import glob
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from duckdb import DuckDBPyConnection

SAMPLE_CHARS, SAMPLE_ROWS = 2**17, 1000

Cells = list[list[str]]
Wanted = Mapping[str, str | int | bool | None]  # each role's column, as `_names.find` takes it


@dataclass
class Source:
    """A file, a folder of Parquet parts, or a sheet of a workbook."""

    label: str
    sql: str  # a relation with the columns c0, c1, ...
    names: list[str]  # empty ones, without a header
    sample: Cells
    about: str
    delimiter: str = ""
    types: dict[int, str] = field(default_factory=dict)  # of the columns that are not text
    integers: frozenset[int] = frozenset()  # the columns that the file itself types so
    n_rows: float = 0  # an estimate, on the low side; 0 for what is in memory already
    tidy: "Callable[[], Source] | None" = None  # what to read instead, if DuckDB rejects a line
    # The lines below the header, and a query that fails if stray quotes joined some into one row.
    recount: tuple[int, str] | None = None

    def check_count(self, database: DuckDBPyConnection, n_rows: int) -> None:
        """Call this with the number of rows that `sql` gave. Mostly, each line gave one."""
        if self.recount and self.recount[0] != n_rows:
            database.execute(self.recount[1]).fetchall()

    @property
    def is_text(self) -> bool:
        return self.about not in ("JSON", "Parquet")


def literal(text: str) -> str:
    """The text as a constant in SQL."""
    return "'" + text.replace("'", "''") + "'"


def path_literal(path: str) -> str:
    """A constant in SQL that DuckDB takes for just this file, and not for a pattern."""
    return literal(glob.escape(path))


def text_columns(names: Iterable[str]) -> str:
    """The `columns` argument that makes DuckDB guess no type."""
    return "{" + ", ".join(f"{literal(name)}: 'VARCHAR'" for name in names) + "}"


def estimated_rows(path: str, start: str, rows_in_start: int) -> float:
    return os.path.getsize(path) * rows_in_start / max(1, len(start.encode()))
