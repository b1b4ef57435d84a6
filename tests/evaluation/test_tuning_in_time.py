"""The search of the trend, of the other models, on a sample, and with a test kept aside."""

import numpy as np
import pandas as pd
import pytest

from ease_native import EASE, HigherOrderEASE, SequentialEASE, evaluate, tune
from ease_native.evaluation import _tuner, holdout, split, split_last, split_time, split_users
from tests.evaluation.test_tuning import X
from tests.oracle import sequences

COLUMNS = {"user": "user", "item": "item", "time": "day"}


def fashions(seed, dated=True):
    """Everyone buys whatever came out lately, so their histories say nothing."""
    rng = np.random.default_rng(seed)
    days = rng.uniform(0, 100, 1500)
    items = (days / 8).astype(int) * 5 + rng.integers(12, size=len(days))
    days = pd.to_datetime(days, unit="D") if dated else days
    return pd.DataFrame({"user": rng.integers(300, size=len(days)), "item": items, "day": days})


def test_the_trend_is_searched_on_the_horizon_and_tested_on_later_data():
    table = fashions(0)
    best = tune(table, **COLUMNS, horizon=5, keep_test=True, half_life=None, metric="ndcg@5")
    before, test, _ = split_time(table, horizon=5, **COLUMNS)
    train, validation, _ = split_time(before, horizon=5, **COLUMNS)
    for trial in best.trials[::7]:
        model = EASE(**{name: trial[name] for name in trial if name not in ("score", "fit")})
        result = evaluate(model.fit(train, **COLUMNS), validation, k=5)
        assert result["ndcg@5"] == pytest.approx(trial["score"])
    assert best.validation["ndcg@5"] > 3 * best.trials[0]["score"]
    tested = evaluate(EASE(**best.params).fit(before, **COLUMNS), test, k=5)
    assert dict(best.test) == dict(tested) == best.model.metadata_["test"]["scores"]
    assert "played no part" in str(best)
    assert best.model.popularity_.sum() == len(table.drop_duplicates(["user", "item"]))


@pytest.mark.parametrize("dated", [True, False])
@pytest.mark.parametrize("exclude_seen", [True, False])
def test_the_result_never_loses_to_recent_bestsellers(dated, exclude_seen, monkeypatch):
    """Every trial but the first is taken away, so the search finds nothing better."""
    monkeypatch.setattr(_tuner._search, "climb", lambda score, axes, *_, **__: first(score, axes))

    def first(score, axes):
        point = {name: axis.start for name, axis in axes.items()}
        return point, score(point)

    table = fashions(1, dated)
    best = tune(table, **COLUMNS, horizon=3, exclude_seen=exclude_seen)
    assert dict(best.validation) == dict(best.validation.baselines["recent"])
    assert "No trial beat the recent bestsellers" in str(best)
    train, test, _ = split_time(table, horizon=3, **COLUMNS)
    again = evaluate(
        EASE(**best.params).fit(train, **COLUMNS), test, k=20, exclude_seen=exclude_seen
    )
    assert dict(again) == dict(best.validation)


def test_sequences_are_tuned_on_their_last_items():
    lists = sequences(150, 30, 8)
    best = tune(lists, model=SequentialEASE(floor=0.1), reverse=0, metric="ndcg@5")
    assert list(best.trials[0]) == ["regularization", "dropout", "decay", "score", "fit"]
    assert (type(best.model), best.model.floor, best.model.reverse) == (SequentialEASE, 0.1, 0)
    train, test, _ = split_last(lists)
    result = evaluate(SequentialEASE(**best.params).fit(train), test, k=5)
    assert dict(result) == dict(best.validation) == dict(holdout(lists, best.model, k=5))
    assert result["ndcg@5"] > best.trials[0]["score"]


def test_pairs_are_tuned():
    best = tune(X, model=HigherOrderEASE(n_pairs=20))
    assert len({trial["pair_regularization"] for trial in best.trials}) > 2
    train, test, _ = split(X)
    result = evaluate(HigherOrderEASE(**best.params).fit(train), test, k=20)
    assert dict(result) == dict(best.validation)


@pytest.mark.parametrize("parts", [split(X), split_users(X, 300)])
def test_trials_take_a_sample_and_the_validation_takes_everyone(parts, monkeypatch):
    monkeypatch.setattr(_tuner, "SAMPLE_USERS", 150)
    options = {"exclude": X[:, ::-1], "deny": [3]}
    best = tune(X, split=parts, variants=["item_damping"], **options)
    result = evaluate(EASE(**best.params).fit(parts.train), *parts[1:], k=20, **options)
    assert dict(best.validation) == pytest.approx(dict(result))
    highest = max(trial["score"] for trial in best.trials)
    assert 0 < abs(highest - result["ndcg@20"]) < 4 * result.errors["ndcg@20"]
    assert "scored on 150 of these users" in str(best)


def test_approximate_fits_guide_a_large_search(monkeypatch):
    variants = ["dropout", "user_damping", "popularity_penalty"]
    full = tune(X, variants=variants)
    monkeypatch.setattr(_tuner, "GUIDED_SIZE", 0)
    monkeypatch.setattr(_tuner, "GUIDE_NEIGHBORS", 30)
    guided = tune(X, variants=variants)
    assert guided.model.form_ == "dense"
    assert guided.trials[-1]["fit"] <= full.trials[-1]["fit"] / 2
    assert guided.validation["ndcg@20"] > 0.98 * full.validation["ndcg@20"]


def test_mistakes_fail_before_any_work():
    with pytest.raises(TypeError, match="make their own splits, so leave out split="):
        tune(None, split=split(X), keep_test=True)
    with pytest.raises(TypeError, match="no option 'half_life'"):
        tune(None, model=SequentialEASE(), half_life=3)
    with pytest.raises(TypeError, match="no option 'exclude_sen'"):
        holdout(None, exclude_sen=False)
    with pytest.raises(TypeError, match="model must be a model such as"):
        tune(None, model=SequentialEASE)
    with pytest.raises(TypeError, match="SequentialEASE takes no value="):
        tune(fashions(0), model=SequentialEASE(), **COLUMNS, value="item")
