"""Interactions one by one, in any order and with their repeats, and how they become rows."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ease_native import _native
from ease_native._data._csr import Rows
from ease_native.typing import Array

# A value halves at most this often, so that it and its square stay ordinary float32 numbers.
MAX_HALVINGS = 50


class Recency(NamedTuple):
    """How values decay with their age."""

    half_life: float
    now: float  # The latest time in the training data.
    dated: bool


class Provenance(NamedTuple):
    """Where events were read from, so that an error can name the row of one."""

    name: str  # The name of the argument.
    is_table: bool
    kept: Array | None = None  # Which of the table's rows became events, or None if all did.
    n_earlier: int = 0  # How many events at the start are those that the model already had.


class Events(NamedTuple):
    """Interactions as parallel arrays, with one element for each."""

    users: Array  # int32 positions
    items: Array
    shape: tuple[int, int]
    values: Array | None = None
    times: Array | None = None  # Days since 1970 if `dated`, and otherwise the numbers as given.
    dated: bool = False
    origin: Provenance | None = None  # None unless the events have just been read.

    @classmethod
    def of(cls, rows: Rows) -> "Events":
        """One event for each entry of the rows."""
        return cls(rows.entry_rows(), rows.indices, (rows.n_rows, rows.n_columns), rows.values)

    @classmethod
    def joined(cls, parts: Sequence["Events"], shape: tuple[int, int]) -> "Events":
        """The events of all the parts. Either all have values or none has, and so with times."""

        def join(field: str) -> Any:
            arrays = [getattr(part, field) for part in parts]
            return None if arrays[0] is None else np.concatenate(arrays)

        return cls(
            join("users"), join("items"), shape, join("values"), join("times"), parts[0].dated
        )

    def where(self, kept: Array) -> "Events":
        """The events at which `kept` is true."""
        fields = (f[kept] if isinstance(f, np.ndarray) else f for f in self)
        return Events._make(fields)._replace(origin=None)

    def rows(self, name: str, rounding: float = 1e-14) -> Rows:
        """The matrix of users x items. Repeats are summed, or count once if there are no values.

        A sum that is below `rounding` times the size of its terms becomes zero.
        """
        users, items = (np.require(part, np.int32, ("C", "A")) for part in (self.users, self.items))

        def compress(values: Array | None) -> Rows:
            """One row of all the events, with their users as its columns, is turned around."""
            events = Rows(np.array([0, len(users)], np.int64), users, values, self.shape[0])
            return Rows(*_native.kernels.transpose(events, items, 1), self.shape[1]).tidied()

        if self.values is None:
            return compress(None)
        values = np.require(self.values, np.float64, ("C", "A"))
        rows = compress(values)
        sums = rows.numbers()
        if len(sums) < len(values) and values.min() < 0:
            # 0.1 + 0.2 - 0.3 is a purchase returned in full, whatever the rounding leaves.
            sums[np.abs(sums) < rounding * compress(np.abs(values)).numbers()] = 0
        return with_values(rows._replace(values=None), sums, name)

    def require_like(self, dated: bool, name: str) -> None:
        """Raise a TypeError unless these times are of the model's kind, dates or numbers."""
        if len(self.users) and self.dated != dated:
            kind = "dates" if dated else "numbers"
            raise TypeError(f"the times of {name} must be {kind}, as the model's were")

    def latest(self, rows: Rows) -> Array:
        """The time of the latest event of each entry of `rows`."""
        assert self.times is not None
        latest = np.full(len(rows.indices) + 1, -np.inf)
        np.maximum.at(latest, rows.find(self.users, self.items), self.times)
        return latest[:-1]

    def decayed(self, rows: Rows, recency: Recency) -> Rows:
        """Halve each value of `rows` for each half-life of its age.

        The age counts back from `recency.now`, or from the user's latest event if that is later.
        """
        latest, users = self.latest(rows), rows.entry_rows()
        now = np.full(rows.n_rows, recency.now)
        np.maximum.at(now, users, latest)
        shares = np.exp2(np.maximum((latest - now[users]) / recency.half_life, -MAX_HALVINGS))
        return rows._replace(values=shares if rows.values is None else shares * rows.values)


def reordered(rows: Rows, places: Array, n_columns: int) -> Rows:
    """Move column j to places[j]. Unlike in `Rows.renumbered`, their order may change."""
    moved = rows.renumbered(places, n_columns)
    return moved if (np.diff(places) > 0).all() else Events.of(moved).rows("the data")


def with_values(pattern: Rows, values: Array, name: str) -> Rows:
    """Give the entries of `pattern` these values, which must be finite. Zeros are dropped."""
    if (values == 1).all():
        return pattern
    values = values.astype(np.float64)
    if not (finite := np.isfinite(values)).all():
        at = int(finite.argmin())
        row = np.searchsorted(pattern.indptr, at, side="right") - 1
        raise not_finite(name, values[at], row, pattern.indices[at])
    if values.all():
        return pattern._replace(values=values)
    return with_values(pattern.where(values != 0), values[values != 0], name)


def not_finite(name: str, value: float, row: Any, column: Any) -> ValueError:
    return ValueError(
        f"{name} has {value} at row {row}, column {column}; every value must be a finite number"
    )
