"""The baselines that a model has to beat.

Each goes through the ordinary ranking, with trivial weights and its own order for equal scores.
"""

import numpy as np

from ease_native import Message, _toolkit
from ease_native._toolkit import Events, Provenance, Rows, TieOrder
from ease_native.evaluation._metrics import Hits
from ease_native.evaluation._test_set import TestSet
from ease_native.typing import Array, Duration

RECENT_DAYS = 14
RECENT_SHARE = 0.05  # of the interactions, where the times' unit is unknown


def recent_window(events: Events, recent: Duration | None) -> float:
    """How far back from the latest time the recent bestsellers are counted."""
    times = events.times
    assert times is not None
    if recent is None and not events.dated:
        first = np.quantile(times, 1 - RECENT_SHARE, method="lower")
        before = times[times < first].max(initial=first - 1 - np.ptp(times))
        return float(times.max() - (first + before) / 2)
    length = _toolkit.duration(RECENT_DAYS if recent is None else recent, events.dated, "recent")
    # A model that was loaded no longer knows which rows its events came from.
    origin = events.origin or Provenance("the model", True, n_earlier=len(times))
    _toolkit.refuse_stray_times(events._replace(origin=origin), length)
    return length


def rank(test_set: TestSet, k: int, recent: Duration | None) -> tuple[dict[str, Hits], list[str]]:
    """The baselines by name, under the test set's filters and boosts, and what to say of them."""
    data, n_items = test_set.data, len(test_set.data.items)
    nothing = _toolkit.diagonal_weights(np.zeros(n_items))
    order = _by_sales(test_set, data.popularity)
    hits = {"popular": test_set.rank(nothing, test_set.histories, k, order, boosted=True)}
    notes = ['"popular" ranks the items by their number of training users.']
    events = data.events
    if events is not None and events.times is not None and data.histories is not None:
        length = recent_window(events, recent)
        lately = events.times > events.times.max() - length
        order = _by_sales(test_set, events.where(lately).rows("the log").positive().column_counts())
        hits["recent"] = test_set.rank(nothing, test_set.histories, k, order, boosted=True)
        since = _toolkit.show(events.times[lately].min(), events.dated)
        notes.append(f'"recent" ranks them by their buyers since {since}.')
    elif recent is not None:
        raise ValueError(Message("recent needs the training data's times; pass {time=} to fit"))
    if test_set.exclude_seen:
        if "recent" in hits:  # which is all that remains of "buy again"
            hits["buy again"] = hits["recent"]
    elif "recent" in hits or test_set.pairs_in(test_set.histories).any():
        own = _toolkit.diagonal_weights(
            np.ones(n_items) if test_set.boost is None else test_set.boost
        )
        hits["buy again"] = test_set.rank(own, _habits(test_set), k, order, boosted=True)
        by = "by how often and how lately" if "recent" in hits else "and would do better with times"
        notes.append(f'"buy again" puts a user\'s own items first, {by}.')
    return hits, notes


def _by_sales(test_set: TestSet, sales: Array) -> TieOrder:
    """The allowed items by their sales times their boosts, and then by plain popularity."""
    items = np.sort(test_set.order.items)
    boost = np.ones(len(items)) if test_set.boost is None else test_set.boost[items]
    keys = -test_set.data.popularity[items], -boost, -sales[items] * boost
    return TieOrder.of(items[np.lexsort(keys)], len(sales))


def _habits(test_set: TestSet) -> Rows:
    """Each user's own items, valued by how often and how lately they were bought."""
    data = test_set.data
    if test_set.given is None:
        assert data.histories is not None
        if data.events is not None and data.events.times is not None:
            return test_set.of_users(_by_habit(data.histories, data.events))
    else:
        rows, events, users = test_set.given_events()
        if events is not None:
            return _by_habit(rows, events).take(users)
    return test_set.histories.positive()


def _by_habit(rows: Rows, events: Events) -> Rows:
    """Each pair's purchases, plus a fraction that grows with the time of the latest."""
    rows = rows.positive()
    events = events if events.values is None else events.where(events.values > 0)
    counts = np.bincount(
        rows.find(events.users, events.items) + 1, minlength=len(rows.indices) + 1
    )[1:]
    latest = events.latest(rows)
    fractions = (latest - latest.min()) / (2 * np.ptp(latest) or 1) if len(latest) else 0.0
    return rows._replace(values=counts + fractions)
