"""Opens JSON objects as a table. Its columns and their types come from every record."""

import json
import os
import re
from collections import defaultdict

from duckdb import DuckDBPyConnection

from ease_native.files import _sources
from ease_native.files._errors import MalformedError, explained
from ease_native.files._sources import SAMPLE_ROWS, Source, literal, path_literal, text_columns

MAX_DEPTH, MAX_FIELDS, MAX_RECORD_BYTES = 64, 1000, 2**24

Keys = tuple[str, ...]  # the way to a field, from the top of its record

_TEXT = r'"(?:[^"\\]|\\.)*"'
_NUMBERS = {"BIGINT", "UBIGINT", "DOUBLE"}


def read(database: DuckDBPyConnection, path: str, label: str) -> Source:
    """A field within an object becomes a column such as properties.product_id."""
    _check_ends(path, label)
    arguments = (
        f"{path_literal(path)}, format='auto', hive_partitioning=false, "
        f"compression='uncompressed', maximum_object_size={MAX_RECORD_BYTES}"
    )
    records = f"read_json_objects({arguments})"
    with explained(label):
        fields = _fields(database, records, label)
    names = [".".join(keys) for keys in fields]
    if len({name.casefold() for name in names} - {""}) == sum(map(len, fields)):
        aliases = ", ".join(f"c{at}" for at in range(len(names)))
        sql = f"read_json({arguments}, records=true, columns={text_columns(names)}) t({aliases})"
    else:  # which is slower, but reaches into objects, and tells Price from price
        values = (f"json ->> {_pointer(keys)} AS c{at}" for at, keys in enumerate(fields))
        sql = f"(SELECT {', '.join(values)} FROM {records})"
    start = database.sql(f"SELECT json FROM {records} LIMIT {SAMPLE_ROWS}").fetchall()
    kinds = [kind - {"NULL"} for kind in fields.values()]
    return Source(
        label,
        sql,
        [name.strip() for name in names],
        _sources.first_rows(database, sql),
        "JSON",
        ",",
        {at: "NESTED" for at, kind in enumerate(kinds) if "NESTED" in kind},
        frozenset(at for at, kind in enumerate(kinds) if kind and kind <= _NUMBERS),
        _sources.estimated_rows(path, "".join(text for (text,) in start), len(start)),
    )


def _check_ends(path: str, label: str) -> None:
    """DuckDB accepts an array that was cut after a comma."""
    with open(path, "rb") as file:
        start = file.read(2**16)
        file.seek(max(0, os.path.getsize(path) - 2**16))
        end = file.read()
    if b"\0" in start:
        raise UnicodeError
    if start.lstrip().startswith(b"[") and not end.rstrip().endswith(b"]"):
        raise MalformedError(f"{label} is cut short, as its array does not end with ]")


def _pointer(keys: Keys) -> str:
    return literal("".join("/" + key.replace("~", "~0").replace("/", "~1") for key in keys))


def _fields(database: DuckDBPyConnection, records: str, label: str) -> dict[Keys, set[str]]:
    """Each field that any record has, with the types of its values."""
    shallow = rf'(?:[^][{{}}"]|{_TEXT})*'
    for _ in range(MAX_DEPTH):
        shallow = rf'(?:[^][{{}}"]|{_TEXT}|[[{{]{shallow}[]}}])*'
    structure = f"CASE WHEN regexp_full_match(json, '{shallow}') THEN json_structure(json) END"
    structures = database.sql(f"SELECT {structure} FROM {records} LIMIT 1").fetchall()
    top = json.loads(structures[0][0] or "0") if structures else {}
    # Most records are just like the first, and a pattern shows that four times as quickly.
    values = dict.fromkeys(_NUMBERS, r"-?\d[\d.eE+-]*") | {"VARCHAR": _TEXT}
    pairs = (
        rf"\s*{re.escape(json.dumps(key))}\s*:\s*(?:{values.get(str(kind), 'null')}|null)\s*"
        for key, kind in (top.items() if isinstance(top, dict) else ())
    )
    is_like_first = f"regexp_full_match(json, {literal('[{]' + ','.join(pairs) + '[}]')})"
    result = database.execute(
        f"SELECT DISTINCT {structure} FROM {records} WHERE NOT {is_like_first} ORDER BY 1"
    )
    fields: dict[Keys, set[str]] = defaultdict(set)
    while structures:
        for (text,) in structures:
            if text is None:
                raise ValueError(
                    f"{label} has a record that is nested more than {MAX_DEPTH} deep, which is "
                    "the limit; export only the fields that are needed"
                )
            record = json.loads(text)
            if not isinstance(record, dict) and record != "JSON":  # which stands for {}
                raise ValueError(f"{label} must hold JSON objects, one for each interaction")
            _note(record, (), fields)
        structures = result.fetchmany(SAMPLE_ROWS)
    return _columns(fields, label)


def _note(structure: object, keys: Keys, fields: dict[Keys, set[str]]) -> None:
    if isinstance(structure, dict):
        fields[keys].add("OBJECT")
        for key, inner in structure.items():
            _note(inner, (*keys, key), fields)
    elif structure == "JSON":
        fields[keys].add("OBJECT")
    else:
        fields[keys].add(structure if isinstance(structure, str) else "NESTED")


def _columns(fields: dict[Keys, set[str]], label: str) -> dict[Keys, set[str]]:
    """Leave the deepest objects whole while there are too many fields, as when keys are ids."""
    for depth in range(max(map(len, fields), default=0), 0, -1):
        parents = {keys[:-1] for keys in fields if len(keys) <= depth}
        columns = {
            keys: {"NESTED"} if "OBJECT" in kinds else kinds
            for keys, kinds in fields.items()
            if 0 < len(keys) <= depth and (keys not in parents or kinds - {"OBJECT", "NULL"})
        }
        if len(columns) <= MAX_FIELDS:
            return columns
    raise ValueError(
        f"{label} must hold JSON objects, one for each interaction, with 1 to {MAX_FIELDS:,} "
        "different keys"
    )
