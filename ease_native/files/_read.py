"""The one reader: each file becomes one query, whose rows are counted before any is left out."""

import logging
import lzma
import os
import re
import tempfile
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from csv import Error as CsvError
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from ease_native import _memory, _threads
from ease_native._errors import positive_int, warn
from ease_native.files import _names, _sources, _where
from ease_native.files._cells import Column
from ease_native.files._sources import Source, literal

logger = logging.getLogger("ease_native.files")

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

KEPT, FILTERED, NO_ID, HEADER = range(4)
BATCH_ROWS = 2**20
# What DuckDB holds in memory while streaming. The rest goes to its temporary folder.
STREAM_BYTES = 2**29


@dataclass(frozen=True)
class Options:
    where: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    header: bool | None = None
    decimal: str | None = None
    date_order: str | None = None
    sheet: str | Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal= must be '.' or ',', not {self.decimal!r}")
        if self.date_order not in (None, "dmy", "mdy"):
            raise ValueError(f"date_order= must be dmy or mdy, not {self.date_order!r}")
        if self.delimiter == "":
            raise ValueError("delimiter= must not be empty")


@contextmanager
def _explained(label: str) -> Iterator[None]:
    """One line about the file, in place of a library's page about its own options."""
    try:
        yield
    except duckdb.OutOfMemoryException as error:
        raise MemoryError(f"{label} does not fit in memory") from error
    except (duckdb.Error, CsvError, EOFError, lzma.LZMAError, zipfile.BadZipFile, OSError) as error:
        text = re.sub(r"^[\w ]+ Error: ", "", str(error))
        if line := re.match(r"CSV Error on Line: (\d+)\nOriginal Line: ([^\r\n]*)", text):
            cells = re.search(r"Columns: (\d+) Found: (\d+)", text)
            problem = (
                "has a quote that does not close"
                if "quote" in text.split("Possible")[0]
                else "is too long"
            )
            if cells:
                problem = f"has {'more' if int(cells[2]) > int(cells[1]) else 'fewer'} than the {cells[1]} cells of the others"
            text = f"line {line[1]} {problem}: {line[2][:80]!r}"
        raise ValueError(f"{label}: {text.splitlines()[0] if text else 'it is damaged'}") from error


class _Reader:
    """Fills the relation `rows` with the wanted columns and a status."""

    def __init__(
        self, database: Any, folder: Path, wanted: Mapping[str, Any], options: Options
    ) -> None:
        self.database, self.wanted, self.options = database, wanted, options
        sheets = [options.sheet] if isinstance(options.sheet, str) else options.sheet
        self.opener = _sources.Opener(
            database, folder, wanted, options.encoding, options.delimiter, options.header, sheets
        )
        self.ids = [role for role in wanted if role in ("user", "item")]
        self.integers = set(self.ids)
        self.said: set[str] = set()

    def _columns(self, source: Source, notes: list[str]) -> dict[str, Column]:
        """Without a header, two columns or MovieLens's layout come in the order of the roles."""
        in_order = not any(source.names) and (len(source.names) <= 2 or source.delimiter == "::")
        columns = {}
        for number, (role, name) in enumerate(self.wanted.items(), 1):
            if name is None and in_order:
                name = number
            if (at := _names.find(source.names, role, name, source.label)) is not None:
                columns[role] = Column(source, at, notes)
        if len({columns[role].at for role in self.ids}) < len(self.ids):
            raise ValueError(f"{source.label}: user= and item= name the same column")
        return columns

    def _query(self, source: Source) -> str:
        notes: list[str] = []
        columns, options = self._columns(source, notes), self.options

        def typed(column: Column, kind: str, required: bool) -> str:
            if kind == "time":
                return column.time(self.database, options.date_order, options.decimal, required)
            return (
                column.number(options.decimal, required)
                if kind in ("number", "value", "boost")
                else column.text()
            )

        ids = {role: columns[role].id() for role in self.ids}
        self.integers &= {role for role in ids if columns[role].is_integer()}
        tests = {NO_ID: " OR ".join(f"_{role} IS NULL" for role in ids)}
        if all(names := [source.names[columns[role].at] for role in ids]):
            same = (
                f"c{columns[r].at}::VARCHAR = {literal(n)}" for r, n in zip(ids, names, strict=True)
            )
            tests = {HEADER: " AND ".join(same) if not source.types else "false", **tests}
        if options.where:
            condition = _where.translate(
                options.where,
                source.names,
                source.label,
                lambda at, kind: typed(Column(source, at, notes), kind, False),
            )
            tests[FILTERED] = f"{condition} IS NOT TRUE"
        status = " ".join(f"WHEN {test} THEN {code}" for code, test in tests.items())
        selected = [
            f'_{role} AS "{role}"'
            if role in ids
            else f'CASE WHEN status = {KEPT} THEN {typed(column, role, True)} END AS "{role}"'
            for role, column in columns.items()
        ]
        chosen = ", ".join(f"{role} {column.name}" for role, column in columns.items())
        about = "; ".join([source.about, chosen, *dict.fromkeys(notes)])
        if about not in self.said:  # a glob's files are mostly alike
            self.said.add(about)
            logger.info("%s: %s", source.label, about)
        tidy = ", ".join(f"{sql} AS _{role}" for role, sql in ids.items())
        return (
            f"SELECT {', '.join(selected)}, status FROM (SELECT *, (CASE {status} ELSE {KEPT} END)"
            f"::TINYINT AS status FROM (SELECT *, {tidy} FROM {source.sql}))"
        )

    def _run(self, source: Source, on_disk: bool, name: str) -> None:
        query = self._query(source)
        try:
            if on_disk:
                self.database.execute(f"CREATE TABLE {name} AS {query}")
            else:
                self.tables.append(self.database.sql(query).to_arrow_table())
        except duckdb.InvalidInputException as error:
            if source.tidy is None or not re.search("CSV|JSON|(?i:unicode)", str(error)):
                raise
            self._run(source.tidy(), on_disk, name)

    def fill(self, paths: Paths, on_disk: bool) -> None:
        self.tables: list[Any] = []
        labels: list[str] = []
        for path in _sources.expand([paths] if isinstance(paths, str | os.PathLike) else paths):
            with _explained(path):
                for source in self.opener.open(path):
                    self._run(source, on_disk, f"part{len(labels)}")
                    labels.append(source.label)
        if not labels:
            raise ValueError("no file was named")
        for number, table in enumerate(self.tables):
            self.database.register(f"part{number}", table)
        self._join(labels)

    def _join(self, labels: list[str]) -> None:
        """Ids stay integers only if every file types them so, and they all are."""
        parts = [self.database.sql(f"FROM part{number}") for number in range(len(labels))]
        shapes = [{n: str(t) for n, t in zip(p.columns, p.types, strict=True)} for p in parts]
        for label, shape in zip(labels, shapes, strict=True):
            if shape.get("time") != shapes[0].get("time"):
                raise ValueError(f"{label} and {labels[0]} do not have the same kind of times")
        union = " UNION ALL ".join(f"FROM part{number}" for number in range(len(labels)))
        casts = {}
        for role in self.ids:
            kinds = {shape[role] for shape in shapes}
            odd = f"""FROM ({union}) WHERE TRY_CAST("{role}" AS BIGINT)::VARCHAR IS DISTINCT FROM "{role}"::VARCHAR LIMIT 1"""
            if role in self.integers and len(kinds) == 1 and "VARCHAR" not in kinds:
                continue
            kind = (
                "BIGINT"
                if role in self.integers and not self.database.sql(odd).fetchall()
                else "VARCHAR"
            )
            if kinds != {kind}:
                casts[role] = f'"{role}"::{kind} AS "{role}"'
        self.as_read = not casts
        changes = f"REPLACE ({', '.join(casts.values())})" if casts else ""
        union = " UNION ALL ".join(f"SELECT * {changes} FROM part{n}" for n in range(len(labels)))
        self.database.execute(f"CREATE TEMP VIEW rows AS {union}")

    def kept(self, min_items: int, min_users: int) -> str:
        """A query for the rows that stay, after saying what became of the others."""
        counts = dict(self.database.sql("SELECT status, count(*) FROM rows GROUP BY 1").fetchall())
        total, self.n_kept = sum(counts.values()), counts.get(KEPT, 0)
        if NO_ID in counts:
            lacks = " or no ".join(self.ids)
            warn(f"{counts[NO_ID]:,} of the {total:,} rows have no {lacks} and were left out")
        if HEADER in counts:
            warn(f"{counts[HEADER]:,} of the {total:,} rows repeat the header and were left out")
        if self.options.where:
            logger.info(
                "The row filter left out %s of the %s rows",
                f"{counts.get(FILTERED, 0):,}",
                f"{total:,}",
            )
        query = f"SELECT * EXCLUDE (status) FROM rows WHERE status = {KEPT}"
        if max(min_items, min_users) == 1:
            return query
        self.as_read, run = False, self.database.execute
        run(f'CREATE TABLE pairs AS SELECT DISTINCT "user", item FROM ({query})')
        few = (
            f'"{key}" IN (SELECT "{key}" FROM pairs GROUP BY 1 HAVING count(*) < {least})'
            for key, least in (("user", min_items), ("item", min_users))
        )
        deletion = f"DELETE FROM pairs WHERE {' OR '.join(few)}"
        while run(deletion).fetchone()[0]:
            pass
        query += ' AND "user" IN (SELECT "user" FROM pairs) AND item IN (SELECT item FROM pairs)'
        before, self.n_kept = self.n_kept, run(f"SELECT count(*) FROM ({query})").fetchone()[0]
        logger.info(
            "The minimum counts left out %s of %s rows", f"{before - self.n_kept:,}", f"{before:,}"
        )
        return query

    def table(self, query: str) -> Any:
        if not self.as_read:
            return self.database.sql(query).to_arrow_table()
        table = pa.concat_tables(self.tables)
        if self.n_kept < len(table):
            table = table.filter(pc.equal(table["status"], KEPT))
        return table.drop_columns("status")


@contextmanager
def _reading(
    paths: Paths, wanted: Mapping[str, Any], options: Options, on_disk: bool = False
) -> Iterator[_Reader]:
    with tempfile.TemporaryDirectory(prefix="ease-native-") as folder:
        config: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "temp_directory": folder,
            "threads": _threads.resolve(None),
            "memory_limit": f"{int(STREAM_BYTES if on_disk else 0.8 * _memory.available())}B",
            "preserve_insertion_order": not on_disk,
        }
        with duckdb.connect(
            os.path.join(folder, "rows.db") if on_disk else ":memory:", config=config
        ) as database:
            database.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
            reader = _Reader(database, Path(folder), wanted, options)
            reader.fill(paths, on_disk)
            yield reader


def _wanted(user: Any, item: Any, value: Any, time: Any) -> dict[str, Any]:
    optional = {"value": value, "time": time}
    return {"user": user, "item": item} | {
        r: n for r, n in optional.items() if n not in (None, False)
    }


def read_interactions(
    path: Paths,
    *,
    user: str | int | None = None,
    item: str | int | None = None,
    value: str | int | None = None,
    time: str | int | bool | None = None,
    min_items: int = 1,
    min_users: int = 1,
    **options: Any,
) -> Any:
    """Read files into an Arrow table with the columns user and item, and perhaps value and time.

    Ids are text, unless Parquet or JSON types them as whole numbers. What is decided about a file
    is logged to "ease_native.files" at level INFO. Rows without an id are counted in a warning.

    Parameters
    ----------
    path : path, pattern, or a list of them
        CSV, TSV or other delimited text and JSON Lines, plain or compressed; Parquet; or xlsx.
    user, item : name or number from 1, optional
        Their columns, in any letter case. By default, those with obvious names.
    value, time : name or number from 1, optional
        Read only if named. `time=True` takes an obvious column if there is one.
    min_items, min_users : int
        Leave out users and items until each has at least this many items or users.
    where : str, optional
        An SQL condition on the file's columns, such as "Quantity > 0".
    encoding : str, optional
        By default UTF-8.
    delimiter, header, decimal, date_order, sheet : optional
        For files that do not show them: a string; a bool; "." or ","; "dmy" or "mdy"; names.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = (path := pathlib.Path(folder, "orders.csv")).write_text("Customer;SKU\\n007;a\\n")
    ...     read_interactions(path).to_pylist()
    [{'user': '007', 'item': 'a'}]
    """
    least = positive_int("min_items", min_items), positive_int("min_users", min_users)
    with _reading(path, _wanted(user, item, value, time), Options(**options)) as reader:
        return reader.table(reader.kept(*least))


def stream_interactions(
    path: Paths,
    *,
    user: str | int | None = None,
    item: str | int | None = None,
    value: str | int | None = None,
    min_items: int = 1,
    min_users: int = 1,
    **options: Any,
) -> Iterator[Any]:
    """As `read_interactions`, in tables of about a million rows that each hold their users whole.

    The rows are grouped on disk, in the system's temporary folder, so memory does not grow.
    """
    least = positive_int("min_items", min_items), positive_int("min_users", min_users)
    with _reading(path, _wanted(user, item, value, None), Options(**options), True) as reader:
        with _explained("Grouping the rows by user"):
            rows = reader.database.sql(f'{reader.kept(*least)} ORDER BY "user"')
            batches, rest = rows.to_arrow_reader(BATCH_ROWS), []
            for batch in batches:
                users = batch["user"]
                cut = pc.index(users, users[-1]).as_py()  # the last user may go on
                if cut:
                    yield pa.Table.from_batches([*rest, batch[:cut]])
                    rest = []
                rest.append(batch[cut:])
        if rest:
            yield pa.Table.from_batches(rest)


def read_columns(path: Paths, columns: Mapping[str, Any], **options: Any) -> Any:
    """As `read_interactions`, for a list of ids or a table about them.

    `columns` maps each result's name to the file's column, or to None for an obvious one. "user"
    and "item" are ids, "boost" is a number, and any other is text.
    """
    with _reading(path, columns, Options(**options)) as reader:
        return reader.table(reader.kept(1, 1))
