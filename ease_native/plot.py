"""Charts, on Matplotlib: ``pip install ".[plot]"``.

Each function draws on the Axes `ax`, or on a new figure, and returns the Axes.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, PercentFormatter

from ease_native import Recommendations, Recommender
from ease_native.evaluation import Tuning
from ease_native.typing import (
    History,
    Id,
)

__all__ = ["explanation", "popularity", "tuning", "weights"]

MAX_WEIGHTS = 2**24
POSITIVE, NEGATIVE = "tab:blue", "tab:red"


def _axes(ax: Axes | None) -> Axes:
    return pyplot.subplots(layout="constrained")[1] if ax is None else ax


def weights(model: Recommender, *, ax: Axes | None = None) -> Axes:
    """Draw the paper's histogram of the weights between items, with the share that is negative.

    Beyond 4,096 items it shows a seeded sample of the rows, and says so.

    Parameters
    ----------
    model : Recommender
        A fitted model.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The Axes that were drawn on.

    Raises
    ------
    NotFittedError
        If the model is not fitted.

    Examples
    --------
    >>> from ease_native import EASE
    >>> model = EASE(regularization=1).fit([[1, 1, 0], [1, 0, 1], [1, 1, 1], [1, 0, 0]])
    >>> weights(model).get_xlabel()
    'Weight'
    >>> pyplot.close()
    """
    n, ax = len(model.items_), _axes(ax)
    rows = np.random.default_rng(0).choice(n, min(n, max(1, MAX_WEIGHTS // n)), replace=False)
    places = np.arange(len(rows))
    block = model.predict(sp.csr_array((np.ones(len(rows)), (places, rows)), (len(rows), n)))
    values = np.delete(block, places * n + rows)
    low, high = float(values.min(initial=0)), float(values.max(initial=0))
    width = (high - low) / 100 or 1
    counts, edges = np.histogram(values, width * np.arange(low // width, high // width + 2))
    colours = np.where(edges[:-1] + edges[1:] < 0, NEGATIVE, POSITIVE)
    ax.bar(edges[:-1], counts, np.diff(edges), align="edge", color=colours, log=bool(len(values)))
    share = np.count_nonzero(values < 0) / max(1, len(values))
    sample = f", in {len(rows):,} of {n:,} rows" * (len(rows) < n)
    ax.set(
        xlabel="Weight", ylabel="Count", title=f"{share:.0%} of the weights are negative{sample}"
    )
    return ax


def tuning(result: Tuning, parameter: str = "regularization", *, ax: Axes | None = None) -> Axes:
    """Draw the best validation score at each tried value of a parameter, beside the baselines.

    Parameters
    ----------
    result : Tuning
        What `tune` returned.
    parameter : str
        The parameter for the horizontal axis.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The Axes that were drawn on.

    Raises
    ------
    ValueError
        If that parameter was not searched.

    Examples
    --------
    >>> from ease_native import tune
    >>> tuning(tune(np.random.default_rng(0).random((50, 20)) < 0.3)).get_xlabel()
    'regularization'
    >>> pyplot.close()
    """
    if parameter not in result.trials[0] or parameter in ("score", "fit"):
        searched = [name for name in result.trials[0] if name not in ("score", "fit")]
        raise ValueError(f"{parameter!r} was not searched; these were: {', '.join(searched)}")
    best: dict[Any, float] = {}
    for trial in result.trials:
        best[trial[parameter]] = max(trial["score"], best.get(trial[parameter], -np.inf))
    ax, lines = (
        _axes(ax),
        {name: s[result.metric] for name, s in result.validation.baselines.items()},
    )
    if None in best:
        lines[f"no {parameter}"] = best.pop(None)
    places = sorted(best)
    ax.plot(places, [best[place] for place in places], "o-", label=type(result.model).__name__)
    if (chosen := result.params[parameter]) is not None:
        ax.plot(chosen, best[chosen], "*", markersize=15, label="chosen")
    for number, (name, score) in enumerate(lines.items(), 2):
        ax.axhline(score, linestyle="--", color=f"C{number}", label=name)
    if parameter in ("regularization", "feature_weight", "half_life", "trend_half_life") and any(
        places
    ):
        if places[0]:
            ax.set_xscale("log")
        else:
            ax.set_xscale("symlog", linthresh=places[1])
        ax.xaxis.set_major_formatter("{x:g}")
        ax.xaxis.set_minor_formatter("")
        if places[-1] < 1000 * places[0]:
            ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    ax.set(xlabel=parameter, ylabel=f"{result.metric} on the validation split")
    ax.legend()
    return ax


def popularity(
    model: Recommender, top: Recommendations | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw the share of the recommendations, and of the training data, that popular items take.

    Parameters
    ----------
    model : Recommender
        A fitted model.
    top : Recommendations, optional
        The model's recommendations. By default, every training user's top 10.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The Axes that were drawn on.

    Raises
    ------
    NotFittedError
        If the model is not fitted.

    Examples
    --------
    >>> from ease_native import EASE
    >>> model = EASE(regularization=1).fit([[1, 1, 0], [1, 0, 1], [1, 1, 1], [1, 0, 0]])
    >>> [line.get_label() for line in popularity(model).lines]
    ['recommendations', 'training data']
    >>> pyplot.close()
    """
    top, ax = model.recommend() if top is None else top, _axes(ax)
    counts = model.popularity_
    order = np.argsort(-counts, kind="stable")
    place_of = dict(zip(model.items_[order].tolist(), range(len(order)), strict=True))
    places = np.array([place_of[item] for item in top.items[top.valid].tolist()], np.int64)
    shares = {
        "recommendations": np.bincount(places, minlength=len(order)),
        "training data": counts[order],
    }
    for label, share in shares.items():
        ax.plot(np.arange(len(order)) + 1, np.cumsum(share) / (share.sum() or 1), label=label)
    ax.set(xscale="log", xlabel="The most popular items", ylabel="Their share", ylim=(0, 1.02))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.legend()
    return ax


def explanation(
    model: Recommender,
    history: History,
    item: Id,
    *,
    titles: Mapping[Any, str] | None = None,
    n_bars: int = 15,
    ax: Axes | None = None,
) -> Axes:
    """Draw `model.explain` as bars: one for each of the largest shares, and one for the rest.

    Parameters
    ----------
    model : Recommender
        A fitted model.
    history, item
        As for `explain`.
    titles : dict, optional
        Names to show in place of the items' ids.
    n_bars : int
        How many shares get a bar of their own.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The Axes that were drawn on.

    Raises
    ------
    UnknownIdError
        If the model does not know `item`.

    Examples
    --------
    >>> from ease_native import EASE
    >>> model = EASE(regularization=1).fit([[1, 1, 0], [1, 0, 1], [1, 1, 1], [1, 0, 0]])
    >>> explanation(model, [0, 1], 2).get_title()
    'Why 2 scores 0.455'
    >>> pyplot.close()
    """

    def label(key: Any) -> str:
        if key is None:
            return "(trending)"
        text = " ".join(str(key if titles is None else titles.get(key, key)).split())
        return text if len(text) <= 40 else f"{text[:39]}…"

    shares, ax = model.explain(history, item), _axes(ax)
    shown = set(sorted(shares, key=lambda key: -abs(shares[key]))[:n_bars])
    bars = [(label(key), share) for key, share in shares.items() if key in shown]
    if rest := [share for key, share in shares.items() if key not in shown]:
        bars.append((f"{len(rest):,} more", sum(rest)))
    colours = [NEGATIVE if share < 0 else POSITIVE for _, share in bars]
    ax.barh(range(len(bars)), [share for _, share in bars], color=colours)
    # Ids are text, whatever Matplotlib would make of $ and \ in them.
    plain: dict[str, Any] = {"parse_math": False, "usetex": False}
    ax.set_yticks(range(len(bars)), [name for name, _ in bars], **plain)
    ax.set_title(f"Why {label(item)} scores {sum(shares.values()):.3g}", **plain)
    ax.set_xlabel("Share of the score")
    ax.invert_yaxis()
    return ax
