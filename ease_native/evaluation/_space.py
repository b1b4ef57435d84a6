"""The parameters that `tune` searches, on axes along which they hardly disturb each other.

"strength" is the logarithm of the mean of d, relative to the mean term of G's diagonal, so that it
stays right when damping or a half-life shrinks G. "mix" is the share of d that is dropout's.
"""

import math
from collections.abc import Collection
from typing import Any

import numpy as np

from ease_native._toolkit import Dataset
from ease_native._trials import mean_square
from ease_native.evaluation._search import Axis, Point
from ease_native.parameters import declarations

SEARCHES = {name: of.search for name, of in declarations().items() if of.search}
VARIANTS = [name for name, search in SEARCHES.items() if search.when == "variants"]
# The axes that need no new inverse.
SCALES = {
    name: Axis(*search.axis)
    for name, search in reversed(SEARCHES.items())
    if search.axis and declarations()[name].changes == "weights"
}
FOURFOLD = math.log(4)


def rounded(value: float) -> float:
    return float(f"{value:.3g}")


class Space:
    def __init__(self, data: Dataset, names: Collection[str], start: dict[str, Any]) -> None:
        self._names, self._start = names, start
        self._users_per_item = float(data.popularity[data.popularity > 0].mean())
        self._span = 0.0
        if data.events is not None and data.events.times is not None:
            self._span = float(np.ptp(np.quantile(data.events.times, [0.01, 1])))
        unit = mean_square(data.decayed(start["half_life"]), start["user_damping"])
        first = math.log((start["regularization"] if "regularization" in names else 20) / unit)
        ridges = len({"regularization", "dropout"} & set(names))
        axes = {
            "strength": ridges and Axis(first, -FOURFOLD, min(first, 0) - 7, max(first, 9) + 7),
            "half_life": "half_life" in names and self._span and Axis(0, 2 * FOURFOLD, 0, 8),
            "feature_weight": "feature_weight" in names and Axis(0, 1.5 * FOURFOLD, -7, 12),
            "mix": ridges == 2 and Axis(0, 0.5, 0, 1),
        }
        self.axes = {name: axis for name, axis in axes.items() if isinstance(axis, Axis)}
        for name in names:
            if (declared := SEARCHES[name].axis) and name not in SCALES:
                self.axes[name] = Axis(*declared)

    def half_life(self, point: Point) -> Any:
        """The axis counts from none at all, and then down from twice the data's span."""
        if not point.get("half_life"):
            return self._start["half_life"]
        return rounded(2 * self._span * math.exp(-point["half_life"]))

    def parameters(self, point: Point, data: Dataset) -> dict[str, Any]:
        """`data` has the point's half-life."""
        values = dict(self._start)
        values |= {name: rounded(point[name]) for name in self._names if name in point}
        values["half_life"] = self.half_life(point)
        if "feature_weight" in point:
            values["feature_weight"] = rounded(math.exp(point["feature_weight"]))
        if "strength" in point:
            ridge = math.exp(point["strength"]) * mean_square(data, values["user_damping"])
            mix = point.get("mix", float("dropout" in self._names))
            if "regularization" in self._names:
                values["regularization"] = rounded(ridge * (1 - mix))
            if "dropout" in self._names:
                odds = min(rounded(ridge * mix / self._users_per_item), 1e6)
                values["dropout"] = round(odds / (1 + odds), 3 + round(abs(math.log10(odds or 1))))
        return values
