"""A progress bar for long work, shown only where a person is watching."""

import sys
import time
from typing import Any, Self

DELAY_SECONDS = 1.0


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
