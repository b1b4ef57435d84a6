"""The parameters that `tune` searches, on axes along which they hardly disturb each other.

"strength" is the logarithm of the mean of d, relative to the mean term of G's diagonal, so that it
stays right when damping or a half-life shrinks G. "mix" is the share of d that is dropout's.
"""

import math
from collections.abc import Collection
from typing import Any

import numpy as np

from ease_native._data._dataset import Dataset
from ease_native._linalg._gram import SparseGram, user_weights
from ease_native.evaluation._search import Axis, Point

# These only scale P's rows and columns, and so need no new inverse.
SCALES = {
    "popularity_penalty": Axis(0, 0.1, -1, 1),
    "item_damping": Axis(0, 0.15, 0, 1),
    "max_diagonal": Axis(0, 0.2, 0, 1),
}
VARIANTS = ("dropout", "user_damping", *SCALES, "nonnegative")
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
        unit = self._unit(data.decayed(start["half_life"]), start["user_damping"])
        first = math.log((start["regularization"] if "regularization" in names else 20) / unit)
        ridges = len({"regularization", "dropout"} & set(names))
        axes = {
            "strength": ridges and Axis(first, -FOURFOLD, min(first, 0) - 7, max(first, 9) + 7),
            "half_life": "half_life" in names and self._span and Axis(0, 2 * FOURFOLD, 0, 8),
            "feature_weight": "feature_weight" in names and Axis(0, 1.5 * FOURFOLD, -7, 12),
            "mix": ridges == 2 and Axis(0, 0.5, 0, 1),
            "user_damping": "user_damping" in names and Axis(0, 0.4, 0, 1),
        }
        self.axes = {name: axis for name, axis in axes.items() if isinstance(axis, Axis)}

    @staticmethod
    def _unit(data: Dataset, user_damping: float) -> float:
        """The mean of w x² over the interactions."""
        assert data.histories is not None
        gram = SparseGram(data.histories, user_weights(data.histories, user_damping))
        return float(gram.diagonal.sum()) / len(data.histories.indices)

    def half_life(self, point: Point) -> Any:
        """The axis counts from none at all, and then down from twice the data's span."""
        if not point.get("half_life"):
            return self._start["half_life"]
        return rounded(2 * self._span * math.exp(-point["half_life"]))

    def parameters(self, point: Point, data: Dataset) -> dict[str, Any]:
        """`data` has the point's half-life."""
        values = {**self._start, "half_life": self.half_life(point)}
        if "user_damping" in point:
            values["user_damping"] = rounded(point["user_damping"])
        if "feature_weight" in point:
            values["feature_weight"] = rounded(math.exp(point["feature_weight"]))
        if "strength" in point:
            ridge = math.exp(point["strength"]) * self._unit(data, values["user_damping"])
            mix = point.get("mix", float("dropout" in self._names))
            if "regularization" in self._names:
                values["regularization"] = rounded(ridge * (1 - mix))
            if "dropout" in self._names:
                odds = min(rounded(ridge * mix / self._users_per_item), 1e6)
                values["dropout"] = round(odds / (1 + odds), 3 + round(abs(math.log10(odds or 1))))
        return values
