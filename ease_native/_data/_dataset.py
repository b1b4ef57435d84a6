"""What a model learns from: histories with their ids, and any times and item features."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from ease_native._data import _features, _interactions
from ease_native._data._csr import Rows
from ease_native._data._events import Events, Recency
from ease_native._data._ids import Labels
from ease_native._data._tables import Columns
from ease_native._data._tie_order import TieOrder
from ease_native._data._trend import Trend, Trends, checked_half_life
from ease_native._errors import Message
from ease_native._runtime._lazy import lazy
from ease_native.typing import Array


@dataclass(frozen=True, kw_only=True)
class Dataset:
    """The items and their popularity, with as much of the users' data as is known."""

    items: Labels
    popularity: Array  # The number of users of each item.
    users: Labels | None = None
    histories: Rows | None = None
    columns: Columns = field(default_factory=Columns)
    decay: float | None = None  # For sequences: how much an item counts relative to the next.
    events: Events | None = None  # They are kept only with times, or for sequences.
    recency: Recency | None = None  # How the histories have been decayed, if they have.
    recent_popularity: Array | None = None  # The popularity, decayed like the histories.
    trend: Trend | None = None  # what recent interactions do to the scores
    tags: Rows | None = None
    numbered: bool = False  # Whether it came as a matrix, so that its ids are positions.
    retired: Array | None = None  # A matrix's forgotten items, which stay as empty columns.

    @lazy
    def order(self) -> TieOrder:
        """The items from the most popular now to the least, as a user without a history gets."""
        recent = self.recent_popularity if self.recency else None
        order = TieOrder.by_popularity(self.popularity if recent is None else recent)
        if self.trend is not None:
            items = np.lexsort((-self.popularity, -self.trend.buyers))
            order = TieOrder.of(items, len(items), self.trend.buyers)
        return order if self.retired is None else order.restricted(None, self.retired)

    def decayed(self, half_life: Any) -> Self:
        """This data, which has not been decayed yet, with its values decayed by a half-life."""
        if half_life is None:
            return self
        events, rows = self.events, self.histories
        if events is None or events.times is None or rows is None:
            raise ValueError(
                Message("half_life needs the interactions' times; pass {time=} to fit")
            )
        if not len(events.times):
            return self
        length = checked_half_life(events, half_life, "half_life")
        recency = Recency(length, float(events.times.max()), events.dated)
        decayed = events.decayed(rows, recency)
        recent = np.bincount(rows.indices, decayed.numbers() / rows.numbers(), len(self.items))
        return replace(self, histories=decayed, recency=recency, recent_popularity=recent)

    def with_trend(self, parameters: Mapping[str, Any]) -> Self:
        """The same with the trend that the parameters ask for, in place of any former one."""
        return replace(self, trend=Trends(self.events).of(parameters))

    def on_items(self, items: Labels) -> Self:
        """The same data over other items, which add some or drop unused ones but keep the order."""
        if len(items) == len(self.items):
            return self
        places, n = items.find(self.items.ids, "the data"), len(items)
        popularity = np.zeros(n, self.popularity.dtype)
        popularity[places[places >= 0]] = self.popularity[places >= 0]
        events = self.events
        return replace(
            self,
            items=items,
            popularity=popularity,
            histories=self.histories and self.histories.renumbered(places, n),
            tags=self.tags and self.tags.renumbered(places, n),
            events=events
            and events._replace(items=places[events.items], shape=(events.shape[0], n)),
        )


def read(X: Any, columns: Columns, item_features: Any = None, name: str = "X") -> Dataset:
    """Read the arguments of `fit`."""
    source = _interactions.read(X, columns, name)
    rows = source.rows
    data = Dataset(
        items=source.items,
        popularity=rows.column_counts(),
        users=source.users,
        histories=rows,
        columns=Columns() if source.kept is None else columns,
        events=None if columns.time is None else source.events,
        numbered=source.kept is None,
    )
    return data if item_features is None else with_features(data, item_features)


def with_features(data: Dataset, item_features: Any) -> Dataset:
    """Add the items' tags. Items that only the features name are added to a table's items."""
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
