"""Opens text with a list on each line: a basket, or a user and then their items."""

import csv
import re
from collections.abc import Iterator
from itertools import islice, repeat

from ease_native.files import _delimited, _names
from ease_native.files._dialect import DELIMITERS, Dialect, two_delimiters
from ease_native.files._errors import refusal
from ease_native.files._inputs import InputFile
from ease_native.files._layout import HEADER_DOUBT
from ease_native.files._options import Options
from ease_native.files._sources import SAMPLE_ROWS, Source

MAX_USER_CHARS = 1000  # the user is written once for each of their items


def read(path: str, copy: str, file: InputFile, options: Options) -> Source:
    """Write the lists to `copy` as a table of users and items. `path` is tidied text."""
    label, n_rows = file.label, 0
    _delimited.survey(path, "", label)
    dialect = Dialect.of(options.delimiter or _delimiter(path, label, options), options)
    with open(copy, "w", encoding="utf-8", newline="") as out:
        writer = csv.writer(out, lineterminator="\n")
        for number, cells in _lines(path, label, dialect, options):
            if options.layout == "baskets":
                # The digest keeps a basket apart from that on the same line of another file.
                user = f"{number}@{file.digests[0][:12]}"
            elif len(user := cells.pop(0)) > MAX_USER_CHARS:
                problem = f"starts with a user of more than {MAX_USER_CHARS:,} characters"
                start = f"{label}: line {number} {problem}"
                raise refusal("{start}; check {delimiter=}", start=start)
            items = list(filter(str.strip, cells)) or [""]  # so that the line is counted
            writer.writerows(zip(repeat(user), items))
            n_rows += len(items)
    with open(copy, encoding="utf-8", newline="") as pairs:
        lines = islice(pairs, SAMPLE_ROWS)
        written = Dialect(",", '"', '"')
        sample = [[cell.strip() for cell in written.rows(line)[0]] for line in lines]
    about = f"delimiter {dialect.delimiter!r}, layout {options.layout}"
    sql = _delimited.scan(copy, written, 2)
    return Source(label, sql, list(_names.IDS), sample, about, ",", n_rows=n_rows)


def _lines(
    path: str, label: str, dialect: Dialect, options: Options
) -> Iterator[tuple[int, list[str]]]:
    """The number and the cells of each line of data. A quoted cell stays within its line."""
    mark, is_first = dialect.delimiter, True
    # A tab may part the user from the list, and so may a comma if spaces part the items.
    after_user = re.compile(r'^("[^"]*"|[^\t, ]*)[\t,]' if mark == " " else r"^([^\t]*)\t")
    with open(path, encoding="utf-8") as file:
        for number, line in enumerate(file, 1):
            line = line.strip(" \n")
            if options.layout == "user-items" and (user := after_user.match(line)):
                line = user[1] + mark + line[user.end() :]
            cells = dialect.rows(line)[0]
            if not any(map(str.strip, cells)):
                continue
            if is_first:
                is_first = False
                names = [cell.rstrip("0123456789s()") for cell in cells[:2]]
                if options.header is None and _names.has_obvious(names, _names.IDS):
                    raise refusal("{label}: " + HEADER_DOUBT, label=label, row=repr(line[:60]))
                if options.header:
                    continue
            yield number, cells


def _delimiter(path: str, label: str, options: Options) -> str:
    """The only delimiter that the whole file has outside quotes, or else a space."""
    dialect, found, is_pairs = Dialect.of(",", options), set[str](), True
    with open(path, encoding="utf-8") as file:
        for line in file:
            if dialect.quote and dialect.quote in line:
                line = re.sub(dialect.quoted_text, "", line)
            marks = [mark for mark in (*DELIMITERS, " ") if mark in line.strip(" ")]
            found.update(marks)
            is_pairs = is_pairs and sum(line.count(mark) for mark in marks if mark != " ") <= 1
    # Spaces belong to the items' names, unless nothing else makes any line into a list.
    if not (is_pairs and options.layout == "user-items"):
        found.discard(" ")
    if len(found) > 1:
        first, second, *_ = (mark for mark in (*DELIMITERS, " ") if mark in found)
        raise two_delimiters(label, first, second, "items")
    return found.pop() if found else " "
