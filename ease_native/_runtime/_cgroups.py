"""The limits that Linux containers put on this process."""

import math
from collections.abc import Iterator
from pathlib import Path

MEMBERSHIP = Path("/proc/self/cgroup")
MOUNT = Path("/sys/fs/cgroup")


def words(path: Path) -> list[str]:
    """The words of a kernel file; none where this system lacks it."""
    try:
        return path.read_text().split()
    except OSError:
        return []


def _folders(controller: str) -> Iterator[Path]:
    """This process's groups and their ancestors, whose limits all apply, in cgroup v1 and v2."""
    for line in words(MEMBERSHIP):
        controllers, _, group = line.partition(":")[2].partition(":")
        if not controllers or controller in controllers.split(","):
            path = Path(group.lstrip("/"))
            root = MOUNT / controller if controllers else MOUNT
            yield from (root / folder for folder in (path, *path.parents))


def cpu_quota() -> float:
    """How many cores' worth of time the process may use."""
    quota = math.inf
    for folder in _folders("cpu"):
        pair = words(folder / "cpu.max") or (
            words(folder / "cpu.cfs_quota_us") + words(folder / "cpu.cfs_period_us")
        )
        if len(pair) == 2 and pair[0].isdigit():
            quota = min(quota, int(pair[0]) / int(pair[1]))
    return quota


def memory_headroom() -> float:
    """The bytes left under the tightest limit. Cached files count as free: they get evicted."""
    headroom = math.inf
    for folder in _folders("memory"):
        for limit_file, usage_file, prefix in (
            ("memory.max", "memory.current", ""),
            ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
        ):
            pair = words(folder / limit_file) + words(folder / usage_file)
            if len(pair) == 2 and pair[0].isdigit():
                stat = words(folder / "memory.stat")
                sizes = dict(zip(stat[::2], map(int, stat[1::2]), strict=True))
                cached = sum(sizes.get(f"{prefix}{age}_file", 0) for age in ("active", "inactive"))
                headroom = min(headroom, int(pair[0]) - int(pair[1]) + cached)
    return max(headroom, 0)
