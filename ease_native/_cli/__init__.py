"""The `ease-native` command. The library is imported inside the commands, so help is quick."""

import logging
import os
import re
import signal
import sys
import warnings
from collections.abc import Sequence
from functools import partial

import typer

from ease_native._cli import groups, output, querying, training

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
_OPTIONS = "user|item|value|time|where|encoding|delimiter|decimal|date_order|sheet|format|before"
# What stands in quotes is the user's, and stays.
_ARGUMENTS = re.compile(
    "|".join(map(re.escape, _SPELLINGS)) + rf"""|\b({_OPTIONS})=|(?<!\w)('[^']*'|"[^"]*")"""
)
# Where --user and --item are ids, the columns have other options.
_QUERIES = ("recommend", "similar", "explain", "forget")


def _say(command: str, message: object) -> None:
    """One line of plain text on standard error."""

    def spell(found: re.Match[str]) -> str:
        if not found[1]:
            return _SPELLINGS.get(found[0], found[0])
        is_column = command in _QUERIES and found[1] in ("user", "item", "value")
        return f"--{found[1].replace('_', '-')}{'-column' * is_column}"

    text = _ARGUMENTS.sub(spell, str(message))
    print(output.printable(" ".join(text.splitlines())), file=sys.stderr)


class _Messages(logging.Handler):
    def __init__(self, command: str) -> None:
        super().__init__()
        self.say = partial(_say, command)

    def emit(self, record: logging.LogRecord) -> None:
        self.say(record.getMessage())


def run(arguments: Sequence[str]) -> int:
    """The exit status. A mistake gets one line."""
    logger, handler = logging.getLogger("ease_native.files"), _Messages("".join(arguments[:1]))
    say = handler.say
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


class _WithoutPandas:
    """PyArrow and DuckDB import pandas if they can, which would double a small job's time."""

    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("the command does without pandas", name=name)


def main() -> None:
    # So that a job that is stopped removes its temporary files too.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    if sys.argv[1:2] != ["demo"]:
        sys.meta_path.insert(0, _WithoutPandas())
    sys.exit(run(sys.argv[1:]))
