"""Measures how well a model, or any other ranking, finds held-out interactions."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias, Unpack

from ease_native import EASE, Recommendations, Recommender, _toolkit, _trials
from ease_native._toolkit import Columns
from ease_native.evaluation import _external_rankings, _leaks, _splits
from ease_native.evaluation._metrics import Hits
from ease_native.evaluation._report import Evaluation, Ranker
from ease_native.evaluation._test_set import TestSet, refuse_unknown
from ease_native.evaluation._verdict import Subject
from ease_native.typing import (
    ColumnName,
    Duration,
    Histories,
    Id,
    Interactions,
    ItemFeatures,
    Matrix,
    RecommendOptions,
    Sequences,
)

DEPTHS = (20, 50, 100)

# Item ids for each user, best first, from any recommender.
Rankings: TypeAlias = Recommendations | Mapping[Any, Iterable[Id]] | Histories


class EvaluateOptions(RecommendOptions, total=False):
    """The options of `evaluate`, for a call that passes them on."""

    recent: Duration | None
    allow_overlap: bool


class HoldoutOptions(EvaluateOptions, total=False):
    k: int | Iterable[int]


def _depths(k: int | Iterable[int]) -> list[int]:
    ks = sorted(
        {_toolkit.positive_int("k", depth) for depth in (k if isinstance(k, Iterable) else [k])}
    )
    if not ks:
        raise ValueError("k must be a number, or a list of at least one")
    return ks


def evaluate(
    model: Recommender | Rankings,
    test: Histories,
    histories: Histories | None = None,
    k: int | Iterable[int] = DEPTHS,
    *,
    recent: Duration | None = None,
    allow_overlap: bool = False,
    train: Interactions | None = None,
    user: ColumnName | None = None,
    item: ColumnName | None = None,
    value: ColumnName | None = None,
    time: ColumnName | Matrix | None = None,
    **options: Unpack[RecommendOptions],
) -> Evaluation:
    """Measure how well a model finds held-out interactions, beside simple baselines.

    Every user with a test item counts, and so does every test item, whether or not it could have
    been recommended. The metrics are recall (over the user's test items), capped_recall (over at
    most k of them, as in the EASE paper), precision, ndcg, hit_rate, mrr and coverage.

    Parameters
    ----------
    model : Recommender, or rankings
        A fitted model; or item ids, best first, from anywhere: a dict by user, a table with a
        column "rank" or "score", `Recommendations`, or an array or lists with a row per row of
        a `test` that is no table.
    test : table, matrix or lists of ids
        What to find; values of 0 or below do not count. A table is matched by user id. The other
        forms have a row per training user, or per history.
    histories : table, matrix or lists, optional
        What to recommend from, for users who were held out. By default, the training data.
    k : int or list of ints
        The lengths of the lists at which to measure.
    recent : number or timedelta, optional
        The window of the recent bestsellers: 14 days, or where times are plain numbers, the last
        twentieth of the training interactions.
    allow_overlap : bool
        Skip the check that the model has not seen the test. Pass it for a test without times in
        which nearly every pair is a repeat purchase.
    train, user, item, value, time
        Only with rankings: what they were made from, as for `EASE.fit`. The baselines need it.
    **options
        Those of `EASE.recommend`. Filters, boosts, caps and reserved places apply to every ranker
        alike. `exclude_seen` is by default as the model serves. Users whom the model does not know
        get the most popular items, unless `unknown_users` is "raise".

    Returns
    -------
    Evaluation
        The metrics by name, with the baselines', and a verdict. Print it for a report.

    Raises
    ------
    ValueError
        If the training data or the histories hold the test, or there is nothing to find in it.
    TypeError
        If an option is misspelt, or rankings come without `train`.

    Examples
    --------
    >>> model = EASE(regularization=1).fit([[1, 1, 0], [1, 0, 1], [1, 1, 1], [1, 0, 0]])
    >>> evaluate(model, test=[[0], [2]], histories=[[1], [1]], k=1)["recall@1"]
    0.5
    """
    refuse_unknown(options, RecommendOptions.__annotations__)
    ks, columns = _depths(k), Columns(user, item, value, time)
    rank: Ranker
    if isinstance(model, Recommender):
        if any(argument is not None for argument in (train, *columns)):
            raise TypeError(
                "a fitted model knows its training data and columns, times included, from fit; "
                "train= and the columns are for other rankings"
            )
        state, n_threads = model._state(), _toolkit.thread_count(model.n_threads)
        test_set = TestSet(state, test, histories, _as_served(model, options), n_threads)

        def rank_by_model(rules: TestSet) -> tuple[Hits, list[str]]:
            return rules.rank(state.weights, rules.histories, ks[-1], rules.order, state.trend), []

        rank = rank_by_model
        subject: Subject = "tuned model" if "validation" in model.metadata_ else "model"
    elif train is None:
        raise TypeError(
            "model must be a fitted EASE; or rankings, with what they were made from as train=, "
            "for the baselines"
        )
    else:
        data = _toolkit.read_dataset(train, columns, name="train")
        test_set = TestSet(data, test, histories, options, _toolkit.thread_count(None))
        rank, subject = _external_rankings.ranker(model, test_set, ks[-1]), "rankings"
    if not allow_overlap:
        _leaks.refuse_leaks(test_set)
    result = Evaluation(test_set, rank, ks, recent, subject)
    if test_set.data.histories is None:
        result.notes.append("The model keeps no users, so whether it has seen the test is unknown.")
    elif result.counts["repeat_pairs"] and not allow_overlap and not test_set.has_times():
        result.notes.append(
            "The pairs that are both trained on and tested were taken for repeats. To have that "
            "checked, give both the fit and the test their times."
        )
    return result


def _as_served(model: Recommender | None, options: Mapping[str, Any]) -> dict[str, Any]:
    """The options, with `exclude_seen` as the model serves unless they say otherwise."""
    if options.get("exclude_seen") is not None or not (model and model.__sklearn_is_fitted__()):
        return dict(options)
    return {**options, "exclude_seen": model._state().excludes_seen}


def model_or_ease(model: Recommender | None) -> Recommender:
    """The given model, or by default EASE."""
    if model is not None and not isinstance(model, Recommender):
        raise TypeError(f"model must be a model such as EASE() or SequentialEASE(), not {model!r}")
    return EASE() if model is None else model


def holdout(
    data: Interactions | Sequences,
    model: Recommender | None = None,
    *,
    user: ColumnName | None = None,
    item: ColumnName | None = None,
    value: ColumnName | None = None,
    time: ColumnName | Matrix | None = None,
    item_features: ItemFeatures | None = None,
    horizon: Duration | None = None,
    seed: int = 0,
    **options: Unpack[HoldoutOptions],
) -> Evaluation:
    """In one call, split the data, fit a new model on one part and evaluate it on the other.

    Parameters
    ----------
    data, user, item, value, time, item_features
        As for the model's `fit`. The split is by time if `time` is given, and else at random. For
        `SequentialEASE` it holds out each user's last item.
    model : Recommender, optional
        The new model takes its parameters, and serves as it does. It is not changed.
    horizon : number or timedelta, optional
        Hold out the last window of this length. A number is in days if the times are dates.
    seed : int
        The seed of a random split.
    **options
        Those of `evaluate`, such as k.

    Returns
    -------
    Evaluation
        The metrics by name, with the baselines', and a verdict. Print it for a report.

    Raises
    ------
    ValueError
        If the data is too small to split.
    TypeError
        If an option is misspelt.

    Examples
    --------
    >>> holdout([[1] * 5] * 4, k=1)["recall@1"]
    1.0
    """
    refuse_unknown(options, HoldoutOptions.__annotations__)
    _depths(options.get("k", DEPTHS))
    model, columns = model_or_ease(model), Columns(user, item, value, time)
    model.check_parameters()
    (train, test, _), held_out = _splits.default(model, data, columns, horizon, seed)
    fitted = _trials.fitted_copy(model, _trials.read(model, train, columns, item_features), {})
    # The two parts share no event, so there is no leak to look for.
    options["allow_overlap"] = True
    result = evaluate(fitted, test, **_as_served(model, options))
    result.notes.append(held_out)
    return result
