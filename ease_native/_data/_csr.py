"""The one sparse format that the kernels take."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from ease_native import _native
from ease_native._runtime import _memory
from ease_native.typing import Array


class Rows(NamedTuple):
    """A sparse matrix in canonical CSR form: each row's columns rise, and no zero is stored.

    SciPy's classes are not used, because making one takes longer than a whole recommendation, and
    they must store the ones of a binary matrix. Two kinds of rows may break the rules above: those
    that are still being built or rearranged, and the right-hand sides of factored weights.
    """

    indptr: Array  # int64
    indices: Array  # int32
    values: Array | None  # float64, or None for all ones
    n_columns: int
    origin: Array | None = None  # Of training histories only: each row's user, in int32, or -1.

    @classmethod
    def units(cls, columns: Array, n_columns: int) -> "Rows":
        """A row for each of `columns`, which holds a single 1 in that column."""
        return cls(np.arange(len(columns) + 1, dtype=np.int64), columns, None, n_columns)

    @classmethod
    def from_scipy(cls, csr: Any) -> "Rows":
        indptr, indices = csr.indptr.astype(np.int64), csr.indices.astype(np.int32, copy=False)
        return cls(indptr, indices, csr.data.astype(np.float64, copy=False), csr.shape[1])

    @classmethod
    def stack(cls, parts: Sequence["Rows"]) -> "Rows":
        """The rows of all the parts, one part below another."""
        starts = np.cumsum([0, *(len(part.indices) for part in parts)])
        ends = (part.indptr[1:] + start for part, start in zip(parts, starts, strict=False))
        binary = all(part.values is None for part in parts)
        return cls(
            np.concatenate([starts[:1], *ends], dtype=np.int64),
            np.concatenate([part.indices for part in parts]),
            None if binary else np.concatenate([part.numbers() for part in parts]),
            parts[0].n_columns,
        )

    @property
    def n_rows(self) -> int:
        return len(self.indptr) - 1

    def is_canonical(self) -> bool:
        fits = self.values is None or len(self.values) == len(self.indices)
        return fits and _native.kernels.is_canonical(self.indptr, self.indices, self.n_columns)

    def span(self, rows: slice) -> "Rows":
        """A slice of consecutive rows, which shares their entries and copies none."""
        if rows.stop - rows.start == self.n_rows:
            return self
        indptr = self.indptr[rows.start : rows.stop + 1]
        entries = slice(indptr[0], indptr[-1])
        values = None if self.values is None else self.values[entries]
        origin = None if self.origin is None else self.origin[rows]
        return Rows(indptr - indptr[0], self.indices[entries], values, self.n_columns, origin)

    def take(self, rows: Array, origin: Array | None = None) -> "Rows":
        """The rows at these int32 positions. Position -1 gives an empty row."""
        if len(rows) > 64:
            n_entries = int(np.maximum(self.indptr[rows + 1] - self.indptr[rows], 0).sum())
            size = (4 if self.values is None else 12) * n_entries
            _memory.require(size, f"A copy of {len(rows):,} rows", "Pass fewer users at a time")
        return Rows(*_native.kernels.take_rows(self, rows), self.n_columns, origin)

    def where(self, kept: Array) -> "Rows":
        """The same rows with only the entries at which `kept` is true."""
        return Rows(*_native.kernels.keep_entries(self, kept), self.n_columns)

    def renumbered(self, places: Array, n_columns: int) -> "Rows":
        """Column j becomes column places[j]. Those that are used must keep their order."""
        return self._replace(indices=places[self.indices], n_columns=n_columns)

    def find(self, rows: Array, columns: Array) -> Array:
        """For each pair of an int32 row and column, the position of its entry, or -1."""
        return _native.kernels.find_entries(self, rows, columns)

    def filled(self) -> Array:
        """The int32 positions of the rows that have entries."""
        return np.flatnonzero(np.diff(self.indptr)).astype(np.int32)

    def positive(self) -> "Rows":
        """The same rows with only their positive entries."""
        return self if self.values is None else self.where(self.values > 0)

    def numbers(self) -> Array:
        """The value of each entry, including the ones that a binary matrix does not store."""
        return np.ones(len(self.indices)) if self.values is None else self.values

    def entry_rows(self) -> Array:
        """The row that each entry is in."""
        return np.repeat(np.arange(self.n_rows, dtype=np.int32), np.diff(self.indptr))

    def column_counts(self) -> Array:
        """The number of entries in each column."""
        return _native.kernels.count_columns(self.indices, self.n_columns)

    def transpose(self, n_threads: int = 1) -> "Rows":
        # Each thread keeps its own count for every column, so a small matrix gets few threads.
        n_threads = min(n_threads, 1 + len(self.indices) // (8 * self.n_columns + 2**16))
        return Rows(*_native.kernels.transpose(self, None, n_threads), self.n_rows)

    def tidied(self) -> "Rows":
        """Sort each row, sum its repeats, and drop the entries in column -1. Zeros stay.

        The arrays of these rows are changed in place.
        """
        n_kept = _native.kernels.tidy_rows(self)
        if n_kept == len(self.indices):
            return self
        values = None if self.values is None else self.values[:n_kept].copy()
        return Rows(self.indptr, self.indices[:n_kept].copy(), values, self.n_columns)

    def to_scipy(self, dtype: Any = np.float64) -> Any:
        values = np.ones(len(self.indices), dtype) if self.values is None else self.values
        shape = self.n_rows, self.n_columns
        return sp.csr_array((values, self.indices, self.indptr), shape=shape, dtype=dtype)
