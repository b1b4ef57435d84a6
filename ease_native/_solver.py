"""P = inverse(G + λI): eliminate what the plan says, invert the core that is left, and check."""

import logging
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from ease_native import _costs, _gram, _lapack, _memory, _planner, _precision, _threads
from ease_native._costs import Plan
from ease_native._dense import DenseWeights
from ease_native._errors import PrecisionError, positive_float
from ease_native._factored import FactoredWeights
from ease_native._gram import Gram, SparseGram
from ease_native._progress import Progress
from ease_native._reduction import Core, Reduction
from ease_native._rows import Array
from ease_native._weights import Weights

logger = logging.getLogger("ease_native")

FLOAT64 = np.dtype(np.float64)


class Settings(NamedTuple):
    regularization: float
    solver: str
    n_threads: int

    @classmethod
    def checked(cls, regularization: Any, solver: Any, n_threads: Any) -> Self:
        if solver not in ("auto", "dense"):
            raise ValueError(f"solver must be 'auto' or 'dense', not {solver!r}")
        return cls(
            positive_float("regularization", regularization), solver, _threads.resolve(n_threads)
        )


def plan(
    gram: Gram, settings: Settings, factored: bool = True, dtype: np.dtype[Any] | None = None
) -> Plan:
    regularization, solver, n_threads = settings
    _memory.require(
        64 * gram.n_items,
        f"A model of {gram.n_items:,} items",
        "Number the items from 0, pass a table",
    )
    if not gram.diagonal.any():
        raise ValueError("there are no interactions to learn from: the input is empty or all zeros")
    if dtype is None:
        dtype = _precision.first_type(gram.diagonal, regularization)
    dense = _costs.dense_route(gram, dtype, n_threads)
    if solver == "dense" or not isinstance(gram, SparseGram):
        return dense
    return _planner.plan(gram.rows, regularization, dense, n_threads, factored)


def fit(gram: Gram, settings: Settings, factored: bool = True) -> Weights:
    """The weights, in the dense form unless they may be `factored`."""
    regularization, _, n_threads = settings
    for number, attempt in enumerate(_attempts(gram, settings, factored)):
        _require_memory(gram, attempt, number == 0)
        logger.info("Fitting %d items by %r", gram.n_items, attempt)
        try:
            return _run(gram, regularization, attempt, n_threads)
        except (_lapack.NotDefinite, _precision.Inaccurate) as error:
            logger.info("%s is not precise enough: %s", attempt.dtype, error)
    raise PrecisionError(
        f"G + λI cannot be inverted accurately, even in float64: G's diagonal reaches "
        f"{gram.diagonal.max():.3g} and regularization is {regularization:g}. Shrink large values "
        "with log1p, or raise regularization. A G given to fit_gram must be positive semidefinite."
    )


def _attempts(gram: Gram, settings: Settings, factored: bool) -> Iterator[Plan]:
    yield (attempt := plan(gram, settings, factored))
    if attempt.dtype != FLOAT64:
        yield (attempt := plan(gram, settings, factored, FLOAT64))
    if attempt.route != "dense":
        yield _costs.dense_route(gram, FLOAT64, settings.n_threads)


def _require_memory(gram: Gram, attempt: Plan, is_first: bool) -> None:
    route = "densely" if attempt.route == "dense" else f"through a core of {attempt.core_size:,}"
    task = f"Fitting {gram.n_items:,} items {route} in {attempt.dtype}"
    if is_first:
        _memory.require(attempt.peak_bytes, task, "Drop the rarest items")
    else:
        remedy = "Shrink large values with log1p, raise regularization"
        _memory.require(
            attempt.peak_bytes, f"{task}, as a cheaper fit was not precise enough,", remedy
        )


def _run(gram: Gram, regularization: float, plan: Plan, n_threads: int) -> Weights:
    check = partial(_precision.check, gram, regularization)
    if plan.order is None:
        # Eliminating every user leaves G + λI, and its inverse is P itself.
        precision = _invert(Core(gram, regularization), plan.dtype, n_threads)
    else:
        assert isinstance(gram, SparseGram)
        reduction = Reduction(gram.rows, regularization, plan.order, n_threads)
        factors = reduction.factors(_invert(reduction.take_core(), plan.dtype, n_threads))
        if plan.form == "factored":
            diagonal = reduction.precision_diagonal(factors.core, n_threads)
            check(partial(factors.times, n_threads=n_threads), diagonal, n_threads=n_threads)
            return FactoredWeights(factors, diagonal)
        precision = factors.precision(n_threads)
    n_threads = _threads.after_blas(8 * gram.n_items**2 + gram.flops / 1000, n_threads)
    check(
        partial(_gram.dense_times, precision, n_threads=n_threads),
        precision.diagonal(),
        n_threads=n_threads,
    )
    return DenseWeights.from_precision(precision)


def _invert(core: Core, dtype: Any, n_threads: int) -> Array:
    n = core.gram.n_items
    matrix = np.empty((n, n), dtype)
    with Progress(f"Inverting {n:,} rows", core.gram.flops + n**3) as progress:
        core.gram.fill(matrix, n_threads, progress.advance)
        matrix.flat[:: n + 1] += core.diagonal
        if core.edges is not None:
            matrix[core.edges.indices, core.edges.entry_rows()] += core.edges.values
        with _threads.blas_threads(n_threads):
            _lapack.invert(matrix, core.n_users, _gram.blas_job(progress.advance, n_threads))
        _gram.mirror(matrix, _threads.after_blas(8 * n**2, n_threads))
    return matrix
