"""Cuts long work into steps, between which Ctrl-C gets through and progress is reported."""

from collections.abc import Callable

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
