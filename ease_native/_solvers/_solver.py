"""Finds the weights: runs the planner's best offer, and a safer one if that is not accurate."""

import logging
from collections.abc import Iterator

import numpy as np

from ease_native._errors import Argument, Message, PrecisionError
from ease_native._native import _lapack
from ease_native._runtime import _memory
from ease_native._solvers import _accuracy, _dense_route, _neighbors_route, _planner
from ease_native._solvers._plan import Offer, Plan
from ease_native._solvers._problem import Problem
from ease_native._weights._base import Weights
from ease_native.typing import Distributor

logger = logging.getLogger("ease_native")

FLOAT64 = np.dtype(np.float64)
# What a refused exact fit suggests.
SUGGESTED_NEIGHBORS = 100


def fit(problem: Problem, may_factor: bool = True) -> Weights:
    """The weights, in the dense form unless they `may_factor`."""
    gram = problem.gram
    for number, (plan, run) in enumerate(_attempts(problem, may_factor)):
        _require_memory(problem, plan, is_first=number == 0, may_be_sparse=may_factor)
        logger.info("Fitting %d items by %r", gram.n_items, plan)
        try:
            return run(problem)
        except (_lapack.NotDefinite, _accuracy.Inaccurate) as error:
            logger.info("%s is not precise enough: %s", plan.dtype, error)
    raise PrecisionError(
        f"G + λI cannot be inverted accurately, even in float64: G's diagonal reaches "
        f"{gram.diagonal.max():.3g} and regularization is {problem.settings.regularization:g}. "
        "Shrink large values with log1p, or raise regularization. A G given to fit_gram must be "
        "positive semidefinite."
    )


def fit_distributed(problem: Problem, distribute: Distributor) -> Weights:
    """The weights, with the columns divided among other processes."""
    if problem.settings.neighbors is None:
        raise ValueError("distribute needs neighbors, as an exact fit cannot be divided by column")
    return _neighbors_route.run(problem, problem.settings.neighbors, distribute)


def _attempts(problem: Problem, may_factor: bool) -> Iterator[Offer]:
    """The best offer, then the best in float64, then the dense route in float64.

    If the iterative route fails, another is tried in the same type, as float64 doubles the model.
    """
    for dtype in (None, FLOAT64):
        yield (offer := _planner.choose(problem, may_factor, dtype))
        if offer.plan.route == "iterative":
            yield (offer := _planner.choose(problem, may_factor, dtype, may_iterate=False))
        if offer.plan.dtype == FLOAT64:
            break
    if offer.plan.route != "dense":
        yield _dense_route.offer(problem, FLOAT64)


def _require_memory(problem: Problem, plan: Plan, is_first: bool, may_be_sparse: bool) -> None:
    if plan.route == "neighbors":
        task = f"Fitting {problem.gram.n_items:,} items with neighbors={plan.core_size:,}"
        return _memory.require(plan.peak_bytes, task, "Lower neighbors")
    route = "densely" if plan.route == "dense" else f"through a core of {plan.core_size:,}"
    task = f"Fitting {problem.gram.n_items:,} items {route} in {plan.dtype}"
    if problem.settings.nonnegative:
        task += ", with the dense weights that nonnegative needs,"
    remedy = "Drop the rarest items"
    if not is_first:
        task += ", as a cheaper fit was not precise enough,"
        remedy = "Shrink large values with log1p, raise regularization"
    elif (
        may_be_sparse and problem.gram.sparse is not None and not _memory.has_room(plan.peak_bytes)
    ):
        remedy = _suggest_neighbors(problem)
    _memory.require(plan.peak_bytes, task, remedy)


def _suggest_neighbors(problem: Problem) -> str:
    plan = _neighbors_route.offer(problem, SUGGESTED_NEIGHBORS).plan
    seconds = max(2, round(plan.seconds))
    duration = f"{seconds} seconds" if seconds < 120 else f"{seconds / 60:,.0f} minutes"
    return Message(
        "Set {option} for a close approximation, which would take about {duration} and "
        "{size:,.1f} GB. Otherwise drop the rarest items",
        option=Argument("neighbors", str(SUGGESTED_NEIGHBORS)),
        duration=duration,
        size=max(0.1, plan.peak_bytes / 1e9),
    )
