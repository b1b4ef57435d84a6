"""Rules for a list as a whole: a cap on each group's items, and places that are reserved.

A list is what two walks down the full ranking would collect, both passing over full groups. The
first takes only reserved items, until it has as many as are promised. The second fills the rest.
"""

from collections.abc import Hashable
from typing import Any, NamedTuple, Self

import numpy as np

from ease_native._data import _tables
from ease_native._data._csr import Rows
from ease_native._data._ids import Labels
from ease_native._data._tie_order import TieOrder
from ease_native._errors import Message
from ease_native._ranking import _rank, _request
from ease_native._ranking._caps import Cap
from ease_native._runtime._checks import positive_int
from ease_native._runtime._steps import spans
from ease_native._weights._base import Weights
from ease_native.typing import Array, Groups, Reserve

# Entries of lists that are merged at once.
MERGED = 2**18


class Rules(NamedTuple):
    """The rules of one request, in terms of the items' positions."""

    groups: Array | None  # Each item's group as a number, or -1 for none.
    limit: int
    reserved: Array | None  # A mask of the items.
    n_reserved: int

    @classmethod
    def read(
        cls, items: Labels, groups: Groups | None, limit: int | None, reserve: Reserve | None
    ) -> Self | None:
        """Check the arguments of a query. Without any rule, the result is None."""
        if groups is None and limit is None and reserve is None:
            return None
        if (groups is None) != (limit is None):
            raise ValueError(Message("{groups=} and {max_per_group=} go together; give both"))
        limit = 0 if groups is None else positive_int("max_per_group", limit)
        numbers = None if groups is None else _group_numbers(items, groups)
        if reserve is None:
            return cls(numbers, limit, None, 0)
        if not isinstance(reserve, tuple | list) or len(reserve) != 2 or np.isscalar(reserve[0]):
            raise TypeError(
                "reserve must be a list of ids and a number of places, such as (new_items, 2), "
                f"not {reserve!r:.80}"
            )
        n_reserved = positive_int("the number of places in reserve", reserve[1])
        reserved = np.zeros(len(items) + 1, bool)  # Unknown items land in the last.
        reserved[_request.listed(items, reserve[0], "reserve")] = True
        return cls(numbers, limit, reserved[:-1], n_reserved)

    def rank(
        self,
        weights: Weights,
        histories: Rows,
        k: int,
        order: TieOrder,
        *arguments: Any,
        boost: Array | None = None,
        **keywords: Any,
    ) -> tuple[Array, Array]:
        """As `_rank.rank`, to which the other arguments go, but under these rules."""

        def best(k: int, order: TieOrder) -> tuple[Array, Array]:
            cap = None if self.groups is None else Cap.of(self.groups, self.limit, k, order)
            options = {**keywords, "boost": boost, "cap": cap}
            return _rank.rank(weights, histories, k, order, *arguments, **options)

        positions, scores = best(k, order)
        if self.reserved is None:
            return positions, scores
        # The second walk takes only items that it would also take without the first. So the two
        # walks need to see no more than these two lists.
        only_reserved = order.restricted(np.flatnonzero(self.reserved).astype(np.int32), None)
        more_positions, more_scores = best(min(self.n_reserved, k), only_reserved)
        places = (order if boost is None else order.boosted(boost)).places
        for users in spans(histories.n_rows, MERGED / k):
            merged = _merged(
                np.hstack([positions[users], more_positions[users]]),
                np.hstack([scores[users], more_scores[users]]),
                places,
            )
            self._write_best(*merged, positions[users], scores[users])
        return positions, scores

    def _write_best(
        self, users: Array, items: Array, scores: Array, out_items: Array, out_scores: Array
    ) -> None:
        k = out_items.shape[1]
        admitted, promised = self.admit(users, items, k)
        users, items, scores = users[admitted], items[admitted], scores[admitted]
        shown, ranks = shortened(users, _counts_before(users), promised[admitted], k)
        out_items[:], out_scores[:] = -1, -np.inf
        at = users[shown], ranks[shown]
        out_items[at], out_scores[at] = items[shown], scores[shown]

    def admit(self, users: Array, items: Array, k: int) -> tuple[Array, Array]:
        """Masks of the entries that the cap lets stay, and of those that have a reserved place.

        The entries are the users' rankings one after another, each with no item twice.
        """
        promised = np.zeros(len(items), bool)
        if self.reserved is not None:
            at = np.flatnonzero(self.reserved[items])
            at = at[self._under_cap(users[at], items[at])]
            promised[at[_counts_before(users[at]) < min(self.n_reserved, k)]] = True
        walk = np.argsort(~promised, kind="stable")
        admitted = np.empty(len(items), bool)
        admitted[walk] = self._under_cap(users[walk], items[walk])
        return admitted, promised

    def promised_in(self, lists: Array) -> Array | None:
        """A mask of the entries with a reserved place, in lists that follow these rules."""
        if self.reserved is None:
            return None
        is_reserved = (lists >= 0) & self.reserved[lists]
        return np.asarray(is_reserved & (is_reserved.cumsum(axis=1) <= self.n_reserved))

    def _under_cap(self, users: Array, items: Array) -> Array:
        if self.groups is None:
            return np.ones(len(items), bool)
        groups = self.groups[items]
        pairs = users.astype(np.int64) * (self.groups.max() + 2) + groups
        return np.asarray((groups < 0) | (_counts_before(pairs) < self.limit))


def shortened(users: Array, ranks: Array, promised: Array, k: int) -> tuple[Array, Array]:
    """Which entries of rankings stay in lists of k, and their ranks there, from 0.

    The promised entries, at most k for a user, move up as far as they must to stay.
    """
    n_so_far = np.cumsum(promised)
    n_later = n_so_far[np.searchsorted(users, users, "right") - 1] - n_so_far
    return promised | (ranks + n_later < k), np.minimum(ranks, k - 1 - n_later)


def _counts_before(keys: Array) -> Array:
    """For each key, the number of equal keys before it."""
    order = np.argsort(keys, kind="stable")
    counts = np.empty(len(keys), np.int64)
    counts[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return counts


def _merged(positions: Array, scores: Array, places: Array) -> tuple[Array, Array, Array]:
    """The row, item and score of the entries, best first in each row, less padding and repeats."""
    by_item = np.argsort(places[positions], axis=1, kind="stable")
    positions, scores = (np.take_along_axis(a, by_item, 1) for a in (positions, scores))
    is_entry = (positions >= 0) & (np.diff(positions, axis=1, prepend=-1) != 0)
    by_score = np.argsort(-scores, axis=1, kind="stable")
    positions, scores, is_entry = (
        np.take_along_axis(a, by_score, 1) for a in (positions, scores, is_entry)
    )
    return np.nonzero(is_entry)[0], positions[is_entry], scores[is_entry]


def _is_present(label: Hashable) -> bool:
    """Whether this is none of None, NaN and pandas' NA, which are not equal to themselves."""
    equal = label == label
    return label is not None and isinstance(equal, bool | np.bool_) and bool(equal)


def _group_numbers(items: Labels, groups: Any) -> Array:
    """Each item's group as a number, or -1. Whatever has `items()` is read by id."""
    if _tables.is_table(groups):
        raise TypeError("groups is a table; pass a dict of each item's group, made of two columns")
    if hasattr(groups, "items"):
        by_id = _request.values_by_id(items, groups, "groups")
        labels, positions = list(by_id.values()), items.find(list(by_id), "groups")
    else:
        array, positions = np.asarray(groups, object), np.arange(len(items))
        if array.shape != (len(items),):
            raise ValueError(
                f"groups must map item ids to groups, or be {len(items):,} groups in the order of "
                f"items_, not {type(groups).__name__} of shape {array.shape}"
            )
        labels = array.tolist()
    try:
        distinct = dict.fromkeys(labels)
    except TypeError as error:
        raise TypeError(
            f"groups must give each item one group, such as a name or a number ({error})"
        ) from None
    number_of = {label: n if _is_present(label) else -1 for n, label in enumerate(distinct)}
    numbers = np.full(len(items) + 1, -1, np.int32)  # Unknown items land in the last.
    numbers[positions] = np.fromiter(map(number_of.__getitem__, labels), np.int32, len(labels))
    return numbers[:-1]
