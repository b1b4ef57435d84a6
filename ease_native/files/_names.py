"""Finds a file's columns by name, by number, or because their names are obvious."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from ease_native._errors import Argument, Message, MissingColumnError
from ease_native.files._options import ColumnChoice

IDS = ("user", "item")

# Letter case, spaces and punctuation do not count.
_USERS = "user customer client member visitor household account reviewer shopper buyer"
_BASKETS = "session basket order invoice transaction cart"
_KINDS_OF_ITEM = ("movie", "track", "song", "book", "anime", "game", "artist")
_ITEMS = " ".join(["item product sku stock article asin isbn", *_KINDS_OF_ITEM])
_GENERAL_STEMS = ("user", "customer", "item", "product")


def _spellings(stems: str) -> set[str]:
    suffixes = ("id", "no", "number", "code", "", "name")
    return {stem + suffix for stem in stems.split() for suffix in suffixes}


# Names in one set are rivals. A later set counts only if no name is in an earlier one.
OBVIOUS = {
    "user": [{"uid", *_spellings(_USERS)}, _spellings(_BASKETS)],
    "item": [{"iid", *_spellings(_ITEMS)} - {"stock"}],
    "time": [
        {"time", "timestamp", "datetime", "date", "ts", "createdat", "eventtime", "eventdate"}
        | {a + b for a in f"{_BASKETS} purchase".split() for b in ("date", "time", "timestamp")}
    ],
    "title": [{"title", "name", "productname", "itemname"}, {"description"}],
    "group": [{"group", "category", "productcategory"}, {"department", "brand", "genre"}],
    "boost": [{"boost", "multiplier", "weight", "margin"}],
}
_QUANTITY = re.compile(
    "(order|ordered|item|product|line|lineitem|sales?|net|total)?"
    "(quantity|qty|units|menge|anzahl|quantit[eéà]|cantidad|quantidade)(ordered|sold|purchased)?"
)
_TIME_WORDS = re.compile(
    r"\b(\w*timestamp|(unix|date|event|review|created?)?time|\w*(?<!candi)date|\w*datum|fecha|epoch"
    r"|unix|dat|dt|ts|created|(created|added|viewed|rated)(at|on)|at|on)\b"
)
_LATER_TIMES = re.compile(
    "ship|deliver|updated|modified|edited|due|return|cancel|approv|end(ed)?at"
)
_OTHER_TIMES = re.compile(
    "birth|dob|born|release|publi|launch|signup|signedup|regist|join|since|expir|duration"
    "|^(user|customer|account|member|item|product)(created|added)"
)


def plain(name: str) -> str:
    """A name without its case, its punctuation, and the type that RecBole puts after a colon."""
    return re.sub(
        r":(token|float)(_seq)?$|[\W_]", "", unicodedata.normalize("NFC", name.casefold())
    )


def matches(names: Sequence[str], role: str, wanted: ColumnChoice) -> list[int]:
    """The columns that could be meant."""
    if wanted is not None and wanted is not True:
        for form in (str, str.casefold, plain):
            sought = form(str(wanted).strip())
            if found := [at for at, name in enumerate(names) if sought and form(name) == sought]:
                return found
        return []
    for rivals in OBVIOUS.get(role, []):
        if found := [at for at, name in enumerate(names) if plain(name) in rivals]:
            own = [names[at] for at in found]
            return [at for at in found if role not in IDS or not _is_label(names[at], own)]
    return []


def has_obvious(names: Sequence[str], roles: Iterable[str] = OBVIOUS) -> bool:
    """Whether any of these names is an obvious one for one of the roles."""
    return any(matches(names, role, None) for role in roles)


def _is_label(name: str, rivals: list[str]) -> bool:
    """Whether a column only describes what another one identifies.

    "Product Name" does so beside "SKU", "track_name" beside "track_id", and "song" beside "item".
    """
    if plain(name) in _KINDS_OF_ITEM:
        return "item" in map(str.casefold, rivals)
    stem = plain(name).removesuffix("name")
    ids = [other for other in map(plain, rivals) if not other.endswith("name")]
    return stem != plain(name) and any(stem in _GENERAL_STEMS or i.startswith(stem) for i in ids)


def is_basket(name: str) -> bool:
    return plain(name) in OBVIOUS["user"][1]


def quantities(names: Sequence[str]) -> list[int]:
    return [at for at, name in enumerate(names) if _QUANTITY.fullmatch(plain(name))]


def time_matches(names: Sequence[str], kinds: dict[int, str | None]) -> list[int]:
    """The columns that could say when an interaction happened.

    `kinds` has the columns that are still free, with what their cells look like.
    """
    plains = list(map(plain, names))
    dated = [at for at, kind in kinds.items() if kind and not _OTHER_TIMES.search(plains[at])]
    words = [re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]", " ", name).casefold() for name in names]
    named = [at for at in dated if _TIME_WORDS.search(words[at])]
    rivals = {at for at in matches(names, "time", None) if at in kinds}
    rivals |= {at for at in named if not _LATER_TIMES.search(plains[at])}
    # Amazon's reviews have the same time twice, as reviewTime and as unixReviewTime.
    found = sorted(at for at in rivals if f"unix{plains[at]}" not in plains)
    unnamed = [at for at in dated if kinds[at] == ("written" if names[at] else "unix")]
    return found or named or unnamed or [at for at in dated if kinds[at] == "written"]


def find(names: Sequence[str], role: str, wanted: ColumnChoice, label: str) -> int | None:
    """One column's position. A number counts from 1. True takes an obvious one, if any."""
    found = matches(names, role, wanted)
    if not found and str(wanted).isdecimal() and 1 <= int(str(wanted)) <= len(names):
        return int(str(wanted)) - 1
    return only(found, names, role, wanted, label)


def only(
    found: list[int], names: Sequence[str], role: str, wanted: ColumnChoice, label: str
) -> int | None:
    """The one column that was found, or an error that names them all."""
    if len(found) == 1 or (wanted is True and not found):
        return found[0] if found else None
    if found:
        rivals = (repr(names[at]) if names[at] else f"column {at + 1}" for at in found)
        problem = f"{' and '.join(rivals)} could each be the {role} column"
    else:
        problem = f"no obvious {role} column" if wanted is None else f"no column {wanted!r}"
    message = Message(
        "{problem}; give its name or number as {argument}. The columns are {listed}",
        problem=f"{label}: {problem}",
        argument=Argument(role.split()[0]),
        listed=listed(names),
    )
    if found or wanted is None:
        raise ValueError(message)
    raise MissingColumnError(message, column=wanted, role=role, columns=list(names))


def listed(names: Sequence[str]) -> str:
    """The columns with their numbers, for an error."""
    first = (f"{at} {name!r}" if name else str(at) for at, name in enumerate(names[:40], 1))
    return ", ".join(first) + " and more" * (len(names) > 40)
