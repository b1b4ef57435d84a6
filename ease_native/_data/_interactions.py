"""The one place where matrices, tables and lists of ids become canonical rows and labels."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, chain
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from ease_native._data import _strays, _tables, _times
from ease_native._data._csr import Rows
from ease_native._data._events import Events, Provenance, Recency, not_finite, with_values
from ease_native._data._ids import Labels, as_ids, as_list, could_map_ids
from ease_native._data._tables import Columns
from ease_native._errors import Message
from ease_native._runtime import _memory
from ease_native._runtime._checks import warn
from ease_native._runtime._steps import spans
from ease_native.typing import Array


def is_matrix(data: Any) -> bool:
    return data.dtype.kind not in "OUT" if isinstance(data, np.ndarray) else sp.issparse(data)


def as_two_dimensional(data: Any) -> Any:
    """A sparse array's row, which has one dimension, as a matrix of one row. All else is kept."""
    return data.reshape(1, -1) if sp.issparse(data) and data.ndim == 1 else data


def refuse_records(data: Any, name: str) -> None:
    """Raise a TypeError if what should be a matrix has a row per interaction instead."""
    if _could_be_records(data):
        raise TypeError(
            f"{name} looks like one record per interaction, such as (user, item, value), but only "
            "a table or a two-dimensional matrix of real numbers is read. For records, pass "
            f"pandas.DataFrame({name}, columns=[...]) and name its columns with user= and item=. "
            f"For a matrix of users x items, pass scipy.sparse.csr_array(numpy.array({name}))."
        )


def _could_be_records(data: Any) -> bool:
    """Whether the rows are tuples, have fields, or are two ids with up to two more numbers."""
    if isinstance(data, np.ndarray):
        if data.dtype.names:
            return True
    elif not isinstance(data, Sequence) or isinstance(data, str | bytes) or not data:
        return False
    elif isinstance(data[0], tuple | Mapping | np.void) or hasattr(data[0], "_fields"):
        return True
    shape = data.shape if isinstance(data, np.ndarray) else np.shape(data[:1])
    if len(shape) != 2 or not shape[0] or not 2 <= shape[1] <= 4:
        return False
    matrix = np.asarray(data)
    ids = matrix[:, :2]
    if ids.dtype.kind not in "iuf":
        return ids.dtype.kind in "OSUT"
    # Ratings and flags are small, and a matrix of counts usually has many zeros.
    whole = np.isfinite(ids).all() and (ids >= 0).all() and (ids == ids.round()).all()
    if not (whole and ids.max() > 10 and ids.all(axis=1).mean() > 0.75):
        return False
    # A matrix's columns all measure the same thing, whereas a record's value or time is of another
    # size than its ids. A long list of pairs has no third column to tell by.
    sizes = np.abs(matrix).mean(axis=0)
    return bool(sizes.max() > 3 * sizes.min() or (shape[1] == 2 and len(matrix) > 10))


def as_matrix(data: Any, name: str) -> Any:
    """A SciPy sparse matrix or a NumPy array: two-dimensional, of real numbers, not copied."""
    if _tables.is_table(data):
        raise TypeError(f"{name} must be a SciPy or NumPy matrix, not a table")
    matrix = as_two_dimensional(data) if sp.issparse(data) else np.asarray(np.ma.filled(data, 0))
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        raise TypeError(
            f"{name} must be a two-dimensional matrix of real numbers, not {type(data).__name__} "
            f"of shape {matrix.shape} and type {matrix.dtype}"
        )
    if max(matrix.shape) >= 2**31:
        raise ValueError(f"{name} has shape {matrix.shape}; each side must be below 2**31")
    return matrix


def from_matrix(data: Any, name: str) -> Rows:
    """Copy a matrix into canonical rows. Repeated entries are summed."""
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
            return with_values(rows, matrix.data, name)
    require(48)
    if hasattr(matrix, "check_format"):
        matrix = matrix.copy()
        matrix.check_format()  # SciPy's conversions trust the indices
    entries = matrix.tocoo()
    sp.coo_array((entries.data, (entries.row, entries.col)), entries.shape)  # checks the indices
    if entries.dtype == bool:
        true = entries.data
        return Events(entries.row[true], entries.col[true], entries.shape).rows(name)
    return Events(entries.row, entries.col, entries.shape, entries.data).rows(name)


def _from_dense(matrix: Array, name: str) -> Rows:
    """Read a dense matrix in strips of rows, so that no temporary array is as large as it is."""
    counts = [np.zeros(1, np.int64)]
    indices, values = [np.empty(0, np.int32)], [np.empty(0, matrix.dtype)]
    n_rows, n_columns = matrix.shape
    for rows in spans(n_rows, 2**18 / max(1, n_columns)):
        strip = np.ascontiguousarray(matrix[rows])
        at = np.flatnonzero(strip != 0)
        starts = np.arange(len(strip) + 1) * n_columns
        counts.append(np.diff(np.searchsorted(at, starts)))
        indices.append((at - np.repeat(starts[:-1], counts[-1])).astype(np.int32))
        values.append(strip.take(at))
    indptr = np.cumsum(np.concatenate(counts), dtype=np.int64)
    return with_values(
        Rows(indptr, np.concatenate(indices), None, n_columns), np.concatenate(values), name
    )


def _copy_if_canonical(matrix: Any) -> Rows | None:
    """The pattern of a SciPy CSR matrix, or None if it needs sorting, summing or checking."""
    indices = matrix.indices.astype(np.int32)
    rows = Rows(matrix.indptr.astype(np.int64), indices, None, matrix.shape[1])
    intact = matrix.indices.dtype == np.int32 or np.array_equal(indices, matrix.indices)
    consistent = rows.n_rows == matrix.shape[0] and len(indices) == len(matrix.data)
    return rows if intact and consistent and rows.is_canonical() else None


class Source(NamedTuple):
    """A matrix or table that has been read."""

    rows: Rows
    users: Labels
    items: Labels
    events: Events | None  # None for a matrix without times.
    kept: Array | None  # Which of a table's rows became events. None for a matrix.


def from_table(table: Any, columns: Columns, name: str, items: Labels | None = None) -> Source:
    """Read a table. Users and items are sorted by id. If `items` is given, others are skipped."""
    series = _tables.select(table, columns, name)
    n_rows = len(series["user"])
    _memory.require(48 * n_rows, f"Reading {name}, with {n_rows:,} rows,", "Pass fewer at a time")
    users, rows = encode(series["user"])
    own_items, cols = encode(series["item"])
    values = _tables.numbers(series["value"]) if "value" in series else None
    times, dated = _times.of_column(series["time"]) if "time" in series else (None, False)
    kept = (rows >= 0) & (cols >= 0)
    for numbers, column in ((values, columns.value), (times, columns.time)):
        if numbers is not None and (bad := kept & ~np.isfinite(numbers)).any():
            at = int(bad.argmax())
            if numbers is times:
                raise ValueError(f"{name} has no time at row {at}, column {column!r}")
            raise not_finite(name, numbers[at], at, repr(column))
    if n_missing := len(kept) - np.count_nonzero(kept):
        warn(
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
    events = Events(rows, cols, (len(users), len(items)), values, times, dated)
    whole = kept.all()
    events = events if whole else events.where(kept)
    events = events._replace(origin=Provenance(name, True, None if whole else kept))
    return Source(events.rows(name), users, items, events, kept)


def encode(series: Any) -> tuple[Labels, Array]:
    """A column's ids, sorted, and each row's position in them: -1 for null or blank text."""
    codes, distinct = _tables.factorize(series)
    labels, positions = Labels.sort(distinct, f"the column {series.name!r}")
    if labels.kind is str and not all(map(str.strip, labels.ids)):
        written = np.array([bool(text.strip()) for text in labels.ids])
        labels, places = labels.only(written)
        positions = np.append(np.where(written, places, np.int32(-1)), np.int32(-1))[positions]
    return labels, np.append(positions, np.int32(-1)).take(codes)


def _used(labels: Labels, positions: Array, kept: Array) -> tuple[Labels, Array]:
    """Drop the labels that occur only in rows that are not kept."""
    labels, places = labels.only(positions[kept])
    return labels, np.append(places, np.int32(-1))[positions]


def id_list(row: Any, items: Labels, name: str, column: Any = "item") -> list[Any] | Array:
    """One user's ids, or the keys of their mapping. Whatever could mean something else is refused.

    A Series of numbers with its own index holds ids only if it is named as the items' `column`. An
    array with a number per item, and repeats, is a matrix's row.
    """
    if isinstance(row, Mapping):
        return list(row)
    if hasattr(row, "_fields"):
        raise TypeError(f"{name} must be a list of ids, not a record; pass the records as a table")
    if hasattr(row, "iloc") and row.ndim == 1:
        if row.name is not None and row.name in (column, "item"):
            return list(row.tolist())
        if could_map_ids(row):
            raise TypeError(
                f"{name} is a Series that could hold ids, or a value for each id in its index; "
                "pass its tolist() or its to_dict()"
            )
        row = row.to_numpy() if isinstance(row.dtype, np.dtype) else row
    per_item = isinstance(row, np.ndarray) and row.shape == (len(items),) and is_matrix(row)
    if per_item and len(np.unique(row)) < len(row):
        raise TypeError(
            f"{name} must be a list of ids, but looks like a row of a matrix. Pass a "
            "two-dimensional matrix, or the ids as a list."
        )
    return as_ids(row, name)


def as_lists(lists: Any, name: str) -> list[Any]:
    """The elements of a collection that has one for each user, in order."""
    if isinstance(lists, Mapping | set | frozenset):
        raise TypeError(f"{name} must be one list of ids per user, not a {type(lists).__name__}")
    if hasattr(lists, "iloc") and not np.array_equal(lists.index, np.arange(len(lists))):
        raise TypeError(
            f"{name} is a Series whose index may or may not be user ids. Pass its tolist() to "
            "go row by row, or its explode().reset_index() to go by id."
        )
    return as_list(lists, name)


def from_lists(lists: Any, items: Labels, name: str, column: Any = "item") -> Rows:
    """A row from each list of ids or mapping of ids to values. Unknown items are skipped."""
    if type(lists) is not list:
        lists = as_lists(lists, name)
    plain = set(map(type, lists)) <= {list}
    if not plain and all(map(sp.issparse, lists)):
        stacked = sp.vstack([as_two_dimensional(row) for row in lists])
        if stacked.shape[0] == len(lists):
            return _from_item_matrix(stacked, items, name)
    ids = lists
    if not plain:
        ids = [id_list(row, items, f"each element of {name}", column) for row in lists]
    if len(ids) == 1:
        positions = items.find(ids[0], name)
    elif not plain and all(isinstance(row, np.ndarray) for row in ids):
        positions = items.find(np.concatenate(ids), name)
    else:
        parts = ids if plain else (as_list(row, name) for row in ids)
        positions = items.find(list(chain.from_iterable(parts)), name)
    indptr = np.array([0, *accumulate(map(len, ids))], np.int64)
    if plain or not any(isinstance(row, Mapping) for row in lists):
        return Rows(indptr, positions, None, len(items.ids)).tidied()
    per_row = (
        row.values() if isinstance(row, Mapping) else [1] * len(own)
        for row, own in zip(lists, ids, strict=True)
    )
    numbers = _tables.real_array([list(chain.from_iterable(per_row))])
    values = as_matrix(numbers, f"the values of {name}")[0]
    rows = Rows(indptr, positions, values.astype(np.float64), len(items.ids))
    if not all(isinstance(row, Mapping) for row in lists):
        # A list stays binary beside a mapping: each pair is taken once.
        pairs = rows.entry_rows().astype(np.int64) * 2**32 + positions
        kept = np.zeros(len(pairs), bool)
        kept[np.unique(pairs, return_index=True)[1]] = True
        rows = rows.where(kept)
    rows = rows.tidied()
    return with_values(rows._replace(values=None), rows.numbers(), name)


def read(data: Any, columns: Columns, name: str) -> Source:
    """Read a table with these columns, or a matrix, for which `columns.time` is a matrix too."""
    if _tables.is_table(data):
        if is_matrix(columns.time) or (np.ndim(columns.time) and type(columns.time) is not tuple):
            raise TypeError(Message("{time=} must name a column of the table"))
        return from_table(data, columns, name)
    refuse_records(data, name)
    if columns[:3] != (None, None, None) or isinstance(columns.time, str):
        raise TypeError(
            Message(
                "{user=}, {item=}, {value=} and {time=} name the columns of a pandas, Polars or "
                "Arrow table, but {name} is {kind}",
                name=name,
                kind=type(data).__name__,
            )
        )
    rows = from_matrix(data, name)
    _memory.require(
        64 * rows.n_columns,
        f"A model of {rows.n_columns:,} items",
        "Number the items from 0, pass a table",
    )
    events = None if columns.time is None else _with_times(rows, columns.time, name)
    return Source(rows, Labels.numbered(rows.n_rows), Labels.numbered(rows.n_columns), events, None)


def _with_times(rows: Rows, time: Any, name: str) -> Events:
    """Give each entry of `rows` its time from the matrix `time`.

    Its other entries are ignored, so one matrix of times serves any split of the data.
    """
    times, shape = from_matrix(time, "time"), (rows.n_rows, rows.n_columns)
    if (times.n_rows, times.n_columns) != shape:
        raise ValueError(
            f"time has shape {(times.n_rows, times.n_columns)}, but {name} has {shape}"
        )
    if sp.issparse(time) and time.format == "coo" and time.tocsr().nnz < time.nnz:
        raise ValueError("time has repeated entries, which SciPy would add up; pass a table")
    users = rows.entry_rows()
    found = np.append(times.numbers(), 0)[times.find(users, rows.indices)]
    if sp.issparse(time) and not found.all():
        stored = time.tocoo()
        zeros = Events(stored.row, stored.col, shape).where(stored.data == 0).rows("time")
        if (absent := (found == 0) & (zeros.find(users, rows.indices) < 0)).any():
            at = absent.argmax()
            raise ValueError(f"time stores nothing at row {users[at]}, column {rows.indices[at]}")
    return Events(users, rows.indices, shape, rows.numbers(), found, origin=Provenance(name, False))


def per_user(
    data: Any, items: Labels, columns: Columns, name: str, recency: Recency | None = None
) -> tuple[Rows, Labels | None]:
    """Read one row for each user, over a model's items, from lists, a matrix or a table.

    Only a table names its users, so for the other forms the second result is None.
    """
    if type(data) is not list:
        if _tables.is_table(data):
            columns = as_named(data, columns if recency else columns._replace(time=None))
            rows, users, _, events, _ = from_table(data, columns, name, items)
            if recency is None or events is None:
                return rows, users
            events.require_like(recency.dated, name)
            _strays.require_none_in_histories(events, recency)
            return events.decayed(rows, recency), users
        if is_matrix(data):
            return _from_item_matrix(as_two_dimensional(data), items, name), None
    return from_lists(data, items, name, columns.item), None


def _from_item_matrix(matrix: Any, items: Labels, name: str) -> Rows:
    if matrix.dtype.names:
        refuse_records(matrix, name)
    if matrix.ndim != 2 or matrix.shape[1] != len(items):
        raise ValueError(
            f"{name} has shape {matrix.shape}, but the model's weights have shape "
            f"{(len(items), len(items))}: a matrix needs a row per user and a column per "
            "item. To give item ids, pass a list of lists."
        )
    return from_matrix(matrix, name)


def as_named(table: Any, columns: Columns) -> Columns:
    """The columns to read from this table.

    They are those of the fit, or "user" and "item" if it has only those, as a table of
    recommendations does.
    """
    names = set(_tables.column_names(table))
    if not {columns.user, columns.item} <= names and {"user", "item"} <= names:
        return columns._replace(user="user", item="item")
    return columns
