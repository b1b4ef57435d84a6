"""The `ease-native` command. The library is imported inside the commands, so help is quick."""

import logging
import os
import re
import signal
import sys
import warnings
from collections.abc import Sequence

import typer

from ease_native._cli import groups, querying, training

app = typer.Typer(add_completion=False, help="The EASE recommender.")


def demo() -> None:
    """Fit a year of real grocery baskets, and recommend for a few new ones."""
    from ease_native._cli.demo import tour

    tour()


for _command in (
    training.fit,
    querying.recommend,
    querying.similar,
    querying.explain,
    training.evaluate,
    training.tune,
    training.update,
    training.forget,
    querying.info,
    demo,
):
    app.command()(groups.flattened(_command))

# The library's messages name its arguments. These are their spellings here.
_SPELLINGS = {
    "histories=": "--history",
    "unknown_users='popular'": "--unknown-users popular",
    "missing_ok=True": "--missing-ok",
    "include_users=False": "--no-users",
    "header=": "--header or --no-header",
    "users=": "--user",
    "items=": "--item",
    "title=": "--title-column",
}
_ARGUMENTS = re.compile(
    "|".join(map(re.escape, _SPELLINGS))
    + r"|\b(user|item|value|time|where|encoding|delimiter|decimal|date_order|sheet|format|before)="
)


def say(message: object) -> None:
    """One line of plain text on standard error."""
    text = _ARGUMENTS.sub(
        lambda m: _SPELLINGS.get(m[0], f"--{m[1]}".replace("_", "-")), str(message)
    )
    print(querying.printable(" ".join(text.splitlines())), file=sys.stderr)


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


def run(arguments: Sequence[str]) -> int:
    """The exit status. A mistake gets one line."""
    logger, handler = logging.getLogger("ease_native.files"), _Messages()
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", UserWarning)
            warnings.showwarning = lambda message, *_, **__: say(message)
            status = app(list(arguments) or ["--help"], "ease-native", standalone_mode=False)
        sys.stdout.flush()
        return int(status or 0)
    except BrokenPipeError:  # the reader, such as head, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except typer.TyperException as error:
        say(f"Error: {error.format_message()}")
        return 2
    except (ImportError, MemoryError, OSError, TypeError, ValueError) as error:
        say(f"Error: {error}")
        return 1
    finally:
        logger.removeHandler(handler)


def main() -> None:
    # So that a job that is stopped removes its temporary files too.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    sys.exit(run(sys.argv[1:]))
