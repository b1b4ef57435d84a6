"""The DuckDB database that reads and writes files, and its errors."""

import csv
import json
import lzma
import os
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import duckdb

from ease_native import _memory, _threads

# What DuckDB holds in memory, per thread, while streaming. The rest goes to its temporary folder.
STREAM_BYTES = 2**28


@contextmanager
def explained(label: str) -> Iterator[None]:
    """One line about the file, in place of a library's page about its own options."""
    try:
        yield
    except duckdb.OutOfMemoryException as error:
        raise MemoryError(f"{label} does not fit in memory") from error
    except (
        duckdb.Error,
        csv.Error,
        json.JSONDecodeError,
        EOFError,
        lzma.LZMAError,
        zipfile.BadZipFile,
        OSError,
    ) as error:
        text = re.sub(r"^[\w ]+ Error: ", "", str(error)) or "it is damaged"
        if line := re.match(r"CSV Error on Line: (\d+)\nOriginal Line: \s*([^\r\n]*)", text):
            if cells := re.search(r"Columns: (\d+) Found: (\d+)", text):
                way = "more" if int(cells[2]) > int(cells[1]) else "fewer"
                problem = f"has {way} than the {cells[1]} cells of the others"
            else:
                problem = "has a quote that does not close, or text after one that does"
            text = f"line {line[1]} {problem}: {line[2][:80]!r}"
        raise ValueError(f"{label}: {text.splitlines()[0]}") from error


def connect(folder: str = "", on_disk: bool = False) -> Any:
    """A database that downloads nothing, prints nothing, and writes only in this folder."""
    n_threads, limit = _threads.resolve(None), 0.8 * _memory.available()
    if on_disk:
        limit = min(limit, STREAM_BYTES * max(2, n_threads))
    config: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "temp_directory": folder,
        "threads": n_threads,
        "memory_limit": f"{int(limit)}B",
        "preserve_insertion_order": not on_disk,
    }
    database = duckdb.connect(
        os.path.join(folder, "read.db") if on_disk else ":memory:", config=config
    )
    database.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    return database
