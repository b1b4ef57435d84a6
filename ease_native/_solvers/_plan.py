"""What a route to the weights offers, and which of several offers is best."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from ease_native._solvers._problem import Problem
from ease_native._weights._base import Weights

# Dense weights serve fastest, so up to this size they are kept whenever they fit...
DENSE_BYTES = 2.05e9
# ...and above it, unless the factored form takes less than this share of their size.
CLEARLY_SMALLER = 2 / 3
# The estimates are rough, so another route must promise this much of a gain over the dense one.
MARGIN = 1.25
# Any process takes this much memory, so a plan gains little by taking less.
PROCESS_BYTES = 2e8


@dataclass(frozen=True)
class Plan:
    """How a fit will go.

    Attributes
    ----------
    route : {"dense", "reduced", "iterative", "neighbors"}
        The dense route inverts all items. The next two invert only a core of items and users, and
        either eliminate the rest or solve it by conjugate gradients. The last one, which alone is
        not exact, inverts each item's neighbours.
    form : {"dense", "factored", "pruned"}
        How the weights will be held.
    core_size : int
        The order of the matrix that is inverted, or the number of neighbours.
    dtype : numpy.dtype
        The type that the fit starts in. It repeats in float64 if float32 proves too coarse.
    seconds, ranking_seconds : float
        Estimates for the fit, and for the top 10 of every training user after it.
    peak_bytes : int
        An estimate of the most memory that those two take, beyond what the process holds already.
    weights_bytes : int
        What the weights take afterwards.
    """

    route: Literal["dense", "reduced", "iterative", "neighbors"]
    form: Literal["dense", "factored", "pruned"]
    core_size: int
    dtype: np.dtype[Any]
    seconds: float
    ranking_seconds: float
    peak_bytes: int
    weights_bytes: int


class Offer(NamedTuple):
    """A route's plan for a problem, and the function that carries it out.

    `run` raises `Inaccurate` or `NotDefinite` if the plan's type proves too coarse.
    """

    plan: Plan
    run: Callable[[Problem], Weights]


def total_seconds(plan: Plan) -> float:
    """The time to fit, and then to rank every training user."""
    return plan.seconds + plan.ranking_seconds


def _price(offer: Offer) -> float:
    """Time and memory count alike."""
    margin = 1 if offer.plan.route == "dense" else MARGIN
    return margin * total_seconds(offer.plan) * (offer.plan.peak_bytes + PROCESS_BYTES)


def best_of(offers: list[Offer], free_bytes: float) -> Offer:
    """The cheapest offer that fits in memory, or else the smallest."""
    fitting = [offer for offer in offers if offer.plan.peak_bytes <= free_bytes]
    dense, factored = (
        min((offer for offer in fitting if offer.plan.form == form), key=_price, default=None)
        for form in ("dense", "factored")
    )
    if dense is None or factored is None:
        return dense or factored or min(offers, key=lambda offer: offer.plan.peak_bytes)
    dense_bytes = dense.plan.weights_bytes
    smaller = factored.plan.weights_bytes < CLEARLY_SMALLER * dense_bytes
    return factored if smaller and dense_bytes > DENSE_BYTES else dense
