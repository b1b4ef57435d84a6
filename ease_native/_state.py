"""All that a fit learns, and its form as plain arrays. docs/file-format.md describes them."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from ease_native._ids import Labels
from ease_native._ranking import TieOrder
from ease_native._rows import Array, Rows
from ease_native._tables import Columns
from ease_native._weights import DenseWeights

FORMAT_VERSION = 1
MAPPED = ("precision",)


@dataclass(frozen=True)
class State:
    """Never changed once built: a model swaps it whole, so no thread sees half of a fit."""

    parameters: dict[str, Any]  # those that it was fitted with
    weights: DenseWeights
    items: Labels
    popularity: Array
    users: Labels | None = None
    histories: Rows | None = None
    columns: Columns = field(default_factory=Columns)

    @cached_property
    def order(self) -> TieOrder:
        return TieOrder.by_popularity(self.popularity)

    def __reduce__(self) -> tuple[Any, ...]:
        return State.from_arrays, (self.to_arrays(),)

    def to_arrays(self, include_users: bool = True) -> dict[str, Array]:
        assert self.weights.diagonal is not None
        about = {"parameters": self.parameters, "columns": self.columns._asdict()}
        arrays = {
            "format_version": np.array(FORMAT_VERSION, np.int64),
            "about": _to_json(about),
            "items": _from_labels(self.items),
            "popularity": self.popularity.astype(np.float64),
            "precision_diagonal": self.weights.diagonal,
            "precision": self.weights.matrix,
        }
        if include_users and self.users is not None and self.histories is not None:
            arrays["users"] = _from_labels(self.users)
            arrays["histories_indptr"] = self.histories.indptr
            arrays["histories_indices"] = self.histories.indices
            if self.histories.values is not None:
                arrays["histories_values"] = self.histories.values
        arrays["contents"] = _to_json(sorted(arrays))
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        """Checks every shape and index that a kernel will trust."""
        version = _get(arrays, "format_version", (), "i8")
        if not 1 <= version <= FORMAT_VERSION:
            raise ValueError(
                f"it has format version {version}, and this release reads up to {FORMAT_VERSION}; "
                "upgrade ease-native"
            )
        # No checksum covers the archive's directory, where damage can hide an optional array.
        for name in json.loads(_get(arrays, "contents", (-1,), "u1").tobytes()):
            if name not in arrays:
                raise ValueError(f"it has no array {name!r}")
        about = json.loads(_get(arrays, "about", (-1,), "u1").tobytes())
        items = _to_labels(arrays, "items")
        n = len(items)
        diagonal = _get(arrays, "precision_diagonal", (n,), "f8")
        if not n or not (diagonal > 0).all():
            raise ValueError("precision_diagonal is not positive")
        weights = DenseWeights(_get(arrays, "precision", (n, n), "f4", "f8"), diagonal)
        users = histories = None
        if "users" in arrays:
            users = _to_labels(arrays, "users")
            histories = _to_rows(arrays, "histories", len(users), n)
        popularity = _get(arrays, "popularity", (n,), "f8")
        columns = Columns(**about["columns"])
        return cls(about["parameters"], weights, items, popularity, users, histories, columns)


def _get(arrays: Mapping[str, Array], name: str, shape: tuple[int, ...], *dtypes: str) -> Array:
    """The named array, of one of these types and this shape, where -1 is any length."""
    if name not in arrays:
        raise ValueError(f"it has no array {name!r}")
    array = np.asarray(arrays[name])
    sides = zip(shape, array.shape, strict=False)
    fits = array.ndim == len(shape) and all(wanted in (-1, side) for wanted, side in sides)
    if not fits or array.dtype not in map(np.dtype, dtypes):
        raise ValueError(f"{name} has the wrong shape {array.shape} or type {array.dtype}")
    return array


def _to_rows(arrays: Mapping[str, Array], name: str, n_rows: int, n_columns: int) -> Rows:
    values = f"{name}_values"
    rows = Rows(
        _get(arrays, f"{name}_indptr", (n_rows + 1,), "i8"),
        _get(arrays, f"{name}_indices", (-1,), "i4"),
        _get(arrays, values, (-1,), "f8") if values in arrays else None,
        n_columns,
    )
    if not rows.is_canonical():
        raise ValueError(f"{name} has indices that are out of range or out of order")
    return rows


def _to_json(value: Any) -> Array:
    text = json.dumps(value, default=lambda scalar: scalar.item())
    return np.frombuffer(text.encode(), np.uint8)


def _from_labels(labels: Labels) -> Array:
    return _to_json(labels.ids.tolist()) if labels.kind is str else labels.ids


def _to_labels(arrays: Mapping[str, Array], name: str) -> Labels:
    ids = _get(arrays, name, (-1,), "u1", "i8", "u8")
    return Labels.given(json.loads(ids.tobytes()), name) if ids.dtype == np.uint8 else Labels(ids)
