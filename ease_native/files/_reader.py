"""Runs the files' queries in DuckDB, and counts the rows before any is left out."""

import glob
import logging
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ease_native import _memory
from ease_native._errors import warn
from ease_native.files import _inputs, _query
from ease_native.files._database import confine, connect, explained
from ease_native.files._names import IDS
from ease_native.files._opener import Opener
from ease_native.files._options import Options
from ease_native.files._query import FILTERED, HEADER, KEPT, NO_ID, RESPELLED
from ease_native.files._sources import Source, literal

logger = logging.getLogger("ease_native.files")

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

BATCH_ROWS = 2**21
MAX_BUCKETS = 64  # written at once; each has its buffers


@contextmanager
def reading(
    paths: Paths, wanted: Mapping[str, Any], options: Options, on_disk: bool = False
) -> Iterator["Reader"]:
    files = _inputs.expand([paths] if isinstance(paths, str | os.PathLike) else paths)
    with (
        tempfile.TemporaryDirectory(prefix="ease-native-") as folder,
        connect(folder, on_disk) as database,
    ):
        inputs = [_inputs.fetch(path, Path(folder)) for path in files]
        confine(database, (part for file in inputs for part in file.parts), folder)
        opener = Opener(database, Path(folder), wanted, options)
        reader = Reader(database, wanted, options, Path(folder) if on_disk else None)
        for file in inputs:
            with explained(file.label):
                for source in opener.open(file):
                    reader.add(source)
        yield reader


def _within(texts: Any, low: int, high: int) -> bool:
    buffers = (chunk.buffers()[2] for chunk in texts.chunks)
    arrays = (np.frombuffer(buffer, np.uint8) for buffer in buffers if buffer)
    return all(low <= array.min() and array.max() <= high for array in arrays)


class Reader:
    """Each source becomes a relation of the wanted columns and a status: part0, part1, ..."""

    def __init__(
        self, database: Any, wanted: Mapping[str, Any], options: Options, disk: Path | None
    ) -> None:
        self._disk = disk
        self.database, self.wanted, self.options = database, wanted, options
        self.ids = [role for role in wanted if role in IDS]
        self._integers = set(self.ids)
        self._types: list[dict[str, str]] = []
        # The parts in Arrow, for as long as they are the result as they stand.
        self._tables: list[Any] | None = None if disk else []
        self._said: set[str] = set()

    def _ask(self, sql: str) -> list[Any]:
        return list(self.database.execute(sql).fetchall())

    def add(self, source: Source, hopeful: bool = True) -> None:
        hopeful, name = hopeful and self._tables is not None, f"part{len(self._types)}"
        query = _query.build(self.database, source, self.wanted, self.options, hopeful)
        if query.about not in self._said:  # a pattern's files are mostly alike
            self._said.add(query.about)
            logger.info("%s: %s", source.label, query.about)
        relation = self.database.sql(query.sql)
        types = dict(zip(relation.columns, map(str, relation.types), strict=True))
        if self._types and types.get("time") != self._types[0].get("time"):
            raise ValueError(
                f"{source.label} and the files before it have different kinds of times"
            )
        try:
            if self._tables is None:
                self._ask(f"CREATE TABLE {name} AS {query.sql}")
            else:
                _memory.require(
                    query.n_bytes, f"Reading {source.label}", "Stream it, as fit --stream does"
                )
                table = relation.to_arrow_table()
                if not all(_within(table[role], *span) for role, span in query.hopes.items()):
                    del table
                    return self.add(source, hopeful=False)
                self._tables.append(table)
                self.database.register(name, table)
        except duckdb.InvalidInputException as error:
            if source.tidy is not None and re.search("CSV|JSON|(?i:unicode)", str(error)):
                return self.add(source.tidy(), hopeful)
            if not query.hopes:
                raise
            return self.add(source, hopeful=False)  # the row at fault may turn out to have no id
        self._types.append(types)
        self._integers &= query.integers

    def _union(self, changes: str = "") -> str:
        return " UNION ALL ".join(
            f"SELECT * {changes} FROM part{n}" for n in range(len(self._types))
        )

    def _rows(self) -> str:
        """Ids are integers only if every file types them so, and they all are."""
        casts = []
        for role in self.ids:
            kinds, kind = {types[role] for types in self._types}, "VARCHAR"
            if role in self._integers:
                if len(kinds) == 1 and kind not in kinds:
                    continue
                odd = f'TRY_CAST("{role}" AS BIGINT)::VARCHAR IS DISTINCT FROM "{role}"::VARCHAR'
                kind = (
                    kind if self._ask(f"FROM ({self._union()}) WHERE {odd} LIMIT 1") else "BIGINT"
                )
            if kinds != {kind}:
                casts.append(f'"{role}"::{kind} AS "{role}"')
        if casts:
            self._tables = None
        return self._union(f"REPLACE ({', '.join(casts)})" if casts else "")

    def kept(self, min_items: int = 1, min_users: int = 1) -> str:
        """A query for the rows that stay, after saying what became of the others."""
        counts = dict(self._ask(f"SELECT status, count(*) FROM ({self._union()}) GROUP BY 1"))
        total, self._n_kept = (
            f"{sum(counts.values()):,}",
            counts.get(KEPT, 0) + counts.get(RESPELLED, 0),
        )
        if NO_ID in counts:
            lacks = " or no ".join(self.ids)
            warn(f"{counts[NO_ID]:,} of the {total} rows have no {lacks} and were left out")
        if HEADER in counts:
            warn(f"{counts[HEADER]:,} of the {total} rows repeat the header and were left out")
        if RESPELLED in counts:
            message = "In %s of the %s rows, ids such as 17850.0 were read as 17850"
            logger.info(message, f"{counts[RESPELLED]:,}", total)
        if self.options.where:
            logger.info(
                "The filter left out %s of the %s rows", f"{counts.get(FILTERED, 0):,}", total
            )
        query = f"SELECT * EXCLUDE (status) FROM ({self._rows()}) WHERE status <= {KEPT}"
        if max(min_items, min_users) > 1:
            self._tables, query = None, self._frequent(query, min_items, min_users)
            n_short = self._n_kept - self._ask(f"SELECT count(*) FROM ({query})")[0][0]
            logger.info("The minimum counts left out %s of the %s rows", f"{n_short:,}", total)
        return query

    def _frequent(self, query: str, min_items: int, min_users: int) -> str:
        """Leaving out a user can leave an item short, and so on. Numbers make that quick."""
        for role in IDS:
            distinct = f'SELECT DISTINCT "{role}" AS id FROM ({query})'
            self._ask(
                f"CREATE TABLE {role}s AS SELECT id, row_number() OVER ()::INT n FROM ({distinct})"
            )
        self._ask(
            f"CREATE TABLE pairs AS SELECT DISTINCT users.n u, items.n i FROM ({query}) "
            'JOIN users ON "user" = users.id JOIN items ON item = items.id'
        )
        few = " OR ".join(
            f"{key} IN (SELECT {key} FROM pairs GROUP BY 1 HAVING count(*) < {least})"
            for key, least in (("u", min_items), ("i", min_users))
        )
        while self._ask(f"DELETE FROM pairs WHERE {few}")[0][0]:
            pass
        return query + "".join(
            f' AND "{role}" IN (SELECT id FROM {role}s WHERE n IN (SELECT {role[0]} FROM pairs))'
            for role in IDS
        )

    def table(self, min_items: int = 1, min_users: int = 1) -> Any:
        query = self.kept(min_items, min_users)
        if self._tables is None:
            return self.database.sql(query).to_arrow_table()
        table = pa.concat_tables(self._tables)
        if self._n_kept < len(table):
            table = table.filter(pc.less_equal(table["status"], pa.scalar(KEPT, pa.int8())))
        return table.drop_columns("status")

    def batches(self, query: str, n_outer: int = 0) -> Iterator[Any]:
        """Deal the rows into buckets on disk by a hash of the user, and large buckets again.

        A sort would need more memory. `n_outer` is the count before the last deal.
        """
        n_rows = self._ask(f"SELECT count(*) FROM ({query})")[0][0]
        if n_rows <= BATCH_ROWS or n_rows == n_outer:  # one user may have more
            yield self.database.sql(query).to_arrow_table()
            return
        n_buckets = min(MAX_BUCKETS, 1 + 9 * n_rows // (8 * BATCH_ROWS))
        salted = f'hash(hash("user") // {n_rows}::UBIGINT)'  # so that each deal cuts anew
        with tempfile.TemporaryDirectory(dir=self._disk) as folder:
            self._ask(
                f"COPY (SELECT *, {salted} % {n_buckets} AS bucket FROM ({query})) "
                f"TO {literal(folder)} (FORMAT parquet, PARTITION_BY (bucket))"
            )
            for bucket in sorted(Path(folder).iterdir()):
                pattern = literal(os.path.join(glob.escape(str(bucket)), "*"))
                yield from self.batches(
                    f"FROM read_parquet({pattern}, hive_partitioning=false)", n_rows
                )
                shutil.rmtree(bucket)
