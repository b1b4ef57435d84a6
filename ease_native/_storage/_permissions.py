"""Decides who may read a new file: those who could read the one before it, and all its inputs."""

import os
import stat
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

from ease_native._runtime._checks import warn

ACCESS_LIST = "system.posix_acl_access"


class Readers(NamedTuple):
    """Who may read a file besides its owner: everyone, or one group, or nobody."""

    everyone: bool
    group: int | None

    @classmethod
    def of(cls, file: Path | int) -> Self:
        status = os.stat(file)
        by_group = bool(status.st_mode & stat.S_IRGRP)
        everyone = by_group and bool(status.st_mode & stat.S_IROTH)
        # With an access list, the group's bits speak of the list's members and not of the group.
        return cls(everyone, status.st_gid if by_group and not _access_list(file) else None)


def _access_list(file: Path | int) -> bytes | None:
    if sys.platform == "linux":
        with suppress(OSError):
            return os.getxattr(file, ACCESS_LIST)
    return None


def first_mode(target: Path, inputs: Sequence[Readers]) -> int:
    """The mode to create the new file with. The umask narrows it, and `hand_over` settles it."""
    groups = {readers.group for readers in inputs if not readers.everyone}
    if target.exists() or None in groups or len(groups) > 1:
        return 0o600
    return 0o660 if groups else 0o666


def hand_over(descriptor: int, target: Path, inputs: Sequence[Readers]) -> None:
    """Give a new file the target's owner, group and mode, less what the inputs do not allow."""
    if sys.platform == "win32":  # where a new file gets its folder's access list
        return
    groups = {readers.group for readers in inputs if not readers.everyone}
    if target.exists():
        mode = _inherit(descriptor, target)
    else:
        mode = stat.S_IMODE(os.fstat(descriptor).st_mode)
        if len(groups) == 1 and (group := next(iter(groups))) is not None:
            with suppress(OSError):  # the group's bits are then cleared below
                os.fchown(descriptor, -1, group)
    if groups:
        is_same_group = groups == {os.fstat(descriptor).st_gid} and not _access_list(descriptor)
        mode &= ~stat.S_IRWXO if is_same_group else ~(stat.S_IRWXO | stat.S_IRWXG)
    # Some file systems, such as FAT, have one mode for all their files and refuse any other.
    with suppress(PermissionError):
        os.fchmod(descriptor, mode)


def _inherit(descriptor: int, target: Path) -> int:
    """Copy the target's owner, group and access list, and return the mode that goes with them."""
    old = target.stat()
    mode = stat.S_IMODE(old.st_mode)
    for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
        with suppress(OSError):  # what came of it is checked next
            os.fchown(descriptor, owner, group)
    new = os.fstat(descriptor)
    loses_group = new.st_gid != old.st_gid
    locks_out = loses_group if mode & stat.S_IRGRP else new.st_uid != old.st_uid
    if locks_out and not mode & stat.S_IROTH:
        raise PermissionError(
            f"cannot replace {target}: it belongs to {old.st_uid}:{old.st_gid}, who could not read "
            "a file of yours. Run this as its owner, or write to another file"
        )
    if sys.platform == "linux":
        if entries := _access_list(target):
            os.setxattr(descriptor, ACCESS_LIST, entries)
        elif _access_list(descriptor):  # which it got from its folder
            os.removexattr(descriptor, ACCESS_LIST)
    # Another group gets what everyone had, and no more.
    return mode & ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3 if loses_group else mode


def report_narrowing(descriptor: int, target: Path) -> None:
    """Warn if some of the target's readers cannot read the file that is about to replace it."""
    if sys.platform != "win32" and target.exists():
        old, new = (stat.S_IMODE(os.stat(file).st_mode) for file in (target, descriptor))
        if old & ~new & (stat.S_IRGRP | stat.S_IROTH):
            warn(
                f"{target} gets the mode {new:04o} in place of {old:04o}, because it is made from "
                "a file that fewer people may read. To share it again, use chmod"
            )
