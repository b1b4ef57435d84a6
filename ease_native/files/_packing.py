"""Tells what a file is by its first bytes, and unpacks it with its checksums verified."""

import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import IO

import pyarrow as pa

BLOCK_BYTES = 2**18
# A packed file may grow to FREE_BYTES, plus MAX_GROWTH bytes for each packed byte read so far.
FREE_BYTES, MAX_GROWTH = 50_000_000, 200
MAX_XZ_MEMORY = 2**28  # four times what xz -9 needs

SIGNATURES = {
    "gzip": rb"\x1f\x8b",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
    "bz2": rb"BZh[1-9](1AY&SY|\x17rE8P\x90)",
    "xz": rb"\xfd7zXZ\x00",
    "zip": rb"PK(\x03\x04|\x05\x06)",
    "parquet": rb"PAR1[\x00\x15]",
    "xls": rb"\xd0\xcf\x11\xe0",
    "json": rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"[^"]*"\s*:',
}
PACKINGS = ("gzip", "zstd", "bz2", "xz", "zip")
PACKED_SUFFIXES = (".gz", ".gzip", ".zst", ".zstd", ".bz2", ".xz", ".zip")


def signature(path: str) -> str | None:
    """A key of SIGNATURES, or None for text."""
    with open(path, "rb") as file:
        start = file.read(1024)
    return next((kind for kind, mark in SIGNATURES.items() if re.match(mark, start)), None)


@contextmanager
def damage_explained(label: str) -> Iterator[None]:
    """Each library reports damage in its own way; zipfile's RuntimeError means a password."""
    try:
        yield
    except (
        EOFError,
        OSError,
        RuntimeError,
        UnicodeError,
        lzma.LZMAError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise ValueError(
            f"{label} is damaged, cut short, or packed in a way that is not supported "
            f"({str(error) or 'it ends early'}); copy or export it again"
        ) from error


def members(path: str, label: str) -> list[str]:
    """The names of the files in a zip archive."""
    with damage_explained(label), zipfile.ZipFile(path) as archive:
        return [name for name in archive.namelist() if not re.search(r"^__MACOSX|/$", name)]


def is_workbook(path: str, label: str) -> bool:
    """Every workbook but the old xls is a zip archive with a manifest."""
    mark, manifests = signature(path), {"[Content_Types].xml", "META-INF/manifest.xml"}
    return mark == "xls" or (mark == "zip" and not manifests.isdisjoint(members(path, label)))


def unpacked(path: str, packing: str, label: str) -> Iterator[bytes]:
    """The content in blocks, within the limit on growth. For a zip, that of all its files."""
    with open(path, "rb") as file, damage_explained(label):
        blocks: Iterable[bytes]
        if packing == "zip":
            blocks = _zip_blocks(file)
        elif packing == "xz":
            blocks = _xz_blocks(file)
        else:
            blocks = _blocks(pa.input_stream(file, packing))
        n_unpacked, size = 0, os.path.getsize(path)
        for block in blocks:
            n_unpacked += len(block)
            if n_unpacked > FREE_BYTES + MAX_GROWTH * min(size, file.tell()):
                raise ValueError(
                    f"{label} grows more than {MAX_GROWTH} times when it is unpacked, which is "
                    "the limit; if that is right, unpack it first"
                )
            yield block


def _blocks(stream: IO[bytes]) -> Iterator[bytes]:
    while block := stream.read(BLOCK_BYTES):
        yield block


def _zip_blocks(file: IO[bytes]) -> Iterator[bytes]:
    with zipfile.ZipFile(file) as archive:
        for member in archive.infolist():
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                # With the other methods, zipfile unpacks any amount before a limit can apply.
                raise NotImplementedError("a zip must use the usual method, deflate")
            if not member.filename.startswith("__MACOSX"):
                with archive.open(member) as stream:
                    yield from _blocks(stream)


def _xz_blocks(file: IO[bytes]) -> Iterator[bytes]:
    """lzma.open would take a damaged second stream for padding, and silently stop there."""
    stream = lzma.LZMADecompressor(memlimit=MAX_XZ_MEMORY)
    for packed in _blocks(file):
        while packed or not (stream.eof or stream.needs_input):
            if stream.eof:
                if not (packed := packed.lstrip(b"\0")):
                    break
                stream = lzma.LZMADecompressor(memlimit=MAX_XZ_MEMORY)
            yield stream.decompress(packed, BLOCK_BYTES)
            packed = stream.unused_data
    if not stream.eof:
        raise EOFError
