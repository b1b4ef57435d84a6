"""Finds the files that paths and patterns name, and takes their digests."""

import glob
import hashlib
import os
import shutil
import sys
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ease_native._lazy import lazy


@dataclass
class InputFile:
    """One input, as regular files that can be read more than once."""

    label: str  # the path as it was given
    parts: list[str]  # the file itself, a pipe's copy, or the part files of a Parquet folder

    @lazy
    def digests(self) -> list[str]:
        """The SHA-256 of each part's bytes, in hexadecimal, as `sha256sum` prints it."""
        digests = []
        for part in self.parts:
            with open(part, "rb") as file:
                digests.append(hashlib.file_digest(file, "sha256").hexdigest())
        return digests


def fetch(path: str, folder: Path) -> InputFile:
    """Standard input and pipes can be read only once, so they are copied into `folder`."""
    if path != "-" and os.path.isfile(path):
        return InputFile(path, [path])
    copy = folder / f"{uuid.uuid4().hex}{''.join(Path(path).suffixes)}"
    source = sys.stdin.fileno() if path == "-" else path
    with open(source, "rb", closefd=path != "-") as pipe, open(copy, "wb") as out:
        shutil.copyfileobj(pipe, out)
    return InputFile(path, [str(copy)])


def expand(paths: Sequence[str | os.PathLike[str]]) -> list[str]:
    """The files that these paths and patterns name, each once."""
    found: dict[str, str] = {}
    for path in (os.path.expanduser(os.fspath(path)) for path in paths):
        if os.path.isdir(path):
            raise IsADirectoryError(f"{path} is a folder; name its files, as in {path}/*.csv")
        exists = path == "-" or os.path.exists(path)
        names = (
            [path] if exists else sorted(filter(os.path.isfile, glob.glob(path, recursive=True)))
        )
        if not names:
            raise FileNotFoundError(f"there is no file {path}")
        found |= {os.path.realpath(name): name for name in names}
    if not found:
        raise ValueError("no file was named")
    return list(found.values())
