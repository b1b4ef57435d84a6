"""Opens the sheets of a workbook as tables of text."""

import re
import uuid
from collections.abc import Iterator

import fastexcel
import pyarrow as pa
import pyarrow.compute as pc
from duckdb import DuckDBPyConnection

from ease_native._runtime import _memory
from ease_native.files import _layout, _names, _packing
from ease_native.files._errors import refusal
from ease_native.files._options import Options
from ease_native.files._sources import SAMPLE_ROWS, Source, Wanted

CELL_BYTES = 32  # for each cell of the rectangle around a sheet's values, even an empty one
LONG_NUMBER = r"^-?\d{16,}$"  # spreadsheets keep 15 digits
# A cell with a value, in a column from AA on. Narrower sheets cannot be very large.
FAR_CELL, LAST_ROW = rb'<c r="([A-Z]{2,3})\d+"[^>/]*>', rb'(?s).*<c r="[A-Z]+(\d{1,7})"[^>/]*>'


def read(
    database: DuckDBPyConnection, path: str, label: str, wanted: Wanted, options: Options
) -> Iterator[Source]:
    """The sheets that were named, or else the only one that has the columns."""
    named = [options.sheet] if isinstance(options.sheet, str) else options.sheet
    if _packing.signature(path) == "zip":
        _check_archive(path, label)
    fitting, errors = [], []
    try:
        with open(path, "rb") as file:  # by its path, it would have to have the right suffix
            book = fastexcel.read_excel(file.read())
        if missing := [name for name in named if name not in book.sheet_names]:
            raise ValueError(f"{label} has no sheet {missing[0]!r}; it has {book.sheet_names}")
        for name in dict.fromkeys(named or book.sheet_names):
            try:
                place = f"{label}, sheet {name!r}"
                fitting.append(_sheet(database, book, name, place, wanted, options))
            except ValueError as error:
                errors.append(error)
    except fastexcel.FastExcelError as error:
        reason = str(error).splitlines()[0]
        raise ValueError(f"{label} cannot be read as a workbook: {reason}") from error
    if errors and (named or not fitting):
        raise errors[0]
    if not named:
        fitting = [source for source in fitting if any(source.names)] or fitting
        if len(fitting) != 1:
            problem = f"{label} has several sheets, {book.sheet_names}"
            raise refusal("{problem}; choose with {sheet=}", problem=problem)
    yield from fitting


def _check_archive(path: str, label: str) -> None:
    """fastexcel verifies no checksum, and aborts the process if a sheet does not fit in memory."""
    n_rows = n_columns = widest = 0
    for block in _packing.unpacked(path, "zip", label):
        for letters in set(re.findall(FAR_CELL, block)):
            number = sum((letter - 64) * 26**n for n, letter in enumerate(reversed(letters)))
            n_columns = max(n_columns, number)
        if last := re.match(LAST_ROW, block):
            n_rows = max(n_rows, int(last[1]))
        widest = max(widest, n_rows * n_columns)
        if b"</sheetData>" in block:
            n_rows = n_columns = 0
    remedy = "Delete the cells that lie far from the table"
    _memory.require(CELL_BYTES * widest, f"Reading {label}", remedy)


def _sheet(
    database: DuckDBPyConnection,
    book: fastexcel.ExcelReader,
    name: str,
    label: str,
    wanted: Wanted,
    options: Options,
) -> Source:
    columns = book.load_sheet(name, header_row=None, dtypes="string", eager=True).columns
    first = [column[:SAMPLE_ROWS].to_pylist() for column in columns]
    rows = [[cell or "" for cell in row] for row in zip(*first, strict=True)]
    table = _layout.table(rows, wanted, options.header, label)
    if not table.sample:
        raise ValueError(f"{label} has no rows")
    for role, column in wanted.items() if any(table.names) else ():
        _names.find(table.names, role, column, label)
    time = _names.find(table.names, "time", wanted["time"], label) if "time" in wanted else None
    long = {at: pc.match_substring_regex(c, LONG_NUMBER) for at, c in enumerate(columns)}
    if long := {at: mask for at, mask in long.items() if at != time and pc.any(mask).as_py()}:
        # Write long numbers with an exponent, as a spreadsheet does in CSV, so that none is taken
        # for an id. Only numbers, and not text, are present when cells are loaded as booleans.
        flags = book.load_sheet(name, header_row=None, dtypes="boolean", eager=True).columns
        for at, is_long in long.items():
            is_rounded = pc.and_(is_long, pc.is_valid(flags[at])).fill_null(False)
            texts = [f"{float(n):.16E}" for n in columns[at].filter(is_rounded).to_pylist()]
            spelled = pa.array(texts, columns[at].type)
            columns[at] = pc.replace_with_mask(columns[at], is_rounded, spelled)
    cells = pa.table(columns, [f"c{at}" for at in range(len(columns))])[table.n_skipped :]
    database.register(sheet := f"sheet_{uuid.uuid4().hex}", cells)
    sql = _layout.checked(sheet, table.checks)
    return Source(label, sql, table.names, table.sample, table.about, ",")
