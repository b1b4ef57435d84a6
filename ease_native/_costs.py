"""Estimates of time and memory, for the planner.

Times are nanoseconds of one core of the machine in docs/performance.md, in float32. They are
constants, so the same data, threads and memory always give the same plan.
"""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from ease_native import _factored, _factors, _lapack, _square, _weights
from ease_native._gram import Gram, SparseGram
from ease_native._progress import unreported
from ease_native._reduction import Order
from ease_native._rows import Array, Rows

FLOP_NS = 1 / 235  # of BLAS
PAIR_NS = 0.7  # per pair of entries in a column of L, to add it to the core
DIAGONAL_NS = 1.2  # the same, for diag(P)
SPARSE_NS = 40.0  # per entry of X and of L, to sort and move it on one thread
SQUARE_NS = 5.0  # per element of a dense square array, to get its pages, mirror and check it
CHECK_SOLVES = 48 * 12  # the precision check, in solves of a panel: one alone costs twelve
SCAN_NS = 0.2  # per score, to find the best in a row
CHECK_BYTES = 500  # per item, for the precision check
USER_BYTES = 420  # to rank a user's top 10
BLAS_BYTES = 2**21  # that each of its threads packs operands into


@dataclass(frozen=True)
class Plan:
    """How a fit will go.

    Attributes
    ----------
    route : {"dense", "reduced"}
        Whether all items are inverted, or only a core of items and users.
    form : {"dense", "factored"}
        How the weights will be held.
    core_size : int
        The order of the matrix that is inverted.
    dtype : numpy.dtype
        The type that the fit starts in. It repeats in float64 if float32 proves too coarse.
    seconds, ranking_seconds : float
        Estimates for the fit, and for the top 10 of every training user after it.
    peak_bytes : int
        An estimate of the most memory that those two take, beyond what the process holds already.
    weights_bytes : int
        What the weights take afterwards.
    """

    route: Literal["dense", "reduced"]
    form: Literal["dense", "factored"]
    core_size: int
    dtype: np.dtype[Any]
    seconds: float
    ranking_seconds: float
    peak_bytes: int
    weights_bytes: int
    order: Order | None = field(default=None, repr=False, compare=False)


class Sizes(NamedTuple):
    """Sums over the first steps of an elimination order. "Kept" leaves out the users of round 0."""

    n_steps: float
    entries: float  # of L
    pairs: float  # of entries within a column
    kept_nodes: float
    kept_entries: float
    kept_pairs: float
    item_reach: float  # core nodes that the eliminated items' forward sweeps touch
    user_reach: float
    strongest: float  # eliminated item: a maximum, not a sum


def sizes_along(search: Any, strength: Array, first: int) -> Iterator[Sizes]:
    """Those of a few beginnings of the search's order, from step `first` on."""
    n, n_items = search.n_steps, len(strength)
    if n == first:
        return iter(())
    degrees = np.diff(search.indptr[: n + 1]).astype(np.float64)
    nodes = np.asarray(search.nodes[:n])
    kept = (nodes < n_items) | (np.asarray(search.heights[:n]) > 0)
    parents = np.asarray(search.parents[:n]) + 1
    terms = [np.ones(n), degrees, degrees**2 / 2, kept, kept * degrees, kept * degrees**2 / 2]
    for below in (search.n_items_below, search.n_users_below):
        reach = degrees * below[:n]  # a step takes over its children's
        terms.append(reach - np.bincount(parents, reach, n + 1)[1:])
    # Closer together towards the end, where the best one usually is.
    ends = np.unique(n + 1 - np.geomspace(1, n - first, 24).astype(int))
    sums = [
        np.cumsum(np.add.reduceat(term[: ends[-1]], [0, *ends[:-1]], dtype=float)) for term in terms
    ]
    sums.append(np.maximum.accumulate(np.append(strength, 0)[np.minimum(nodes, n_items)])[ends - 1])
    return (Sizes(*map(float, row)) for row in zip(*sums, strict=True))


def _inverse_ns(n: int) -> float:
    return (FLOP_NS * n + SQUARE_NS) * float(n) ** 2


def _dense_ranking_ns(rows: Rows) -> float:
    # Skipped panels save about two thirds.
    return _factored.APPLY_NS / 3 * rows.n_columns * (len(rows.indices) + 24 * rows.n_columns)


def _held_bytes(rows: Rows) -> int:
    """The model's copy of the histories, its ids, and its vectors."""
    return (
        len(rows.indices) * (4 if rows.values is None else 12)
        + 16 * rows.n_rows
        + 48 * rows.n_columns
    )


def dense_route(gram: Gram, dtype: np.dtype[Any], n_threads: int) -> Plan:
    n, wide = gram.n_items, dtype.itemsize / 4
    seconds = (FLOP_NS * gram.flops + wide * _inverse_ns(n)) / n_threads / 1e9
    ranking, size, besides = 0.0, dtype.itemsize * n**2, gram.scratch_bytes
    if isinstance(gram, SparseGram):
        seconds += SPARSE_NS / 4 * len(gram.rows.indices) / 1e9
        ranking = wide * _dense_ranking_ns(gram.rows) / n_threads / 1e9
        besides = max(
            besides, USER_BYTES * gram.rows.n_rows + 256 * n, CHECK_BYTES * n
        ) + _held_bytes(gram.rows)
    peak = size + besides + BLAS_BYTES * n_threads
    return Plan("dense", "dense", n, dtype, seconds, ranking, peak, size)


def reduced_route(
    rows: Rows, sizes: Sizes, dtype: np.dtype[Any], n_threads: int
) -> tuple[Plan, Plan]:
    """The plans that end in dense and in factored weights."""
    n_items, n_users, n_entries = rows.n_columns, rows.n_rows, len(rows.indices)
    core, wide = n_items + n_users - int(sizes.n_steps), dtype.itemsize / 4
    n_nodes = int(sizes.kept_nodes) + core
    threads = _factors.sweep_threads(n_nodes, n_items, n_threads)

    def seconds(parallel_ns: float, sweeps_ns: float = 0) -> float:
        return (parallel_ns / n_threads + wide * sweeps_ns / threads) / 1e9

    def solves(count: int, reach: float) -> float:
        return _factors.solve_ns(
            count, sizes.kept_entries, n_nodes, (reach + min(count, core)) * core
        )

    fit = seconds(PAIR_NS * sizes.pairs + wide * _inverse_ns(core))
    fit += SPARSE_NS * (n_entries + sizes.entries + 2 * n_users + 32 * n_items) / 1e9
    by_items = solves(n_items, sizes.item_reach)
    by_users = solves(n_users, sizes.user_reach) + SCAN_NS * n_users * n_items
    applied = by_items + 3 * _dense_ranking_ns(rows)

    core_bytes, lower_bytes = dtype.itemsize * core**2, 12 * sizes.kept_entries + 16 * n_nodes
    fitting = lower_bytes + 16 * sizes.entries + 24 * (n_items + n_users)
    building = 50 * sizes.entries + 12 * n_entries + 72 * (n_items + n_users)
    count = max(n_items, n_users)
    blocks = min(count, _factors.core_rows(core, threads)) * core
    sweeping = dtype.itemsize * blocks + 256 * (n_nodes * threads + core)
    scores = dtype.itemsize * n_items * _factors.block_rows(n_items, _weights.BLOCK, threads)
    scores += 32 * n_entries  # the histories over nodes, and their costs
    always = _held_bytes(rows) + BLAS_BYTES * n_threads

    def peak(*beside_the_core: float) -> int:
        filling = fitting + 20 * sizes.entries
        return int(always + max(building, core_bytes + max(filling, *beside_the_core)))

    dense_bytes = dtype.itemsize * n_items**2
    dense = Plan(
        "reduced",
        "dense",
        core,
        dtype,
        fit + seconds(wide * SQUARE_NS * float(n_items) ** 2, by_items),
        seconds(wide * _dense_ranking_ns(rows)),
        peak(fitting + sweeping + dense_bytes),
        dense_bytes,
    )
    factored = Plan(
        "reduced",
        "factored",
        core,
        dtype,
        fit
        + seconds(
            DIAGONAL_NS * sizes.kept_pairs + SPARSE_NS * sizes.kept_entries * n_threads,
            solves(CHECK_SOLVES, 0),
        ),
        seconds(0, min(applied, by_users)),
        peak(
            fitting + 36 * sizes.kept_entries,
            fitting + CHECK_BYTES * n_items,
            lower_bytes + sweeping + scores + USER_BYTES * n_users,
        ),
        int(core_bytes + lower_bytes),
    )
    return dense, factored


def on_this_machine(plan: Plan, n_threads: int) -> Plan:
    """The plan with its inverse timed at the rate of this machine's BLAS, which varies the most."""
    n = 768
    if plan.core_size < 2 * n:
        return replace(plan, order=None)
    block, out, best = np.ones((n, n), np.float32), np.zeros((n, n), np.float32), math.inf
    # One thread's best time hardly depends on the load.
    with _square.blas_job(unreported, 1) as job:
        for _ in range(5):
            start = time.perf_counter()
            _lapack.add_gram(block, 1, out, job)
            best = min(best, time.perf_counter() - start)
    # A large inverse runs a little faster than a product this small.
    change = (0.85 * best / n**3 - FLOP_NS / 1e9) / n_threads
    flops = float(plan.core_size) ** 3 * plan.dtype.itemsize / 4
    return replace(plan, order=None, seconds=plan.seconds + change * flops)
