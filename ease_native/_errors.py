"""The errors that callers may want to tell apart, and checks of single arguments."""

import math
from numbers import Integral, Real
from typing import Any


class NotFittedError(ValueError, AttributeError):
    """The model was used before `fit`."""


class UnknownIdError(KeyError, ValueError):
    """A user or item that was asked about by name is not in the model."""

    def __str__(self) -> str:
        return str(self.args[0])  # KeyError would put quotes around it


class PrecisionError(ValueError):
    """Not even float64 gives weights within the promised tolerance."""


def positive_int(name: str, value: Any) -> int:
    whole = type(value) is int or (isinstance(value, Integral) and not isinstance(value, bool))
    if not whole or value < 1:
        raise ValueError(f"{name} must be a whole number of at least 1, not {value!r}")
    return int(value)


def positive_float(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise ValueError(f"{name} must be a finite number above 0, not {value!r}")
    return float(value)
