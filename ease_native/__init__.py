"""The EASE recommender (Steck 2019) on native kernels: exact, fast and safe in production."""

from importlib import import_module
from pkgutil import extend_path
from typing import TYPE_CHECKING, Any

# Lets a checkout find the installed package, which holds the compiled modules.
__path__ = extend_path(__path__, __name__)

__version__ = "0.2.0"

# Each is imported at its first use, so that the command's help need not wait for SciPy.
_HOMES = {
    "Argument": "_errors",
    "Audience": "_ranking._results",
    "DamagedModelError": "_errors",
    "EASE": "_model",
    "GramAccumulator": "_linalg._accumulator",
    "HigherOrderEASE": "_models._higher_order_ease",
    "Message": "_errors",
    "MissingColumnError": "_errors",
    "NotEnoughMemoryError": "_errors",
    "NotFittedError": "_errors",
    "Plan": "_solvers._plan",
    "PrecisionError": "_errors",
    "Recommendations": "_ranking._results",
    "Recommender": "_models._recommender",
    "SequentialEASE": "_models._sequential_ease",
    "UnknownIdError": "_errors",
    "evaluate": "evaluation",
    "gram": "_functions",
    "instruction_set": "_native",
    "plan": "_functions",
    "read_interactions": "files",
    "solve": "_functions",
    "top_k": "_functions",
    "tune": "evaluation",
    "writing": "_storage._atomic",
}

if TYPE_CHECKING:
    from ease_native._errors import Argument as Argument
    from ease_native._errors import DamagedModelError as DamagedModelError
    from ease_native._errors import Message as Message
    from ease_native._errors import MissingColumnError as MissingColumnError
    from ease_native._errors import NotEnoughMemoryError as NotEnoughMemoryError
    from ease_native._errors import NotFittedError as NotFittedError
    from ease_native._errors import PrecisionError as PrecisionError
    from ease_native._errors import UnknownIdError as UnknownIdError
    from ease_native._functions import gram as gram
    from ease_native._functions import plan as plan
    from ease_native._functions import solve as solve
    from ease_native._functions import top_k as top_k
    from ease_native._linalg._accumulator import GramAccumulator as GramAccumulator
    from ease_native._model import EASE as EASE
    from ease_native._models._higher_order_ease import HigherOrderEASE as HigherOrderEASE
    from ease_native._models._recommender import Recommender as Recommender
    from ease_native._models._sequential_ease import SequentialEASE as SequentialEASE
    from ease_native._native import instruction_set as instruction_set
    from ease_native._ranking._results import Audience as Audience
    from ease_native._ranking._results import Recommendations as Recommendations
    from ease_native._solvers._plan import Plan as Plan
    from ease_native._storage._atomic import writing as writing
    from ease_native.evaluation import evaluate as evaluate
    from ease_native.evaluation import tune as tune
    from ease_native.files import read_interactions as read_interactions
else:
    __all__ = [name for name, home in _HOMES.items() if home != "files"]  # which needs an extra

    def __getattr__(name: str) -> Any:
        if name in ("adapters", "evaluation", "files", "parameters", "plot", "typing"):
            return import_module(f"{__name__}.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
