"""A test set that has been matched to the training data, ready to mark any number of rankings."""

from itertools import chain
from typing import Any

import numpy as np

from ease_native import _interactions, _ranking, _request, _tables
from ease_native._dataset import Dataset
from ease_native._errors import warn
from ease_native._ids import Labels, as_list
from ease_native._log import reordered
from ease_native._ranking import TieOrder
from ease_native._rows import Array, Rows
from ease_native._weights import Weights
from ease_native.evaluation._metrics import Marks

OPTIONS = ("exclude_seen", "allow", "deny", "candidates", "exclude", "boost", "unknown_users")


def _read_test(test: Any, data: Dataset) -> tuple[Rows, Array | None, Labels]:
    """The relevant pairs; their users' ids, if any; and the training items with any new ones."""
    users, items = None, data.items
    if _tables.is_table(test):
        columns = _interactions.as_named(test, data.columns._replace(time=None))
        if columns.value not in _tables.column_names(test):
            columns = columns._replace(value=None)
        source = _interactions.from_table(test, columns, "test")
        users, items = source.users.ids, items.union(source.items, "test")
        rows = reordered(source.rows, items.find(source.items.ids, "test"), len(items))
    else:
        if not _interactions.is_matrix(test):
            test = _interactions.as_lists(test, "test")
            ids = chain.from_iterable(as_list(row, "each element of test") for row in test)
            items = items.union(Labels.given(set(ids), "test"), "test")
        rows = _interactions.per_user(test, items, data.columns, "test")[0]
    # A return or a dislike is nothing to find.
    rows = rows.positive()
    if not len(rows.indices):
        raise ValueError("test has no interactions with a value above 0, so nothing can be found")
    return rows._replace(values=None), users, items


class Exam:
    """Only the users who have test items sit it. All arrays have a row for each of them."""

    def __init__(
        self, data: Dataset, test: Any, histories: Any, options: dict[str, Any], n_threads: int
    ) -> None:
        for name in options.keys() - OPTIONS:
            raise TypeError(f"there is no option {name!r}; recommend has {', '.join(OPTIONS)}")
        self.data, self.given, self.n_threads = data, _tables.collected(histories), n_threads
        relevant, self.user_ids, self.items = _read_test(test, data)
        self.n_rows, self.options = relevant.n_rows, options
        for name in ("histories", "candidates", "exclude"):
            if (given := options.get(name, histories if name == "histories" else None)) is not None:
                self.require_ids(_tables.is_table(given), name)
        self.sitting = relevant.filled()
        self.relevant = relevant.take(self.sitting)
        self.places = np.append(self.items.find(data.items.ids, "test"), np.int32(-1))
        self.catalogue = np.zeros(len(self.items), bool)
        self.catalogue[self.places[:-1]] = True

        self.exclude_seen = options.get("exclude_seen", True)
        self.order = _request.tie_order(data, options.get("allow"), options.get("deny"))
        self.candidates, self.excluded = (
            self._filter(options.get(name), name) for name in ("candidates", "exclude")
        )
        boost = options.get("boost")
        self.boost = None if boost is None else _request.multipliers(data, boost)
        self._origin = self._find_users(options.get("unknown_users", "popular"))
        self.histories = self.histories_in(data)
        if histories is None and not len(self.histories.indices):
            warn("no user of test has training data; for users who were held out, pass histories=")

    def require_ids(self, has_ids: bool, name: str) -> None:
        if self.user_ids is not None and not has_ids:
            raise TypeError(
                f"test is a table, whose users have no order, so {name} must name theirs"
            )

    def _filter(self, given: Any, name: str) -> Rows | None:
        if given is None:
            return None
        rows = _request.per_user_filter(self.data, given, name, self.user_ids, self.n_rows)
        return rows.take(self.sitting)

    def _find_users(self, unknown_users: str) -> Array | None:
        """Where the users are in the training data, unless their histories were given."""
        if self.given is not None:
            return None
        if self.user_ids is not None:
            ids = self.user_ids[self.sitting]
            return _request.histories(self.data, ids, None, unknown_users)[0].origin
        n_users = _request.histories(self.data, None, None, unknown_users)[0].n_rows
        if self.n_rows != n_users:
            raise ValueError(
                f"test needs a row for each of the {n_users:,} training users, but has "
                f"{self.n_rows:,}; for other users, pass histories="
            )
        return self.sitting

    def of_users(self, rows: Rows, named: Labels | None = None) -> Rows:
        """Pick from rows of all the training users, or of all the given histories."""
        if self._origin is not None:
            return rows.take(self._origin, self._origin)
        rows = _request.matched(rows, named, "histories", self.user_ids, self.n_rows)
        return rows.take(self.sitting)

    def histories_in(self, data: Dataset) -> Rows:
        """`data` is the exam's, perhaps with another half-life."""
        if self.given is not None:
            return self.of_users(*_request.given(data, self.given, "histories"))
        assert data.histories is not None
        return self.of_users(data.histories)

    def rank(
        self,
        weights: Weights,
        histories: Rows,
        k: int,
        order: TieOrder | None = None,
        repeats: bool = False,
    ) -> Marks:
        """Under the exam's options. Only a baseline has its own order, and it takes no boost."""
        positions, _ = _ranking.rank(
            weights,
            histories,
            min(k, weights.n_items),
            order or self.order,
            self.n_threads,
            self.exclude_seen and not repeats,
            self.candidates,
            self.excluded,
            self.boost if order is None else None,
        )
        return self.mark(self.places[positions])

    def admits(self, users: Array, items: Array) -> Array:
        """Whether the filters let each user have that one of `self.items`."""
        allowed = ~self.catalogue & (self.options.get("allow") is None)
        allowed[self.places[self.order.items]] = True
        admitted, own = allowed[items], self.data.items.find(self.items.ids, "test")[items]
        for rows in (self.histories if self.exclude_seen else None, self.excluded):
            admitted &= rows is None or rows.find(users, own) < 0
        return np.asarray(
            admitted & (self.candidates is None or self.candidates.find(users, own) >= 0)
        )

    def mark(self, ranked: Array) -> Marks:
        return Marks.of(ranked, self.relevant, self.catalogue)
