"""Refuses a few times that lie far beyond all others, where the latest time decides a result.

A half-life and a horizon both count back from the latest time, so one mistyped year would halve
every other value to nothing, or leave one row to test on. An honest gap, as when a shop was closed,
is shorter or is followed by many users. docs/guide.md states the rule for users.
"""

import time

import numpy as np

from ease_native._data import _times
from ease_native._data._events import Events, Recency
from ease_native.typing import Array

# A gap of over a year is refused if no more than these users, with this share of the rows, follow.
FEW_USERS, FEW_ROWS = 3, 0.05
# A gap of over this many years, or into the future, is refused if no more than this share follows.
MANY_YEARS, MINORITY = 5, 0.2
# In sparse data long gaps are usual, so a gap must also be this many times the mean one.
MEAN_GAPS = 20
# A year as dates count it, as Unix seconds to nanoseconds do, and as numbers like 20241231 do.
DAYS, SECONDS, DIGITS = 366.0, 366 * 86400.0, 10_000.0


def require_none(events: Events, length: float = 0.0, *, is_horizon: bool = False) -> None:
    """Raise a ValueError that names a stray time among events that have just been read.

    `length` is the half-life or horizon; a gap that is shorter does no harm. With `is_horizon`, a
    month counts as a year otherwise does, since a test on so few users would be worthless.
    """
    if (
        events.times is None
        or events.origin is None
        or not (most := int(MINORITY * len(events.times)))
    ):
        return
    n = len(events.times)
    early = int(FEW_ROWS * n)  # the span starts here, so that no stray early time stretches it
    ordered = np.partition(events.times, (early, n - most - 1))
    tail = np.sort(ordered[n - most - 1 :])
    earlier, gaps, n_after = tail[:-1], np.diff(tail), np.arange(most, 0, -1)
    spans = earlier - ordered[early]
    year = _year(tail[0], spans[0], events.dated)
    unusual = gaps > np.maximum(length, MEAN_GAPS * spans / n)
    stray = unusual & _is_far(earlier, tail[1:], year, events.dated)
    long = unusual & (gaps > (year / 12 if is_horizon else year)) & (n_after <= FEW_ROWS * n)
    if long.any():
        latest = np.full(events.shape[0] + FEW_USERS + 1, -np.inf)  # of each user
        np.maximum.at(latest, events.users, events.times)
        stray |= long & (earlier >= np.sort(latest)[-FEW_USERS - 1])
    if stray.any():
        end = earlier[stray.argmax()]
        raise _error(events, events.times > end, end, "all the others")


def require_none_in_histories(events: Events, recency: Recency) -> None:
    """As `require_none`, for each user apart, since a history decays from its own latest event."""
    assert events.times is not None
    year = _year(recency.now, abs(recency.now), events.dated)
    late = _is_far(recency.now, events.times, year, events.dated)
    if not late.any():
        return
    n_users = events.shape[0]
    before = np.full(n_users, -np.inf)  # each user's latest event that is not late
    np.maximum.at(before, events.users[~late], events.times[~late])
    n_late, n_others = (
        np.bincount(events.users[part], minlength=n_users) for part in (late, ~late)
    )
    previous = before[events.users]
    stray = (
        late & (n_late <= n_others)[events.users] & (events.times - previous > recency.half_life)
    )
    stray &= _is_far(previous, events.times, year, events.dated)
    if stray.any():
        at = stray.argmax()
        own = stray & (events.users == events.users[at])
        raise _error(events, own, previous[at], "that user's others")


def _year(latest: float, span: float, dated: bool) -> float:
    """How long a year is in the times' unit. For plain numbers it is judged from their size."""
    if dated:
        return DAYS
    if 1900 * DIGITS < latest < 2100 * DIGITS:
        return DIGITS
    for per_second in (1, 1e3, 1e6, 1e9):
        if 10 * SECONDS < latest / per_second < 100 * SECONDS:
            return SECONDS * per_second
    return min(max(DAYS, span), 10 * span) if span else DAYS


def _is_far(earlier: float | Array, later: float | Array, year: float, dated: bool) -> Array:
    """Whether `later` follows after many years, or after a month on a date that is yet to come."""
    gap = np.subtract(later, earlier)
    tomorrow = time.time() / 86400 + 1
    ahead = dated & np.less(earlier, tomorrow) & np.greater(later, tomorrow) & (gap > year / 12)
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
