"""The dense route: build G + diag(d) and invert all of it. It serves every problem."""

from functools import partial
from typing import Any

import numpy as np

from ease_native._solvers import _costs, _inverse
from ease_native._solvers._inverse import Core
from ease_native._solvers._plan import Offer, Plan
from ease_native._solvers._problem import Problem
from ease_native._weights._dense import DenseWeights


def offer(problem: Problem, dtype: np.dtype[Any]) -> Offer:
    gram, n_threads = problem.gram, problem.settings.n_threads
    n_items, slowdown = gram.n_items, dtype.itemsize / 4
    parallel_ns = _costs.FLOP_NS * gram.flops + slowdown * _costs.inverse_ns(n_items)
    seconds, ranking_seconds = parallel_ns / n_threads / 1e9, 0.0
    weights_bytes, other_bytes = dtype.itemsize * n_items**2, gram.scratch_bytes
    if gram.sparse is not None:
        rows = gram.sparse.rows
        seconds += _costs.TRANSPOSE_NS * len(rows.indices) / 1e9
        ranking_seconds = slowdown * _costs.dense_ranking_ns(rows) / n_threads / 1e9
        ranking_bytes = _costs.RANKING_USER_BYTES * rows.n_rows + _costs.PANEL_BYTES * n_items
        other_bytes = max(other_bytes, ranking_bytes, _costs.CHECK_BYTES * n_items)
        other_bytes += _costs.held_bytes(rows)
    peak = weights_bytes + other_bytes + _costs.BLAS_BYTES * n_threads
    plan = Plan("dense", "dense", n_items, dtype, seconds, ranking_seconds, peak, weights_bytes)
    return Offer(plan, partial(run, dtype=dtype))


def run(problem: Problem, dtype: np.dtype[Any]) -> DenseWeights:
    """P = inverse(G + diag(d))"""
    core = Core(problem.gram, problem.ridge)
    precision = _inverse.invert(core, dtype, problem.settings.n_threads)
    return _inverse.checked_weights(problem, precision)
