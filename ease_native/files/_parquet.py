"""Opens a Parquet file, or a folder of part files as Spark, Hive and Arrow leave it."""

import re
from collections.abc import Iterator, Mapping, Sequence

from duckdb import DuckDBPyConnection
from duckdb.sqltypes import DuckDBPyType

from ease_native.files import _packing
from ease_native.files._inputs import InputFile
from ease_native.files._sources import SAMPLE_ROWS, Source, literal, path_literal


def read_folder(database: DuckDBPyConnection, folder: InputFile) -> Source:
    for part in folder.parts:
        if _packing.signature(part) != "parquet":
            raise IsADirectoryError(
                f"{folder.label} is a folder, and {part} in it is not Parquet, or is damaged; "
                f"name the files to read, as in {folder.label}/*.csv"
            )
    return read(database, folder.parts, list(map(folder.partition, folder.parts)), folder.label)


def read(
    database: DuckDBPyConnection,
    paths: Sequence[str],
    partitions: Sequence[Mapping[str, str | None]],
    label: str,
) -> Source:
    """Each file's partition gives it further columns of text, unless the files have them."""
    scan = (
        f"read_parquet([{', '.join(map(path_literal, paths))}], hive_partitioning=false, "
        "union_by_name=true, binary_as_string=true)"  # Hive and Impala do not mark text as text
    )
    stored = database.sql(f"FROM {scan}")
    fields = [
        leaf
        for at, (name, kind) in enumerate(zip(stored.columns, stored.types, strict=True))
        for leaf in _leaves(name, f"s{at}", kind)
    ]
    own = {name.casefold() for name in stored.columns}
    for name in dict.fromkeys(key for keys in partitions for key in keys):
        if name.casefold() not in own:
            cells = ", ".join(literal(partition.get(name) or "") for partition in partitions)
            fields.append((name, f"nullif([{cells}][file_index::BIGINT + 1], '')", "VARCHAR"))
    selected = ", ".join(f"{value} AS c{at}" for at, (_, value, _) in enumerate(fields))
    aliases = ", ".join(f"s{at}" for at in range(len(stored.columns)))
    sql = f"(SELECT {selected} FROM {scan} t({aliases}))"
    first = f"SELECT coalesce(trim(COLUMNS(*)::VARCHAR), '') FROM {sql} LIMIT {SAMPLE_ROWS}"
    sample = list(map(list, database.sql(first).fetchall()))
    types = {at: kind for at, (_, _, kind) in enumerate(fields) if kind != "VARCHAR"}
    numbers = frozenset(
        at for at, kind in types.items() if re.search("INT$|INTEGER|DOUBLE|FLOAT|DECIMAL", kind)
    )
    n_rows = database.sql(f"SELECT count(*) FROM {scan}").fetchall()[0][0]
    names = [name for name, _, _ in fields]
    return Source(label, sql, names, sample, "Parquet", ",", types, numbers, n_rows)


def _leaves(name: str, sql: str, kind: DuckDBPyType) -> Iterator[tuple[str, str, str]]:
    """The name, SQL and type of a column, or of each field in it, as in properties.product_id."""
    if kind.id == "struct":
        for key, inner in kind.children:
            assert isinstance(inner, DuckDBPyType)
            yield from _leaves(f"{name}.{key}", f"{sql}[{literal(key)}]", inner)
    else:
        yield name, sql, "NESTED" if kind.id in ("list", "map", "array") else str(kind)
