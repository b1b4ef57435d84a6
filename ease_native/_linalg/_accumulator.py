"""The Gram matrix of more users than memory holds."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np

from ease_native import _native
from ease_native._data import _interactions
from ease_native._data._events import reordered
from ease_native._data._ids import Id, Labels
from ease_native._data._seen_users import SeenUsers
from ease_native._data._tables import Columns
from ease_native._linalg import _gram
from ease_native._linalg._gram import user_weights
from ease_native._runtime import _memory, _threads
from ease_native._runtime._checks import in_range
from ease_native._runtime._progress import Progress
from ease_native._runtime._steps import Report, spans
from ease_native.typing import Array

# Rows of the triangle between two chances for Ctrl-C.
STEP = 2048


class GramAccumulator:
    """Sums X'X over batches of users, for `EASE.fit_gram`. It takes 4 n² bytes for n items.

    A batch holds all the rows of its users. To refuse a user who comes a second time, it also keeps
    8 bytes for each user of a table. The rows of a matrix have no ids, so each is a new user.

    Parameters
    ----------
    user_damping, n_threads
        As for `EASE`. The model must have the same `user_damping`.

    Examples
    --------
    >>> from ease_native import EASE
    >>> first, second = GramAccumulator(), GramAccumulator()
    >>> first = first.add([[1, 1, 0], [1, 0, 1]]).merge(second.add([[1, 1, 1], [1, 0, 0]]))
    >>> EASE(regularization=1).fit_gram(first).recommend(histories=[[1]], k=2).items.tolist()
    [[0, 2]]
    """

    _users = SeenUsers()

    def __init__(self, *, user_damping: float = 0.0, n_threads: int | None = None) -> None:
        self.user_damping, self.n_threads = in_range("user_damping", user_damping, 0, 1), n_threads
        self.n_users = 0
        self._columns: Columns | None = None
        self._items = Labels.numbered(0)  # in the order in which they came
        self._counts, self._sums = np.zeros(0, np.int64), np.zeros(0)
        self._sound = True

    @property
    def items(self) -> Array:
        """The ids so far, sorted."""
        return self._sorted()[0].ids

    @property
    def counts(self) -> Array:
        """The users of each of `items`."""
        return self._counts[self._sorted()[1]]

    def add(self, X: Any, *, user: Any = None, item: Any = None, value: Any = None) -> Self:
        """Add a batch of users, given as to `EASE.fit`. It may bring new items.

        Raises
        ------
        ValueError
            If a user was in an earlier batch. Nothing is added then.
        """
        n_threads, columns = _threads.resolve(self.n_threads), Columns(user, item, value)
        source = _interactions.read(X, columns, "X")
        users = self._users
        if source.kept is not None:
            batch, keys = SeenUsers.of(source.users)
            if len(shared := users.shared_with(batch)):
                first = source.users.ids.item(np.isin(keys, shared).argmax())
                raise _counted_twice(first, len(shared), "this batch and an earlier one")
            users = users.joined(batch)
        with self._growing(source.items, Columns() if source.kept is None else columns) as places:
            n = len(self._items)
            rows = reordered(source.rows, places, n)
            transposed = _gram.weighted_transpose(
                rows, user_weights(rows, self.user_damping), n_threads
            )
            with Progress("Gram matrix", _gram.walk_flops(rows).sum()) as progress:
                kernel = _native.kernels.packed_add_gram
                _gram.walk(kernel, rows, transposed, self._sums, n_threads, progress.advance)
            self._counts += np.diff(transposed.indptr)
            self.n_users += rows.n_rows
            self._users = users
        return self

    def merge(self, other: "GramAccumulator") -> Self:
        """Add another's sums, which are of other users. It is not changed.

        Raises
        ------
        ValueError
            If a user is in both. Nothing is added then.
        """
        if not isinstance(other, GramAccumulator) or other is self:
            raise TypeError("merge takes another GramAccumulator")
        if other.user_damping != self.user_damping:
            raise ValueError("the two accumulators have different values of user_damping")
        other._require_sound()
        if other._columns is None:
            return self
        if len(shared := self._users.shared_with(other._users)):
            names = (seen.name(int(shared[0])) for seen in (self._users, other._users))
            known = next((name for name in names if name is not None), None)
            raise _counted_twice(known, len(shared), "both accumulators")
        users = self._users.joined(other._users)
        n_threads = _threads.threads_for(4 * len(other._sums), _threads.resolve(self.n_threads))
        with self._growing(other._items, other._columns) as places:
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
        self._require_sound()
        _memory.require(self._sums.nbytes, "A copy of the Gram matrix", "Drop the rarest items")
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _sums=self._sums.copy(), _counts=self._counts.copy())
        return twin

    def _require_sound(self) -> None:
        if not self._sound:
            raise ValueError(
                "this accumulator was interrupted in the middle of a batch; start anew"
            )

    @contextmanager
    def _growing(self, items: Labels, columns: Columns) -> Iterator[Array]:
        """Make room for these items, and give their places. Until then nothing is changed."""
        self._require_sound()
        if self._columns is not None and (self._columns.value is None) != (columns.value is None):
            raise ValueError("some batches have a value= and some do not")
        places = self._items.find(items.ids, "the batch")
        n_old, new = len(self._items), places < 0
        n = n_old + int(np.count_nonzero(new))
        labels = self._items.extended(items.ids[new], "the batch")
        places[new] = np.arange(n_old, n)
        size = n * (n + 1) // 2
        grows = self._sums.flags.owndata  # and so is resized in place, unless it was unpickled
        _memory.require(
            8 * (size - grows * len(self._sums)),
            f"The Gram matrix of {n:,} items",
            "Drop the rarest items",
        )
        if not grows and (n > n_old or not self._sums.flags.writeable):
            self._sums = self._sums.copy()
        self._sound = False
        if n > n_old:
            self._sums.resize(size, refcheck=False)
        self._items, self._counts = labels, np.pad(self._counts, (0, n - n_old))
        self._columns = self._columns or columns
        yield places
        self._sound = True

    def _sorted(self) -> tuple[Labels, Array]:
        """The items, and where each of them is held."""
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
        accumulator._require_sound()
        self.items, self._sources = accumulator._sorted()
        self.columns, self._sums = accumulator._columns or Columns(), accumulator._sums
        self.counts, self.n_items = accumulator._counts[self._sources], len(self.items)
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
