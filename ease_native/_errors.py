"""The errors that callers may want to tell apart, and checks of single arguments."""

import inspect
import math
import os
import warnings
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


def warn(message: str) -> None:
    """Warn at the line that called into this package."""
    package, frame, level = os.path.dirname(__file__) + os.sep, inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)


def positive_int(name: str, value: Any) -> int:
    whole = type(value) is int or (isinstance(value, Integral) and not isinstance(value, bool))
    if not whole or value < 1:
        raise ValueError(f"{name} must be a whole number of at least 1, not {value!r}")
    return int(value)


def _is_finite(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def positive_float(name: str, value: Any) -> float:
    if not (_is_finite(value) and value > 0):
        raise ValueError(f"{name} must be a finite number above 0, not {value!r}")
    return float(value)


def in_range(name: str, value: Any, low: float, high: float) -> float:
    if not (_is_finite(value) and low <= value <= high):
        limits = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
        raise ValueError(f"{name} must be a finite number {limits}, not {value!r}")
    return float(value)
