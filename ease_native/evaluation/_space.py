"""The parameters that `tune` searches, on axes along which they hardly disturb each other.

Most axes are declared with their parameters. The others depend on the data:

- "strength" is the logarithm of the mean ridge penalty, relative to the mean term of the Gram
  matrix's diagonal, so that it stays right when damping or a half-life shrinks that matrix.
- "mix" is the share of the ridge penalty that is dropout's.
- "half_life" counts from none at all, and then down from twice the data's span.
- "trending_weight" is relative to a typical recommendation's score, which each fit changes.
- Any other is the logarithm of its parameter.
"""

import math
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from ease_native._toolkit import DEFAULT_HALF_LIFE_DAYS, ONLY_TRENDING, Dataset
from ease_native._trials import Trials
from ease_native.evaluation import _baselines
from ease_native.evaluation._search import Axis, Point
from ease_native.parameters import Declaration

FOURFOLD = math.log(4)
# The ridge penalty to start from, where only dropout supplies it.
FIRST_RIDGE = 20


def rounded(value: float) -> float:
    return float(f"{value:.3g}")


class Space:
    """Each step along one of `fit_axes` takes a new fit. One fit serves all of `free_axes`."""

    def __init__(
        self,
        trials: Trials,
        data: Dataset,
        searched: Mapping[str, Declaration],
        start: dict[str, Any],
    ) -> None:
        self._trials, self._names, self._start = trials, set(searched), start
        self._users_per_item = float(data.popularity[data.popularity > 0].mean())
        self._span = 0.0
        if data.events is not None and data.events.times is not None:
            self._span = float(np.ptp(np.quantile(data.events.times, [0.01, 1])))
        self.fit_axes = self._ridge_axes(searched)
        self.free_axes: dict[str, Axis] = {}
        self._logarithmic: set[str] = set()
        # Within a fit, the scales that matter most come first, and the trend comes last.
        scales = [name for name in searched if searched[name].changes == "weights"]
        for name in [*reversed(scales), *(name for name in searched if name not in scales)]:
            if axis := self._axis(name, searched[name], data):
                is_free = searched[name].changes in ("weights", "scores")
                (self.free_axes if is_free else self.fit_axes)[name] = axis

    def _ridge_axes(self, names: Collection[str]) -> dict[str, Axis]:
        if "regularization" not in names and "dropout" not in names:
            return {}
        plain = self._start["regularization"] if "regularization" in names else 0
        dropout = self._start["dropout"] if "dropout" in names else 0
        ridge = plain + dropout / (1 - dropout) * self._users_per_item or FIRST_RIDGE
        first = math.log(ridge / self._trials.mean_square(self._start))
        axes = {"strength": Axis(first, -FOURFOLD, min(first, 0) - 7, max(first, 9) + 7)}
        if "regularization" in names and "dropout" in names:
            axes["mix"] = Axis(1 - plain / ridge, 0.5, 0, 1)
        return axes

    def _axis(self, name: str, declaration: Declaration, data: Dataset) -> Axis | None:
        assert declaration.search is not None
        if name in ("regularization", "dropout", "nonnegative"):
            return None
        if declaration.search.when == "times" and not self._span:
            return None
        if declaration.search.axis:
            return Axis(*declaration.search.axis)
        if name == "half_life":
            return Axis(0, 2 * FOURFOLD, 0, 8)
        if name == "trending_weight":
            return Axis(0, 2, 0, 8)
        self._logarithmic.add(name)
        if name == "trend_half_life":
            assert data.events is not None
            first = DEFAULT_HALF_LIFE_DAYS
            if not data.events.dated:
                first = _baselines.recent_window(data.events, None) / 2
            low, high = math.log(self._span / 2000), math.log(self._span)
            return Axis(min(max(math.log(first), low), high), -math.log(3), low, high)
        first = math.log(self._start[name])
        return Axis(first, 1.5 * FOURFOLD, first - 7, first + 12)

    def _values(self, point: Point) -> dict[str, Any]:
        return {
            name: rounded(math.exp(place)) if name in self._logarithmic else round(place, 3) + 0.0
            for name, place in point.items()
            if name in self._names
        }

    def of_fit(self, point: Point) -> dict[str, Any]:
        """All the parameters, at a point on `fit_axes`."""
        values = self._start | self._values(point)
        if "half_life" in point:
            length = rounded(2 * self._span * math.exp(-point["half_life"]))
            values["half_life"] = length if point["half_life"] else None
        if "strength" in point:
            ridge = math.exp(point["strength"]) * self._trials.mean_square(values)
            mix = point.get("mix", float("dropout" in self._names))
            if "regularization" in self._names:
                values["regularization"] = rounded(ridge * (1 - mix))
            if "dropout" in self._names:
                odds = min(rounded(ridge * mix / self._users_per_item), 1e6)
                values["dropout"] = round(odds / (1 + odds), 3 + round(abs(math.log10(odds or 1))))
        return values

    def of_trial(self, of_fit: dict[str, Any], point: Point, usual_score: float) -> dict[str, Any]:
        """All the parameters, at a point on `free_axes`."""
        values = of_fit | self._values(point)
        if "trending_weight" in point:
            weight = rounded(usual_score / 10 * math.expm1(point["trending_weight"]))
            values["trending_weight"] = min(weight, ONLY_TRENDING / 2)
        if "trend_half_life" in point and not values["trend"] and not values["trending_weight"]:
            values["trend_half_life"] = None
        return values
