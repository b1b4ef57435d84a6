"""Refuses a few times that lie far beyond all others, where the latest time decides a result.

A half-life and a horizon both count back from the latest time, so one mistyped year would halve
every other value to nothing, or leave one row to test on. An honest gap, as when a shop was closed,
is shorter or is followed by many users. The manual states the rule for users.
"""

import time

import numpy as np

from ease_native._data import _times
from ease_native._data._events import Events, Recency
from ease_native.typing import Array

# A gap of over a year is refused if at most this many users, with this share of rows, follow it.
FEW_USERS, FEW_ROWS = 3, 0.05
# A gap of over this many years, or into the future, is refused if at most this share follows it.
MANY_YEARS, MINORITY = 5, 0.2
# Such a gap is honest if it ends in the past, and more users follow, at over this many times.
MANY_TIMES = 10
# In sparse data long gaps are usual, so a gap must also be this many times the mean one.
MEAN_GAPS = 20
# The length of a year in days, in seconds, and in dates that are written like 20241231.
DAYS, SECONDS, DIGITS = 366.0, 366 * 86400.0, 10_000.0


def require_none(events: Events, length: float = 0.0, *, is_horizon: bool = False) -> None:
    """Raise a ValueError that names a stray time among events that have just been read.

    `length` is the half-life or horizon; a gap that is shorter does no harm. With `is_horizon`, a
    month counts as a year otherwise does, since a test on so few users would be worthless.
    """
    n = len(events.users)
    most = int(MINORITY * n)  # The most rows that could be stray.
    if events.times is None or events.origin is None or not most:
        return
    early = int(FEW_ROWS * n)  # The span starts here, so that no stray early time stretches it.
    ordered = np.partition(events.times, (early, n - most - 1))
    tail = np.sort(ordered[n - most - 1 :])
    # Each of these arrays has one element for each gap between two times of the tail.
    earlier, later, gaps, n_after = tail[:-1], tail[1:], np.diff(tail), np.arange(most, 0, -1)
    spans = earlier - ordered[early]
    year, future = _calendar(tail[0], spans[0], events.dated)
    unusual = gaps > np.maximum(length, MEAN_GAPS * spans / n)
    far = unusual & _is_far(earlier, later, year, future)
    long = unusual & (gaps > (year / 12 if is_horizon else year)) & (n_after <= FEW_ROWS * n)
    if not (far | long).any():
        return
    latest = np.full(events.shape[0] + FEW_USERS + 1, -np.inf)  # Each user's latest time.
    np.maximum.at(latest, events.users, events.times)
    few_users = earlier >= np.sort(latest)[-FEW_USERS - 1]
    few_times = np.cumsum(gaps[::-1] > 0)[::-1] <= MANY_TIMES
    stray = (long & few_users) | (far & (few_users | few_times | (later > future)))
    if stray.any():
        end = earlier[stray.argmax()]
        raise _error(events, events.times > end, end, "all the others")


def require_none_in_histories(events: Events, recency: Recency) -> None:
    """Raise a ValueError that names a stray time in any one user's history.

    A history decays from its own latest event. Only a time in the future is refused, because a user
    may well come back years after the model's data ends.
    """
    assert events.times is not None
    year, future = _calendar(recency.now, abs(recency.now), events.dated)
    late = _is_far(recency.now, events.times, year, future) & (events.times > future)
    if not late.any():
        return
    n_users = events.shape[0]
    before = np.full(n_users, -np.inf)  # Each user's latest time that is not late.
    np.maximum.at(before, events.users[~late], events.times[~late])
    n_late, n_others = (
        np.bincount(events.users[part], minlength=n_users) for part in (late, ~late)
    )
    previous = before[events.users]
    stray = (
        late & (n_late <= n_others)[events.users] & (events.times - previous > recency.half_life)
    )
    stray &= _is_far(previous, events.times, year, future)
    if stray.any():
        at = stray.argmax()
        own = stray & (events.users == events.users[at])
        raise _error(events, own, previous[at], "that user's others")


def _calendar(latest: float, span: float, dated: bool) -> tuple[float, float]:
    """The length of a year in the times' unit, and the time after which none can have happened yet.

    The unit of plain numbers is judged from their size. The clock is read a day ahead, which
    allows for any time zone.
    """
    tomorrow = time.time() + 86400
    if dated:
        return DAYS, tomorrow / 86400
    if 1900 * DIGITS < latest < 2100 * DIGITS:
        # The step from 1231 to 0101 is long, so the future starts only after next year.
        return DIGITS, (time.gmtime(tomorrow).tm_year + 2) * DIGITS
    for per_second in (1, 1e3, 1e6, 1e9):
        if 10 * SECONDS < latest / per_second < 100 * SECONDS:
            return SECONDS * per_second, tomorrow * per_second
    year = min(max(DAYS, span), 10 * span) if span else DAYS
    return year, latest + 2 * MANY_YEARS * year


def _is_far(earlier: float | Array, later: float | Array, year: float, future: float) -> Array:
    """Whether `later` follows after many years, or after a month and lies in the future."""
    gap = np.subtract(later, earlier)
    ahead = np.less(earlier, future) & np.greater(later, future) & (gap > year / 12)
    return np.asarray((gap > MANY_YEARS * year) | ahead)


def _error(events: Events, stray: Array, previous: float, others: str) -> ValueError:
    assert events.times is not None
    assert events.origin is not None
    origin, strays = events.origin, np.flatnonzero(stray)
    new = strays[strays >= origin.n_earlier]
    at = int(new[0] if len(new) else strays[0])
    remedy = "Correct such rows or leave them out"
    if not len(new):
        place, remedy = "an earlier interaction of the model", "Fit again without such rows"
    elif origin.is_table:
        row = at - origin.n_earlier
        row = row if origin.kept is None else int(np.flatnonzero(origin.kept)[row])
        place = f"row {row} of {origin.name}"
    else:
        place = f"row {events.users[at]}, column {events.items[at]} of {origin.name}"
    more = f" (as do {len(strays) - 1:,} more)" if len(strays) > 1 else ""
    return ValueError(
        f"{place} has the time {_times.show(events.times[at], events.dated)}, which lies far "
        f"after {others}{more}: they end at {_times.show(previous, events.dated)}. A half-life "
        f"or a split counts back from the latest time, so this one would decide the result. "
        f"{remedy}."
    )
