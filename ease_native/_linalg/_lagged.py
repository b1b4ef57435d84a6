"""S'S and S'T of ordered sequences, summed without ever holding S.

Each position of a sequence but the last is a row of S and of T. S has the latest items up to that
position, the one k steps back with the weight w_k, and T has the next item. So what two events add
to either product depends only on how far apart they are, and on how many events follow them. That
is looked up in a small table, and an event costs 100 steps where its rows of S would cost 2,500.
"""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from ease_native import _native
from ease_native._data._csr import Rows
from ease_native._linalg._square import N_PROBES
from ease_native._runtime._steps import Report, runs
from ease_native._runtime._threads import threads_for
from ease_native.typing import Array

# The latest items that a row of S holds.
WINDOW = 50
# One addition to a row takes about as long as this many float32 flops of BLAS.
STEP_FLOPS = 150
# Additions per thread between two chances for Ctrl-C.
STEP = 2**28
# Entries in a temporary block of sparse rows.
BLOCK = 2**22


class Positions(NamedTuple):
    """The events of all sequences in a row, and where to find those of each item."""

    items: Array  # the item at each position
    before: Array  # the events before and after it in its sequence, up to WINDOW, as uint8
    after: Array
    events: Rows  # a row per item, with its positions
    steps: Array  # the additions that each item's row takes

    @classmethod
    def of(cls, sequences: Rows, n_threads: int) -> Self:
        """Each row of `sequences` has one user's items, oldest first and with any repeats."""
        items, n_items = sequences.indices, sequences.n_columns
        lengths, places = np.diff(sequences.indptr), np.arange(len(items))
        before = np.minimum(places - np.repeat(sequences.indptr[:-1], lengths), WINDOW)
        after = np.minimum(np.repeat(sequences.indptr[1:] - 1, lengths) - places, WINDOW)
        steps = np.bincount(items, before + after + 1, n_items)
        events = Rows.units(items, n_items).transpose(n_threads)
        return cls(items, before.astype(np.uint8), after.astype(np.uint8), events, steps)


class LaggedSums:
    """An items x items matrix, to which every two nearby events add a number that is not negative.

    An event of item i that is followed by `after` others, and the event of item j that is `lag`
    steps later, add table[after, WINDOW + lag] to entry (i, j). It serves as a `Gram`.
    """

    scratch_bytes = 0
    sparse = None

    def __init__(self, positions: Positions, table: Array) -> None:
        self.positions, self.table = positions, np.ascontiguousarray(table, np.float64)
        self.n_items = positions.events.n_rows
        self.flops = STEP_FLOPS * float(positions.steps.sum() + self.n_items**2 / 4)

    @classmethod
    def gram(cls, positions: Positions, weights: Array) -> Self:
        """S'S, for the weights w_k of the WINDOW latest items."""
        # In the row of S that is k steps after an event, the other event is k - lag steps back.
        steps_back = np.arange(WINDOW)[:, None] - np.arange(-WINDOW, WINDOW + 1)
        in_window = (steps_back >= 0) & (steps_back < WINDOW)
        products = weights[:, None] * weights[steps_back % WINDOW] * in_window
        return cls(positions, np.vstack([np.zeros(2 * WINDOW + 1), products.cumsum(axis=0)]))

    @classmethod
    def transitions(
        cls, positions: Positions, weights: Array, forward: float, backward: float
    ) -> Self:
        """forward R + backward R', where R = S'T."""
        by_lag = np.concatenate([backward * weights[::-1], [0], forward * weights])
        return cls(positions, np.tile(by_lag, (WINDOW + 1, 1)))

    @property
    def diagonal(self) -> Array:
        diagonal = np.zeros(self.n_items)
        for rows, _, threads in self._steps(1):
            _native.kernels.lagged_diagonal(self, diagonal, rows.start, rows.stop, threads)
        return diagonal

    def _steps(self, n_threads: int, row_cost: float = 0) -> Iterator[tuple[slice, float, int]]:
        """Runs of rows, each with its flops and the threads that it is worth."""
        costs = self.positions.steps + row_cost
        for rows in runs(costs, STEP * n_threads):
            cost = float(costs[rows].sum())
            yield rows, STEP_FLOPS * cost, threads_for(16 * cost, n_threads)

    def fill(self, out: Array, n_threads: int, report: Report, lower: bool = True) -> None:
        """Write the lower triangle, or else the whole matrix."""
        for rows, flops, threads in self._steps(n_threads, self.n_items / 4):
            _native.kernels.dense_lagged_rows(self, out, lower, rows.start, rows.stop, threads)
            report(flops)

    def times(self, probes: Array, n_threads: int) -> Array:
        """This matrix @ probes, in float64."""
        out = np.empty((self.n_items, N_PROBES))
        for rows, _, threads in self._steps(n_threads):
            _native.kernels.lagged_times(self, probes, out, rows.start, rows.stop, threads)
        return out

    def room(self, items: Array) -> Array:
        """The most entries that the row of each of these items can have."""
        return np.minimum(self.positions.steps[items], self.n_items).astype(np.int64)

    def sparse_rows(self, items: Array, n_threads: int) -> Iterator[tuple[slice, Rows]]:
        """The rows of these int32 items, a run of them at a time."""
        room, steps = self.room(items), self.positions.steps[items]
        for part in runs(room + steps * (BLOCK / STEP), BLOCK):
            indptr = np.append(0, np.cumsum(room[part]))
            unused = np.full(indptr[-1], -1, np.int32)  # the column that tidying drops
            rows = Rows(indptr, unused, np.zeros(indptr[-1]), self.n_items)
            threads = threads_for(64 * steps[part].sum(), n_threads)
            _native.kernels.sparse_lagged_rows(self, items[part], rows, threads)
            yield part, rows.tidied()
