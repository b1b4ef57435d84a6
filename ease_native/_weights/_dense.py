"""Weights held as an items x items array: the form that serves fastest."""

from collections.abc import Iterator
from typing import Self

import numpy as np

from ease_native import _native
from ease_native._data._csr import Rows
from ease_native._data._stored import StoredArrays
from ease_native._runtime._steps import Report, spans, unreported
from ease_native._runtime._threads import threads_for
from ease_native._weights import _base
from ease_native._weights._base import ColumnBlock, Weights
from ease_native._weights._scales import Scales
from ease_native.typing import Array


class DenseWeights(Weights):
    """B = matrix * scale, with a scale per column.

    For a fitted model the matrix is P with its diagonal set apart: in plain EASE it is 0 there, and
    scale = -1 / diag(P). P is symmetric, so a column of B is as cheap to read as a row.
    """

    form = "dense"
    marking_arrays = mapped_arrays = ("precision", "weights")

    def __init__(
        self,
        matrix: Array,
        diagonal: Array | None = None,
        scales: Scales | None = None,
        symmetric: bool = False,
    ) -> None:
        """Without `scales`, the matrix is B itself."""
        self.matrix, self.diagonal, self.symmetric = matrix, diagonal, symmetric
        self.n_items, self.dtype = len(matrix), matrix.dtype
        if scales is None or diagonal is None:
            self.scale = np.ones(len(matrix), self.dtype)
        else:
            self.scales, self.scale = scales, scales.of_precision(diagonal).astype(self.dtype)

    @classmethod
    def from_precision(cls, precision: Array, diagonal: Array, scales: Scales) -> Self:
        """Take over the buffer of P, whatever is on its diagonal."""
        np.fill_diagonal(precision, scales.shifted(diagonal))
        return cls(precision, diagonal, scales, symmetric=True)

    def to_arrays(self) -> dict[str, Array]:
        return {"precision" if self.symmetric else "weights": self.matrix}

    @classmethod
    def from_arrays(
        cls, stored: StoredArrays, diagonal: Array, scales: Scales, n_users: int
    ) -> Self:
        shape = len(diagonal), len(diagonal)
        if "weights" in stored:
            return cls(stored.get("weights", shape, "f4", "f8"), diagonal)
        return cls(stored.get("precision", shape, "f4", "f8"), diagonal, scales, symmetric=True)

    def whole_precision(self) -> Array | None:
        return self.matrix if self.symmetric else None

    def rescaled(self, scales: Scales) -> Self:
        """Other weights in the same buffer, which leaves these ones invalid."""
        assert self.diagonal is not None
        return self.from_precision(self.matrix, self.diagonal, scales)

    def drop_negative(self, n_threads: int) -> bool:
        """In place. Every column's scale is negative, so P stays symmetric."""
        for rows in spans(self.n_items, 2**28 / self.n_items):
            _native.kernels.drop_positive(
                self.matrix[rows], threads_for(self.matrix.size, n_threads)
            )
        return True

    def score_rows(self, histories: Rows, out: Array, n_threads: int, report: Report) -> None:
        n_threads = threads_for(len(histories.indices) * self.n_items, n_threads)
        _native.kernels.score_rows(histories, self.matrix, self.scale, out, n_threads)
        report(out.size)

    def column_blocks(self, items: Array, n_threads: int) -> Iterator[ColumnBlock]:
        yield ColumnBlock(items, self.matrix, items if self.symmetric else None, self.scale)

    def prefers_columns(self, histories: Rows, items: Array) -> bool:
        # Packing a column costs as much as streaming it three times, and then pays fourfold.
        n_entries = len(histories.indices) + histories.n_rows
        return (n_entries / 4 + 3 * self.n_items) * len(items) < n_entries * self.n_items

    def prefers_pairs(self, histories: Rows, pairs: Rows) -> bool:
        # In weights that are streamed: one that is gathered costs 24, and each pair 128 more.
        n_entries, n_users = len(histories.indices), max(1, histories.n_rows)
        gathering = len(pairs.indices) * (24 * n_entries / n_users + 128)
        return self.symmetric and gathering < (n_entries + 2 * n_users) * self.n_items

    def score_pairs(self, histories: Rows, pairs: Rows, n_threads: int) -> Array:
        if len(pairs.indices) > self.n_items:  # then some share a column, and go item by item
            return super().score_pairs(histories, pairs, n_threads)
        out = np.empty(len(pairs.indices))
        work = 24 * len(out) * len(histories.indices) / max(1, pairs.n_rows)
        _native.kernels.score_pairs_by_user(
            histories, self.matrix, pairs, out, threads_for(work, n_threads)
        )
        return np.asarray(out * self.scale.take(pairs.indices))

    def shares(self, history: Rows, item: int, n_threads: int) -> Array:
        column = self.matrix[item] if self.symmetric else self.matrix[:, item]
        shares = np.multiply(column[history.indices], self.scale[item], dtype=np.float64)
        return np.asarray((shares if history.values is None else shares * history.values) + 0.0)

    def densify(self, n_threads: int) -> Self:
        return self

    def to_array(self, n_threads: int) -> Array:
        return self._write(_base.square_array(self.n_items, self.dtype), n_threads)

    def into_array(self, n_threads: int) -> Array:
        return self._write(self.matrix, n_threads)

    def _write(self, out: Array, n_threads: int) -> Array:
        """Write B to `out`, which may be the matrix itself: each row needs only its own."""
        units = self.inputs(Rows.units(np.arange(self.n_items, dtype=np.int32), self.n_items))
        for rows in spans(self.n_items, 2**28 / self.n_items):
            self.score_rows(units.span(rows), out[rows], n_threads, unreported)
        return out
