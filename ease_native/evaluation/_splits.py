"""Seeded splits of a table or matrix. The same data gives the same split in any row order."""

from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from ease_native import Message, Recommender, _toolkit
from ease_native._toolkit import Columns, Rows
from ease_native.typing import (
    Array,
    ColumnName,
    Duration,
    Histories,
    Interactions,
    Matrix,
    Moment,
    Sequences,
)

# The share of the interactions that a split by time holds out, unless told otherwise.
LATEST = 0.1


class Split(NamedTuple):
    """The parts of the data, as tables of its kind with all its columns, or as CSR matrices.

    Attributes
    ----------
    train : table or matrix
        The interactions to fit on.
    test : table or matrix
        The interactions that the model should find.
    histories : table or matrix, or None
        The interactions to recommend from. It is None where those are the training data.
    """

    train: Any
    test: Any
    histories: Histories | None = None


class _Cutter:
    """Reads the data once, and cuts parts from it in the form in which it came."""

    def __init__(self, data: Any, columns: Columns) -> None:
        self.data = _toolkit.collected(data)
        self.source = _toolkit.read_interactions(self.data, columns, "data")

    def events(self, chosen: Array) -> Any:
        """The chosen rows of a table, or the chosen entries of a matrix."""
        if self.source.kept is not None:
            return _toolkit.take(self.data, np.flatnonzero(self.source.kept)[chosen])
        single = getattr(self.data, "dtype", None) in (np.float32, np.bool_)
        part = self.source.rows.where(chosen).to_scipy(np.float32 if single else np.float64)
        # The legacy class narrows the indices, as other libraries need.
        part = sp.csr_matrix((part.data, part.indices, part.indptr), shape=part.shape)
        return part if sp.isspmatrix(self.data) else sp.csr_array(part)

    def pairs(self, chosen: Array) -> Any:
        """All the interactions of the chosen pairs of a user and an item."""
        return self.events(chosen[self._entries])

    @cached_property
    def _entries(self) -> Any:
        events = self.source.events
        return slice(None) if events is None else self.source.rows.find(events.users, events.items)


def _share(name: str, value: Any) -> float:
    if not 0 < _toolkit.in_range(name, value, 0, 1) < 1:
        raise ValueError(f"{name} must lie strictly between 0 and 1, not {value!r}")
    return float(value)


def _some_of_each(rows: Rows, share: float, rng: np.random.Generator) -> Array:
    """A mask of that share of each row's entries, rounded down: at least one, and never all."""
    counts = np.diff(rows.indptr)
    if counts.max(initial=0) < 2:
        raise ValueError("no user has two items, so there is nothing to hold out")
    quotas = np.floor(share * counts + 1e-9).clip(1, counts - 1)
    keys = rng.integers(2**32, size=len(rows.indices))
    return _toolkit.least_of_each_row(rows, keys, quotas)


def split_items(
    data: Interactions,
    share: float = 0.2,
    *,
    user: ColumnName | None = None,
    item: ColumnName | None = None,
    seed: int = 0,
) -> Split:
    """Hold out a share of each user's items, with all their repeats.

    Parameters
    ----------
    data : table or matrix
        The interactions, as for `EASE.fit`.
    share : float
        Between 0 and 1. It is rounded down, but a user with two items or more gives at least one.
    user, item : str, optional
        A table's columns of ids.
    seed : int
        The seed of the random choice.

    Returns
    -------
    Split
        The train and test parts.

    Raises
    ------
    ValueError
        If no user has two items.

    Examples
    --------
    >>> train, test, _ = split_items(np.ones((3, 10)))
    >>> train.nnz, test.nnz
    (24, 6)
    """
    share, cutter = _share("share", share), _Cutter(data, Columns(user, item))
    held = _some_of_each(cutter.source.rows, share, np.random.default_rng(seed))
    return Split(cutter.pairs(~held), cutter.pairs(held))


def split_users(
    data: Interactions,
    n_users: float = 0.2,
    share: float = 0.2,
    *,
    user: ColumnName | None = None,
    item: ColumnName | None = None,
    seed: int = 0,
) -> Split:
    """The paper's protocol: hold out whole users, and find a share of their items from the rest.

    Parameters
    ----------
    data : table or matrix
        The interactions, as for `EASE.fit`.
    n_users : int or float
        How many users to hold out: a count, or a share of those who have two items or more.
    share : float
        The share of each such user's items that goes to the test. The rest is their history.
    user, item : str, optional
        A table's columns of ids.
    seed : int
        The seed of the random choice.

    Returns
    -------
    Split
        All three parts. In a matrix, the held-out users' rows of `train` are empty.

    Raises
    ------
    ValueError
        If too few users have two items, or none would be left to train on.

    Examples
    --------
    >>> [part.nnz for part in split_users(np.ones((5, 10)), n_users=2)]
    [30, 4, 16]
    """
    share, cutter = _share("share", share), _Cutter(data, Columns(user, item))
    rows, rng = cutter.source.rows, np.random.default_rng(seed)
    held, counts = _some_of_each(rows, share, rng), np.diff(rows.indptr)
    eligible = np.flatnonzero(counts >= 2)
    if isinstance(n_users, Integral):
        count = _toolkit.positive_int("n_users", n_users)
    else:
        count = max(1, round(_share("n_users", n_users) * len(eligible)))
    if count > len(eligible) or count == np.count_nonzero(counts):
        raise ValueError(
            f"cannot hold out {count:,} users: {len(eligible):,} have two items or more, and some "
            "must be left to train on"
        )
    chosen = np.zeros(rows.n_rows, bool)
    chosen[rng.choice(eligible, count, replace=False)] = True
    out = np.repeat(chosen, counts)
    return Split(cutter.pairs(~out), cutter.pairs(out & held), cutter.pairs(out & ~held))


def split_time(
    data: Interactions,
    cutoff: Moment | None = None,
    horizon: Duration | None = None,
    *,
    user: ColumnName | None = None,
    item: ColumnName | None = None,
    time: ColumnName | Matrix,
) -> Split:
    """Train on what came before `cutoff`, and test on the `horizon` from then on.

    Parameters
    ----------
    data : table or matrix
        The interactions, as for `EASE.fit`.
    cutoff : date, ISO text or number, optional
        By default, one horizon before the end; with neither, the last tenth of the interactions
        is held out. A date without a time zone is in UTC.
    horizon : number or timedelta, optional
        A number is in days if the times are dates. By default, up to the end.
    user, item : str, optional
        A table's columns of ids.
    time : str or matrix
        A table's column of times; for a matrix, a matrix of numbers of the same shape.

    Returns
    -------
    Split
        The train and test parts.

    Raises
    ------
    ValueError
        If either part would be empty, or a stray time far after the others would decide the split.

    Examples
    --------
    >>> days = [[1, 2, 3], [2, 3, 4]]
    >>> train, test, _ = split_time(np.ones((2, 3)), cutoff=3, horizon=1, time=days)
    >>> train.nnz, test.nnz
    (3, 2)
    """
    cutter = _Cutter(data, Columns(user, item, None, time))
    events = cutter.source.events
    if events is None or events.times is None or not len(times := events.times):
        raise ValueError(Message("a split by time needs interactions, and their times as {time=}"))
    length = np.inf if horizon is None else _toolkit.duration(horizon, events.dated, "horizon")
    if cutoff is None:
        _toolkit.refuse_stray_times(
            events, 0.0 if horizon is None else length, is_horizon=horizon is not None
        )
    if cutoff is not None:
        start = _toolkit.moment(cutoff, events.dated, "cutoff")
        # Days are not exact in binary, so sums of them are compared to within ten microseconds.
        before, ended = times < start, times >= start + length - 1e-10 * events.dated
    elif horizon is not None:
        before, ended = times <= times.max() - length + 1e-10 * events.dated, times > np.inf
    else:
        start = np.quantile(times, 1 - LATEST, method="higher")
        before, ended = (times < start) | (times == times.min()), times > np.inf
    after = ~before & ~ended
    if not before.any() or not after.any():
        first, last = (_toolkit.show(t, events.dated) for t in (times.min(), times.max()))
        raise ValueError(
            f"the split leaves nothing to {'test' if before.any() else 'train'} on: the times run "
            f"from {first} to {last}"
        )
    return Split(cutter.events(before), cutter.events(after))


def split(
    data: Interactions,
    *,
    user: ColumnName | None = None,
    item: ColumnName | None = None,
    time: ColumnName | Matrix | None = None,
    seed: int = 0,
) -> Split:
    """Make the default split: `split_time` where there are times, and `split_items` otherwise.

    A random split trains on the future, and so flatters a model.

    Parameters
    ----------
    data : table or matrix
        The interactions, as for `EASE.fit`.
    user, item : str, optional
        A table's columns of ids.
    time : str or matrix, optional
        A table's column of times; for a matrix, a matrix of numbers of the same shape.
    seed : int
        The seed of the random choice.

    Returns
    -------
    Split
        The train and test parts.

    Raises
    ------
    ValueError
        If the data is too small to split.

    Examples
    --------
    >>> split(np.ones((3, 10))).test.nnz
    6
    """
    if time is None:
        return split_items(data, user=user, item=item, seed=seed)
    return split_time(data, user=user, item=item, time=time)


def default(
    model: Recommender, data: Any, columns: Columns, horizon: Duration | None, seed: int
) -> tuple[Split, str]:
    """The split that `holdout` and `tune` make for this model, and a sentence on it."""
    user, item, _, time = columns
    if horizon is not None:
        parts = split_time(data, None, horizon, user=user, item=item, time=time)
        return parts, f"The last window of length {horizon} was held out."
    if model._kind == "SequentialEASE":
        parts = split_last(data, user=user, item=item, time=time)
        return parts, "Each user's last item was held out."
    if time is None:
        return split_items(data, user=user, item=item, seed=seed), (
            "A random fifth of each user's items was held out. If the data has times, name their "
            "column: a split by time is stricter."
        )
    return split_time(data, user=user, item=item, time=time), (
        "The latest tenth of the interactions was held out, with any others of the same time."
    )


def split_last(
    data: Interactions | Sequences,
    *,
    user: ColumnName | None = None,
    item: ColumnName | None = None,
    time: ColumnName | Matrix | None = None,
) -> Split:
    """Hold out each user's last item, which is the usual test of what comes next.

    A user with one interaction stays in the training data. The other users' later interactions
    stay there too, so this split flatters whatever follows fashion; `split_time` does not.

    Parameters
    ----------
    data : table or lists
        A table, or a list of item ids for each user, oldest first.
    user, item, time
        A table's columns, as for `SequentialEASE.fit`. Of equal times, the later row is the later
        one. Rows that repeat the last item at the very same time are held out with it.

    Returns
    -------
    Split
        Two tables; or for lists, two lists that each have an element for every user.

    Raises
    ------
    TypeError
        If a table has no `time`.
    ValueError
        If no user has two interactions.

    Examples
    --------
    >>> train, test, _ = split_last([["tent", "pegs", "mallet"], ["stove"]])
    >>> train, test
    ([['tent', 'pegs'], ['stove']], [['mallet'], []])
    """
    columns, nothing = Columns(user, item, None, time), "so there is nothing to hold out"
    if _toolkit.is_lists(data, columns):
        lists = _toolkit.as_sequences(data, "data")
        if max(map(len, lists), default=0) < 2:
            raise ValueError(f"no user has two items, {nothing}")
        cuts = [(items, max(1, len(items) - 1)) for items in lists]
        return Split([items[:cut] for items, cut in cuts], [items[cut:] for items, cut in cuts])
    if time is None:
        raise TypeError(Message("to know each user's last item, the split needs {time=}"))
    cutter = _Cutter(data, columns)
    events = cutter.source.events
    assert events is not None
    assert events.times is not None
    counts = np.bincount(events.users, minlength=events.shape[0])
    last = _toolkit.order_of(events)[np.cumsum(counts)[events.users] - 1]
    held = (events.items == events.items[last]) & (events.times == events.times[last])
    held &= (np.bincount(events.users, held, len(counts)) < counts)[events.users]
    if not held.any():
        raise ValueError(f"no user has two interactions, {nothing}")
    return Split(cutter.events(~held), cutter.events(held))
