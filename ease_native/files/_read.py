"""The one reader, for Python and for the command line."""

from collections.abc import Iterator, Mapping
from typing import Unpack

import pyarrow as pa

from ease_native._runtime._checks import positive_int
from ease_native.files._errors import explained
from ease_native.files._options import ColumnChoice, Options, Paths, ReadingOptions
from ease_native.files._reader import reading
from ease_native.files._record import ReadingRecord


def _wanted(
    user: ColumnChoice, item: ColumnChoice, **optional: ColumnChoice
) -> dict[str, ColumnChoice]:
    named = {role: name for role, name in optional.items() if name not in (None, False)}
    return {"user": user, "item": item} | named


def read_interactions(
    path: Paths,
    *,
    user: ColumnChoice = None,
    item: ColumnChoice = None,
    value: ColumnChoice = None,
    time: ColumnChoice | bool = None,
    min_items: int = 1,
    min_users: int = 1,
    record: ReadingRecord | None = None,
    **options: Unpack[ReadingOptions],
) -> pa.Table:
    """Read files of interactions into an Arrow table.

    What is decided about a file is logged to "ease_native.files" at level INFO. Rows without an
    id, returns, and rows whose value is 0 are left out and counted in a warning.

    Parameters
    ----------
    path : path, pattern, or a list of them
        CSV, TSV or other delimited text and JSON Lines, plain or compressed; Parquet; or xlsx.
    user, item : name or number from 1, optional
        Their columns, in any letter case. By default, those with obvious names.
    value, time : name or number from 1, optional
        These are read only if named. `time=True` takes an obvious column if there is one.
    min_items, min_users : int
        Leave out users and items until each has at least this many items or users.
    record : ReadingRecord, optional
        Receives the options, the files' digests and the counts of the rows that were left out.
    **options
        A filter, and whatever a file does not show by itself:

        - `where`: one SQL condition on the file's columns, such as "Quantity > 0", or a list.
        - `decimal`: the decimal mark of numbers such as 1,234, which is "." or ",".
        - `date_order`: that of dates such as 01/02/2024, which is "dmy", "mdy" or "ymd".
        - `time_format`: a pattern such as "%d/%b/%Y:%H:%M"; or what numbers count: "seconds",
          "milliseconds", "microseconds" or "nanoseconds" since 1970, "spreadsheet" days, or a
          plain "number".
        - `encoding`: that of text which is not UTF-8, such as "cp1252" or "utf-16".
        - `delimiter`: what separates the cells of a line.
        - `quote`: which quotes enclose a cell: "double", "single" or "none".
        - `escape`: how a quote within a cell is written: "doubled" or "backslash".
        - `header`: whether the first row names the columns.
        - `layout`: whether a line holds one interaction ("table"), one basket ("baskets"), or a
          user and then their items ("user-items").
        - `sheet`: the name of a workbook's sheet to read, or a list of them.
        - `assume`: a dict with an `encoding`, `delimiter`, `decimal`, `date_order` or
          `time_format`, for a file that does not show its own. `record.options` supplies it.

    Returns
    -------
    pyarrow.Table
        The columns "user" and "item", and "value" and "time" if they were read. Ids are text,
        unless Parquet or JSON types them as whole numbers.

    Raises
    ------
    MissingColumnError
        If a file has no column of a name or number that was given.
    ValueError
        If a file is damaged, or has a column or a cell with two readings.
    FileNotFoundError
        If a path or pattern names no file.
    MemoryError
        If the result would not fit in memory.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = (path := pathlib.Path(folder, "orders.csv")).write_text("Customer;SKU\\n007;a\\n")
    ...     read_interactions(path).to_pylist()
    [{'user': '007', 'item': 'a'}]
    """
    least = positive_int("min_items", min_items), positive_int("min_users", min_users)
    wanted = _wanted(user, item, value=value, time=time)
    with reading(path, wanted, Options(**options), record=record, drops_returns=True) as reader:
        reader.remember(*least)
        return reader.table(*least)


def stream_interactions(
    path: Paths,
    *,
    user: ColumnChoice = None,
    item: ColumnChoice = None,
    value: ColumnChoice = None,
    min_items: int = 1,
    min_users: int = 1,
    record: ReadingRecord | None = None,
    **options: Unpack[ReadingOptions],
) -> Iterator[pa.Table]:
    """Read files that do not fit in memory, in batches that each hold their users whole.

    The rows are grouped on disk, in the system's temporary folder, so memory does not grow.

    Parameters
    ----------
    path, user, item, value, min_items, min_users, record, **options
        As for `read_interactions`. The record is complete once the first batch has been taken.

    Yields
    ------
    pyarrow.Table
        Up to two million rows, unless a single user has more.

    Raises
    ------
    ValueError, FileNotFoundError
        As for `read_interactions`, when the first batch is taken.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = (path := pathlib.Path(folder, "orders.csv")).write_text("user,item\\n1,a\\n2,b\\n")
    ...     [len(batch) for batch in stream_interactions(path)]
    [2]
    """
    least = positive_int("min_items", min_items), positive_int("min_users", min_users)
    wanted, given = _wanted(user, item, value=value), Options(**options)
    with (
        reading(path, wanted, given, record=record, on_disk=True, drops_returns=True) as reader,
        explained("Grouping the rows by user"),
    ):
        reader.remember(*least)
        if reader.parts:
            yield from reader.batches(reader.kept(*least))


def read_columns(
    path: Paths, columns: Mapping[str, ColumnChoice], **options: Unpack[ReadingOptions]
) -> pa.Table:
    """Read a list of ids, or a table about them.

    Parameters
    ----------
    path : path, pattern, or a list of them
        The files, in any format that `read_interactions` reads.
    columns : dict
        Maps each name in the result to the file's column, or to None for an obvious one. "user"
        and "item" are ids, "boost" is a number, and any other is text.
    **options
        The filter and how the file is spelled, as for `read_interactions`.

    Returns
    -------
    pyarrow.Table
        One column for each key of `columns`.

    Raises
    ------
    ValueError, FileNotFoundError
        As for `read_interactions`.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = (path := pathlib.Path(folder, "items.csv")).write_text("SKU,Name\\n7,Mug\\n")
    ...     read_columns(path, {"item": None, "title": None}).to_pylist()
    [{'item': '7', 'title': 'Mug'}]
    """
    with reading(path, columns, Options(**options)) as reader:
        return reader.table()
