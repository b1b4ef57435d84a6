"""Reads CSV, TSV, Parquet, JSON Lines and xlsx files, and writes results: the extra "files"."""

from importlib import import_module
from importlib.util import find_spec

import numpy as np

if not all(map(find_spec, ("duckdb", "fastexcel", "pyarrow"))):
    raise ImportError('Reading files needs the extra "files": pip install ".[files]"')

try:
    import_module("pyarrow")
except ImportError as error:
    # New releases of PyArrow need NumPy 2 but do not declare it, so pip installs them anyway.
    if np.lib.NumpyVersion(np.__version__) >= "2.0.0":
        raise
    raise ImportError(
        f"The installed PyArrow does not work with NumPy {np.__version__}. "
        'Install one that does: pip install "pyarrow<21"'
    ) from error

from ease_native.files._minimums import apply_minimums
from ease_native.files._options import ReadingOptions
from ease_native.files._read import read_columns, read_interactions, stream_interactions
from ease_native.files._record import ReadingRecord
from ease_native.files._tags import read_tags
from ease_native.files._write import write_tables, write_text

__all__ = [
    "ReadingOptions",
    "ReadingRecord",
    "apply_minimums",
    "read_columns",
    "read_interactions",
    "read_tags",
    "stream_interactions",
    "write_tables",
    "write_text",
]
