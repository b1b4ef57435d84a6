"""Reads each source into a part: a relation of the wanted columns and each row's status."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import numpy as np
import pyarrow as pa

from ease_native._runtime import _memory
from ease_native.files import _names, _query
from ease_native.files._cells import Decisions
from ease_native.files._errors import CellError, MalformedError, UndecidedError, explained, refusal
from ease_native.files._inputs import InputFile
from ease_native.files._opener import Opener
from ease_native.files._options import OF_THE_FILE, Options
from ease_native.files._sources import Source, Wanted

logger = logging.getLogger("ease_native.files")


class Part(NamedTuple):
    name: str  # of its relation in the database
    label: str
    query: _query.Query
    types: dict[str, str]
    rows: pa.Table  # or DuckDB's relation, if the part is on disk


def _within(texts: pa.ChunkedArray, low: int, high: int) -> bool:
    buffers = (chunk.buffers()[2] for chunk in texts.chunks)
    arrays = (np.frombuffer(buffer, np.uint8) for buffer in buffers if buffer)
    return all(low <= array.min() and array.max() <= high for array in arrays)


@dataclass
class Loader:
    """Reads the files one by one. One that has two readings waits for what the others show."""

    database: duckdb.DuckDBPyConnection
    folder: Path
    wanted: Wanted
    options: Options
    assume: dict[str, str]
    on_disk: bool
    drops_returns: bool
    _numbers: Iterator[int] = field(default_factory=count)
    _said: set[str] = field(default_factory=set)

    def load(self, files: Sequence[InputFile]) -> list[Part]:
        """The parts in the files' order. Afterwards, `assume` has what all of them agree on."""
        done: dict[int, list[Part]] = {}
        for number, file in enumerate(files):
            with suppress(UndecidedError):
                done[number] = self._read_file(file, self.assume)
        self._learn([part.query.settled for parts in done.values() for part in parts])
        last_resort = {"time_format": "seconds"} | self.assume  # for a file without any time
        parts = [
            part
            for number, file in enumerate(files)
            for part in (done[number] if number in done else self._read_file(file, last_resort))
        ]
        for part in parts[1:]:
            _check_alike(parts[0], part)
        return parts

    def _learn(self, shown: list[dict[str, str]]) -> None:
        for name in {name for settled in shown for name in settled}:
            values = {settled[name] for settled in shown if name in settled}
            self.assume.pop(name, None)
            if len(values) == 1:
                self.assume[name] = values.pop()

    def _read_file(self, file: InputFile, assume: Mapping[str, Any]) -> list[Part]:
        """How earlier files were saved counts only if this one cannot be read without it."""

        def read(options: Options) -> list[Part]:
            opener = Opener(self.database, self.folder, self.wanted, options)
            with explained(file.label):
                return [self._read(source, assume) for source in opener.open(file)]

        names = [name for name in OF_THE_FILE if getattr(self.options, name) is None]
        as_before = {name: assume[name] for name in names if name in assume}
        try:
            return read(self.options)
        except ValueError as error:
            if not as_before or isinstance(error, UndecidedError):
                raise
        return read(replace(self.options, **as_before))

    def _read(self, source: Source, assume: Mapping[str, str]) -> Part:
        """The quickest query comes first. Each surprise leads to a more careful one."""
        name, trusts_ids, surveys = f"part{next(self._numbers)}", not self.on_disk, False
        while True:
            decisions = Decisions(self.options, assume, self.database, surveys)
            try:
                with explained(source.label):
                    query = _query.build(
                        source, self.wanted, decisions, trusts_ids, self.drops_returns
                    )
                    part = self._run(query, name, source.label)
                if all(_within(part.rows[role], *span) for role, span in query.untidied.items()):
                    break
                trusts_ids = False
                del part
            except MalformedError:
                if source.tidy is None:
                    raise
                source = source.tidy()
            except (UndecidedError, CellError):
                if surveys:
                    raise
                trusts_ids, surveys = False, True
        if not self.on_disk:
            self.database.register(name, part.rows)
        source.verify(len(part.rows), query.used)
        if query.about not in self._said:  # a pattern's files are mostly alike
            self._said.add(query.about)
            logger.info("%s: %s", source.label, query.about)
        return part

    def _run(self, query: _query.Query, name: str, label: str) -> Part:
        relation = self.database.sql(query.sql)
        types = dict(zip(relation.columns, map(str, relation.types), strict=True))
        if self.on_disk:
            relation.create(name)
            return Part(name, label, query, types, self.database.table(name))
        _memory.require(query.n_bytes, f"Reading {label}", "Stream it, as fit --stream does")
        return Part(name, label, query, types, relation.to_arrow_table())


def _check_alike(first: Part, other: Part) -> None:
    """Each file is settled by itself, but together they must make one table."""
    if first.types.get("time") != other.types.get("time"):
        raise refusal(
            "{both} have different kinds of times, or only one has times; name their column with "
            "{time=}, or their unit with {time_format=}",
            both=f"{other.label} and {first.label}",
        )
    users = [str(part.query.columns.get("user")) for part in (first, other)]
    are_named = not any(map(str.isdecimal, users))
    if are_named and _names.is_basket(users[0]) != _names.is_basket(users[1]):
        raise refusal(
            "the user column is {differs}; name one that both files have with {user=}",
            differs=f"{users[0]!r} in {first.label}, but {users[1]!r} in {other.label}",
        )
