"""Refuses an allocation that would get the process killed."""

import ctypes
import os
import sys
from pathlib import Path

from ease_native._errors import Message, NotEnoughMemoryError
from ease_native._runtime import _cgroups

# Asking the system costs more than a small request does.
UNCHECKED_BYTES = 2**25


def available() -> float:
    """The bytes that this process can still take without swapping."""
    if sys.platform == "win32":
        status = (ctypes.c_uint64 * 8)(64)  # MEMORYSTATUSEX, which starts with its own size
        ctypes.windll.kernel32.GlobalMemoryStatusEx(status)
        return float(status[2])
    info = _cgroups.words(Path("/proc/meminfo"))
    if "MemAvailable:" in info:
        return min(1024 * int(info[info.index("MemAvailable:") + 1]), _cgroups.memory_headroom())
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")  # macOS frees on demand


def has_room(n_bytes: float) -> bool:
    return n_bytes <= UNCHECKED_BYTES or n_bytes <= available()


def require(n_bytes: float, task: str, remedy: str) -> None:
    """Raise an error that names the task and the remedy, unless this much memory is free."""
    if n_bytes > UNCHECKED_BYTES and n_bytes > (free := available()):
        raise NotEnoughMemoryError(
            Message(
                "{task} needs {needed}, but only {free} are available. {remedy}, or use a machine "
                "or container with more memory.",
                task=task,
                needed=_size(n_bytes),
                free=_size(free),
                remedy=remedy,
            ),
            needed_bytes=int(n_bytes),
            available_bytes=int(free),
        )


def _size(n_bytes: float) -> str:
    return f"{n_bytes:,.0f} bytes ({n_bytes / 1e9:,.1f} GB)"
