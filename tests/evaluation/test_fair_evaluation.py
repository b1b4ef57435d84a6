"""The same rules for every ranker, no test that the model has seen, and a verdict."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest

from ease_native import EASE, evaluate, tune
from ease_native.evaluation import holdout, split_items, split_time, split_users
from tests.oracle import dense, interactions

IDS = {"user": "user", "item": "item"}
TIMED = {**IDS, "time": "day"}
X = interactions(150, 60, density=0.2)
PAIRS = pd.DataFrame(np.argwhere(dense(X)), columns=["user", "item"])


def groceries():
    """Five kinds of customer, who often buy again. Some first come in the last days."""
    rng = np.random.default_rng(0)
    users = rng.integers(200, size=3000)
    return pd.DataFrame(
        {
            "user": [f"customer-{user}" for user in users],
            "item": users % 5 * 20 + rng.integers(20, size=3000),
            "day": np.where(users < 10, 99, rng.integers(100, size=3000)),
        }
    )


SHOP = groceries()
TRAIN, TEST, _ = split_time(SHOP, 90, **TIMED)


def n_pairs(table):
    return len(table.drop_duplicates(["user", "item"]))


@pytest.fixture(scope="module")
def model():
    return EASE(20).fit(TRAIN, **TIMED)


@pytest.fixture(scope="module")
def result(model):
    return evaluate(model, TEST, k=10)


def test_no_ranker_may_offer_seen_items_unless_all_may(model, result):
    assert dict(result.baselines["buy again"]) == dict(result.baselines["recent"])
    allowed = evaluate(model, TEST, k=10, exclude_seen=False)
    assert allowed.with_repeats is None
    assert dict(result.with_repeats) == dict(allowed)
    for name in ("popular", "recent", "buy again"):
        assert dict(result.with_repeats.baselines[name]) == dict(allowed.baselines[name])
    assert allowed.baselines["buy again"]["ndcg@10"] > 2 * allowed.baselines["recent"]["ndcg@10"]


def test_other_rankings_and_tune_get_the_second_table_too(model, result):
    everything = model.recommend(
        TEST["user"].unique(), k=100, exclude_seen=False, unknown_users="popular"
    )
    assert evaluate(everything, TEST, k=10, train=TRAIN, **TIMED).records() == result.records()
    fixed = {"regularization": 20, "half_life": None, "trend": 0, "trending_weight": 0}
    best = tune(SHOP, **TIMED, split=(TRAIN, TEST), metric="ndcg@10", **fixed)
    assert best.validation.records() == result.records()
    assert "with_repeats" in {row["table"] for row in result.records()}


def test_without_repeats_there_is_one_table():
    result = holdout(X, k=5)
    assert (result.with_repeats, result.new_visitors) == (None, None)
    assert dict(result.known_users) == dict(result)
    assert {row["table"] for row in result.records()} == {"all"}


def test_new_visitors_and_known_users_are_scored_apart(model, result):
    known = TEST["user"].isin(TRAIN["user"])
    assert dict(result.known_users) == dict(evaluate(model, TEST[known], k=10))
    with pytest.warns(UserWarning, match="no user of test has training data"):
        assert dict(result.new_visitors) == dict(evaluate(model, TEST[~known], k=10))
    assert result.new_visitors.n_users == 10
    rows = pd.DataFrame(result.records()).pivot(index="metric", columns="ranker", values="value")
    assert rows.loc["ndcg@10", "model"] == result["ndcg@10"]
    assert rows.loc["new_visitors/ndcg@10", "model"] == result.new_visitors["ndcg@10"]
    assert rows.loc["with_repeats/mrr@10", "model"] == result.with_repeats["mrr@10"]


def test_the_report_fits_a_terminal_and_ends_in_the_verdict(model):
    result = evaluate(model, TEST)
    text = str(result)
    assert max(map(len, text.splitlines())) <= 100
    assert " ".join(text.split()).endswith(result.verdict)
    assert "10 new visitors" in text
    assert result.verdict.startswith("For items new to the user, the model is best, with ndcg@20")
    assert result.verdict.count(". ") == 1
    assert "With repeats allowed" in result.verdict


@pytest.mark.parametrize(
    ("n_ours", "n_theirs", "expected"),
    [
        (
            30,
            10,
            'Your ranking is best, with ndcg@1 of 0.7500 against 0.2500 for the baseline "popular" '
            "(3.0 times as high), a lead that is unlikely to be chance.",
        ),
        (
            22,
            18,
            'Your ranking is best, with ndcg@1 of 0.5500 against 0.4500 for the baseline "popular" '
            "(22% higher), a lead that could be chance.",
        ),
        (
            2,
            0,
            'Your ranking is best, with ndcg@1 of 1.0000 against 0.0000 for the baseline "popular",'
            " a lead that could be chance.",
        ),
        (
            10,
            30,
            'The baseline "popular" is best, with ndcg@1 of 0.7500 against 0.2500 for your ranking '
            "(3.0 times as high), a lead that is unlikely to be chance. Tune what made the "
            "rankings, or serve the bestsellers.",
        ),
    ],
)
def test_verdicts(n_ours, n_theirs, expected):
    """Everyone has item 0. The baseline offers item 1, and the rankings offer item 2."""
    n_users = n_ours + n_theirs
    train = np.tile([1, 0, 0], (n_users, 1))
    test = [[2]] * n_ours + [[1]] * n_theirs
    assert evaluate([[2]] * n_users, test, k=1, train=train).verdict == expected


@pytest.mark.parametrize("splitter", [split_items, split_users])
@pytest.mark.parametrize(("data", "columns"), [(X, {}), (PAIRS, IDS), (SHOP, IDS), (SHOP, TIMED)])
def test_a_test_that_the_model_has_seen_is_refused(splitter, data, columns):
    train, test, histories = splitter(data, **(columns and IDS))
    count = n_pairs(test) if columns else test.nnz
    message = f"{count} of the {count} test pairs are already in the training data"
    seen = EASE(20).fit(data, **columns)
    with pytest.raises(ValueError, match=message):
        evaluate(seen, test, histories)
    with pytest.raises(ValueError, match=message):
        evaluate({}, test, histories, train=data, **columns)
    with pytest.raises(ValueError, match=message):
        tune(data, **columns, split=(data, test, histories))
    assert evaluate(seen, test, histories, allow_overlap=True).counts["pairs"] == count

    fair = EASE(20).fit(train, **columns)
    assert evaluate(fair, test, histories).counts["pairs"] == count
    with pytest.raises(ValueError, match="are already in the histories"):
        evaluate(fair, test, data)
    with pytest.raises(ValueError, match=message):
        evaluate(fair.partial_fit(test), test, histories)


def test_users_without_ids_are_recognised_by_their_items():
    train, test, histories = split_users(X, 40)
    held = np.flatnonzero(np.diff(test.indptr))
    assert evaluate(EASE(20).fit(train), test[held], histories[held]).counts["users"] == 40
    with pytest.raises(ValueError, match=f"{test.nnz} of the {test.nnz} test pairs"):
        evaluate(EASE(20).fit(X), test[held], histories[held])


def test_baskets_that_are_alike_by_chance_are_no_leak():
    train, test, histories = split_users(np.random.default_rng(0).random((2000, 6)) < 0.4)
    held = np.flatnonzero(np.diff(test.indptr))
    assert evaluate(EASE().fit(train), test[held], histories[held]).counts["users"] == len(held)


def test_part_of_the_test_is_a_leak_too():
    first_days = TEST[TEST["day"] < 93]
    with pytest.raises(ValueError, match=f"^{n_pairs(first_days)} of the {n_pairs(TEST)} test"):
        evaluate(EASE().fit(TRAIN, **TIMED).partial_fit(first_days), TEST)

    train, test, histories = split_users(PAIRS, **IDS)
    some = test["user"].unique()[:5]
    updated = EASE().fit(train, **IDS).partial_fit(PAIRS[PAIRS["user"].isin(some)])
    with pytest.raises(ValueError, match=f"^{test['user'].isin(some).sum()} of the {len(test)}"):
        evaluate(updated, test, histories)

    train, test, _ = split_items(PAIRS, **IDS)
    with pytest.raises(ValueError, match=f"^7 of the {len(test)} test"):
        tune(PAIRS, **IDS, split=(pd.concat([train, test[:7]]), test))
    with pytest.raises(ValueError, match="are already in the training data"):
        evaluate(EASE().fit(PAIRS[PAIRS["user"] > 20], **IDS), test)


def test_repeat_purchases_are_no_leak(model):
    repeats = TEST.merge(TRAIN[["user", "item"]].drop_duplicates())
    assert evaluate(model, repeats).counts["repeat_pairs"] == n_pairs(repeats)
    untimed = evaluate(EASE(20).fit(TRAIN, **IDS), TEST)
    assert untimed.counts["repeat_pairs"] == n_pairs(repeats)
    assert list(untimed.with_repeats.baselines) == ["popular", "buy again"]
    assert (
        tune(SHOP, **IDS, split=(TRAIN, TEST), regularization=20).validation.counts
        == untimed.counts
    )
    with pytest.raises(ValueError, match="give both the fit and the test their times"):
        evaluate(EASE(20).fit(TRAIN, **IDS), repeats)


def test_one_stray_time_decides_no_split_and_no_baseline():
    dated = SHOP.assign(day=pd.Timestamp("2024-01-01") + pd.to_timedelta(SHOP["day"], "D"))
    dated.loc[7, "day"] = pd.Timestamp("2042-01-01")
    message = "row 7 of .* has the time 2042-01-01"
    with pytest.raises(ValueError, match=message):
        split_time(dated, horizon=14, **TIMED)
    for run in (holdout, tune):
        with pytest.raises(ValueError, match=message):
            run(dated, **TIMED)
    loaded = pickle.loads(pickle.dumps(EASE().fit(dated, **TIMED)))
    with pytest.raises(ValueError, match="has the time 2042-01-01"):
        evaluate(loaded, pd.DataFrame({"user": ["customer-50"], "item": [99]}))


def test_a_cut_within_a_day_is_no_leak():
    ordered = pd.concat([SHOP, SHOP[SHOP["day"] == 90][:3]]).sort_values("day", kind="stable")
    cut = len(TRAIN) + 5
    result = evaluate(EASE().fit(ordered[:cut], **TIMED), ordered[cut:])
    assert result.counts["pairs"] == n_pairs(ordered[cut:])


def test_a_tuned_model_serves_and_is_evaluated_as_it_was_tuned(tmp_path):
    best = tune(TRAIN, **TIMED, half_life=None, exclude_seen=False)
    best.model.save(tmp_path / "model.npz")
    model = EASE.load(tmp_path / "model.npz")
    np.testing.assert_array_equal(
        model.recommend().items, model.recommend(exclude_seen=False).items
    )
    assert dict(evaluate(model, TEST)) == dict(evaluate(model, TEST, exclude_seen=False))
    assert dict(evaluate(model, TEST)) != dict(evaluate(model, TEST, exclude_seen=True))
    assert dict(holdout(SHOP, model, **TIMED)) == dict(
        holdout(SHOP, model, **TIMED, exclude_seen=False)
    )
    validation = model.metadata_["validation"]
    assert validation["scores"] == dict(best.validation)
    assert validation["verdict"] == best.validation.verdict
    assert "customer-" not in json.dumps(model.metadata_, allow_nan=False)


def test_trials_fall_back_as_their_model_does_and_popular_stays_plain():
    rows = [(u, "old", 0) for u in range(3)] + [(3, "new", 365), (4, "new", 365), (0, "x", 200)]
    train = pd.DataFrame(rows, columns=["user", "item", "day"])
    test = pd.DataFrame({"user": [9, 8, 0], "item": ["new", "new", "new"], "day": 366})
    best = tune(
        pd.concat([train, test]), **TIMED, split=(train, test), metric="recall@1", half_life=7
    )
    for result in (best.validation, evaluate(EASE(half_life=7).fit(train, **TIMED), test, k=1)):
        assert result.new_visitors["recall@1"] == 1
        assert result.new_visitors.baselines["popular"]["recall@1"] == 0
