"""Opens a file as a relation that DuckDB reads strictly, with its columns as text."""

import glob
import io
import json
import lzma
import os
import re
import sys
import uuid
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from ease_native.files import _layout, _names
from ease_native.files._inputs import InputFile
from ease_native.files._layout import Cells
from ease_native.files._options import Options

SAMPLE_CHARS, SAMPLE_ROWS = 2**17, 1000
CODECS = {".gz": "gzip", ".zst": "zstd"}  # which DuckDB itself unpacks
PACKED = (*CODECS, ".bz2", ".xz", ".zip")


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


@dataclass
class Source:
    label: str
    sql: str  # a relation with the columns c0, c1, ...
    names: list[str]  # empty ones, without a header
    sample: Cells
    about: str
    delimiter: str = ""
    types: dict[int, str] = field(default_factory=dict)  # of the columns that are not text
    integers: frozenset[int] = frozenset()  # the columns that the file itself types so
    n_rows: float = 0  # an estimate, on the low side; 0 for what is in memory already
    tidy: Any = None  # makes the same source from a tidied copy

    @property
    def is_text(self) -> bool:
        return self.about not in ("JSON", "Parquet")


@dataclass
class Opener:
    database: Any
    folder: Path  # for temporary copies
    wanted: Mapping[str, Any]
    options: Options

    @property
    def sheets(self) -> Sequence[str]:
        return [self.options.sheet] if isinstance(self.options.sheet, str) else self.options.sheet

    def open(self, file: InputFile) -> Iterator[Source]:
        (path,), label = file.parts, file.label
        suffixes = Path(path.lower()).suffixes
        packing = suffixes.pop() if suffixes and suffixes[-1] in PACKED else ""
        kind = suffixes[-1] if suffixes else ""
        if packing == ".zip":
            kind = Path(_only_member(path).lower()).suffix
        if kind in (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods"):
            yield from self._workbook(path)
        elif kind in (".parquet", ".pq"):
            yield self._parquet(path)
        else:
            make = self._json if kind in (".jsonl", ".ndjson", ".json") else self._text
            direct = packing in ("", *CODECS) and os.path.isfile(path) and not self.options.encoding
            try:
                source = make(path if direct else self._tidied(path), label)
            except UnicodeError as error:
                raise self._undecodable(path) from error
            source.tidy = (lambda: make(self._tidied(path), label)) if direct else None
            yield source

    def _undecodable(self, path: str) -> ValueError:
        return ValueError(
            f"{path} is not {self.options.encoding or 'UTF-8'} text; name its encoding with "
            "encoding=, such as cp1252 or utf-16"
        )

    def _open_text(self, path: str, encoding: str | None) -> IO[str]:
        packing = Path(path.lower()).suffix
        stream: Any
        if packing == ".zip":
            with zipfile.ZipFile(path) as archive:
                stream = archive.open(_only_member(path))
        elif packing in PACKED:
            codec = (CODECS | {".bz2": "bz2"}).get(packing)
            stream = pa.input_stream(path, codec) if codec else lzma.open(path)  # noqa: SIM115
        else:
            stream = open(sys.stdin.fileno() if path == "-" else path, "rb")  # noqa: SIM115
        try:
            return io.TextIOWrapper(stream, encoding or "utf-8-sig")
        except LookupError:
            stream.close()
            raise ValueError(f"there is no encoding {encoding!r}; try cp1252 or utf-16") from None

    def _tidied(self, path: str) -> str:
        """A copy in UTF-8, with one kind of line ending and nothing on its blank lines."""
        copy = self.folder / uuid.uuid4().hex
        with (
            self._open_text(path, self.options.encoding) as file,
            open(copy, "w", encoding="utf-8", newline="") as out,
        ):
            try:
                while text := file.read(2**22) + file.readline():
                    out.write(
                        re.sub(
                            r"\n[ \t\xa0\x1a]+(?=\n|\Z)", "\n", "\n" + text.removeprefix("\ufeff")
                        )[1:]
                    )
            except UnicodeError as error:
                raise self._undecodable(path) from error
        return str(copy)

    def _text(self, path: str, label: str) -> Source:
        with self._open_text(path, None) as file:
            text = file.read(SAMPLE_CHARS)
            text, is_whole = text + file.readline(SAMPLE_CHARS), not file.read(1)
        if "\0" in text:
            raise UnicodeError
        delimiter, quoted, rows = _layout.dialect(
            text, self.options.delimiter, len(self.wanted) == 1
        )
        rows = rows if is_whole or len(rows) == 1 else rows[:-1]  # a quoted cell may have been cut
        skip, names, sample, about = self._table(rows, label)
        quote = literal('"' * quoted)
        sql = (
            f"read_csv({_path(path)}, auto_detect=false, header=false, skip={skip}, "
            f"delim={literal(delimiter)}, quote={quote}, escape={quote}, comment='', "
            f"strict_mode=true, hive_partitioning=false, compression={_packing(path)}, "
            f"columns={_as_text(f'c{at}' for at in range(len(names)))})"
        )
        if quoted and delimiter not in ",;":
            # Where quotes are rare, a stray one can open a cell that another closes rows later.
            cells = ", ".join(f"c{at}" for at in range(len(names)))
            swallowed = literal(f"\\n.*{re.escape(delimiter)}|{re.escape(delimiter)}.*\\n")
            sql = (
                f"(FROM {sql} WHERE CASE WHEN regexp_matches(concat_ws('', {cells}), {swallowed}) "
                "THEN error('a cell runs from one stray quote to another, across rows') "
                "ELSE true END)"
            )
        about, n_rows = f"delimiter {delimiter!r}, {about}", _n_rows(path, text, len(rows))
        return Source(label, sql, names, sample, about, delimiter, n_rows=n_rows)

    def _table(self, rows: Cells, label: str) -> tuple[int, list[str], Cells, str]:
        """The rows to skip, the names, the first rows of data, and a description."""
        top, named = _layout.header(rows, self.wanted, self.options.header, label)
        if top == len(rows) and len(self.wanted) > 1:  # an empty list of ids means just that
            raise ValueError(f"{label} is empty, or has no row with two cells")
        width = _layout.usual_width(rows[top + named :] or rows[top:])[0]
        names = [name.strip() for name in rows[top]] if named else [""] * width
        if any(names[width:]) or not any(map(any, rows[top + named :])):
            width = len(names)
        elif len(names) < width and any(
            any(r[len(names) :]) for r in rows[top + 1 :] if len(r) == width
        ):
            raise ValueError(
                f"{label}: the header has {len(names)} names, but the rows have {width} cells"
            )
        names = (names + [""] * width)[:width]
        sample = [
            [cell.strip() for cell in row[:width]]
            for row in rows[top + named :]
            if len(row) >= width
        ]
        sample = [row for row in sample if row != names]
        about = f"header in row {top + 1}" if named else "no header"
        if title := [" ".join(row).strip() for row in rows[:top] if any(map(str.strip, row))]:
            about += f", skipped above it: {', '.join(repr(line[:40]) for line in title)}"
        return top + named, names, sample, about

    def _json(self, path: str, label: str) -> Source:
        with self._open_text(path, None) as file:
            if "\0" in file.read(SAMPLE_CHARS):
                raise UnicodeError
        options = (
            f"{_path(path)}, format='auto', hive_partitioning=false, compression={_packing(path)}"
        )
        first = self.database.sql(
            f"FROM read_json_objects({options}) LIMIT {SAMPLE_ROWS}"
        ).fetchall()
        records = [json.loads(text) for (text,) in first]
        if not records or not all(isinstance(record, dict) for record in records):
            raise ValueError(f"{label} must hold JSON objects, one for each interaction")
        names = list(dict.fromkeys(key for record in records for key in record))
        values = [[record.get(name) for name in names] for record in records]
        kinds = [set(map(type, column)) - {type(None)} for column in zip(*values, strict=True)]
        aliases = ", ".join(f"c{at}" for at in range(len(names)))
        return Source(
            label,
            f"read_json({options}, records=true, columns={_as_text(names)}) t({aliases})",
            [name.strip() for name in names],
            [["" if value is None else str(value).strip() for value in row] for row in values],
            "JSON",
            ",",
            {at: "NESTED" for at, kind in enumerate(kinds) if kind & {list, dict}},
            frozenset(at for at, kind in enumerate(kinds) if kind and kind <= {int, float}),
            _n_rows(path, "".join(text for (text,) in first), len(first)),
        )

    def _parquet(self, path: str) -> Source:
        relation = self.database.sql(f"FROM read_parquet({_path(path)})")
        aliases = ", ".join(f"c{at}" for at in range(len(relation.columns)))
        sql = f"read_parquet({_path(path)}) t({aliases})"
        first = f"SELECT coalesce(trim(COLUMNS(*)::VARCHAR), '') FROM {sql} LIMIT {SAMPLE_ROWS}"
        sample = list(map(list, self.database.sql(first).fetchall()))
        types = {
            at: "NESTED" if t.id in ("list", "struct", "map", "array") else str(t)
            for at, t in enumerate(relation.types)
            if str(t) != "VARCHAR"
        }
        integers = frozenset(
            at for at, t in types.items() if re.search("INT$|INTEGER|DOUBLE|FLOAT|DECIMAL", t)
        )
        n_rows = self.database.sql(f"SELECT count(*) FROM {sql}").fetchall()[0][0]
        return Source(path, sql, relation.columns, sample, "Parquet", ",", types, integers, n_rows)

    def _workbook(self, path: str) -> Iterator[Source]:
        """The sheets that were named, or else the only one that has the columns."""
        import fastexcel

        try:
            book = fastexcel.read_excel(path)
            for name in set(self.sheets) - set(book.sheet_names):
                raise ValueError(f"{path} has no sheet {name!r}; it has {book.sheet_names}")
            fitting, errors = [], []
            for name in self.sheets or book.sheet_names:
                try:
                    cells = book.load_sheet(name, header_row=None, dtypes="string", eager=True)
                    fitting.append(self._sheet(cells, f"{path}, sheet {name!r}"))
                except ValueError as error:
                    errors.append(error)
        except fastexcel.FastExcelError as error:
            raise ValueError(
                f"{path} cannot be read as a workbook: {str(error).splitlines()[0]}"
            ) from error
        if errors and (self.sheets or not fitting):
            raise errors[0]
        if not self.sheets:
            fitting = [source for source in fitting if any(source.names)] or fitting
        if len(fitting) > 1 and not self.sheets:
            raise ValueError(f"{path} has several sheets, {book.sheet_names}; choose with sheet=")
        yield from fitting

    def _sheet(self, cells: Any, label: str) -> Source:
        columns = [column[:SAMPLE_ROWS].to_pylist() for column in cells.columns]
        rows = [[cell or "" for cell in row] for row in zip(*columns, strict=True)]
        skip, names, sample, about = self._table(rows, label)
        if not sample:
            raise ValueError(f"{label} has no rows")
        for role, wanted in self.wanted.items() if any(names) else ():
            _names.find(names, role, wanted, label)
        table = pa.table(cells.columns, [f"c{at}" for at in range(len(columns))])[skip:]
        self.database.register(sql := f"sheet_{uuid.uuid4().hex}", table)
        return Source(label, sql, names, sample, about, ",")


def _only_member(path: str) -> str:
    with zipfile.ZipFile(path) as archive:
        members = [name for name in archive.namelist() if not re.search(r"^__MACOSX|/$", name)]
    if len(members) != 1:
        raise ValueError(f"{path} holds {len(members)} files; unpack it and name one")
    return members[0]


def _n_rows(path: str, start: str, rows_in_start: int) -> float:
    unpacked = os.path.getsize(path) * (2 if path.lower().endswith(PACKED) else 1)
    return unpacked * rows_in_start / max(1, len(start.encode()))


def _path(path: str) -> str:
    """Absolute, and with no pattern in it, so that DuckDB takes it for just this local file."""
    return literal(glob.escape(os.path.abspath(path)))


def _packing(path: str) -> str:
    return literal(CODECS.get(Path(path.lower()).suffix, "uncompressed"))


def _as_text(names: Any) -> str:
    return "{" + ", ".join(f"{literal(name)}: 'VARCHAR'" for name in names) + "}"
