"""The Gram matrix G = X'X."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from ease_native import _native
from ease_native._data._csr import Rows
from ease_native._linalg import _square
from ease_native._native import _lapack
from ease_native._runtime import _threads
from ease_native._runtime._lazy import lazy
from ease_native._runtime._steps import Report, spans
from ease_native.typing import Array

# One step of the sparse walk takes about as long as this many float32 flops of BLAS.
WALK_FLOPS = 90
# Elements in a temporary dense block.
BLOCK = 2**22


def user_weights(rows: Rows, damping: float) -> Array | None:
    """How much each user counts in G, w; or None if all count 1."""
    return np.maximum(np.diff(rows.indptr), 1.0) ** -damping if damping else None


def weighted_transpose(rows: Rows, weights: Array | None, n_threads: int) -> Rows:
    """The transpose of X with each user's entries times their weight: X' diag(weights)."""
    columns = rows.transpose(n_threads)
    if weights is None:
        return columns
    factors = weights[columns.indices]
    if columns.values is not None:
        factors *= columns.values
    return columns._replace(values=factors)


def walk_flops(rows: Rows) -> Array:
    """What it costs to walk each user's pairs of items, in flops of BLAS."""
    return WALK_FLOPS / 2 * np.diff(rows.indptr).astype(np.float64) ** 2


def walk(
    kernel: Callable[..., None],
    rows: Rows,
    columns: Rows,
    out: Array,
    n_threads: int,
    report: Report,
) -> None:
    """Run one of the two Gram kernels over all the items, in steps."""
    n, flops = rows.n_columns, float(walk_flops(rows).sum())
    n_threads = _threads.threads_for(flops / 4 + n**2, n_threads)
    for items in spans(n, min(8192, n * _square.STEP_FLOPS / 2 / (flops + 1))):
        kernel(rows, columns, out, items.start, items.stop, n_threads)
        report(flops * (items.stop - items.start) / n)


class Gram(Protocol):
    """A source of G, which writes it into a buffer and multiplies by it."""

    n_items: int
    flops: float  # the work that `fill` reports in all
    scratch_bytes: int  # the memory that `fill` needs besides its output

    @property
    def diagonal(self) -> Array: ...

    @property
    def sparse(self) -> "SparseGram | None":
        """This matrix as a product of sparse rows, which most routes need; None if it is not."""

    def fill(self, out: Array, n_threads: int, report: Report) -> None:
        """Write the lower triangle of G to `out`."""

    def times(self, probes: Array, n_threads: int) -> Array:
        """G @ probes in float64."""


class SparseGram:
    """X' diag(weights) X. Short rows are walked pair by pair; long ones go to BLAS as dense."""

    def __init__(self, rows: Rows, weights: Array | None = None) -> None:
        self.rows, self.weights, self.n_items = rows, weights, rows.n_columns
        walks = walk_flops(rows)
        self._heavy = walks > self.n_items**2
        # BLAS sums in the output's type, and float32 stops counting at 2²⁴.
        if not 16 <= np.count_nonzero(self._heavy) <= rows.n_rows < 2**24:
            self._heavy[:] = False
        self.flops = float(np.where(self._heavy, float(self.n_items) ** 2, walks).sum())
        self._block_rows = max(256, BLOCK // max(1, self.n_items))
        entry_bytes = 4 if rows.values is None and weights is None else 12
        self.scratch_bytes = entry_bytes * len(rows.indices)
        if self._heavy.any():
            n_dense = min(int(np.count_nonzero(self._heavy)), self._block_rows)
            self.scratch_bytes = 2 * self.scratch_bytes + 4 * n_dense * self.n_items

    @property
    def sparse(self) -> "SparseGram":
        return self

    @lazy
    def diagonal(self) -> Array:
        rows, terms = self.rows, None
        with np.errstate(over="ignore"):
            if self.weights is not None:
                terms = np.repeat(self.weights, np.diff(rows.indptr))
            if rows.values is not None:
                terms = rows.values**2 if terms is None else terms * rows.values**2
        if terms is None:
            return rows.column_counts()
        return np.bincount(rows.indices, terms, self.n_items)

    def fill(self, out: Array, n_threads: int, report: Report) -> None:
        heavy, light = (np.flatnonzero(m).astype(np.int32) for m in (self._heavy, ~self._heavy))
        rows = self.rows.take(light) if len(heavy) else self.rows
        columns = weighted_transpose(
            rows, None if self.weights is None else self.weights[light], n_threads
        )
        walk(_native.kernels.gram_rows, rows, columns, out, n_threads, report)
        if len(heavy):
            with _square.blas_job(report, n_threads) as job:
                self._add_dense(heavy, out, job)

    def _add_dense(self, users: Array, out: Array, job: _lapack.Job) -> None:
        """Add these users through BLAS, which takes the roots of weights of one sign at a time."""
        weights = np.ones(len(users)) if self.weights is None else self.weights[users]
        for sign in (1, -1):
            chosen, roots = users[sign * weights > 0], np.sqrt(sign * weights[sign * weights > 0])
            for part in spans(len(chosen), self._block_rows):
                block = self.rows.take(chosen[part]).to_scipy(out.dtype).toarray()
                if self.weights is not None:
                    block *= roots[part, None]
                _lapack.add_gram(block, sign, out, job)

    def times(self, probes: Array, n_threads: int) -> Array:
        n_threads = _threads.threads_for(64 * len(self.rows.indices), n_threads)
        return _native.kernels.gram_times(self.rows, self.weights, probes, n_threads)
