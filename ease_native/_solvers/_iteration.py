"""P in far fewer than n³ flops, where the catalogue has a sparse tail.

The popular items and the heaviest users form a dense core. The rest of the matrix, T, is sparse and
close to its diagonal, so a few steps of conjugate gradients solve it. With K = [[C, L'], [L, T]]:

1. Conjugate gradients give Y = inverse(T) L, and with it the Schur complement S = C - L'Y.
2. The core's columns of inverse(K) are inverse(S) above -Y inverse(S). LAPACK and BLAS make them.
3. The other columns follow in stages. By symmetry their rows above the stage are known, so only a
   shorter tail is left to solve, which is sparser and takes fewer steps.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ease_native import _native
from ease_native._data._csr import Rows
from ease_native._linalg import _square
from ease_native._native import _lapack
from ease_native._runtime._steps import Report, spans
from ease_native._solvers._accuracy import Inaccurate
from ease_native._solvers._problem import Problem
from ease_native._solvers._tail import Histories, Tail, ordered_columns
from ease_native.typing import Array

# A column is solved once its residual shows an error below this share of its largest weight. That
# is a fifth of what is promised, as the variants' scales magnify some errors: at 5e-5, fits with
# item_damping began to fail the check.
TOLERANCE = 2e-5
# A stage has this many columns for each item before it. Each one builds its spans anew, and walks
# the entries of its own first column for all the others too.
CORE_GROWTH, TAIL_GROWTH = 3 / 4, 1 / 8
CHUNK_ROWS = 512  # that are copied out of P's buffer at a time, to be multiplied or moved
CALL_NS = 5e8  # of one call of a kernel, between two chances for Ctrl-C


class Split(NamedTuple):
    """Which items and users form the core, and how fast the rest converges."""

    order: Array  # int32: the items, from the most popular to the rarest
    n_core_items: int
    heavy: Array  # int32: the users in the core
    n_steps: int  # that a block of columns takes on the longest tail
    n_tail_entries: int  # that each of those steps walks


def block_width(dtype: np.dtype[Any]) -> int:
    """How many columns a thread solves at once."""
    return _native.kernels.block_bytes // dtype.itemsize


def _scratch(core_size: int, n_tail: int, dtype: np.dtype[Any], n_threads: int) -> Array:
    """Four blocks for each thread: the solution, the residual, the direction and its image."""
    n_rows = 2 * (core_size + n_tail) + 2 * max(core_size, n_tail) + 1
    return np.empty((n_threads, n_rows * block_width(dtype)), dtype)


def count_steps(tail: Tail, max_steps: int) -> int | None:
    """The steps that the first block of inverse(T) takes, or None if they are more than the most.

    The core's columns take as many, give or take one.
    """
    n_tail, dtype = len(tail.ridge), tail.ridge.dtype
    solved = np.empty((n_tail, min(n_tail, block_width(dtype))), dtype)
    nothing_known = np.empty((solved.shape[1], 0), dtype)
    steps = _native.kernels.solve_tail_columns(
        tail._replace(ridge=tail.shift), tail.users, 0, nothing_known, nothing_known, solved,
        TOLERANCE, max_steps, _scratch(0, n_tail, dtype, 1),
    )  # fmt: skip
    return None if (steps < 0).any() else int(steps.max(initial=0))


class Iteration:
    """Fills the lower triangle of P, with the items in the order of the split.

    `column_ns` estimates the time of a column on the tail that begins at each item, and `flop_ns`
    that of a flop. The work is cut into calls, and reported, in those units.
    """

    def __init__(
        self,
        problem: Problem,
        split: Split,
        dtype: np.dtype[Any],
        column_ns: Array,
        flop_ns: float,
        report: Report,
    ) -> None:
        assert problem.gram.sparse is not None
        self._split, self._dtype, self._n_threads = split, dtype, problem.settings.n_threads
        self._column_ns, self._flop_ns, self._report = column_ns, flop_ns, report
        self._ridge = problem.ridge[split.order]
        self._max_steps = 2 * split.n_steps + 10
        self._round_width = block_width(dtype) * self._n_threads  # a block for every thread
        n_items, n_core_items, n_heavy = len(split.order), split.n_core_items, len(split.heavy)
        n_tail = n_items - n_core_items

        columns = ordered_columns(problem.gram.sparse, split.order, self._n_threads)
        self._histories = Histories(columns, split.heavy, dtype, self._n_threads)
        self._tail_columns: Rows = columns.take(np.arange(n_core_items, n_items, dtype=np.int32))
        del columns
        self._matrix = np.empty((n_items, n_items), dtype)
        self._of_heavy = np.empty((n_tail, n_heavy), dtype)  # the heavy users' columns
        self._scratch = _scratch(n_core_items + n_heavy, n_tail, dtype, self._n_threads)

    def precision(self) -> Array:
        """P, whole and in the items' own order.

        Raises Inaccurate as soon as a block takes far more steps than the split's.
        """
        if self._split.n_core_items or len(self._split.heavy):
            self._invert_core(self._eliminate_tail())
        self._solve_tail()
        _square.mirror(self._matrix, self._n_threads)
        _square.reorder(self._matrix, np.argsort(self._split.order), self._n_threads)
        return self._matrix

    def _eliminate_tail(self) -> Array:
        """Write -Y to the core's columns, and return the lower triangle of S."""
        n_items, n_heavy = self._split.n_core_items, len(self._split.heavy)
        size = n_heavy + n_items
        unused = self._matrix[:n_items].reshape(-1)  # these rows are written last
        core = unused[-(size**2) :] if size**2 <= len(unused) else np.empty(size**2, self._dtype)
        core, tail = core.reshape(size, size), self._tail(n_items)
        stages = [(0, self._of_heavy)] if n_heavy else []
        for start, stop in self._stages(0, n_items, CORE_GROWTH):
            stages.append((n_heavy + start, self._matrix[n_items:, start:stop]))
        for first, solved in stages:
            links = self._histories.links(slice(first, first + solved.shape[1]), size)
            core_rows = self._histories.core_rows(first, size)
            for part in self._calls(solved.shape[1], n_items):
                steps = _native.kernels.solve_core_columns(
                    tail, links, core_rows, first + part.start, solved[:, part], core,
                    TOLERANCE, self._max_steps, self._scratch,
                )  # fmt: skip
                self._finish_call(steps, part, n_items)
        core.flat[:: size + 1] += np.append(-np.ones(n_heavy), self._ridge[:n_items])
        return core

    def _invert_core(self, core: Array) -> None:
        """Turn S and -Y into the core's columns of inverse(K)."""
        n_items, n_heavy = self._split.n_core_items, len(self._split.heavy)
        of_heavy, of_items = self._of_heavy, self._matrix[n_items:, :n_items]
        with _square.blas_job(self._report_flops, self._n_threads) as job:
            _lapack.invert(core, n_heavy, job)
            _square.mirror(core, self._n_threads)
            for rows in spans(len(of_items), CHUNK_ROWS):
                chunk = np.hstack([of_heavy[rows], of_items[rows]])
                product = np.zeros_like(chunk)
                _lapack.add_product(chunk, core, product, job)
                of_heavy[rows], of_items[rows] = product[:, :n_heavy], product[:, n_heavy:]
        for rows in spans(n_items, CHUNK_ROWS):  # each row moves towards the buffer's start
            self._matrix[rows, :n_items] = core[n_heavy:, n_heavy:][rows]

    def _solve_tail(self) -> None:
        """Fill the other columns, from their diagonal down."""
        n_core_items, n_heavy = self._split.n_core_items, len(self._split.heavy)
        for start, stop in self._stages(n_core_items, len(self._matrix), TAIL_GROWTH):
            tail = self._tail(start)
            links = self._histories.links(slice(0, n_heavy + stop), n_heavy + start)
            of_heavy, rows = self._of_heavy[start - n_core_items :], self._matrix[start:]
            for part in self._calls(stop - start, start):
                steps = _native.kernels.solve_tail_columns(
                    tail, links, part.start, of_heavy[part], rows[part, :start],
                    rows[:, start:][:, part], TOLERANCE, self._max_steps, self._scratch,
                )  # fmt: skip
                self._finish_call(steps, part, start)

    def _tail(self, first_item: int) -> Tail:
        """The system over the items from this one on."""
        rows = slice(first_item - self._split.n_core_items, self._tail_columns.n_rows)
        columns, ridge = self._tail_columns.span(rows), self._ridge[first_item:]
        return Tail.of(columns, self._split.heavy, ridge, self._dtype, self._n_threads)

    def _stages(self, start: int, stop: int, growth: float) -> list[tuple[int, int]]:
        """Cut these items into stages that give every thread the same number of blocks."""
        edges = [start]
        while edges[-1] < stop:
            n_rounds = max(2, round(growth * edges[-1] / self._round_width))
            edges.append(min(stop, edges[-1] + n_rounds * self._round_width))
        return list(pairwise(edges))

    def _calls(self, n_columns: int, first_item: int) -> list[slice]:
        n_rounds = CALL_NS / (self._column_ns[first_item] * block_width(self._dtype))
        return spans(n_columns, self._round_width * max(1, int(n_rounds)))

    def _finish_call(self, steps: Array, columns: slice, first_item: int) -> None:
        if (steps < 0).any():
            raise Inaccurate(f"conjugate gradients need more than {self._max_steps} steps")
        self._report(float(self._column_ns[first_item]) * (columns.stop - columns.start))

    def _report_flops(self, flops: float) -> None:
        self._report(self._flop_ns * flops)
