"""Each user's items in the order in which they came, and the rows of features made from them."""

from collections.abc import Mapping, Set
from dataclasses import replace
from itertools import accumulate, chain
from typing import Any

import numpy as np

from ease_native._data import _dataset, _interactions, _tables
from ease_native._data._csr import Rows
from ease_native._data._dataset import Dataset
from ease_native._data._events import MAX_HALVINGS, Events
from ease_native._data._ids import Labels, as_list
from ease_native._data._tables import Columns
from ease_native._errors import Message
from ease_native.typing import Array

# However old an item is, it stays in its history, so that it still counts as seen.
LEAST_WEIGHT = 2.0**-MAX_HALVINGS


def read(X: Any, columns: Columns, name: str = "X") -> Dataset:
    """From a table or matrix with times, or from lists of ids. The result always has events."""
    if is_lists(X, columns):
        sequences, items = _encoded(as_sequences(X, name), name)
        events = Events.of(sequences)
        rows = events.rows(name)
        users = Labels.numbered(rows.n_rows)
        return Dataset(
            items=items, popularity=rows.column_counts(), users=users, histories=rows, events=events
        )
    if columns.time is None:
        raise TypeError(
            Message(
                "{name} needs times to put each user's items in order; pass {time=}, or lists of "
                "ids with the oldest first",
                name=name,
            )
        )
    return _dataset.read(X, columns, name=name)


def is_lists(X: Any, columns: Columns) -> bool:
    """Whether these arguments give a list of ids per user, and not a table or a matrix."""
    named = any(column is not None for column in columns)
    return not (named or _tables.is_table(X) or _interactions.is_matrix(X))


def as_sequences(lists: Any, name: str) -> list[list[Any]]:
    """Each user's ids as a list. What has no order, or may be a table's rows, is refused."""
    lists = _interactions.as_lists(lists, name)
    if set(map(type, lists)) == {tuple} and len(set(map(len, lists))) == 1:
        raise TypeError(
            f"{name} has tuples of one length, which may be records such as (user, item, time). "
            "Pass records as a table, and each user's sequence as a list."
        )
    _require_order(lists, name)
    return [as_list(row, f"each element of {name}") for row in lists]


def _require_order(lists: list[Any], name: str) -> None:
    for row in lists:
        if isinstance(row, Set):
            raise TypeError(
                f"{name} has a {type(row).__name__}, which has no order; pass a list of ids with "
                "the oldest first"
            )


def _encoded(lists: list[list[Any]], name: str) -> tuple[Rows, Labels]:
    """The sequences over their own items, which are sorted. Missing and blank ids are left out."""
    ids = list(chain.from_iterable(lists))
    try:
        # 1 and True are equal, but only one of them is an id.
        distinct = [id for _, id in set(zip(map(type, ids), ids, strict=True))]
    except TypeError:
        distinct = ids  # one is unhashable, and the labels will say which
    written = (id for id in distinct if not _tables.is_blank(id))
    items, _ = Labels.sort(np.fromiter(written, object), name)
    indptr = np.array([0, *accumulate(map(len, lists))], np.int64)
    sequences = Rows(indptr, items.find(ids, name), None, len(items))
    return sequences.where(sequences.indices >= 0), items


def order_of(events: Events) -> Array:
    """The events by user and then by time. Those of equal times keep their order."""
    if events.times is None:
        return np.argsort(events.users, kind="stable")
    return np.lexsort((events.times, events.users))


def ordered(events: Events) -> Rows:
    """A row per user with their items, oldest first. Unlike other rows, it keeps repeats."""
    indptr = np.append(0, np.cumsum(np.bincount(events.users, minlength=events.shape[0])))
    return Rows(indptr, events.items[order_of(events)].astype(np.int32), None, events.shape[1])


def _weights(indptr: Array, decay: float) -> Array:
    """decay ** k for each entry that is k steps before the end of its row."""
    if len(indptr) == 2:  # live traffic
        steps_back = np.arange(indptr[1] - 1, -1, -1)
    else:
        steps_back = np.repeat(indptr[1:] - 1, np.diff(indptr)) - np.arange(indptr[-1])
    with np.errstate(under="ignore"):
        return np.maximum(decay**steps_back, LEAST_WEIGHT)


def features(sequences: Rows, decay: float) -> Rows:
    """The rows to score: an item k steps back counts decay ** k, and its repeats add up."""
    indptr, indices = sequences.indptr.copy(), sequences.indices.copy()
    return Rows(indptr, indices, _weights(indptr, decay), sequences.n_columns).tidied()


def sequenced(data: Dataset, decay: float) -> tuple[Dataset, Rows]:
    """The data with its histories as features, and its sequences."""
    assert data.events is not None
    sequences = ordered(data.events)
    return replace(data, histories=features(sequences, decay), decay=decay), sequences


def per_user(data: Dataset, given: Any, name: str) -> tuple[Rows, Labels | None]:
    """Histories in any form as features, and their users if they are named.

    Lists and tables are sequences. The numbers in a dict or a matrix are features already.
    """
    assert data.decay is not None
    items = data.items
    if type(given) is not list:
        if _tables.is_table(given):
            columns = _interactions.as_named(given, data.columns)
            source = _interactions.from_table(given, columns, name, items)
            assert source.events is not None
            return features(ordered(source.events), data.decay), source.users
        if _interactions.is_matrix(given):
            return _interactions.per_user(given, items, data.columns, name)
        given = _interactions.as_lists(given, name)
    if not set(map(type, given)) <= {list}:
        has_numbers = [isinstance(row, Mapping) or hasattr(row, "tocsr") for row in given]
        if all(has_numbers):
            return _interactions.per_user(given, items, data.columns, name)
        if any(has_numbers):
            return Rows.stack([per_user(data, [row], name)[0] for row in given]), None
        _require_order(given, name)
        each = f"each element of {name}"
        given = [
            as_list(_interactions.id_list(r, items, each, data.columns.item), each) for r in given
        ]
    indptr = np.array([0, *accumulate(map(len, given))], np.int64)
    positions = items.find(given[0] if len(given) == 1 else list(chain.from_iterable(given)), name)
    sequences = Rows(indptr, positions, None, len(items))
    if positions.min(initial=0) < 0:  # an unknown item takes no step
        sequences = sequences.where(positions >= 0)
    return features(sequences, data.decay), None
