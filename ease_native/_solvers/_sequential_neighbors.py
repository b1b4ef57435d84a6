"""The sequential model for large catalogues: one small regression per item, on its neighbours.

Column j of the exact weights solves A b = M[:, j], with A = S'S + diag(d) and M = R + reverse R'.
Here that system is restricted to item j and the items i with the largest M_ij / sqrt(A_ii), which
are those that would each explain the most of it alone. Nothing of size n² is made.
"""

import numpy as np
import scipy.sparse as sp

from ease_native import _native
from ease_native._data._csr import Rows
from ease_native._linalg import _block_solver
from ease_native._linalg._block_solver import BlockSolver, solving_ns
from ease_native._linalg._lagged import STEP, LaggedSums
from ease_native._runtime import _memory
from ease_native._runtime._progress import Progress
from ease_native._runtime._steps import runs
from ease_native._runtime._threads import threads_for
from ease_native._solvers._sequential import Regression, unsolvable
from ease_native._weights._pruned import PrunedWeights
from ease_native.parameters import SequentialParameters
from ease_native.typing import Array

# The most bytes that a weight takes at any time during the fit.
WEIGHT_BYTES = 32


def _no_users(n_items: int) -> Rows:
    return Rows.units(np.empty(0, np.int32), n_items)


class _SequenceSolver(BlockSolver):
    """Takes the rows of its blocks from S'S."""

    def __init__(self, gram: LaggedSums, ridge: Array, size: int, n_threads: int) -> None:
        self._gram = gram
        super().__init__(_no_users(gram.n_items), np.empty(0), ridge, size, n_threads)

    def _deal(self, blocks: Rows, starts: Array, packed: Array) -> None:
        wanted, first = _block_solver.entries_by_item(blocks), self._n_head
        costs = np.where(np.diff(wanted.indptr) > 0, self._gram.positions.steps, 0)[first:]
        n_threads = threads_for(16 * (costs.sum() + starts[-1]), self._n_threads)
        for items in runs(costs, STEP * n_threads):
            start, stop = first + items.start, first + items.stop
            _native.kernels.deal_lagged_rows(
                self._gram, wanted, blocks.indices, starts, packed, start, stop, n_threads
            )


def fit(
    sequences: Rows, popularity: Array, settings: SequentialParameters, n_threads: int
) -> PrunedWeights:
    """The weights, which are solved with the items in the order of their popularity."""
    n_items = len(popularity)
    order = np.argsort(-popularity, kind="stable").astype(np.int32)
    places = np.argsort(order).astype(np.int32)
    renumbered = sequences._replace(indices=places[sequences.indices])
    regression = Regression.of(renumbered, popularity[order], settings, n_threads)
    count = max(1, min(settings.neighbors or 1, n_items - 1))
    sizes = np.minimum(regression.moments.room(np.arange(n_items)), count) + 1
    layout = _block_solver.layout(_no_users(n_items), np.zeros(n_items), True, count + 1)
    _memory.require(
        WEIGHT_BYTES * sizes.sum() + layout.n_bytes + 8 * n_threads * int(sizes.max()) ** 2,
        f"Fitting the sequences of {n_items:,} items on {count:,} neighbours each",
        "Lower neighbors",
    )
    diagonal = regression.gram.diagonal + regression.ridge
    systems = _systems(regression, diagonal**-0.5, count)
    solutions = np.empty(len(systems.indices), np.float32)
    work = solving_ns(np.diff(systems.indptr)).sum()
    with Progress(f"Solving for {n_items:,} items", work) as progress:
        solver = _SequenceSolver(regression.gram, regression.ridge, count + 1, n_threads)
        for part, columns in solver.solve(systems, progress.advance):
            if not np.isfinite(columns).all():
                raise unsolvable(regression)
            solutions[systems.indptr[part.start] : systems.indptr[part.stop]] = columns
    arrays = solutions, order[systems.indices], systems.indptr
    del solver, systems
    transposed = sp.csr_array(arrays, (n_items, n_items))[places]
    return PrunedWeights.of_scipy(sp.csr_array(transposed.T), 1 / diagonal[places])


def _systems(regression: Regression, scale: Array, count: int) -> Rows:
    """A row for each item j, with M_ij for itself and for each of its neighbours i."""
    n_items, n_threads = len(scale), regression.n_threads
    items, steps = np.arange(n_items, dtype=np.int32), regression.moments.positions.steps
    parts = []
    with Progress("Choosing neighbours", steps.sum()) as progress:
        for run, columns in regression.transposed_moments.sparse_rows(items, n_threads):
            # The kernel chooses from the product of two matrices, and this one picks the row.
            n_rows = columns.n_rows
            starts = np.clip(np.arange(n_items + 1, dtype=np.int64) - run.start, 0, n_rows)
            picks = Rows(starts, items[:n_rows], None, n_rows)
            chosen, sizes = np.empty((n_rows, count + 1), np.int32), np.empty(n_rows, np.int64)
            threads = threads_for(64 * len(columns.indices), n_threads)
            _native.kernels.choose_neighbors(
                columns, picks, items[run], np.ones(n_rows), scale, n_items, chosen, sizes, threads
            )
            members = chosen[np.arange(count + 1) < sizes[:, None]]
            found = columns.find(np.repeat(items[:n_rows], sizes), members)
            values = np.append(columns.numbers(), 0)[found]
            parts.append(Rows(np.append(0, np.cumsum(sizes)), members, values, n_items))
            progress.advance(steps[run].sum())
    return Rows.stack(parts)
