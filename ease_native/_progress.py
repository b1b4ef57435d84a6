"""Long work: cut into steps so that Ctrl-C gets through, with a bar where a person is watching."""

import sys
import time
from collections.abc import Callable
from typing import Any, Self

Report = Callable[[float], None]

DELAY_SECONDS = 1.0


def unreported(work: float) -> None:
    """The report of work that is too short to show."""


def spans(total: int, step: float, first: int = 0) -> list[slice]:
    """Consecutive slices of range(first, total), each of at least one element."""
    if first < total <= step:
        return [slice(first, total)]
    step = max(1, int(step))
    return [slice(start, min(start + step, total)) for start in range(first, total, step)]


class Progress:
    """Counts work towards `total`. The bar appears only once the work has proved long."""

    __slots__ = ("_bar", "_done", "_due", "_label", "_total")

    def __init__(self, label: str, total: float) -> None:
        self._label, self._total, self._done = label, total, 0.0
        self._due = time.monotonic() + DELAY_SECONDS
        self._bar: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def advance(self, work: float) -> None:
        self._done += work
        if self._bar is not None:
            self._bar.update(min(self._done, self._total) - self._bar.n)
        elif self._done < self._total and time.monotonic() >= self._due and _watched():
            from tqdm import tqdm

            self._bar = tqdm(
                desc=self._label,
                total=self._total,
                initial=self._done,
                leave=False,
                bar_format="{l_bar}{bar}| {remaining} left",
            )


def _watched() -> bool:
    ipython = sys.modules.get("IPython")
    in_notebook = ipython is not None and hasattr(ipython.get_ipython(), "kernel")
    return in_notebook or (sys.stderr is not None and sys.stderr.isatty())
