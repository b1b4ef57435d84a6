"""Item features, as rows of tags x items."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ease_native._data import _interactions, _tables
from ease_native._data._csr import Rows
from ease_native._data._events import Events
from ease_native._data._ids import Labels, as_list
from ease_native._errors import MissingColumnError

NAME = "item_features"


def read(features: Any, item: Any) -> tuple[Rows, Labels | None]:
    """Read features as a row for each tag, and the ids of the columns, which a matrix lacks.

    `item` is the name of a table's column of ids.
    """
    if _tables.is_table(features):
        return _from_table(features, item)
    if isinstance(features, Mapping):
        return _from_mapping(features)
    return _interactions.from_matrix(features, NAME).transpose(), None


def _from_mapping(features: Mapping[Any, Any]) -> tuple[Rows, Labels]:
    items, positions = Labels.sort(Labels.given(list(features), NAME).ids, NAME)
    lists = [
        [t] if isinstance(t, str) or not isinstance(t, Iterable) else as_list(t, "an item's tags")
        for t in features.values()
    ]
    numbers: dict[Any, int] = {}
    tags = [numbers.setdefault(tag, len(numbers)) for own in lists for tag in own]
    owners = np.repeat(positions, [len(own) for own in lists])
    events = Events(np.array(tags, np.int32), owners, (len(numbers), len(items)))
    present = np.array([_is_tag(tag) for tag in numbers], bool)
    return events.where(present[events.users]).rows(NAME), items


def _is_tag(value: Any) -> bool:
    """Whether this is a real tag, and not None, NaN, blank text or pandas' NA."""
    # NA == NA is NA, which cannot be turned into a bool, so its text is compared.
    return value is not None and str(value == value) == "True" and not _tables.is_blank(value)


def _from_table(table: Any, item: Any) -> tuple[Rows, Labels]:
    """Read a table in which each value of each column but `item` is a tag."""
    names = _tables.column_names(table)
    if names.count(item) != 1 or len(names) < 2 or len(set(names)) < len(names):
        raise MissingColumnError(
            f"{NAME} needs the column {item!r} and others of tags, each once, but has {names[:20]}",
            column=item,
            role="item",
            columns=names,
        )
    ids, *others = _tables.columns_of(table, [item, *(name for name in names if name != item)])
    items, positions = _interactions.encode(ids)
    parts = []
    for series in others:
        if series.dtype.is_nested() or isinstance(
            next(iter(series.drop_nulls()), None), list | np.ndarray
        ):
            raise TypeError(f"the column {series.name!r} of {NAME} holds lists; explode it first")
        codes, distinct = _tables.factorize(series)
        missing = np.array([*(not _is_tag(tag) for tag in distinct.tolist()), True])
        if distinct.dtype.kind == "f" and (distinct[~missing[:-1]] % 1).any():
            raise TypeError(
                f"the column {series.name!r} of {NAME} holds fractions, but its values are taken "
                "as tags; put them in bins, or pass a matrix"
            )
        events = Events(codes, positions, (len(distinct), len(items)))
        parts.append(events.where(~missing[codes] & (positions >= 0)).rows(NAME))
    return Rows.stack(parts), items
