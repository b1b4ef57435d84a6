"""Asks each route for an offer, and keeps the best."""

import math
from typing import Any

import numpy as np

from ease_native._runtime import _memory
from ease_native._solvers import _accuracy, _dense_route, _neighbors_route, _reduced_route
from ease_native._solvers._plan import Offer
from ease_native._solvers._problem import Problem

# The routes that need the users' rows. Each one's `improve` is given the best offer so far.
SPARSE_ROUTES = (_reduced_route,)


def choose(problem: Problem, may_factor: bool = True, dtype: np.dtype[Any] | None = None) -> Offer:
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
    for route in SPARSE_ROUTES:
        best = route.improve(problem, best, free_bytes, may_factor and not settings.nonnegative)
    return best
