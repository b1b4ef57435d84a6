"""Finds a model's best parameters on a validation split."""

import textwrap
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, Unpack

from ease_native import Message, Recommender, _toolkit, _trials
from ease_native._toolkit import Columns
from ease_native.evaluation import _leaks, _metrics, _splits
from ease_native.evaluation._evaluate import EvaluateOptions, evaluate, model_or_ease
from ease_native.evaluation._printing import WIDTH
from ease_native.evaluation._report import Evaluation
from ease_native.evaluation._splits import Split
from ease_native.evaluation._test_set import TestSet, refuse_unknown
from ease_native.evaluation._tuner import Best, Tuner
from ease_native.parameters import Declaration, ParameterKeywords, checked, declarations
from ease_native.typing import ColumnName, Duration, Interactions, ItemFeatures, Matrix, Sequences


class TuneOptions(ParameterKeywords, EvaluateOptions, total=False):
    """The parameters that `tune` can hold fixed, and the options of its validation."""

    regularization: float
    decay: float
    floor: float
    reverse: float
    n_pairs: int
    pair_regularization: float


@dataclass(frozen=True)
class Tuning:
    """What `tune` found.

    Attributes
    ----------
    model : Recommender
        The best model, fitted on all the data. It serves with the `exclude_seen` that it was tuned
        with, and keeps the validation's scores and verdict in `metadata_`.
    params : dict
        Its parameters that were searched or given.
    metric : str
        The metric that the search went by.
    trials : list of dicts
        Each trial's searched parameters, its "score", and the number of the "fit" that served it.
    validation : Evaluation
        The best trial beside the baselines. Its verdict allows for the choice among many trials.
    test : Evaluation or None
        With `keep_test`, how the chosen parameters do on data that played no part in the choice.
    """

    model: Recommender
    params: dict[str, Any]
    metric: str
    trials: list[dict[str, Any]] = field(repr=False)
    validation: Evaluation = field(repr=False)
    test: Evaluation | None = field(default=None, repr=False)

    def __str__(self) -> str:
        effort = f"{len(self.trials)} trials, from {self.trials[-1]['fit']} fits"
        chosen = textwrap.fill(f"{self.model!r} is the best by {self.metric} of {effort}.", WIDTH)
        return f"{chosen}\n\n{self.validation if self.test is None else self.test}"


def tune(
    data: Interactions | Sequences,
    *,
    model: Recommender | None = None,
    user: ColumnName | None = None,
    item: ColumnName | None = None,
    value: ColumnName | None = None,
    time: ColumnName | Matrix | None = None,
    item_features: ItemFeatures | None = None,
    variants: bool | Collection[str] = False,
    metric: str = "ndcg@20",
    horizon: Duration | None = None,
    split: Split | None = None,
    keep_test: bool = False,
    seed: int = 0,
    **settings: Unpack[TuneOptions],
) -> Tuning:
    """Find the best parameters on a validation split, and fit all the data with them.

    For EASE it searches `regularization`, in about six fits. With times it also searches
    `half_life` and the trend, and never returns a model that loses to the recent bestsellers on
    the validation. With item features it searches `feature_weight`.

    Parameters
    ----------
    data, user, item, value, time, item_features
        As for the model's `fit`. Keep any test set of your own out of it.
    model : Recommender, optional
        The kind of model, such as `SequentialEASE()`; by default `EASE()`. Its parameters that
        differ from their defaults are held fixed. It is not changed.
    variants : bool or list of names
        Also search these of EASE's dropout, user_damping, item_damping, popularity_penalty,
        max_diagonal and nonnegative, or all of them. The last four take no further fits.
    metric : str
        The metric of `evaluate` to maximize.
    horizon : number or timedelta, optional
        How long the model will serve before its next fit. The validation is then the last window
        of this length. A number is in days if the times are dates.
    split : Split, optional
        A split of `data` to validate on. By default it is `evaluation.split`, which goes by time
        if there are times, and for `SequentialEASE` it is `evaluation.split_last`.
    keep_test : bool
        First set aside a test, as the validation is then set aside from the rest, and report on
        that. It takes one more fit, and gives a figure that nothing was chosen on.
    seed : int
        The seed of a random split, and of the sample of 10,000 users that trials are scored on.
    **settings
        Parameters of the model, which are held fixed, and options of `evaluate`.

    Returns
    -------
    Tuning
        The best model, with its parameters, the trials and the validation.

    Raises
    ------
    ValueError
        If a parameter is out of its range, or the train part or histories of `split` hold its test.
    TypeError
        If a keyword is misspelt, or `split` comes with `horizon` or `keep_test`.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).random((200, 30)) < np.linspace(0.05, 0.5, 30)
    >>> best = tune(X, metric="recall@5")
    >>> best.model.regularization == best.params["regularization"]
    True
    """
    model, columns = model_or_ease(model), Columns(user, item, value, time)
    name, k = _metrics.parse(metric)
    metric, declared = f"{name}@{k}", declarations(type(model))
    refuse_unknown(settings, [*declared, *EvaluateOptions.__annotations__])
    if split is not None and (horizon is not None or keep_test):
        text = "{horizon=} and {keep_test=} make their own splits, so leave out {split=}"
        raise TypeError(Message(text))
    options: dict[str, Any] = dict(settings)
    start, defaults = {key: getattr(model, key) for key in declared}, model._parameter_class
    fixed = {key: start[key] for key in start if start[key] != getattr(defaults, key)}
    fixed |= {key: options.pop(key) for key in declared if key in options}
    searched = _searched(declared, variants, time is not None, item_features is not None, fixed)
    start |= fixed
    # Only a searched dropout may make up for a regularization of 0.
    checked(start | ({"dropout": 0.5} if "dropout" in searched else {}), defaults)

    def read(part: Any) -> _toolkit.Dataset:
        return _trials.read(model, part, columns, item_features)

    data = before_test = _toolkit.collected(data)
    held_out, is_given = "The split was given.", split is not None
    if split is None:
        split, held_out = _splits.default(model, data, columns, horizon, seed)
        if keep_test:
            before_test, test, _ = split
            split, _ = _splits.default(model, before_test, columns, horizon, seed + 1)
    split = Split(*map(_toolkit.collected, split))
    recent, allow_overlap = options.pop("recent", None), options.pop("allow_overlap", False)
    n_threads = _toolkit.thread_count(start["n_threads"])
    test_set = TestSet(read(split.train), split.test, split.histories, options, n_threads)
    if is_given and not allow_overlap:
        _leaks.refuse_leaks(test_set, repeats_are_possible=not _shares_rows(split, data))
    tuner = Tuner(model, test_set, searched, start, (name, k), seed)
    best = tuner.or_bestsellers(tuner.run(), recent)
    validation = _validation(tuner, best, recent, [] if is_given else [held_out])
    chosen, trials, exclude_seen = best.parameters, tuner.trials, test_set.exclude_seen
    del tuner, test_set, split, best  # The next fit may need their memory.

    notes = {
        "serving": {"exclude_seen": exclude_seen},
        "validation": _summary(validation, held_out),
    }
    tested = None
    if keep_test:
        earlier = _trials.fitted_copy(model, read(before_test), chosen).annotate(**notes)
        tested = evaluate(earlier, test, k=k, recent=recent, allow_overlap=True, **options)
        tested._judge(metric)
        tested.notes.append(f"{held_out} It played no part in the choice of the parameters.")
        notes["test"] = _summary(tested, held_out)
        del earlier
    fitted = _trials.fitted_copy(model, read(data), chosen).annotate(**notes)
    shown = [key for key in chosen if key in searched or key in fixed or chosen[key] != start[key]]
    return Tuning(fitted, {key: chosen[key] for key in shown}, metric, trials, validation, tested)


def _searched(
    declared: dict[str, Declaration],
    variants: bool | Collection[str],
    has_times: bool,
    has_features: bool,
    fixed: Collection[str],
) -> dict[str, Declaration]:
    """The declarations of the parameters to search."""
    when = {name: of.search.when for name, of in declared.items() if of.search}
    known = [name for name in when if when[name] == "variants"]
    if isinstance(variants, bool):
        variants = known if variants else ()
    elif isinstance(variants, str) or not set(variants) <= set(known):
        choices = f"True, False or a list from {', '.join(known)}" if known else "False here"
        raise ValueError(f"variants must be {choices}, not {variants!r}")
    given = {"always": True, "times": has_times, "features": has_features, "variants": False}
    names = [*(name for name in when if given[when[name]]), *variants]
    return {name: declared[name] for name in names if name not in fixed}


def _validation(tuner: Tuner, best: Best, recent: Duration | None, notes: list[str]) -> Evaluation:
    """The best trial beside the baselines, with notes on how it was found."""
    result = Evaluation(
        tuner.test_set,
        lambda rules: (best.hits[rules.exclude_seen], []),
        [tuner.k],
        recent,
        "tuned model",
    )
    result._judge(f"{tuner.metric}@{tuner.k}", len(tuner.trials))
    notes.append("The parameters were chosen on this split, so the verdict asks for a wider lead.")
    if tuner.sample is not tuner.test_set:
        notes.append(f"The trials were scored on {tuner.sample.relevant.n_rows:,} of these users.")
    if tuner.n_guiding_fits:
        notes.append(f"{tuner.n_guiding_fits} approximate fits guided the search.")
    if "nonnegative" in tuner.names and not any(trial["nonnegative"] for trial in tuner.trials):
        notes.append("nonnegative was not tried, as dense weights do not fit in memory.")
    if best.parameters["trending_weight"] == _toolkit.ONLY_TRENDING:
        notes.append("No trial beat the recent bestsellers, so the model recommends those.")
    result.notes += notes
    return result


def _shares_rows(split: Split, data: Any) -> bool:
    """Whether the train and test parts of a table have more rows than it, and so overlap."""
    if not all(map(_toolkit.is_table, (data, split.train, split.test))):
        return False
    return len(split.train) < len(data) < len(split.train) + len(split.test)


def _summary(result: Evaluation, split: str) -> dict[str, Any]:
    """What a model keeps of an evaluation: plain figures and text, and no user's id."""
    return {
        "metric": result.metric,
        "scores": dict(result),
        "baselines": {name: dict(scores) for name, scores in result.baselines.items()},
        "split": split,
        "counts": result.counts,
        "verdict": result.verdict,
    }
