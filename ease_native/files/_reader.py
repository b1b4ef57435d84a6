"""Joins the files' parts into one result, and counts the rows before any is left out."""

import glob
import logging
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ease_native._errors import Message
from ease_native._runtime._checks import warn
from ease_native._storage._locks import scratch_folder
from ease_native.files import _inputs, _minimums, _names, _query, _record
from ease_native.files._cells import WHOLE, respelled
from ease_native.files._database import confine, connect
from ease_native.files._names import IDS
from ease_native.files._options import Options, Paths
from ease_native.files._parts import Loader, Part
from ease_native.files._query import ITEM_WORDS, KEPT, RESPELLED
from ease_native.files._record import ReadingRecord
from ease_native.files._sources import Wanted, literal

logger = logging.getLogger("ease_native.files")

BATCH_ROWS = 2**21
MAX_BUCKETS = 64  # written at once; each has its buffers

# Each cause's name in a record, and the warning about its rows.
_CAUSES = {
    _query.FILTERED: ("filter", ""),
    _query.NO_ID: ("no_id", "have no {ids} and were left out"),
    _query.HEADER: ("repeated_header", "repeat the header and were left out"),
    _query.RETURN: (
        "return",
        "have a negative quantity and were left out as returns; to keep them, name that column "
        "in {where=} or as {value=}",
    ),
    _query.ZERO: (
        "zero_value",
        "have the value 0 and were left out; without {value=}, each row counts 1",
    ),
}


@contextmanager
def reading(
    paths: Paths,
    wanted: Wanted,
    options: Options,
    *,
    record: ReadingRecord | None = None,
    on_disk: bool = False,
    drops_returns: bool = False,
) -> Iterator["Reader"]:
    files = _inputs.expand([paths] if isinstance(paths, str | os.PathLike) else paths)
    assume = dict(options.assume or {})
    with scratch_folder() as folder, connect(str(folder), on_disk) as database:
        inputs = [_inputs.fetch(path, folder) for path in files]
        if record:
            inputs = _record.unseen(inputs, record)
        confine(database, (part for file in inputs for part in file.parts), str(folder))
        loader = Loader(database, folder, wanted, options, assume, on_disk, drops_returns)
        yield Reader(loader, loader.load(inputs), record)


class Reader:
    """The parts of all files, as one result."""

    def __init__(self, loader: Loader, parts: list[Part], record: ReadingRecord | None) -> None:
        self.parts = parts
        self.database, self._loader = loader.database, loader
        self._record = record or ReadingRecord()
        self._ids = [role for role in loader.wanted if role in IDS]
        self._as_they_stand = not loader.on_disk  # whether the parts in Arrow are the result

    def _ask(self, sql: str) -> list[Any]:
        return list(self.database.execute(sql).fetchall())

    def _has_respelled_numbers(self, part: Part, role: str) -> bool:
        """Whether all these ids are whole numbers, and some are not written as plain digits."""
        if part.types[role] != "VARCHAR" or part.query.untidied.get(role) == b"09":
            return False

        def has_other_than(pattern: str) -> bool:
            other = f"""NOT regexp_full_match("{role}", '{pattern}')"""
            return bool(self._ask(f"FROM {part.name} WHERE status = {KEPT} AND {other} LIMIT 1"))

        return has_other_than("-?[0-9]+") and not has_other_than("|".join([WHOLE, *ITEM_WORDS]))

    def _union(self) -> str:
        """All rows. If one file shows that 17850.0 stands for 17850, it does so in all of them."""
        rows = " UNION ALL ".join(f"FROM {part.name}" for part in self.parts)
        for role in self._ids:
            if any(self._has_respelled_numbers(part, role) for part in self.parts):
                self._as_they_stand, cell = False, f'"{role}"'
                is_word = " OR ".join(f"{cell} = {literal(word)}" for word in ITEM_WORDS)
                status = (
                    f"CASE WHEN status > {KEPT} THEN status WHEN {is_word} THEN {_query.NO_ID} "
                    f"WHEN regexp_matches({cell}, '[.,]0+$|e[+]') THEN {RESPELLED} ELSE status END"
                )
                changes = f"{respelled(cell)} AS {cell}, {status} AS status"
                rows = f"SELECT * REPLACE ({changes}) FROM ({rows})"
        return rows

    def _typed(self, rows: str) -> str:
        """Ids are integers only if every file types them as numbers, and they all are whole."""
        casts = []
        for role in self._ids:
            kinds, kind = {part.types[role] for part in self.parts}, "VARCHAR"
            if all(role in part.query.integers for part in self.parts):
                if len(kinds) == 1 and kind not in kinds:
                    continue
                odd = f'TRY_CAST("{role}" AS BIGINT)::VARCHAR IS DISTINCT FROM "{role}"::VARCHAR'
                kind = kind if self._ask(f"FROM ({rows}) WHERE {odd} LIMIT 1") else "BIGINT"
            if kinds != {kind}:
                casts.append(f'"{role}"::{kind} AS "{role}"')
        if not casts:
            return rows
        self._as_they_stand = False
        return f"SELECT * REPLACE ({', '.join(casts)}) FROM ({rows})"

    def _count(self, rows: str) -> str:
        """Say what becomes of these rows, and return their number as text."""
        counts = dict(self._ask(f"SELECT status, count(*) FROM ({rows}) GROUP BY 1"))
        total = f"{sum(counts.values()):,}"
        self._n_kept = counts.get(KEPT, 0) + counts.get(RESPELLED, 0)
        for status, (cause, warning) in _CAUSES.items():
            if status in counts:
                self._record.left_out[cause] = counts[status]
                if warning:
                    start = f"{counts[status]:,} of the {total} rows "
                    warn(Message(start + warning, ids=" or no ".join(self._ids)))
        if RESPELLED in counts:
            message = "In %s of the %s rows, ids such as 17850.0 were read as 17850"
            logger.info(message, f"{counts[RESPELLED]:,}", total)
        if self._loader.options.where:
            n_filtered = f"{counts.get(_query.FILTERED, 0):,}"
            logger.info("The filter left out %s of the %s rows", n_filtered, total)
        return total

    def remember(self, min_items: int, min_users: int) -> None:
        """Record the columns that all files agree on. For the others, the choice that was given."""
        loader, columns = self._loader, {}
        for role, given in loader.wanted.items():
            found = [part.query.columns.get(role) for part in self.parts]
            agree = len({_names.plain(str(name)) for name in found}) == 1
            if column := found[0] if agree else given:
                columns[role] = column
        self._record.options = _record.options_to_remember(columns, loader.options, loader.assume)
        minimums = {"min_items": min_items, "min_users": min_users}
        self._record.options |= {name: least for name, least in minimums.items() if least > 1}

    def kept(self, min_items: int = 1, min_users: int = 1) -> str:
        """A query for the rows that stay, after saying what became of the others."""
        rows = self._union()
        total = self._count(rows)
        query = self._typed(f"SELECT * EXCLUDE (status) FROM ({rows}) WHERE status <= {KEPT}")
        if max(min_items, min_users) > 1:
            self._as_they_stand = False
            stays = _minimums.frequent(self.database, query, min_items, min_users)
            n_staying = self._ask(f"SELECT count(*) FROM ({query}) WHERE {stays}")[0][0]
            n_short = self._n_kept - n_staying
            if self._loader.on_disk:
                query = f"FROM ({query}) WHERE {stays}"
            else:  # A join loses the rows' order, which a sequence follows where times are equal.
                numbered = f"SELECT *, row_number() OVER () AS place FROM ({query})"
                query = f"SELECT * EXCLUDE (place) FROM ({numbered}) WHERE {stays} ORDER BY place"
            logger.info("The minimum counts left out %s of the %s rows", f"{n_short:,}", total)
            if n_short:
                self._record.left_out["minimums"] = n_short
        return query

    def table(self, min_items: int = 1, min_users: int = 1) -> pa.Table:
        if not self.parts:  # Every file was skipped.
            kinds = {"value": pa.float64(), "time": pa.timestamp("us")}
            columns = [(role, kinds.get(role, pa.string())) for role in self._loader.wanted]
            return pa.schema(columns).empty_table()
        query = self.kept(min_items, min_users)
        if not self._as_they_stand:
            return self.database.sql(query).to_arrow_table()
        table = pa.concat_tables(part.rows for part in self.parts)
        if self._n_kept < len(table):
            table = table.filter(pc.less_equal(table["status"], pa.scalar(KEPT, pa.int8())))
        return table.drop_columns("status")

    def batches(self, query: str, n_outer: int = 0) -> Iterator[pa.Table]:
        """Deal the rows into buckets on disk by a hash of the user, and large buckets again.

        A sort would need more memory. `n_outer` is the count before the last deal.
        """
        n_rows = self._ask(f"SELECT count(*) FROM ({query})")[0][0]
        if n_rows <= BATCH_ROWS or n_rows == n_outer:  # one user may have more
            yield self.database.sql(query).to_arrow_table()
            return
        n_buckets = min(MAX_BUCKETS, 1 + 9 * n_rows // (8 * BATCH_ROWS))
        salted = f'hash(hash("user") // {n_rows}::UBIGINT)'  # so that each deal cuts anew
        with tempfile.TemporaryDirectory(dir=self._loader.folder) as folder:
            self._ask(
                f"COPY (SELECT *, {salted} % {n_buckets} AS bucket FROM ({query})) "
                f"TO {literal(folder)} (FORMAT parquet, PARTITION_BY (bucket))"
            )
            for bucket in sorted(Path(folder).iterdir()):
                pattern = literal(os.path.join(glob.escape(str(bucket)), "*"))
                rows = f"FROM read_parquet({pattern}, hive_partitioning=false)"
                yield from self.batches(rows, n_rows)
                shutil.rmtree(bucket)
