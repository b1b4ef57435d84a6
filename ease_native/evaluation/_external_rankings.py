"""Reads rankings that were made elsewhere."""

from collections.abc import Mapping
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from ease_native import Recommendations, _toolkit
from ease_native._toolkit import Columns, Labels, Rows
from ease_native.evaluation._metrics import Hits
from ease_native.evaluation._report import Ranker
from ease_native.evaluation._test_set import TestSet
from ease_native.typing import Array

NAME = "the rankings"


def ranker(rankings: Any, test_set: TestSet, k: int) -> Ranker:
    """Read the rankings once, to score them under any of the test set's rules."""
    if test_set.boost is not None:
        raise TypeError("boost= needs a model's scores; apply it where the rankings are made")
    lists, named = (
        _from_table(rankings, test_set)
        if _toolkit.is_table(rankings)
        else _from_lists(rankings, test_set.items)
    )
    test_set.require_ids(named is not None, f"{NAME}, as a dict or a table,")
    ids = np.arange(test_set.n_rows) if test_set.user_ids is None else test_set.user_ids
    lists = _toolkit.matched(lists, named, NAME, ids, test_set.n_rows).take(
        test_set.evaluated_users
    )
    return partial(_score, lists, k)


def _score(lists: Rows, k: int, test_set: TestSet) -> tuple[Hits, list[str]]:
    """The hits among each user's first k items, and what to say about them.

    What the test set's filters or its cap rule out is taken out, as it is for the baselines, and
    reserved items move up to their places. Padding, a gap in the ranks, an unknown item and an
    item's second mention keep their places, as -1.
    """
    users, items = lists.entry_rows(), lists.indices
    out = (items >= 0) & ~test_set.admits(users, items)
    first = np.zeros(len(items), bool)
    first[
        np.unique(users.astype(np.int64) * (len(test_set.items) + 1) + items, return_index=True)[1]
    ] = True
    promised = np.zeros(len(items), bool)
    if (rules := test_set.rules_with_new_items) is not None:
        at = np.flatnonzero(first & (items >= 0) & ~out)
        admitted, promised[at] = rules.admit(users[at], items[at], k)
        out[at] = ~admitted
    gone = np.append(0, np.cumsum(out))
    ranks = lists.numbers().astype(np.int64) - (gone[:-1] - gone[lists.indptr[users]])
    shown, ranks = _toolkit.shortened(users, ranks, promised, k)
    shown &= ~out
    lengths = np.bincount(users[shown], minlength=lists.n_rows)
    ranked = np.full((lists.n_rows, ranks[shown].max(initial=0) + 1), -1, np.int32)
    ranked[users[shown & first], ranks[shown & first]] = items[shown & first]
    notes = []
    if gone[-1]:
        notes.append(
            f"Ranked items that were seen before or filtered, and so taken out: {gone[-1]:,}."
        )
    if n_short := np.count_nonzero(lengths < k):
        n_missing = np.count_nonzero(lengths == 0)
        notes.append(
            f"Rankings shorter than {k:,}: {n_short:,}, of which {n_missing:,} are missing; the "
            "empty places count as misses."
        )
    return test_set.hits(ranked), notes


def _in_order(lengths: Array, items: Array) -> Rows:
    """Each user's items, whose values are their ranks from 0."""
    indptr = np.append(0, np.cumsum(lengths, dtype=np.int64))
    return Rows(
        indptr, items, np.arange(len(items), dtype=float) - np.repeat(indptr[:-1], lengths), 0
    )


def _from_lists(rankings: Any, items: Labels) -> tuple[Rows, Labels | None]:
    named = None
    if isinstance(rankings, Recommendations):
        named = None if rankings._users is None else Labels.given(rankings.users, NAME)
        rankings = rankings.items
    elif isinstance(rankings, Mapping):
        named, rankings = Labels.given(list(rankings), NAME), list(rankings.values())
    if _toolkit.is_matrix(rankings):
        if not isinstance(rankings, np.ndarray) or rankings.dtype.kind not in "iu":
            raise TypeError(f"{NAME} must hold item ids, best first, and not scores")
        if rankings.ndim == 2:
            lengths = np.full(len(rankings), rankings.shape[1])
            return _in_order(lengths, items.find(rankings.ravel(), NAME)), named
    lists = [
        sorted(row, key=row.__getitem__, reverse=True)
        if isinstance(row, Mapping)
        else _toolkit.as_list(row, f"each of {NAME}")
        for row in _toolkit.as_lists(rankings, NAME)
    ]
    lengths = np.array([len(row) for row in lists], np.int64)
    return _in_order(lengths, items.find(list(chain.from_iterable(lists)), NAME)), named


def _from_table(table: Any, test_set: TestSet) -> tuple[Rows, Labels]:
    names = _toolkit.column_names(table)
    key = next((name for name in ("rank", "score") if name in names), None)
    if key is None and len(names) > 2:
        raise ValueError(f"{NAME} need a column 'rank' or 'score', but have {names[:20]}")
    columns = _toolkit.as_named(table, Columns(*test_set.data.columns[:2], key))
    series = _toolkit.select(table, columns, NAME)
    users, rows = _toolkit.encode(series["user"])
    own, items = _toolkit.encode(series["item"])
    keys = np.zeros(len(rows)) if key is None else _toolkit.numbers(series["value"])
    if np.isnan(keys).any():
        raise ValueError(f"{NAME} have no {key} at row {np.isnan(keys).argmax()}")
    order = np.lexsort((-keys if key == "score" else keys, rows))
    order = order[rows[order] >= 0]
    items = np.append(test_set.items.find(own.ids, NAME), np.int32(-1))[items[order]]
    lists = _in_order(np.bincount(rows[order], minlength=len(users)), items)
    if key == "rank":  # from 0 or from 1. Equal ranks go one after another.
        gaps = np.clip(np.floor(keys[order] - keys.min(initial=1)) - lists.numbers(), 0, 2**31)
        apart = rows[order] * 2.0**32
        lists = lists._replace(values=lists.numbers() + np.maximum.accumulate(gaps + apart) - apart)
    return lists, users
