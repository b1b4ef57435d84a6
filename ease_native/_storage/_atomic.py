"""The one way to write a file: guarded, locked, whole or not at all, and leaving nothing behind."""

import glob
import os
import re
import stat
import sys
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import IO

from ease_native._storage import _locks, _permissions
from ease_native._storage._permissions import Readers

FilePath = str | os.PathLike[str]
Version = tuple[int, int, int, int] | None

DRAFT = re.compile(r"\.[0-9a-f]{32}(\.ease-native)?\.tmp")
# A model is a zip file whose first member has this name, which starts at byte 30.
MODEL_START = re.compile(rb"PK\x03\x04.{26}format_version\.npy", re.DOTALL)


def _version(path: Path) -> Version:
    """What changes when a file is replaced or written to. None stands for no file."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


class Origin:
    """The file that a model is about to be loaded from, as it is now.

    A save passes it to `replacing`, so that the copy is no more readable than this file, and so
    that the model cannot undo what another writer has put here since.
    """

    def __init__(self, path: FilePath) -> None:
        self.readers = Readers.of(Path(path))
        self.path = Path(path).resolve()
        self.version = _version(self.path)


@dataclass
class _Claim:
    """A target that `writing` holds."""

    version: Version
    inputs: list[Readers]
    locks: ExitStack


_claims: ContextVar[Mapping[Path, _Claim]] = ContextVar("claims", default=MappingProxyType({}))


@contextmanager
def writing(
    path: FilePath, *, inputs: Iterable[FilePath] = (), model: bool = True
) -> Iterator[None]:
    """Reserve a file for the `EASE.save` or `write_tables` that this thread calls in the block.

    Other writers of the file wait until the block ends, so a load, an edit and a save count as one
    step. Where there is nothing to lock, as before the file exists or on Windows, the save fails
    if another writer came first. Readers never wait.

    Parameters
    ----------
    path : path
        The file that the block writes.
    inputs : list of paths, patterns or folders
        What the file is made from, with "-" for standard input. The file may replace none of them,
        unless it is a model that replaces a model, and it is no more readable than any of them.
    model : bool
        Whether the block writes a model, and not a table. Neither may replace the other.

    Returns
    -------
    context manager

    Raises
    ------
    OSError
        At once, if the file cannot be written or would replace data.

    Examples
    --------
    >>> import tempfile
    >>> from ease_native import EASE
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     EASE().fit([[1, 1], [1, 0]]).save(path := f"{folder}/model.npz")
    ...     with writing(path):
    ...         EASE.load(path).forget(users=[0]).save(path)
    ...     EASE.load(path).popularity_.tolist()
    [1.0, 0.0]
    """
    target = _target_of(path)
    outer = _claims.get().get(target)
    with ExitStack() as locks:
        if outer is None:
            _locks.hold(target, locks)
        claim = outer or _Claim(_version(target), [], locks)
        files = list(_files_in([inputs] if isinstance(inputs, str | os.PathLike) else inputs))
        if any(_is_same(file, target) for file in files) and not (model and _is_model(target)):
            raise FileExistsError(f"the output {path} would replace an input; name another")
        _check_kind(target, model)
        # The target keeps its own readers, so it need not limit them.
        others = (file for file in files if not _is_same(file, target))
        claim.inputs += {Readers.of(file) for file in others}
        with _draft(target, claim.inputs):
            pass  # This finds a read-only folder or a foreign owner before the long part.
        token = _claims.set({**_claims.get(), target: claim})
        try:
            yield
        finally:
            _claims.reset(token)


@contextmanager
def replacing(
    path: FilePath, *, model: bool = True, origin: Origin | None = None
) -> Iterator[IO[bytes]]:
    """A file to write to, which takes the place of `path` if the block ends without an error."""
    target = _target_of(path)
    claim = _claims.get().get(target)
    inputs = list(claim.inputs) if claim else []
    # Those who have read the target, and rely on its being as they found it.
    witnesses: list[_Claim | Origin] = [claim] if claim else []
    if origin and origin.path == target:
        witnesses.append(origin)
    if origin and not (origin.path == target and target.exists()):
        inputs.append(origin.readers)
    _check_kind(target, model)
    with ExitStack() as locks, _draft(target, inputs) as (descriptor, name):
        with open(descriptor, "wb", closefd=False) as file:
            yield file
        os.fsync(descriptor)
        if claim is None:
            _locks.hold(target, locks)
        found = _version(target)
        if found and any(witness.version != found for witness in witnesses):
            raise FileExistsError(
                f"another writer has changed {path} meanwhile, and saving would undo that; start "
                "again from the file as it is now, or write to another file"
            )
        _permissions.report_narrowing(descriptor, target)
        _publish(descriptor, name, target, claim.locks if claim else locks)
        for witness in witnesses:
            witness.version = _version(target)


def _target_of(path: FilePath) -> Path:
    """The file that would be replaced, if it can be."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(
            f"cannot save to {path}: there is no folder {target.parent}; name a folder that exists"
        )
    if target.exists() and not target.is_file():
        raise OSError(f"cannot save to {path}: it is not a regular file")
    return target


def _files_in(inputs: Iterable[FilePath]) -> Iterator[Path | int]:
    """The regular files behind these paths, patterns and folders. Standard input is 0."""
    for name in (os.path.expanduser(given) for given in inputs):
        if name == "-":
            yield from [0] if stat.S_ISREG(os.fstat(0).st_mode) else []
            continue
        for path in map(Path, [name] if os.path.exists(name) else glob.glob(name, recursive=True)):
            yield from filter(Path.is_file, path.rglob("*") if path.is_dir() else [path])


def _is_same(file: Path | int, target: Path) -> bool:
    return target.exists() and os.path.samestat(os.stat(file), target.stat())


def _is_model(path: Path) -> bool:
    """Judged by the first bytes, so that a damaged model can be replaced by a sound one."""
    with suppress(OSError):
        if path.is_file():
            with open(path, "rb") as file:
                return bool(MODEL_START.match(file.read(64)))
    return False


def _check_kind(target: Path, model: bool) -> None:
    if target.exists() and target.stat().st_size and _is_model(target) != model:
        new, old = ("model", "not a model") if model else ("table", "a model")
        raise FileExistsError(
            f"the {new} would replace {target}, which is {old}; name another file, or delete it"
        )


@contextmanager
def _draft(target: Path, inputs: Sequence[Readers]) -> Iterator[tuple[int, Path]]:
    """An empty, locked file with its final permissions, and the hidden name that it has or gets."""
    folder = target.parent

    def is_draft(name: str) -> bool:
        # Earlier releases did not put our name in a draft's, so theirs are known by their content.
        found = DRAFT.fullmatch(name)
        return bool(found and (found[1] or _is_model(folder / name)))

    _locks.sweep(folder, is_draft)
    name = folder / f".{uuid.uuid4().hex}.ease-native.tmp"
    try:
        try:
            descriptor = _create(name, _permissions.first_mode(target, inputs))
        except OSError as error:
            raise type(error)(f"cannot write in {folder}: {error.strerror}") from error
        try:
            _permissions.hand_over(descriptor, target, inputs)
            yield descriptor, name
        finally:
            os.close(descriptor)
    finally:
        with suppress(OSError):
            name.unlink()


def _create(name: Path, mode: int) -> int:
    """Where it can, the file has no name yet, so that it ends with a process that is killed."""
    if hasattr(os, "O_TMPFILE") and os.path.isdir("/proc/self/fd"):
        with suppress(OSError):  # from a file system that has no such files
            descriptor = os.open(name.parent, os.O_TMPFILE | os.O_WRONLY, mode)
            _locks.lock(descriptor)
            return descriptor
    while True:
        flags = os.O_CREAT | os.O_EXCL | os.O_WRONLY | getattr(os, "O_BINARY", 0)
        descriptor = os.open(name, flags, mode)
        _locks.lock(descriptor)
        if _locks.is_at(descriptor, name):  # or else it was swept before it was locked
            return descriptor
        os.close(descriptor)


def _publish(descriptor: int, name: Path, target: Path, locks: ExitStack) -> None:
    """Move the draft into place. It stays locked for as long as `locks` is open."""
    if sys.platform == "win32":
        with open(os.devnull, "wb") as nothing:
            os.dup2(nothing.fileno(), descriptor)  # closes the draft, or it could not be renamed
    else:
        locks.callback(_locks.release, os.dup(descriptor))
        if not name.exists():
            # Any src_dir_fd makes Python call linkat, which alone follows the link in /proc.
            os.link(f"/proc/self/fd/{descriptor}", name, src_dir_fd=descriptor)
    try:
        os.replace(name, target)
    except PermissionError as error:
        remedy = "; close the programs that have it open or mapped" * (sys.platform == "win32")
        raise PermissionError(f"cannot replace {target}: {error.strerror}{remedy}") from error
