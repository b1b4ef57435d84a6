"""Finds a file's columns by name, by number, or because their names are obvious."""

import re
from collections.abc import Callable, Sequence
from typing import Any

# In order of preference. Letter case, spaces and punctuation do not count.
_USERS = "user customer client member visitor household account reviewer shopper buyer"
_BASKETS = "session basket order invoice transaction cart"
_ITEMS = "item product sku stock movie track song article book asin isbn anime game artist"
_SUFFIXES = ("id", "no", "number", "code", "", "name")


def _spellings(stems: str) -> list[set[str]]:
    return [{stem + suffix for stem in stems.split()} for suffix in _SUFFIXES]


OBVIOUS = {
    "user": [{"user", "uid"}, *_spellings(_USERS), *_spellings(_BASKETS)],
    "item": [{"item", "iid"}, *_spellings(_ITEMS)],
    "time": [
        {"time", "timestamp", "datetime", "date", "ts", "createdat", "eventtime", "eventdate"}
        | {a + b for a in f"{_BASKETS} purchase".split() for b in ("date", "time", "timestamp")}
    ],
    "title": [{"title"}, {"name", "productname", "itemname"}, {"description"}],
    "boost": [{"boost", "multiplier", "weight", "margin"}],
}


def plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def matches(names: Sequence[str], role: str, wanted: Any) -> list[int]:
    """The columns that fit best. `wanted` is a name, or None or True for an obvious one."""
    tiers: list[tuple[Callable[[str], str], set[str]]]
    if wanted is None or wanted is True:
        tiers = [(plain, tier) for tier in OBVIOUS.get(role, [])]
    else:
        tiers = [(form, {form(str(wanted).strip())} - {""}) for form in (str, str.casefold, plain)]
    for form, tier in tiers:
        if found := [at for at, name in enumerate(names) if form(name) in tier]:
            return found
    return []


def find(names: Sequence[str], role: str, wanted: Any, label: str) -> int | None:
    """One column's position. A number counts from 1. True takes an obvious one, if any."""
    found = matches(names, role, wanted)
    if (
        not found
        and wanted is not True
        and str(wanted).isdecimal()
        and 1 <= int(wanted) <= len(names)
    ):
        return int(wanted) - 1
    if len(found) == 1 or (wanted is True and not found):
        return found[0] if found else None
    if found:
        problem = f"{' and '.join(repr(names[at]) for at in found)} could each be the {role} column"
    else:
        problem = f"no obvious {role} column" if wanted is None else f"no column {wanted!r}"
    listed = ", ".join(
        f"{at} {name!r}" if name else str(at) for at, name in enumerate(names[:40], 1)
    )
    raise ValueError(
        f"{label}: {problem}; give its name or number as {role.split()[0]}=. The columns are "
        f"{listed}{' and more' * (len(names) > 40)}"
    )
