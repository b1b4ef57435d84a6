"""Finds a maximum in few evaluations, by bracketing it along one axis after another."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

Point = dict[str, float]


class Axis(NamedTuple):
    start: float
    step: float  # the first; its sign is the likelier way up
    low: float
    high: float


def bracket(
    score: Callable[[float], float], axis: Axis, at_start: float, n_refinements: int
) -> tuple[float, float]:
    """The best place and its score.

    While the best lies at an edge, the range widens. Then parabolas close in on it.
    """
    scores, step = {axis.start: at_start}, abs(axis.step)
    while True:
        best, places = max(scores, key=scores.__getitem__), sorted(scores)
        edges = [(places[0], -1, axis.low), (places[-1], 1, axis.high)][
            :: -1 if axis.step > 0 else 1
        ]
        for edge, way, limit in edges:
            if scores[edge] >= scores[best] and edge != limit:
                stride = max(step, abs(edge - axis.start) * 2 / 3)
                place = edge + way * stride
                place = limit if way * (limit - place) < step / 4 else place
                break
        else:
            middle = min(max(places.index(best), 1), len(places) - 2)
            place = _vertex({x: scores[x] for x in places[middle - 1 : middle + 2]}, best)
            new = places[0] < place < places[-1] and min(abs(place - x) for x in places) > step / 8
            if not new and n_refinements > 1 and best == places[middle]:
                # So wide a parabola may be wrong: halve the wider gap beside the best.
                beside = places[middle - 1], places[middle + 1]
                neighbour = max(beside, key=lambda x: (round(abs(x - best), 9), scores[x]))
                place, new = (best + neighbour) / 2, True
            if not n_refinements or not new:
                return best, scores[best]
            n_refinements -= 1
        scores[place] = score(place)


def _vertex(scores: Mapping[float, float], otherwise: float) -> float:
    """Where the parabola through three points peaks, if it does."""
    if len(scores) < 3 or not all(map(math.isfinite, scores.values())):
        return otherwise
    (a, fa), (b, fb), (c, fc) = scores.items()
    left, right = (fb - fa) / (b - a), (fc - fb) / (c - b)
    return (a + b) / 2 + left / (left - right) * (c - a) / 2 if left > right else otherwise


def climb(
    score: Callable[[Point], float], axes: Mapping[str, Axis], n_rounds: int, n_refinements: int = 1
) -> tuple[Point, float]:
    """The best point found and its score. Each round searches every axis, in shorter steps."""
    point = {name: axis.start for name, axis in axes.items()}
    best = score(point)
    for number in range(n_rounds):
        before = best
        for name, axis in axes.items():
            axis = axis._replace(start=point[name], step=axis.step * 0.6**number)

            def along(place: float, name: str = name) -> float:
                return score({**point, name: place})

            point[name], best = bracket(along, axis, best, n_refinements)
        if best <= before:
            break
    return point, best
