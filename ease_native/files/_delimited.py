"""Opens delimited text, and holds the whole file to what its first rows showed."""

import re
from dataclasses import replace

import numpy as np
from duckdb import DuckDBPyConnection

from ease_native.files import _dialect, _layout, _sources
from ease_native.files._dialect import Dialect
from ease_native.files._errors import LAYOUT_ADVICE, failure, refusal
from ease_native.files._options import Options
from ease_native.files._sources import Source, Wanted, literal, path_literal, text_columns

MAX_LINE_BYTES, MAX_COLUMNS = 2_000_000, 10_000
BLOCK_BYTES = 2**18  # which stays in the processor's cache while it is searched
SWALLOWED_ROWS = 5  # so many lines in a cell, each with a row's delimiters, are not prose


def survey(path: str, quote: str, label: str) -> tuple[bool, int]:
    """Return whether the file has this quote, and its number of lines. Refuse overlong ones.

    DuckDB has a limit of its own, but silently drops a last line that overflows its buffer.
    """
    has_quote, n_lines, line_bytes = False, 0, 0
    with open(path, "rb", buffering=0) as file:
        while block := file.read(BLOCK_BYTES):
            if b"\0" in block:
                raise UnicodeError
            has_quote = has_quote or (bool(quote) and quote.encode() in block)
            end = b"\n" if b"\n" in block else b"\r"
            n_lines += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord(end)))
            first, last = block.find(end), block.rfind(end)
            line_bytes += len(block) if first < 0 else first
            if line_bytes >= MAX_LINE_BYTES:
                raise ValueError(
                    f"{label} has a line that reaches the limit of {MAX_LINE_BYTES:,} bytes, "
                    f"before byte {file.tell():,}; shorten or delete that line"
                )
            if last >= 0:
                line_bytes = len(block) - last - 1
    return has_quote, n_lines + (line_bytes > 0)


def scan(path: str, dialect: Dialect, width: int, n_skipped: int = 0) -> str:
    """DuckDB's strict reader, with nothing left for it to guess."""
    return (
        f"read_csv({path_literal(path)}, auto_detect=false, header=false, skip={n_skipped}, "
        f"delim={literal(dialect.delimiter)}, quote={literal(dialect.quote)}, "
        f"escape={literal(dialect.escape)}, comment='', strict_mode=true, "
        f"hive_partitioning=false, compression='uncompressed', max_line_size={MAX_LINE_BYTES}, "
        f"columns={text_columns(f'c{at}' for at in range(width))})"
    )


def read(
    database: DuckDBPyConnection, path: str, label: str, wanted: Wanted, options: Options
) -> Source:
    has_quote, n_lines = survey(path, _dialect.QUOTES[options.quote], label)
    with open(path, encoding="utf-8-sig") as file:
        text = file.read(_sources.SAMPLE_CHARS) + file.readline()
        text += file.readline()  # so that a very long first row is not the last of the sample
        is_whole = not file.read(1)
    dialect, rows = _dialect.settle(text, wanted, options, label)
    if (width := max(map(len, rows))) > MAX_COLUMNS:
        problem = f"{label} has a row of {width:,} cells, and the limit is {MAX_COLUMNS:,}"
        raise refusal("{problem}. {advice}", problem=problem, advice=LAYOUT_ADVICE)
    if not is_whole and dialect.quote and dialect.quote in text:
        rows = _without_cut_cell(rows, dialect.quote)
    if dialect.delimiter != "::":
        _layout.refuse_lists(rows, wanted, label)
    table = _layout.table(rows, wanted, options.header, label)
    width = len(table.names)
    bare = scan(path, Dialect(dialect.delimiter, "", ""), width, table.n_skipped)
    source = Source(
        label,
        _layout.checked(bare, table.checks),
        table.names,
        table.sample,
        f"delimiter {dialect.delimiter!r}, {table.about}",
        dialect.delimiter,
        n_rows=_sources.estimated_rows(path, text, len(rows)),
    )
    if not (has_quote and dialect.quote):
        return source
    relation = scan(path, dialect, width, table.n_skipped)

    def verify(n_rows: int, _columns: set[int]) -> None:
        if not options.quote and n_rows != n_lines - table.n_skipped:  # Some rows span lines.
            checked = _layout.checked(relation, _swallowed_rows(dialect.delimiter, table))
            database.execute(f"SELECT count(*) FROM {checked}").fetchall()

    quoted = replace(source, sql=_layout.checked(relation, table.checks), verify=verify)
    # Where quoting is rare and the first rows show none, a later quote may be just a character.
    may_be_bare = dialect.delimiter not in ",;" and not (options.quote or options.escape)
    if may_be_bare and not re.search(rf'(^|{re.escape(dialect.delimiter)}) *"', text, re.M):
        quoted.tidy = lambda: source
    return quoted


def _without_cut_cell(rows: _sources.Cells, quote: str) -> _sources.Cells:
    """The sample may end within a cell of several lines, whose first line then keeps its quote."""
    for at in range(len(rows) - 1, 1, -1):
        if any(cell.startswith(quote) for cell in rows[at]):
            return rows[:at]
    return rows


def _swallowed_rows(delimiter: str, table: _layout.Table) -> dict[str, str]:
    """A check that no cell runs from one stray quote to another, with the rows between in it.

    Without its quotes, such a row falls apart into lines that each have as many cells as a row.
    """
    mark, width = re.escape(delimiter), len(table.names)
    count = width - 1 if width <= 1000 else "999,"  # DuckDB's patterns count no further
    cell = rf"[^{mark}\n]*"
    line = f"{cell}(?:{mark}{cell}){{{count}}}"
    whole_rows, pattern = rf"^{line}(?:\n[\r\n]*{line})+$", r"\n" + rf"{line}\n" * SWALLOWED_ROWS
    # Where the first rows show prose in cells of several lines, some of it will fit by chance.
    first = (delimiter.join(c if "\n" in c else "" for c in row) for row in table.sample)
    if all(re.match(whole_rows, row) for row in first if "\n" in row):
        pattern += f"|{whole_rows}"
    cells = ", ".join(f"c{at}" for at in range(width))
    broken = f"list_transform([{cells}], lambda c: if(regexp_matches(c, '[\\r\\n]'), c, ''))"
    joined = f"array_to_string({broken}, {literal(delimiter)})"
    row = f"regexp_replace({joined}, '\\r\\n?', chr(10), 'g')"
    start = f"left(regexp_extract(ltrim({row}, {literal(delimiter)}), '[^\\r\\n]*'), 40)"
    has_break = " OR ".join(f"contains(concat({cells}), chr({code}))" for code in (10, 13))
    test = f"CASE WHEN {has_break} THEN regexp_matches({row}, {literal(pattern)}) END"
    doubt = (
        "the cell that starts with '{cell}' may run from one stray quote to another, across rows; "
        "give {quote='none'} if quotes are ordinary characters, or {quote='double'} if it is one "
        "cell"
    )
    return {test: failure(doubt, start)}
