"""Reads the columns of pandas, Polars and Arrow tables."""

from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from ease_native import _native
from ease_native._rows import Array


class Columns(NamedTuple):
    user: Any = "user"
    item: Any = "item"
    value: Any = None
    time: Any = None


def is_table(data: Any) -> bool:
    # Asked of the type, since a lazy frame computes its columns.
    return hasattr(type(data), "columns")


def column_names(table: Any) -> list[Any]:
    if hasattr(type(table), "collect_schema"):  # Polars
        return list(table.collect_schema())
    return list(table.column_names if hasattr(type(table), "column_names") else table.columns)


def select(table: Any, columns: Columns, name: str) -> dict[str, Any]:
    """The named columns by their roles."""
    names = column_names(table)
    shown = f"{names[:20]}{' and more' * (len(names) > 20)}"
    if columns.user is None or columns.item is None:
        raise ValueError(
            f"user= and item= must name columns of the table, which has {shown}. "
            "If it is users x items, pass its to_numpy()."
        )
    wanted = {role: column for role, column in columns._asdict().items() if column is not None}
    for role, column in wanted.items():
        if names.count(column) != 1:
            raise ValueError(
                f"{name} needs one column named {column!r}, for the {role}s, but has {shown}"
            )
    if columns.user == columns.item:
        raise ValueError(f"user= and item= both name the column {columns.user!r}")
    return dict(zip(wanted, columns_of(table, list(wanted.values())), strict=True))


def columns_of(table: Any, wanted: list[Any]) -> list[Any]:
    """Columns that the table has once each, as narwhals series."""
    import narwhals as nw

    # The other columns never reach narwhals, which refuses repeated names among them.
    if hasattr(type(table), "iloc"):
        names, columns = column_names(table), table.columns
        own = (
            table[c]
            if columns.is_unique and columns.nlevels == 1
            else table.iloc[:, names.index(c)]
            for c in wanted
        )
        return [nw.from_native(series, series_only=True) for series in own]
    distinct = list(dict.fromkeys(wanted))
    if hasattr(type(table), "column_names"):
        import pyarrow as pa

        table = pa.table(table.select(distinct))  # which may be a record batch
    frame = nw.from_native(table)
    if isinstance(frame, nw.LazyFrame):
        frame = frame.select(*distinct).collect()
    return [frame.get_column(column) for column in wanted]


def collected(table: Any) -> Any:
    """A lazy Polars frame's rows, whose order could differ each time that it ran."""
    return table.collect() if hasattr(type(table), "explain") else table


def take(table: Any, rows: Array) -> Any:
    """The rows at these positions, in a table of the same kind."""
    if hasattr(type(table), "column_names"):  # Arrow cannot take from views
        import pyarrow as pa

        plain = {"string_view": pa.large_string(), "binary_view": pa.large_binary()}
        fields = [f.with_type(plain.get(str(f.type), f.type)) for f in table.schema]
        table = table.cast(pa.schema(fields, table.schema.metadata))
    return table.take(rows) if hasattr(type(table), "take") else table[rows]


def factorize(series: Any) -> tuple[Array, Array]:
    """A code per row (-1 for null), and the distinct values that the codes stand for.

    Each library's own hashing is used, which is many times faster than narwhals' on text.
    """
    native = series.to_native()
    kind = str(native.type if series.implementation.is_pyarrow() else native.dtype).lower()
    if kind in ("int32", "int64") and not series.null_count():
        numbers = np.require(series.to_numpy(), np.int64, ("C", "A"))
        codes, firsts = _native.kernels.factorize(numbers)
        return codes, numbers[firsts]
    if series.implementation.is_pandas_like() and not hasattr(native.dtype, "pyarrow_dtype"):
        codes, distinct = native.factorize()
        return codes, np.asarray(distinct)
    if series.null_count() == len(series):  # such a column may have no type
        return np.full(len(series), -1), np.empty(0, np.int64)
    if series.implementation.is_polars():
        return _factorize_polars(native)
    import pyarrow as pa

    native = pa.table({"ids": native})["ids"]
    if pa.types.is_dictionary(native.type):  # it may hold unused values
        plain = native.type.value_type
        plain = pa.large_string() if str(plain) == "string_view" else plain
        native = native.cast(pa.dictionary(native.type.index_type, plain)).cast(plain)
    encoded = native.dictionary_encode().combine_chunks()
    distinct = encoded.dictionary.to_numpy(zero_copy_only=False)
    return encoded.indices.fill_null(-1).to_numpy(), distinct


def _factorize_polars(native: Any) -> tuple[Array, Array]:
    """By its hashes, which is several times as fast as its joins. A collision takes a new seed."""
    present = native.drop_nulls()
    for seed in range(4):
        codes, firsts = _native.kernels.factorize(present.hash(seed).to_numpy().view(np.int64))
        distinct = present.gather(firsts)
        if distinct.gather(codes).equals(present):
            break
    else:
        raise TypeError(f"the values of the column {native.name!r} cannot be compared")
    if len(present) < len(native):
        codes, of_present = np.full(len(native), -1, np.int32), codes
        codes[native.is_not_null().to_numpy()] = of_present
    if str(distinct.dtype).endswith("128"):  # which NumPy lacks
        return codes, np.array(distinct.to_list(), object)
    return codes, distinct.to_numpy()


def numbers(series: Any) -> Array:
    """A column as float64, with NaN for null."""
    import narwhals as nw

    if series.dtype.is_numeric() or series.dtype == nw.Boolean:
        return np.asarray(series.cast(nw.Float64).to_numpy(), np.float64)
    codes, distinct = factorize(series)  # categories, or numbers held as objects
    for value in distinct:
        if not isinstance(value, Real | Decimal) or isinstance(value, np.timedelta64):
            raise TypeError(f"the column {series.name!r} must hold numbers, not {value!r}")
    return np.asarray(np.append(distinct.astype(np.float64), np.nan)[codes])
