"""What every format is opened as: a relation that DuckDB reads strictly, and its first rows."""

import glob
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from duckdb import DuckDBPyConnection

from ease_native.files._options import ColumnChoice

SAMPLE_CHARS, SAMPLE_ROWS = 2**17, 1000

Cells = list[list[str]]
Wanted = Mapping[str, ColumnChoice]  # the column of each role, such as "user"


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
    # Checks the file once it has been read, given the number of its rows and the columns used.
    verify: Callable[[int, set[int]], None] = lambda n_rows, columns: None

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


def first_rows(database: DuckDBPyConnection, relation: str) -> Cells:
    """The sample of a format whose cells DuckDB finds by itself."""
    first = f"SELECT coalesce(trim(COLUMNS(*)::VARCHAR), '') FROM {relation} LIMIT {SAMPLE_ROWS}"
    return list(map(list, database.sql(first).fetchall()))
