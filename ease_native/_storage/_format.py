"""A fit as named arrays, and back. docs/file-format.md describes every array."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ease_native._data import _times
from ease_native._data._dataset import Dataset
from ease_native._data._events import Events, Recency
from ease_native._data._ids import Labels
from ease_native._data._stored import StoredArrays, json_array, named_arrays, row_arrays
from ease_native._data._tables import Columns
from ease_native._data._trend import Trend
from ease_native._storage import _metadata
from ease_native._storage._metadata import Metadata
from ease_native._weights._base import Weights
from ease_native._weights._dense import DenseWeights
from ease_native._weights._factored import FactoredWeights
from ease_native._weights._paired import PairedWeights
from ease_native._weights._pruned import PrunedWeights
from ease_native._weights._scales import Scales
from ease_native.typing import Array

VERSION = 3
OLDEST_VERSION = 2
FORMS: tuple[type[Weights], ...] = (DenseWeights, FactoredWeights, PrunedWeights, PairedWeights)
KINDS = ("EASE", "SequentialEASE", "HigherOrderEASE")
MAPPED_ARRAYS = tuple(name for form in FORMS for name in form.mapped_arrays)


def to_arrays(
    data: Dataset, parameters: dict[str, Any], weights: Weights, metadata: Metadata, kind: str
) -> dict[str, Array]:
    """The version comes first, since that name tells a model's file from any other."""
    assert weights.diagonal is not None
    if "half_life" in parameters:
        parameters = {**parameters, "half_life": data.recency and data.recency.half_life}
    for name in ("trend_half_life", "trend_window"):
        if parameters.get(name) is not None:  # JSON holds no timedelta
            parameters = {**parameters, name: _times.duration(parameters[name], True, name)}
    about = {
        "model": kind,
        "parameters": parameters,
        "columns": data.columns._asdict(),
        "recency": data.recency and data.recency._asdict(),
        "dated": data.events and data.events.dated,
        "numbered": data.numbered,
        "metadata": metadata,
    }
    arrays = {
        "format_version": np.array(VERSION, np.int64),
        "about": json_array(about),
        "items": data.items.to_array(),
        "popularity": data.popularity.astype(np.float64),
        "precision_diagonal": weights.diagonal,
        **weights.to_arrays(),
        **named_arrays("scale", **weights.scales._asdict()),
    }
    if data.users is not None and data.histories is not None:
        arrays["users"] = data.users.to_array()
        arrays |= row_arrays("histories", data.histories)
    if data.events is not None:
        arrays |= named_arrays("log", **data.events._asdict())
    if data.tags is not None:
        arrays |= row_arrays("tags", data.tags)
    if data.recency is not None and data.recent_popularity is not None:
        arrays["recent_popularity"] = data.recent_popularity
    if data.trend is not None:
        trend = data.trend
        arrays |= named_arrays(
            "trend", factors=trend.factors, offsets=trend.offsets, buyers=trend.buyers
        )
    if data.retired is not None:
        arrays["retired"] = data.retired
    arrays["contents"] = json_array(sorted(arrays))
    return arrays


def from_arrays(
    arrays: Mapping[str, Array],
) -> tuple[Dataset, dict[str, Any], Weights, Metadata, str]:
    """The arguments of `to_arrays`, from its result in this version or an older one."""
    stored = StoredArrays(arrays)
    version = stored.get("format_version", (), "i8")
    if not OLDEST_VERSION <= version <= VERSION:
        remedy = "upgrade ease-native" if version > VERSION else "fit it again"
        raise ValueError(
            f"it has format version {version}, and this release reads {OLDEST_VERSION} to "
            f"{VERSION}; {remedy}"
        )
    # No checksum covers the archive's directory, where damage can hide an optional array.
    if missing := [name for name in stored.json("contents") if name not in stored]:
        raise ValueError(f"it has no array {missing[0]!r}")
    about = stored.json("about")
    data, metadata = _read_dataset(stored, about), _metadata.checked(about.get("metadata", {}))
    kind, weights = about.get("model", "EASE"), _read_weights(stored, data)
    if kind not in KINDS:
        raise ValueError(f"it holds the unknown model {kind!r}; upgrade ease-native")
    if (kind == "HigherOrderEASE") != (weights.form == "paired"):
        raise ValueError(f"its weights are not those of {kind}")
    if kind == "SequentialEASE":
        if data.users is not None and data.events is None:
            raise ValueError("it has users, but not their sequences")
        data = replace(data, decay=about["parameters"]["decay"])
    return data, about["parameters"], weights, metadata, kind


def _read_dataset(stored: StoredArrays, about: dict[str, Any]) -> Dataset:
    items = Labels.from_array(stored["items"], "items")
    n_items = len(items)
    users = histories = events = tags = retired = None
    if "users" in stored:
        if not (items.ids[1:] > items.ids[:-1]).all():  # an update relies on it
            raise ValueError("its items are out of order")
        users = Labels.from_array(stored["users"], "users")
        histories = stored.rows("histories", len(users), n_items)
        if "log_users" in stored:
            events = _read_events(stored, (len(users), n_items), bool(about["dated"]))
    if "tags_indptr" in stored:
        tags = stored.rows("tags", len(stored["tags_indptr"]) - 1, n_items)
    if "retired" in stored:
        retired = _positions(stored, "retired", n_items)
    recency = Recency(**about["recency"]) if about["recency"] else None
    recent_popularity = stored.optional("recent_popularity", n_items)
    if recency and events and histories and recent_popularity is None:  # version 2 lacks it
        shares = events.decayed(histories._replace(values=None), recency)
        recent_popularity = np.bincount(shares.indices, shares.values, n_items)
    # JSON makes a list of a tuple, which is how pandas names a column of several levels.
    columns = {r: tuple(n) if isinstance(n, list) else n for r, n in about["columns"].items()}
    return Dataset(
        items=items,
        popularity=stored.get("popularity", (n_items,), "f8"),
        users=users,
        histories=histories,
        columns=Columns(**columns),
        events=events,
        recency=recency,
        recent_popularity=recent_popularity,
        trend=_read_trend(stored, n_items) if "trend_factors" in stored else None,
        tags=tags,
        numbered=bool(about["numbered"]),
        retired=retired,
    )


def _read_trend(stored: StoredArrays, n_items: int) -> Trend:
    types = {"factors": "f4", "offsets": "f4", "buyers": "f8"}
    parts = [stored.get(f"trend_{name}", (n_items,), dtype) for name, dtype in types.items()]
    if not all(0 <= part.min() <= part.max() < np.inf for part in parts):
        raise ValueError("its trend has values that are negative or not finite")
    return Trend(*parts)


def _positions(stored: StoredArrays, name: str, limit: int) -> Array:
    positions = stored.vector(name, "i4")
    if len(positions) and not 0 <= positions.min() <= positions.max() < limit:
        raise ValueError(f"{name} has positions that are out of range")
    return positions


def _read_events(stored: StoredArrays, shape: tuple[int, int], dated: bool) -> Events:
    users = _positions(stored, "log_users", shape[0])
    items = _positions(stored, "log_items", shape[1])
    if len(items) != len(users):
        raise ValueError("log_users and log_items differ in length")
    values = stored.optional("log_values", len(users))
    times = stored.optional("log_times", len(users))
    return Events(users, items, shape, values, times, dated)


def _read_weights(stored: StoredArrays, data: Dataset) -> Weights:
    n_items = len(data.items)
    diagonal = stored.get("precision_diagonal", (n_items,), "f8")
    if not n_items or not (diagonal > 0).all():
        raise ValueError("precision_diagonal is not positive")
    scales = Scales._make(stored.optional(f"scale_{name}", n_items) for name in Scales._fields)
    for form in FORMS:
        if any(name in stored for name in form.marking_arrays):
            return form.from_arrays(stored, diagonal, scales, len(data.users or ()))
    raise ValueError("it has no weights")
