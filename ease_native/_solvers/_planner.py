"""Asks each route for an offer, and keeps the best."""

import math
from typing import Any

import numpy as np

from ease_native._runtime import _memory
from ease_native._solvers import (
    _accuracy,
    _dense_route,
    _iterative_route,
    _neighbors_route,
    _reduced_route,
)
from ease_native._solvers._plan import DENSE_BYTES, Offer
from ease_native._solvers._problem import Problem


def choose(
    problem: Problem,
    may_factor: bool = True,
    dtype: np.dtype[Any] | None = None,
    may_iterate: bool = True,
) -> Offer:
    """The best offer that fits in memory, or else the smallest.

    It ends in dense weights unless they `may_factor`. By default it starts in the coarsest type
    that is safe.
    """
    settings = problem.settings
    if settings.neighbors:
        return _neighbors_route.offer(problem, settings.neighbors)
    best = _dense_route.offer(problem, _accuracy.first_type(problem) if dtype is None else dtype)
    if settings.solver == "dense" or problem.gram.sparse is None:
        return best
    is_large = best.plan.peak_bytes > _memory.UNCHECKED_BYTES
    free_bytes = _memory.available() if is_large else math.inf
    may_factor = may_factor and not settings.nonnegative
    # Each route plans for a share of the best time so far. The iterative one shortens that, so it
    # goes first, unless the weights are so large that a longer search may find smaller ones.
    routes = [_iterative_route, _reduced_route] if may_iterate else [_reduced_route]
    if may_factor and best.plan.weights_bytes > DENSE_BYTES:
        routes.reverse()
    for route in routes:
        best = route.improve(problem, best, free_bytes, may_factor)
    return best
