"""An uncompressed .npz whose arrays are aligned, so that they can be served in place."""

import math
import os
import re
import struct
import zipfile
import zlib
from collections.abc import Collection, Mapping
from io import BufferedReader
from typing import IO, Any

import numpy as np

from ease_native._runtime import _memory
from ease_native._runtime._progress import Progress
from ease_native._runtime._steps import Report, spans
from ease_native._storage import _atomic
from ease_native.typing import Array

ALIGNMENT = 64
CHUNK_BYTES = 2**19  # still in the cache for its checksum
LOCAL_HEADER_BYTES = 30
ZIP64_FIELD_BYTES = 20
PADDING_FIELD = 0xD935  # the id that zipalign uses
# NumPy's own parser evaluates a header as Python, and fails in many ways on a damaged one.
ARRAY_HEADER = re.compile(
    rb"\x93NUMPY\x01\x00(?s:..)\{'descr': '(\|[iu]1|[<>][iuf][248])', 'fortran_order': False, "
    rb"'shape': \(([\d, ]*)\), \} *\n"
)
MAX_HEADER_BYTES = 256


def _bytes_of(array: Array) -> memoryview:
    return array.reshape(-1).view(np.uint8).data


def write(
    path: str | os.PathLike[str], arrays: Mapping[str, Array], origin: _atomic.Origin | None = None
) -> None:
    """Replace the file at `path` whole, or leave it as it was."""
    with _atomic.replacing(path, origin=origin) as file:
        _write_members(file, arrays)


def _write_members(file: IO[bytes], arrays: Mapping[str, Array]) -> None:
    total = sum(array.nbytes for array in arrays.values())
    with zipfile.ZipFile(file, "w") as archive, Progress("Saving", total) as progress:
        for name, array in arrays.items():
            info = zipfile.ZipInfo(f"{name}.npy")
            # NumPy pads its own header to 64 bytes, so only the member's start needs aligning.
            start = file.tell() + LOCAL_HEADER_BYTES + len(info.filename) + ZIP64_FIELD_BYTES + 4
            padding = -start % ALIGNMENT
            info.extra = struct.pack("<HH", PADDING_FIELD, padding) + bytes(padding)
            with archive.open(info, "w", force_zip64=True) as member:
                header = np.lib.format.header_data_from_array_1_0(array)
                np.lib.format.write_array_header_1_0(member, header)
                data = _bytes_of(array)
                for chunk in spans(len(data), CHUNK_BYTES):
                    progress.advance(member.write(data[chunk]))


def read(
    path: str | os.PathLike[str], mapped: Collection[str], verify: bool = True
) -> dict[str, Array]:
    """Every array by name. Those in `mapped` stay in the file. Any damage is a ValueError.

    All are checked against their checksums, except the mapped ones if `verify` is false.
    """
    with open(path, "rb") as file:
        members = _members(file)
        held = sum(info.file_size for name, info in members.items() if name not in mapped)
        _memory.require(held, f"Loading {path}", "Pass mmap=True")
        with Progress("Loading", sum(info.file_size for info in members.values())) as progress:
            return {
                name: _read_array(file, info, name in mapped, verify, progress.advance)
                for name, info in members.items()
            }


def _members(file: IO[bytes]) -> dict[str, zipfile.ZipInfo]:
    try:
        with zipfile.ZipFile(file) as archive:
            members = archive.infolist()
    except (zipfile.BadZipFile, NotImplementedError) as error:
        raise ValueError(error) from error
    size = file.seek(0, os.SEEK_END)
    for info in members:
        if info.compress_type != zipfile.ZIP_STORED:
            raise ValueError(f"{info.filename} is compressed")
        if not 0 <= info.header_offset <= size - LOCAL_HEADER_BYTES - info.file_size:
            raise ValueError(f"{info.filename} lies outside the file")
    if sum(info.file_size for info in members) > size:
        raise ValueError("its arrays overlap")
    return {info.filename.removesuffix(".npy"): info for info in members}


def _read_array(
    file: BufferedReader, info: zipfile.ZipInfo, is_mapped: bool, verify: bool, report: Report
) -> Array:
    """Straight from the file, since zipfile would copy each chunk twice more."""
    header, shape, dtype = _read_header(file, info)
    start, n_bytes = file.tell(), info.file_size - len(header)
    is_mapped = is_mapped and n_bytes > 0
    if is_mapped and start % ALIGNMENT:
        raise ValueError(f"{info.filename} was repacked and cannot be mapped; pass mmap=False")
    # A mapped array passes through one small buffer, for its checksum alone.
    array = np.empty(CHUNK_BYTES, np.uint8) if is_mapped else np.empty(shape, dtype)
    if verify or not is_mapped:
        checksum, data = zlib.crc32(header), _bytes_of(array)
        for span in spans(n_bytes, CHUNK_BYTES):
            chunk = data[: span.stop - span.start] if is_mapped else data[span]
            if file.readinto(chunk) < len(chunk):
                raise ValueError(f"{info.filename} is cut short")
            checksum = zlib.crc32(chunk, checksum)
            report(len(chunk))
        if checksum != info.CRC:
            raise ValueError(f"{info.filename} does not match its checksum")
    return np.asarray(np.memmap(file, dtype, "r", start, shape)) if is_mapped else array


def _read_header(
    file: IO[bytes], info: zipfile.ZipInfo
) -> tuple[bytes, tuple[int, ...], np.dtype[Any]]:
    """A member's header, shape and type. The file is left at the start of its data."""
    file.seek(info.header_offset + LOCAL_HEADER_BYTES - 4)
    name_and_extra = sum(struct.unpack("<HH", file.read(4)))
    start = file.seek(name_and_extra, os.SEEK_CUR)
    if found := ARRAY_HEADER.match(file.read(MAX_HEADER_BYTES)):
        dtype, shape = np.dtype(found[1].decode()), tuple(map(int, re.findall(rb"\d+", found[2])))
        if found.end() + math.prod(shape) * dtype.itemsize == info.file_size:
            file.seek(start + found.end())
            return found[0], shape, dtype
    raise ValueError(f"{info.filename} is not a whole array of numbers")
