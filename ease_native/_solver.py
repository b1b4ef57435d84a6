"""P = inverse(G + λI), in float32 where that is accurate enough and else in float64."""

import logging
import math
from typing import Any

import numpy as np

from ease_native import _gram, _lapack, _memory, _threads
from ease_native._errors import PrecisionError
from ease_native._gram import Gram
from ease_native._progress import Progress
from ease_native._rows import Array
from ease_native._weights import DenseWeights

logger = logging.getLogger("ease_native")

MAX_RESIDUAL = 3e-5
N_PROBES = 8  # as in src/gram.pxi
# Where λ and G's diagonal lie within these, no entry of P that matters underflows in float32.
FLOAT32_RANGE = 1e-8, 1e10


def solve(gram: Gram, regularization: float, n_threads: int) -> DenseWeights:
    if gram.n_items:
        _require_memory(gram, np.float32)
    diagonal = gram.diagonal()
    if not diagonal.any():
        raise ValueError("there are no interactions to learn from: the input is empty or all zeros")
    sizes = np.append(diagonal[diagonal != 0], regularization)
    in_range = FLOAT32_RANGE[0] <= sizes.min() and sizes.max() <= FLOAT32_RANGE[1]

    for dtype in (np.float32, np.float64) if in_range else (np.float64,):
        _require_memory(gram, dtype)
        try:
            precision = _invert(gram, regularization, dtype, n_threads)
        except _lapack.NotDefinite:
            logger.info("G + λI is not positive definite in %s", dtype.__name__)
            continue
        residual = _residual(gram, regularization, precision, n_threads)
        logger.info(
            "Inverted %d items in %s: residual %.1e", gram.n_items, dtype.__name__, residual
        )
        if residual <= MAX_RESIDUAL:
            return DenseWeights.from_precision(precision)
        del precision  # before the next attempt asks for twice as much
    raise PrecisionError(
        f"G + λI cannot be inverted accurately, even in float64: G's diagonal reaches "
        f"{diagonal.max():.3g} and regularization is {regularization:g}. Shrink large values with "
        "log1p, or raise regularization. A G given to fit_gram must be positive semidefinite."
    )


def _require_memory(gram: Gram, dtype: Any) -> None:
    _memory.require(
        np.dtype(dtype).itemsize * gram.n_items**2 + gram.scratch_bytes,
        f"The dense inverse of {gram.n_items:,} items in {dtype.__name__}",
        "Drop the rarest items"
        if dtype is np.float32
        else "float32 was not precise enough. Shrink large values with log1p, raise regularization",
    )


def _invert(gram: Gram, regularization: float, dtype: Any, n_threads: int) -> Array:
    n = gram.n_items
    matrix = np.empty((n, n), dtype)
    with Progress(f"Fitting {n:,} items", gram.flops + n**3) as progress:
        gram.fill(matrix, n_threads, progress.advance)
        matrix.flat[:: n + 1] += regularization
        with _threads.blas_threads(n_threads):
            _lapack.invert(matrix, _gram.blas_job(progress.advance, n_threads))
        _gram.mirror(matrix, _threads.after_blas(8 * n**2, n_threads))
    return matrix


def _residual(gram: Gram, regularization: float, precision: Array, n_threads: int) -> float:
    """rms((G + λI) P Z - Z) in float64, for seeded ±1 columns Z."""
    probes = np.random.default_rng(0).choice([-1.0, 1.0], (gram.n_items, N_PROBES))
    n_threads = _threads.after_blas(8 * gram.n_items**2 + gram.flops / 1000, n_threads)
    solved = _gram.dense_times(precision, probes, n_threads)
    with np.errstate(all="ignore"):
        error = gram.times(solved, n_threads) + regularization * solved - probes
        return math.sqrt(np.mean(error**2))
