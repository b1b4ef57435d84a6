"""Products with P through the factors K = L diag(pivots, core) L', without P itself."""

from collections.abc import Iterator

import numpy as np

from ease_native import _native
from ease_native._data._csr import Rows
from ease_native._linalg import _square
from ease_native._runtime import _memory
from ease_native._runtime._lazy import lazy
from ease_native._runtime._progress import Progress
from ease_native._runtime._steps import spans, unreported
from ease_native._runtime._threads import threads_for
from ease_native._weights import _base
from ease_native._weights._dense import DenseWeights
from ease_native.typing import Array

# The widest panel holds WIDTH solutions. Up to FEW solutions are swept one by one instead.
WIDTH = 64
FEW = 8
# The threads' panels and results take at most this, unless one thread needs more.
SCRATCH_BYTES = 2**30

# Nanoseconds of one core in float32, per right-hand side...
ENTRY_NS = 0.05  # and entry of L
NODE_NS = 0.9  # and node
CORE_NS = 0.06  # and element of the core's inverse that is read


def solve_ns(count: float, n_entries: float, n_nodes: float, core_reads: float) -> float:
    """The time of `count` solves with factors of this size."""
    return count * (ENTRY_NS * n_entries + NODE_NS * n_nodes) + CORE_NS * core_reads


def sweep_threads(n_nodes: int, n_items: int, n_threads: int) -> int:
    """As many of the threads as have room for a panel of their own."""
    return max(1, min(n_threads, SCRATCH_BYTES // (4 * WIDTH * (n_nodes + n_items))))


def block_rows(n_columns: int, elements: int, n_threads: int) -> int:
    """Rows for a block of about this size, in whole panels for every thread."""
    return WIDTH * n_threads * max(1, elements // (n_columns * WIDTH * n_threads))


def core_rows(n_core: int, n_threads: int) -> int:
    """Solutions whose core parts are held at once. Each such group packs the core anew."""
    return block_rows(n_core, max(_base.BLOCK, n_core**2 // 8), n_threads)


class Factors:
    """Nodes are numbered in elimination order, the core's last.

    Row e of `lower` is column e of L, and `core` is the inverse of the dense core. Users that were
    eliminated before all of their items have no node, -1: no solution passes through them.
    """

    def __init__(
        self,
        lower: Rows,
        pivots: Array,
        core: Array,
        item_nodes: Array,
        user_nodes: Array,
        user_weights: Array | None,
    ) -> None:
        self.lower, self.pivots, self.core = lower, pivots, core
        self.item_nodes, self.user_nodes = item_nodes, user_nodes
        self.user_weights = user_weights
        self.n_items, self.n_nodes, self.dtype = len(item_nodes), lower.n_columns, core.dtype
        self._core = DenseWeights(core, symmetric=True)

    @lazy
    def _reach(self) -> Array:
        """The core nodes that a forward sweep from each node touches: its last ancestor's."""
        lower, counts = self.lower, np.diff(self.lower.indptr)
        ancestors = np.arange(lower.n_rows)
        inner = np.flatnonzero(counts)
        inner = inner[lower.indices[lower.indptr[inner]] < lower.n_rows]
        ancestors[inner] = lower.indices[lower.indptr[inner]]
        while not np.array_equal(further := ancestors[ancestors], ancestors):
            ancestors = further
        return np.concatenate([counts[ancestors], np.ones(len(self.core), np.int64)])

    def _reach_of(self, sides: Rows) -> Array:
        """At most this many core nodes are touched from each right-hand side."""
        total = np.zeros(len(sides.indices) + 1, np.int64)
        np.cumsum(self._reach[sides.indices], out=total[1:])
        return np.minimum(np.diff(total[sides.indptr]), len(self.core))

    def right_sides(self, histories: Rows) -> Rows:
        """The histories over nodes. A training user's P x is the solution for that user's unit
        vector over their weight, which reaches far less of the core."""
        sides = Rows(
            histories.indptr, self.item_nodes[histories.indices], histories.values, self.n_nodes
        )
        if histories.origin is None:
            return sides
        nodes = np.where(histories.origin < 0, -1, self.user_nodes[histories.origin])
        known = nodes >= 0
        rest = sides.where(np.repeat(~known, np.diff(sides.indptr)))
        at = rest.indptr[:-1][known]
        values = None if rest.values is None else np.insert(rest.values, at, 1)
        if self.user_weights is not None:
            values = np.insert(rest.numbers(), at, 1 / self.user_weights[histories.origin[known]])
        return Rows(
            rest.indptr + np.concatenate([[0], np.cumsum(known)]),
            np.insert(rest.indices, at, nodes[known]),
            values,
            self.n_nodes,
        )

    def unit_sides(self, items: Array) -> Rows:
        """The right-hand sides whose solutions are these items' columns of P."""
        return Rows.units(self.item_nodes[items], self.n_nodes)

    def cost(self, sides: Rows) -> float:
        """The nanoseconds that `solve` would take."""
        core_reads = float(self._reach_of(sides).sum()) * len(self.core)
        return solve_ns(sides.n_rows, len(self.lower.indices), self.n_nodes, core_reads)

    def _core_part(self, sides: Rows, out: Array, n_threads: int) -> None:
        """Sweep forward to the core and apply its inverse, which gives the solutions there."""
        indptr = np.concatenate([[0], np.cumsum(self._reach_of(sides))])
        swept = Rows(indptr, np.empty(indptr[-1], np.int32), np.empty(indptr[-1]), len(self.core))
        _native.kernels.sweep_to_core(
            self.lower, sides, swept, threads_for(256 * int(indptr[-1]), n_threads)
        )
        if swept.indices.min(initial=0) < 0:
            swept = swept.where(swept.indices >= 0)
        if len(out) == _square.N_PROBES and 2 * len(swept.indices) > out.size:  # in one pass
            out[...] = _square.times(self.core, swept.to_scipy().T.toarray("C"), n_threads).T
        else:
            self._core.score(swept, out, n_threads, unreported)

    def solve(
        self, sides: Rows, scale: Array, n_threads: int, out: Array | None = None
    ) -> Iterator[tuple[slice, Array]]:
        """Blocks of rows of (sides @ inverse(K))[:, items] * scale: of `out`, or of one buffer."""
        count, n_core, itemsize = sides.n_rows, len(self.core), self.dtype.itemsize
        singly = count <= FEW
        threads = sweep_threads(self.n_nodes, self.n_items, n_threads)
        threads = threads_for(
            16 * count * (len(self.lower.indices) + self.n_nodes), min(threads, count)
        )
        threads = max(1, threads if singly else min(threads, -(-count // WIDTH)))
        outer = min(count, core_rows(n_core, threads))
        inner = min(outer, block_rows(self.n_items, _base.BLOCK, threads))
        # A panel, or one solution; then a bit per node; and room to align them.
        own = (self.n_nodes + 1) * (itemsize if singly else _native.kernels.panel_bytes)
        own += self.n_nodes // 8 + 128
        _memory.require(
            threads * own + itemsize * (outer * n_core + (out is None) * inner * self.n_items),
            f"Scoring {self.n_items:,} items from factored weights",
            "Pass at most 8 histories at a time, lower n_threads",
        )
        scratch = np.empty((threads, own), np.uint8)
        core_parts = np.empty((outer, n_core), self.dtype)
        buffer = np.empty((inner if out is None else 0, self.n_items), self.dtype)
        for group in spans(count, outer):
            self._core_part(sides.span(group), core_parts[: group.stop - group.start], n_threads)
            for rows in spans(group.stop, inner, group.start):
                size, first = rows.stop - rows.start, rows.start - group.start
                block = buffer[:size] if out is None else out[rows]
                _native.kernels.sweep_from_core(
                    self.lower,
                    self.pivots,
                    self.item_nodes,
                    sides.span(rows),
                    core_parts[first : first + size],
                    scale,
                    block,
                    scratch,
                    singly,
                )
                yield rows, block

    def times(self, probes: Array, n_threads: int) -> Array:
        """P @ probes"""
        out, ones = np.empty(probes.T.shape, self.dtype), np.ones(self.n_items, self.dtype)
        indptr = np.arange(len(out) + 1, dtype=np.int64) * self.n_items
        sides = Rows(indptr, np.tile(self.item_nodes, len(out)), probes.T.ravel(), self.n_nodes)
        sides = sides if probes.all() else sides.where(sides.numbers() != 0)
        list(self.solve(sides, ones, n_threads, out))
        return out.T

    def precision(self, n_threads: int) -> Array:
        """P as a new array."""
        n = self.n_items
        out = _base.square_array(n, self.dtype)
        sides = self.unit_sides(np.arange(n))
        with Progress(f"Weights of {n:,} items", n) as progress:
            for _, block in self.solve(sides, np.ones(n, self.dtype), n_threads, out):
                progress.advance(len(block))
        _square.mirror(out, n_threads)  # the two triangles differ by rounding
        return out
