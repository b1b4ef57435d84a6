"""The errors that callers may want to tell apart, and messages that keep their parts."""

from collections.abc import Callable, Sequence
from string import Formatter
from typing import Any, NamedTuple, Self


class Argument(NamedTuple):
    """A keyword argument that a message names.

    Attributes
    ----------
    name : str
        Its name in Python.
    value : str
        The value that the message suggests, as Python code, or "" if it suggests none.
    """

    name: str
    value: str = ""

    def __str__(self) -> str:
        return f"{self.name}={self.value}"


class Message(str):
    """The text of an error, a warning or a log record, which knows the arguments that it names.

    A program with its own names for the arguments, as the command has, finds the message in
    `error.args[0]` and calls `render`. To everything else it is ordinary text.

    Parameters
    ----------
    template : str
        As for `str.format`, except that a field with an equals sign, such as `{time=}` or
        `{missing_ok=True}`, names an argument. It must not be built from a user's text.
    **values
        The other fields. One that is itself a `Message` or an `Argument` keeps its parts.

    Attributes
    ----------
    parts : tuple of str and Argument
        The pieces of the text, in order.

    Examples
    --------
    >>> Message("{name!r} has no times; pass {time=}", name="orders")
    "'orders' has no times; pass time="
    """

    parts: tuple[str | Argument, ...]

    def __new__(cls, template: str, /, **values: object) -> Self:
        parts: list[str | Argument] = []
        formatter = Formatter()
        for text, field, format_spec, conversion in formatter.parse(template):
            parts.append(text)
            if field is None:
                continue
            value = Argument(*field.split("=", 1)) if "=" in field else values[field]
            if isinstance(value, Argument):
                parts.append(value)
            elif isinstance(value, Message):
                parts += value.parts
            else:
                parts.append(format(formatter.convert_field(value, conversion), format_spec or ""))
        message = super().__new__(cls, "".join(map(str, parts)))
        message.parts = tuple(parts)
        return message

    def __reduce__(self) -> tuple[Any, ...]:
        return Message, (self.replace("{", "{{").replace("}", "}}"),), vars(self)

    def render(self, spell: Callable[[Argument], str]) -> str:
        """Write the text with other spellings of the arguments.

        Parameters
        ----------
        spell : callable
            Takes an `Argument`, and returns the text to put in its place.

        Returns
        -------
        str
            The whole text.

        Examples
        --------
        >>> Message("pass {time=}").render(lambda argument: f"--{argument.name}")
        'pass --time'
        """
        return "".join(spell(part) if isinstance(part, Argument) else part for part in self.parts)


class _WithFields(Exception):
    """An error whose keyword arguments become attributes, which survive pickling."""

    def __init__(self, message: str, /, **fields: object) -> None:
        super().__init__(message)
        vars(self).update(fields)

    def __str__(self) -> str:
        return str(self.args[0])  # KeyError would put quotes around it.


class NotFittedError(ValueError, AttributeError):
    """The model was used before `fit`."""


class PrecisionError(ValueError):
    """Not even float64 gives weights within the promised tolerance."""


class UnknownIdError(_WithFields, KeyError, ValueError):
    """A user or an item that was asked about is not in the model.

    Attributes
    ----------
    ids : list
        All the unknown ids, in the order in which they were given.
    argument : str
        The name of the argument that held them.
    """

    ids: Sequence[Any] = ()
    argument: str = ""


class MissingColumnError(_WithFields, ValueError):
    """A table or a file has no column of the name that was asked for, or has several.

    Attributes
    ----------
    column : str
        The name that was asked for.
    role : str
        What the column was wanted for, such as "user" or "time".
    columns : list
        The names of the columns that there are.
    """

    column: Any = None
    role: str = ""
    columns: Sequence[Any] = ()


class DamagedModelError(_WithFields, ValueError):
    """A file is not a saved model that this version can open.

    Attributes
    ----------
    path : str or path
        The file, as it was given to `load`.
    """

    path: Any = None


class NotEnoughMemoryError(_WithFields, MemoryError):
    """A step was refused before it began, because it would not fit in memory.

    Attributes
    ----------
    needed_bytes, available_bytes : int
        What the step needs, and what the process could still take.
    """

    needed_bytes: int = 0
    available_bytes: int = 0
