"""Reading CSV beside DuckDB's bare scan, and --help: ``python -m benchmarks.speed.files``."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckdb

from benchmarks.harness import machine
from ease_native import files

READERS = {
    "Two columns of ids": ("userId, movieId", {}),
    "With values and times": ("*", {"value": "rating", "time": True}),
}


def bare_database() -> duckdb.DuckDBPyConnection:
    database = duckdb.connect()
    database.execute("SET enable_progress_bar = false")
    return database


def write(path: Path, n_rows: int) -> None:
    """In the layout of MovieLens's ratings.csv."""
    columns = (
        f"hash(i) % {n_rows // 73 + 1} AS userId, hash(i, 1) % 20000 AS movieId, "
        '(1 + i % 9) / 2 AS rating, 1000000000 + hash(i, 2) % 400000000 AS "timestamp"'
    )
    bare_database().sql(f"SELECT {columns} FROM range({n_rows}) t(i)").write_csv(str(path))


def measure(path: Path, name: str, ours: bool) -> tuple[float, int]:
    """The seconds and the added peak bytes of one reading into Arrow."""
    (columns, options), before, start = READERS[name], machine.peak_bytes(), time.perf_counter()
    if ours:
        files.read_interactions(path, **options)
    else:
        bare_database().read_csv(str(path)).select(columns).to_arrow_table()
    return time.perf_counter() - start, machine.peak_bytes() - before


def command_seconds(*arguments: object) -> float:
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "ease_native", *map(str, arguments)], check=True, capture_output=True
    )
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[10**7, 10**8])
    sizes = parser.parse_args().rows
    machine.announce()
    print(f"`ease-native --help` takes {min(command_seconds('--help') for _ in range(5)):.2f} s.\n")
    print(
        f"| Rows | Read | Ours | Added memory | DuckDB's scan | Share of its rate |\n{'|---' * 6}|"
    )
    with tempfile.TemporaryDirectory() as folder:
        for n_rows in sizes:
            write(path := Path(folder, "ratings.csv"), n_rows)
            for name in READERS:
                n_rounds = 3 if n_rows > 10**5 else 1
                runs = [
                    [machine.alone(measure, path, name, ours) for ours in (True, False)]
                    for _ in range(n_rounds)
                ]
                (ours, peak), (bare, _) = map(min, zip(*runs, strict=True))
                cells = f"{ours:.2f} s | {peak / 1e6:,.0f} MB | {bare:.2f} s | {bare / ours:.0%}"
                print(f"| {n_rows:,} | {name} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
