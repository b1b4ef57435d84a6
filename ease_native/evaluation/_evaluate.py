"""Is it any good on my data?"""

from collections.abc import Iterable
from typing import Any

from ease_native import _dataset, _threads
from ease_native._errors import positive_int
from ease_native._model import EASE
from ease_native._tables import Columns
from ease_native.evaluation import _foreign, _splits
from ease_native.evaluation._exam import Exam
from ease_native.evaluation._report import Evaluation

DEPTHS = (20, 50, 100)


def _depths(k: Any) -> list[int]:
    ks = sorted({positive_int("k", depth) for depth in (k if isinstance(k, Iterable) else [k])})
    if not ks:
        raise ValueError("k must be a number, or a list of at least one")
    return ks


def evaluate(
    model: Any,
    test: Any,
    histories: Any = None,
    k: int | Iterable[int] = DEPTHS,
    *,
    recent: Any = None,
    train: Any = None,
    user: Any = None,
    item: Any = None,
    value: Any = None,
    time: Any = None,
    **options: Any,
) -> Evaluation:
    """Measure how well a model finds held-out interactions, beside simple baselines.

    Every user with a test item counts, and so does every test item, whether or not it could have
    been recommended. The metrics are recall (over the user's test items), capped_recall (over at
    most k of them, as in the EASE paper), precision, ndcg, hit_rate, mrr and coverage.

    Parameters
    ----------
    model : EASE, or rankings
        A fitted model; or item ids, best first, from anywhere: a dict by user, a table with a
        column "rank" or "score", `Recommendations`, or an array or lists with a row per row of
        a `test` that is no table.
    test : table, matrix or lists of ids
        What to find; values of 0 or below do not count. A table is matched by user id. The other
        forms have a row per training user, or per history.
    histories : table, matrix or lists, optional
        What to recommend from, for users who were held out. By default, the training data.
    k : int or list of ints
    recent : number or timedelta, optional
        The window of the recent bestsellers: 14 days, or where times are plain numbers, the last
        twentieth of the training interactions.
    train, user, item, value, time
        Only with rankings: what they were made from, as for `EASE.fit`. The baselines need it.
    **options
        Those of `EASE.recommend`. The filters apply to baselines and rankings too. Users whom the
        model does not know get the most popular items, unless `unknown_users` is "raise".

    Examples
    --------
    >>> model = EASE(regularization=1).fit([[1, 1, 0], [1, 0, 1], [1, 1, 1], [1, 0, 0]])
    >>> evaluate(model, test=[[0], [2]], histories=[[1], [1]], k=1)["recall@1"]
    0.5
    """
    ks, columns = _depths(k), Columns(user, item, value, time)
    if isinstance(model, EASE):
        if any(argument is not None for argument in (train, *columns)):
            raise TypeError(
                "a fitted model knows its training data and columns, times included, from fit; "
                "train= and the columns are for other rankings"
            )
        state = model._state()
        exam = Exam(state, test, histories, options, _threads.resolve(model.n_threads))
        return Evaluation(exam, exam.rank(state.weights, exam.histories, ks[-1]), ks, recent)
    if train is None:
        raise TypeError(
            "model must be a fitted EASE; or rankings, with what they were made from as train=, "
            "for the baselines"
        )
    data = _dataset.read(train, columns, name="train")
    exam = Exam(data, test, histories, options, _threads.resolve(None))
    ranked, notes = _foreign.read(model, exam, ks[-1])
    result = Evaluation(exam, exam.mark(ranked), ks, recent, is_ours=False)
    result.notes += notes
    return result


def holdout(
    data: Any,
    model: EASE | None = None,
    *,
    user: Any = None,
    item: Any = None,
    value: Any = None,
    time: Any = None,
    item_features: Any = None,
    seed: int = 0,
    **options: Any,
) -> Evaluation:
    """In one call: `split` the data, fit a new model with the parameters of `model`, `evaluate` it.

    The split is by time if there are times. `options` are those of `evaluate`, such as k.

    Examples
    --------
    >>> holdout([[1] * 5] * 4, k=1)["recall@1"]
    1.0
    """
    train, test, _ = _splits.split(data, user=user, item=item, time=time, seed=seed)
    fitted = EASE(**({} if model is None else model.get_params()))
    fitted.fit(train, user=user, item=item, value=value, time=time, item_features=item_features)
    result = evaluate(fitted, test, **options)
    result.notes.append(_splits.describe(time))
    return result
