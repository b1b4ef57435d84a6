"""The trend, against its formula in float64."""

import pickle
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

from ease_native import EASE, HigherOrderEASE, SequentialEASE
from ease_native._solvers import _plan
from ease_native._weights import _base
from tests.oracle import boosted, interactions

COLUMNS = {"user": "user", "item": "item", "time": "day"}
TREND = {"trend": 0.8, "trending_weight": 0.2, "trend_half_life": 9}


def orders(n_users=200, n_items=300, density=0.04):
    """Each item has a season, and some pairs repeat."""
    users, items = interactions(n_users, n_items, density=density).nonzero()
    users, items = np.append(users, users[::9]), np.append(items, items[::9])
    rng = np.random.default_rng(0)
    days = rng.uniform(0, 80, n_items)[items] + rng.uniform(0, 20, len(items))
    return pd.DataFrame({"user": users, "item": items, "day": days})


ORDERS = orders()


def formula(table, trend, trending_weight, trend_half_life, half_life=np.inf):
    """Each item's factor and offset."""
    ages = table["day"].max() - table.groupby(["item", "user"])["day"].max()
    t, s = ((0.5 ** (ages / h)).groupby("item").sum().values for h in (trend_half_life, half_life))
    lift = (t + 0.1) / (s + 1)
    return (lift / lift.mean()) ** trend, trending_weight * t / t.max()


def assert_ranks(model, histories, expected, k=5, **options):
    """Alone and in a batch, which take different kernels."""
    for n in (1, len(histories)):
        top = model.recommend(histories=histories[:n], k=k, exclude_seen=False, **options)
        found = np.take_along_axis(expected[:n], np.searchsorted(model.items_, top.items), 1)
        assert top.scores == pytest.approx(found, rel=1e-4, abs=1e-6)
        assert found == pytest.approx(-np.sort(-expected[:n])[:, :k], rel=1e-4, abs=1e-6)


MODELS = {
    "dense": lambda **trend: EASE(20, solver="dense", **trend),
    "factored": lambda **trend: EASE(20, n_threads=1, **trend),
    "neighbors": lambda **trend: EASE(20, neighbors=3, **trend),
    "sequential": lambda **trend: SequentialEASE(5, **trend),
    "pairs": lambda **trend: HigherOrderEASE(20, n_pairs=10, **trend),
}


@pytest.mark.parametrize("kind", MODELS)
def test_every_model_and_form_scores_by_the_formula(kind, isa, monkeypatch):
    table = ORDERS
    if kind == "factored":
        monkeypatch.setattr(_plan, "DENSE_BYTES", 0)
        monkeypatch.setattr(_plan, "CLEARLY_SMALLER", np.inf)
        table = orders(40, 12_000, 0.01)
    model, plain = (MODELS[kind](**trend).fit(table, **COLUMNS) for trend in (TREND, {}))
    assert (model.form_ == "factored") == (kind == "factored")
    histories = [*table.groupby("user")["item"].agg(list)[:50], []]
    factors, offsets = formula(table, **TREND)
    expected = plain.predict(histories) * factors + offsets
    assert model.predict(histories) == pytest.approx(expected, rel=1e-4, abs=1e-6)
    assert model.predict(histories[:1]) == pytest.approx(expected[:1], rel=1e-4, abs=1e-6)
    assert_ranks(model, histories, expected)
    boost = np.random.default_rng(0).lognormal(size=len(factors))
    assert_ranks(model, histories, boosted(expected, boost), boost=boost)
    top = model.recommend(histories=histories[:1], candidates=[model.items_[-3:]], k=3)
    assert top.scores[0] == pytest.approx(-np.sort(-expected[0, -3:]), rel=1e-4, abs=1e-6)
    shares = model.explain(histories[0], model.items_[7])
    assert sum(shares.values()) == pytest.approx(expected[0, 7], rel=1e-4, abs=1e-6)
    assert shares[None] == pytest.approx(offsets[7])


@pytest.mark.parametrize("weight", [0, 0.02, 5])
def test_no_bound_skips_an_item_that_the_trend_lifts(weight, monkeypatch):
    """Bounds skip the panels of dense weights, and the long rows of sparse ones."""
    monkeypatch.setattr(_base, "HEAD", 64)
    monkeypatch.setattr(_base, "MIN_ENTRIES", 0)
    table = orders(400, 1500, 0.02)
    trend = TREND | {"trending_weight": weight}
    histories = table.groupby("user")["item"].agg(list).tolist()
    exact = EASE(20, solver="dense", **trend).fit(table, **COLUMNS)
    for model in exact, exact.prune(5), exact.prune(1400):
        assert_ranks(model, histories, model.predict(histories), k=3)


def test_the_trend_is_saved_and_follows_the_data(tmp_path):
    trend = TREND | {"half_life": 30}
    early = ORDERS["day"] < 60
    model = EASE(20, **trend).fit(ORDERS[early], **COLUMNS).partial_fit(ORDERS[~early])
    model.save(tmp_path / "model.npz", include_users=False)
    for twin in model, EASE.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model)):
        assert np.array(twin.trend_) == pytest.approx(np.array(formula(ORDERS, **trend)))
    latest = ORDERS["user"][ORDERS["day"].idxmax()]
    rest = formula(ORDERS[ORDERS["user"] != latest], **trend)
    assert np.array(model.forget([latest]).trend_) == pytest.approx(np.array(rest))
    assert model.set_params(trend=0, trending_weight=0).forget([]).trend_ is None


@pytest.mark.parametrize(
    "trend", [{"trend": 1}, {"trending_weight": 1, "trend_window": timedelta(weeks=1)}]
)
def test_new_visitors_get_what_is_trending(trend, tmp_path):
    days = 3 * ["2024-01-01"] + 2 * ["2024-03-01"]
    table = pd.DataFrame({"user": range(5), "item": 3 * ["old"] + 2 * ["new"], "day": days})
    EASE(**trend).fit(table, **COLUMNS).save(tmp_path / "model.npz")
    model = EASE.load(tmp_path / "model.npz")
    for form in model, model.prune(1):
        assert form.recommend(histories=[[]], k=2).items.tolist() == [["new", "old"]]
        assert form.recommend(histories=[[]], k=1, boost={"new": 0}).items.tolist() == [["old"]]


def test_a_distributed_fit_has_the_trend():
    model = EASE(20, neighbors=3, **TREND)
    model.fit(ORDERS, **COLUMNS, distribute=lambda task: [task(0, 1, 1)])
    assert np.array(model.trend_) == pytest.approx(np.array(formula(ORDERS, **TREND)))


def test_a_trend_needs_times_that_it_can_trust():
    with pytest.raises(ValueError, match="a trend needs the interactions' times; pass time="):
        EASE(trend=1).fit([[1, 1], [1, 0]])
    with pytest.raises(ValueError, match="a trend needs the interactions' times"):
        EASE(trending_weight=1).fit_gram(np.eye(2))
    with pytest.raises(ValueError, match="plain numbers, so give trend_half_life="):
        EASE(trend=1).fit(ORDERS, **COLUMNS)
    with pytest.raises(ValueError, match="trend_half_life is 7, but most interactions are over"):
        EASE(trend=1, trend_half_life=7).fit(ORDERS.assign(day=ORDERS["day"] * 86400), **COLUMNS)
    stray = ORDERS.assign(day=pd.to_datetime(ORDERS["day"], unit="D"))
    stray.loc[5, "day"] = pd.Timestamp("2042-01-01")
    with pytest.raises(ValueError, match="row 5 of X has the time 2042-01-01"):
        EASE(trend=1).fit(stray, **COLUMNS)
