"""Locks files with `flock`, which leaves no lock file and ends with the process that holds it."""

import logging
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

if sys.platform != "win32":
    import fcntl

logger = logging.getLogger("ease_native.files")

SCRATCH_FOLDER = re.compile(r"ease-native-scratch-\w+")


def lock(descriptor: int, wait: bool = True) -> bool:
    """Whether the open file is now ours, as it always is where the system has no such locks."""
    if sys.platform != "win32":
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except OSError as error:
            return not isinstance(error, BlockingIOError)
    return True


def release(descriptor: int) -> None:
    """Unlock and close. Closing alone would leave the lock with a child that was forked."""
    if sys.platform != "win32":
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_UN)
    os.close(descriptor)


def is_at(descriptor: int, path: Path) -> bool:
    """Whether the path still leads to this open file."""
    try:
        return os.path.samestat(os.fstat(descriptor), path.stat())
    except FileNotFoundError:
        return False


def hold(path: Path, until: ExitStack) -> None:
    """Wait for the lock of whatever is at the path, if anything is."""
    while sys.platform != "win32":  # where an open file could not be replaced
        try:
            descriptor = os.open(path, os.O_RDONLY)
        except (FileNotFoundError, PermissionError):
            return
        with ExitStack() as attempt:
            attempt.callback(release, descriptor)
            if not lock(descriptor, wait=False):
                logger.info("Waiting for another process that is writing %s", path)
                lock(descriptor)
            if is_at(descriptor, path):  # or else the last holder replaced it
                until.enter_context(attempt.pop_all())
                return


def sweep(folder: Path, is_temporary: Callable[[str], object]) -> None:
    """Remove what killed processes left in a folder. A living process keeps its own locked."""
    with suppress(PermissionError):
        for path in [folder / name for name in os.listdir(folder) if is_temporary(name)]:
            with suppress(OSError), ExitStack() as stack:
                if sys.platform != "win32":  # where a file in use cannot be removed anyway
                    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
                    stack.callback(os.close, descriptor)
                    fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
                if path.is_dir():
                    shutil.rmtree(path)
                else:
                    path.unlink()


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A private temporary folder. If this process is killed, the next one removes it."""
    if sys.platform != "win32":  # where a folder in use cannot be told from an abandoned one
        sweep(Path(tempfile.gettempdir()), SCRATCH_FOLDER.fullmatch)
    while True:
        with (
            ExitStack() as locks,
            tempfile.TemporaryDirectory(prefix="ease-native-scratch-") as name,
        ):
            hold(Path(name), locks)
            if os.path.isdir(name):  # or else it was swept before it was locked
                yield Path(name)
                return
