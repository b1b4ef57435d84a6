"""The weights of the sequential model: B = inverse(S'S + diag(d)) (R + reverse R'), R = S'T.

Below, A is the first bracket, P its inverse and M the second. Row i of B needs only row i of P, so
B is written over P, and the fit holds one dense array unless M is dense too.
"""

import logging
from typing import Any, NamedTuple, Self

import numpy as np

from ease_native import _native
from ease_native._data._csr import Rows
from ease_native._errors import Message, PrecisionError
from ease_native._linalg import _square
from ease_native._linalg._lagged import WINDOW, LaggedSums, Positions
from ease_native._native import _lapack
from ease_native._runtime import _memory
from ease_native._runtime._progress import Progress
from ease_native._runtime._steps import spans
from ease_native._runtime._threads import threads_for
from ease_native._solvers import _accuracy, _costs, _inverse
from ease_native._weights._dense import DenseWeights
from ease_native.parameters import SequentialParameters
from ease_native.typing import Array

logger = logging.getLogger("ease_native")

# The share of M's entries above which BLAS multiplies by it faster than the sparse kernel does.
DENSE_SHARE = 1 / 4
# Multiplications per thread between two chances for Ctrl-C.
STEP = 2**33
# The rows of P that BLAS multiplies at a time.
STRIP = 1024
# A column's probes give the root of the sum of its squared errors, which no single error exceeds.
# Eight probes underestimate that root by this factor once in a thousand times.
UNDERESTIMATE = 3


class Regression(NamedTuple):
    """The regression of the next item on the latest ones."""

    gram: LaggedSums  # S'S
    ridge: Array  # d
    moments: LaggedSums  # M
    transposed_moments: LaggedSums
    n_threads: int

    @classmethod
    def of(
        cls, sequences: Rows, popularity: Array, settings: SequentialParameters, n_threads: int
    ) -> Self:
        _memory.require(
            48 * len(sequences.indices),
            f"Ordering {len(sequences.indices):,} interactions",
            "Drop the oldest ones",
        )
        positions = Positions.of(sequences, n_threads)
        weights = np.maximum(settings.decay ** np.arange(WINDOW), settings.floor)
        share = settings.dropout / (1 - settings.dropout)
        return cls(
            LaggedSums.gram(positions, weights),
            settings.regularization + share * np.maximum(popularity, 1.0),
            LaggedSums.transitions(positions, weights, 1, settings.reverse),
            LaggedSums.transitions(positions, weights, settings.reverse, 1),
            n_threads,
        )


def unsolvable(regression: Regression) -> PrecisionError:
    return PrecisionError(
        "The sequences' regression cannot be solved accurately, even in float64, as the smallest "
        f"penalty is only {regression.ridge.min():g}. Raise regularization."
    )


def fit(regression: Regression) -> DenseWeights:
    """The exact weights, in float32 if that keeps the promised precision."""
    low, high = _accuracy.FLOAT32_RANGE
    is_ordinary = low <= regression.ridge.min() and regression.ridge.max() <= high
    for dtype in [np.float32, np.float64] if is_ordinary else [np.float64]:
        try:
            return _solve(regression, np.dtype(dtype))
        except (_lapack.NotDefinite, _accuracy.Inaccurate) as error:
            logger.info("%s is not precise enough: %s", np.dtype(dtype), error)
    raise unsolvable(regression)


def _solve(regression: Regression, dtype: np.dtype[Any]) -> DenseWeights:
    n, n_threads = regression.gram.n_items, regression.n_threads
    square_bytes = dtype.itemsize * n**2
    sparse_bytes = 12 * int(regression.moments.room(np.arange(n)).sum())
    _memory.require(
        square_bytes + min(square_bytes, sparse_bytes) + _costs.BLAS_BYTES * n_threads,
        f"Fitting the sequences of {n:,} items in {dtype}",
        Message("Set {neighbors=100} for a close approximation. Otherwise drop the rarest items"),
    )
    columns = _sparse_columns(regression)
    matrix = _inverse.invert(_inverse.Core(regression.gram, regression.ridge), dtype, n_threads)
    diagonal = matrix.diagonal().astype(np.float64)
    probes = np.random.default_rng(0).standard_normal((n, _square.N_PROBES))
    with np.errstate(all="ignore"):
        expected = _true_products(regression, matrix, probes)
        if columns is None:
            _multiply_densely(matrix, regression.moments, n_threads)
        else:
            _multiply_sparsely(matrix, columns, n_threads)
        _check(matrix, probes, expected, n_threads)
    return DenseWeights(matrix, diagonal)


def _sparse_columns(regression: Regression) -> Rows | None:
    """M' as sparse rows, or None if it has too many entries for that to pay."""
    n = regression.gram.n_items
    parts, n_entries = [], 0
    items = np.arange(n, dtype=np.int32)
    for _, rows in regression.transposed_moments.sparse_rows(items, regression.n_threads):
        parts.append(rows)
        n_entries += len(rows.indices)
        if n_entries > DENSE_SHARE * n**2:
            return None
    return Rows.stack(parts)


def _multiply_sparsely(matrix: Array, columns: Rows, n_threads: int) -> None:
    n, work = len(matrix), len(columns.indices) + 8 * len(matrix)
    with Progress("Multiplying", n) as progress:
        for rows in spans(n, 64 * (1 + STEP * n_threads // (64 * work))):
            threads = threads_for(64 * work, n_threads)
            _native.kernels.multiply_in_place(matrix[rows], columns, threads)
            progress.advance(rows.stop - rows.start)


def _multiply_densely(matrix: Array, moments: LaggedSums, n_threads: int) -> None:
    n, dense = len(matrix), np.empty_like(matrix)
    with Progress("Multiplying", moments.flops + 2 * n**3) as progress:
        moments.fill(dense, n_threads, progress.advance, lower=False)
        with _square.blas_job(progress.advance, n_threads) as job:
            for rows in spans(n, STRIP):
                strip = matrix[rows].copy()
                matrix[rows] = 0
                _lapack.add_product(strip, dense, matrix[rows], job)


def _true_products(regression: Regression, precision: Array, probes: Array) -> Array:
    """B'Z = M' inverse(A) Z. One step of refinement removes nearly all of P's own error from it."""
    n_threads = regression.n_threads
    solved = _square.times(precision, probes, n_threads)
    residual = regression.gram.times(solved, n_threads)
    residual += regression.ridge[:, None] * solved - probes
    if not (size := np.sqrt(np.mean(residual**2))) <= _accuracy.MAX_RESIDUAL:
        raise _accuracy.Inaccurate(f"the residual is {size:.1e}")
    solved -= _square.times(precision, residual, n_threads)
    return regression.transposed_moments.times(solved, n_threads)


def _check(weights: Array, probes: Array, expected: Array, n_threads: int) -> None:
    """Raises Inaccurate unless every column of the weights is within the promised tolerance."""
    n = len(weights)
    found, largest = np.zeros_like(probes), np.zeros(n, weights.dtype)
    threads = threads_for(8 * weights.size, n_threads)
    for rows in spans(n, 2**28 * threads / n):
        _native.kernels.add_transposed_times(weights[rows], probes[rows], found, largest, threads)
    errors = UNDERESTIMATE * np.sqrt(np.mean((found - expected) ** 2, axis=1))
    _accuracy.require_within_tolerance(errors, largest.astype(np.float64))
