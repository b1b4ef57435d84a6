"""Reads rankings that were made elsewhere."""

from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np

from ease_native import _interactions, _tables
from ease_native._ids import Labels, as_list
from ease_native._results import Recommendations
from ease_native._rows import Array
from ease_native._tables import Columns
from ease_native.evaluation._exam import Exam

NAME = "the rankings"


def read(rankings: Any, exam: Exam, k: int) -> tuple[Array, Array]:
    """The first k positions for each of the exam's users, and the length of their list.

    Padding, an unknown item and an item's second mention keep their places, as -1.
    """
    named = None
    if _tables.is_table(rankings):
        named, lengths, items = _from_table(rankings, exam)
    else:
        if isinstance(rankings, Recommendations):
            if rankings._users is not None:
                named = Labels.given(rankings.users, NAME)
            rankings = rankings.items
        elif isinstance(rankings, Mapping):
            named, rankings = Labels.given(list(rankings), NAME), list(rankings.values())
        lengths, items = _from_lists(rankings, exam.items)
    if named is not None:
        ids = exam.sitting if exam.user_ids is None else exam.user_ids[exam.sitting]
        rows = named.find(ids, f"test, matched to the users of {NAME},")
    elif len(lengths) == exam.n_rows:
        rows = exam.sitting
    else:
        raise ValueError(
            f"{NAME} need one row per user of test, {exam.n_rows:,}, but have {len(lengths):,}; "
            "to match them by id, pass a dict or a table"
        )
    starts, lengths = np.append(0, np.cumsum(lengths))[rows], np.append(lengths, 0)[rows]
    ranks = np.arange(max(1, min(k, lengths.max())))
    at = np.where(ranks < lengths[:, None], starts[:, None] + ranks, -1)
    ranked = np.append(items, np.int32(-1))[at]
    order = np.argsort(ranked, kind="stable")
    ordered = np.take_along_axis(ranked, order, 1)
    users, places = np.nonzero(ordered[:, 1:] == ordered[:, :-1])
    ranked[users, order[users, places + 1]] = -1
    return ranked, lengths


def _from_lists(rankings: Any, items: Labels) -> tuple[Array, Array]:
    if _interactions.is_matrix(rankings):
        if not isinstance(rankings, np.ndarray) or rankings.dtype.kind not in "iu":
            raise TypeError(f"{NAME} must hold item ids, best first, and not scores")
        if rankings.ndim == 2:
            return np.full(len(rankings), rankings.shape[1]), items.find(rankings.ravel(), NAME)
    lists = [as_list(row, f"each of {NAME}") for row in _interactions.as_lists(rankings, NAME)]
    lengths = np.array([len(row) for row in lists], np.int64)
    return lengths, items.find(list(chain.from_iterable(lists)), NAME)


def _from_table(table: Any, exam: Exam) -> tuple[Labels, Array, Array]:
    names = _tables.column_names(table)
    key = next((name for name in ("rank", "score") if name in names), None)
    columns = _interactions.as_named(table, Columns(*exam.data.columns[:2], key))
    series = _tables.select(table, columns, NAME)
    users, rows = _interactions.encode(series["user"])
    own, items = _interactions.encode(series["item"])
    keys = np.zeros(len(rows)) if key is None else _tables.numbers(series["value"])
    order = np.lexsort((-keys if key == "score" else keys, rows))
    order = order[rows[order] >= 0]
    items = np.append(exam.items.find(own.ids, NAME), np.int32(-1))[items[order]]
    return users, np.bincount(rows[order], minlength=len(users)), items
