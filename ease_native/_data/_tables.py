"""Reads the columns of pandas, Polars, Arrow and DuckDB tables."""

from contextlib import suppress
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np

from ease_native import _native
from ease_native._errors import Message, MissingColumnError
from ease_native.typing import Array


class Columns(NamedTuple):
    """The name of the column that has each role."""

    user: Any = "user"
    item: Any = "item"
    value: Any = None
    time: Any = None


def is_table(data: Any) -> bool:
    # The type is asked, because asking a lazy frame for its columns would run its query.
    return hasattr(type(data), "columns")


def column_names(table: Any) -> list[Any]:
    if hasattr(type(table), "collect_schema"):  # Polars
        return list(table.collect_schema())
    return list(table.column_names if hasattr(type(table), "column_names") else table.columns)


def select(table: Any, columns: Columns, name: str) -> dict[str, Any]:
    """The table's column for each role that `columns` names."""
    names = column_names(table)
    shown = f"{names[:20]} and more" if len(names) > 20 else str(names)
    if columns.user is None or columns.item is None:
        raise ValueError(
            Message(
                "{user=} and {item=} must name columns of the table, which has {shown}. "
                "If it is users x items, pass its to_numpy().",
                shown=shown,
            )
        )
    wanted = {role: column for role, column in columns._asdict().items() if column is not None}
    for role, column in wanted.items():
        if names.count(column) != 1:
            raise MissingColumnError(
                f"{name} needs one column named {column!r}, for the {role}s, but has {shown}",
                column=column,
                role=role,
                columns=names,
            )
    if columns.user == columns.item:
        raise ValueError(
            Message("{user=} and {item=} both name the column {name!r}", name=columns.user)
        )
    return dict(zip(wanted, columns_of(table, list(wanted.values())), strict=True))


def columns_of(table: Any, wanted: list[Any]) -> list[Any]:
    """Get columns, each of which the table has exactly once, as narwhals series."""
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
    if _is_duckdb(table):
        quoted = ('"' + name.replace('"', '""') + '"' for name in distinct)
        table = _from_duckdb(table.select(", ".join(quoted)))
    if hasattr(type(table), "column_names"):
        import pyarrow as pa

        table = pa.table(table.select(distinct))  # which may be a record batch
    frame = nw.from_native(table)
    if isinstance(frame, nw.LazyFrame):
        frame = frame.select(*distinct).collect()
    return [frame.get_column(column) for column in wanted]


def collected(table: Any) -> Any:
    """The rows of a lazy table, whose order could differ each time that it ran.

    A DuckDB relation becomes an Arrow table. Whatever is not a lazy table is returned as it is.
    """
    if not is_table(table) or hasattr(type(table), "iloc") or hasattr(type(table), "column_names"):
        return table
    if _is_duckdb(table):
        return _from_duckdb(table)
    import narwhals as nw

    frame = nw.from_native(table)
    return frame.collect().to_native() if isinstance(frame, nw.LazyFrame) else table


def _is_duckdb(table: Any) -> bool:
    """A relation never reaches narwhals, whose older releases fail beside DuckDB 2."""
    return type(table).__name__ == "DuckDBPyRelation"


def _from_duckdb(relation: Any) -> Any:
    """DuckDB hands UUIDs to Arrow as text, so they are given their type back."""
    import pyarrow as pa

    table = pa.table(relation)
    for number, (field, sql_type) in enumerate(zip(table.schema, relation.types, strict=True)):
        if str(sql_type) == "UUID" and field.type != pa.uuid():
            texts = table[number].combine_chunks().dictionary_encode()
            distinct = pa.array([UUID(t).bytes for t in texts.dictionary.to_pylist()], pa.uuid())
            table = table.set_column(number, field.name, distinct.take(texts.indices))
    return table


def take(table: Any, rows: Array) -> Any:
    """The rows at these positions, in a table of the same kind."""
    if hasattr(type(table), "column_names"):
        columns = [_plain_column(column).take(rows) for column in table.columns]
        return type(table).from_arrays(columns, table.column_names, metadata=table.schema.metadata)
    if not hasattr(type(table), "iloc"):
        return table[rows]
    table = table.copy(deep=False)
    for number, dtype in enumerate(table.dtypes):
        if hasattr(dtype, "pyarrow_dtype"):
            column = table.iloc[:, number].array
            if (plain := _plain_column(column.__arrow_array__())).type != dtype.pyarrow_dtype:
                table.isetitem(number, type(column)(plain))
    return table.take(rows)


def _plain_column(column: Any) -> Any:
    """An Arrow column without runs or views of text, from which Arrow cannot take rows."""
    import pyarrow as pa

    if pa.types.is_run_end_encoded(column.type):
        import pyarrow.compute as pc

        column = pc.run_end_decode(column)
    plain = _without_views(column.type)
    return column if plain == column.type else column.cast(plain)


def _without_views(kind: Any) -> Any:
    """The same Arrow type with ordinary text and bytes in place of views, at any depth."""
    import pyarrow as pa

    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, _without_views(kind.value_type), kind.ordered)
    if pa.types.is_map(kind):
        return pa.map_(_without_views(kind.key_type), _without_views(kind.item_type))
    fields = [kind.field(number) for number in range(kind.num_fields)]
    fields = [field.with_type(_without_views(field.type)) for field in fields]
    if pa.types.is_struct(kind):
        return pa.struct(fields)
    if pa.types.is_large_list(kind):
        return pa.large_list(fields[0])
    if pa.types.is_list(kind) or pa.types.is_fixed_size_list(kind):
        return pa.list_(fields[0], getattr(kind, "list_size", -1))
    return {"string_view": pa.large_string(), "binary_view": pa.large_binary()}.get(str(kind), kind)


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
    if kind == "object":  # Python's objects in Polars, which cannot compare them
        places: dict[Any, int] = {None: -1}
        codes = np.array([places.setdefault(value, len(places) - 1) for value in native.to_list()])
        return codes, np.fromiter(places, object)[1:]
    if series.implementation.is_polars():
        return _factorize_polars(native)
    import pyarrow as pa

    native = _plain_column(pa.table({"ids": native})["ids"])
    if isinstance(native.type, pa.BaseExtensionType):  # a UUID is stored as its 16 bytes
        native = native.cast(native.type.storage_type)
    if pa.types.is_dictionary(native.type):  # it may hold unused values
        native = native.cast(native.type.value_type)
    encoded = native.dictionary_encode().combine_chunks()
    distinct = encoded.dictionary.to_numpy(zero_copy_only=False)
    return encoded.indices.fill_null(-1).to_numpy(), distinct


def _factorize_polars(native: Any) -> tuple[Array, Array]:
    """Factorize by Polars' hashes, which is several times as fast as its joins.

    If two values have the same hash, it starts again with another seed.
    """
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
    floats = [as_number(value) for value in distinct]
    if None in floats:
        value = distinct[floats.index(None)]
        raise TypeError(f"the column {series.name!r} must hold numbers, not {value!r}")
    return np.asarray(np.array([*floats, np.nan])[codes])


def is_number(value: Any) -> bool:
    return isinstance(value, Real | Decimal | np.bool_) and not isinstance(value, np.timedelta64)


def is_blank(value: Any) -> bool:
    """Whether this is text with nothing in it, which exports write for a missing value."""
    return isinstance(value, str) and not value.strip()


def as_number(value: Any) -> float | None:
    """Convert a number or its text to a float. A blank becomes NaN, and anything else None."""
    if is_number(value) or isinstance(value, str):
        with suppress(ValueError):
            return np.nan if is_blank(value) else float(value)
    return None


def real_array(values: Any) -> Array:
    """As `np.asarray`, but numbers that are held as objects, such as Decimals, become floats."""
    array = np.asarray(values)
    held_as_objects = array.dtype == object and all(map(is_number, array.flat))
    return array.astype(np.float64) if held_as_objects else array
