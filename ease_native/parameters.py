"""The parameters of the models, each declared once.

The constructor, its docstring, the checks, the command's options and the search in `tune` are all
made from these declarations. This module imports nothing slow, so the command's help stays quick.
"""

import math
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field, fields
from datetime import timedelta
from functools import partial
from typing import Any, Literal, NamedTuple, TypedDict

from ease_native._runtime._checks import in_range, positive_float, positive_int

__all__ = [
    "Declaration",
    "HigherOrderParameters",
    "ParameterKeywords",
    "Parameters",
    "Search",
    "SequentialParameters",
    "TrendParameters",
    "checked",
    "declarations",
]


class Search(NamedTuple):
    """When and where `tune` searches a parameter.

    Attributes
    ----------
    when : {"always", "times", "features", "variants"}
        What `tune` must be given in order to search it.
    axis : tuple of four floats, optional
        The start, the first step, and the lowest and highest values. Without one, `tune` works out
        the range from the data.
    """

    when: Literal["always", "times", "features", "variants"]
    axis: tuple[float, float, float, float] | None = None


class Declaration(NamedTuple):
    """What the library knows about one parameter, besides its name, type and default.

    Attributes
    ----------
    help : str
        What it does, and its range.
    check : callable
        Takes its name and a value. Returns the value as the solver wants it, or raises ValueError.
    changes : {"gram", "inverse", "weights", "scores", "nothing"}
        The first step of a fit that another value would change.
    search : Search, optional
        None if `tune` leaves it alone.
    forces_refit : bool
        Whether using it makes `partial_fit` fit anew, where it would otherwise update the inverse.
    """

    help: str
    check: Callable[[str, Any], object]
    changes: Literal["gram", "inverse", "weights", "scores", "nothing"]
    search: Search | None = None
    forces_refit: bool = False


def _declare(default: object, help: str, **about: Any) -> Any:
    return field(default=default, metadata={"declaration": Declaration(help, **about)})


_at_least_0 = partial(in_range, low=0, high=math.inf)
_from_0_to_1 = partial(in_range, low=0, high=1)


def _below_1(name: str, value: object) -> float:
    if (share := _from_0_to_1(name, value)) == 1:
        raise ValueError(f"{name} must be below 1")
    return share


def _true_or_false(name: str, value: object) -> bool:
    if type(value).__name__ not in ("bool", "bool_"):  # Python's or NumPy's
        raise ValueError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def _optional_duration(name: str, value: object) -> object:
    """The value is kept as it is, because its unit depends on the data."""
    if value is not None:
        from ease_native._data._times import duration

        duration(value, True, name)
    return value


def _solver_name(name: str, value: object) -> object:
    if value not in ("auto", "dense"):
        raise ValueError(f"{name} must be 'auto' or 'dense', not {value!r}")
    return value


def _optional_count(name: str, value: object) -> int | None:
    return None if value is None else positive_int(name, value)


def _thread_count(name: str, value: object) -> int | None:
    return None if value is None or value == -1 else positive_int(name, value)


@dataclass(eq=False, repr=False, kw_only=True)
class TrendParameters:
    """The parameters by which every model can follow what is current. They need times."""

    trend: float = _declare(
        0.0,
        "Favours items that are rising: each score is multiplied by the item's recent popularity "
        "over its usual one, to this power (Steck 2019). Try 0.5. From 0 to 3.",
        check=partial(in_range, low=0, high=3),
        changes="scores",
        search=Search("times", (0, 0.5, 0, 3)),
    )
    trending_weight: float = _declare(
        0.0,
        "Blends in the recent bestsellers: the best gets this much added to its score, and the "
        "others in proportion. Try 0.1. From 0 to 1e6, at which the history counts for nothing.",
        check=partial(in_range, low=0, high=10**6),
        changes="scores",
        search=Search("times"),
    )
    trend_half_life: float | timedelta | None = _declare(
        None,
        "What recent means for the trend: an interaction this old counts half. It is in the unit "
        "of half_life. By default it is 7 days, and times that are plain numbers have no default.",
        check=_optional_duration,
        changes="scores",
        search=Search("times"),
    )
    trend_window: float | timedelta | None = _declare(
        None,
        "Leaves older interactions than this out of the trend. The others then count in full, "
        "unless trend_half_life is given too.",
        check=_optional_duration,
        changes="scores",
    )


@dataclass(eq=False, repr=False)
class Parameters(TrendParameters):
    """The parameters as attributes. `EASE` inherits them, and its constructor, from here."""

    regularization: float = _declare(
        500.0,
        "The ridge penalty, lambda. A larger one shrinks the weights and favours popular items. "
        "Above 0, or 0 with dropout.",
        check=_at_least_0,
        changes="inverse",
        search=Search("always"),
    )
    _: KW_ONLY
    dropout: float = _declare(
        0.0,
        "Extra regularization for popular items; try 0.5 on sparse data. An item with n users gets "
        "n p / (1 - p) more (EDLAE: Steck 2020). From 0 to below 1.",
        check=_below_1,
        changes="inverse",
        search=Search("variants"),
        forces_refit=True,
    )
    max_diagonal: float = _declare(
        0.0,
        "The most weight that an item may give itself, which helps rare items (RLAE: Moon et al. "
        "2023). From 0 to 1.",
        check=_from_0_to_1,
        changes="weights",
        search=Search("variants", (0, 0.2, 0, 1)),
        forces_refit=True,
    )
    user_damping: float = _declare(
        0.0,
        "Makes very active users count for less: one with k items has the weight 1 / k to this "
        "power (DAN: Park et al. 2025). From 0 to 1.",
        check=_from_0_to_1,
        changes="gram",
        search=Search("variants", (0, 0.4, 0, 1)),
        forces_refit=True,
    )
    item_damping: float = _declare(
        0.0,
        "Shifts weight towards rarer items: the weight that item i gives item j is multiplied by "
        "the ratio of their users, n_i / n_j, to this power (DAN). From 0 to 1.",
        check=_from_0_to_1,
        changes="weights",
        search=Search("variants", (0, 0.15, 0, 1)),
    )
    popularity_penalty: float = _declare(
        0.0,
        "Demotes popular items, by dividing an item's score by its number of users to this power "
        "(Steck 2019). Below 0 it promotes them. From -1 to 1.",
        check=partial(in_range, low=-1, high=1),
        changes="weights",
        search=Search("variants", (0, 0.1, -1, 1)),
    )
    nonnegative: bool = _declare(
        False,
        "Sets the negative weights to 0, so that no item counts against another. Unless "
        "neighbors is set, it needs the memory for dense weights.",
        check=_true_or_false,
        changes="weights",
        search=Search("variants"),
        forces_refit=True,
    )
    feature_weight: float = _declare(
        1.0,
        "How much the items' features count: each tag acts as this many users who have all of its "
        "items (CEASE: Jeunen et al. 2020). At least 0.",
        check=_at_least_0,
        changes="gram",
        search=Search("features"),
    )
    half_life: float | timedelta | None = _declare(
        None,
        "Makes old interactions count for less: a value halves each time that this much time has "
        "passed. A number is in days if the times are dates, and otherwise in their own unit.",
        check=_optional_duration,
        changes="gram",
        search=Search("times"),
        forces_refit=True,
    )
    neighbors: int | None = _declare(
        None,
        "Approximates the model, for catalogues that are too large for the exact one: each item is "
        "predicted from only this many others, and the weights are sparse. Try 100. By default the "
        "fit is exact.",
        check=_optional_count,
        changes="inverse",
        forces_refit=True,
    )
    solver: Literal["auto", "dense"] = _declare(
        "auto",
        '"auto" takes the fastest exact route that fits in memory, and may keep large weights '
        'factored. "dense" always inverts the whole matrix, and keeps dense weights.',
        check=_solver_name,
        changes="nothing",
    )
    n_threads: int | None = _declare(
        None,
        "The most threads to use. By default, or with -1, all the cores that this process may use.",
        check=_thread_count,
        changes="nothing",
    )


class ParameterKeywords(TypedDict, total=False):
    """The keyword-only parameters' types, so that an editor completes a call that takes them."""

    dropout: float
    max_diagonal: float
    user_damping: float
    item_damping: float
    popularity_penalty: float
    nonnegative: bool
    feature_weight: float
    half_life: float | timedelta | None
    neighbors: int | None
    trend: float
    trending_weight: float
    trend_half_life: float | timedelta | None
    trend_window: float | timedelta | None
    solver: Literal["auto", "dense"]
    n_threads: int | None


def _as_in_ease(name: str, default: object, **changed: Any) -> Any:
    """A parameter that means the same as in `EASE`."""
    (parameter,) = (parameter for parameter in fields(Parameters) if parameter.name == name)
    return _declare(default, **parameter.metadata["declaration"]._replace(**changed)._asdict())


@dataclass(eq=False, repr=False)
class SequentialParameters(TrendParameters):
    """The parameters of `SequentialEASE` as attributes."""

    regularization: float = _as_in_ease("regularization", 200.0)
    _: KW_ONLY
    dropout: float = _as_in_ease("dropout", 2 / 3, search=Search("always"))
    decay: float = _declare(
        0.7,
        "How much an item counts against the one that came after it. A low value follows the "
        "latest item alone, and 1 ignores the order of a history. From 0 to 1.",
        check=_from_0_to_1,
        changes="gram",
        search=Search("always", (0.7, 0.1, 0, 1)),
    )
    floor: float = _declare(
        0.3,
        "The least that one of the latest 50 items counts in the fit, so that lasting tastes are "
        "learned too. From 0 to 1.",
        check=_from_0_to_1,
        changes="gram",
        search=Search("always", (0.3, 0.15, 0, 1)),
    )
    reverse: float = _declare(
        0.3,
        "How much an item that often comes before another is also recommended after it. Use 0 "
        "where the order is strict, as with episodes. From 0 to 1.",
        check=_from_0_to_1,
        changes="inverse",
        search=Search("always", (0.3, 0.2, 0, 1)),
    )
    neighbors: int | None = _as_in_ease("neighbors", None)
    n_threads: int | None = _as_in_ease("n_threads", None)


@dataclass(eq=False, repr=False)
class HigherOrderParameters(TrendParameters):
    """The parameters of `HigherOrderEASE` as attributes."""

    regularization: float = _as_in_ease(
        "regularization",
        500.0,
        help="The ridge penalty of the single items' weights. Above 0.",
        check=positive_float,
    )
    _: KW_ONLY
    n_pairs: int = _declare(
        3000,
        "How many pairs of items become features: those that the most users have. Each costs as "
        "much time and memory as one more item. At least 1.",
        check=positive_int,
        changes="gram",
    )
    pair_regularization: float = _declare(
        5000.0,
        "The ridge penalty of the pairs' weights. The larger it is, the closer the model comes to "
        "plain EASE. Above 0.",
        check=positive_float,
        changes="inverse",
        search=Search("always"),
    )
    n_threads: int | None = _as_in_ease("n_threads", None)


def declarations(of: type[Any] = Parameters) -> dict[str, Declaration]:
    """Describe every parameter of a model.

    Parameters
    ----------
    of : class
        The model's class, or that of its parameters. By default it is EASE.

    Returns
    -------
    dict
        Each parameter's `Declaration` by its name, in the order of the constructor.

    Examples
    --------
    >>> declarations()["dropout"].changes
    'inverse'
    """
    ordered = sorted(fields(of), key=lambda parameter: parameter.kw_only is True)
    return {parameter.name: parameter.metadata["declaration"] for parameter in ordered}


def checked(given: Mapping[str, object], of: type[Any] = Parameters) -> dict[str, Any]:
    """Check values for the parameters, without any data.

    Parameters
    ----------
    given : dict
        Values by name.
    of : class
        The model's class, or that of its parameters. By default it is EASE.

    Returns
    -------
    dict
        Every parameter, with its default where none was given.

    Raises
    ------
    TypeError
        If a name is not that of a parameter.
    ValueError
        If a value is out of its range.

    Examples
    --------
    >>> checked({"dropout": 2})
    Traceback (most recent call last):
    ValueError: dropout must be a finite number from 0 to 1, not 2
    """
    known = declarations(of)
    if unknown := given.keys() - known.keys():
        raise TypeError(f"there is no parameter {min(unknown)!r}; there are {', '.join(known)}")
    values = {
        name: declaration.check(name, given.get(name, getattr(of, name)))
        for name, declaration in known.items()
    }
    if not values["regularization"] and not values["dropout"]:
        raise ValueError("regularization must be a finite number above 0, unless there is dropout")
    if values.get("neighbors") and values.get("solver", "auto") != "auto":
        raise ValueError(
            f"neighbors approximates the model, but solver={values['solver']!r} asks for an exact "
            "route; leave out one of the two"
        )
    return values


def _numpydoc(of: type[Any] = Parameters) -> str:
    """The body of a docstring's section "Parameters"."""
    entries = []
    for name, (help, *_) in declarations(of).items():
        entries.append(f"{name} : default {getattr(of, name)!r}")
        entries += textwrap.wrap(help, 88, initial_indent="    ", subsequent_indent="    ")
    return "\n".join(entries)
