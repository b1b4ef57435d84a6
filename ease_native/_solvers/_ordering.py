"""Reads a search for an elimination order: where it starts, and what its first steps amount to."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ease_native._data._csr import Rows
from ease_native._solvers._reduction import Order
from ease_native.typing import Array


def first_nodes(rows: Rows, counts: Array) -> list[range]:
    """The nodes to eliminate before minimum degree takes over, from the likeliest choice on.

    On real data that is the larger side. Nodes with hardly any edges
    cost nothing in any order, and so do not count towards a side's size.
    """
    items, users = range(rows.n_columns), range(rows.n_columns, rows.n_columns + rows.n_rows)
    more_items = np.count_nonzero(counts > 2) >= np.count_nonzero(np.diff(rows.indptr) > 2)
    return [items, range(0), users] if more_items else [users, range(0), items]


def order_of(search: Any, n_steps: int) -> Order:
    """A copy of the first steps that the search has found."""
    indptr = np.array(search.indptr[: n_steps + 1])
    patterns = Rows(indptr, np.array(search.indices[: indptr[-1]]), None, len(search.nodes))
    return Order(np.array(search.nodes[:n_steps]), patterns, np.array(search.heights[:n_steps]))


class Sizes(NamedTuple):
    """Sums over the first steps of an elimination order. "Kept" leaves out the users of round 0."""

    n_steps: float
    entries: float  # of L
    pairs: float  # of entries within a column
    kept_nodes: float
    kept_entries: float
    kept_pairs: float
    item_reach: float  # core nodes that the eliminated items' forward sweeps touch
    user_reach: float
    strongest: float  # the largest G_jj / d_j of an eliminated item; not a sum


def sizes_along(search: Any, strength: Array, first: int) -> Iterator[Sizes]:
    """The sizes at a few points along the search's order, all after step `first`."""
    n, n_items = search.n_steps, len(strength)
    if n == first:
        return iter(())
    degrees = np.diff(search.indptr[: n + 1]).astype(np.float64)
    nodes = np.asarray(search.nodes[:n])
    kept = (nodes < n_items) | (np.asarray(search.heights[:n]) > 0)
    parents = np.asarray(search.parents[:n]) + 1
    terms = [np.ones(n), degrees, degrees**2 / 2, kept, kept * degrees, kept * degrees**2 / 2]
    for below in (search.n_items_below, search.n_users_below):
        reach = degrees * below[:n]  # a step takes over its children's
        terms.append(reach - np.bincount(parents, reach, n + 1)[1:])
    # Closer together towards the end, where the best one usually is.
    ends = np.unique(n + 1 - np.geomspace(1, n - first, 24).astype(int))
    starts = [0, *ends[:-1]]
    sums = [np.add.reduceat(term[: ends[-1]], starts, dtype=float).cumsum() for term in terms]
    strengths: Array = np.append(strength, 0)[nodes.clip(max=n_items)]  # a user's is 0
    strongest: Array = np.maximum.accumulate(strengths)
    sums.append(strongest[ends - 1])
    return (Sizes(*map(float, row)) for row in zip(*sums, strict=True))
