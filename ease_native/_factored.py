"""Exact weights that are never stored: each score comes from a solve with the factors."""

from collections.abc import Iterator

import numpy as np

from ease_native._dense import DenseWeights
from ease_native._factors import Factors
from ease_native._progress import Report
from ease_native._rows import Array, Rows
from ease_native._weights import ColumnBlock, Weights

# Nanoseconds of one core to apply one column to one entry of a history.
APPLY_NS = 0.05


class FactoredWeights(Weights):
    """B = I + P * scale, with scale = -1 / diag(P)."""

    form = "factored"

    def __init__(self, factors: Factors, diagonal: Array) -> None:
        self.factors, self.diagonal = factors, diagonal
        self.n_items, self.dtype = factors.n_items, factors.dtype
        self.scale = (-1 / diagonal).astype(self.dtype)

    def row_blocks(
        self, histories: Rows, n_threads: int, out: Array | None = None
    ) -> Iterator[tuple[slice, Array]]:
        sides = self.factors.right_sides(histories)
        for users, scores in self.factors.solve(sides, self.scale, n_threads, out):
            part = histories.span(users)
            scores[part.entry_rows(), part.indices] += 1 if part.values is None else part.values
            yield users, scores

    def score_rows(self, histories: Rows, out: Array, n_threads: int, report: Report) -> None:
        for _, scores in self.row_blocks(histories, n_threads, out):
            report(scores.size)

    def column_blocks(self, items: Array, n_threads: int) -> Iterator[ColumnBlock]:
        sides, ones = self.factors.unit_sides(items), np.ones(self.n_items, self.dtype)
        for part, rows in self.factors.solve(sides, ones, n_threads):
            sources = np.arange(len(rows), dtype=np.int32)
            rows[sources, items[part]] = 0
            yield ColumnBlock(items[part], rows, sources, self.scale)

    def prefers_columns(self, histories: Rows, items: Array) -> bool:
        by_columns = self.factors.cost(self.factors.unit_sides(items))
        by_columns += APPLY_NS * len(items) * (len(histories.indices) + 8 * self.n_items)
        return by_columns < self.factors.cost(self.factors.right_sides(histories))

    def densify(self, n_threads: int) -> DenseWeights:
        return DenseWeights.from_precision(self.factors.precision(n_threads))

    def to_array(self, n_threads: int) -> Array:
        dense = self.densify(n_threads)
        return dense.write(dense.matrix)
