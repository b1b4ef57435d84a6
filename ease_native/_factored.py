"""Exact weights that are never stored: each score comes from a solve with the factors."""

from collections.abc import Iterator

import numpy as np

from ease_native import _native
from ease_native._dense import DenseWeights
from ease_native._factors import Factors
from ease_native._progress import Report
from ease_native._rows import Array, Rows
from ease_native._threads import threads_for
from ease_native._weights import ColumnBlock, Scales, Weights

# Nanoseconds of one core to apply one column to one entry of a history.
APPLY_NS = 0.05


class FactoredWeights(Weights):
    """B = diag(c) + P * scale, with scale = -μ c."""

    form = "factored"
    diagonal: Array

    def __init__(self, factors: Factors, diagonal: Array, scales: Scales) -> None:
        self.factors, self.diagonal, self.scales = factors, diagonal, scales
        self.n_items, self.dtype = factors.n_items, factors.dtype
        self.scale = scales.of_precision(diagonal).astype(self.dtype)
        self._shifted = scales.shifted(diagonal)
        self._own = self._shifted * self.scale  # B's diagonal

    def rescaled(self, scales: Scales) -> "FactoredWeights":
        return FactoredWeights(self.factors, self.diagonal, scales)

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
        dense = self.densify(n_threads)
        return dense.write(dense.matrix, n_threads)
