"""The DuckDB database that reads and writes files."""

import glob
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import duckdb

from ease_native._runtime import _memory, _threads

# What DuckDB holds in memory, per thread, while streaming. The rest goes to its temporary folder.
STREAM_BYTES = 2**28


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
            # After Ctrl-C, DuckDB waits for its threads' tasks, so these must be short steps.
            "scheduler_process_partial": True,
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
