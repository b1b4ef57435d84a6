"""Turns the arguments of a query, which speak of ids, into positions in a fitted model."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ease_native._data import _interactions, _sequences, _tables
from ease_native._data._csr import Rows
from ease_native._data._dataset import Dataset
from ease_native._data._ids import Labels, as_ids, has_row_numbers
from ease_native._data._tie_order import TieOrder
from ease_native._errors import Message
from ease_native.typing import Array

FOR_NEW_USERS = Message("; pass {histories=} for new users, or {unknown_users='popular'}")


def given(state: Dataset, data: Any, name: str) -> tuple[Rows, Labels | None]:
    """Read histories in any form. Also give their users' ids, if they name any."""
    if state.decay is not None:
        return _sequences.per_user(state, data, name)
    return _interactions.per_user(data, state.items, state.columns, name, state.recency)


def histories(
    state: Dataset, users: Any, data: Any, unknown_users: str
) -> tuple[Rows, Array | None]:
    """The histories to score, and their users' ids if they have any."""
    if unknown_users not in ("raise", "popular"):
        raise ValueError(f"unknown_users must be 'raise' or 'popular', not {unknown_users!r}")
    if data is not None:
        if users is not None:
            raise ValueError(Message("pass {users=} or {histories=}, not both"))
        rows, named = given(state, data, "histories")
        return rows, None if named is None else named.ids
    if state.users is None or state.histories is None:
        raise ValueError(
            Message(
                "this model has no users, as it came from fit_gram or was saved with "
                "{include_users=False}; pass {histories=}"
            )
        )
    if users is None:
        everyone = np.arange(len(state.users), dtype=np.int32)
        return state.histories._replace(origin=everyone), state.users.ids
    users = as_ids(users, "users")
    if unknown_users == "raise":
        positions = state.users.require(users, "users", FOR_NEW_USERS)
        return state.histories.take(positions, positions), state.users.ids.take(positions)
    positions = state.users.find(users, "users")
    return state.histories.take(positions, positions), state.users.like(users, "users")


def per_user_filter(
    state: Dataset, data: Any, name: str, users: Array | None, n_users: int
) -> Rows:
    """Read `candidates` or `exclude` as one row for each user of the query."""
    columns = state.columns._replace(value=None)
    rows, named = _interactions.per_user(data, state.items, columns, name)
    if _could_be_ids(data):
        raise TypeError(f"{name} could be a mask or lists of ids; pass booleans, or its tolist()")
    return matched(rows, named, name, users, n_users)


def matched(rows: Rows, named: Labels | None, name: str, users: Array | None, n_users: int) -> Rows:
    """Line rows up with the query's users: a table by id, and other forms row by row."""
    if named is not None:
        wanted = np.arange(n_users) if users is None else users
        if users is None and not set(named.ids.tolist()) <= set(range(n_users)):
            raise ValueError(
                f"{name} names its users, but these histories only have the row numbers 0 to "
                f"{n_users - 1}; pass both as tables, or both as lists"
            )
        return rows.take(named.find(wanted, f"the query, matched to the users of {name},"))
    if rows.n_rows != n_users:
        raise ValueError(f"{name} needs one row per user, {n_users:,}, but has {rows.n_rows:,}")
    return rows


def _could_be_ids(data: Any) -> bool:
    """Whether this is an array like `Recommendations.items`: no id twice in a row but padding."""
    if not isinstance(data, np.ndarray) or data.dtype.kind not in "iu":
        return False
    ordered = np.sort(data[:100])
    repeats = (ordered[:, 1:] == ordered[:, :-1]) & (ordered[:, 1:] != -1)
    return not repeats.any() and not np.isin(ordered, (0, 1)).all()


def one_row(state: Dataset, ids: Any, name: str) -> Rows:
    """The known ones of these items, as the filter of a single user."""
    positions = np.array(listed(state.items, ids, name), np.int32)
    return Rows(np.array([0, len(positions)], np.int64), positions, None, len(state.items)).tidied()


def tie_order(state: Dataset, allow: Any, deny: Any) -> TieOrder:
    """The items that `allow` and `deny` leave, in the order that settles equal scores."""
    if allow is None and deny is None:
        return state.order
    return state.order.restricted(
        None if allow is None else listed(state.items, allow, "allow"),
        None if deny is None else listed(state.items, deny, "deny"),
    )


def user_order(users: Labels, allow: Any, deny: Any) -> TieOrder:
    """The users who may be in an audience, in the order of their ids."""
    return TieOrder.of(np.arange(len(users)), len(users)).restricted(
        None if allow is None else users.find(allow, "allow"),
        None if deny is None else users.find(deny, "deny"),
    )


def listed(items: Labels, ids: Any, name: str) -> Array:
    """The positions of these ids. An array that looks like a mask over the items is refused."""
    # In a tiny catalogue, a list of ids may well repeat 0 and 1.
    per_item = isinstance(ids, np.ndarray) and ids.shape == (len(items),) and len(items) >= 10
    if per_item and ids.dtype.kind in "biuf" and np.isin(ids, (0, 1)).all():
        raise TypeError(
            f"{name} must be a list of ids, but looks like a mask of type {ids.dtype}; pass "
            "model.items_[mask != 0]"
        )
    return items.find(ids, name)


def values_by_id(items: Labels, given: Any, name: str) -> dict[Any, Any]:
    """A dict or a pandas Series of one value for each of some items, as a dict."""
    values = dict(given.items())
    if hasattr(given, "iloc") and given.ndim == 1:
        if len(values) < len(given):
            pairs = given.rename_axis("item").to_frame("value").reset_index().drop_duplicates()
            if len(pairs) > len(values):
                repeated = pairs["item"][pairs["item"].duplicated()].tolist()[0]
                raise ValueError(f"{name} repeats items, such as {repeated!r}; give each one value")
        per_item = len(given) == len(items) and has_row_numbers(given)
        if per_item and not np.array_equal(items.ids, given.index):
            raise TypeError(
                f"{name} is a Series whose index could be item ids or row numbers; pass its "
                "to_dict() to go by id, or its to_numpy() to go in the order of items_"
            )
    return values


def multipliers(state: Dataset, boost: Any) -> Array:
    """The boost of each item. A dict or a pandas Series is read by id, and an array by position."""
    n_items = len(state.items)
    by_id = values_by_id(state.items, boost, "boost") if hasattr(boost, "items") else None
    values = _tables.real_array(np.ma.filled(boost, 1) if by_id is None else list(by_id.values()))
    if (
        values.ndim != 1
        or values.dtype.kind not in "biuf"
        or (by_id is None and len(values) != n_items)
    ):
        raise ValueError(
            f"boost must map item ids to numbers, or be {n_items:,} numbers in the order of "
            f"items_, not {type(boost).__name__} of shape {values.shape} and type {values.dtype}"
        )
    if not 0 <= values.min(initial=0) <= values.max(initial=0) < np.inf:
        bad = ~(np.isfinite(values) & (values >= 0))
        item = (state.items.ids.tolist() if by_id is None else list(by_id))[bad.argmax()]
        raise ValueError(
            f"boost is {values[bad.argmax()]} for item {item!r}; it must be finite and at least 0"
        )
    if by_id is None:
        return values.astype(np.float64, order="C")
    result = np.ones(n_items + 1)  # The extra element takes the -1 of unknown items.
    result[state.items.find(list(by_id), "boost")] = values
    return result[:-1]


def one_history(state: Dataset, history: Any) -> Rows:
    """Read the history of exactly one user."""
    if type(history) is list:
        return given(state, [history], "history")[0]
    history = _interactions.as_two_dimensional(history)
    if _tables.is_table(history) or (_interactions.is_matrix(history) and history.ndim == 2):
        data = history
    elif isinstance(history, Mapping) or state.decay is not None:
        data = [history]
    else:
        data = [_interactions.id_list(history, state.items, "history", state.columns.item)]
    row, _ = given(state, data, "history")
    if row.n_rows != 1:
        raise ValueError(f"history must be one user's, but has {row.n_rows:,} users")
    return row
