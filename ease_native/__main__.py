"""The `ease-native` command's process: its signals, its imports and its exit status."""

import gc
import os
import signal
import sys
import threading
from importlib.util import find_spec

SECONDS_TO_CLEAN_UP = 2


class _Stop:
    """Turns Ctrl-C and its like into an exit that cleans up and prints no traceback."""

    status = 0

    def __init__(self) -> None:
        for name in ("SIGINT", "SIGTERM", "SIGHUP"):
            number = getattr(signal, name, None)
            if number and signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                signal.signal(number, self.unwind)

    def unwind(self, number: int, _frame: object) -> None:
        self.status = 128 + number
        # Raised inside a destructor or a callback, the exception would be printed and ignored.
        sys.unraisablehook = lambda _: os._exit(self.status)
        # A library may also swallow it, or wait for its work. Files survive a sudden exit whole.
        threading.Timer(SECONDS_TO_CLEAN_UP, os._exit, [self.status]).start()
        raise KeyboardInterrupt


class _WithoutPandas:
    """PyArrow and DuckDB import pandas if they can, which would double a small job's time."""

    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("the command does without pandas", name=name)


def main() -> None:
    stop, status = _Stop(), 0
    try:
        if not all(map(find_spec, ("typer", "rich"))):
            raise SystemExit('The ease-native command needs the extra "cli": pip install ".[cli]"')
        if sys.argv[1:2] != ["demo"]:
            sys.meta_path.insert(0, _WithoutPandas())

        from ease_native import _cli

        status = _cli.run(sys.argv[1:])
    except BaseException:  # a library may have turned the interrupt into an error of its own
        if not stop.status:
            raise
    finally:
        signal.signal(signal.SIGINT, lambda number, _: os._exit(128 + number))
    if stop.status:
        # An ordinary exit may wait for a library's threads, or end by the signal after all.
        gc.collect()  # closes suspended readers, which remove their temporary folders
        os._exit(stop.status)
    sys.exit(status)


if __name__ == "__main__":
    main()
