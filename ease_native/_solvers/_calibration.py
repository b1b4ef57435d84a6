"""Corrects a plan's time by a short measurement of this machine."""

import math
import time
from dataclasses import replace

import numpy as np

from ease_native._linalg import _square
from ease_native._native import _lapack
from ease_native._runtime._steps import unreported
from ease_native._solvers._costs import FLOP_NS, SQUARE_NS
from ease_native._solvers._plan import Plan

# The order of the product that is timed, and its time per flop relative to a large inverse's.
TIMED_ORDER = 768
LARGE_INVERSE_SHARE = 0.85


def on_this_machine(plan: Plan, n_threads: int) -> Plan:
    """The plan with its inverse timed at the rate of this machine's BLAS, which varies the most."""
    n = TIMED_ORDER
    if plan.route == "neighbors" or (plan.core_size < 2 * n and plan.route != "iterative"):
        return plan
    block, out, best = np.ones((n, n), np.float32), np.zeros((n, n), np.float32), math.inf
    # One thread's best time hardly depends on the load.
    with _square.blas_job(unreported, 1) as job:
        for _ in range(5):
            start = time.perf_counter()
            _lapack.add_gram(block, 1, out, job)
            best = min(best, time.perf_counter() - start)
    change = (LARGE_INVERSE_SHARE * best / n**3 - FLOP_NS / 1e9) / n_threads
    flops = float(plan.core_size) ** 3 * plan.dtype.itemsize / 4
    if plan.route == "iterative":  # its sparse work is priced as so many flops too
        flops = (1e9 * plan.seconds * n_threads - SQUARE_NS * plan.weights_bytes / 4) / FLOP_NS
    return replace(plan, seconds=plan.seconds + change * flops)
