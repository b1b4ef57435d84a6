"""Adds to a model's data and removes from it. The result is as if it had been read afresh."""

from dataclasses import replace
from typing import Any

import numpy as np

from ease_native._data import _dataset, _interactions, _tables, _times
from ease_native._data._csr import Rows
from ease_native._data._dataset import Dataset
from ease_native._data._events import Events
from ease_native._data._ids import Labels, as_list
from ease_native._data._tables import Columns
from ease_native._errors import Argument, Message
from ease_native.typing import Array


def _undecayed(data: Dataset, action: str) -> tuple[Dataset, Rows, Labels]:
    """The data as it was before any decay, with its histories and its users."""
    if data.users is None or data.histories is None:
        raise ValueError(
            Message(
                "{action} needs the training users, and this model has none: it came from a Gram "
                "matrix or was saved with {include_users=False}",
                action=action,
            )
        )
    rows = data.events.rows("the log") if data.recency and data.events else data.histories
    return replace(data, histories=rows, recency=None), rows, data.users


def _read_batch(data: Dataset, X: Any, given: Columns) -> Dataset:
    """Read new interactions, which must be of the same form as the model's own."""
    if _tables.is_table(X) == data.numbered:
        kind = "matrix" if data.numbered else "table"
        raise TypeError(f"the model was fitted on a {kind}, so X must be a {kind} too")
    if not data.numbered:
        own = _interactions.as_named(X, data.columns)
        given = Columns._make(a if a is not None else b for a, b in zip(given, own, strict=True))
    had = {"value": data.columns.value is not None, "time": data.events is not None}
    for role, has in (("value", given.value is not None), ("time", given.time is not None)):
        if has != had[role]:
            how = "with" if had[role] else "without"
            raise ValueError(
                Message(
                    "the model was fitted {how} {role}, and so must its updates be",
                    how=how,
                    role=Argument(role),
                )
            )
    batch = _dataset.read(X, given)
    if data.events and batch.events:
        batch.events.require_like(data.events.dated, "X")
    return batch


def add(data: Dataset, X: Any, columns: Columns, item_features: Any) -> tuple[Dataset, Rows, Rows]:
    """Add interactions. Return all the data, and the changed users' rows before and after."""
    data, old, old_users = _undecayed(data, "partial_fit")
    batch = _read_batch(data, X, columns)
    assert batch.users is not None
    assert batch.histories is not None
    new_shape, old_shape = (len(batch.users), len(batch.items)), (len(old_users), len(data.items))
    if data.numbered and np.less(new_shape, old_shape).any():
        raise ValueError(
            f"X has shape {new_shape}, but the model has {old_shape}. Rows and columns are ids, so "
            "new users go below an empty row for each of the present ones."
        )
    users, items = old_users.union(batch.users, "X"), data.items.union(batch.items, "X")
    data, batch = data.on_items(items), batch.on_items(items)
    assert data.histories is not None
    assert batch.histories is not None
    assert batch.users is not None
    active = batch.histories.filled()
    old_places, new_places = (users.find(own.ids, "X") for own in (old_users, batch.users))
    # Each user's row is taken from the old rows, or from the changed ones stacked below them.
    sources = np.full(len(users), -1, np.int32)
    sources[old_places] = np.arange(len(old_users))
    before = data.histories.take(sources[new_places[active]])
    after = _sum(
        before, batch.histories.take(active), data.numbered or data.columns.value is not None
    )
    sources[new_places[active]] = old.n_rows + np.arange(len(active))
    rows, events = Rows.stack([data.histories, after]).take(sources), data.events
    if events and batch.events:
        earlier = events._replace(users=old_places[events.users])
        later = batch.events._replace(users=new_places[batch.events.users])
        origin = later.origin and later.origin._replace(n_earlier=len(earlier.users))
        events = Events.joined([earlier, later], (len(users), len(items)))._replace(origin=origin)
    popularity = data.popularity + after.column_counts() - before.column_counts()
    retired = None if data.retired is None else data.retired[popularity[data.retired] == 0]
    data = replace(
        data, users=users, histories=rows, popularity=popularity, events=events, retired=retired
    )
    if item_features is not None:
        data = _dataset.with_features(_without_features(data), item_features)
    return data, before, after


def _without_features(data: Dataset) -> Dataset:
    """The data without its tags, and without the items that only the tags named."""
    if data.tags is None or data.numbered:
        return data
    kept = (data.popularity > 0) | (data.tags.column_counts() == 0)
    if data.events:
        kept[data.events.items] = True
    return replace(data, tags=None).on_items(data.items.only(kept)[0])


def _sum(a: Rows, b: Rows, has_values: bool) -> Rows:
    """The sum of two matrices, or their union if the data has no values."""
    parts = [Events.of(r)._replace(values=r.numbers() if has_values else None) for r in (a, b)]
    # Each is a sum already, which may carry the rounding of far larger terms.
    return Events.joined(parts, parts[0].shape).rows("X", rounding=1e-9)


def remove(data: Dataset, users: Any, items: Any, before: Any, missing_ok: bool) -> Dataset:
    """Remove users, items or old interactions.

    A table's ids disappear with their last interaction, whereas a matrix keeps its shape.
    """
    if users is None and items is None and before is None:
        raise TypeError(Message("forget needs {users=}, {items=} or {before=}"))
    data, rows, all_users = _undecayed(data, "forget")
    gone_users = _mask(all_users, users, "users", missing_ok)
    gone_items = _mask(data.items, items, "items", missing_ok)
    events = data.events or Events.of(rows)
    kept = ~gone_users[events.users] & ~gone_items[events.items]
    if before is not None:
        if events.times is None:
            raise ValueError(
                Message("{before=} needs the interactions' times, but the fit had no {time=}")
            )
        kept &= events.times >= _times.moment(before, events.dated, "before")
    events, tags, retired = events.where(kept), data.tags, None
    if tags is not None:
        tags = tags.where(~gone_items[tags.indices])
        tags = tags.take(tags.filled())
    if data.numbered:
        earlier: Any = [] if data.retired is None else data.retired
        retired = np.union1d(np.flatnonzero(gone_items), earlier).astype(np.int32)
    else:
        # Without the events, a user whose purchases were all returned shows only by their id.
        idle = np.flatnonzero((np.diff(rows.indptr) == 0) & ~gone_users & (data.events is None))
        all_users, places = all_users.only(np.append(events.users, idle))
        events = events._replace(
            users=places[events.users], shape=(len(all_users), events.shape[1])
        )
    rows = events.rows("the data")
    data = replace(
        data,
        users=all_users,
        histories=rows,
        popularity=rows.column_counts(),
        events=data.events and events,
        tags=tags,
        retired=retired,
    )
    used = events.items if tags is None else np.append(events.items, tags.indices)
    return data if data.numbered else data.on_items(data.items.only(used)[0])


def _mask(labels: Labels, ids: Any, name: str, missing_ok: bool) -> Array:
    """For each of the labels, whether it is among `ids`."""
    mask = np.zeros(len(labels) + 1, bool)  # The extra element takes the -1 of unknown ids.
    if ids is not None:
        ids = as_list(ids, name)
        remedy = Message("; to skip them, pass {missing_ok=True}")
        mask[labels.find(ids, name) if missing_ok else labels.require(ids, name, remedy)] = True
    return mask[:-1]
