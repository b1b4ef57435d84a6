"""Fuzzes the row filter: ``python fuzz/where.py -max_total_time=600``.

A byte below 128 stands for itself, and any other for a word of SQL. Only a ValueError of one line,
about the filter or the file, may come of it.
"""

import sys
import tempfile
import warnings
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["ease_native.files"]):
    from ease_native.files import read_interactions

TABLE = "user,item,price,date,a.b,Two Words\n1,a,1.5,2024-01-13,7,é\n2,007,-2,2024-02-01,NA,\n"
WORDS = [
    *("user", "item", "price", "date", "a.b", '"Two Words"', "column1", "é", "'a'", "'2024-02-01'"),
    *("0", "1.5", "=", ">", "(", ")", ",", "AND", "OR", "NOT", "IN", "IS", "NULL", "LIKE", "AS"),
    *("BETWEEN", "CAST(", "::", "month(", "abs(", "EXISTS (FROM", "SELECT", "CASE WHEN", "END"),
]
SEEDS = [b"price > 0", b"item IN ('a', 'b') AND date >= '2024-02-01'", b"a.b IS NOT NULL"]


def read(data: bytes) -> None:
    where = "".join(chr(b) if b < 128 else f" {WORDS[b % len(WORDS)]} " for b in data)
    try:
        assert len(read_interactions(path, where=where)) <= 2
    except ValueError as error:
        if not str(error).startswith((str(path), "where=")) or "\n" in str(error):
            raise


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as corpus, tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "orders.csv")).write_text(TABLE, "utf-8")
        for number, seed in enumerate(SEEDS):
            Path(corpus, str(number)).write_bytes(seed)
        atheris.Setup([*sys.argv, corpus], read)
        atheris.Fuzz()
