"""Finds the files that paths and patterns name, and takes their digests."""

import glob
import hashlib
import os
import re
import shutil
import sys
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from ease_native._runtime._lazy import lazy

# These formats keep replaced and deleted rows in old part files, and list the valid ones apart.
TABLE_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi"}


@dataclass
class InputFile:
    """One input, as regular files that can be read more than once."""

    label: str  # the path as it was given
    parts: list[str]  # the file itself, a pipe's copy, or the part files of a Parquet folder
    is_folder: bool = False

    @lazy
    def digests(self) -> list[str]:
        """The SHA-256 of each part in hexadecimal. A part's partition is data, so it counts too."""
        digests = []
        for part in self.parts:
            with open(part, "rb") as file:
                digest = hashlib.file_digest(file, "sha256")
            if partition := self.partition(part):
                digest.update(repr(partition).encode())
            digests.append(digest.hexdigest())
        return digests

    def partition(self, part: str) -> dict[str, str | None]:
        """The cells that subfolders such as day=1 stand for. Those above the input never do."""
        if not self.is_folder:
            return {}
        folders = Path(part).relative_to(os.path.realpath(self.label)).parent.parts
        return {
            unquote(name): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
            for name, value in (folder.split("=", 1) for folder in folders if "=" in folder)
        }


def fetch(path: str, folder: Path) -> InputFile:
    """Find an input's parts. What DuckDB could not open by name is copied into `folder`."""
    real = os.path.realpath(path)
    if path != "-" and os.path.isdir(real):
        if parts := list(_parts(real, set())):
            return InputFile(path, parts, is_folder=True)
        raise IsADirectoryError(f"{path} is a folder that holds no part files")
    # DuckDB takes only UTF-8, and takes a backslash in a pattern for a separator on any system.
    is_odd = re.search("[\ud800-\udfff]", real) or (os.sep == "/" and "\\" in real)
    if path != "-" and os.path.isfile(real) and not is_odd:
        return InputFile(path, [real])
    source = sys.stdin.fileno() if path == "-" else path
    copy = new_path(folder)
    with open(source, "rb", closefd=path != "-") as pipe, open(copy, "wb") as out:
        shutil.copyfileobj(pipe, out)
    return InputFile(path, [copy])


def new_path(folder: Path) -> str:
    """A name for a temporary copy. Only its owner may enter the folder."""
    return str(folder / uuid.uuid4().hex)


def _parts(folder: str, visited: set[str]) -> Iterator[str]:
    """The files in and below a folder, but for the markers and checksums that engines add."""
    visited.add(os.path.realpath(folder))
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.name in TABLE_LOGS:
            raise ValueError(
                f"{folder} is a {TABLE_LOGS[entry.name]} table, whose files may hold deleted rows; "
                "export the table as plain Parquet"
            )
        if entry.is_dir():
            is_hidden = entry.name.startswith(("_", ".")) and "=" not in entry.name
            if not is_hidden and os.path.realpath(entry) not in visited:
                yield from _parts(entry.path, visited)
        elif not entry.name.startswith(("_", ".")) and not entry.name.endswith("_$folder$"):
            yield entry.path


def expand(paths: Sequence[str | os.PathLike[str]]) -> list[str]:
    """The files and folders that these paths and patterns name, each once."""
    found: dict[str, str] = {}
    for path in (os.path.expanduser(os.fspath(path)) for path in paths):
        names = [path] if path == "-" or os.path.exists(path) else _matches(path)
        if not names:
            raise FileNotFoundError(f"there is no file {path}")
        found |= {os.path.realpath(name): name for name in names}
    if not found:
        raise ValueError("no file was named")
    return list(found.values())


def _matches(pattern: str) -> list[str]:
    """A folder that exists is meant as it is written, even if it is called "data [1]"."""
    path = Path(pattern)
    root = next((parent for parent in path.parents if os.path.isdir(parent)), Path())
    names = glob.glob(str(path.relative_to(root)), root_dir=root, recursive=True)
    files = (root / name for name in sorted(names))
    return [str(file) for file in files if file.is_file() and file.name != "_SUCCESS"]
