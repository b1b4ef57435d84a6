"""Ranked items, as arrays and as tables."""

from collections.abc import Callable
from typing import Any
from uuid import UUID

import numpy as np

from ease_native._runtime import _memory
from ease_native._runtime._lazy import lazy
from ease_native.typing import Array


def _are_uuids(ids: Array) -> bool:
    return len(ids) > 0 and type(ids[0]) is UUID


class Recommendations:
    """The best items for each of n users, best first.

    Attributes
    ----------
    users : ndarray of shape (n,)
        Whom each row is for: an id, or a row number where the histories named nobody.
        From `similar_items`, the items that were asked about.
    items : ndarray of shape (n, k)
        Item ids. A row with fewer than k candidates is padded with -1, or None for text and UUIDs.
    scores : ndarray of shape (n, k)
        Their scores, padded with -inf.
    valid : ndarray of shape (n, k)
        False at the padding.

    Examples
    --------
    >>> from ease_native import EASE
    >>> model = EASE(regularization=1).fit([[1, 1, 0], [1, 0, 1], [1, 1, 1], [1, 0, 0]])
    >>> result = model.recommend([1, 3], k=2)
    >>> result.users.tolist(), result.valid.tolist()
    ([1, 3], [[True, False], [True, True]])
    """

    def __init__(
        self,
        users: Array | None,
        positions: Array,
        scores: Array,
        item_ids: Array,
        columns: tuple[str, str] = ("user", "item"),
    ) -> None:
        self.scores = scores
        self._users, self._positions, self._item_ids = users, positions, item_ids
        self._columns = columns

    def __len__(self) -> int:
        return len(self.scores)

    def __repr__(self) -> str:
        return f"Recommendations(items={self.items!r},\nscores={self.scores!r})"

    @lazy
    def users(self) -> Array:
        return np.arange(len(self)) if self._users is None else self._users

    @lazy
    def valid(self) -> Array:
        return self._positions >= 0

    @lazy
    def items(self) -> Array:
        items: Array = self._item_ids.take(self._positions)
        if self._is_padded():
            if items.dtype == np.uint64:  # This type cannot hold the -1 of the padding.
                items = items.astype(object)
            items[~self.valid] = None if self._item_ids.dtype == object else -1
        return items

    def _is_padded(self) -> bool:
        if len(self) == 1:  # NumPy's min would add a fifth to the time of a single request.
            return bool(self._positions.item(-1) < 0)
        return bool(self._positions[:, -1].min(initial=0) < 0)

    def _table(self, take: Callable[[Array, Array], Any]) -> dict[str, Any]:
        """The columns of a table of the results.

        `take(ids, positions)` converts each id once, and lets the table library repeat it.
        """
        size = self.scores.size
        _memory.require(80 * size, f"A table of {size:,} rows", "Pass fewer users at a time")
        rows, ranks = np.nonzero(self.valid)
        ids, positions = self._item_ids, self._positions[self.valid]
        if 0 < len(positions) < len(ids):
            ids, positions = ids[positions], np.arange(len(positions))
        return {
            self._columns[0]: take(
                np.arange(len(self)) if self._users is None else self._users, rows
            ),
            self._columns[1]: take(ids, positions),
            "rank": ranks + 1,
            "score": self.scores[self.valid],
        }

    def to_pandas(self) -> Any:
        """Convert the recommendations to a pandas table.

        Returns
        -------
        pandas.DataFrame
            One row for each recommended item, without the padding. The columns are user, item, rank
            (from 1) and score.

        Raises
        ------
        ImportError
            If pandas is not installed.
        NotEnoughMemoryError
            If the table would not fit in memory.

        Examples
        --------
        >>> from ease_native import EASE
        >>> model = EASE(regularization=1).fit([[1, 1, 0], [1, 0, 1], [1, 1, 1], [1, 0, 0]])
        >>> model.recommend([3], k=2).to_pandas().shape
        (2, 4)
        """
        import pandas as pd

        return pd.DataFrame(self._table(lambda ids, at: pd.Series(ids).array.take(at)), copy=False)

    def to_polars(self) -> Any:
        """Convert the recommendations to a Polars table. UUIDs become text, as it lacks that type.

        Returns
        -------
        polars.DataFrame
            One row for each recommended item, without the padding. The columns are user, item, rank
            (from 1) and score.

        Raises
        ------
        ImportError
            If polars is not installed.
        NotEnoughMemoryError
            If the table would not fit in memory.

        Examples
        --------
        >>> from ease_native import EASE
        >>> model = EASE(regularization=1).fit([[1, 1, 0], [1, 0, 1], [1, 1, 1], [1, 0, 0]])
        >>> model.recommend([3], k=2).to_polars().shape
        (2, 4)
        """
        import polars as pl

        def take(ids: Array, at: Array) -> Any:
            if ids.dtype != object:
                return pl.Series(ids).gather(at)
            texts = list(map(str, ids)) if _are_uuids(ids) else ids.tolist()
            return pl.Series(texts, dtype=pl.String).gather(at)

        return pl.DataFrame(self._table(take))

    def to_arrow(self) -> Any:
        """Convert the recommendations to an Arrow table.

        Returns
        -------
        pyarrow.Table
            One row for each recommended item, without the padding. The columns are user, item, rank
            (from 1) and score.

        Raises
        ------
        ImportError
            If pyarrow is not installed.
        NotEnoughMemoryError
            If the table would not fit in memory.

        Examples
        --------
        >>> from ease_native import EASE
        >>> model = EASE(regularization=1).fit([[1, 1, 0], [1, 0, 1], [1, 1, 1], [1, 0, 0]])
        >>> model.recommend([3], k=2).to_arrow().shape
        (2, 4)
        """
        import pyarrow as pa

        def take(ids: Array, at: Array) -> Any:
            if _are_uuids(ids):
                return pa.array([i.bytes for i in ids], pa.uuid()).take(at)
            return pa.array(ids, pa.large_string() if ids.dtype == object else None).take(at)

        return pa.table(self._table(take))


class Audience(Recommendations):
    """The best users for each of n items, best first.

    Its tables have the columns item, user, rank and score.

    Attributes
    ----------
    items : ndarray of shape (n,)
        The items that were asked about.
    users : ndarray of shape (n, k)
        User ids. A row with fewer than k candidates is padded with -1, or None for text and UUIDs.
    scores : ndarray of shape (n, k)
        Each user's score for the item, padded with -inf.
    valid : ndarray of shape (n, k)
        False at the padding.

    Examples
    --------
    >>> from ease_native import EASE
    >>> model = EASE(regularization=1).fit([[1, 1, 0], [1, 0, 1], [1, 1, 1], [1, 0, 0]])
    >>> result = model.audience([2], k=3)
    >>> result.items.tolist(), result.users.tolist()
    ([2], [[0, 3, -1]])
    """

    def __init__(self, items: Array, positions: Array, scores: Array, user_ids: Array) -> None:
        # The users take the part that the items have in recommendations.
        super().__init__(items, positions, scores, user_ids, ("item", "user"))
        self.items, self.users = items, self.items

    def __repr__(self) -> str:
        return f"Audience(users={self.users!r},\nscores={self.scores!r})"
