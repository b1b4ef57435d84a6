"""The EASE recommender (Steck 2019) on native kernels: exact, fast and safe in production."""

from pkgutil import extend_path

# Python started in a checkout imports this folder; the compiled modules are in the installed one.
__path__ = extend_path(__path__, __name__)

from ease_native._costs import Plan
from ease_native._errors import NotFittedError, PrecisionError, UnknownIdError
from ease_native._functions import gram, plan, solve, top_k
from ease_native._model import EASE
from ease_native._native import instruction_set
from ease_native._results import Recommendations
from ease_native.evaluation import evaluate, tune

__all__ = [
    "EASE",
    "NotFittedError",
    "Plan",
    "PrecisionError",
    "Recommendations",
    "UnknownIdError",
    "evaluate",
    "gram",
    "instruction_set",
    "plan",
    "solve",
    "top_k",
    "tune",
]
