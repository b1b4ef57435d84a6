"""The weights of the higher-order model, exactly, from one inverse.

The features F are the items and the most frequent pairs of them. Column j of the weights is the
ridge regression of item j on all features but those in a set b: the item itself, and the pairs that
hold it. With P the inverse of F'F + diag(d), that column is -P[:, b] inverse(P[b, b]) e_j outside
b. For an item in no pair, this is plain EASE's -P[:, j] / P_jj.
"""

import logging

import numpy as np

from ease_native._data._csr import Rows
from ease_native._data._dataset import Dataset
from ease_native._data._events import Events
from ease_native._errors import PrecisionError
from ease_native._linalg import _square
from ease_native._linalg._gram import SparseGram
from ease_native._native import _lapack
from ease_native._runtime import _memory
from ease_native._runtime._progress import Progress
from ease_native._runtime._steps import spans
from ease_native._solvers import _accuracy, _dense_route, _solver
from ease_native._solvers._problem import Problem, Settings, require_interactions
from ease_native._weights._base import Weights
from ease_native._weights._paired import PairedWeights, with_pairs
from ease_native.parameters import HigherOrderParameters
from ease_native.typing import Array

logger = logging.getLogger("ease_native")

# Counts that are scanned at a time for the most frequent pairs.
BLOCK = 2**22


def frequent_pairs(histories: Rows, count: int, n_threads: int) -> Rows:
    """The `count` pairs (i, j < i) that most users have. Of equal ones, the earliest are taken."""
    n, gram = histories.n_columns, SparseGram(histories._replace(values=None))
    _memory.require(4 * n**2, f"Counting the pairs of {n:,} items", "Drop the rarest items")
    together = np.empty((n, n), np.float32)
    with Progress("Counting pairs", gram.flops) as progress:
        gram.fill(together, n_threads, progress.advance)
    best, bar = np.empty(0, np.int64), 0.0
    for rows in spans(n, BLOCK / n):
        found = np.flatnonzero(np.tril(together[rows], rows.start - 1) > bar) + rows.start * n
        best = np.append(best, found)
        best = best[np.argsort(-together.take(best), kind="stable")[:count]]
        bar = float(together.flat[best[-1]]) if len(best) == count else 0.0
    return Events(best // n, best % n, (n, n)).rows("the pairs")


def fit(data: Dataset, given: HigherOrderParameters, n_threads: int) -> PairedWeights:
    """The weights, in float32 if that keeps the promised precision."""
    require_interactions(data.popularity)
    histories = data.histories
    assert histories is not None
    item_ridge, pair_ridge = given.regularization, given.pair_regularization
    pairs = frequent_pairs(histories, given.n_pairs, n_threads)
    ridge = np.repeat([item_ridge, pair_ridge], [pairs.n_rows, len(pairs.indices)])
    # With a dropout of one half, each feature's penalty is the regularization plus its count.
    settings = Settings(regularization=ridge.min(), dropout=0.5, n_threads=n_threads)
    problem = Problem(SparseGram(with_pairs(histories, pairs)), ridge - ridge.min(), settings)
    try:
        return _without_own_pairs(problem, pairs, _solver.fit(problem, may_factor=False))
    except _accuracy.Inaccurate as error:
        logger.info("The pairs' weights are not precise enough: %s", error)
    plan, run = _dense_route.offer(problem, _solver.FLOAT64)
    task = f"Fitting {len(ridge):,} items and pairs in float64"
    _memory.require(plan.peak_bytes, task, "Lower n_pairs, raise regularization")
    try:
        return _without_own_pairs(problem, pairs, run(problem))
    except (_lapack.NotDefinite, _accuracy.Inaccurate) as error:
        raise PrecisionError(
            "The pairs' weights cannot be solved accurately, even in float64. Shrink large values "
            f"with log1p, or raise regularization and pair_regularization, now {item_ridge:g} and "
            f"{pair_ridge:g}."
        ) from error


def _without_own_pairs(problem: Problem, pairs: Rows, plain: Weights) -> PairedWeights:
    """From plain EASE over all features, whose buffer is taken over."""
    precision, diagonal, n = plain.whole_precision(), plain.diagonal, pairs.n_rows
    assert precision is not None
    assert diagonal is not None
    task = f"The weights of {len(precision):,} items and pairs"
    _memory.require(precision[:, :n].nbytes, task, "Drop the rarest items")
    matrix = precision[:, :n] * (-1 / diagonal[:n]).astype(precision.dtype)
    np.fill_diagonal(precision, diagonal)

    # Row j lists the barred features of item j, and begins with the item itself.
    owners = np.concatenate([np.arange(n), pairs.entry_rows(), pairs.indices])
    features = np.append(np.arange(len(precision)), np.arange(n, len(precision)))
    barred = Events(owners, features, (n, len(precision))).rows("the pairs")
    n_barred, growth = np.diff(barred.indptr), np.zeros(n)
    for item in np.flatnonzero(n_barred > 1).tolist():
        own = barred.span(slice(item, item + 1)).indices
        rows = precision[own].astype(np.float64)
        mixture = np.linalg.solve(rows[:, own], np.eye(1, len(own))[0])
        matrix[:, item] = -np.einsum("i,ij->j", mixture, rows)
        matrix[own, item] = 0
        growth[item] = np.abs(mixture * diagonal[own]).sum()

    # P has passed its check, but mixing its columns adds their errors up.
    suspects = [np.argsort(-key)[: _square.N_PROBES] for key in (growth, n_barred)]
    errors = [_errors(problem, precision, matrix, barred, items) for items in suspects]
    sizes = np.maximum(matrix.max(axis=0), -matrix.min(axis=0)).astype(np.float64)
    measured = np.zeros(n)
    measured[np.concatenate(suspects)] = np.concatenate(errors)
    _accuracy.require_within_tolerance(measured, sizes)
    return PairedWeights(matrix, pairs, diagonal[:n].copy())


def _errors(problem: Problem, precision: Array, matrix: Array, barred: Rows, items: Array) -> Array:
    """The largest error in the column of each of up to N_PROBES items, by a step of refinement."""
    n_threads = problem.settings.n_threads
    columns = np.zeros((len(matrix), _square.N_PROBES))
    columns[:, : len(items)] = matrix[:, items]
    columns[items, np.arange(len(items))] = -1
    residuals = problem.gram.times(columns, n_threads) + problem.ridge[:, None] * columns
    owns = [barred.span(slice(item, item + 1)).indices for item in items.tolist()]
    for column, own in enumerate(owns):
        residuals[own, column] = 0
    solved, errors = _square.times(precision, residuals, n_threads), []
    for column, own in zip(solved.T, owns, strict=False):
        rows = precision[own].astype(np.float64)
        mixture = np.linalg.solve(rows[:, own], column[own])
        errors.append(np.abs(column - np.einsum("i,ij->j", mixture, rows)).max())
    return np.array(errors)
