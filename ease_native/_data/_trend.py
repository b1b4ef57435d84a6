"""What is current: the factor and the term by which recent interactions move each item's score.

Let t_j be item j's users, each decayed by `trend_half_life`, and s_j the same at `half_life`, or
their number without one. With lift = (t + 0.1) / (s + 1), scaled to a mean of 1:

    score_j = (x B)_j lift_j^trend + trending_weight t_j / max(t)

The factor is Steck's rescaling to recent popularity (2019). Neither part changes the weights.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ease_native._data import _strays, _times
from ease_native._data._events import MAX_HALVINGS, Events
from ease_native._errors import Message
from ease_native._runtime._lazy import lazy
from ease_native.typing import Array, Duration

DEFAULT_HALF_LIFE_DAYS = 7.0
# With this trending_weight, the largest, the history counts for nothing.
ONLY_TRENDING = 1e6


@dataclass(frozen=True)
class Trend:
    """Each array has an element for each item. A score becomes score * factor + offset."""

    factors: Array  # float32, as the kernels take them
    offsets: Array  # float32
    buyers: Array  # t, which also settles equal scores

    @lazy
    def max_factor(self) -> float:
        return float(self.factors.max())

    def apply(self, scores: Array) -> None:
        """Adjust every item's score in place, as the kernels do while they rank."""
        scores *= self.factors
        scores += self.offsets


class Trends:
    """Works out the trend of some events under any parameters, and keeps what those share."""

    def __init__(self, events: Events | None) -> None:
        self._events = events
        self._pairs: dict[float, tuple[Array, Array]] = {}
        self._counts: dict[tuple[Any, ...], Array] = {}

    def of(self, parameters: Mapping[str, Any]) -> Trend | None:
        """The trend, or None if the parameters ask for none."""
        power, weight, events = parameters["trend"], parameters["trending_weight"], self._events
        if not power and not weight:
            return None
        if events is None or events.times is None:
            raise ValueError(Message("a trend needs the interactions' times; pass {time=} to fit"))
        if not len(events.times):
            return None
        half_life, window = parameters["trend_half_life"], parameters["trend_window"]
        if half_life is None and window is None:
            if not events.dated:
                text = "the times are plain numbers, so give {trend_half_life=} in their unit"
                raise ValueError(Message(text))
            half_life = DEFAULT_HALF_LIFE_DAYS
        buyers = self._count(events, "trend_half_life", half_life, window)
        usual = self._count(events, "half_life", parameters.get("half_life"), None)
        lift = (buyers + 0.1) / (usual + 1)
        factors = (lift / lift.mean()) ** float(power) * (weight < ONLY_TRENDING)
        offsets = float(weight) * buyers / (buyers.max() or 1)
        return Trend(factors.astype(np.float32), offsets.astype(np.float32), buyers)

    def _count(
        self, events: Events, name: str, half_life: Duration | None, window: Duration | None
    ) -> Array:
        """Each item's users within the window, of whom one that is a half-life old counts half."""
        if (half_life, window) not in self._counts:
            length = np.inf
            if window is not None:
                length = _times.duration(window, events.dated, "trend_window")
            if length not in self._pairs:
                self._pairs[length] = _pairs_within(events, length)
            items, ages = self._pairs[length]
            unit = np.inf if half_life is None else checked_half_life(events, half_life, name)
            shares = np.exp2(-np.minimum(ages / unit, MAX_HALVINGS))
            self._counts[half_life, window] = 1.0 * np.bincount(items, shares, events.shape[1])
        return self._counts[half_life, window]


def _pairs_within(events: Events, window: float) -> tuple[Array, Array]:
    """The item of each pair with a positive value, and the time since the pair's latest event."""
    assert events.times is not None
    now = events.times.max()
    if window < np.inf:
        _strays.require_none(events, window)
        events = events.where(events.times > now - window)
    pairs = events.rows("the interactions").positive()
    return pairs.indices, now - events.latest(pairs)


def checked_half_life(events: Events, given: Duration, name: str) -> float:
    """Refuse a half-life that a stray time, or a mistake about the unit, would make senseless."""
    assert events.times is not None
    half_life = _times.duration(given, events.dated, name)
    _strays.require_none(events, half_life)
    n_ancient = np.count_nonzero(events.times < events.times.max() - 1e4 * half_life)
    if 2 * n_ancient > len(events.times):
        raise ValueError(
            f"{name} is {half_life:g}, but most interactions are over 10,000 times as old. It "
            f"counts {'days' if events.dated else 'in the unit of the times'}."
        )
    return half_life
