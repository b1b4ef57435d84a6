"""A test set that has been matched to the training data, ready to score any number of rankings."""

import copy
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import chain
from typing import Any, Self

import numpy as np

from ease_native import Message, _toolkit
from ease_native._toolkit import (
    Columns,
    Dataset,
    Events,
    Labels,
    Rows,
    Rules,
    TieOrder,
    Trend,
    Weights,
)
from ease_native.evaluation._metrics import Hits
from ease_native.typing import (
    Array,
)


def refuse_unknown(options: Iterable[str], known: Collection[str]) -> None:
    """Raise TypeError for a misspelt keyword, as Python would for a parameter of its own."""
    if unknown := sorted(set(options) - set(known)):
        raise TypeError(f"there is no option {unknown[0]!r}; there are {', '.join(known)}")


def _columns_of(table: Any, data: Dataset) -> Columns:
    """The columns of the fit, less a column of values or times that this table lacks."""
    columns, names = _toolkit.as_named(table, data.columns), _toolkit.column_names(table)
    absent = [role for role in ("value", "time") if getattr(columns, role) not in names]
    return columns._replace(**dict.fromkeys(absent))


def _read_test(test: Any, data: Dataset) -> tuple[Rows, Array | None, Labels]:
    """The relevant pairs; their users' ids, if any; and the training items with any new ones."""
    users, items = None, data.items
    if _toolkit.is_table(test):
        source = _toolkit.from_table(test, _columns_of(test, data)._replace(time=None), "test")
        users, items = source.users.ids, items.union(source.items, "test")
        rows = _toolkit.reordered(source.rows, items.find(source.items.ids, "test"), len(items))
    else:
        if not _toolkit.is_matrix(test):
            test, name = _toolkit.as_lists(test, "test"), "each element of test"
            ids = chain.from_iterable(
                _toolkit.as_list(_toolkit.id_list(row, items, name, data.columns.item), name)
                for row in test
            )
            items = items.union(Labels.given(set(ids), "test"), "test")
        rows = _toolkit.per_user(test, items, data.columns, "test")[0]
    # A return or a dislike is nothing to find.
    rows = rows.positive()
    if not len(rows.indices):
        raise ValueError("test has no interactions with a value above 0, so nothing can be found")
    return rows._replace(values=None), users, items


class TestSet:
    """The pairs to find, and the rules under which every ranker must find them.

    Only the users who have test items are evaluated, and all arrays have a row for each of them.
    """

    __test__ = False  # pytest would take the name for a class of tests

    def __init__(
        self, data: Dataset, test: Any, histories: Any, options: Mapping[str, Any], n_threads: int
    ) -> None:
        self.test = _toolkit.collected(test)
        self.data, self.given, self.n_threads = data, _toolkit.collected(histories), n_threads
        relevant, self.user_ids, self.items = _read_test(self.test, data)
        self.n_rows, self.options = relevant.n_rows, options
        for name in ("histories", "candidates", "exclude"):
            if (given := options.get(name, histories if name == "histories" else None)) is not None:
                self.require_ids(_toolkit.is_table(given), name)
        self.evaluated_users = relevant.filled()
        self.relevant = relevant.take(self.evaluated_users)
        # `items` has the training items and any that only the test has. These map between the two.
        self.positions = data.items.find(self.items.ids, "test")
        self.places = np.append(self.items.find(data.items.ids, "test"), np.int32(-1))
        self.catalogue = np.zeros(len(self.items), bool)
        self.catalogue[self.places[:-1]] = True

        self.exclude_seen = options.get("exclude_seen") is None or bool(options["exclude_seen"])
        self.order = self.order_in(data)
        self.candidates, self.excluded = (
            self._filter(options.get(name), name) for name in ("candidates", "exclude")
        )
        boost = options.get("boost")
        self.boost = None if boost is None else _toolkit.multipliers(data, boost)
        self.rules, self.rules_with_new_items = self._read_rules()
        self._origin = self._find_users(options.get("unknown_users", "popular"))
        self.histories = self.histories_in(data)
        if histories is None and not len(self.histories.indices):
            remedy = "for users who were held out, pass {histories=}"
            _toolkit.warn(Message("no user of test has training data; " + remedy))

    def with_repeats(self) -> Self:
        """The same pairs and filters, but that a ranker may offer what a user already has."""
        other = copy.copy(self)
        other.exclude_seen = False
        return other

    def sample(self, n_users: int, seed: int) -> Self:
        """The same test for at most this many of its users, chosen at random."""
        if self.relevant.n_rows <= n_users:
            return self
        chosen = np.random.default_rng(seed).choice(self.relevant.n_rows, n_users, replace=False)
        chosen, other = np.sort(chosen).astype(np.int32), copy.copy(self)
        other.evaluated_users = self.evaluated_users[chosen]
        other.relevant = self.relevant.take(chosen)
        other.candidates = self.candidates and self.candidates.take(chosen)
        other.excluded = self.excluded and self.excluded.take(chosen)
        other._origin = None if self._origin is None else self._origin[chosen]
        other.histories = self.histories.take(chosen, other._origin)
        return other

    def columns_of(self, table: Any) -> Columns:
        return _columns_of(table, self.data)

    def has_times(self) -> bool:
        """Whether the fit was given times, and the test has their column too."""
        return _toolkit.is_table(self.test) and self.columns_of(self.test).time is not None

    def require_ids(self, has_ids: bool, name: str) -> None:
        if self.user_ids is not None and not has_ids:
            raise TypeError(
                f"test is a table, whose users have no order, so {name} must name theirs"
            )

    def _filter(self, given: Any, name: str) -> Rows | None:
        if given is None:
            return None
        rows = _toolkit.per_user_filter(self.data, given, name, self.user_ids, self.n_rows)
        return rows.take(self.evaluated_users)

    def _read_rules(self) -> tuple[Rules | None, Rules | None]:
        """The cap and the reserved places among the training items, and among `self.items`.

        Rankings from elsewhere may hold items that only the test has, and the rules cover those.
        """
        groups, limit = self.options.get("groups"), self.options.get("max_per_group")
        reserve: Any = self.options.get("reserve")
        if isinstance(reserve, tuple | list) and reserve and isinstance(reserve[0], Iterator):
            reserve = list(reserve[0]), *reserve[1:]  # It is read twice.
        rules = Rules.read(self.data.items, groups, limit, reserve)
        if rules and rules.groups is not None and not hasattr(groups, "items"):
            numbers = np.append(rules.groups, np.int32(-1))[self.positions]
            groups = np.where(numbers >= 0, numbers, np.nan)
        return rules, Rules.read(self.items, groups, limit, reserve)

    def _find_users(self, unknown_users: str) -> Array | None:
        """Where the users are in the training data, unless their histories were given."""
        if self.given is not None:
            return None
        if self.user_ids is not None:
            ids = self.user_ids[self.evaluated_users]
            return _toolkit.histories(self.data, ids, None, unknown_users)[0].origin
        n_users = _toolkit.histories(self.data, None, None, unknown_users)[0].n_rows
        if self.n_rows != n_users:
            text = "test needs a row for each of the {n_users:,} training users, but has {n_rows:,}"
            text += "; for other users, pass {histories=}"
            raise ValueError(Message(text, n_users=n_users, n_rows=self.n_rows))
        return self.evaluated_users

    def of_users(self, rows: Rows, named: Labels | None = None) -> Rows:
        """Pick from rows of all the training users, or of all the given histories."""
        if self._origin is not None:
            return rows.take(self._origin, self._origin)
        rows = _toolkit.matched(rows, named, "histories", self.user_ids, self.n_rows)
        return rows.take(self.evaluated_users)

    def histories_in(self, data: Dataset) -> Rows:
        """`data` is the test set's, perhaps with another half-life."""
        if self.given is not None:
            return self.of_users(*_toolkit.given(data, self.given, "histories"))
        assert data.histories is not None
        return self.of_users(data.histories)

    def order_in(self, data: Dataset) -> TieOrder:
        """The allowed items, as a model of `data` would settle their equal scores."""
        return _toolkit.tie_order(data, self.options.get("allow"), self.options.get("deny"))

    def training_users(self) -> Array | None:
        """Each user's row in the training data, or -1. It is None if nothing says who they are."""
        data = self.data
        if self._origin is not None or data.users is None or data.histories is None:
            return self._origin
        if self.user_ids is not None:
            # Histories may come with ids of their own, such as text beside the model's numbers.
            named = Labels.given(self.user_ids[self.evaluated_users], "test")
            return data.users.find(named.ids, "test") if named.kind is data.users.kind else None
        if self.n_rows == len(data.users):
            # The parts of a split matrix keep their rows. Then a row that was trained on at all
            # holds the history that is given for it, or else the test itself.
            trained, given = data.histories.take(self.evaluated_users), self.histories
            users = given.entry_rows()
            missing = trained.find(users, given.indices) < 0
            if not np.diff(trained.indptr)[users[missing]].any() or self.pairs_in(trained).all():
                return self.evaluated_users
        return None

    def given_events(self) -> tuple[Rows, Events | None, Array]:
        """The given histories without any decay, their events if timed, and each user's row."""
        if not _toolkit.is_table(self.given):
            return self.histories, None, np.arange(self.relevant.n_rows, dtype=np.int32)
        columns = self.columns_of(self.given)
        source = _toolkit.from_table(self.given, columns, "histories", self.data.items)
        ids = self.evaluated_users if self.user_ids is None else self.user_ids[self.evaluated_users]
        events = None if columns.time is None else source.events
        return source.rows, events, source.users.find(ids, "histories")

    def pairs_in(self, rows: Rows) -> Array:
        """A mask of the test pairs that `rows` has. Its columns are the training items."""
        return rows.find(self.relevant.entry_rows(), self.positions[self.relevant.indices]) >= 0

    def cold_pairs(self) -> Array:
        """A mask of the test pairs whose item has no training user."""
        is_cold = np.append(self.data.popularity <= 0, True)
        return np.asarray(is_cold[self.positions[self.relevant.indices]])

    def rank(
        self,
        weights: Weights,
        histories: Rows,
        k: int,
        order: TieOrder,
        trend: Trend | None = None,
        boosted: bool = False,
    ) -> Hits:
        """Rank under the test set's rules. `boosted` says that the boosts are already applied."""
        positions, _ = (_toolkit.rank if self.rules is None else self.rules.rank)(
            weights,
            histories,
            min(k, weights.n_items),
            order,
            self.n_threads,
            self.exclude_seen,
            self.candidates,
            self.excluded,
            boost=None if boosted else self.boost,
            trend=trend,
        )
        return self.hits(self.places[positions])

    def admits(self, users: Array, items: Array) -> Array:
        """Whether the filters let each user have that one of `self.items`."""
        allowed = ~self.catalogue & (self.options.get("allow") is None)
        allowed[self.places[self.order.items]] = True
        admitted, own = allowed[items], self.positions[items]
        for rows in (self.histories if self.exclude_seen else None, self.excluded):
            admitted &= rows is None or rows.find(users, own) < 0
        return np.asarray(
            admitted & (self.candidates is None or self.candidates.find(users, own) >= 0)
        )

    def hits(self, ranked: Array) -> Hits:
        hits, rules = Hits.of(ranked, self.relevant, self.catalogue), self.rules_with_new_items
        return hits if rules is None else hits._replace(promised=rules.promised_in(ranked))
