"""The DuckDB database that reads and writes files, and its errors."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import duckdb

from ease_native._runtime import _memory, _threads
from ease_native.files._layout import LAYOUT_ADVICE

# What DuckDB holds in memory, per thread, while streaming. The rest goes to its temporary folder.
STREAM_BYTES = 2**28


@contextmanager
def explained(label: str) -> Iterator[None]:
    """Raise one line about the file, in place of DuckDB's page about its own options."""
    try:
        yield
    except duckdb.OutOfMemoryException as error:
        raise MemoryError(f"{label} does not fit in memory") from error
    except (duckdb.InterruptException, IsADirectoryError):
        raise
    except (duckdb.Error, OSError, UnicodeError) as error:
        text = re.sub(r"^[\w ]+ Error: ", "", str(error)) or "it is damaged"
        if line := re.match(r"CSV Error on Line: (\d+)\nOriginal Line: \s*([^\r\n]*)", text):
            problem, remedy = _bad_line(text)
            text = f"line {line[1]} {problem}: {line[2][:80]!r}. {remedy}"
        elif re.search("magic bytes|too small to be a Parquet|TProtocolException", text):
            text = "it is damaged, cut short, or not Parquet; copy or export it again"
        raise ValueError(f"{label}: {text.splitlines()[0]}") from error


def _bad_line(message: str) -> tuple[str, str]:
    """The problem and the remedy, from DuckDB's message about a line of delimited text."""
    if cells := re.search(r"Columns: (\d+) Found: (\d+)", message):
        way = "more" if int(cells[2]) > int(cells[1]) else "fewer"
        return f"has {way} than the {cells[1]} cells of the others", LAYOUT_ADVICE
    if "Maximum line size" in message:
        return "starts a row that is longer than the limit", "Look for a stray quote"
    return "has a quote that does not close, or text after one that does", (
        "If quotes within cells are written as \\\", give escape='backslash'; if quotes are "
        "ordinary characters, quote='none'"
    )


@contextmanager
def connect(folder: str = "", on_disk: bool = False) -> Iterator[duckdb.DuckDBPyConnection]:
    """A database that downloads nothing, prints nothing, and writes only in this folder."""
    n_threads, limit = _threads.resolve(None), 0.8 * _memory.available()
    if on_disk:
        limit = min(limit, STREAM_BYTES * max(2, n_threads))
    with duckdb.connect(
        os.path.join(folder, "read.db") if on_disk else ":memory:",
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "temp_directory": folder,
            "threads": n_threads,
            "memory_limit": f"{int(limit)}B",
            "preserve_insertion_order": not on_disk,
        },
    ) as database:
        try:
            database.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
            yield database
        except (RuntimeError, duckdb.InterruptException) as error:
            # DuckDB catches Ctrl-C itself, and raises one of these in its place.
            if isinstance(error, RuntimeError) and str(error) != "Query interrupted":
                raise
            database.interrupt()  # or closing would wait for its other threads to finish
            raise KeyboardInterrupt from None


def confine(database: duckdb.DuckDBPyConnection, paths: Iterable[str], folder: str) -> None:
    """From now on, no query can reach anything but these files and this folder."""
    for setting, names in (("allowed_paths", paths), ("allowed_directories", [folder])):
        # DuckDB checks a name both as the pattern that it is given, and as the file that it finds.
        allowed = [form for name in names for form in {name, glob.escape(name)}]
        database.execute(f"SET {setting} = ?", [allowed])
    database.execute("SET enable_external_access = false")
