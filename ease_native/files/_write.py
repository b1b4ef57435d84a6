"""Writes tables one after another, so that only one is in memory."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv, parquet

from ease_native._runtime._checks import warn
from ease_native._storage import _atomic
from ease_native.files._database import connect

FORMATS = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".parquet": "parquet",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
}
FORMULA, NUMBER = r"^([\t\r\n]|\s*[-=+@＝＋－＠])", r"^-\d+(\.\d+)?$"  # noqa: RUF001


def write_tables(
    tables: Iterable[Any], path: str | os.PathLike[str] | None = None, format: str | None = None
) -> None:
    """Write Arrow tables of one schema to a file, whole or not at all, or to standard output.

    `format` is csv, tsv, parquet or jsonl: by default the file's suffix, or else csv. In csv and
    tsv, text that a spreadsheet would run as a formula gets a leading ', and a warning counts it.
    """
    format = format or ("csv" if path is None else FORMATS.get(Path(path).suffix.lower()))
    if format not in FORMATS.values():
        known = ", ".join(dict.fromkeys(FORMATS.values()))
        raise ValueError(f"cannot write {format or path}: the suffix or format= must be {known}")
    with ExitStack() as stack:
        file: IO[bytes] = sys.stdout.buffer
        if path is not None:
            file = stack.enter_context(_atomic.replacing(path, model=False))
        first = next(rest := iter(tables))
        tables = chain([first], rest)
        if format == "jsonl":
            database = stack.enter_context(connect())
            for table in tables:
                database.register("t", table)
                lines = database.sql("SELECT to_json(t) || chr(10) FROM t").to_arrow_table()
                for chunk in lines[0].chunks:
                    file.write("".join(chunk.to_pylist()).encode())
            return
        if format == "parquet":
            writer = parquet.ParquetWriter(file, first.schema)
        else:
            options = csv.WriteOptions(delimiter="\t" if format == "tsv" else ",")
            writer, tables = (
                csv.CSVWriter(file, first.schema, write_options=options),
                _escaped(tables),
            )
        with writer:
            for table in tables:
                writer.write_table(table)


def _escaped(tables: Iterable[Any]) -> Iterator[Any]:
    count = 0
    for table in tables:
        for at, column in enumerate(table.columns):
            if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
                texts = pc.unique(column)
                runs = pc.and_not(*(pc.match_substring_regex(texts, p) for p in (FORMULA, NUMBER)))
                if pc.any(runs).as_py():
                    runs = pc.is_in(column, texts.filter(runs))
                    count += pc.sum(runs).as_py()
                    column = pc.if_else(runs, pc.utf8_replace_slice(column, 0, 0, "'"), column)
                    table = table.set_column(at, table.field(at), column)
        yield table
    if count:
        warn(
            f"{count:,} cells that a spreadsheet would run as formulas got a leading '; Parquet "
            "and JSON Lines are exact"
        )
