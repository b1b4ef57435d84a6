"""The figures and examples that a report shows. The template puts them into words."""

from collections import Counter
from datetime import date
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ease_native import Recommender
from ease_native.typing import Array

K = 10  # the length of the lists that are tested and counted
SAMPLE_POINTS = np.array([0.2, 0.4, 0.6, 0.8])  # the quantiles at which examples are taken
N_SHOWN = 5  # items for each example
N_COUNTED_USERS = 10_000  # whose lists are counted; a random sample stands for any more
BESTSELLING_SHARE = 0.01  # of the items

Id = int | str


class Shape(NamedTuple):
    n_rows: int
    n_users: int
    n_items: int
    median_items: float
    single_share: float  # of the users, who have one item
    period: tuple[date, date] | None


class Bestsellers(NamedTuple):
    n_items: int
    purchase_share: float  # each user counts once for an item
    place_share: float
    n_lists: int
    n_offered: int  # distinct items in those lists


class Suggestion(NamedTuple):
    item: Id
    reason: Id | None  # the history's item with the largest share of the score, if any is above 0
    is_trending: bool  # whether the largest share is instead the one that everyone gets


class Customer(NamedTuple):
    user: Id
    n_items: int
    items: list[Id]
    suggestions: list[Suggestion]


class Companion(NamedTuple):
    item: Id
    share_of_buyers: float
    share_of_all: float


class Product(NamedTuple):
    item: Id
    n_buyers: int
    companions: list[Companion]


class Facts:
    """Of a model and the table, with the columns "user" and "item", that it was fitted on."""

    def __init__(self, model: Recommender, table: pa.Table, seed: int) -> None:
        self._model, self._table, self._seed = model, table, seed
        self._pairs = table.group_by(["user", "item"]).aggregate([])
        counts = self._pairs.group_by("user").aggregate([([], "count_all")]).sort_by("user")
        self._users: Array = counts["user"].to_numpy()
        self._lengths: Array = counts["count_all"].to_numpy()
        self._by_sales = np.argsort(-model.popularity_, kind="stable")

    def shape(self) -> Shape:
        period = None
        if "time" in self._table.column_names and pa.types.is_temporal(self._table["time"].type):
            ends = pc.min_max(self._table["time"].cast(pa.date32())).as_py()
            period = ends["min"], ends["max"]
        return Shape(
            len(self._table),
            len(self._users),
            len(self._model.items_),
            float(np.median(self._lengths)),
            float(np.mean(self._lengths == 1)),
            period,
        )

    def bestsellers(self) -> Bestsellers:
        items, popularity = self._model.items_, self._model.popularity_
        best = self._by_sales[: max(1, round(BESTSELLING_SHARE * len(items)))]
        users = np.random.default_rng(self._seed).permutation(self._users)[:N_COUNTED_USERS]
        top = self._model.recommend(users, k=K)
        places = Counter(top.items[top.valid].tolist())
        return Bestsellers(
            len(best),
            float(popularity[best].sum() / popularity.sum()),
            sum(places[item] for item in items[best].tolist()) / max(1, places.total()),
            len(users),
            len(places),
        )

    def customers(self) -> list[Customer]:
        """Users from light to heavy, chosen without a look at what they are offered."""
        shuffled = np.random.default_rng(self._seed).permutation(len(self._users))
        by_length = shuffled[np.argsort(self._lengths[shuffled], kind="stable")]
        # A single purchase makes a poor example, so such users are shown only if all are so.
        by_length = by_length[self._lengths[by_length] >= min(2, self._lengths.max())]
        chosen = by_length[np.unique((SAMPLE_POINTS * len(by_length)).astype(int))]
        return [self._customer(user) for user in self._users[chosen].tolist()]

    def _customer(self, user: Id) -> Customer:
        history: dict[Any, float] = self._model.history(user)
        top, suggestions = self._model.recommend([user], k=N_SHOWN), []
        for item in top.items[top.valid].tolist():
            shares: dict[Any, float] = self._model.explain(history, item)
            reason, share = next(iter(shares.items()), (None, 0))
            is_trending = reason is None and share > 0
            suggestions.append(Suggestion(item, reason if share > 0 else None, is_trending))
        # The items that are given as reasons come first.
        reasons = [
            reason for _, reason, _ in suggestions if reason is not None and reason in history
        ]
        shown = list(dict.fromkeys([*reasons, *history]))[:N_SHOWN]
        return Customer(user, len(history), shown, suggestions)

    def products(self) -> list[Product]:
        """Items from a bestseller to a slow one, at even steps of all the purchases."""
        sold = np.cumsum(self._model.popularity_[self._by_sales])
        ranks = np.unique(np.searchsorted(sold, sold[-1] * SAMPLE_POINTS))
        return [self._product(item) for item in self._model.items_[self._by_sales[ranks]].tolist()]

    def _product(self, item: Id) -> Product:
        buyers, top = self._buyers(item), self._model.similar_items([item], k=N_SHOWN)
        companions = []
        for other in top.items[top.scores > 0].tolist():
            theirs = self._buyers(other)
            both = len(pc.filter(buyers, pc.is_in(buyers, theirs)))
            companions.append(Companion(other, both / len(buyers), len(theirs) / len(self._users)))
        return Product(item, len(buyers), companions)

    def _buyers(self, item: Id) -> pa.ChunkedArray:
        items = self._pairs["item"]
        return self._pairs["user"].filter(pc.equal(items, pa.scalar(item, items.type)))
