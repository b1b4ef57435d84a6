"""P = inverse(G + diag(d)): eliminate what the plan says, invert the core that is left, check."""

import logging
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from ease_native import _costs, _lapack, _memory, _planner, _precision, _square
from ease_native._costs import Plan
from ease_native._dense import DenseWeights
from ease_native._errors import PrecisionError
from ease_native._factored import FactoredWeights
from ease_native._gram import SparseGram
from ease_native._progress import Progress
from ease_native._reduction import Core, Reduction
from ease_native._rows import Array
from ease_native._variants import Problem

logger = logging.getLogger("ease_native")

FLOAT64 = np.dtype(np.float64)


def plan(problem: Problem, factored: bool = True, dtype: np.dtype[Any] | None = None) -> Plan:
    gram, settings = problem.gram, problem.settings
    if dtype is None:
        dtype = _precision.first_type(problem)
    dense = _costs.dense_route(gram, dtype, settings.n_threads)
    if settings.solver == "dense" or not isinstance(gram, SparseGram):
        return dense
    with np.errstate(over="ignore"):
        strength = gram.diagonal / problem.ridge
    factored = factored and not settings.nonnegative
    return _planner.plan(gram.rows, strength, dense, settings.n_threads, factored)


def fit(problem: Problem, factored: bool = True) -> DenseWeights | FactoredWeights:
    """The weights, in the dense form unless they may be `factored`."""
    gram = problem.gram
    for number, attempt in enumerate(_attempts(problem, factored)):
        _require_memory(problem, attempt, number == 0)
        logger.info("Fitting %d items by %r", gram.n_items, attempt)
        try:
            return _run(problem, attempt)
        except (_lapack.NotDefinite, _precision.Inaccurate) as error:
            logger.info("%s is not precise enough: %s", attempt.dtype, error)
    raise PrecisionError(
        f"G + λI cannot be inverted accurately, even in float64: G's diagonal reaches "
        f"{gram.diagonal.max():.3g} and regularization is {problem.settings.regularization:g}. "
        "Shrink large values with log1p, or raise regularization. A G given to fit_gram must be "
        "positive semidefinite."
    )


def _attempts(problem: Problem, factored: bool) -> Iterator[Plan]:
    yield (attempt := plan(problem, factored))
    if attempt.dtype != FLOAT64:
        yield (attempt := plan(problem, factored, FLOAT64))
    if attempt.route != "dense":
        yield _costs.dense_route(problem.gram, FLOAT64, problem.settings.n_threads)


def _require_memory(problem: Problem, attempt: Plan, is_first: bool) -> None:
    route = "densely" if attempt.route == "dense" else f"through a core of {attempt.core_size:,}"
    task = f"Fitting {problem.gram.n_items:,} items {route} in {attempt.dtype}"
    if problem.settings.nonnegative:
        task += ", with the dense weights that nonnegative needs,"
    remedy = "Drop the rarest items"
    if not is_first:
        task += ", as a cheaper fit was not precise enough,"
        remedy = "Shrink large values with log1p, raise regularization"
    _memory.require(attempt.peak_bytes, task, remedy)


def _run(problem: Problem, plan: Plan) -> DenseWeights | FactoredWeights:
    gram, n_threads = problem.gram, problem.settings.n_threads
    if plan.order is None:
        # Eliminating every user leaves G + diag(d), and its inverse is P itself.
        precision = _invert(Core(gram, problem.ridge), plan.dtype, n_threads)
    else:
        assert isinstance(gram, SparseGram)
        reduction = Reduction(gram, problem.ridge, plan.order, n_threads)
        factors = reduction.factors(_invert(reduction.take_core(), plan.dtype, n_threads))
        if plan.form == "factored":
            diagonal = reduction.precision_diagonal(factors.core, n_threads)
            times = partial(factors.times, n_threads=n_threads)
            _precision.check(problem, times, diagonal, n_threads)
            return FactoredWeights(factors, diagonal, problem.scales(diagonal))
        precision = factors.precision(n_threads)
    return checked(problem, precision)


def checked(problem: Problem, precision: Array) -> DenseWeights:
    """The weights in the buffer of P, if it passes the check."""
    n_threads = problem.settings.n_threads
    diagonal = precision.diagonal().astype(np.float64)
    times = partial(_square.times, precision, n_threads=n_threads)
    _precision.check(problem, times, diagonal, n_threads, precision)
    weights = DenseWeights.from_precision(precision, diagonal, problem.scales(diagonal))
    if problem.settings.nonnegative:
        weights.drop_negative(n_threads)
    return weights


def _invert(core: Core, dtype: Any, n_threads: int) -> Array:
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
