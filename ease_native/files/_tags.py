"""Reads the items' tags, of which a cell may hold several."""

import re
from collections.abc import Sequence
from typing import Unpack

import pyarrow as pa

from ease_native.files._layout import NULL_WORDS
from ease_native.files._options import Paths, ReadingOptions
from ease_native.files._query import ITEM_WORDS
from ease_native.files._read import read_columns


def read_tags(
    path: Paths,
    columns: Sequence[str | int],
    *,
    item: str | int | None = None,
    separator: str | None = None,
    **options: Unpack[ReadingOptions],
) -> pa.Table:
    """Read a file about items into a table that `fit` takes as `item_features`.

    Parameters
    ----------
    path : path, pattern, or a list of them
        The files, in any format that `read_interactions` reads.
    columns : list of names or numbers from 1
        The columns that hold tags.
    item : name or number from 1, optional
        The column of the items' ids. By default, the one with an obvious name.
    separator : str, optional
        What stands between the tags of one cell; "" keeps each cell whole. By default it is a bar,
        failing that a semicolon, and failing that a comma if some tag also has a cell to itself.
    **options
        How the file is spelled, as for `read_interactions`.

    Returns
    -------
    pyarrow.Table
        The columns "item", "feature 1", "feature 2" and so on. Each row has one tag at most.

    Raises
    ------
    ValueError
        If a file cannot be read, or lacks one of the columns.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = (path := pathlib.Path(folder, "tags.csv")).write_text("item,genres\\na,War|Noir\\n")
    ...     read_tags(path, ["genres"]).to_pylist()
    [{'item': 'a', 'feature 1': 'War'}, {'item': 'a', 'feature 1': 'Noir'}]
    """
    wanted = {f"feature {number}": name for number, name in enumerate(columns, 1)}
    table = read_columns(path, {"item": item, **wanted}, **options)
    parts = []
    for role in wanted:
        cells = table[role].to_pylist()
        distinct = set(cells) - {None}
        mark = _separator(distinct) if separator is None else separator
        tags: dict[str, Sequence[str | None]] = {cell: _split(cell, mark) for cell in distinct}
        # An item without a tag keeps a row, so that the model still knows of it.
        pairs = [(row, tag) for row, cell in enumerate(cells) for tag in tags.get(cell) or [None]]
        items = table["item"].take(pa.array([row for row, _ in pairs], pa.int64()))
        parts.append(pa.table({"item": items, role: pa.array([t for _, t in pairs], pa.string())}))
    return pa.concat_tables(parts, promote_options="default")


def _separator(cells: set[str]) -> str:
    """A comma may be part of a name such as "Acme, Inc.", whose pieces never stand alone."""
    for mark in "|;":
        if any(mark in re.sub(r"&#?\w+;", "", cell) for cell in cells):  # "&amp;" is one letter
            return mark
    pieces = {piece.strip() for cell in cells if "," in cell for piece in cell.split(",")}
    return "," if pieces & cells else ""


def _split(cell: str, mark: str) -> list[str]:
    if cell.startswith("[") and cell.endswith("]"):  # a list, as JSON, Python or DuckDB writes it
        elements = re.findall(r""""((?:\\.|[^"])*)"|'((?:\\.|[^'])*)'|([^,\s][^,]*)""", cell[1:-1])
        pieces = ["".join(groups) for groups in elements]
    else:
        pieces = cell.split(mark) if mark else [cell]
    tags = dict.fromkeys(piece.strip() for piece in pieces)
    return [tag for tag in tags if tag and (tag not in NULL_WORDS or tag in ITEM_WORDS)]
