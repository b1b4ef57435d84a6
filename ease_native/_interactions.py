"""The one place where matrices, tables and lists of ids become canonical rows and labels."""

import inspect
import os
import warnings
from collections.abc import Mapping
from itertools import accumulate, chain
from typing import Any

import numpy as np
import scipy.sparse as sp

from ease_native import _memory, _native, _tables
from ease_native._ids import Labels, as_list
from ease_native._progress import spans
from ease_native._rows import Array, Rows
from ease_native._tables import Columns


def is_matrix(data: Any) -> bool:
    return data.dtype.kind not in "OUT" if isinstance(data, np.ndarray) else sp.issparse(data)


def as_matrix(data: Any, name: str) -> Any:
    """A SciPy sparse matrix or a NumPy array: two-dimensional, of real numbers, not copied."""
    if _tables.is_table(data):
        raise TypeError(f"{name} must be a SciPy or NumPy matrix, not a table")
    matrix = data if sp.issparse(data) else np.asarray(np.ma.filled(data, 0))
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        raise TypeError(
            f"{name} must be a two-dimensional matrix of real numbers, not {type(data).__name__} "
            f"of shape {matrix.shape} and type {matrix.dtype}"
        )
    if max(matrix.shape) >= 2**31:
        raise ValueError(f"{name} has shape {matrix.shape}; each side must be below 2**31")
    return matrix


def from_matrix(data: Any, name: str) -> Rows:
    """A copy of a matrix, with duplicates summed."""
    matrix = as_matrix(data, name)
    dense = isinstance(matrix, np.ndarray)
    n_entries = np.count_nonzero(matrix) if dense else matrix.nnz
    task = f"Reading {name}, with {matrix.shape[0]:,} rows and {n_entries:,} entries,"

    def require(per_entry: int) -> None:
        _memory.require(per_entry * n_entries + 16 * matrix.shape[0], task, "Pass fewer at a time")

    if dense:
        require(28)
        return _from_dense(matrix, name)
    if matrix.format == "csr":
        require(14)
        if (rows := _copy_if_canonical(matrix)) is not None and matrix.data.all():
            return _checked(rows, matrix.data, name)
    require(48)
    if hasattr(matrix, "check_format"):
        matrix = matrix.copy()
        matrix.check_format()  # SciPy's conversions trust the indices
    entries = matrix.tocoo()
    if entries.dtype == bool:
        true = entries.data
        return _from_entries(entries.row[true], entries.col[true], None, entries.shape, name)
    return _from_entries(entries.row, entries.col, entries.data, entries.shape, name)


def _from_dense(matrix: Array, name: str) -> Rows:
    counts, indices, values = (
        [np.zeros(1, np.int64)],
        [np.empty(0, np.int32)],
        [np.empty(0, matrix.dtype)],
    )
    n_rows, n_columns = matrix.shape
    for rows in spans(n_rows, 2**18 / max(1, n_columns)):
        strip = np.ascontiguousarray(matrix[rows])
        at = np.flatnonzero(strip != 0)
        starts = np.arange(len(strip) + 1) * n_columns
        counts.append(np.diff(np.searchsorted(at, starts)))
        indices.append((at - np.repeat(starts[:-1], counts[-1])).astype(np.int32))
        values.append(strip.take(at))
    indptr = np.cumsum(np.concatenate(counts), dtype=np.int64)
    return _checked(
        Rows(indptr, np.concatenate(indices), None, n_columns), np.concatenate(values), name
    )


def _copy_if_canonical(matrix: Any) -> Rows | None:
    indices = matrix.indices.astype(np.int32)
    rows = Rows(matrix.indptr.astype(np.int64), indices, None, matrix.shape[1])
    intact = matrix.indices.dtype == np.int32 or np.array_equal(indices, matrix.indices)
    consistent = rows.n_rows == matrix.shape[0] and len(indices) == len(matrix.data)
    return rows if intact and consistent and rows.is_canonical() else None


def _checked(pattern: Rows, values: Array, name: str) -> Rows:
    """The pattern with its values, which must be finite, less the zeros."""
    if (values == 1).all():
        return pattern
    values = values.astype(np.float64)
    if not (finite := np.isfinite(values)).all():
        at = int(finite.argmin())
        row = np.searchsorted(pattern.indptr, at, side="right") - 1
        raise not_finite(name, values[at], row, pattern.indices[at])
    if values.all():
        return pattern._replace(values=values)
    return _checked(pattern.where(values != 0), values[values != 0], name)


def not_finite(name: str, value: float, row: Any, column: Any) -> ValueError:
    return ValueError(
        f"{name} has {value} at row {row}, column {column}; every value must be a finite number"
    )


def _from_entries(
    rows: Array, columns: Array, values: Array | None, shape: tuple[int, int], name: str
) -> Rows:
    """Rows from entries in any order. Repeats are summed, or count once if there are no values."""

    def compress(data: Array) -> Any:
        return sp.coo_array((data, (rows, columns)), shape=shape).tocsr()

    if values is None:
        matrix = compress(np.ones(len(rows), bool))
    else:
        matrix = compress(values.astype(np.float64, copy=False))
        if matrix.nnz < len(values) and values.min() < 0:
            # 0.1 + 0.2 - 0.3 is a purchase returned in full, whatever the rounding leaves.
            gross = compress(np.abs(values, dtype=np.float64)).data
            matrix.data[np.abs(matrix.data) < 1e-14 * gross] = 0
    indices = matrix.indices.astype(np.int32, copy=False)
    return _checked(
        Rows(matrix.indptr.astype(np.int64), indices, None, shape[1]), matrix.data, name
    )


def from_table(
    table: Any, columns: Columns, name: str, items: Labels | None = None
) -> tuple[Rows, Labels, Labels]:
    """Rows, users and items, both sorted by id. Given `items`, any others are skipped."""
    series = _tables.select(table, columns, name)
    _memory.require(
        48 * len(series[0]),
        f"Reading {name}, with {len(series[0]):,} rows,",
        "Pass fewer at a time",
    )
    users, rows = _encode(series[0])
    own_items, cols = _encode(series[1])
    values = _tables.numbers(series[2]) if columns.value is not None else None
    kept = (rows >= 0) & (cols >= 0)
    if values is not None and (bad := kept & ~np.isfinite(values)).any():
        at = int(bad.argmax())
        raise not_finite(name, values[at], at, repr(columns.value))
    if n_missing := len(kept) - np.count_nonzero(kept):
        _warn(
            f"{n_missing:,} of the {len(kept):,} rows of {name} have no {columns.user!r} or no "
            f"{columns.item!r} and were left out"
        )
        if items is None:
            users, rows = _used(users, rows, kept)
            own_items, cols = _used(own_items, cols, kept)
    if items is None:
        items = own_items
    else:
        cols = np.append(items.find(own_items.ids, name), np.int32(-1))[cols]
        kept &= cols >= 0
    if not kept.all():
        rows, cols, values = rows[kept], cols[kept], None if values is None else values[kept]
    return _from_entries(rows, cols, values, (len(users), len(items)), name), users, items


def _encode(series: Any) -> tuple[Labels, Array]:
    codes, distinct = _tables.factorize(series)
    labels, positions = Labels.sort(distinct, f"the column {series.name!r}")
    return labels, np.append(positions, np.int32(-1))[codes]


def _used(labels: Labels, positions: Array, kept: Array) -> tuple[Labels, Array]:
    """Drop the labels that occur only in rows that are not kept."""
    used = np.zeros(len(labels) + 1, bool)
    used[positions[kept]] = True
    return Labels(labels.ids[used[:-1]]), (np.cumsum(used, dtype=np.int32) - 1)[positions]


def _warn(message: str) -> None:
    """Warn at the line that called into this package."""
    package, frame, level = os.path.dirname(__file__), inspect.currentframe(), 1
    while frame is not None and os.path.dirname(frame.f_code.co_filename) == package:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)


def id_list(row: Any, items: Labels, name: str) -> list[Any]:
    """One user's ids. An array with a number per item, and repeats, is a matrix's row instead."""
    per_item = isinstance(row, np.ndarray) and row.shape == (len(items),) and is_matrix(row)
    if per_item and len(np.unique(row)) < len(row):
        raise TypeError(
            f"{name} must be a list of ids, but looks like a row of a matrix. Pass a "
            "two-dimensional matrix, or the ids as a list."
        )
    return as_list(row, name)


def from_lists(lists: Any, items: Labels, name: str) -> Rows:
    """A row from each list of ids or mapping of ids to values. Unknown items are skipped."""
    if type(lists) is not list:
        if isinstance(lists, Mapping | set | frozenset):
            raise TypeError(
                f"{name} must be one list of ids per user, not a {type(lists).__name__}"
            )
        if hasattr(lists, "iloc") and not np.array_equal(lists.index, np.arange(len(lists))):
            raise TypeError(
                f"{name} is a Series whose index may or may not be user ids. Pass its tolist() to "
                "go row by row, or its explode().reset_index() to go by id."
            )
        lists = as_list(lists, name)
    plain = set(map(type, lists)) <= {list}
    ids = lists if plain else [id_list(row, items, f"each element of {name}") for row in lists]
    positions = items.find(ids[0] if len(ids) == 1 else list(chain.from_iterable(ids)), name)
    indptr = np.array([0, *accumulate(map(len, ids))], np.int64)
    if plain or not any(isinstance(row, Mapping) for row in lists):
        rows = Rows(indptr, positions, None, len(items.ids))
        n_kept = _native.kernels.tidy_rows(rows)
        return rows if n_kept == len(positions) else rows._replace(indices=positions[:n_kept])
    per_row = (
        row.values() if isinstance(row, Mapping) else [1] * len(own)
        for row, own in zip(lists, ids, strict=True)
    )
    values = as_matrix([list(chain.from_iterable(per_row))], f"the values of {name}")[0]
    users = np.repeat(np.arange(len(ids)), np.diff(indptr))
    # A list stays binary beside a mapping: each pair is taken once.
    kept = np.unique(users * (len(items) + 1) + positions + 1, return_index=True)[1]
    kept = kept[positions[kept] >= 0]
    return _from_entries(users[kept], positions[kept], values[kept], (len(ids), len(items)), name)


def for_training(data: Any, columns: Columns) -> tuple[Rows, Labels | None, Labels | None]:
    """Rows, users and items. A matrix has no labels."""
    if _tables.is_table(data):
        return from_table(data, columns, "X")
    if columns != (None, None, None):
        raise TypeError(
            "user=, item= and value= name the columns of a pandas, Polars or Arrow table, "
            f"but X is {type(data).__name__}"
        )
    return from_matrix(data, "X"), None, None


def per_user(data: Any, items: Labels, columns: Columns, name: str) -> tuple[Rows, Labels | None]:
    """Rows over a model's items from any form. Only a table names its users."""
    if type(data) is not list:
        if _tables.is_table(data):
            names = _tables.column_names(data)
            if not {columns.user, columns.item} <= set(names) and {"user", "item"} <= set(names):
                columns = Columns(value=columns.value)  # as in a table of recommendations
            return from_table(data, columns, name, items)[:2]
        if is_matrix(data):
            if data.ndim != 2 or data.shape[1] != len(items):
                raise ValueError(
                    f"{name} has shape {data.shape}, but the model's weights have shape "
                    f"{(len(items), len(items))}: a matrix needs a row per user and a column per "
                    "item. To give item ids, pass a list of lists."
                )
            return from_matrix(data, name), None
    return from_lists(data, items, name), None
