"""Cuts long work into steps, between which Ctrl-C gets through and progress is reported."""

from collections.abc import Callable

import numpy as np

from ease_native.typing import Array

# Is told how much work a step has done.
Report = Callable[[float], None]


def unreported(work: float) -> None:
    """The report of work that is too short to show."""


def spans(total: int, step: float, first: int = 0) -> list[slice]:
    """Consecutive slices of range(first, total), each of at least one element."""
    if first < total <= step:
        return [slice(first, total)]
    step = max(1, int(step))
    return [slice(start, min(start + step, total)) for start in range(first, total, step)]


def runs(costs: Array, step: float) -> list[slice]:
    """Consecutive slices of `costs`, each of which sums to less than `step` plus its first cost."""
    ends = np.flatnonzero(np.diff(np.cumsum(costs) // step)) + 1
    edges = [0, *ends.tolist(), len(costs)]
    return list(map(slice, edges, edges[1:])) if len(costs) else []
