"""Unpacks and decodes an input, and hands it to the reader of its format."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from duckdb import DuckDBPyConnection

from ease_native.files import _delimited, _json, _lists, _packing, _parquet, _workbook
from ease_native.files._errors import MalformedError, refusal
from ease_native.files._inputs import InputFile, new_path
from ease_native.files._names import IDS
from ease_native.files._options import Options
from ease_native.files._sources import Source, Wanted

SUFFIXES = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".xlsb", ".ods"), "workbook"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "json"),
}
BLANK_LINE = re.compile(r"\n[ \t\xa0\x1a]+(?=\n|\Z)")


@dataclass
class Opener:
    """Opens each input as sources. An input's copies are deleted when its sources are used up."""

    database: DuckDBPyConnection
    folder: Path  # for temporary copies
    wanted: Wanted
    options: Options
    _copies: list[str] = field(default_factory=list)

    def open(self, file: InputFile) -> Iterator[Source]:
        """A workbook may give several sources. Any other input gives one."""
        label = file.label.encode(errors="backslashreplace").decode()
        path, kind = ("", "parquet") if file.is_folder else self._unpack(file.parts[0], label)
        # A list of ids, or a table of titles, is a table whatever the interactions' layout is.
        is_lists = self.options.layout not in (None, "table") and set(IDS) <= set(self.wanted)
        if is_lists and kind != "text":
            raise refusal("{label}: {layout=} is only for text files", label=label)
        if file.is_folder:
            yield _parquet.read_folder(self.database, file)
        elif kind == "parquet":
            yield _parquet.read(self.database, [path], [{}], label)
        elif kind == "workbook":
            yield from _workbook.read(self.database, path, label, self.wanted, self.options)
        elif is_lists:
            yield _lists.read(self._tidied(path, label), self._new_copy(), file, self.options)
        else:
            yield self._text(kind, path, label)
        while self._copies:
            os.remove(self._copies.pop())

    def _new_copy(self) -> str:
        self._copies.append(new_path(self.folder))
        return self._copies[-1]

    def _unpack(self, path: str, label: str) -> tuple[str, str]:
        """The unpacked file and its format. Its first bytes count for more than its name."""
        name, mark = Path(label.lower()), _packing.signature(path)
        if name.suffix in _packing.PACKED_SUFFIXES:
            if mark in (None, "json"):
                raise ValueError(
                    f"{label} is damaged, or not packed as its name says; copy it again, or take "
                    f"{name.suffix} off its name"
                )
            name = name.with_suffix("")
        if mark in _packing.PACKINGS and not _packing.is_workbook(path, label):
            if mark == "zip":
                if len(members := _packing.members(path, label)) != 1:
                    raise ValueError(f"{label} holds {len(members)} files; unpack it and name one")
                name = Path(members[0].lower())
            with open(copy := self._new_copy(), "wb") as out:
                out.writelines(_packing.unpacked(path, mark, label))
            path, mark = copy, _packing.signature(copy)
        if _packing.is_workbook(path, label):
            return path, "workbook"
        if mark in _packing.PACKINGS:
            raise ValueError(f"{label} is packed twice; unpack it first")
        if mark == "json" and name.suffix in (".csv", ".tsv"):
            mark = None
        return path, mark or SUFFIXES.get(name.suffix, "text")

    def _text(self, kind: str, path: str, label: str) -> Source:
        """Most files are read where they lie. A tidied copy is for those that DuckDB rejects."""

        def read(path: str) -> Source:
            if kind == "json":
                return _json.read(self.database, path, label)
            return _delimited.read(self.database, path, label, self.wanted, self.options)

        if self.options.encoding:
            return read(self._tidied(path, label))
        try:
            source = read(path)
        except UnicodeError as error:
            raise self._undecodable(label) from error
        except MalformedError:
            return read(self._tidied(path, label))
        source.tidy = lambda: read(self._tidied(path, label))
        return source

    def _tidied(self, path: str, label: str) -> str:
        """A copy in UTF-8, with one kind of line ending and nothing on its blank lines."""
        encoding, copy = self.options.encoding or "utf-8", self._new_copy()
        try:
            with (
                open(path, encoding=encoding) as file,
                open(copy, "w", encoding="utf-8", newline="") as out,
            ):
                while text := file.read(2**22) + file.readline(_delimited.MAX_LINE_BYTES):
                    if "\0" in text:
                        raise UnicodeError
                    out.write(BLANK_LINE.sub("\n", "\n" + text.removeprefix("\ufeff"))[1:])
        except LookupError:
            raise ValueError(f"there is no encoding {encoding!r}; try cp1252 or utf-16") from None
        except UnicodeError as error:
            raise self._undecodable(label) from error
        return copy

    def _undecodable(self, label: str) -> ValueError:
        template = (
            "{label} is not {name} text; name its encoding with {encoding=}, such as cp1252 or "
            "utf-16. If it is meant to be, it is damaged"
        )
        return refusal(template, label=label, name=self.options.encoding or "UTF-8")
