"""The sparse structures that the kernels of conjugate gradients walk.

A node is a heavy user or an item. The heavy users come first, and then the items from the most
popular to the rarest. The core is the first nodes, and a tail is all the items from one of them on.
"""

from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np

from ease_native import _native
from ease_native._data._csr import Rows
from ease_native._linalg._gram import SparseGram, weighted_transpose
from ease_native.typing import Array


class Product(NamedTuple):
    """X[:, written]' X[:, read], where each user has a span of entries to read and one to write."""

    nodes: Array  # the int32 column of each entry
    values: Array | None  # in the type of the fit, or None for all ones
    spans: Array  # int64, users x 4: where reading begins and ends, and where writing does


class Tail(NamedTuple):
    """T = diag(d) + X'X, over the rarer items and the users who are not heavy."""

    users: Product  # those who have at least two of the items
    ridge: Array  # d
    shift: Array  # d, plus the squared values of the users who have only this item
    jacobi: Array  # 1 / diag(T), the preconditioner
    bound: Array  # 1 / shift: T is at least diag(shift), so this turns a residual into an error

    @classmethod
    def of(
        cls, columns: Rows, heavy: Array, ridge: Array, dtype: np.dtype[Any], n_threads: int
    ) -> Self:
        """Build T from its items' rows of `ordered_columns`, and their ridge."""
        rows = columns.transpose(n_threads)
        lengths = np.diff(rows.indptr)
        lengths[heavy] = 0
        shift = ridge + _column_squares(rows.take(np.flatnonzero(lengths == 1).astype(np.int32)))
        # With the users in order of length, the processor predicts where each one's loops end.
        users = np.flatnonzero(lengths > 1).astype(np.int32)
        keys = np.minimum(lengths[users], 2**15).astype(np.uint16)  # 16 bits get a radix sort
        rows = rows.take(users[np.argsort(keys, kind="stable")])
        spans = np.column_stack([rows.indptr[:-1], rows.indptr[1:]] * 2)
        values = None if rows.values is None else rows.values.astype(dtype)
        vectors = ridge, shift, 1 / (shift + _column_squares(rows)), 1 / shift
        return cls(Product(rows.indices, values, spans), *(v.astype(dtype) for v in vectors))


def _column_squares(rows: Rows) -> Array:
    return SparseGram(rows).diagonal


def ordered_columns(gram: SparseGram, order: Array, n_threads: int) -> Rows:
    """One row for each item of `order`: its users' values, times the roots of their weights."""
    roots = None if gram.weights is None else np.sqrt(gram.weights)
    return weighted_transpose(gram.rows, roots, n_threads).take(order)


class Histories:
    """Each user's row over the nodes. That of a heavy user begins with a 1 at the user's own node.

    Over the nodes, the matrix is K = [[-I, H], [H', diag(d) + X'X]], where H holds the heavy users'
    rows and X the others'. P is the items' block of its inverse.
    """

    def __init__(self, columns: Rows, heavy: Array, dtype: np.dtype[Any], n_threads: int) -> None:
        rows = Rows.stack([Rows.units(heavy, columns.n_columns), columns]).transpose(n_threads)
        self._nodes, self._ends, self._heavy = rows.indices, rows.indptr[1:], heavy
        self._values = None if rows.values is None else rows.values.astype(dtype)
        self._own_entries = rows.indptr[heavy]
        pattern = rows._replace(values=None)

        @lru_cache(maxsize=3)  # a stage begins where the last one ended
        def entries_from(node: int) -> Array:
            return _native.kernels.first_entries(pattern, node, n_threads)

        self._entries_from = entries_from

    def links(self, read: slice, tail_start: int) -> Product:
        """K's rows from the node `tail_start` on and its columns `read`, without the ridge."""
        starts = map(self._entries_from, (read.start, tail_start, read.stop))
        read_start, write_start, read_stop = starts
        spans = np.column_stack([read_start, read_stop, write_start, self._ends])
        spans[self._heavy, 1] = np.minimum(spans[self._heavy, 1], self._own_entries + 1)
        return self._product(spans)

    def core_rows(self, first: int, core_size: int) -> Product:
        """K's rows first:core_size and its columns from `first` on, without the ridge and -I."""
        start, core_end = self._entries_from(first), self._entries_from(core_size)
        heavy, own = self._heavy, self._own_entries
        spans = np.delete(np.column_stack([start, self._ends, start, core_end]), heavy, axis=0)
        if first < len(heavy):
            from_items = np.column_stack([own + 1, self._ends[heavy], own, own + 1])
            to_items = np.column_stack([own, own + 1, own + 1, core_end[heavy]])
            spans = np.concatenate([spans, from_items, to_items])
        return self._product(spans)

    def _product(self, spans: Array) -> Product:
        has_both = (spans[:, 0] < spans[:, 1]) & (spans[:, 2] < spans[:, 3])
        return Product(self._nodes, self._values, np.compress(has_both, spans, axis=0))
