"""Which λ, and which variant?"""

import logging
import math
import textwrap
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, TypeAlias, Unpack

from ease_native import EASE, PrecisionError, _toolkit
from ease_native._toolkit import Columns, Dataset, Progress, Rows, TieOrder, Weights
from ease_native._trials import Trials
from ease_native.evaluation import _leaks, _metrics, _search, _splits
from ease_native.evaluation._evaluate import EvaluateOptions
from ease_native.evaluation._printing import WIDTH
from ease_native.evaluation._report import Evaluation, has_common_repeats
from ease_native.evaluation._search import Point
from ease_native.evaluation._space import SCALES, SEARCHES, VARIANTS, Space
from ease_native.evaluation._splits import Split
from ease_native.evaluation._test_set import TestSet, refuse_unknown
from ease_native.parameters import ParameterKeywords, checked
from ease_native.typing import (
    ColumnName,
    Interactions,
    ItemFeatures,
    Matrix,
)

logger = logging.getLogger("ease_native")

# About how often a search of the scales ranks with each inverse.
RANKINGS_PER_FIT = 6

HitsByRule: TypeAlias = dict[bool, _metrics.Hits]  # by the value of exclude_seen


class TuneOptions(ParameterKeywords, EvaluateOptions, total=False):
    regularization: float


@dataclass(frozen=True)
class Tuning:
    """What `tune` found.

    Attributes
    ----------
    model : EASE
        The best, fitted on all the data. It serves with the `exclude_seen` that it was tuned with,
        and keeps the validation's scores and verdict in `metadata_`.
    params : dict
        Its parameters that were searched or given.
    metric : str
        The metric that the search went by.
    trials : list of dicts
        In order: the searched parameters, the "score", and the number of the "fit" that served it.
    validation : Evaluation
        The best trial beside the baselines. Its verdict allows for the choice among many trials.
    """

    model: EASE
    params: dict[str, Any]
    metric: str
    trials: list[dict[str, Any]] = field(repr=False)
    validation: Evaluation = field(repr=False)

    def __str__(self) -> str:
        effort = f"{len(self.trials)} trials, from {self.trials[-1]['fit']} fits"
        chosen = textwrap.fill(f"{self.model!r} is the best by {self.metric} of {effort}.", WIDTH)
        return f"{chosen}\n\n{self.validation}"


def tune(
    data: Interactions,
    *,
    user: ColumnName | None = None,
    item: ColumnName | None = None,
    value: ColumnName | None = None,
    time: ColumnName | Matrix | None = None,
    item_features: ItemFeatures | None = None,
    variants: bool | Collection[str] = False,
    metric: str = "ndcg@20",
    split: Split | None = None,
    seed: int = 0,
    **settings: Unpack[TuneOptions],
) -> Tuning:
    """Find the best parameters on a validation split, and fit all the data with them.

    It searches `regularization`, in about six fits; with times `half_life` too, and with item
    features `feature_weight`.

    Parameters
    ----------
    data, user, item, value, time, item_features
        As for `EASE.fit`. Keep any test set out of it.
    variants : bool or list of names
        Also search these of dropout, user_damping, item_damping, popularity_penalty, max_diagonal
        and nonnegative, or all of them. The last four take no further fits.
    metric : str
        One of `evaluate`'s.
    split : Split, optional
        Of `data`, to validate on. By default `evaluation.split`: by time, if there are times.
    seed : int
        The seed of that default split, where it is random.
    **settings
        Parameters of `EASE`, which are held fixed, and options of `evaluate`.

    Returns
    -------
    Tuning
        The best model, with its parameters, the trials and the validation.

    Raises
    ------
    ValueError
        If the train part or the histories of `split` hold its test.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).random((200, 30)) < np.linspace(0.05, 0.5, 30)
    >>> best = tune(X, metric="recall@5")
    >>> best.model.regularization == best.params["regularization"]
    True
    """
    name, k = _metrics.parse(metric)
    refuse_unknown(settings, TuneOptions.__annotations__)
    options: dict[str, Any] = dict(settings)
    defaults = EASE().get_params()
    fixed = {key: options.pop(key) for key in defaults if key in options}
    names = _names(variants, time is not None, item_features is not None, fixed)
    start = defaults | fixed
    # Only a searched dropout may make up for a regularization of 0.
    checked(start | ({"dropout": 0.5} if "dropout" in names else {}))
    n_threads = _toolkit.thread_count(start["n_threads"])
    data, is_given = _toolkit.collected(data), split is not None
    if split is None:
        split = _splits.split(data, user=user, item=item, time=time, seed=seed)
    split = Split(*map(_toolkit.collected, split))
    train = _toolkit.read_dataset(split.train, Columns(user, item, value, time), item_features)
    recent, allow_overlap = options.pop("recent", None), options.pop("allow_overlap", False)
    test_set = TestSet(train, split.test, split.histories, options, n_threads)
    if is_given and not allow_overlap:
        _leaks.refuse_leaks(test_set, repeats_are_possible=not _shares_rows(split, data))
    search = _Search(test_set, names, start, name, k)
    best, hits = search.run()
    metric, exclude_seen = f"{name}@{k}", test_set.exclude_seen
    validation = Evaluation(
        test_set,
        lambda rules: (hits[rules.exclude_seen], []),
        [k],
        recent,
        "tuned model",
        metric,
        len(search.trials),
    )
    held_out = "The split was given." if is_given else _splits.describe(time)
    validation.notes += [
        *([] if is_given else [held_out]),
        "The parameters were chosen on this split, so the verdict asks for a wider lead.",
    ]
    trials = search.trials
    if "nonnegative" in names and not any(trial["nonnegative"] for trial in trials):
        validation.notes.append("nonnegative was not tried, as dense weights do not fit in memory.")
    del search, test_set, train, split
    model = EASE(**best).fit(
        data, user=user, item=item, value=value, time=time, item_features=item_features
    )
    model.annotate(
        serving={"exclude_seen": exclude_seen}, validation=_summary(validation, held_out)
    )
    params = {key: best[key] for key in best if key in names or key in fixed}
    return Tuning(model, params, metric, trials, validation)


def _shares_rows(split: Split, data: Any) -> bool:
    """Whether the train and test parts of a table have more rows than it, and so overlap."""
    if not all(map(_toolkit.is_table, (data, split.train, split.test))):
        return False
    return len(split.train) < len(data) < len(split.train) + len(split.test)


def _summary(validation: Evaluation, split: str) -> dict[str, Any]:
    """What a model keeps of its validation: plain figures and text, and no user's id."""
    return {
        "metric": validation.metric,
        "scores": dict(validation),
        "baselines": {name: dict(scores) for name, scores in validation.baselines.items()},
        "split": split,
        "counts": validation.counts,
        "verdict": validation.verdict,
    }


def _names(variants: Any, timed: bool, tagged: bool, fixed: dict[str, Any]) -> list[str]:
    if isinstance(variants, bool):
        variants = VARIANTS if variants else ()
    elif isinstance(variants, str) or not set(variants) <= set(VARIANTS):
        raise ValueError(
            f"variants must be True, False or a list from {', '.join(VARIANTS)}, not {variants!r}"
        )
    given = {"always": True, "times": timed, "features": tagged, "variants": False}
    names = [name for name, search in SEARCHES.items() if given[search.when]]
    return [name for name in [*names, *variants] if name not in fixed]


class _Search:
    """An outer search over the inverses, and for each an inner one over its scales."""

    def __init__(
        self, test_set: TestSet, names: list[str], start: dict[str, Any], metric: str, k: int
    ) -> None:
        self.test_set, self.names, self.metric, self.k = test_set, names, metric, k
        self.space = Space(test_set.data, names, start)
        self.scales = {name: axis for name, axis in SCALES.items() if name in names}
        self.trials: list[dict[str, Any]] = []
        self.fits: dict[tuple[Any, ...], float] = {}
        self.best: tuple[float, dict[str, Any], HitsByRule] | None = None
        self.ranks_repeats_too = test_set.exclude_seen and has_common_repeats(test_set)
        self.failure: PrecisionError | None = None
        self.fitter = Trials()

    def run(self) -> tuple[dict[str, Any], HitsByRule]:
        n_axes = len(self.space.axes)
        with Progress("Tuning", 6 * n_axes + 1) as self.progress:
            _search.climb(self._fit, self.space.axes, *((2, 1) if n_axes > 1 else (1, 3)))
        if self.best is None:
            assert self.failure is not None
            raise self.failure
        return self.best[1:]

    def _fit(self, point: Point) -> float:
        data = self.test_set.data.decayed(self.space.half_life(point))
        parameters = self.space.parameters(point, data)
        key = tuple(parameters.values())
        if key not in self.fits:
            self.fits[key] = -math.inf
            try:
                self.fits[key] = self._best_scales(data, parameters)
            except PrecisionError as error:
                logger.info("Skipped a trial: %s", error)
                self.failure = error.with_traceback(None)
            self.progress.advance(1)
        return self.fits[key]

    def _best_scales(self, data: Dataset, parameters: dict[str, Any]) -> float:
        histories, order = self.test_set.histories_in(data), self.test_set.order_in(data)
        tries_nonnegative, parameters = "nonnegative" in self.names, dict(parameters)
        # Only dense weights can drop their negatives, so those are worth any price.
        n_rankings = math.inf if tries_nonnegative else RANKINGS_PER_FIT * bool(self.scales)
        self.fitter.solve(data, parameters, histories, n_rankings)

        def score(scales: Point) -> float:
            trial = parameters | {name: round(x, 3) + 0.0 for name, x in scales.items()}
            return self._record(trial, self.fitter.weights(trial), histories, order)

        # Dropping the negative weights cannot be undone, so the signed ones go first. The scales
        # are searched for whichever has been better so far.
        leader = dict(parameters) if self.best is None else self.best[1]
        scales, scores = {name: leader[name] for name in self.scales}, []
        for dropped in [False, True] if tries_nonnegative else [False]:
            if dropped:
                if not self.fitter.drop_negative():
                    break
                parameters["nonnegative"] = True
            axes = {name: axis._replace(start=scales[name]) for name, axis in self.scales.items()}
            is_behind = tries_nonnegative and dropped != leader["nonnegative"]
            scales, best = _search.climb(score, axes, 0 if is_behind else 1 + (self.best is None))
            scores.append(best)
        return max(scores)

    def _record(
        self, parameters: dict[str, Any], weights: Weights, histories: Rows, order: TieOrder
    ) -> float:
        """Score one trial, and keep its hits if it is the best so far."""
        hits = self.test_set.rank(weights, histories, self.k, order)
        score = float(hits.per_user(self.metric, self.k).mean())
        searched = {name: parameters[name] for name in self.names}
        self.trials.append({**searched, "score": score, "fit": len(self.fits)})
        logger.info("Trial %d: %s", len(self.trials), self.trials[-1])
        if self.best is None or score > self.best[0]:
            by_rule = {self.test_set.exclude_seen: hits}
            if self.ranks_repeats_too:  # for the second table, while these weights exist
                by_rule[False] = self.test_set.with_repeats().rank(
                    weights, histories, self.k, order
                )
            self.best = score, parameters, by_rule
        return score
