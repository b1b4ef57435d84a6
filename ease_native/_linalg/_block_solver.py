"""Solves many small systems (G[N, N] + diag(d[N])) b = r, without ever holding all of G.

Assembling the blocks G[N, N] is the hard part. The systems go in chunks: each row of G that a chunk
needs is computed once, and its entries are dealt to the blocks that want them. The rows of the most
popular items, the head, would be computed again for every chunk, so they are kept.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ease_native import _native
from ease_native._data._csr import Rows
from ease_native._linalg._gram import weighted_transpose
from ease_native._runtime import _threads
from ease_native._runtime._steps import Report, runs, unreported
from ease_native.typing import Array

# Nanoseconds of one core: per step of a walk over a user's items, and per user that it visits...
STEP_NS, VISIT_NS = 0.6, 6.0
# ...and per number in a block's square, and per flop of its factorisation.
ENTRY_NS, FLOP_NS = 2.0, 1 / 40
# One thread's work between two chances for Ctrl-C.
PAUSE_NS = 2e8
# The blocks of one chunk take this many bytes for each entry of X or of the systems. So the number
# of chunks, each of which may walk most of X, does not grow with the data.
CHUNK_BYTES_PER_ENTRY = 10
MIN_CHUNK_BYTES = 2**26
# Where those walks would take longer than the solves, a chunk grows by up to this factor.
MAX_GROWTH = 4
# An entry of a system takes as much memory in other arrays as this many numbers of a block.
ENTRY_OVERHEAD = 8
# A user with no more items than this is always walked.
LONG_HISTORY = 4096
# The chunks in which a typical row of G is needed.
TYPICAL_REPEATS = 8


def solving_ns(sizes: Array) -> Array:
    """The time that systems of these sizes take."""
    return np.asarray((ENTRY_NS + FLOP_NS / 3 * sizes) * sizes * sizes)


class Layout(NamedTuple):
    """How the blocks of one system for each item will be assembled, and what that costs."""

    is_heavy: Array  # per user, whether they are added to each block as a dense row
    dtype: np.dtype[Any]  # of the sums
    n_head: int
    capacity: int  # the numbers in the blocks of a chunk
    user_ns: float  # to walk the user of a typical interaction
    assembling_ns: float
    n_bytes: int  # of the head and a chunk


def layout(rows: Rows, popularity: Array, is_weighted: bool, size: int) -> Layout:
    """The layout for systems of up to `size` unknowns. `popularity` is the users of each item."""
    n_items, size = rows.n_columns, min(size, rows.n_columns)
    lengths = np.diff(rows.indptr).astype(np.float64)
    # Walking a user with k items costs k² steps. Adding the user to every block as a dense row
    # costs the same for any k, which bounds what a user with every item can cost.
    dense_ns = FLOP_NS * n_items * size**2
    is_heavy = (lengths > LONG_HISTORY) & (TYPICAL_REPEATS * STEP_NS * lengths**2 > dense_ns)
    lengths[is_heavy] = 0
    user_ns = VISIT_NS + STEP_NS * float(np.square(lengths).sum() / max(1, lengths.sum()))
    # Counts are exact in 32-bit integers.
    dtype = np.dtype(np.float64 if is_weighted or rows.values is not None else np.uint32)
    n_bytes = CHUNK_BYTES_PER_ENTRY * max(len(rows.indices), n_items * size)
    capacity = max(MIN_CHUNK_BYTES, n_bytes) // dtype.itemsize
    n_head = min(n_items, math.isqrt(capacity))

    walk_ns = user_ns * float(np.sort(popularity)[: n_items - n_head].sum())
    n_numbers = n_items * size * (size // 2 + ENTRY_OVERHEAD)
    growth = walk_ns * n_numbers / capacity / (n_items * float(solving_ns(np.array(size))))
    capacity = min(int(capacity * min(max(1, growth), MAX_GROWTH)), n_numbers)
    assembling_ns = walk_ns * n_numbers / capacity + dense_ns * np.count_nonzero(is_heavy)
    n_bytes = dtype.itemsize * (n_head**2 // 2 + capacity + size**2)
    return Layout(is_heavy, dtype, n_head, capacity, user_ns, float(assembling_ns), n_bytes)


def by_popularity(rows: Rows, n_threads: int) -> tuple[Array, Rows]:
    """The items from the most popular on, and `rows` with each item's place as its column."""
    order = np.argsort(-rows.column_counts(), kind="stable").astype(np.int32)
    return order, rows.transpose(n_threads).take(order).transpose(n_threads)


def entries_by_item(blocks: Rows) -> Rows:
    """A row for each item, which lists the entries of `blocks` that are that item."""
    entries = np.arange(len(blocks.indices), dtype=np.int32)
    return Rows(*_native.kernels.transpose(blocks._replace(values=None), entries, 1), 0)


class BlockSolver:
    """Solves systems in A = X' diag(weights) X + diag(ridge), for weights that are not negative.

    It is fastest if the columns of X come from `by_popularity`. `size` is that of the largest
    systems to come, with one for each item: it decides how the work is done.
    """

    def __init__(
        self, rows: Rows, weights: Array | None, ridge: Array, size: int, n_threads: int
    ) -> None:
        self._ridge, self._n_threads = ridge, n_threads
        how = layout(rows, rows.column_counts(), weights is not None, size)
        heavy = np.flatnonzero(how.is_heavy).astype(np.int32)
        roots = None if weights is None else np.sqrt(weights[heavy])
        self._heavy = weighted_transpose(rows.take(heavy), roots, n_threads)
        if len(heavy):
            rows = rows.where(np.repeat(~how.is_heavy, np.diff(rows.indptr)))
        self._rows, self._columns = rows, weighted_transpose(rows, weights, n_threads)
        self._walk_ns = how.user_ns * np.diff(self._columns.indptr)
        self._dtype, self._capacity = how.dtype, how.capacity

        # The head is dealt as one large block, by a solver that has no head yet.
        self._n_head, n_head, n_items = 0, how.n_head, rows.n_columns
        head = Rows(np.array([0, n_head]), np.arange(n_head, dtype=np.int32), None, n_items)
        self._head = np.empty(n_head * (n_head + 1) // 2, self._dtype)
        self._deal(head, _native.kernels.place_block_rows(head, 0), self._head)
        self._n_head = n_head

    def solve(self, systems: Rows, report: Report = unreported) -> Iterator[tuple[slice, Array]]:
        """Yield runs of the systems, each with its solutions in the order of its entries.

        A row of `systems` has the columns N and the values r, of any type. `report` is told the
        `solving_ns` of what is done. A block that is not positive definite gives NaN.
        """
        sizes = np.diff(systems.indptr)
        in_head = np.diff(
            systems._replace(values=None).where(systems.indices < self._n_head).indptr
        )
        needs = (sizes * (sizes + 1) - in_head * (in_head + 1)) // 2
        chunks = runs(needs + ENTRY_OVERHEAD * sizes, self._capacity)
        packed = np.empty(max((needs[chunk].sum() for chunk in chunks), default=0), self._dtype)
        for chunk in chunks:
            blocks = systems.span(chunk)
            blocks = blocks._replace(values=np.asarray(blocks.numbers(), np.float64))
            yield chunk, self._solve_chunk(blocks, packed, report)

    def _solve_chunk(self, blocks: Rows, packed: Array, report: Report) -> Array:
        starts = _native.kernels.place_block_rows(blocks, self._n_head)
        self._deal(blocks, starts, packed)
        sizes = np.diff(blocks.indptr)
        costs, solutions = solving_ns(sizes), np.empty(len(blocks.indices))
        with_heavy = costs + FLOP_NS * self._heavy.n_columns * sizes * sizes
        n_threads = _threads.threads_for(16 * with_heavy.sum(), self._n_threads)
        with _threads.sharing_blas(n_threads) as n_callers:
            for part in runs(with_heavy, PAUSE_NS * n_callers):
                _native.kernels.solve_blocks(
                    blocks,
                    self._head,
                    packed,
                    starts,
                    self._heavy,
                    self._ridge,
                    solutions,
                    part.start,
                    part.stop,
                    n_callers,
                )
                report(costs[part].sum())
        return solutions

    def _deal(self, blocks: Rows, starts: Array, packed: Array) -> None:
        """Fill in the rows of the blocks that are not in the head."""
        wanted = entries_by_item(blocks)
        costs = np.where(np.diff(wanted.indptr) > 0, self._walk_ns, 0)[self._n_head :]
        n_threads = _threads.threads_for(16 * (costs.sum() + starts[-1]), self._n_threads)
        for items in runs(costs, PAUSE_NS * n_threads):
            _native.kernels.deal_gram_rows(
                self._rows,
                self._columns,
                wanted,
                blocks.indices,
                starts,
                packed,
                self._n_head + items.start,
                self._n_head + items.stop,
                n_threads,
            )
