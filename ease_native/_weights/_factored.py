"""Exact weights that are never stored: each score comes from a solve with the factors."""

from collections.abc import Iterator

import numpy as np

from ease_native import _native
from ease_native._data._csr import Rows
from ease_native._data._stored import StoredArrays, named_arrays, row_arrays
from ease_native._runtime import _memory
from ease_native._runtime._steps import Report
from ease_native._runtime._threads import threads_for
from ease_native._weights._base import ColumnBlock, Weights
from ease_native._weights._dense import DenseWeights
from ease_native._weights._factors import Factors
from ease_native._weights._scales import Scales
from ease_native.typing import Array

# Nanoseconds of one core to apply one column to one entry of a history.
APPLY_NS = 0.05


class FactoredWeights(Weights):
    """B = diag(c) + P * scale, where the scale of each column is -μ c, and P is held as factors."""

    form = "factored"
    marking_arrays = mapped_arrays = ("core",)
    diagonal: Array

    def __init__(self, factors: Factors, diagonal: Array, scales: Scales) -> None:
        self.factors, self.diagonal, self.scales = factors, diagonal, scales
        self.n_items, self.dtype = factors.n_items, factors.dtype
        self.scale = scales.of_precision(diagonal).astype(self.dtype)
        self._shifted = scales.shifted(diagonal)
        self._own = self._shifted * self.scale  # B's diagonal

    def to_arrays(self) -> dict[str, Array]:
        factors = self.factors
        return {
            **row_arrays("lower", factors.lower),
            "pivots": factors.pivots,
            "item_nodes": factors.item_nodes,
            **named_arrays("user", nodes=factors.user_nodes, weights=factors.user_weights),
            "core": factors.core,
        }

    @classmethod
    def from_arrays(
        cls, stored: StoredArrays, diagonal: Array, scales: Scales, n_users: int
    ) -> "FactoredWeights":
        pivots, n_core = stored.vector("pivots", "f8"), len(stored["core"])
        core = stored.get("core", (n_core, n_core), "f4", "f8")
        lower = stored.rows("lower", len(pivots), len(pivots) + n_core)
        item_nodes = stored.get("item_nodes", (len(diagonal),), "i4")
        user_nodes = stored.get("user_nodes", (max(n_users, len(stored["user_nodes"])),), "i4")
        user_weights = stored.optional("user_weights", len(user_nodes))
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
        return cls(factors, diagonal, scales)

    def without_histories(self, n_threads: int) -> DenseWeights:
        _memory.require(
            self.dtype.itemsize * self.n_items**2,
            "Factored weights are made of the users' histories. Saving dense ones instead",
            "Save the result of prune",
        )
        return self.densify(n_threads)

    def rescaled(self, scales: Scales) -> "FactoredWeights":
        return FactoredWeights(self.factors, self.diagonal, scales)

    def for_rankings(self, histories: Rows, n_rankings: float, n_threads: int) -> Weights:
        factors, n = self.factors, self.n_items
        if not n_rankings or 1.25 * self.dtype.itemsize * n**2 > _memory.available():
            return self
        ranking = 1 + factors.cost(factors.right_sides(histories._replace(origin=None)))
        densifying = factors.cost(factors.unit_sides(np.arange(n))) + float(n) ** 2
        return self.densify(n_threads) if densifying < n_rankings * ranking else self

    def row_blocks(
        self, histories: Rows, n_threads: int, out: Array | None = None
    ) -> Iterator[tuple[slice, Array]]:
        sides = self.factors.right_sides(histories)
        for users, scores in self.factors.solve(sides, self.scale, n_threads, out):
            part = histories.span(users)
            threads = threads_for(256 * len(part.indices), n_threads)
            _native.kernels.add_own(part, self.scales.columns, self._own, scores, threads)
            yield users, scores

    def score_rows(self, histories: Rows, out: Array, n_threads: int, report: Report) -> None:
        for _, scores in self.row_blocks(histories, n_threads, out):
            report(scores.size)

    def column_blocks(self, items: Array, n_threads: int) -> Iterator[ColumnBlock]:
        sides, ones = self.factors.unit_sides(items), np.ones(self.n_items, self.dtype)
        for part, rows in self.factors.solve(sides, ones, n_threads):
            sources = np.arange(len(rows), dtype=np.int32)
            rows[sources, items[part]] = self._shifted[items[part]]
            yield ColumnBlock(items[part], rows, sources, self.scale)

    def prefers_columns(self, histories: Rows, items: Array) -> bool:
        by_columns = self.factors.cost(self.factors.unit_sides(items))
        by_columns += APPLY_NS * len(items) * (len(histories.indices) + 8 * self.n_items)
        return by_columns < self.factors.cost(self.factors.right_sides(histories))

    def prefers_pairs(self, histories: Rows, pairs: Rows) -> bool:
        return self.prefers_columns(histories, np.flatnonzero(pairs.column_counts()))

    def densify(self, n_threads: int) -> DenseWeights:
        precision = self.factors.precision(n_threads)
        diagonal = precision.diagonal().astype(np.float64)
        return DenseWeights.from_precision(precision, diagonal, self.scales)

    def to_array(self, n_threads: int) -> Array:
        return self.densify(n_threads).into_array(n_threads)
