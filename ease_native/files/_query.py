"""The query that reads one source: the wanted columns, and what becomes of each row."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

from ease_native.files import _names, _where
from ease_native.files._cells import Column
from ease_native.files._names import IDS
from ease_native.files._options import Options
from ease_native.files._sources import Source, literal

RESPELLED, KEPT, FILTERED, NO_ID, HEADER = range(-1, 4)  # the first two stay


class Query(NamedTuple):
    sql: str
    about: str  # all that was decided
    integers: set[str]  # the ids that the file types so
    hopes: dict[str, bytes]  # ids that were taken as they are, and the bytes that they may hold
    n_bytes: float  # of the result in Arrow, roughly


def _columns(source: Source, wanted: Mapping[str, Any], notes: list[str]) -> dict[str, Column]:
    """Without a header, they come in order if there are no others, or in MovieLens's layout."""
    n_filled = sum(map(any, zip(*source.sample, strict=True)))
    in_order = not any(source.names) and (n_filled <= len(wanted) or source.delimiter == "::")
    places: dict[str, int] = {}
    for number, (role, name) in enumerate(wanted.items(), 1):
        if name is None and in_order:
            name = number
        elif name is None and len(source.names) == 2 and role in ("title", "boost"):
            name = 2 - places["item"]  # the other column
        if (at := _names.find(source.names, role, name, source.label)) is not None:
            places[role] = at
    if places.get("user", -1) == places.get("item"):
        raise ValueError(f"{source.label}: user= and item= name the same column")
    return {role: Column(source, at, notes) for role, at in places.items()}


def build(
    database: Any, source: Source, wanted: Mapping[str, Any], options: Options, hopeful: bool
) -> Query:
    """A hopeful query skips the tidying of ids that seem plain, which doubles its rate."""
    notes: list[str] = []
    columns = _columns(source, wanted, notes)

    def typed(column: Column, kind: str, required: bool = True) -> str:
        if kind == "time":
            return column.time(database, options.date_order, options.decimal, required)
        if kind in ("number", "value", "boost"):
            return column.number(options.decimal, required)
        return column.text()

    def mentioned(at: int, kind: str) -> str:
        column = Column(source, at, notes)
        return _where.typed(column, kind, partial(typed, column, required=False))

    ids = {role: column for role, column in columns.items() if role in IDS}
    tests = {}
    if source.is_text and any(source.names):
        same = (f"_{role} = {literal(source.names[column.at])}" for role, column in ids.items())
        tests[HEADER] = " AND ".join(same)
    tests[NO_ID] = " OR ".join(f"_{role} IS NULL" for role in ids)
    if options.where:
        conditions = [options.where] if isinstance(options.where, str) else options.where
        parts = (_where.translate(c, source.names, source.label, mentioned) for c in conditions)
        tests[FILTERED] = f"({' AND '.join(parts)}) IS NOT TRUE"
    hopes = {role: span for role, c in ids.items() if hopeful and (span := c.plain_bytes())}
    whole = [
        c for role, c in ids.items() if role not in hopes and c.is_whole and not c.is_integer()
    ]
    if whole:
        tests[RESPELLED] = " OR ".join(
            f"regexp_matches(c{c.at}::VARCHAR, '[.,]0+ *$|e[+]')" for c in whole
        )
    status = " ".join(f"WHEN {test} THEN {code}" for code, test in tests.items())
    tidied = {role: c.id() for role, c in ids.items()} | {
        role: f"c{ids[role].at}" for role in hopes
    }
    tidy = ", ".join(f"{sql} AS _{role}" for role, sql in tidied.items())
    # A row that is left out may hold anything.
    values = {
        role: f"_{role}" if role in ids else f"CASE WHEN status <= {KEPT} THEN {typed(c, role)} END"
        for role, c in columns.items()
    }
    selected = ", ".join(f'{sql} AS "{role}"' for role, sql in values.items())
    chosen = ", ".join(f"{role} {column.name}" for role, column in columns.items())
    return Query(
        f"SELECT {selected}, status FROM (SELECT *, (CASE {status} ELSE {KEPT} END)::TINYINT AS "
        f"status FROM (SELECT *, {tidy} FROM {source.sql}))",
        "; ".join([source.about, chosen, *dict.fromkeys(notes)]),
        {role for role, column in ids.items() if column.is_integer()},
        hopes,
        source.n_rows * sum(8 + c.mean_length * (role in ids) for role, c in columns.items()),
    )
