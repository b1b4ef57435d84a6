"""Matches ids as people type them, or as other files spell them, with a model's own."""

import re
import warnings
from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any
from unicodedata import normalize
from uuid import UUID

if TYPE_CHECKING:
    import pyarrow as pa

_WHOLE = re.compile(r"(-?(?:0|[1-9]\d*))(?:\.0+)?")


class Ids:
    """The ids of a model's users or of its items. `known` is None if it keeps no users."""

    def __init__(self, known: Any) -> None:
        if known is not None and len(known) and isinstance(known[0], UUID):
            known = known.astype(str).astype(object)  # a model takes a UUID's text as well
        self.known = known
        self.is_text = known is None or known.dtype == object

    @cached_property
    def _set(self) -> set[Any]:
        return set(() if self.known is None else self.known.tolist())

    @property
    def arrow_type(self) -> Any:
        import pyarrow as pa

        return pa.large_string() if self.is_text else pa.from_numpy_dtype(self.known.dtype)

    def one(self, typed: Any) -> Any:
        """The model's spelling if it has one. A text that cannot be a number stays a text."""
        if type(typed) is str and self.is_text and typed in self._set:
            return typed
        text = str(typed).strip()
        whole = _WHOLE.fullmatch(text)
        if not self.is_text:
            limits = range(-(2**63), 2**63) if self.known.dtype.kind == "i" else range(2**64)
            return int(whole[1]) if whole and int(whole[1]) in limits else text
        # 17850.0 is how exports write 17850, and '=x is how a CSV file of results writes =x.
        others = [whole[1], f"{whole[1]}.0"] if whole else [re.sub(r"^'(?=[-=+@])", "", text)]
        # An accent may be part of its letter, or follow it as macOS writes it.
        others += [normalize("NFC", text), normalize("NFD", text)]
        return next((spelling for spelling in (text, *others) if spelling in self._set), text)

    def separate(self, typed: list[Any]) -> tuple[list[Any], list[Any]]:
        """The known ids in the model's spelling, with order and repeats kept; and the others."""
        if self._set.issuperset(typed):
            return typed, []
        ids = [i if i in self._set else self.one(i) for i in typed]
        unknown = [given for given, i in zip(typed, ids, strict=True) if i not in self._set]
        return [i for i in ids if i in self._set], unknown

    def named(self, typed: Iterable[Any], what: str) -> list[Any]:
        """Ids that are asked about by name. One that cannot be the model's is simply unknown."""
        ids = list(map(self.one, typed))
        if not self.is_text and (texts := [i for i in ids if isinstance(i, str)]):
            raise ValueError(
                f"the model does not know the {what} {texts[0]!r}: its ids are numbers"
            )
        return ids

    def many(self, typed: Iterable[Any], what: str) -> list[Any]:
        """Return the ids that the model knows, with any repeats, and warn of the others."""
        given = list(map(self.one, typed))
        ids = dict.fromkeys(given)
        if unknown := [i for i in ids if i not in self._set]:
            warnings.warn(
                f"The model does not know {len(unknown):,} of the {len(ids):,} {what}, such as "
                f"{unknown[0]!r}",
                stacklevel=1,
            )
        return [i for i in given if i in self._set]

    def column(self, table: "pa.Table", name: str, strict: bool = False) -> "pa.Table":
        """Respell a column's ids. Text among numbers is an error if `strict`, or else dropped."""
        import pyarrow as pa
        import pyarrow.compute as pc

        distinct = pc.unique(table[name])
        ids = list(map(self.one, distinct.to_pylist()))
        if not strict and ids and not any(i in self._set for i in ids):
            warnings.warn(f"None of that file's {name}s is known, such as {ids[0]!r}", stacklevel=1)
        if not self.is_text:
            if strict and (texts := [i for i in ids if isinstance(i, str)]):
                raise ValueError(f"the model's {name} ids are 64-bit integers, unlike {texts[0]!r}")
            ids = [None if isinstance(i, str) else i for i in ids]
        respelled = pa.array(ids, self.arrow_type).take(pc.index_in(table[name], distinct))
        table = table.set_column(table.column_names.index(name), name, respelled)
        return table.filter(respelled.is_valid()) if respelled.null_count else table
