"""Decides whether a computed P is within the promised tolerance.

For A = G + diag(d) and any Z, one step of refinement, P (A P Z - Z), is the error of P Z. Random
columns Z show which columns of B are the most suspect, and unit columns then give the error of each
of their weights. The size of A P Z - Z alone lets through errors of several times the tolerance.
"""

import logging
from collections.abc import Callable
from typing import Any

import numpy as np

from ease_native._data._csr import Rows
from ease_native._linalg._square import N_PROBES
from ease_native._solvers._problem import Problem
from ease_native.typing import Array

logger = logging.getLogger("ease_native")

# Beyond this rms of A P Z - Z, P is too poor to measure its own error.
MAX_RESIDUAL = 1e-3
# The error that a weight may have, as a share of the largest weight of all and of its column's.
# These are tighter than the promise, because only the most suspect columns are measured.
OF_LARGEST, OF_COLUMN = 6e-5, 6e-4
# Where weights cancel to 0, no type does better than this.
NOISE = 1e-15
# Where d and G's diagonal lie within these, no entry of P that matters underflows in float32.
FLOAT32_RANGE = 1e-8, 1e10


class Inaccurate(ArithmeticError):
    """The weights miss the promised tolerance, so the fit must be repeated more precisely."""


def first_type(problem: Problem) -> np.dtype[Any]:
    """Start in float64 where the check could miss what float32 gets wrong.

    It cannot see underflow at extreme scales; what only a half-life makes that small is NOISE.
    And an item's weight for itself, 1 - d P_jj, cancels where d is far above G_jj.
    """
    diagonal, ridge, settings = problem.gram.diagonal, problem.ridge, problem.settings
    used = diagonal != 0
    sizes = np.append(diagonal[used] if settings.half_life is None else diagonal.max(), ridge)
    safe = FLOAT32_RANGE[0] <= sizes.min() and sizes.max() <= FLOAT32_RANGE[1] and used.any()
    if safe and settings.max_diagonal:
        strength = diagonal[used] / ridge[used]
        safe = strength.min() >= 1 / 1000 and strength.max() >= 1 / 100
    return np.dtype(np.float32 if safe else np.float64)


def is_mild(rows: Rows) -> bool:
    """Whether all values lie from 0 to 1. Counts and ratings seldom pass a float32 reduction."""
    return rows.values is None or bool(rows.values.min() >= 0 and rows.values.max() <= 1)


def reduced_type(mild: bool, strongest: float, strongest_eliminated: float) -> np.dtype[Any]:
    """The type to start the reduction in. An item's strength is G_jj / d_j.

    The check can miss two cancellations. If an eliminated item is strong, its P_jj is 1/d less
    nearly as much. If every item is weak, a seen item's score is 1 less nearly as much.
    """
    safe = mild and strongest_eliminated <= 32 and strongest >= 1 / 200
    return np.dtype(np.float32 if safe else np.float64)


def _row_dots(a: Array, b: Array) -> Array:
    return np.asarray(np.einsum("ij,ij->i", a, b))


def _row_rms(matrix: Array) -> Array:
    return np.asarray(np.sqrt(_row_dots(matrix, matrix) / N_PROBES))


def _columns(problem: Problem, precision: Array, diagonal: Array, items: Array) -> Array:
    """B[:, items], from those columns of P, which are overwritten, and diag(P)."""
    scales = problem.scales(diagonal)
    precision[items, np.arange(len(items))] = scales.shifted(diagonal)[items]
    precision *= scales.of_precision(diagonal)[items]
    if scales.rows is not None:
        precision *= scales.rows[:, None]
    return np.maximum(precision, 0) if problem.settings.nonnegative else precision


def check(
    problem: Problem,
    times: Callable[[Array], Array],
    diagonal: Array,
    n_threads: int,
    whole: Array | None = None,
) -> None:
    """Raises Inaccurate unless P passes. NaN fails.

    P is given as a product and a diagonal; and, if it is at hand, `whole`.
    """
    gram, ridge = problem.gram, problem.ridge[:, None]

    def solve(probes: Array, solved: Array | None = None) -> tuple[Array, Array]:
        """The product P Z for the probes Z, and its error."""
        solved = np.ascontiguousarray(times(probes) if solved is None else solved, np.float64)
        residual = gram.times(solved, n_threads)
        residual += ridge * solved
        residual -= probes
        size = np.sqrt(np.mean(_row_rms(residual) ** 2))
        if not (size <= MAX_RESIDUAL and diagonal.min() > 0):
            raise Inaccurate(f"the residual is {size:.1e}")
        return solved, times(residual)

    with np.errstate(all="ignore"):
        # The probes are not ±1, since one pair of items in 256 would get equal rows,
        # and their difference would then go unprobed.
        probes = np.random.default_rng(0).standard_normal((gram.n_items, N_PROBES))
        scales = problem.scales(diagonal)
        if scales.rows is not None:
            probes *= scales.rows[:, None] / np.sqrt(np.mean(scales.rows**2))
        solved, error = solve(probes)
        noise = 4 * np.finfo(error.dtype).eps  # all that the column of an unused item shows
        # An error in the scale of a column of P cancels in B.
        error = error - solved * (_row_dots(error, solved) / _row_dots(solved, solved))[:, None]
        norms, errors = _row_rms(solved / diagonal[:, None] - probes), _row_rms(error) / diagonal
        factors = -scales.of_precision(diagonal) * diagonal
        suspects = np.concatenate(
            [
                _largest(errors * factors, 5),
                _largest((errors - noise) / (norms + noise), 5),
                _largest(-diagonal * ridge[:, 0], 3),  # where the reduction cancels the most
                _largest(diagonal * gram.diagonal, 2),  # nearly determined by the other items
                _largest(norms * factors, 1),  # for the size of the largest weight
            ]
        )
        sizes, misses = [], []
        for items in suspects.reshape(-1, N_PROBES):
            units = items, np.arange(N_PROBES)
            probes[:] = 0
            probes[units] = 1
            solved, error = solve(probes, None if whole is None else whole[items].T)
            exact, true_diagonal = solved - error, diagonal.copy()
            true_diagonal[items] = exact[units]
            exact = _columns(problem, exact, true_diagonal, items)
            solved = _columns(problem, solved, diagonal, items)
            sizes.extend(np.abs(exact).max(axis=0))
            misses.extend(np.abs(solved - exact).max(axis=0))
        require_within_tolerance(np.array(misses), np.array(sizes))


def require_within_tolerance(errors: Array, sizes: Array) -> None:
    """Raises Inaccurate unless columns of B pass, given each one's largest error and weight."""
    share = np.max(errors / (np.minimum(OF_COLUMN * sizes, OF_LARGEST * sizes.max()) + NOISE))
    if not share <= 1:
        raise Inaccurate(f"the error is {share:.2g} times the limit")
    logger.info("Accepted: the error is %.2g of the limit", share)


def _largest(values: Array, count: int) -> Array:
    """Where the largest values are, with repeats if there are too few."""
    return np.resize(np.argpartition(values, -min(count, len(values)))[-count:], count)
