"""Splits, metrics and baselines."""

import datetime
import math

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp

from ease_native import EASE, UnknownIdError, evaluate
from ease_native.evaluation import holdout, split, split_items, split_time, split_users
from tests.oracle import T, dense, interactions

IDS = {"user": "user", "item": "item"}
X = interactions(150, 60, density=0.2)
START = datetime.datetime(2024, 1, 1)


@pytest.fixture(scope="module")
def events():
    """X with repeats, in no order, each row at its own hour."""
    rng = np.random.default_rng(0)
    pairs = rng.permutation(np.repeat(np.argwhere(dense(X)), rng.integers(1, 4, X.nnz), axis=0))
    return {
        "user": [f"u{u:03}" for u in pairs[:, 0]],
        "item": [f"i{i:03}" for i in pairs[:, 1]],
        "time": [START + datetime.timedelta(hours=h) for h in range(len(pairs))],
    }


def rows(table, *columns):
    return nw.from_native(table).select(*columns or ("user", "item", "time")).rows()


def pairs(table):
    return set(rows(table, "user", "item"))


@pytest.mark.parametrize("splitter", [split_items, split_users])
def test_random_splits_lose_nothing_and_leak_nothing(table, events, splitter):
    data = table(events)
    parts = [part for part in splitter(data, **IDS) if part is not None]
    assert all(type(part) is type(data) for part in parts)
    assert sorted(row for part in parts for row in rows(part)) == sorted(rows(data))
    assert sum(len(pairs(part)) for part in parts) == X.nnz
    backwards = table({name: column[::-1] for name, column in events.items()})
    assert pairs(splitter(backwards, **IDS).test) == pairs(parts[1])
    assert pairs(splitter(data, **IDS, seed=1).test) != pairs(parts[1])


def test_arrow_views_are_split_too(events):
    data = pl.DataFrame(events).to_arrow(compat_level=pl.CompatLevel.newest())
    assert rows(split_items(data, **IDS).test) == rows(
        split_items(pl.DataFrame(events), **IDS).test
    )


def test_shares_of_a_matrix():
    counts = np.diff(X.indptr)
    expected = np.where(counts >= 2, np.maximum(counts // 5, 1), 0)
    train, test, _ = split_items(sp.csr_matrix(X * 3, dtype=np.float32))
    assert type(train) is sp.csr_matrix
    assert (train.dtype, train.indices.dtype) == (np.float32, np.int32)
    np.testing.assert_array_equal(dense(train + test), 3 * dense(X))
    np.testing.assert_array_equal(np.diff(test.indptr), expected)

    train, test, histories = split_users(X, 30)
    held = np.diff(test.indptr) > 0
    assert held.sum() == 30
    assert not dense(train)[held].any()
    assert not dense(histories)[~held].any()
    np.testing.assert_array_equal(dense(train + test + histories), dense(X))
    np.testing.assert_array_equal(np.diff(test.indptr)[held], expected[held])


def test_split_by_time(table, events):
    data, n = table(events), len(events["time"])

    def hours(*arguments):
        parts = split_time(data, *arguments, **IDS, time="time")[:2]
        return [
            [(t - START) // datetime.timedelta(hours=1) for (t,) in rows(p, "time")] for p in parts
        ]

    assert hours("2024-01-03", 2) == [list(range(48)), list(range(48, 96))]
    assert hours(START.date().replace(day=3))[1] == list(range(48, n))
    assert hours("2024-01-03T02:00+01:00", datetime.timedelta(hours=7))[1] == list(range(49, 56))
    assert hours(None, 1) == [list(range(n - 24)), list(range(n - 24, n))]
    assert len(hours()[1]) == pytest.approx(n / 10, abs=1)
    assert rows(split(data, **IDS, time="time").test) == rows(data)[-len(hours()[1]) :]
    with pytest.raises(ValueError, match="nothing to test on: the times run from 2024-01-01 to"):
        hours("2030-01-01")
    with pytest.raises(TypeError, match="cutoff must be a date, not 5"):
        hours(5)


def test_impossible_splits():
    with pytest.raises(ValueError, match="no user has two items"):
        split_items(np.eye(3))
    with pytest.raises(ValueError, match="share must lie strictly between"):
        split_items(T, 1)
    with pytest.raises(ValueError, match="cannot hold out 4 users: 3 have two items"):
        split_users(T, 4)
    with pytest.raises(ValueError, match="nothing to test on"):
        split_time(T, time=T)


def by_hand(ranked, relevant, k):
    """Each metric of one user, as the textbooks write it."""
    ranks = [rank for rank, item in enumerate(ranked[:k], 1) if item in relevant]
    ideal = sum(1 / math.log2(rank + 1) for rank in range(1, min(k, len(relevant)) + 1))
    return {
        "recall": len(ranks) / len(relevant),
        "capped_recall": len(ranks) / min(k, len(relevant)),
        "precision": len(ranks) / k,
        "ndcg": sum(1 / math.log2(rank + 1) for rank in ranks) / ideal,
        "hit_rate": float(bool(ranks)),
        "mrr": 1 / ranks[0] if ranks else 0,
    }


@pytest.mark.parametrize("k", [1, 3, 20, 100])
@pytest.mark.parametrize("filtered", [False, True])
def test_metrics_errors_and_the_paired_baseline(k, filtered):
    train, test, _ = split_items(X, 0.4)
    model, rng = EASE(10).fit(train), np.random.default_rng(0)
    filters = {"deny": [3, 7], "exclude": rng.random(X.shape) < 0.2} if filtered else {}
    boost = rng.uniform(0.1, 2, 60) if filtered else None
    result = evaluate(model, test, k=k, boost=boost, **filters)
    users = np.flatnonzero(np.diff(test.indptr))
    ours = model.recommend(k=k, boost=boost, **filters).items[users]
    sales = np.tile(model.popularity_ * (boost if filtered else 1), (X.shape[0], 1))
    sales[dense(train) > 0] = -1
    if filtered:
        sales[filters["exclude"]] = sales[:, filters["deny"]] = -1
    popular = np.argsort(-sales, kind="stable")[:, :k]
    popular = np.where(np.take_along_axis(sales, popular, 1) < 0, -1, popular)[users]
    own, other = (
        pd.DataFrame(
            by_hand(r.tolist(), set(test[[u]].indices), k) for u, r in zip(users, top, strict=True)
        )
        for top in (ours, popular)
    )
    for name in own:
        key = f"{name}@{k}"
        assert result[key] == pytest.approx(own[name].mean())
        assert result.errors[key] == pytest.approx(own[name].sem())
        assert result.baselines["popular"][key] == pytest.approx(other[name].mean())
        assert result.differences["popular"].errors[key] == pytest.approx((own - other)[name].sem())
    assert result[f"coverage@{k}"] == pytest.approx(len(set(ours.ravel()) - {-1}) / 60)
    without = [len(set(np.delete(ours, u, 0).ravel()) - {-1}) / 60 for u in range(len(users))]
    jackknife = np.std(without) * (len(users) - 1) ** 0.5
    assert result.errors[f"coverage@{k}"] == pytest.approx(jackknife, abs=1e-12)


def test_tables_matrices_and_lists_agree(table, events):
    train, test, histories = split_users(table(events), 40, **IDS)
    model = EASE(10).fit(train, **IDS)
    expected = dict(evaluate(model, test, histories))
    users = sorted({user for user, _ in pairs(test)})
    lists = [
        [[i for u, i in pairs(part) if u == user] for user in users] for part in (test, histories)
    ]
    masks = [np.array([np.isin(model.items_, row) for row in part]) for part in lists]
    with pytest.raises(TypeError, match="no order, so histories must name theirs"):
        evaluate(model, test, lists[1])
    with pytest.warns(UserWarning, match="for users who were held out, pass histories="):
        evaluate(model, test)
    assert dict(evaluate(model, *lists)) == pytest.approx(expected)
    assert dict(evaluate(model, *masks)) == pytest.approx(expected)
    assert expected["ndcg@20"] > 0.1


def test_rankings_from_elsewhere(table, events):
    train, test, _ = split_items(table(events), **IDS)
    model = EASE(10).fit(train, **IDS)
    expected, top = evaluate(model, test, k=5), model.recommend(k=5)
    shuffled = top.to_pandas().sample(frac=1, random_state=0)
    for rankings in (
        top,
        {
            u: dict(zip(items[::-1], range(5), strict=True))
            for u, items in zip(top.users, top.items, strict=True)
        },
        dict(zip(top.users[::-1], top.items[::-1], strict=True)),
        shuffled.drop(columns="score"),
        shuffled.drop(columns="rank"),
        top.to_polars().select("user", "item"),
        top.to_arrow(),
    ):
        result = evaluate(rankings, test, k=5, train=train, **IDS)
        assert result.records() == expected.records()
    with pytest.raises(TypeError, match="no order, so the rankings, as a dict or a table, must"):
        evaluate(top.items, test, train=train, **IDS)
    with pytest.raises(ValueError, match="need a column 'rank' or 'score'"):
        evaluate(shuffled.set_axis(["user", "item", "a", "b"], axis=1), test, train=train, **IDS)
    hits = shuffled[[pair in pairs(test) for pair in rows(shuffled, "user", "item")]]
    assert evaluate(hits, test, k=5, train=train, **IDS)["ndcg@5"] == expected["ndcg@5"]


def test_rankings_get_the_filters_of_their_baselines():
    train, test, _ = split_items(X)
    model, rng = EASE(10).fit(train), np.random.default_rng(0)
    everything = model.recommend(k=60, exclude_seen=False).items
    masks = {name: rng.random(X.shape) < 0.6 for name in ("candidates", "exclude")}
    for options in ({}, {"exclude_seen": False}, {"allow": range(40), "deny": [3]}, masks):
        result = evaluate(everything.tolist(), test, k=5, train=train, **options)
        assert result.records() == evaluate(model, test, k=5, **options).records()
    assert "seen before or filtered, and so taken out" in str(result)


def test_a_ranking_gains_nothing_from_repeats_or_absence():
    test = np.array([[0, 0, 1], [0, 1, 0], [0, 0, 0], [0, 1, 1]])
    result = evaluate({0: [99, 2, 2], 3: [1, 1, 1]}, test, k=3, train=T, exclude_seen=False)
    assert result["recall@3"] == pytest.approx((1 + 0 + 0.5) / 3)
    assert result["mrr@3"] == pytest.approx((0.5 + 0 + 1) / 3)
    assert "Rankings shorter than 3: 1, of which 1 are missing" in str(result)
    padded = np.array([[2, -1], [-1, -1], [0, 1], [1, 2]])
    assert evaluate(padded, test, k=2, train=T)["precision@2"] == pytest.approx(0.5)


def test_cold_users_cold_items_and_repeats_all_count(shop):
    test = pl.DataFrame(
        [("ann", "flour"), ("ann", "flour"), ("ann", "milk"), ("bo", "tea"), ("new", "milk")],
        ["customer", "product"],
        orient="row",
    )
    result = evaluate(shop, test, k=1)
    assert result.counts == {
        "users": 3,
        "cold_users": 1,
        "pairs": 4,
        "cold_item_pairs": 1,
        "cold_items": 1,
        "repeat_pairs": 1,
    }
    assert result["Recall@1"] == pytest.approx((0.5 + 0 + 1) / 3)
    text = str(result)
    assert "New visitors, with no history: 1; they get the most popular items" in text
    assert "Repeat purchases: 1; they count as misses where seen items are excluded" in text
    assert (
        " ".join(text.splitlines()[2].split()) == "recall@1 0.5000 ±0.2887 0.5000 +0.0000 ±0.0000"
    )
    assert evaluate(shop, test, k=3, exclude_seen=False)["recall@3"] == pytest.approx(2 / 3)
    with pytest.raises(UnknownIdError, match="'new'"):
        evaluate(shop, test, unknown_users="raise")


def test_returns_are_nothing_to_find(purchases):
    columns = {"user": "customer", "item": "product", "value": "n"}
    model = EASE(1).fit(pd.DataFrame({**purchases, "n": 1}), **columns)
    test = pd.DataFrame(
        {"customer": ["ann", "bo", "bo"], "product": ["flour", "eggs", "eggs"], "n": [-1, 2, 1]}
    )
    assert evaluate(model, test).counts["pairs"] == 1
    with pytest.raises(ValueError, match="no interactions with a value above 0"):
        evaluate(model, test[:1])


@pytest.mark.parametrize("held_out", [False, True])
def test_recent_bestsellers_and_buy_again(held_out):
    past = [(u, "old", 1) for u in range(5)] + [(u, "hot", 60) for u in (1, 2)]
    own = [(9, "twice", 1), (9, "twice", 2), (9, "later", 9), (9, "earlier", 5)]

    def frame(rows):
        table = pd.DataFrame(rows, columns=["user", "item", "time"])
        return table.assign(time=START + pd.to_timedelta(table["time"], "D"))

    model = EASE().fit(frame(past + own), **IDS, time="time")
    histories = frame(own) if held_out else None

    def rank_of(item, name, **options):
        result = evaluate(model, frame([(9, item, 70)]), histories, k=9, **options)
        return 1 / result.baselines[name]["mrr@9"]

    assert [rank_of(item, "popular") for item in ("old", "hot")] == [1, 2]
    assert [rank_of(item, "recent") for item in ("hot", "old")] == [1, 2]
    assert rank_of("old", "recent", recent=datetime.timedelta(90)) == 1
    order = ["twice", "later", "earlier", "hot", "old"]
    assert [rank_of(item, "buy again", exclude_seen=False) for item in order] == [1, 2, 3, 4, 5]
    assert rank_of("later", "buy again", deny=["twice"], exclude_seen=False) == 1
    assert rank_of("earlier", "buy again", boost={"earlier": 9}, exclude_seen=False) == 1
    assert rank_of("twice", "buy again", boost={"twice": 0}, exclude_seen=False) == 5
    assert rank_of("hot", "popular", boost={"hot": 3}) == 1
    assert rank_of("old", "recent", boost={"hot": 0}) == 1


def test_holdout_splits_by_time_where_there_are_times(events):
    data, model = pl.DataFrame(events), EASE(10)
    for time, baselines in ((None, ["popular"]), ("time", ["popular", "recent", "buy again"])):
        result = holdout(data.lazy(), model, **IDS, time=time, k=5)
        train, test, _ = (
            split_items(data, **IDS) if time is None else split_time(data, **IDS, time=time)
        )
        assert dict(result) == dict(evaluate(EASE(10).fit(train, **IDS), test, k=5))
        assert list(result.baselines) == baselines
    assert not model.__sklearn_is_fitted__()


def test_mistakes(known):
    with pytest.raises(ValueError, match="each of the 4 training users, but has 2"):
        evaluate(known, T[:2])
    with pytest.raises(ValueError, match="histories needs one row per user, 4, but has 2"):
        evaluate(known, T, T[:2])
    with pytest.raises(TypeError, match="no option 'exclude_sen'"):
        evaluate(known, T, exclude_sen=False)
    with pytest.raises(TypeError, match="as train="):
        evaluate(T, T)
    with pytest.raises(TypeError, match="item ids, best first, and not scores"):
        evaluate(T / 2, T, train=T)
    with pytest.raises(ValueError, match="k must be a whole number"):
        evaluate(known, T, k=(5, 0))
    with pytest.raises(KeyError, match="there are recall@20"):
        evaluate(known, 1 - T)["recall@7"]
