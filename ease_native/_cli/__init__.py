"""The `ease-native` command. The library is imported inside the commands, so help is quick."""

import errno
import logging
import os
import re
import sys
import warnings
from collections.abc import Sequence
from functools import partial

import typer

from ease_native._cli import groups, info, output, querying, training, updating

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
    updating.update,
    updating.forget,
    info.info,
    demo,
):
    app.command()(groups.flattened(_command))

# The library's messages name its arguments. These are their spellings here.
_SPELLINGS = {
    "histories=": "--history",
    "unknown_users='popular'": "--unknown-users popular",
    "missing_ok=True": "--missing-ok",
    "include_users=False": "--no-users",
    "allow_overlap=True": "--allow-overlap",
    "exclude_seen=False": "--include-seen",
    "exclude_seen=True": "--exclude-seen",
    "separator=": "--feature-separator",
    "header=": "--header or --no-header",
    "users=": "--user",
    "items=": "--item",
    "title=": "--title-column",
}
_OPTIONS = (
    "user|item|value|time|where|encoding|delimiter|quote|escape|layout|decimal|date_order|"
    "time_format|sheet|format|before|min_items|min_users|half_life|cutoff|horizon"
)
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
        is_column = command in _QUERIES and found[1] in ("user", "item", "value", "time")
        has_value = re.match(r"""[\w'"]""", found.string[found.end() :])
        option = f"--{found[1].replace('_', '-')}{'-column' * is_column}"
        return f"{option} " if has_value else option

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
    except typer.TyperException as error:
        say(f"Error: {error.format_message()}")
        return 2
    except (Exception, KeyboardInterrupt) as error:
        if _is_interrupt(error):
            return 130
        if _is_closed_pipe(error):  # the reader, such as head, has had enough
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        elif isinstance(error, ImportError | MemoryError | OSError | TypeError | ValueError):
            say(f"Error: {error}")
        else:
            raise
        return 1
    finally:
        logger.removeHandler(handler)


def _is_interrupt(error: BaseException | None) -> bool:
    """DuckDB and compiled modules that are being imported answer Ctrl-C with their own errors."""
    while error is not None and not isinstance(error, KeyboardInterrupt):
        error = error.__cause__ or error.__context__
    return error is not None


def _is_closed_pipe(error: BaseException) -> bool:
    """Windows reports a write to a closed pipe as an invalid argument, of no file."""
    if sys.platform == "win32" and isinstance(error, OSError) and error.filename is None:
        return error.errno in (errno.EINVAL, errno.EPIPE)
    return isinstance(error, BrokenPipeError)
