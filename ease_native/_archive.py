"""An uncompressed .npz whose arrays are aligned, so that they can be served in place."""

import math
import os
import struct
import zipfile
import zlib
from collections.abc import Collection, Mapping
from typing import IO, Any

import numpy as np

from ease_native import _atomic, _memory
from ease_native._progress import Progress, spans
from ease_native._rows import Array

ALIGNMENT = 64
CHUNK_BYTES = 2**19  # still in the cache for its checksum
LOCAL_HEADER_BYTES = 30
ZIP64_FIELD_BYTES = 20
PADDING_FIELD = 0xD935  # the id that zipalign uses


def _bytes_of(array: Array) -> memoryview:
    return array.reshape(-1).view(np.uint8).data


def write(path: str | os.PathLike[str], arrays: Mapping[str, Array]) -> None:
    """Replace the file at `path` whole, or leave it as it was."""
    with _atomic.replacing(path) as file:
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


def read(path: str | os.PathLike[str], mapped: Collection[str]) -> dict[str, Array]:
    """Every array, checked against its checksum, except that those in `mapped` are not read."""
    with open(path, "rb") as file, zipfile.ZipFile(file) as archive:
        members = {info.filename.removesuffix(".npy"): info for info in archive.infolist()}
        total = sum(info.file_size for name, info in members.items() if name not in mapped)
        _memory.require(total, f"Loading {path}", "Pass mmap=True")
        arrays = {}
        with Progress("Loading", total) as progress:
            for name, info in members.items():
                if info.header_offset < 0 or info.compress_type != zipfile.ZIP_STORED:
                    raise ValueError(f"{info.filename} is misplaced or compressed")
                with archive.open(info) as member:
                    shape, dtype = _read_header(member, info)
                    header_bytes = member.tell()
                start = _start_of(file, info)
                if name in mapped and all(shape):
                    arrays[name] = _map(file, info, start + header_bytes, shape, dtype)
                    continue
                # zipfile would copy each chunk twice more.
                file.seek(start)
                checksum, arrays[name] = zlib.crc32(file.read(header_bytes)), np.empty(shape, dtype)
                data = _bytes_of(arrays[name])
                for chunk in spans(len(data), CHUNK_BYTES):
                    if file.readinto(data[chunk]) < chunk.stop - chunk.start:
                        raise EOFError(f"{info.filename} is cut short")
                    checksum = zlib.crc32(data[chunk], checksum)
                    progress.advance(chunk.stop - chunk.start)
                if checksum != info.CRC:
                    raise ValueError(f"{info.filename} does not match its CRC")
        return arrays


def _read_header(member: IO[bytes], info: zipfile.ZipInfo) -> tuple[tuple[int, ...], Any]:
    np.lib.format.read_magic(member)
    shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(member)
    size = member.tell() + math.prod(shape) * dtype.itemsize
    if fortran_order or dtype.kind not in "iuf" or size != info.file_size:
        raise ValueError(f"{info.filename} is not a whole array of numbers")
    return shape, dtype


def _start_of(file: IO[bytes], info: zipfile.ZipInfo) -> int:
    file.seek(info.header_offset + LOCAL_HEADER_BYTES - 4)
    name_and_extra: int = sum(struct.unpack("<HH", file.read(4)))
    return file.tell() + name_and_extra


def _map(
    file: IO[bytes], info: zipfile.ZipInfo, offset: int, shape: tuple[int, ...], dtype: Any
) -> Array:
    if offset % ALIGNMENT:
        raise ValueError(f"{info.filename} was repacked and cannot be mapped; pass mmap=False")
    return np.asarray(np.memmap(file, dtype, "r", offset, shape))
