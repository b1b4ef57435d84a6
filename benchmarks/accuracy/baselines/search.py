"""Hill climbing on a grid, which spends few trials and can tell whether it found a peak."""

from collections.abc import Callable
from typing import Any

Setting = dict[str, Any]

# For each parameter: where to start, and its values in order.
Space = dict[str, tuple[Any, list[Any]]]


def climb(space: Space, score: Callable[[Setting], float], limit: int) -> bool:
    """Move along one parameter at a time while the score rises; `score` keeps the records.

    Return True once no neighbour is better, or False if that takes more than `limit` settings.
    """
    best = {name: start for name, (start, _) in space.items()}
    tried, highest, previous = [best], score(best), None
    while best != previous:
        previous = best
        for name, (_, values) in space.items():
            for step in (1, -1):
                while 0 <= (index := values.index(best[name]) + step) < len(values):
                    setting = best | {name: values[index]}
                    if setting in tried:
                        break
                    if len(tried) == limit:
                        return False
                    tried.append(setting)
                    if (value := score(setting)) <= highest:
                        break
                    best, highest = setting, value
    return True


def edges(space: Space, setting: Setting) -> list[str]:
    """Name the numbers that lie at an end of their range, where that end is not 0."""
    return [
        name
        for name, (_, values) in space.items()
        if len(values) > 1
        and isinstance(setting[name], int | float)
        and setting[name] in {values[0], values[-1]} - {0}
    ]
