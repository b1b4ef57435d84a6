"""What every form of the weights B can do, built on two primitives.

A form scores a block of histories, or supplies blocks of B's columns, and says which is cheaper for
a request. The methods that take `report` tell it how many scores they have finished.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ease_native import _native
from ease_native._data._csr import Rows
from ease_native._data._stored import StoredArrays
from ease_native._runtime import _memory
from ease_native._runtime._steps import Report, spans, unreported
from ease_native._runtime._threads import threads_for
from ease_native._weights._scales import Scales
from ease_native.typing import Array

# Weights added up per thread between two chances for Ctrl-C: up to a second.
STEP = 2**34
# Elements in a temporary block of scores.
BLOCK = 2**22
# Columns, the most popular, that every user scores before any panel may be skipped.
HEAD = 1024
# Entries of histories per item below which the bounds, a pass over B, cost more than they save.
MIN_ENTRIES = 24


class ColumnBlock(NamedTuple):
    """B[:, items] = matrix[sources].T * scale[items]. No sources means matrix[:, items]."""

    items: Array
    matrix: Array
    sources: Array | None
    scale: Array


class Weights(ABC):
    """The methods take histories that have been through `inputs`."""

    form: ClassVar[str]
    # A saved model is in this form if it has one of these arrays. `mmap=True` maps the second kind.
    marking_arrays: ClassVar[tuple[str, ...]]
    mapped_arrays: ClassVar[tuple[str, ...]] = ()
    n_items: int
    dtype: np.dtype[Any]
    diagonal: Array | None  # of P
    scales = Scales()

    @abstractmethod
    def to_arrays(self) -> dict[str, Array]:
        """What a file must hold of these weights, besides `diagonal` and `scales`."""

    @classmethod
    @abstractmethod
    def from_arrays(
        cls, stored: StoredArrays, diagonal: Array, scales: Scales, n_users: int
    ) -> "Weights":
        """The reverse of `to_arrays`. It checks every shape and index that a kernel will trust."""

    def without_histories(self, n_threads: int) -> "Weights":
        """The same weights in a form from which no user's history can be read."""
        return self

    def rescaled(self, scales: Scales) -> "Weights":
        """The weights of the same fit under other scales. They may leave these ones invalid."""
        raise NotImplementedError("only weights that come straight from a fit can be rescaled")

    def drop_negative(self, n_threads: int) -> bool:
        """Set the negative weights to 0, in place, and return whether this form can do so."""
        return False

    def for_rankings(self, histories: Rows, n_rankings: float, n_threads: int) -> "Weights":
        """The same weights in the form that ranks these histories so many times most cheaply."""
        return self

    def whole_precision(self) -> Array | None:
        """P with another diagonal, if these weights hold it as one array."""
        return None

    def stored_sparse(self) -> Any:
        """B as a SciPy CSR array that must not be changed, or None unless it is held so."""
        return None

    def into_array(self, n_threads: int) -> Array:
        """B as an array. It may take over the memory of these weights, which are then invalid."""
        return self.to_array(n_threads)

    def inputs(self, histories: Rows) -> Rows:
        """The histories times the scale of B's rows."""
        if self.scales.rows is None:
            return histories
        values = self.scales.rows.take(histories.indices)
        if histories.values is not None:
            values *= histories.values
        return Rows(histories.indptr, histories.indices, values, self.n_items)

    @abstractmethod
    def score_rows(self, histories: Rows, out: Array, n_threads: int, report: Report) -> None:
        """out = histories @ B"""

    def column_blocks(self, items: Array, n_threads: int) -> Iterator[ColumnBlock]:
        """The columns of these items, in order. A block may reuse the last one's memory."""
        raise NotImplementedError("only a form that sometimes prefers columns supplies them")

    def features(self, histories: Rows) -> Rows:
        """What multiplies the `columns` to give the scores. Mostly it is the histories."""
        return histories

    def columns(self, items: Array, n_threads: int) -> Array:
        """B[:, items], as a new array of float64."""
        parts = []
        for block in self.column_blocks(items, n_threads):
            sources, matrix = block.sources, block.matrix
            unscaled = matrix[:, block.items] if sources is None else matrix[sources].T
            parts.append(unscaled * block.scale[block.items].astype(np.float64))
        return np.hstack(parts)

    def prefers_columns(self, histories: Rows, items: Array) -> bool:
        """Whether scoring `items` by their columns is cheaper than scoring all by `score_rows`."""
        return False

    @abstractmethod
    def densify(self, n_threads: int) -> "Weights":
        """The same weights in the dense form."""

    @abstractmethod
    def to_array(self, n_threads: int) -> Array:
        """B as a new array."""

    def row_blocks(self, histories: Rows, n_threads: int) -> Iterator[tuple[slice, Array]]:
        """The scores, a run of users at a time. The caller may overwrite each block."""
        for users in spans(histories.n_rows, BLOCK / self.n_items):
            scores = np.empty((users.stop - users.start, self.n_items), self.dtype)
            self.score(histories.span(users), scores, n_threads, unreported)
            yield users, scores

    def shares(self, history: Rows, item: int, n_threads: int) -> Array:
        """Each entry of one history times its weight for `item`."""
        targets = Rows.units(np.full(len(history.indices), item, np.int32), self.n_items)
        units = Rows.units(history.indices, self.n_items)._replace(values=history.values)
        if self.prefers_pairs(units, targets):
            return self.score_pairs(units, targets, n_threads) + 0.0
        return np.concatenate(
            [s[:, item] + np.float64(0) for _, s in self.row_blocks(units, n_threads)]
            or [np.empty(0)]
        )

    def score(self, histories: Rows, out: Array, n_threads: int, report: Report) -> None:
        """out = histories @ B"""
        items = np.arange(self.n_items, dtype=np.int32)
        if self.prefers_columns(histories, items):
            self._score_panels(histories, items, out, n_threads, report)
        else:
            self.score_rows(histories, out, n_threads, report)

    def top_of_one(self, history: Rows, selection: Any, n_threads: int) -> tuple[Array, Array]:
        """The best items of a single history and their scores, with the least fixed cost."""
        row = np.empty((1, self.n_items), self.dtype)
        self.score_rows(history, row, n_threads, unreported)
        items, scores = selection.top_of(row)
        return items, scores

    def select(
        self,
        histories: Rows,
        items: Array,
        selection: Any,
        n_threads: int,
        report: Report,
    ) -> None:
        """Offer at least `items`, which come in the tie order, to the selection."""
        # A whole row gives a high bar at once, which pays where much of the catalogue is wanted.
        deep = 24 * selection.k > len(items) > self.n_items / 4
        if not deep and self.prefers_columns(histories, items):
            self._score_panels(histories, items, selection, n_threads, report)
        else:
            self.select_by_rows(histories, selection, n_threads, report)

    def select_by_rows(
        self, histories: Rows, selection: Any, n_threads: int, report: Report
    ) -> None:
        for users, scores in self.row_blocks(histories, n_threads):
            work = 8 * scores.size + 256 * len(scores) * selection.k
            selection.offer_scores(scores, users.start, threads_for(work, n_threads))
            report(scores.size)

    def _score_panels(
        self,
        histories: Rows,
        items: Array,
        target: Any,
        n_threads: int,
        report: Report,
    ) -> None:
        work = len(histories.indices) + 8 * (histories.n_rows + self.n_items)
        step = 64 * (1 + STEP * n_threads // (64 * work))
        positive = histories.values is None or histories.values.min(initial=0) >= 0
        many = len(histories.indices) >= MIN_ENTRIES * self.n_items
        bounded, n_done = positive and many and not isinstance(target, np.ndarray), 0
        for block in self.column_blocks(items, n_threads):
            head = min(max(HEAD - n_done, 0), len(block.items))
            for part in spans(head, step) + spans(len(block.items), step, head):
                sources = None if block.sources is None else block.sources[part]
                count = part.stop - part.start
                # The bounds cost one panel, and so need a few to pay.
                skip = bounded and sources is not None and n_done >= HEAD and count > 128
                threads = threads_for(work * count, n_threads)
                _native.kernels.score_panels(
                    histories,
                    block.matrix,
                    block.scale,
                    block.items[part],
                    sources,
                    target,
                    skip,
                    threads,
                )
                n_done += count
                report(histories.n_rows * count * self.n_items / len(items))

    def score_pairs(self, histories: Rows, pairs: Rows, n_threads: int) -> Array:
        """The entries of histories @ B at the pattern of `pairs`."""
        by_item = pairs._replace(values=None).transpose(n_threads)
        items = by_item.filled()
        sums = [np.empty(0)]
        for block in self.column_blocks(items, n_threads):
            assert block.sources is not None
            wanted = by_item.take(block.items)
            dots = sampled_product(histories, block.matrix, block.sources, wanted, n_threads)
            sums.append(dots * np.repeat(block.scale[block.items], np.diff(wanted.indptr)))
        return np.asarray(by_item._replace(values=np.concatenate(sums)).transpose(n_threads).values)

    @abstractmethod
    def prefers_pairs(self, histories: Rows, pairs: Rows) -> bool:
        """Whether `score_pairs` is cheaper than scoring every item."""


def sampled_product(
    rows: Rows, matrix: Array, sources: Array, pairs: Rows, n_threads: int
) -> Array:
    """rows[u] @ matrix[sources[j]], for each entry (j, u) of `pairs`."""
    out = np.empty(len(pairs.indices))
    work = 16 * float(pairs.column_counts() @ np.diff(rows.indptr))
    for part in spans(pairs.n_rows, pairs.n_rows * STEP / (work + 1)):
        _native.kernels.score_pairs(
            rows, matrix, sources, pairs, out, part.start, part.stop, threads_for(work, n_threads)
        )
    return out


def square_array(n_items: int, dtype: Any) -> Array:
    """An uninitialised items x items array, if it fits."""
    _memory.require(
        np.dtype(dtype).itemsize * n_items**2,
        f"A dense array of {n_items:,} x {n_items:,} weights",
        "Keep only the largest with prune",
    )
    return np.empty((n_items, n_items), dtype)
