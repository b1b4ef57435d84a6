"""Updates P for a few changed users, in a pass over it instead of a new inverse.

With V their rows after and before the change, and S = diag(1, ..., -1, ...), G gains V'S V. By
Woodbury's identity P then loses W' inverse(S + W V') W, where W = V P.
"""

import logging
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from ease_native import _native
from ease_native._data._csr import Rows
from ease_native._data._dataset import Dataset
from ease_native._linalg import _square
from ease_native._native import _lapack
from ease_native._runtime import _memory, _threads
from ease_native._runtime._progress import Progress
from ease_native._runtime._steps import spans, unreported
from ease_native._solvers import _accuracy, _inverse
from ease_native._solvers._problem import Problem, Settings
from ease_native._weights._base import Weights
from ease_native._weights._dense import DenseWeights
from ease_native.parameters import declarations
from ease_native.typing import Array

logger = logging.getLogger("ease_native")

# Beyond this many rows of V per row of the smaller side of X, a new inverse may be as fast.
MAX_RANK = 1 / 8


def update(
    old_data: Dataset,
    old_parameters: Mapping[str, Any],
    weights: Weights,
    data: Dataset,
    problem: Problem,
    before: Rows,
    after: Rows,
) -> DenseWeights | None:
    """The new weights; or None if a refit is needed, or cheaper. The features are the same."""
    settings, n, old_precision = problem.settings, len(data.items), weights.whole_precision()
    if (
        old_precision is None
        or weights.diagonal is None
        or not _allows_update(Settings.checked(old_parameters), settings)
        # A pair that was returned in full would leave rounding where the weights should be 0.
        or (after.find(before.entry_rows(), before.indices) < 0).any()
    ):
        return None
    before = before.take(before.filled())
    rank, dtype = after.n_rows + before.n_rows, weights.dtype
    if (
        rank > MAX_RANK * min(n, len(data.users or ()))
        or _accuracy.first_type(problem).itemsize > dtype.itemsize
        or (dtype.itemsize * n + 32 * rank) * n > _memory.available()
    ):
        return None
    sources = old_data.items.find(data.items.ids, "X")
    precision = _widened(old_precision, weights.diagonal, sources, problem)
    try:
        if rank:
            _subtract(precision, Rows.stack([after, before]), after.n_rows, settings.n_threads)
        updated = _inverse.checked_weights(problem, precision)
    except (_accuracy.Inaccurate, np.linalg.LinAlgError) as error:
        logger.info("The update has drifted, so the model is refitted: %s", error)
        return None
    logger.info("Updated %d items at rank %d", n, rank)
    return updated


def _allows_update(old: Settings, new: Settings) -> bool:
    """Whether only the changed users' terms of G + diag(d) change, and P was kept whole."""
    for name, declaration in declarations().items():
        was, now = getattr(old, name), getattr(new, name)
        if declaration.forces_refit and (was or now):
            return False
        if declaration.changes in ("gram", "inverse") and was != now:
            return False
    return True


def _widened(old: Array, old_diagonal: Array, sources: Array, problem: Problem) -> Array:
    """A whole copy of P with the new items, which have no source and so far no users."""
    n = len(sources)
    precision = np.empty((n, n), old.dtype)
    n_threads = _threads.threads_for(n**2, problem.settings.n_threads)
    for rows in spans(n, 4096):
        _native.kernels.spread(old, sources, precision, rows.start, rows.stop, n_threads)
    np.fill_diagonal(precision, np.where(sources < 0, 1 / problem.ridge, old_diagonal[sources]))
    return precision


def _subtract(precision: Array, rows: Rows, n_added: int, n_threads: int) -> None:
    """The added rows take Z'Z from P, and the removed ones then give Y'Y back.

    Cholesky's factors keep the zeros between unrelated users exact, and so the ties among scores.
    """
    n, added, removed = len(precision), slice(n_added), slice(n_added, None)
    products = np.empty((rows.n_rows, n), precision.dtype)
    DenseWeights(precision, symmetric=True).score(rows, products, n_threads, unreported)
    products = products.astype(np.float64)
    small = rows.to_scipy() @ products.T
    small = (small + small.T) / 2
    with (
        Progress("Updating", len(small) * n**2) as progress,
        _square.blas_job(progress.advance, n_threads) as job,
    ):
        divide = _by_root(np.eye(n_added) + small[added, added])
        Z, F = divide(products[added]), divide(small[added])[:, removed]
        _lapack.add_gram(Z.astype(precision.dtype, order="C"), -1, precision, job)
        if n_added < len(small):
            divide = _by_root(np.eye(F.shape[1]) - small[removed, removed] + F.T @ F)
            Y = divide(products[removed] - F.T @ Z)
            _lapack.add_gram(Y.astype(precision.dtype, order="C"), 1, precision, job)
    _square.mirror(precision, n_threads)


def _by_root(matrix: Array) -> Callable[[Array], Array]:
    """Division by its lower Cholesky factor."""
    root = cholesky(matrix, lower=True, check_finite=False)
    return partial(solve_triangular, root, lower=True, check_finite=False)
