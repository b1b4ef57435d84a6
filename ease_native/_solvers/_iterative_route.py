"""The iterative route: invert only a dense core, and solve the sparse tail by conjugate gradients.

It ends in dense weights. _iteration.py has the algebra. Here a model of the time chooses the core,
and a trial on one block of columns counts the steps that its tail takes.
"""

from functools import partial
from typing import Any

import numpy as np

from ease_native import _native
from ease_native._data._csr import Rows
from ease_native._runtime._progress import Progress
from ease_native._solvers import _costs, _inverse, _iteration
from ease_native._solvers._iteration import Iteration, Split
from ease_native._solvers._plan import Offer, Plan, best_of
from ease_native._solvers._problem import Problem
from ease_native._solvers._tail import Tail, ordered_columns
from ease_native._weights._dense import DenseWeights
from ease_native.typing import Array

# Nanoseconds of one core, as in _costs.py. The first four are for one block of columns.
READ_NS = 1.1  # per entry of X, to form the right-hand sides
NODE_NS = 45.0  # per item, to clear, load and store the block
STEP_ENTRY_NS = 2.4  # per step and entry of the tail
STEP_ITEM_NS = 23.0  # per step and item of the tail
REORDER_NS = 1.0  # per element of P, to bring it into the items' order
STAGES_NS = 2000.0  # per user, to find the spans of all stages on one thread
MODEL_NS = 2e6  # to set up the model and a trial
# Narrower vectors slow BLAS more than these kernels, so beside a flop they cost this much less.
# Timing them at each fit would let the machine's load change the plan, and so the weights' bits.
SPARSE_SHARE = {"avx512": 1.0, "avx2": 0.6, "baseline": 0.8}

SPAN_BYTES = 160  # per user, for the spans of one stage while they are built

# A user is heavy if the sum of value² / d over the tail is above this. Each such user gives T an
# eigenvalue of its own, and those cost more in steps than a place in the core costs.
HEAVY_STRENGTH = 0.25
# The heavy users' columns lie outside P's buffer, so they may take only this share of its size.
HEAVY_SHARE = 1 / 32
# The steps of a smaller core than this share of the items are hard to foretell, and a larger one
# hardly saves flops.
CORE_SHARES = 1 / 32, 1 / 2

USUAL_STEPS = 9  # with an eighth of the items in the core, until a trial has counted them
FEWEST_STEPS, MOST_STEPS = 3, 100
TRIAL_SHARE = 0.02  # of the best other route's time, which the trials may take
N_TRIALS = 3
SMALLEST_GAIN = 0.03  # that another core must promise, to be tried


def improve(problem: Problem, best: Offer, free_bytes: float, may_factor: bool) -> Offer:
    """This route's best offer if it beats `best`; or else `best`."""
    gram, n_threads = problem.gram.sparse, problem.settings.n_threads
    assert gram is not None
    budget_ns = 1e9 * TRIAL_SHARE * best.plan.seconds - MODEL_NS
    budget_ns -= _costs.TRANSPOSE_NS * len(gram.rows.indices) / n_threads
    if budget_ns <= 0 or not np.isfinite(gram.diagonal).all():
        return best
    estimates = Estimates(problem, best.plan.dtype)
    guess, columns = estimates.best_split(estimates.first_guess()), None
    for _ in range(N_TRIALS):
        hoped = estimates.offer(guess)
        wins = hoped.plan.peak_bytes <= free_bytes and best_of([best, hoped], free_bytes) is hoped
        if not wins or hoped.plan.seconds > (1 - SMALLEST_GAIN) * best.plan.seconds:
            break
        columns = columns or ordered_columns(gram, guess.order, n_threads)
        step_ns = estimates.step_ns(guess)[guess.n_core_items]
        max_steps = min(int(budget_ns / step_ns), MOST_STEPS)
        tried = try_split(problem, columns, guess, estimates.dtype, max_steps)
        if tried is None:
            break
        best = best_of([best, estimates.offer(tried)], free_bytes)
        # Building the tail costs about as much as five steps.
        guess, budget_ns = estimates.best_split(tried), budget_ns - (tried.n_steps + 5) * step_ns
        if budget_ns < guess.n_steps * step_ns:
            break
    return best


def run(problem: Problem, estimates: "Estimates", split: Split) -> DenseWeights:
    work_ns, column_ns = estimates.work_ns(split)[split.n_core_items], estimates.column_ns(split)
    with Progress(f"Inverting {len(split.order):,} rows", work_ns) as progress:
        arguments = estimates.dtype, column_ns, estimates.flop_ns, progress.advance
        precision = Iteration(problem, split, *arguments).precision()
    return _inverse.checked_weights(problem, precision)


def try_split(
    problem: Problem, columns: Rows, guess: Split, dtype: np.dtype[Any], max_steps: int
) -> Split | None:
    """Choose the heavy users for the guess's items, and count the steps. None if there are more."""
    n_items, n_threads = len(guess.order), problem.settings.n_threads
    columns = columns.span(slice(guess.n_core_items, n_items))
    ridge = problem.ridge[guess.order[guess.n_core_items :]]
    with np.errstate(over="ignore"):
        terms = np.repeat(1 / ridge, np.diff(columns.indptr)) * columns.numbers() ** 2
    strengths = np.bincount(columns.indices, terms, columns.n_columns)
    heavy = np.flatnonzero(strengths > HEAVY_STRENGTH).astype(np.int32)
    heavy = heavy[np.argsort(-strengths[heavy], kind="stable")[: int(HEAVY_SHARE * n_items)]]
    tail = Tail.of(columns, heavy, ridge, dtype, n_threads)
    n_steps = _iteration.count_steps(tail, max_steps)
    if n_steps is None:
        return None
    return guess._replace(heavy=heavy, n_steps=n_steps, n_tail_entries=len(tail.users.nodes))


class Estimates:
    """The time and memory of this route, extended from one split to every size of the core.

    An array has one element for each item, in the split's order, at which the tail could begin.
    """

    def __init__(self, problem: Problem, dtype: np.dtype[Any]) -> None:
        assert problem.gram.sparse is not None
        self._gram, self._n_threads = problem.gram.sparse, problem.settings.n_threads
        self._order = np.argsort(-self._gram.diagonal, kind="stable").astype(np.int32)
        counts = self._gram.rows.column_counts()[self._order]
        self._n_entries = _sums_from(np.append(counts, 0))
        self._n_items = np.arange(len(counts), -1, -1.0)
        self._sparse_share = SPARSE_SHARE[_native.instruction_set]
        self.dtype, self.flop_ns = dtype, dtype.itemsize / 4 * _costs.FLOP_NS

    def first_guess(self) -> Split:
        n_core_items, no_users = len(self._order) // 8, np.empty(0, np.int32)
        n_entries = int(self._n_entries[n_core_items])
        return Split(self._order, n_core_items, no_users, USUAL_STEPS, n_entries)

    def best_split(self, known: Split) -> Split:
        """The split that should be the fastest, going by what is known of another."""
        fewest, most = (int(share * len(self._order)) for share in CORE_SHARES)
        size = fewest + int(np.argmin(self.work_ns(known)[fewest : most + 1]))
        n_steps, n_entries = round(self._n_steps(known)[size]), int(self._walked(known)[size])
        return known._replace(n_core_items=size, n_steps=n_steps, n_tail_entries=n_entries)

    def _growth(self, split: Split) -> Array:
        return np.asarray(self._n_entries / max(1, self._n_entries[split.n_core_items]))

    def _walked(self, split: Split) -> Array:
        return np.asarray(split.n_tail_entries * self._growth(split))

    def _n_steps(self, split: Split) -> Array:
        """The steps go with the root of T's largest eigenvalue, and that with T's entries."""
        n_steps: Array = split.n_steps * np.sqrt(self._growth(split))
        return n_steps.clip(min=FEWEST_STEPS)

    def step_ns(self, split: Split) -> Array:
        """One step for one block of columns."""
        walking, updating = STEP_ENTRY_NS * self._walked(split), STEP_ITEM_NS * (self._n_items + 1)
        return np.asarray(self._sparse_share * (walking + updating))

    def column_ns(self, split: Split) -> Array:
        """One column, from its right-hand side to its last step."""
        loading = READ_NS * self._n_entries[0] + NODE_NS * self._n_items[0]
        block_ns = self._sparse_share * loading + self._n_steps(split) * self.step_ns(split)
        return np.asarray(block_ns / _iteration.block_width(self.dtype))

    def work_ns(self, split: Split) -> Array:
        """All columns and all flops, summed over the threads."""
        column_ns, core_size = self.column_ns(split), self._n_items[::-1] + len(split.heavy)
        flops = core_size**3 + 2 * core_size**2 * self._n_items
        return np.asarray(core_size * column_ns + self.flop_ns * flops + _sums_from(column_ns))

    def offer(self, split: Split) -> Offer:
        rows, n_threads, itemsize = self._gram.rows, self._n_threads, self.dtype.itemsize
        n_items, n_entries, n_heavy = rows.n_columns, len(rows.indices), len(split.heavy)
        core_size, weights_bytes = split.n_core_items + n_heavy, itemsize * n_items**2
        square_ns = (_costs.SQUARE_NS + REORDER_NS) * weights_bytes / 4
        serial_ns = 2 * _costs.TRANSPOSE_NS * n_entries + STAGES_NS * rows.n_rows
        parallel_ns = float(self.work_ns(split)[split.n_core_items]) + square_ns
        seconds = (parallel_ns / n_threads + serial_ns) / 1e9
        ranking_seconds = itemsize / 4 * _costs.dense_ranking_ns(rows) / n_threads / 1e9

        has_values = rows.values is not None or self._gram.weights is not None
        entry_bytes = 12 if has_values else 4
        beside_the_weights = (
            (4 + itemsize * has_values) * n_entries  # the histories over the nodes
            + 3 * entry_bytes * int(self._n_entries[split.n_core_items])  # the tail, three ways
            + SPAN_BYTES * rows.n_rows
            + itemsize * (n_items * n_heavy + 2 * _iteration.CHUNK_ROWS * core_size)
            + 4 * _native.kernels.block_bytes * n_items * n_threads
        )
        beside_the_weights = max(beside_the_weights, _costs.RANKING_USER_BYTES * rows.n_rows)
        peak = max(3 * entry_bytes * n_entries, weights_bytes + beside_the_weights)
        peak += _costs.held_bytes(rows) + _costs.BLAS_BYTES * n_threads
        sizes = seconds, ranking_seconds, peak, weights_bytes
        plan = Plan("iterative", "dense", core_size, self.dtype, *sizes)
        return Offer(plan, partial(run, estimates=self, split=split))


def _sums_from(terms: Array) -> Array:
    """The sum of each term and all those after it."""
    return np.cumsum(terms[::-1])[::-1]
