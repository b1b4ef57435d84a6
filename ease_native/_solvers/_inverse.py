"""The steps that the exact routes share: inverting a dense core, and accepting a whole P."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ease_native._data._csr import Rows
from ease_native._linalg import _square
from ease_native._linalg._gram import Gram
from ease_native._native import _lapack
from ease_native._runtime._progress import Progress
from ease_native._solvers import _accuracy
from ease_native._solvers._problem import Problem
from ease_native._weights._dense import DenseWeights
from ease_native.typing import Array


class Core(NamedTuple):
    """gram + diag(diagonal) + edges + edges', whose first n_users rows are negative definite."""

    gram: Gram
    diagonal: Array
    edges: Rows | None = None
    n_users: int = 0


def invert(core: Core, dtype: np.dtype[Any], n_threads: int) -> Array:
    """The inverse of the core, as a new symmetric array."""
    n = core.gram.n_items
    matrix = np.empty((n, n), dtype)
    with Progress(f"Inverting {n:,} rows", core.gram.flops + n**3) as progress:
        core.gram.fill(matrix, n_threads, progress.advance)
        matrix.flat[:: n + 1] += core.diagonal
        if core.edges is not None:
            matrix[core.edges.indices, core.edges.entry_rows()] += core.edges.values
        with _square.blas_job(progress.advance, n_threads) as job:
            _lapack.invert(matrix, core.n_users, job)
        _square.mirror(matrix, n_threads)
    return matrix


def checked_weights(problem: Problem, precision: Array) -> DenseWeights:
    """The weights in the buffer of P, if P passes the check of its accuracy."""
    n_threads = problem.settings.n_threads
    diagonal = precision.diagonal().astype(np.float64)
    times = partial(_square.times, precision, n_threads=n_threads)
    _accuracy.check(problem, times, diagonal, n_threads, precision)
    weights = DenseWeights.from_precision(precision, diagonal, problem.scales(diagonal))
    if problem.settings.nonnegative:
        weights.drop_negative(n_threads)
    return weights
