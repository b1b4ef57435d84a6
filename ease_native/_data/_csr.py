"""The one sparse format that the kernels take."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from ease_native import _native
from ease_native._runtime import _memory
from ease_native.typing import Array


class Rows(NamedTuple):
    """Canonical CSR: each row's columns rise, and no zero is stored.

    SciPy's classes take longer to construct than one recommendation does, and must store
    the ones of a binary matrix. Rows that are still being built or only rearranged, and the
    factors' right-hand sides, do without those two rules.
    """

    indptr: Array  # int64
    indices: Array  # int32
    values: Array | None  # float64, or None for all ones
    n_columns: int
    origin: Array | None = None  # for training histories, each row's user: int32, -1 for nobody

    @classmethod
    def units(cls, columns: Array, n_columns: int) -> "Rows":
        """One entry to a row."""
        return cls(np.arange(len(columns) + 1, dtype=np.int64), columns, None, n_columns)

    @classmethod
    def from_scipy(cls, csr: Any) -> "Rows":
        indptr, indices = csr.indptr.astype(np.int64), csr.indices.astype(np.int32, copy=False)
        return cls(indptr, indices, csr.data.astype(np.float64, copy=False), csr.shape[1])

    @classmethod
    def stack(cls, parts: Sequence["Rows"]) -> "Rows":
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
        """Consecutive rows, without a copy of their entries."""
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
        """The entries at which `kept` is true."""
        return Rows(*_native.kernels.keep_entries(self, kept), self.n_columns)

    def renumbered(self, places: Array, n_columns: int) -> "Rows":
        """Column j becomes column places[j]. Those that are used must keep their order."""
        return self._replace(indices=places[self.indices], n_columns=n_columns)

    def find(self, rows: Array, columns: Array) -> Array:
        """The entry of each pair of int32 row and column, or -1 if there is none."""
        return _native.kernels.find_entries(self, rows, columns)

    def filled(self) -> Array:
        """The int32 positions of the rows that have entries."""
        return np.flatnonzero(np.diff(self.indptr)).astype(np.int32)

    def positive(self) -> "Rows":
        return self if self.values is None else self.where(self.values > 0)

    def numbers(self) -> Array:
        return np.ones(len(self.indices)) if self.values is None else self.values

    def entry_rows(self) -> Array:
        return np.repeat(np.arange(self.n_rows, dtype=np.int32), np.diff(self.indptr))

    def column_counts(self) -> Array:
        return _native.kernels.count_columns(self.indices, self.n_columns)

    def transpose(self, n_threads: int = 1) -> "Rows":
        # Each thread counts the columns for itself.
        n_threads = min(n_threads, 1 + len(self.indices) // (8 * self.n_columns + 2**16))
        return Rows(*_native.kernels.transpose(self, None, n_threads), self.n_rows)

    def tidied(self) -> "Rows":
        """Made canonical but for zeros, in place: repeats are summed, and column -1 is dropped."""
        n_kept = _native.kernels.tidy_rows(self)
        if n_kept == len(self.indices):
            return self
        values = None if self.values is None else self.values[:n_kept].copy()
        return Rows(self.indptr, self.indices[:n_kept].copy(), values, self.n_columns)

    def to_scipy(self, dtype: Any = np.float64) -> Any:
        values = np.ones(len(self.indices), dtype) if self.values is None else self.values
        shape = self.n_rows, self.n_columns
        return sp.csr_array((values, self.indices, self.indptr), shape=shape, dtype=dtype)
