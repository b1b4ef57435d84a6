"""Picks the elimination order and the form of the weights, from the sparsity pattern."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ease_native import _costs, _factors, _memory, _native, _precision
from ease_native._costs import Plan
from ease_native._reduction import Order
from ease_native._rows import Array, Rows

# Dense weights serve fastest, so up to this size they are kept whenever they fit...
DENSE_BYTES = 2.05e9
# ...and above it, unless the factored form takes less than this share of their size.
CLEARLY_SMALLER = 2 / 3
# The estimates are rough, so the reduction must promise this much of a gain.
MARGIN = 1.25
# The search stops once it has taken this share of the fit's time and no longer pays for itself.
SEARCH_SHARE = 0.01
SEARCH_STEP = 2e7  # entries read between two looks at the plans
SEARCH_NS = 1.0  # per entry read
START_NS = 15.0  # per entry of X and node, before the first look


def _first_nodes(rows: Rows, counts: Array) -> list[range]:
    """The nodes to eliminate before minimum degree takes over, from the likeliest choice on.

    On real data that is the larger side. Nodes with hardly any edges
    cost nothing in any order, and so do not count towards a side's size.
    """
    items, users = range(rows.n_columns), range(rows.n_columns, rows.n_columns + rows.n_rows)
    more_items = np.count_nonzero(counts > 2) >= np.count_nonzero(np.diff(rows.indptr) > 2)
    return [items, range(0), users] if more_items else [users, range(0), items]


def _start_search(rows: Rows, transposed: Rows, first: range) -> Any:
    """A minimum-degree order, which goes on while a node saves more than it costs."""
    saving = 3 * _costs.FLOP_NS  # times the core's size squared, for one node less
    square = (_costs.PAIR_NS + _costs.DIAGONAL_NS) / 2
    linear = _factors.ENTRY_NS * min(rows.n_columns, rows.n_rows) + _costs.SPARSE_NS
    return _native.kernels.MinimumDegree(rows, transposed, square / saving, linear / saving, first)


def order_of(search: Any, n_steps: int) -> Order:
    indptr = np.array(search.indptr[: n_steps + 1])
    patterns = Rows(indptr, np.array(search.indices[: indptr[-1]]), None, len(search.nodes))
    return Order(np.array(search.nodes[:n_steps]), patterns, np.array(search.heights[:n_steps]))


def plan(rows: Rows, strength: Array, dense: Plan, n_threads: int, factored: bool = True) -> Plan:
    """The best plan that fits in memory, or else the smallest.

    `dense` is the usual route's, and `strength` is as for `_precision.reduced_type`.
    """
    n_nodes = rows.n_columns + rows.n_rows
    free = _memory.available() if dense.peak_bytes > _memory.UNCHECKED_BYTES else math.inf
    start = START_NS * (len(rows.indices) + n_nodes) / 1e9 + 0.002
    if start > 3 * SEARCH_SHARE * dense.seconds and dense.peak_bytes <= free:
        return dense
    if n_nodes >= 2**31 or 16 * len(rows.indices) + 128 * n_nodes > free:
        return dense
    transposed = rows._replace(values=None).transpose(n_threads)
    counts = np.diff(transposed.indptr)
    mild, strongest = _precision.is_mild(rows), strength.max()

    def plans_along(search: Any, n_steps: int) -> Iterator[Plan]:
        for sizes in _costs.sizes_along(search, strength, n_steps):
            needed = _precision.reduced_type(mild, strongest, sizes.strongest)
            dtype = np.promote_types(dense.dtype, needed)
            yield from _costs.reduced_route(rows, sizes, dtype, n_threads)[: 1 + factored]

    best, spent = dense, 0.0
    for number, first in enumerate(_first_nodes(rows, counts)):
        search = _start_search(rows, transposed, first)
        best = _extend(search, plans_along, [dense, best], 3 * len(rows.indices), free)
        if best.route == "reduced" and best.order is None:
            best = replace(best, order=order_of(search, n_nodes - best.core_size))
        spent += start + SEARCH_NS * search.work / 1e9
        if best.peak_bytes <= free and spent + start > 2 * SEARCH_SHARE * best.seconds:
            break
        if number and best.peak_bytes > 10 * free:  # the least likely order cannot mend that
            break
    return best


def _extend(
    search: Any,
    plans_along: Callable[[Any, int], Iterator[Plan]],
    plans: list[Plan],
    step: float,
    free: float,
) -> Plan:
    """Run the search for as long as it is worth it. The best of its plans and the given ones."""
    best, going = _choose(plans, free), True
    while going:
        work, n_steps, before = search.work, search.n_steps, best
        going = search.run(min(max(SEARCH_STEP, work / 2, step), 100 * SEARCH_STEP))
        plans.extend(plans_along(search, n_steps))
        best = _choose(plans, free)
        if best.peak_bytes <= free:
            cheap = SEARCH_NS * search.work / 1e9 < SEARCH_SHARE * best.seconds
            gain = _total_seconds(before) - _total_seconds(best)
            going &= cheap or gain > 4 * SEARCH_NS * (search.work - work) / 1e9
        if (len(search.nodes) - search.n_steps) ** 2 > free:  # twice the largest core that fits
            going &= search.degree < 128  # beyond which the core no longer halves
        going &= 64 * search.indptr[search.n_steps] < free
    return best


def _total_seconds(plan: Plan) -> float:
    return plan.seconds + plan.ranking_seconds


def _price(plan: Plan) -> float:
    """Time and memory count alike, once the memory is more than any process takes."""
    margin = MARGIN if plan.route == "reduced" else 1
    return margin * _total_seconds(plan) * (plan.peak_bytes + 2e8)


def _choose(plans: list[Plan], free: float) -> Plan:
    fitting = [plan for plan in plans if plan.peak_bytes <= free]
    dense, factored = (
        min((plan for plan in fitting if plan.form == form), key=_price, default=None)
        for form in ("dense", "factored")
    )
    if dense is None or factored is None:
        return dense or factored or min(plans, key=lambda plan: plan.peak_bytes)
    smaller = factored.weights_bytes < CLEARLY_SMALLER * dense.weights_bytes
    return factored if smaller and dense.weights_bytes > DENSE_BYTES else dense
