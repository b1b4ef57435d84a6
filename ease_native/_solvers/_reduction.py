"""Eliminates the sparse part of K = [[diag(d), X'], [X, -diag(1/w)]], leaving a dense core.

P is the item block of K's inverse. K is quasi-definite, so every elimination order works without
pivoting. Eliminating all users leaves the core G + diag(d), and eliminating all items leaves the
users x users dual; the planner's order usually leaves less than either.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ease_native import _native
from ease_native._data._csr import Rows
from ease_native._linalg._gram import SparseGram
from ease_native._runtime._steps import spans
from ease_native._runtime._threads import threads_for
from ease_native._solvers._inverse import Core
from ease_native._weights import _base
from ease_native._weights._factors import Factors
from ease_native.typing import Array

# Nodes eliminated between two chances for Ctrl-C.
STEP = 2**14


class Order(NamedTuple):
    """The nodes to eliminate: items are 0 to n_items - 1, and users follow.

    Each has a pattern, the later nodes in its column of L, and a height, the round it can go in.
    """

    nodes: Array
    patterns: Rows
    heights: Array


class Reduction:
    """The sparse columns of L, in float64, and the core that they leave."""

    def __init__(self, gram: SparseGram, ridge: Array, order: Order, n_threads: int) -> None:
        rows, self._user_weights = gram.rows, gram.weights
        n_items, n_nodes, n_gone = rows.n_columns, rows.n_columns + rows.n_rows, len(order.nodes)
        # Round 0 is the users that go before any of their items.
        rounds = np.where((order.nodes >= n_items) & (order.heights == 0), 0, order.heights + 1)
        steps = np.argsort(rounds, kind="stable").astype(np.int32)
        starts = np.searchsorted(rounds[steps], np.arange(rounds.max(initial=0) + 2))
        live = np.setdiff1d(np.arange(n_nodes), order.nodes, assume_unique=True)
        nodes = np.concatenate([order.nodes[steps], live[live >= n_items], live[live < n_items]])
        places = np.empty(n_nodes, np.int32)
        places[nodes] = np.arange(n_nodes)

        patterns = order.patterns.take(steps)
        reaching = patterns._replace(indices=places[patterns.indices]).transpose()
        lower = reaching.transpose()._replace(values=np.empty(len(reaching.indices)))
        edges = _upper_triangle(rows, places)
        weights = np.ones(rows.n_rows) if gram.weights is None else gram.weights
        diagonal = np.append(ridge, -1 / weights)[nodes]
        scratch = np.zeros((n_threads, n_nodes))
        for part, threads in _steps(lower, starts, n_threads):
            _native.kernels.eliminate_round(
                lower, reaching, edges, diagonal, part.start, part.stop, scratch[:threads]
            )

        self._core: Core | None = Core(
            SparseGram(_core_columns(lower), -diagonal[:n_gone]),
            diagonal[n_gone:],
            _renumbered(edges.span(slice(n_gone, n_nodes)), n_gone),
            int(np.count_nonzero(live >= n_items)),
        )
        # From here on round 0 is not needed: no later node's solution depends on it.
        first = int(starts[1])
        self._lower = _renumbered(lower.span(slice(first, n_gone)), first)
        self._pivots, self._starts = diagonal[first:n_gone].copy(), starts[1:] - first
        self._places = np.maximum(places - first, -1)
        self._n_items = n_items

    def take_core(self) -> Core:
        """Hands the core over, so that its memory is freed once it has been inverted."""
        core, self._core = self._core, None
        assert core is not None
        return core

    def factors(self, core_inverse: Array) -> Factors:
        item_nodes, user_nodes = np.split(self._places, [self._n_items])
        return Factors(
            self._lower, self._pivots, core_inverse, item_nodes, user_nodes, self._user_weights
        )

    def precision_diagonal(self, core_inverse: Array, n_threads: int) -> Array:
        """diag(P), from K's inverse on the pattern of L alone, last round first."""
        lower, to_core = self._lower, _core_columns(self._lower)
        by_core = to_core._replace(values=None).transpose()
        sources = np.arange(len(core_inverse), dtype=np.int32)
        shares = _base.sampled_product(to_core, core_inverse, sources, by_core, n_threads)
        del to_core
        entries = np.zeros(len(lower.indices))
        entries[lower.indices >= lower.n_rows] = by_core._replace(values=shares).transpose().values
        diagonal = np.concatenate([np.empty(lower.n_rows), core_inverse.diagonal()])
        scratch = np.zeros((n_threads, 2, lower.n_columns))
        for part, threads in reversed(_steps(lower, self._starts, n_threads)):
            _native.kernels.invert_round(
                lower, self._pivots, entries, diagonal, part.start, part.stop, scratch[:threads]
            )
        return np.asarray(diagonal[self._places[: self._n_items]])


def _steps(lower: Rows, starts: Array, n_threads: int) -> list[tuple[slice, int]]:
    """Runs of nodes within a round, and the threads that each is worth."""
    parts = (part for a, b in pairwise(starts.tolist()) for part in spans(b, STEP, a))
    sizes = ((part, int(lower.indptr[part.stop] - lower.indptr[part.start])) for part in parts)
    return [(part, threads_for(256 * size, n_threads)) for part, size in sizes]


def _upper_triangle(rows: Rows, places: Array) -> Rows:
    """K above its diagonal, with the nodes at these places."""
    users, items = places[rows.n_columns :][rows.entry_rows()], places[rows.indices]
    values = np.ones(len(items), bool) if rows.values is None else rows.values
    ends = np.minimum(users, items), np.maximum(users, items)
    return Rows.from_scipy(sp.coo_array((values, ends), shape=(len(places),) * 2).tocsr())


def _core_columns(lower: Rows) -> Rows:
    return _renumbered(lower.where(lower.indices >= lower.n_rows), lower.n_rows)


def _renumbered(rows: Rows, first: int) -> Rows:
    """A copy that counts its columns from `first`, and keeps no larger array alive."""
    values = rows.values
    if values is not None and values.base is not None and values.base.size > values.size:
        values = values.copy()
    return Rows(rows.indptr, rows.indices - np.int32(first), values, rows.n_columns - first)
