"""Opens a Parquet file, or a folder of part files as Spark, Hive and Arrow leave it."""

import re
from collections import deque
from collections.abc import Iterator, Mapping, Sequence

from duckdb import DuckDBPyConnection
from duckdb.sqltypes import DuckDBPyType
from pyarrow import parquet

from ease_native.files import _packing
from ease_native.files._inputs import InputFile
from ease_native.files._sources import Source, first_rows, literal, path_literal

# A page's header is in Thrift's compact form: three 32-bit fields, and a checksum as the fourth.
STARTS_WITH_CHECKSUM = re.compile(rb"PAR1(\x15[\x80-\xff]*[\x00-\x7f]){4}")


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
    types = {at: kind for at, (_, _, kind) in enumerate(fields) if kind != "VARCHAR"}
    numbers = frozenset(
        at for at, kind in types.items() if re.search("INT$|INTEGER|DOUBLE|FLOAT|DECIMAL", kind)
    )
    names = [name for name, _, _ in fields]
    source = Source(label, sql, names, first_rows(database, sql), "Parquet", ",", types, numbers)
    source.n_rows = database.sql(f"SELECT count(*) FROM {scan}").fetchall()[0][0]
    source.verify = lambda _, used: _verify_checksums(paths, [names[at] for at in used], label)
    return source


def _verify_checksums(paths: Sequence[str], columns: list[str], label: str) -> None:
    """DuckDB ignores the pages' checksums, so PyArrow reads the files that have them once more."""
    for path in paths:
        with open(path, "rb") as file, _packing.damage_explained(label):
            if STARTS_WITH_CHECKSUM.match(file.read(32)):
                pages = parquet.ParquetFile(file, page_checksum_verification=True)
                deque(pages.iter_batches(columns=columns), maxlen=0)


def _leaves(name: str, sql: str, kind: DuckDBPyType) -> Iterator[tuple[str, str, str]]:
    """The name, SQL and type of a column, or of each field in it, as in properties.product_id."""
    if kind.id == "struct":
        for key, inner in kind.children:
            assert isinstance(inner, DuckDBPyType)
            yield from _leaves(f"{name}.{key}", f"{sql}[{literal(key)}]", inner)
    else:
        yield name, sql, "NESTED" if kind.id in ("list", "map", "array") else str(kind)
