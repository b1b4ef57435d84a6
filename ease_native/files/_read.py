"""The one reader, for Python and for the command line."""

from collections.abc import Iterator, Mapping
from typing import Any

from ease_native._errors import positive_int
from ease_native.files._database import explained
from ease_native.files._options import Options
from ease_native.files._reader import Paths, reading


def _wanted(user: Any, item: Any, value: Any, time: Any) -> dict[str, Any]:
    optional = {"value": value, "time": time}
    return {"user": user, "item": item} | {
        r: n for r, n in optional.items() if n not in (None, False)
    }


def read_interactions(
    path: Paths,
    *,
    user: str | int | None = None,
    item: str | int | None = None,
    value: str | int | None = None,
    time: str | int | bool | None = None,
    min_items: int = 1,
    min_users: int = 1,
    **options: Any,
) -> Any:
    """Read files into an Arrow table with the columns user and item, and perhaps value and time.

    Ids are text, unless Parquet or JSON types them as whole numbers. What is decided about a file
    is logged to "ease_native.files" at level INFO. Rows without an id are counted in a warning.

    Parameters
    ----------
    path : path, pattern, or a list of them
        CSV, TSV or other delimited text and JSON Lines, plain or compressed; Parquet; or xlsx.
    user, item : name or number from 1, optional
        Their columns, in any letter case. By default, those with obvious names.
    value, time : name or number from 1, optional
        Read only if named. `time=True` takes an obvious column if there is one.
    min_items, min_users : int
        Leave out users and items until each has at least this many items or users.
    where : str or list, optional
        SQL conditions on the file's columns, such as "Quantity > 0".
    encoding : str, optional
        By default UTF-8.
    delimiter, header, decimal, date_order, sheet : optional
        For files that do not show them: a string; a bool; "." or ","; "dmy" or the like; names.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = (path := pathlib.Path(folder, "orders.csv")).write_text("Customer;SKU\\n007;a\\n")
    ...     read_interactions(path).to_pylist()
    [{'user': '007', 'item': 'a'}]
    """
    least = positive_int("min_items", min_items), positive_int("min_users", min_users)
    with reading(path, _wanted(user, item, value, time), Options(**options)) as reader:
        return reader.table(*least)


def stream_interactions(
    path: Paths,
    *,
    user: str | int | None = None,
    item: str | int | None = None,
    value: str | int | None = None,
    min_items: int = 1,
    min_users: int = 1,
    **options: Any,
) -> Iterator[Any]:
    """As `read_interactions`, in tables of up to two million rows that each hold their users whole.

    The rows are grouped on disk, in the system's temporary folder, so memory does not grow.
    """
    least = positive_int("min_items", min_items), positive_int("min_users", min_users)
    with (
        reading(path, _wanted(user, item, value, None), Options(**options), True) as reader,
        explained("Grouping the rows by user"),
    ):
        yield from reader.batches(reader.kept(*least))


def read_columns(path: Paths, columns: Mapping[str, Any], **options: Any) -> Any:
    """As `read_interactions`, for a list of ids or a table about them.

    `columns` maps each result's name to the file's column, or to None for an obvious one. "user"
    and "item" are ids, "boost" is a number, and any other is text.
    """
    with reading(path, columns, Options(**options)) as reader:
        return reader.table()
