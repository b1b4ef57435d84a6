"""All that a fit learns, and its form as plain arrays. docs/file-format.md describes them."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import numpy as np

from ease_native import _memory, _metadata
from ease_native._atomic import Origin
from ease_native._dataset import Dataset
from ease_native._dense import DenseWeights
from ease_native._factored import FactoredWeights
from ease_native._factors import Factors
from ease_native._ids import Labels
from ease_native._lazy import lazy
from ease_native._log import Log, Recency
from ease_native._metadata import Metadata
from ease_native._pruned import PrunedWeights
from ease_native._rows import Array, Rows
from ease_native._tables import Columns
from ease_native._weights import Scales, Weights

FORMAT_VERSION = 3
OLDEST_VERSION = 2
MAPPED = ("precision", "weights", "core")


@dataclass(frozen=True, kw_only=True)
class State(Dataset):
    """Never changed once built: a model swaps it whole, so no thread sees half of a fit."""

    parameters: dict[str, Any]  # those that it was fitted with
    weights: Weights
    metadata: Metadata = field(default_factory=dict)
    origin: Origin | None = None  # the file that it was loaded from; never saved or pickled

    @classmethod
    def of(
        cls, data: Dataset, parameters: dict[str, Any], weights: Weights, metadata: Metadata
    ) -> Self:
        parts = {part.name: getattr(data, part.name) for part in fields(Dataset)}
        return cls(**parts, parameters=parameters, weights=weights, metadata=metadata)

    @lazy
    def excludes_seen(self) -> bool:
        """Whether `recommend` leaves out a history's own items unless it is told otherwise."""
        return bool(self.metadata.get("serving", {}).get("exclude_seen", True))

    def __reduce__(self) -> tuple[Any, ...]:
        return State.from_arrays, (self.to_arrays(),)

    def without_users(self, n_threads: int) -> Self:
        weights = self.weights
        if isinstance(weights, FactoredWeights):
            _memory.require(
                weights.dtype.itemsize * weights.n_items**2,
                "Factored weights are made of the users' histories. Saving dense ones instead",
                "Save the result of prune",
            )
            weights = weights.densify(n_threads)
        return replace(self, weights=weights, users=None, histories=None, log=None, tags=None)

    def to_arrays(self) -> dict[str, Array]:
        assert self.weights.diagonal is not None
        about = {
            "parameters": {**self.parameters, "half_life": self.recency and self.recency.half_life},
            "columns": self.columns._asdict(),
            "recency": self.recency and self.recency._asdict(),
            "dated": self.log and self.log.dated,
            "numbered": self.numbered,
            "metadata": self.metadata,
        }
        arrays = {
            "format_version": np.array(FORMAT_VERSION, np.int64),
            "about": _to_json(about),
            "items": self.items.to_array(),
            "popularity": self.popularity.astype(np.float64),
            "precision_diagonal": self.weights.diagonal,
            **_from_weights(self.weights),
            **_present("scale", self.weights.scales._asdict()),
        }
        if self.users is not None and self.histories is not None:
            arrays["users"] = self.users.to_array()
            arrays |= _from_rows("histories", self.histories)
        if self.log is not None:
            arrays |= _present("log", self.log._asdict())
        if self.tags is not None:
            arrays |= _from_rows("tags", self.tags)
        if self.recency is not None and self.recent_popularity is not None:
            arrays["recent_popularity"] = self.recent_popularity
        if self.retired is not None:
            arrays["retired"] = self.retired
        arrays["contents"] = _to_json(sorted(arrays))
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        """Checks every shape and index that a kernel will trust."""
        version = _get(arrays, "format_version", (), "i8")
        if not OLDEST_VERSION <= version <= FORMAT_VERSION:
            remedy = "upgrade ease-native" if version > FORMAT_VERSION else "fit it again"
            raise ValueError(
                f"it has format version {version}, and this release reads {OLDEST_VERSION} to "
                f"{FORMAT_VERSION}; {remedy}"
            )
        # No checksum covers the archive's directory, where damage can hide an optional array.
        for name in json.loads(_get(arrays, "contents", (-1,), "u1").tobytes()):
            if name not in arrays:
                raise ValueError(f"it has no array {name!r}")
        about = json.loads(_get(arrays, "about", (-1,), "u1").tobytes())
        items = Labels.from_array(arrays["items"], "items")
        n = len(items)
        diagonal = _get(arrays, "precision_diagonal", (n,), "f8")
        if not n or not (diagonal > 0).all():
            raise ValueError("precision_diagonal is not positive")
        users = histories = log = tags = None
        if "users" in arrays:
            if not (items.ids[1:] > items.ids[:-1]).all():  # an update relies on it
                raise ValueError("its items are out of order")
            users = Labels.from_array(arrays["users"], "users")
            histories = _to_rows(arrays, "histories", len(users), n)
            if "log_times" in arrays:
                log = _to_log(arrays, (len(users), n), bool(about["dated"]))
        if "tags_indptr" in arrays:
            tags = _to_rows(arrays, "tags", len(arrays["tags_indptr"]) - 1, n)
        weights = _to_weights(arrays, diagonal, 0 if users is None else len(users))
        popularity = _get(arrays, "popularity", (n,), "f8")
        columns = Columns(
            **{
                role: tuple(name) if isinstance(name, list) else name
                for role, name in about["columns"].items()
            }
        )
        retired = _get(arrays, "retired", (-1,), "i4") if "retired" in arrays else None
        if retired is not None and not np.isin(retired, np.arange(n)).all():
            raise ValueError("retired has positions that are out of range")
        recency = Recency(**about["recency"]) if about["recency"] else None
        recent_popularity = _optional(arrays, "recent_popularity", n)
        if recency and log and histories and recent_popularity is None:  # version 2 lacks it
            shares = log.decayed(histories._replace(values=None), recency)
            recent_popularity = np.bincount(shares.indices, shares.values, n)
        return cls(
            numbered=bool(about["numbered"]),
            metadata=_metadata.checked(about.get("metadata", {})),
            recent_popularity=recent_popularity,
            retired=retired,
            parameters=about["parameters"],
            weights=weights,
            items=items,
            popularity=popularity,
            users=users,
            histories=histories,
            columns=columns,
            log=log,
            tags=tags,
            recency=recency,
        )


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


def _optional(arrays: Mapping[str, Array], name: str, length: int) -> Array | None:
    return _get(arrays, name, (length,), "f8") if name in arrays else None


def _present(prefix: str, parts: Mapping[str, Any]) -> dict[str, Array]:
    return {f"{prefix}_{name}": p for name, p in parts.items() if isinstance(p, np.ndarray)}


def _to_log(arrays: Mapping[str, Array], shape: tuple[int, int], dated: bool) -> Log:
    times = _get(arrays, "log_times", (-1,), "f8")
    users, items = (_get(arrays, f"log_{name}", times.shape, "i4") for name in ("users", "items"))
    if any(
        a.min(initial=0) < 0 or a.max(initial=0) >= n
        for a, n in zip((users, items), shape, strict=True)
    ):
        raise ValueError("the log has positions that are out of range")
    return Log(users, items, shape, _optional(arrays, "log_values", len(times)), times, dated)


def _from_weights(weights: Weights) -> dict[str, Array]:
    if isinstance(weights, DenseWeights):
        return {"precision" if weights.symmetric else "weights": weights.matrix}
    if isinstance(weights, PrunedWeights):
        return _from_rows("pruned", weights.rows, weights.dtype)
    assert isinstance(weights, FactoredWeights)
    factors = weights.factors
    return {
        **_from_rows("lower", factors.lower),
        "pivots": factors.pivots,
        "item_nodes": factors.item_nodes,
        **_present("user", {"nodes": factors.user_nodes, "weights": factors.user_weights}),
        "core": factors.core,
    }


def _to_weights(arrays: Mapping[str, Array], diagonal: Array, n_users: int) -> Weights:
    n = len(diagonal)
    if "weights" in arrays:
        return DenseWeights(_get(arrays, "weights", (n, n), "f4", "f8"), diagonal)
    if "pruned_indptr" in arrays:
        dtype = _get(arrays, "pruned_values", (-1,), "f4", "f8").dtype
        return PrunedWeights(_to_rows(arrays, "pruned", n, n), dtype, diagonal)
    scales = Scales._make(_optional(arrays, f"scale_{name}", n) for name in Scales._fields)
    if "core" not in arrays:
        return DenseWeights(_get(arrays, "precision", (n, n), "f4", "f8"), diagonal, scales, True)
    pivots, n_core = _get(arrays, "pivots", (-1,), "f8"), len(arrays["core"])
    core = _get(arrays, "core", (n_core, n_core), "f4", "f8")
    lower = _to_rows(arrays, "lower", len(pivots), len(pivots) + n_core)
    item_nodes = _get(arrays, "item_nodes", (n,), "i4")
    user_nodes = _get(arrays, "user_nodes", (max(n_users, len(arrays["user_nodes"])),), "i4")
    user_weights = _optional(arrays, "user_weights", len(user_nodes))
    nodes = np.concatenate([item_nodes, user_nodes[user_nodes != -1]])
    filled = lower.filled()
    if (
        not n_core
        or nodes.min() < 0
        or nodes.max() >= lower.n_columns
        or (lower.indices[lower.indptr[filled]] <= filled).any()
    ):
        raise ValueError("the factors have nodes that are out of range or out of order")
    factors = Factors(lower, pivots, core, item_nodes, user_nodes, user_weights)
    return FactoredWeights(factors, diagonal, scales)


def _from_rows(name: str, rows: Rows, dtype: Any = np.float64) -> dict[str, Array]:
    arrays = {f"{name}_indptr": rows.indptr, f"{name}_indices": rows.indices}
    if rows.values is not None:
        arrays[f"{name}_values"] = rows.values.astype(dtype, copy=False)
    return arrays


def _to_rows(arrays: Mapping[str, Array], name: str, n_rows: int, n_columns: int) -> Rows:
    values = None
    if f"{name}_values" in arrays:
        values = _get(arrays, f"{name}_values", (-1,), "f4", "f8").astype(np.float64, copy=False)
    indptr = _get(arrays, f"{name}_indptr", (n_rows + 1,), "i8")
    rows = Rows(indptr, _get(arrays, f"{name}_indices", (-1,), "i4"), values, n_columns)
    if not rows.is_canonical():
        raise ValueError(f"{name} has indices that are out of range or out of order")
    return rows


def _to_json(value: Any) -> Array:
    text = json.dumps(value, default=lambda scalar: scalar.item())
    return np.frombuffer(text.encode(), np.uint8)
