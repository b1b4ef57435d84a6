"""The query that reads one source: the wanted columns, and what becomes of each row."""

from collections.abc import Mapping
from typing import NamedTuple

from ease_native.files import _dates, _names, _where
from ease_native.files._cells import Column, Decisions
from ease_native.files._errors import refusal
from ease_native.files._layout import NULL_WORDS
from ease_native.files._names import IDS
from ease_native.files._sources import Source, Wanted, literal

# What becomes of a row. Those with the first two stay.
RESPELLED, KEPT, FILTERED, NO_ID, HEADER, RETURN, ZERO = range(-1, 6)
ITEM_WORDS = ("NA", "None")  # Among items that are not numbers, these are Namibia and a band.


class Query(NamedTuple):
    sql: str
    about: str  # all that was decided, for the log
    columns: dict[str, str | int]  # each role's name, or its number if no name singles it out
    settled: dict[str, str]  # what the cells showed, as options
    integers: set[str]  # the ids that the file types as numbers
    untidied: dict[str, bytes]  # ids that were taken as they are, and the bytes that they may hold
    n_bytes: float  # of the result in Arrow, roughly
    used: set[int]  # the positions of the columns that it reads


def _places(source: Source, wanted: Wanted) -> dict[str, int]:
    """Without a header, they come in order if there are no others, or in MovieLens's layout."""
    names, cells = source.names, list(map(list, zip(*source.sample, strict=True)))
    in_order = not any(names) and (sum(map(any, cells)) <= len(wanted) or source.delimiter == "::")
    places: dict[str, int] = {}
    for number, (role, name) in enumerate(wanted.items(), 1):
        if name is None and in_order:
            name = number
        elif name is None and len(names) == 2 and role in ("title", "group", "boost"):
            name = 2 - places["item"]  # the other column
        if role == "time" and name is True:
            free = [at for at in range(len(names)) if at not in places.values()]
            kinds = {at: _dates.kind_of(cells[at][:200] if cells else []) for at in free}
            at = _names.only(_names.time_matches(names, kinds), names, role, name, source.label)
        else:
            at = _names.find(names, role, name, source.label)
        if at is not None:
            places[role] = at
    if places.get("user", -1) == places.get("item"):
        raise refusal("{label}: {user=} and {item=} name the same column", label=source.label)
    return places


def _filter(source: Source, decisions: Decisions, named: set[int], strict: bool) -> str:
    """The filter's SQL. The columns that it mentions are added to `named`."""

    def mention(at: int, kind: str) -> str:
        named.add(at)
        return _where.typed(Column(source, at, decisions, source.sql, strict), kind)

    where = decisions.options.where or []
    conditions = [where] if isinstance(where, str) else where
    parts = (_where.translate(c, source.names, source.label, mention) for c in conditions)
    return f"({' AND '.join(parts)})"


def _is_missing(role: str, digits_only: bool) -> str:
    """A condition for an id that is empty, or is a word for "none" such as NULL."""
    if digits_only:
        return f"_{role} IS NULL"
    words = [word for word in NULL_WORDS if role == "user" or word not in ITEM_WORDS]
    listed, longest = ", ".join(map(literal, words)), max(map(len, words))
    return (
        f"CASE WHEN strlen(_{role}) <= {longest} THEN list_contains([{listed}], _{role}) "
        f"ELSE _{role} IS NULL OR _{role} = 'undefined' END"
    )


def _judged(
    source: Source,
    ids: Mapping[str, Column],
    untidied: Mapping[str, bytes],
    named: set[int],
    drops_returns: bool,
) -> str:
    """The rows with their tidy ids and a status. The filter comes before every check of a cell.

    `named` has the columns that were asked for, and receives the others that are read.
    """
    decisions = next(iter(ids.values())).decisions
    as_given = {role for role, c in ids.items() if role in untidied or c.has_integer_type()}
    in_digits = {r for r, c in ids.items() if untidied.get(r) == b"09" or c.has_integer_type()}
    tidy = [f"{c.untidied() if r in as_given else c.text()} AS _{r}" for r, c in ids.items()]
    rows = f"(SELECT *, {', '.join(tidy)} FROM {source.sql})"
    repeats = (f"_{role} = {literal(source.names[column.at])}" for role, column in ids.items())
    is_header = " AND ".join(repeats) if source.is_text and any(source.names) else "false"
    missing = (_is_missing(role, role in in_digits) for role in ids)
    tests = [(is_header, HEADER), (" OR ".join(missing), NO_ID)]
    if decisions.options.where:
        # A cell that the filter cannot read is an error only if the row's fate depends on it.
        lenient, strict = (_filter(source, decisions, named, strict) for strict in (False, True))
        rows = f"(SELECT *, CASE WHEN {is_header} THEN NULL ELSE {lenient} END passes FROM {rows})"
        tests.insert(1, ("NOT passes", FILTERED))
        tests.append((f"CASE WHEN passes IS NULL THEN {strict} IS NOT TRUE END", FILTERED))
    for at in _names.quantities(source.names) if drops_returns else []:
        if at not in named:
            named.add(at)
            tests.append((Column(source, at, decisions, rows).is_negative(), RETURN))
    tests += [(ids[role].check_digits(f"_{role}"), NO_ID) for role in ids if role not in in_digits]
    cases = " ".join(f"WHEN {test} THEN {status}" for test, status in tests)
    return f"(SELECT *, (CASE {cases} ELSE {KEPT} END)::TINYINT AS status FROM {rows})"


def _name_or_number(names: list[str], at: int) -> str | int:
    return names[at] if names[at] and names.count(names[at]) == 1 else at + 1


def build(
    source: Source, wanted: Wanted, decisions: Decisions, trusts_ids: bool, drops_returns: bool
) -> Query:
    """With `trusts_ids`, ids that seem plain are not tidied, which doubles the rate."""
    places = _places(source, wanted)
    columns = {role: Column(source, at, decisions, source.sql) for role, at in places.items()}
    ids = {role: column for role, column in columns.items() if role in IDS}
    untidied = {role: span for role, c in ids.items() if trusts_ids and (span := c.plain_bytes())}
    used = set(places.values())
    rows = _judged(source, ids, untidied, used, drops_returns)
    results = {role: f'"_{role}"' for role in columns}
    for role, column in columns.items():
        if role in ids:
            continue
        # A row that is left out may hold anything, and has no say in how the others are read.
        column.rows = f"(FROM {rows} WHERE status = {KEPT})"
        if role == "time":
            value, finish = _dates.times(column, required=True)
            results[role] = finish("_time")
        elif role in ("value", "boost"):
            value = column.number(required=True)
        elif role.startswith("feature") and source.types.get(column.at) == "NESTED":
            value = f"c{column.at}::VARCHAR"
        else:
            value = column.text()
        rows = f'(SELECT *, CASE WHEN status = {KEPT} THEN {value} END AS "_{role}" FROM {rows})'
        if role == "value":
            infinite = column.fail(f"c{column.at}", "which is not a finite number")
            cases = f"WHEN _value = 0 THEN {ZERO}::TINYINT WHEN isinf(_value) THEN {infinite}"
            rows = f"(SELECT * REPLACE (CASE {cases} ELSE status END AS status) FROM {rows})"
    item = ids.get("item")
    if item and (words := sorted(set(item.sample) & set(ITEM_WORDS))) and not item.is_whole:
        decisions.notes += [f"{word!r} in {item.name} is taken as an id" for word in words]
    selected = ", ".join(f'{sql} AS "{role}"' for role, sql in results.items())
    chosen = ", ".join(f"{role} {column.name}" for role, column in columns.items())
    return Query(
        f"SELECT {selected}, status FROM {rows}",
        "; ".join([source.about, chosen, *dict.fromkeys(decisions.notes)]),
        {role: _name_or_number(source.names, at) for role, at in places.items()},
        decisions.settled,
        {role for role, column in ids.items() if column.is_integer()},
        untidied,
        source.n_rows * sum(8 + c.mean_length * (role in ids) for role, c in columns.items()),
        used,
    )
