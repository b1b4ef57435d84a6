"""The reader's own errors, and the one place that makes sense of DuckDB's, which are only text."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager

import duckdb

from ease_native._errors import Message
from ease_native.files._sources import literal

LAYOUT_ADVICE = Message(
    "If each line is a basket, give {layout='baskets'}; if it is a user and then their items, "
    "{layout='user-items'}"
)
_QUOTE_ADVICE = Message(
    "If quotes within cells are written as \\\", give {escape='backslash'}; if quotes are ordinary "
    "characters, {quote='none'}"
)
_OUR_MARK = "ease-native refuses "


class UndecidedError(ValueError):
    """The cells that were looked at have two readings. More rows or other files may settle it."""


class CellError(ValueError):
    """A query met a cell that it cannot read. A survey of the whole column may show how to."""


class MalformedError(ValueError):
    """DuckDB rejects the text, perhaps only for its line endings or an odd blank line."""


def refusal(template: str, kind: type[ValueError] = ValueError, /, **values: object) -> ValueError:
    """An error whose `Message` names arguments, so that the command can spell them as options."""
    return kind(Message(template, **values))


def failure(template: str, cell: str = "''", **values: object) -> str:
    """SQL that stops its query with a `CellError`. In the template, {cell} is the cell's text."""
    about = literal(f"{_OUR_MARK}{json.dumps([template, values])}\n")
    return f"error({about} || left(coalesce({cell}::VARCHAR, ''), 60))"


@contextmanager
def explained(label: str) -> Iterator[None]:
    """Raise one line about the file, in place of DuckDB's page about its own options."""
    try:
        yield
    except duckdb.OutOfMemoryException as error:
        raise MemoryError(f"{label} does not fit in memory") from error
    except (duckdb.InterruptException, IsADirectoryError):
        raise
    except (duckdb.Error, OSError, UnicodeError) as error:
        kind, problem = _diagnosis(error)
        raise refusal("{label}: {problem}", kind, label=label, problem=problem) from error


def _diagnosis(error: Exception) -> tuple[type[ValueError], str]:
    """The kind of error to raise, and its text."""
    text = re.sub(r"^[\w ]+ Error: ", "", str(error)) or "it is damaged"
    first_line, _, rest = text.partition("\n")
    if text.startswith(_OUR_MARK):
        template, values = json.loads(first_line.removeprefix(_OUR_MARK))
        return CellError, Message(template, cell=re.split("[\r\n]", rest)[0], **values)
    if line := re.match(r"CSV Error on Line: (\d+)\nOriginal Line: \s*([^\r\n]*)", text):
        problem, remedy = _bad_line(text)
        start = f"line {line[1]} {problem}: {line[2][:80]!r}"
        return MalformedError, Message("{start}. {remedy}", start=start, remedy=remedy)
    if re.search("magic bytes|too small to be a Parquet|TProtocolException", text):
        return ValueError, "it is damaged, cut short, or not Parquet; copy or export it again"
    if limit := re.match(r'"maximum_object_size" of (\d+)', text):
        remedy = "write one object for each interaction"
        return ValueError, f"a record is beyond the limit of {int(limit[1]):,} bytes; {remedy}"
    if "JSON" in first_line and (place := re.search(r"at byte \d+ .*?: [^.]*", first_line)):
        return MalformedError, f"it is damaged, cut short, or not JSON: {place[0]}"
    if not isinstance(error, duckdb.InvalidInputException):
        return ValueError, first_line
    return MalformedError if re.search("CSV|JSON|(?i:unicode)", text) else CellError, first_line


def _bad_line(message: str) -> tuple[str, str]:
    """The problem and the remedy, from DuckDB's message about a line of delimited text."""
    if cells := re.search(r"Columns: (\d+) Found: (\d+)", message):
        way = "more" if int(cells[2]) > int(cells[1]) else "fewer"
        return f"has {way} than the {cells[1]} cells of the others", LAYOUT_ADVICE
    if "Maximum line size" in message:
        return "starts a row that is longer than the limit", "Look for a stray quote"
    return "has a quote that does not close, or text after one that does", _QUOTE_ADVICE
