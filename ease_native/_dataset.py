"""What a model learns from: histories with their ids, and any times and item features."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from ease_native import _features, _interactions, _strays, _times
from ease_native._ids import Labels
from ease_native._lazy import lazy
from ease_native._log import Log, Recency
from ease_native._ranking import TieOrder
from ease_native._rows import Array, Rows
from ease_native._tables import Columns


@dataclass(frozen=True, kw_only=True)
class Dataset:
    items: Labels
    popularity: Array  # users per item
    users: Labels | None = None
    histories: Rows | None = None
    columns: Columns = field(default_factory=Columns)
    log: Log | None = None  # only with times
    recency: Recency | None = None  # that the histories have been decayed by
    recent_popularity: Array | None = None  # with `recency`: each user counts as their pair decays
    tags: Rows | None = None
    numbered: bool = False  # it came as a matrix
    retired: Array | None = None  # a matrix's forgotten items, which stay as empty columns

    @lazy
    def order(self) -> TieOrder:
        """What a user without a history gets: the items that are most popular now."""
        recent = self.recent_popularity if self.recency else None
        order = TieOrder.by_popularity(self.popularity if recent is None else recent)
        return order if self.retired is None else order.restricted(None, self.retired)

    def decayed(self, half_life: Any) -> Self:
        """The same with a half-life, if there is one. The histories have none so far."""
        if half_life is None:
            return self
        log, rows = self.log, self.histories
        if log is None or log.times is None or rows is None:
            raise ValueError("half_life needs the interactions' times; pass time= to fit")
        if not len(log.times):
            return self
        recency = Recency(
            _times.duration(half_life, log.dated, "half_life"), float(log.times.max()), log.dated
        )
        _strays.require_none(log, recency.half_life)
        if 2 * np.count_nonzero(log.times < recency.now - 1e4 * recency.half_life) > len(log.times):
            raise ValueError(
                f"half_life is {recency.half_life:g}, but most interactions are over 10,000 times "
                f"as old. It counts {'days' if log.dated else 'in the unit of the times'}."
            )
        decayed = log.decayed(rows, recency)
        recent = np.bincount(rows.indices, decayed.numbers() / rows.numbers(), len(self.items))
        return replace(self, histories=decayed, recency=recency, recent_popularity=recent)

    def on_items(self, items: Labels) -> Self:
        """The same data over more items, or without some unused ones, in the same order."""
        if len(items) == len(self.items):
            return self
        places, n = items.find(self.items.ids, "the data"), len(items)
        popularity = np.zeros(n, self.popularity.dtype)
        popularity[places[places >= 0]] = self.popularity[places >= 0]
        log = self.log
        return replace(
            self,
            items=items,
            popularity=popularity,
            histories=self.histories and self.histories.renumbered(places, n),
            tags=self.tags and self.tags.renumbered(places, n),
            log=log and log._replace(items=places[log.items], shape=(log.shape[0], n)),
        )


def read(X: Any, columns: Columns, item_features: Any = None, name: str = "X") -> Dataset:
    """From the arguments of `fit`."""
    source = _interactions.read(X, columns, name)
    rows = source.rows
    data = Dataset(
        items=source.items,
        popularity=rows.column_counts(),
        users=source.users,
        histories=rows,
        columns=Columns() if source.kept is None else columns,
        log=None if columns.time is None else source.log,
        numbered=source.kept is None,
    )
    return data if item_features is None else with_features(data, item_features)


def with_features(data: Dataset, item_features: Any) -> Dataset:
    """Items that only the features name join a table's items."""
    tags, tagged = _features.read(item_features, data.columns.item)
    if tagged is None:
        if not data.numbered:
            raise TypeError(
                "item_features is a matrix, which has no item ids to match the table's; pass a "
                f"table with the column {data.columns.item!r}, or a dict of each item's tags"
            )
        if tags.n_columns != len(data.items):
            raise ValueError(
                f"item_features needs a row for each of the {len(data.items):,} items, but has "
                f"shape {(tags.n_columns, tags.n_rows)}"
            )
        return replace(data, tags=tags)
    if not data.numbered:
        data = data.on_items(data.items.union(tagged, "item_features"))
    places = data.items.require(tagged.ids.tolist(), "item_features")
    return replace(data, tags=tags.renumbered(places, len(data.items)))
