"""Users' and items' ids, and their positions in a model."""

import json
import re
import reprlib
from collections.abc import Iterable, Mapping
from decimal import Decimal
from numbers import Number
from typing import Any, Self
from uuid import UUID

import numpy as np
import scipy.sparse as sp

from ease_native import _native
from ease_native._errors import Message, UnknownIdError
from ease_native._runtime._lazy import lazy
from ease_native.typing import Array, Id

# Only this spelling stands for a UUID. It sorts as the UUIDs do, which updates rely on.
UUID_TEXT = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def has_row_numbers(series: Any) -> bool:
    """Whether a pandas Series has the index that pandas gives when none is asked for."""
    index = series.index
    return index.name is None and (getattr(index, "start", 1), getattr(index, "step", 0)) == (0, 1)


def could_map_ids(ids: Any) -> bool:
    """Whether this is a pandas Series that may hold a number for each id in its index."""
    if not hasattr(ids, "iloc") or ids.ndim != 1 or not len(ids) or has_row_numbers(ids):
        return False
    return ids.dtype.kind in "biuf" or isinstance(ids.iloc[0], Number)


def _is_cut_from_a_column(series: Any) -> bool:
    """Whether a Series has a column's name, and an index that cannot be taken for ids."""
    index = series.index
    positional = index.name is None and index.dtype.kind == "i"
    return not index.is_unique or (isinstance(series.name, str) and positional)


def as_list(ids: Any, name: str) -> list[Any]:
    """The elements of any flat collection: a sequence, a set, an array or a table's column."""
    if type(ids) is list:
        return ids
    if isinstance(ids, str | bytes) or not isinstance(ids, Iterable) or hasattr(ids, "columns"):
        shown = f"[{ids!r}]" if isinstance(ids, int | str | UUID | np.integer) else "[id, ...]"
        raise TypeError(f"{name} must be a list of ids, such as {shown}, not {type(ids).__name__}")
    if sp.issparse(ids):
        raise TypeError(f"{name} must be a list of ids, not a sparse row; stack them in one matrix")
    if isinstance(ids, Mapping):
        raise TypeError(
            f"{name} must be a list, but is a {type(ids).__name__}, whose values would be "
            "ignored; pass a list of the keys that you mean"
        )
    if could_map_ids(ids) and not _is_cut_from_a_column(ids):
        raise TypeError(
            f"{name} is a Series whose ids could be its values or its index; pass its tolist() "
            "or its index"
        )
    for method in ("to_pylist", "to_list", "tolist"):
        if hasattr(ids, method):
            return list(getattr(ids, method)())
    return list(ids)


def as_ids(ids: Any, name: str) -> list[Any] | Array:
    """Like `as_list`, except that an array of signed integers stays an array, in int64."""
    if type(ids) is np.ndarray and ids.ndim == 1 and ids.dtype.kind == "i":
        ready = ids.dtype == np.int64 and ids.flags.carray
        return ids if ready else ids.astype(np.int64, order="C")
    return as_list(ids, name)


def _plain(value: Any, name: str) -> Id | None:
    """Convert one id to exactly an int, a str or a UUID. A missing id becomes None."""
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int | np.integer) and not isinstance(value, bool | np.timedelta64):
        return int(value)
    if isinstance(value, UUID):
        return value if type(value) is UUID else UUID(int=value.int)
    if isinstance(value, bytes) and len(value) == 16:  # as Polars and MySQL hold a UUID
        return UUID(bytes=bytes(value))
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, Decimal) and value.is_nan():
        return None
    if isinstance(value, float | np.floating):
        if value != value:
            return None
        if float(value).is_integer():
            if abs(value) > 2 ** (np.finfo(type(value)).nmant + 1):
                raise ValueError(
                    f"{name} has the id {value}, a float so large that it has lost digits; "
                    "read the ids as integers or as text"
                )
            return int(value)
    if isinstance(value, Decimal) and value.is_finite() and value == int(value):
        return int(value)
    shown = value if isinstance(value, np.generic) else reprlib.repr(value)
    problem = (
        f"{name} has the id {shown} of type {type(value).__name__}, but ids must be "
        "whole numbers, text or UUIDs"
    )
    if isinstance(value, list):
        raise TypeError(Message("{problem}; lists of items go in {histories=}", problem=problem))
    raise TypeError(f"{problem}; convert them to text")


def _to_array(ids: list[Any], name: str) -> Array:
    """Put plain ids, which must all be of one type, into an array that holds them exactly."""
    kinds = set(map(type, ids))
    if len(kinds) > 1:
        examples = " and ".join(
            f"{kind.__name__} ({next(i for i in ids if type(i) is kind)!r})"
            for kind in (int, str, UUID)
            if kind in kinds
        )
        raise TypeError(f"{name} mixes ids of type {examples}; convert them all to text")
    if kinds & {str, UUID}:
        return np.array(ids, object)
    low, high = min(ids, default=0), max(ids, default=0)
    for dtype in (np.int64, np.uint64):
        if np.iinfo(dtype).min <= low and high <= np.iinfo(dtype).max:
            return np.array(ids, dtype)
    raise ValueError(f"{name} has ids from {low} to {high}, beyond 64 bits; convert them to text")


class Labels:
    """Distinct ids in a fixed order: all integers, all text or all UUIDs."""

    def __init__(self, ids: Array) -> None:
        ids.flags.writeable = False
        self.ids = ids
        self.kind: type = int if ids.dtype != object else type(ids[0]) if len(ids) else str
        self._signed = ids.dtype == np.int64

    @classmethod
    def numbered(cls, count: int) -> Self:
        """The ids 0 to count - 1, as a matrix has."""
        return cls(np.arange(count, dtype=np.int64))

    @classmethod
    def given(cls, ids: Any, name: str) -> Self:
        """Labels in the caller's order."""
        ids = as_list(ids, name)
        if set(map(type, ids)) - {int, str}:
            ids = [_plain(i, name) for i in ids]
        distinct = set(ids)
        if None in distinct or len(distinct) < len(ids):
            raise ValueError(f"{name} must not have missing or repeated ids")
        return cls(_to_array(ids, name))

    def to_array(self) -> Array:
        """The ids as plain numbers: integers, the bytes of JSON text, or 16 bytes per UUID."""
        if self.kind is UUID:
            return np.frombuffer(b"".join(i.bytes for i in self.ids), np.uint8).reshape(-1, 16)
        if self.kind is str:
            return np.frombuffer(json.dumps(self.ids.tolist()).encode(), np.uint8)
        return self.ids

    @classmethod
    def from_array(cls, array: Array, name: str) -> Self:
        """The labels that `to_array` gave this array. Any other array is a ValueError."""
        array = np.asarray(array)
        if array.ndim == 1 and array.dtype in (np.int64, np.uint64):
            return cls(array)
        if array.ndim == 1 and array.dtype == np.uint8:
            return cls.given(json.loads(array.tobytes()), name)
        if array.shape[1:] == (16,) and array.dtype == np.uint8:
            return cls.given([row.tobytes() for row in array], name)
        raise ValueError(f"{name} has the wrong shape {array.shape} or type {array.dtype}")

    @classmethod
    def sort(cls, distinct: Array, name: str) -> tuple[Self, Array]:
        """Sorted labels, and each given id's position in them: -1 for a missing one."""
        present = np.arange(len(distinct))
        if distinct.dtype.kind == "i":
            ids = distinct.astype(np.int64)
        else:
            values = distinct.tolist()
            if distinct.dtype.kind in "mM" or set(map(type, values)) - {int, str}:
                # tolist makes integers of nanoseconds and float64 of float32; iterating does not.
                values = [_plain(i, name) for i in distinct]
                present = np.flatnonzero([i is not None for i in values])
                values = [i for i in values if i is not None]
            ids = _to_array(values, name)
        if ids.dtype == object:  # Python sorts objects several times faster than NumPy does.
            keys = [i.int for i in ids] if type(ids[0]) is UUID else ids.tolist()
            order = np.array(sorted(range(len(ids)), key=keys.__getitem__), np.int64)
        else:
            order = np.argsort(ids)
        ids, is_new = ids[order], np.ones(len(ids), bool)
        is_new[1:] = ids[1:] != ids[:-1]  # 0.0 and -0.0 may have been told apart
        positions = np.full(len(distinct), -1, np.int32)
        positions[present[order]] = np.cumsum(is_new) - 1
        return cls(ids[is_new]), positions

    def __len__(self) -> int:
        return len(self.ids)

    def union(self, other: "Labels", name: str) -> "Labels":
        """These ids together with the other's, sorted. If it adds none, they stay as they are."""
        new = other.ids[self.find(other.ids, name) < 0]
        return self.sort(self.extended(new, name).ids, name)[0] if len(new) else self

    def extended(self, new: Array, name: str) -> "Labels":
        """These ids, followed by the new ones."""
        if not len(new):
            return self
        if new.dtype == object and len(self):  # UUIDs may come as text, or the other way round
            new = self.like(new, name)
        if new.dtype == self.ids.dtype:
            return Labels(np.concatenate([self.ids, new]))
        return Labels(_to_array(self.ids.tolist() + new.tolist(), name))

    def only(self, used: Array) -> tuple["Labels", Array]:
        """Keep the ids at these positions or in this mask, and give their new positions."""
        kept = np.zeros(len(self), bool)
        kept[used] = True
        return Labels(self.ids[kept]), np.cumsum(kept, dtype=np.int32) - 1

    @lazy
    def _index(self) -> dict[Id | None, int]:
        return dict(zip(self.ids.tolist(), range(len(self.ids)), strict=True))

    @lazy
    def _slots(self) -> Array | None:
        """A hash table of integer ids, or None if each id is its own position."""
        numbered = np.array_equal(self.ids, np.arange(len(self)))
        return None if numbered else _native.kernels.hash_slots(self.ids)

    def find(self, ids: Any, name: str) -> Array:
        """The int32 position of each id, or -1 for an unknown one."""
        if type(ids) is not list:
            ids = as_ids(ids, name) if self._signed else as_list(ids, name)
        if self._signed:
            positions = _native.kernels.look_up_numbers(ids, self.ids, self._slots)
        else:
            positions = _native.kernels.look_up(ids, self._index, self.kind)
        if positions is not None:
            return positions
        ids = [self._same_kind(_plain(i, name), name) for i in ids]
        return self.find(ids, name) if len(self) else np.full(len(ids), -1, np.int32)

    @lazy
    def _spells_uuids(self) -> bool:
        return self.kind is str and any(map(UUID_TEXT.fullmatch, self.ids))

    def _same_kind(self, value: Id | None, name: str) -> Id | None:
        """The id in the type of these ids. A UUID and its usual text are the same id."""
        if value is not None and type(value) is not self.kind and len(self):
            if isinstance(value, UUID) and self._spells_uuids:
                return str(value)
            if self.kind is UUID and isinstance(value, str) and UUID_TEXT.fullmatch(value):
                return UUID(value)
            raise TypeError(
                f"{name} has the id {value!r} of type {type(value).__name__}, but the ids it is "
                f"matched with are of type {self.kind.__name__}, such as {self.ids.item(0)!r}"
            )
        return value

    def like(self, ids: list[Any] | Array, name: str) -> Array:
        """Convert ids, whether they are known or not, to an array of the same type as these."""
        if isinstance(ids, np.ndarray) and ids.dtype != object and self.kind is int:
            return ids.copy()
        ids = as_list(ids, name)
        if set(map(type, ids)) != {self.kind}:
            ids = [self._same_kind(_plain(i, name), name) for i in ids]
        if None in ids:
            raise ValueError(f"{name} has a missing id; pass an empty history for a guest")
        return _to_array(ids, name) if ids else self.ids[:0]

    def require(self, ids: list[Any] | Array, name: str, remedy: str = "") -> Array:
        """Like `find`, except that an unknown id raises an error, which ends with `remedy`."""
        positions = self.find(ids, name)
        # A short list is searched more quickly than a short array.
        if -1 in (positions if len(positions) > 64 else positions.tolist()):
            unknown = [_plain(ids[i], name) for i in np.flatnonzero(positions < 0)]
            shown = ", ".join(map(repr, unknown[:5]))
            more = f" and {len(unknown) - 5:,} more" if len(unknown) > 5 else ""
            text = f"{name}: the model does not know {shown}{more}"
            raise UnknownIdError(
                Message("{text}{remedy}", text=text, remedy=remedy), ids=unknown, argument=name
            )
        return positions
