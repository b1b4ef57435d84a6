"""Reads the columns of pandas, Polars and Arrow tables."""

from typing import Any, NamedTuple

import numpy as np

from ease_native._rows import Array


class Columns(NamedTuple):
    user: Any = "user"
    item: Any = "item"
    value: Any = None


def is_table(data: Any) -> bool:
    # Asked of the type, since a lazy frame computes its columns.
    return hasattr(type(data), "columns")


def column_names(table: Any) -> list[Any]:
    import narwhals as nw

    frame = nw.from_native(table)
    return list(frame.columns if isinstance(frame, nw.DataFrame) else frame.collect_schema())


def select(table: Any, columns: Columns) -> list[Any]:
    """The named columns, as narwhals series."""
    import narwhals as nw

    names = column_names(table)
    for role, name in columns._asdict().items():
        if name not in names and (name is not None or role != "value"):
            problem = "must name a column" if name is None else f"names no column: {name!r}"
            raise ValueError(f"{role}= {problem}. The table's columns are {names}")
    if columns.user == columns.item:
        raise ValueError(f"user= and item= both name the column {columns.user!r}")
    wanted = [name for name in columns if name is not None]
    frame = nw.from_native(table)
    if isinstance(frame, nw.LazyFrame):
        frame = frame.select(*dict.fromkeys(wanted)).collect()
    return [frame.get_column(name) for name in wanted]


def factorize(series: Any) -> tuple[Array, Array]:
    """A code per row (-1 for null), and the distinct values that the codes stand for.

    Each library's own hashing is used: through narwhals, pandas' text took ten times as long.
    """
    if series.null_count() == len(series):  # such a column may have no type
        return np.full(len(series), -1), np.empty(0, np.int64)
    native = series.to_native()
    if series.implementation.is_pandas_like():
        codes, distinct = native.factorize()
        return codes, np.asarray(distinct)
    if series.implementation.is_polars():
        distinct = native.drop_nulls().unique()
        codes = np.arange(len(distinct), dtype=np.int32)
        return native.replace_strict(distinct, codes, default=-1).to_numpy(), distinct.to_numpy()
    if hasattr(native.type, "value_type") and hasattr(native.type, "index_type"):
        native = native.cast(native.type.value_type)  # a dictionary may hold unused values
    encoded = native.dictionary_encode().combine_chunks()
    distinct = encoded.dictionary.to_numpy(zero_copy_only=False)
    return encoded.indices.fill_null(-1).to_numpy(), distinct


def numbers(series: Any) -> Array:
    """A column as float64, with NaN for null."""
    import narwhals as nw

    if len(series) and not (series.dtype.is_numeric() or series.dtype == nw.Boolean):
        raise TypeError(f"the column {series.name!r} must hold numbers, not {series.dtype}")
    return np.asarray(series.cast(nw.Float64).to_numpy(), np.float64)
