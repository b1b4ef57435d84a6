"""The Gram matrix of more users than memory holds."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Self

import numpy as np

from ease_native import _native
from ease_native._data import _dataset, _times
from ease_native._data._events import Recency, reordered
from ease_native._data._ids import Labels
from ease_native._data._seen_users import SeenUsers
from ease_native._data._tables import Columns
from ease_native._errors import Message
from ease_native._linalg import _gram
from ease_native._linalg._gram import user_weights
from ease_native._runtime import _memory, _threads
from ease_native._runtime._checks import in_range
from ease_native._runtime._progress import Progress
from ease_native._runtime._steps import Report, spans
from ease_native.typing import Array, ColumnName, Id, Interactions, Matrix

# The kernels take this many rows of the triangle at a time, so that Ctrl-C is noticed soon.
STEP = 2048


class GramAccumulator:
    """Sums the Gram matrix X'X over batches of users, for `EASE.fit_gram`.

    Use it when the interactions do not fit in memory. It takes 4 n² bytes for n items.

    A batch must hold all the rows of its users. So that it can refuse a user who comes a second
    time, it also keeps 8 bytes for each user of a table. The rows of a matrix have no ids, so each
    counts as a new user.

    Parameters
    ----------
    user_damping : float
        As for `EASE`. The model must be given the same value.
    half_life : float or timedelta, optional
        As for `EASE`. The model must be given the same value, and `add` needs `time`.
    n_threads : int, optional
        The most threads to use. By default, all the cores that this process may use.

    Attributes
    ----------
    n_users : int
        The number of users so far.

    Raises
    ------
    ValueError
        If `user_damping` is not from 0 to 1.

    Examples
    --------
    >>> from ease_native import EASE
    >>> first, second = GramAccumulator(), GramAccumulator()
    >>> first = first.add([[1, 1, 0], [1, 0, 1]]).merge(second.add([[1, 1, 1], [1, 0, 0]]))
    >>> EASE(regularization=1).fit_gram(first).recommend(histories=[[1]], k=2).items.tolist()
    [[0, 2]]
    """

    _users = SeenUsers()
    half_life: float | timedelta | None = None
    # With a half-life: the time that the sums are decayed to, and each item's decayed count.
    _recency: Recency | None = None
    _recent: Array = np.zeros(0)

    def __init__(
        self,
        *,
        user_damping: float = 0.0,
        half_life: float | timedelta | None = None,
        n_threads: int | None = None,
    ) -> None:
        if half_life is not None:
            _times.duration(half_life, True, "half_life")
        self.half_life = half_life
        self.user_damping, self.n_threads = in_range("user_damping", user_damping, 0, 1), n_threads
        self.n_users = 0
        self._columns: Columns | None = None
        self._items = Labels.numbered(0)  # They are held in the order in which they came.
        self._counts, self._sums = np.zeros(0, np.int64), np.zeros(0)
        self._is_complete = True

    @property
    def items(self) -> Array:
        """The ids of the items so far, sorted."""
        return self._sorted()[0].ids

    @property
    def counts(self) -> Array:
        """The number of users of each of `items`."""
        return self._counts[self._sorted()[1]]

    def add(
        self,
        X: Interactions,
        *,
        user: ColumnName | None = None,
        item: ColumnName | None = None,
        value: ColumnName | None = None,
        time: ColumnName | Matrix | None = None,
    ) -> Self:
        """Add a batch of users, which may bring new items.

        Parameters
        ----------
        X : matrix or table
            The interactions of these users, as for `EASE.fit`.
        user, item, value, time : str, optional
            The table's columns, as for `EASE.fit`.

        Returns
        -------
        self
            The same accumulator, changed.

        Raises
        ------
        ValueError
            If a user was in an earlier batch. Nothing is added then.
        NotEnoughMemoryError
            If the Gram matrix would not fit in memory.

        Examples
        --------
        >>> GramAccumulator().add([[1, 1, 0]]).add([[1, 0, 1]]).counts.tolist()
        [2, 1, 1]
        """
        n_threads = _threads.resolve(self.n_threads)
        source = _dataset.read(X, Columns(user, item, value, time)).decayed(self.half_life)
        assert source.histories is not None
        assert source.users is not None
        users, (recency, own_share, new_share) = self._users, self._common_time(source.recency)
        if not source.numbered:
            batch, keys = SeenUsers.of(source.users)
            if len(shared := users.shared_with(batch)):
                first = source.users.ids.item(np.isin(keys, shared).argmax())
                raise _counted_twice(first, len(shared), "this batch and an earlier one")
            users = users.joined(batch)
        with self._growing(source.items, source.columns) as places:
            n = len(self._items)
            rows = reordered(source.histories, places, n)
            weights = user_weights(rows, self.user_damping)
            if source.recent_popularity is not None:
                self._decay(recency, own_share)
                self._recent[places] += new_share * source.recent_popularity
                weights = new_share**2 * (np.ones(rows.n_rows) if weights is None else weights)
            transposed = _gram.weighted_transpose(rows, weights, n_threads)
            with Progress("Gram matrix", _gram.walk_flops(rows).sum()) as progress:
                kernel = _native.kernels.packed_add_gram
                _gram.walk(kernel, rows, transposed, self._sums, n_threads, progress.advance)
            self._counts += np.diff(transposed.indptr)
            self.n_users += rows.n_rows
            self._users = users
        return self

    def merge(self, other: "GramAccumulator") -> Self:
        """Add the sums of another accumulator, such as one from another process.

        Parameters
        ----------
        other : GramAccumulator
            The sums over other users. It is not changed.

        Returns
        -------
        self
            The same accumulator, changed.

        Raises
        ------
        ValueError
            If a user is in both, or their `user_damping` differs. Nothing is added then.

        Examples
        --------
        >>> GramAccumulator().add([[1, 1]]).merge(GramAccumulator().add([[1, 0]])).n_users
        2
        """
        if not isinstance(other, GramAccumulator) or other is self:
            raise TypeError("merge takes another GramAccumulator")
        for name in ("user_damping", "half_life"):
            if getattr(other, name) != getattr(self, name):
                raise ValueError(f"the two accumulators have different values of {name}")
        other._require_complete()
        if (columns := other._columns) is None:
            return self
        if len(shared := self._users.shared_with(other._users)):
            names = (seen.name(int(shared[0])) for seen in (self._users, other._users))
            known = next((name for name in names if name is not None), None)
            raise _counted_twice(known, len(shared), "both accumulators")
        users = self._users.joined(other._users)
        n_threads = _threads.threads_for(4 * len(other._sums), _threads.resolve(self.n_threads))
        recency, own_share, new_share = self._common_time(other._recency)
        if new_share < 1:
            other = copy.copy(other)
            other._decay(recency, new_share)
        with self._growing(other._items, columns) as places:
            if other._recency is not None:
                self._decay(recency, own_share)
                self._recent[places] += other._recent
            for part in spans(len(places), STEP):
                _native.kernels.packed_add(
                    other._sums, places, self._sums, part.start, part.stop, n_threads
                )
            self._counts[places] += other._counts
            self.n_users += other.n_users
            self._users = users
        return self

    def __sizeof__(self) -> int:
        return self._sums.nbytes + 64 * len(self._counts) + self._users.nbytes

    def __repr__(self) -> str:
        return f"<GramAccumulator of {self.n_users:,} users and {len(self._items):,} items>"

    def __copy__(self) -> "GramAccumulator":
        self._require_complete()
        _memory.require(self._sums.nbytes, "A copy of the Gram matrix", "Drop the rarest items")
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _sums=self._sums.copy(), _counts=self._counts.copy())
        return twin

    def _common_time(self, new: Recency | None) -> tuple[Recency | None, float, float]:
        """The later of two times, and how far this one's values and the new ones decay by then."""
        old = self._recency
        if old is None or new is None:
            return old or new, 1.0, 1.0
        if old.dated != new.dated:
            raise TypeError("some batches have dates as their times, and some have plain numbers")
        now = max(old.now, new.now)
        old_share, new_share = (2 ** ((part.now - now) / old.half_life) for part in (old, new))
        return old._replace(now=now), old_share, new_share

    def _decay(self, recency: Recency | None, share: float) -> None:
        """Move on to a later time, at which every value is `share` of what it was."""
        if share < 1:
            self._sums *= share**2
        self._recent = share * np.pad(self._recent, (0, len(self._items) - len(self._recent)))
        self._recency = recency

    def _require_complete(self) -> None:
        if not self._is_complete:
            raise ValueError(
                "this accumulator was interrupted in the middle of a batch; start anew"
            )

    @contextmanager
    def _growing(self, items: Labels, columns: Columns) -> Iterator[Array]:
        """Make room for these items, and yield their positions in the sums.

        All checks come before any change. If the body is interrupted, the sums are incomplete, and
        the accumulator refuses to be used again.
        """
        self._require_complete()
        if self._columns is not None and (self._columns.value is None) != (columns.value is None):
            raise ValueError(Message("some batches have a {value=} and some do not"))
        places = self._items.find(items.ids, "the batch")
        n_old, new = len(self._items), places < 0
        n = n_old + int(np.count_nonzero(new))
        labels = self._items.extended(items.ids[new], "the batch")
        places[new] = np.arange(n_old, n)
        size = n * (n + 1) // 2
        in_place = self._sums.flags.owndata  # An unpickled array may not own its memory.
        _memory.require(
            8 * (size - in_place * len(self._sums)),
            f"The Gram matrix of {n:,} items",
            "Drop the rarest items",
        )
        if not in_place and (n > n_old or not self._sums.flags.writeable):
            self._sums = self._sums.copy()
        self._is_complete = False
        if n > n_old:
            self._sums.resize(size, refcheck=False)
        self._items, self._counts = labels, np.pad(self._counts, (0, n - n_old))
        self._columns = self._columns or columns
        yield places
        self._is_complete = True

    def _sorted(self) -> tuple[Labels, Array]:
        """The items sorted by id, and the position of each in the sums."""
        labels, places = Labels.sort(self._items.ids, "the items")
        return labels, np.argsort(places).astype(np.int32)


def _counted_twice(user: Id | None, count: int, where: str) -> ValueError:
    who = "a user" if user is None else f"the user {user!r}"
    more = f", as are {count - 1:,} more" if count > 1 else ""
    hint = " To learn who it is, add all the batches to one accumulator." if user is None else ""
    return ValueError(
        f"{who} is in {where}{more}, so the pairs of their items across the two would be lost. "
        "Nothing was added. Cut the data into batches by user, not by time or by row; "
        f"ease_native.files.stream_interactions does so for files.{hint}"
    )


class AccumulatedGram:
    """An accumulator's matrix, in the order of its sorted items."""

    sparse, flops, scratch_bytes = None, 0.0, 0

    def __init__(self, accumulator: GramAccumulator) -> None:
        accumulator._require_complete()
        self.items, self._sources = accumulator._sorted()
        self.columns, self._sums = accumulator._columns or Columns(), accumulator._sums
        self.counts, self.n_items = accumulator._counts[self._sources], len(self.items)
        self.recency = accumulator._recency
        self.recent_counts = accumulator._recent[self._sources] if self.recency else None
        held = self._sources.astype(np.int64)
        self.diagonal = self._sums[held * (held + 3) // 2]

    def fill(self, out: Array, n_threads: int, report: Report) -> None:
        n_threads = _threads.threads_for(4 * len(self._sums), n_threads)
        for part in spans(self.n_items, STEP):
            _native.kernels.unpack(self._sums, self._sources, out, part.start, part.stop, n_threads)

    def times(self, probes: Array, n_threads: int) -> Array:
        held, out = np.empty_like(probes), np.zeros((n_threads, *probes.shape))
        held[self._sources] = probes
        for part in spans(self.n_items, STEP):
            _native.kernels.packed_times(self._sums, held, out, part.start, part.stop)
        return np.asarray(out.sum(axis=0)[self._sources])
