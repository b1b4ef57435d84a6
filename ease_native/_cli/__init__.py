"""The `ease-native` command. The library is imported inside the commands, so help is quick."""

import errno
import logging
import os
import sys
import warnings
from collections.abc import Sequence
from functools import partial

import typer

from ease_native import Argument, Message
from ease_native._cli import (
    deploying,
    groups,
    info,
    output,
    querying,
    reporting,
    training,
    updating,
)

app = typer.Typer(
    add_completion=False,
    help="Learn from a file of who bought or watched what, and recommend. Begin with fit or demo.",
)


def demo() -> None:
    """Fit a year of real grocery baskets, and recommend for a few new ones."""
    from ease_native._cli.demo import tour

    tour()


for _command in (
    training.fit,
    querying.recommend,
    querying.similar,
    querying.audience,
    querying.explain,
    training.evaluate,
    training.tune,
    updating.update,
    updating.forget,
    info.info,
    reporting.report,
    deploying.serve,
    deploying.export,
    demo,
):
    app.command()(groups.flattened(_command))

# The library's messages name its arguments. These are the options that have other names.
_OPTIONS = {
    Argument("exclude_seen", "False"): "--include-seen",
    Argument("include_users", "False"): "--no-users",
    Argument("group"): "--group-column",
    Argument("header"): "--header or --no-header",
    Argument("histories"): "--history",
    Argument("items"): "--item",
    Argument("users"): "--user",
    Argument("title"): "--title-column",
}
# In these commands --user and --item are ids, so the columns have other options.
_QUERIES = ("recommend", "similar", "audience", "explain", "forget")


def _as_option(command: str, argument: Argument) -> str:
    """Spell one of the library's arguments as it is typed in this command."""
    name = "--" + argument.name.replace("_", "-")
    if command in _QUERIES and argument.name in ("user", "item", "value", "time"):
        name += "-column"
    value = "" if argument.value == "True" else argument.value.strip("'")
    return _OPTIONS.get(argument, f"{name} {value}".strip())


class _Messages(logging.Handler):
    """Prints errors, warnings and the log to standard error, each as one line of plain text."""

    def __init__(self, command: str) -> None:
        super().__init__()
        self._spell = partial(_as_option, command)

    def say(self, message: object, prefix: str = "") -> None:
        if isinstance(message, Exception) and message.args and type(message.args[0]) is Message:
            message = message.args[0]
        text = message.render(self._spell) if isinstance(message, Message) else str(message)
        print(prefix + output.printable(" ".join(text.splitlines())), file=sys.stderr)

    def emit(self, record: logging.LogRecord) -> None:
        self.say(record.getMessage() if record.args else record.msg)


def run(arguments: Sequence[str]) -> int:
    """Run a command and return its exit status. A user's mistake is reported in one line."""
    logger, handler = logging.getLogger("ease_native.files"), _Messages("".join(arguments[:1]))
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", UserWarning)
            warnings.showwarning = lambda message, *_, **__: handler.say(message)
            status = app(list(arguments) or ["--help"], "ease-native", standalone_mode=False)
        sys.stdout.flush()
        return int(status or 0)
    except typer.TyperException as error:
        handler.say(error.format_message(), "Error: ")
        return 2
    except (Exception, KeyboardInterrupt) as error:
        if _is_interrupt(error):
            return 130
        if _is_closed_pipe(error):  # The reader, such as head, has had enough.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        elif isinstance(error, ImportError | MemoryError | OSError | TypeError | ValueError):
            handler.say(error, "Error: ")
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
