"""The DuckDB database that reads and writes files."""

import glob
import os
import signal
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from types import FrameType
from typing import Any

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
    with (
        duckdb.connect(
            os.path.join(folder, "read.db") if on_disk else ":memory:",
            config={
                "autoinstall_known_extensions": False,
                "autoload_known_extensions": False,
                "temp_directory": folder,
                "threads": n_threads,
                "memory_limit": f"{int(limit)}B",
                "preserve_insertion_order": not on_disk,
            },
        ) as database,
        _interrupted_by_ctrl_c(database),
    ):
        try:
            database.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
            yield database
        except (RuntimeError, duckdb.InterruptException) as error:
            # DuckDB catches Ctrl-C itself, and raises one of these in its place.
            if isinstance(error, RuntimeError) and str(error) != "Query interrupted":
                raise
            database.interrupt()  # after another signal, closing would wait for its other threads
            raise KeyboardInterrupt from None


@contextmanager
def _interrupted_by_ctrl_c(database: duckdb.DuckDBPyConnection) -> Iterator[None]:
    """DuckDB waits for its threads before it passes Ctrl-C on, so the handler must stop them."""
    usual = signal.getsignal(signal.SIGINT)

    def stop_threads(number: int, frame: FrameType | None) -> None:
        assert callable(usual)
        try:
            usual(number, frame)
        except BaseException:
            with suppress(duckdb.ConnectionException):  # it has been closed
                database.interrupt()
            raise

    def replace_handler(old: object, new: Any) -> None:
        is_main = threading.current_thread() is threading.main_thread()  # no other may set one
        if is_main and callable(old) and signal.getsignal(signal.SIGINT) is old:
            signal.signal(signal.SIGINT, new)

    replace_handler(usual, stop_threads)
    try:
        yield
    finally:
        replace_handler(stop_threads, usual)


def confine(database: duckdb.DuckDBPyConnection, paths: Iterable[str], folder: str) -> None:
    """From now on, no query can reach anything but these files and this folder."""
    for setting, names in (("allowed_paths", paths), ("allowed_directories", [folder])):
        # DuckDB checks a name both as the pattern that it is given, and as the file that it finds.
        allowed = [form for name in names for form in {name, glob.escape(name)}]
        database.execute(f"SET {setting} = ?", [allowed])
    database.execute("SET enable_external_access = false")
