"""A row filter, which is an SQL condition, over columns that were read as text.

Each mention of a column takes the type of the constant that it is compared with.
"""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import pairwise

import duckdb

from ease_native.files import _dates, _names
from ease_native.files._cells import NULLS, Column
from ease_native.files._database import connect
from ease_native.files._errors import refusal
from ease_native.files._layout import NUMBER_OR_DATE

MAX_CHARS = 1_000_000

_SYNTAX = {"and", "or", "not", "in", "is", "null", "like", "ilike", "between", "true", "false"}
_JOINS = ("and", "or")
_OF_TIMES = ("year", "month", "day", "hour", "dayofweek", "epoch")
_OF_NUMBERS = ("abs", "round", "floor", "ceil")


def _tokens(condition: str) -> list[tuple[str, str]]:
    """Each with its kind. DuckDB counts in bytes."""
    raw, found = condition.encode(), duckdb.tokenize(condition)
    ends = [start for start, _ in found[1:]] + [len(raw)]
    tokens: list[tuple[str, str]] = []
    for (start, kind), end in zip(found, ends, strict=False):
        token = raw[start:end].decode(), kind.name
        if len(tokens) > 1 and tokens[-1][0] == "." and token[1] in ("identifier", "keyword"):
            # A nested field, such as properties.price, is one name.
            name = ".".join(_unquoted(text.strip()) for text in (tokens[-2][0], token[0]))
            tokens[-2:] = [('"' + name.replace('"', '""') + '" ', "identifier")]
        else:
            tokens.append(token)
    return tokens


def _unquoted(word: str) -> str:
    return word[1:-1].replace('""', '"') if word.startswith('"') else word


@lru_cache  # every file of a pattern has the same conditions
def _check(condition: str) -> None:
    """Refuse all but a single condition without a subquery, as DuckDB's own parser sees it."""
    if len(condition) > MAX_CHARS or re.search("[\0\ud800-\udfff]", condition):
        raise refusal("{where=} must be text of at most {most:,} characters", most=MAX_CHARS)
    with connect() as database:
        # Only a whole condition parses both by itself and in parentheses.
        trees = [
            database.execute("SELECT json_serialize_sql(?)", [query]).fetchall()[0][0]
            for query in (f"SELECT 1 WHERE {condition}", f"SELECT 1 WHERE ({condition})")
        ]
    if any(tree.startswith('{"error":true') or '"class":"SUBQUERY"' in tree for tree in trees):
        template = (
            "{where=} is not a condition in SQL on this row's columns: {condition!r}; write one "
            'condition, without a subquery, such as "Quantity > 0"'
        )
        raise refusal(template, condition=condition)


def _type_beside(tokens: list[tuple[str, str]], at: int) -> str:
    words = [text.strip().lower() for text, _ in tokens]
    start = max((n + 1 for n in range(at) if words[n] in _JOINS), default=0)
    stop = next((n for n in range(at, len(words)) if words[n] in _JOINS), len(words))
    clause = words[start:stop]
    function = words[at - 2] if at > 1 and words[at - 1] == "(" else ""
    if function in _OF_TIMES or {"date", "timestamp"} & {
        b for a, b in pairwise(clause) if a in ("as", "::")
    }:
        return "time"
    if function.isidentifier() and function not in (*_SYNTAX, "cast"):
        return "number" if function in _OF_NUMBERS else "text"
    if {"like", "ilike"} & set(clause):
        return "text"
    if "null" in clause:
        return "present"
    ordered = any(re.fullmatch("[<>]=?|[+*/]|between", word) for word in clause)
    for text, kind in tokens[at:stop] + tokens[start:at]:
        if kind == "numeric_const":
            if ordered or not text.strip().isdecimal():
                return "number"
            is_long = any(word.isdecimal() and len(word) > 15 for word in clause)
            return "long whole" if is_long else "whole"
        if kind == "string_const":
            if re.match(r"'\d{4}-\d\d?-\d", text):
                return "time"
            if not ordered and re.fullmatch(r"'-?(0|[1-9]\d*)(\.0)?'", text.strip()):
                return "id"
            is_number = re.fullmatch(r"'-?(0|[1-9]\d*)(\.\d+)?'", text.strip())
            return "either" if is_number else "ordered text" if ordered else "text"
    return "either"


def typed(column: Column, kind: str) -> str:
    """The SQL for one mention, as the kind that `_type_beside` found for it."""
    cells = column.present
    numeric = bool(cells) and all(re.fullmatch(r"[-+]?[\d.,]+", cell) for cell in cells)
    dated = bool(cells) and all(
        NUMBER_OR_DATE.match(cell) and cell.count("/") + cell.count("-") == 2 for cell in cells
    )
    if kind == "present":
        return f"(CASE WHEN {column.text()} NOT IN ({NULLS}) THEN true END)"
    if kind == "ordered text" and (numeric or dated):
        remedy = "write dates as '2024-12-31', and numbers without quotes"
        raise refusal("{where=} would compare {name} letter by letter; " + remedy, name=column.name)
    long = any(len(cell) > 15 for cell in cells)
    if (
        kind == "long whole"
        or (kind == "whole" and not numeric)
        or (column.is_whole and (kind == "id" or (long and kind in ("whole", "either"))))
    ):
        # Long ids would lose digits as floats, and an id such as 85123A simply equals no number.
        text = column.id()
        exact = f"regexp_full_match({text}::VARCHAR, '-?[0-9]{{1,37}}')"
        return (
            f"(CASE WHEN {exact} THEN {text}::HUGEINT WHEN {text} IS NOT NULL THEN {-(10**37)} END)"
        )
    if kind in ("either", "id"):
        kind = "number" if numeric else "time" if dated else "text"
    if kind == "time":
        times = _dates.times(column, required=False)
        return times.finish(times.parsed)
    return column.number(required=False) if kind in ("number", "whole") else column.text()


def translate(
    condition: str, names: Sequence[str], label: str, column: Callable[[int, str], str]
) -> str:
    """`column` gives the SQL for a position and a kind, as `typed` takes it."""
    _check(condition)
    tokens, parts = _tokens(condition), []
    for at, (text, kind) in enumerate(tokens):
        word = text.strip()
        following = tokens[at + 1] if at + 1 < len(tokens) else ("", "")
        is_call = following[0].startswith("(") or following[1] == "string_const"
        name = _unquoted(word)
        is_name = kind == "identifier" or (
            kind == "keyword" and _names.matches(names, "where", name)
        )
        is_type = at and tokens[at - 1][0].strip().lower() in ("as", "::")
        if (
            (is_name or word.lower() == "user")
            and not (is_call or is_type)
            and word.lower() not in _SYNTAX
        ):
            try:
                place = _names.find(names, "where", re.sub(r"^column(?=\d+$)", "", name), label)
            except ValueError:
                template = (
                    "{label}: {where=} names no column in {word!r}; text goes in single quotes, "
                    "and a name with spaces in double ones. The columns are {all}"
                )
                raise refusal(template, label=label, word=word, all=_names.listed(names)) from None
            assert place is not None
            text = f"{column(place, _type_beside(tokens, at))} "
        parts.append(text)
    return f"({''.join(parts)})"
