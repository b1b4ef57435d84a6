"""The reduced route: eliminate the sparse part of the data exactly, and invert only a core.

It ends in dense or in factored weights. _reduction.py has the algebra. Here an elimination order
is searched for, and every so often the steps that have been found so far are priced.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from ease_native import _native
from ease_native._data._csr import Rows
from ease_native._solvers import _accuracy, _costs, _inverse, _ordering
from ease_native._solvers._ordering import Sizes
from ease_native._solvers._plan import Offer, Plan, best_of, total_seconds
from ease_native._solvers._problem import Problem
from ease_native._solvers._reduction import Order, Reduction
from ease_native._weights import _base, _factors
from ease_native._weights._base import Weights
from ease_native._weights._factored import FactoredWeights

# Nanoseconds of one core, as in _costs.py.
PAIR_NS = 0.7  # per pair of entries in a column of L, to add it to the core
DIAGONAL_NS = 1.2  # the same, for diag(P)
SCAN_NS = 0.2  # per score, to find the best in a row
SEARCH_NS = 1.0  # per entry that the search reads
START_NS = 15.0  # per entry of X and per node, to start a search
CHECK_SOLVES = 48 * 12  # the accuracy check, in solves of a panel: one alone costs twelve

# Bytes per entry of X, per entry of L and per node, in each stage of the route.
SEARCH_BYTES = np.array([16, 0, 128])
BUILDING_BYTES = np.array([12, 50, 72])
FITTING_BYTES = np.array([0, 16, 24])  # held from then on, until the fit ends
FILLING_BYTES = np.array([0, 20, 0])  # while the core is filled
DIAGONAL_BYTES = 36  # per entry of L that is kept, for diag(P)
ORDER_BYTES = 64  # per entry of L that the search has found, to go on and use it

# The search stops once it has taken this share of the fit's time and no longer pays for itself.
SEARCH_SHARE = 0.01
SEARCH_STEP = 2e7  # entries read between two looks at the plans
# Once the nodes have this many neighbours, the search no longer halves the core.
HOPELESS_DEGREE = 128
# A search that takes this long to start could take half a minute to give up. It is skipped if the
# smaller side's nodes with this many edges, which seldom leave the core, are far too many.
SLOW_START_SECONDS, CORE_EDGES, HOPELESS_EXCESS = 0.05, 8, 1.5


def improve(problem: Problem, best: Offer, free_bytes: float, may_factor: bool) -> Offer:
    """This route's best offer if it beats `best`, which ends in dense weights; or else `best`."""
    assert problem.gram.sparse is not None
    rows, dense, n_threads = problem.gram.sparse.rows, best, problem.settings.n_threads
    n_nodes = rows.n_columns + rows.n_rows
    start_seconds = START_NS * (len(rows.indices) + n_nodes) / 1e9 + 0.002
    if start_seconds > 3 * SEARCH_SHARE * best.plan.seconds and best.plan.peak_bytes <= free_bytes:
        return best
    if n_nodes >= 2**31 or SEARCH_BYTES @ (len(rows.indices), 0, n_nodes) > free_bytes:
        return best
    transposed = rows._replace(values=None).transpose(n_threads)
    if start_seconds > SLOW_START_SECONDS:
        n_core = min(np.count_nonzero(np.diff(m.indptr) >= CORE_EDGES) for m in (rows, transposed))
        if best.plan.dtype.itemsize * int(n_core) ** 2 > HOPELESS_EXCESS * free_bytes:
            return best
    with np.errstate(over="ignore"):
        strength = problem.gram.diagonal / problem.ridge
    mild, strongest = _accuracy.is_mild(rows), strength.max()

    def offers_along(search: Any, first_step: int) -> Iterator[Offer]:
        """An offer's order is copied from the search only once the offer has won."""
        for sizes in _ordering.sizes_along(search, strength, first_step):
            needed = _accuracy.reduced_type(mild, strongest, sizes.strongest)
            plans = _plans(rows, sizes, np.promote_types(dense.plan.dtype, needed), n_threads)
            yield from (Offer(plan, _unordered) for plan in plans[: 2 if may_factor else 1])

    spent_seconds = 0.0
    for number, first in enumerate(_ordering.first_nodes(rows, np.diff(transposed.indptr))):
        search = _start_search(rows, transposed, first)
        best = _extend(search, offers_along, [dense, best], 3 * len(rows.indices), free_bytes)
        plan = best.plan
        if best.run is _unordered:
            order = _ordering.order_of(search, n_nodes - plan.core_size)
            best = Offer(plan, partial(run, plan=plan, order=order))
        spent_seconds += start_seconds + SEARCH_NS * search.work / 1e9
        out_of_time = spent_seconds + start_seconds > 2 * SEARCH_SHARE * plan.seconds
        if plan.peak_bytes <= free_bytes and out_of_time:
            break
        if number and plan.peak_bytes > 10 * free_bytes:  # the least likely order cannot mend that
            break
    return best


def run(problem: Problem, plan: Plan, order: Order) -> Weights:
    assert problem.gram.sparse is not None
    n_threads = problem.settings.n_threads
    reduction = Reduction(problem.gram.sparse, problem.ridge, order, n_threads)
    factors = reduction.factors(_inverse.invert(reduction.take_core(), plan.dtype, n_threads))
    if plan.form == "dense":
        return _inverse.checked_weights(problem, factors.precision(n_threads))
    diagonal = reduction.precision_diagonal(factors.core, n_threads)
    _accuracy.check(problem, partial(factors.times, n_threads=n_threads), diagonal, n_threads)
    return FactoredWeights(factors, diagonal, problem.scales(diagonal))


def _unordered(problem: Problem) -> Weights:
    raise AssertionError("an offer runs only after it has been given its order")


def _start_search(rows: Rows, transposed: Rows, first: range) -> Any:
    """A minimum-degree order, which goes on while a node saves more than it costs."""
    saving = 3 * _costs.FLOP_NS  # times the core's size squared, for one node less
    square = (PAIR_NS + DIAGONAL_NS) / 2
    linear = _factors.ENTRY_NS * min(rows.n_columns, rows.n_rows) + _costs.SPARSE_NS
    return _native.kernels.MinimumDegree(rows, transposed, square / saving, linear / saving, first)


def _extend(
    search: Any,
    offers_along: Callable[[Any, int], Iterator[Offer]],
    offers: list[Offer],
    least_step: float,
    free_bytes: float,
) -> Offer:
    """Run the search for as long as it is worth it. The best of its offers and the given ones."""
    best, going = best_of(offers, free_bytes), True
    while going:
        work, n_steps, before = search.work, search.n_steps, best
        going = search.run(min(max(SEARCH_STEP, work / 2, least_step), 100 * SEARCH_STEP))
        offers.extend(offers_along(search, n_steps))
        best = best_of(offers, free_bytes)
        if best.plan.peak_bytes <= free_bytes:
            cheap = SEARCH_NS * search.work / 1e9 < SEARCH_SHARE * best.plan.seconds
            gain = total_seconds(before.plan) - total_seconds(best.plan)
            going &= cheap or gain > 4 * SEARCH_NS * (search.work - work) / 1e9
        if (len(search.nodes) - search.n_steps) ** 2 > free_bytes:  # twice the largest that fits
            going &= search.degree < HOPELESS_DEGREE
        going &= ORDER_BYTES * search.indptr[search.n_steps] < free_bytes
    return best


def _plans(rows: Rows, sizes: Sizes, dtype: np.dtype[Any], n_threads: int) -> tuple[Plan, Plan]:
    """The plans that end in dense and in factored weights, after these steps of an order."""
    n_items, n_users, n_entries = rows.n_columns, rows.n_rows, len(rows.indices)
    n_core, slowdown = n_items + n_users - int(sizes.n_steps), dtype.itemsize / 4
    n_nodes = int(sizes.kept_nodes) + n_core
    sweep_threads = _factors.sweep_threads(n_nodes, n_items, n_threads)

    def seconds(parallel_ns: float, sweeps_ns: float = 0) -> float:
        return (parallel_ns / n_threads + slowdown * sweeps_ns / sweep_threads) / 1e9

    def solves_ns(count: int, reach: float) -> float:
        core_reads = (reach + min(count, n_core)) * n_core
        return _factors.solve_ns(count, sizes.kept_entries, n_nodes, core_reads)

    factoring = seconds(PAIR_NS * sizes.pairs + slowdown * _costs.inverse_ns(n_core))
    factoring += _costs.SPARSE_NS * (n_entries + sizes.entries + 2 * n_users + 32 * n_items) / 1e9
    columns_ns, ranking_ns = solves_ns(n_items, sizes.item_reach), _costs.dense_ranking_ns(rows)
    by_users_ns = solves_ns(n_users, sizes.user_reach) + SCAN_NS * n_users * n_items
    by_items_ns = columns_ns + ranking_ns / _costs.SCORED_SHARE
    diagonal_ns = DIAGONAL_NS * sizes.kept_pairs + _costs.SPARSE_NS * sizes.kept_entries * n_threads

    counts = n_entries, sizes.entries, n_items + n_users
    core_bytes, lower_bytes = dtype.itemsize * n_core**2, 12 * sizes.kept_entries + 16 * n_nodes
    fitting = lower_bytes + FITTING_BYTES @ counts
    n_solutions = min(max(n_items, n_users), _factors.core_rows(n_core, sweep_threads))
    sweeping = dtype.itemsize * n_solutions * n_core
    sweeping += _costs.PANEL_BYTES * (n_nodes * sweep_threads + n_core)
    scoring = dtype.itemsize * n_items * _factors.block_rows(n_items, _base.BLOCK, sweep_threads)
    scoring += 32 * n_entries  # the histories over nodes, and their costs

    def peak(*beside_the_core: float) -> int:
        beside = max(fitting + FILLING_BYTES @ counts, *beside_the_core)
        always = _costs.held_bytes(rows) + _costs.BLAS_BYTES * n_threads
        return int(always + max(BUILDING_BYTES @ counts, core_bytes + beside))

    dense_bytes = dtype.itemsize * n_items**2
    plan = partial(Plan, route="reduced", core_size=n_core, dtype=dtype)
    dense = plan(
        form="dense",
        seconds=factoring + seconds(slowdown * _costs.SQUARE_NS * float(n_items) ** 2, columns_ns),
        ranking_seconds=seconds(slowdown * ranking_ns),
        peak_bytes=peak(fitting + sweeping + dense_bytes),
        weights_bytes=dense_bytes,
    )
    factored = plan(
        form="factored",
        seconds=factoring + seconds(diagonal_ns, solves_ns(CHECK_SOLVES, 0)),
        ranking_seconds=seconds(0, min(by_items_ns, by_users_ns)),
        peak_bytes=peak(
            fitting + DIAGONAL_BYTES * sizes.kept_entries,
            fitting + _costs.CHECK_BYTES * n_items,
            lower_bytes + sweeping + scoring + _costs.RANKING_USER_BYTES * n_users,
        ),
        weights_bytes=int(core_bytes + lower_bytes),
    )
    return dense, factored
