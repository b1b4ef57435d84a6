"""Writes tables one after another, so that only one is in memory."""

import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv, parquet

from ease_native._runtime._checks import warn
from ease_native._storage import _atomic
from ease_native.files._database import connect
from ease_native.files._errors import refusal
from ease_native.typing import FilePath

FORMATS = ("csv", "tsv", "parquet", "jsonl")
FORMULA, NUMBER = r"^([\t\r\n]|\s*[-=+@＝＋－＠])", r"^-\d+(\.\d+)?$"  # noqa: RUF001
# What can steer a terminal, or turn its text around.
CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def write_tables(
    tables: Iterable[pa.Table], path: FilePath | None = None, format: str | None = None
) -> None:
    """Write Arrow tables of one schema to a file, whole or not at all, or to standard output.

    In csv and tsv, text that a spreadsheet would run as a formula gets a leading ', and a warning
    counts it. On a terminal, control characters are spelled out.

    Parameters
    ----------
    tables : iterable of Arrow tables
        At least one. Each is written before the next is asked for.
    path : path, optional
        The file to write. If it exists, it keeps its owner and mode. By default, standard output.
    format : {"csv", "tsv", "parquet", "jsonl"}, optional
        By default the file's suffix decides, and standard output gets csv.

    Raises
    ------
    ValueError
        If the format is unknown, or is Parquet on a terminal.
    OSError
        If the file cannot be written, or is a model.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_tables([pa.table({"item": ["tea"]})], path := Path(folder, "top.csv"))
    ...     path.read_text().split()
    ['"item"', '"tea"']
    """
    suffix = "csv" if path is None else Path(path).suffix[1:].lower().replace("ndjson", "jsonl")
    if (format or suffix) not in FORMATS:
        template = "cannot write {what}: the suffix or {format=} must be {known}"
        raise refusal(template, what=format or path, known=", ".join(FORMATS))
    format = format or suffix
    on_terminal = path is None and sys.stdout.isatty()
    if on_terminal and format == "parquet":
        raise ValueError("Parquet is not text for a terminal; write it to a file or a pipe")
    with ExitStack() as stack:
        if path is None:
            file: IO[bytes] = sys.stdout.buffer
        else:
            file = stack.enter_context(_atomic.replacing(path, model=False))
        if format in ("csv", "tsv"):
            tables = map(_with_uuids_as_text, tables)
            tables = map(_for_terminal, tables) if on_terminal else tables
        first = next(rest := iter(tables))
        tables = chain([first], rest)
        if format == "jsonl":
            database = stack.enter_context(connect())
            for table in tables:
                database.register("t", table)
                lines = database.sql("SELECT to_json(t)::VARCHAR FROM t").to_arrow_table()
                for chunk in lines[0].chunks:
                    texts = chunk.to_pylist()
                    shown = map(_spelled_out, texts) if on_terminal else texts
                    file.write("\n".join([*shown, ""]).encode())
            return
        if format == "parquet":
            writer = parquet.ParquetWriter(file, first.schema)
        else:
            options = csv.WriteOptions(delimiter="\t" if format == "tsv" else ",")
            writer = csv.CSVWriter(file, first.schema, write_options=options)
            tables = _escaped(tables)
        with writer:
            for table in tables:
                writer.write_table(table)


def write_text(text: str, path: FilePath) -> None:
    """Write text to a file as UTF-8, whole or not at all.

    Parameters
    ----------
    text : str
    path : path
        The file to write. If it exists, it keeps its owner and mode.

    Raises
    ------
    OSError
        If the file cannot be written, or is a model.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_text("tea", path := Path(folder, "note.txt"))
    ...     path.read_text()
    'tea'
    """
    with _atomic.replacing(path, model=False) as file:
        file.write(text.encode())


def _with_uuids_as_text(table: pa.Table) -> pa.Table:
    for at, column in enumerate(table.columns):
        if column.type == pa.uuid():
            texts = pa.array([cell and str(cell) for cell in column.to_pylist()], pa.string())
            table = table.set_column(at, table.column_names[at], texts)
    return table


def _spelled_out(text: str) -> str:
    """With each control character as JSON writes it, which leaves JSON's meaning as it is."""
    return CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def _for_terminal(table: pa.Table) -> pa.Table:
    columns = [
        pa.array([cell and _spelled_out(cell) for cell in column.to_pylist()], pa.string())
        if _is_text(column.type)
        else column
        for column in table.columns
    ]
    return pa.table(columns, names=list(map(_spelled_out, table.column_names)))


def _is_text(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def _escaped(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    count = 0
    for table in tables:
        for at, column in enumerate(table.columns):
            if _is_text(column.type):
                texts = pc.unique(column := column.cast(pa.large_string()))
                runs = pc.and_not(*(pc.match_substring_regex(texts, p) for p in (FORMULA, NUMBER)))
                if pc.any(runs).as_py():
                    runs = pc.is_in(column, texts.filter(runs))
                    count += pc.sum(runs).as_py()
                    column = pc.if_else(runs, pc.utf8_replace_slice(column, 0, 0, "'"), column)
                    column = column.cast(table.field(at).type)
                    table = table.set_column(at, table.field(at), column)
        yield table
    if count:
        warn(
            f"{count:,} cells that a spreadsheet would run as formulas got a leading '; Parquet "
            "and JSON Lines are exact"
        )
