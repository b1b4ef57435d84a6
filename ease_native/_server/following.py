"""Follows a model file, and takes each replacement that is intact."""

import logging
import shutil
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Generic, TypeVar

from ease_native._server.answers import ServedModel

logger = logging.getLogger("uvicorn.error")  # uvicorn's logger for all but the access log

POLL_SECONDS = 0.25
# The files that the main process keeps for its workers, in a private folder.
SHARED_MODEL, REFUSAL_MARK = "model.npz", "refused"

Opened = TypeVar("Opened")


def _version(path: Path) -> tuple[int, ...] | None:
    """What changes when a file is replaced, rewritten or made readable, or its link is moved."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class Follower(Generic[Opened]):
    """Holds in `current` what `open_file` made of the latest version that it did not refuse.

    A request reads `current` once, so it is answered by one model from start to end.
    """

    def __init__(self, path: Path, open_file: Callable[[Path], Opened]) -> None:
        self._path, self._open_file, self._version = path, open_file, _version(path)
        self.current = open_file(path)
        self._previous: Opened | None = None
        self.swaps, self.refused = 0, False

    def check(self) -> None:
        # The old model is freed here, one look later, since that would stall its last request.
        self._previous = None
        version = _version(self._path)
        if version == self._version:
            return
        self._version = version
        try:
            opened = self._open_file(self._path)
        except Exception as error:  # whatever is wrong with the file, the old model serves on
            self.refused = True
            logger.error("The new file was refused, and the old model serves on: %s", error)
        else:
            self._previous, self.current = self.current, opened
            self.swaps, self.refused = self.swaps + 1, False
            logger.info("Took the new model from %s", self._path)

    @contextmanager
    def following(self) -> Iterator[None]:
        """Check the file in a thread for as long as the block runs."""
        stopped = threading.Event()

        def follow() -> None:
            while not stopped.wait(POLL_SECONDS):
                self.check()

        thread = threading.Thread(target=follow, name="model follower")
        thread.start()
        try:
            yield
        finally:
            stopped.set()
            thread.join()


def share(path: Path, folder: Path) -> None:
    """Put a verified copy of the model where the workers map it, or else leave them a mark.

    They do not map the file itself, because overwriting it, as `cp` does, would crash them.
    """
    copy = folder / "incoming.npz"
    try:
        shutil.copyfile(path, copy)
        ServedModel(copy, mmap=True)
        copy.replace(folder / SHARED_MODEL)
    except Exception as error:
        copy.unlink(missing_ok=True)
        (folder / REFUSAL_MARK).touch()
        raise ValueError(str(error).replace(str(copy), str(path))) from error
    (folder / REFUSAL_MARK).unlink(missing_ok=True)
