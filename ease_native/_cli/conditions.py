"""Splits --where into clauses that a model can keep, without the ids of the users in them."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

# Besides the column of users itself, these tell who someone is.
PERSONAL_COLUMN = re.compile(
    r"(user|customer|client|member|account|visitor|household|first|last|full)(id|no|number|name)?"
    r"|\w*(email|phone)\w*"
)
NESTING = {"(": 1, "[": 1, "case": 1, ")": -1, "]": -1, "end": -1}
RANGE_OPERATORS = ("<", "<=", ">", ">=", "between")


def plain(name: object) -> str:
    """A column's name as the reader compares it, without case or punctuation."""
    return re.sub(r"[\W_]", "", str(name).casefold())


class Token(NamedTuple):
    text: str  # with the spaces that follow it
    is_constant: bool

    @property
    def word(self) -> str:
        """The same for every spelling of one name or keyword."""
        text = self.text.strip()
        return text if self.is_constant else plain(text) or text.replace("!=", "<>")


def _tokens(condition: str) -> list[Token]:
    import duckdb

    raw, found = condition.encode(), duckdb.tokenize(condition)  # DuckDB counts in bytes
    ends = [start for start, _ in found[1:]] + [len(raw)]
    return [
        Token(raw[start:end].decode(), kind.name.endswith("_const"))
        for (start, kind), end in zip(found, ends, strict=False)
    ]


def clauses(conditions: Iterable[str]) -> list[str]:
    """The conditions, cut at each AND that joins whole clauses."""
    return [clause.strip() for condition in conditions for clause in _cut(condition)]


def _cut(condition: str) -> Iterator[str]:
    parts, depth, in_between = [""], 0, False
    for token in _tokens(condition):
        word = token.text.strip().lower()
        depth += NESTING.get(word, 0)
        if depth == 0 and word == "or":  # which binds less tightly than AND
            return iter([condition])
        if depth == 0 and word == "and" and not in_between:
            parts.append("")
            continue
        if depth == 0 and word in ("between", "and"):
            in_between = word == "between"
        parts[-1] += token.text
    return iter(parts)


def key(clause: str) -> tuple[str, ...]:
    """Equal for clauses that differ only in spacing, case and the quoting of names."""
    return tuple(token.word for token in _tokens(clause))


def key_without_bounds(clause: str) -> tuple[str, ...]:
    """As `key`, but also equal for ranges whose ends differ, such as a window that moves daily."""
    tokens = _tokens(clause)
    is_range = any(token.text.strip().lower() in RANGE_OPERATORS for token in tokens)
    return tuple("?" if is_range and token.is_constant else token.word for token in tokens)


def without_ids(clause: str, user_column: str | int | None) -> str:
    """The clause, with ? in place of its constants if it is about who the user is."""

    def is_personal(name: str) -> bool:
        if position := re.fullmatch(r"(?:column)?(\d+)", name):
            return not isinstance(user_column, int) or int(position[1]) == user_column
        # A nested field of JSON may be written as several names with dots between them.
        own = plain(user_column), plain(str(user_column).rpartition(".")[2])
        return name in own or bool(PERSONAL_COLUMN.fullmatch(name))

    tokens = _tokens(clause)
    if not any(is_personal(token.word) for token in tokens if not token.is_constant):
        return clause
    masked = "".join(
        "?" + token.text[len(token.text.rstrip()) :] if token.is_constant else token.text
        for token in tokens
    )
    return re.sub(r"\?(\s*,\s*\?)+", "?", masked)  # a list of ids may grow and shrink


def is_withheld(clause: str) -> bool:
    """Whether `without_ids` took something out of it."""
    return any("?" in token.text for token in _tokens(clause) if not token.is_constant)
