"""A row filter, which is an SQL condition, over columns that were read as text.

Each mention of a column takes the type of the constant that it is compared with.
"""

import re
from collections.abc import Callable, Sequence

import duckdb

from ease_native.files import _names

_SYNTAX = {"and", "or", "not", "in", "is", "null", "like", "ilike", "between", "true", "false"}
_JOINS = ("and", "or")


def _tokens(condition: str) -> list[tuple[str, str]]:
    """Each with its kind. DuckDB counts in bytes."""
    raw, found = condition.encode(), duckdb.tokenize(condition)
    ends = [start for start, _ in found[1:]] + [len(raw)]
    return [(raw[a:b].decode(), kind.name) for (a, kind), b in zip(found, ends, strict=False)]


def _type_beside(tokens: list[tuple[str, str]], at: int) -> str:
    words = [text.strip().lower() for text, _ in tokens]
    start = max((n + 1 for n in range(at) if words[n] in _JOINS), default=0)
    stop = next((n for n in range(at, len(words)) if words[n] in _JOINS), len(words))
    clause = words[start:stop]
    in_function = (
        at > 1
        and words[at - 1] == "("
        and words[at - 2] not in _SYNTAX
        and words[at - 2].isidentifier()
    )
    if in_function:
        if words[at - 2] in ("year", "month", "day", "hour", "dayofweek", "epoch"):
            return "time"
        return "number" if words[at - 2] in ("abs", "round", "floor", "ceil") else "text"
    if {"like", "ilike"} & set(clause):
        return "text"
    for text, kind in tokens[at:stop] + tokens[start:at]:
        if kind == "numeric_const":
            return "number"
        if kind == "string_const":
            return "time" if re.match(r"'\d{4}-\d\d-\d\d", text) else "text"
    return "number" if any(re.match("[<>]=?$|[-+*/]", word) for word in clause) else "text"


def translate(
    condition: str, names: Sequence[str], label: str, column: Callable[[int, str], str]
) -> str:
    """`column` gives the SQL for a position as "text", "number" or "time"."""
    tokens, parts = _tokens(condition), []
    for at, (text, kind) in enumerate(tokens):
        word = text.strip()
        if word == ";" or word.lower() == "select" or kind == "comment":
            raise ValueError(f"where= must be one condition on the columns, not {condition!r}")
        following = tokens[at + 1] if at + 1 < len(tokens) else ("", "")
        is_call = following[0].startswith("(") or following[1] == "string_const"
        name = word[1:-1].replace('""', '"') if word.startswith('"') else word
        is_name = kind == "identifier" or (
            kind == "keyword" and _names.matches(names, "where", name)
        )
        if is_name and not is_call and word.lower() not in _SYNTAX:
            try:
                place = _names.find(names, "where", re.sub(r"^column(?=\d+$)", "", name), label)
            except ValueError as error:
                listed = str(error).rpartition(". The columns")[2]
                raise ValueError(
                    f"{label}: where= names no column in {word!r}; text goes in single quotes, and "
                    f"a name with spaces in double ones. The columns{listed}"
                ) from None
            assert place is not None
            text = f"{column(place, _type_beside(tokens, at))} "
        parts.append(text)
    try:
        duckdb.SQLExpression(condition)
    except duckdb.Error as error:
        raise ValueError(f"where= is not a condition in SQL: {condition!r}") from error
    return f"({''.join(parts)})"
