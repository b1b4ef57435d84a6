"""The weights B, and how they turn histories into scores."""

from typing import Any, Self

import numpy as np

from ease_native import _native
from ease_native._progress import Report, spans
from ease_native._rows import Array, Rows
from ease_native._threads import threads_for

# Weights added up per thread between two chances for Ctrl-C: up to a second.
STEP = 2**34
# Elements in a temporary block of scores.
BLOCK = 2**22
# Columns, the most popular, that every user scores before any panel may be skipped.
HEAD = 1024


class DenseWeights:
    """B = matrix * scale, with a scale per column.

    For a fitted model the matrix is P with its diagonal set apart, and scale = -1 / diag(P).
    P is symmetric, so a column of B is as cheap to read as a row. The methods that take
    `report` tell it how many scores they have finished.
    """

    def __init__(self, matrix: Array, diagonal: Array | None = None) -> None:
        self.matrix, self.diagonal = matrix, diagonal
        self.n_items, self.dtype = len(matrix), matrix.dtype
        scale = np.ones(len(matrix)) if diagonal is None else -1 / diagonal
        self.scale = scale.astype(self.dtype)

    @classmethod
    def from_precision(cls, precision: Array) -> Self:
        """Take over the buffer of P."""
        diagonal = precision.diagonal().astype(np.float64)
        np.fill_diagonal(precision, 0)
        return cls(precision, diagonal)

    def to_array(self, out: Array) -> Array:
        """Write B to `out`, which may be the matrix itself."""
        for rows in spans(self.n_items, BLOCK / 16 / self.n_items):
            np.multiply(self.matrix[rows], self.scale, out=out[rows])
            out[rows] += 0  # no negative zeros
        return out

    def column(self, item: int) -> Array:
        return np.asarray(self.matrix[item] * self.scale[item])

    def _prefers_panels(self, histories: Rows, n_columns: int) -> bool:
        """Packing a column costs as much as streaming it eight times, and then pays fourfold."""
        n_entries = len(histories.indices) + len(histories.indptr)
        return (n_entries / 4 + 8 * self.n_items) * n_columns < n_entries * self.n_items

    def _panels(
        self,
        histories: Rows,
        items: Array,
        scale: Array,
        target: Any,
        n_threads: int,
        report: Report,
    ) -> None:
        work = len(histories.indices) + 8 * (histories.n_rows + self.n_items)
        n_threads = threads_for(work * len(items), n_threads)
        symmetric = self.diagonal is not None
        positive = histories.values is None or histories.values.min(initial=0) >= 0
        bounded = symmetric and positive and not isinstance(target, np.ndarray)
        step = 64 * (1 + STEP * n_threads // (64 * work))
        head = min(HEAD, step, len(items))
        for part in spans(head, head) + spans(len(items), step, head):
            sources, skip = items[part] if symmetric else None, bounded and part.start > 0
            _native.kernels.score_panels(
                histories, self.matrix, scale, items[part], sources, target, skip, n_threads
            )
            report(histories.n_rows * (part.stop - part.start) * self.n_items / len(items))

    def score(self, histories: Rows, out: Array, n_threads: int, report: Report) -> None:
        """out = histories @ B"""
        if len(out) > 1 and self._prefers_panels(histories, self.n_items):
            items = np.arange(self.n_items, dtype=np.int32)
            self._panels(histories, items, self.scale, out, n_threads, report)
        else:
            n_threads = threads_for(len(histories.indices) * self.n_items, n_threads)
            _native.kernels.score_rows(histories, self.matrix, self.scale, out, n_threads)
            report(out.size)

    def select(
        self,
        histories: Rows,
        items: Array,
        boost: Array | None,
        selection: Any,
        n_threads: int,
        report: Report,
    ) -> None:
        """Offer at least `items`, which come in the tie order, to the selection."""
        if self._prefers_panels(histories, len(items)):
            scale = self.scale if boost is None else (self.scale * boost).astype(self.dtype)
            self._panels(histories, items, scale, selection, n_threads, report)
            return
        for users in spans(histories.n_rows, BLOCK / self.n_items):
            scores = np.empty((users.stop - users.start, self.n_items), self.dtype)
            self.score(histories.span(users), scores, n_threads, report)
            if boost is not None:
                scores *= boost.astype(self.dtype)
            selection.offer_scores(scores, users.start, threads_for(8 * scores.size, n_threads))

    def score_pairs(self, histories: Rows, pairs: Rows, n_threads: int) -> Array:
        """The entries of histories @ B at the pattern of `pairs`."""
        by_item = pairs._replace(values=None).transpose()
        sums = np.empty(len(pairs.indices))
        work = 16 * float(np.sum(np.diff(histories.indptr) * np.diff(pairs.indptr)))
        n_threads = threads_for(work, n_threads)
        for items in spans(self.n_items, self.n_items * STEP / (work + 1)):
            _native.kernels.score_pairs(
                histories, self.matrix, by_item, sums, items.start, items.stop, n_threads
            )
        return np.asarray(
            by_item._replace(values=sums).transpose().values * self.scale[pairs.indices]
        )
