"""Reads CSV, TSV, Parquet, JSON Lines and xlsx files, and writes results: the extra "files"."""

from importlib.util import find_spec

if not all(map(find_spec, ("duckdb", "fastexcel", "pyarrow"))):
    raise ImportError('Reading files needs the extra "files": pip install ".[files]"')

from ease_native.files._read import read_columns, read_interactions, stream_interactions
from ease_native.files._write import write_tables

__all__ = ["read_columns", "read_interactions", "stream_interactions", "write_tables"]
