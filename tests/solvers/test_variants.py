"""Each variant against its float64 formula, on every route and in every form."""

import datetime
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import ease_native
from ease_native import EASE
from ease_native._storage import _archive
from ease_native._weights._factored import FactoredWeights
from tests.oracle import T, assert_same, assert_top, assert_weights, dense, family, interactions
from tests.solvers import test_reduction
from tests.solvers.test_reduction import ROUTES, awkward

VALUES = {
    "dropout": 0.6,
    "max_diagonal": 0.3,
    "user_damping": 0.7,
    "item_damping": 0.3,
    "popularity_penalty": 0.4,
    "nonnegative": True,
    "feature_weight": 3.0,
    "half_life": 20.0,
}
X = interactions(70, 90)
IDS = {"user": "user", "item": "item"}


def fit(X, regularization, route, parameters, seed=0):
    """The model, its float64 weights, and its histories."""
    rng, fitting, tags, histories = np.random.default_rng(seed), {}, None, dense(X)
    if "feature_weight" in parameters:
        tags = fitting["item_features"] = rng.random((X.shape[1], 6)) < 0.2
    if "half_life" in parameters:
        times = fitting["time"] = rng.uniform(0, 300, X.shape)
        histories = histories * 0.5 ** (
            (times[histories != 0].max() - times) / parameters["half_life"]
        )
    if route == "dense":
        model = EASE(regularization, solver="dense", **parameters).fit(X, **fitting)
    else:
        form = "dense" if "nonnegative" in parameters or seed % 3 == 1 else "factored"
        model = test_reduction.fit(X, regularization, route, form, fitting=fitting, **parameters)
    return model, family(histories, regularization, tags, **parameters), histories


@pytest.mark.parametrize("route", ["dense", *ROUTES])
@pytest.mark.parametrize("name", VALUES)
def test_each_variant(name, route):
    model, B, histories = fit(X, 5, route, {name: VALUES[name]})
    assert_weights(model.weights(), B)
    assert np.abs(B - family(X, 5)).max() > 0.01  # or the test would prove nothing
    assert_top(model.recommend(k=5), histories @ B, histories == 0)


@settings(max_examples=60)
@given(
    awkward(),
    st.sampled_from([0.0, 1.0, 20.0, 500.0]),
    st.sampled_from(["dense", *ROUTES]),
    st.sets(st.sampled_from(sorted(VALUES)), min_size=2),
    st.integers(0, 99),
)
def test_combinations_answer_every_query(pieces, X, regularization, route, names, seed):
    parameters = {
        name: VALUES[name] for name in names | ({"dropout"} if not regularization else set())
    }
    if "max_diagonal" in parameters and seed % 2:
        parameters["max_diagonal"] = 1
    model, B, histories = fit(X, regularization, route, parameters, seed)
    (m, n), rng = X.shape, np.random.default_rng(seed)
    model = pickle.loads(pickle.dumps(model))
    for weights in (model.weights(), model.densify().weights(), model.prune(n).weights()):
        assert_weights(weights, B)
    H, candidates = interactions(80, n, seed, "ratings"), rng.random(X.shape) < 0.5
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(FactoredWeights, "prefers_columns", lambda *_: seed % 5 < 2)
        assert_top(model.recommend(k=4), histories @ B, histories == 0)
        assert_top(model.recommend([m - 1]), histories[-1:] @ B, histories[-1:] == 0)
        assert_top(
            model.recommend(candidates=candidates), histories @ B, candidates & (histories == 0)
        )
        assert_top(model.similar_items(k=3), B, ~np.eye(n, dtype=bool))
        error = np.abs(model.predict(H) - H @ B)
        assert (error <= 1e-4 * (H @ np.abs(B)).max() + 1e-6 * dense(H) + 1e-12).all()
        shares = model.explain(dict.fromkeys(range(n), 2), n - 1)
    shares = [shares[i] for i in range(n)]
    np.testing.assert_allclose(shares, 2 * B[:, -1], atol=2e-4 * np.abs(B).max() + 1e-12)


@pytest.mark.parametrize("route", ["dense", "items first"])
@pytest.mark.parametrize("regularization", [1, 500, 1e7])
def test_an_item_may_recommend_itself(route, regularization):
    model, B, histories = fit(X, regularization, route, {"max_diagonal": 1})
    assert_weights(model.weights(), B)
    assert_top(model.recommend(exclude_seen=False), histories @ B, np.ones(X.shape, bool))


def test_variants_through_the_other_entrances():
    parameters = {name: VALUES[name] for name in list(VALUES)[:6]}
    assert_weights(ease_native.solve(X, 5, **parameters), family(X, 5, **parameters))
    assert ease_native.plan(sp.eye(300, 30_000), nonnegative=True).form == "dense"
    with pytest.raises(ValueError, match="user_damping and half_life need the users"):
        EASE(**parameters).fit_gram(X.T @ X)
    del parameters["user_damping"]
    assert_weights(EASE(5, **parameters).fit_gram(X.T @ X).weights(), family(X, 5, **parameters))


def test_nonnegative_is_refused_quickly_where_dense_weights_do_not_fit():
    with pytest.raises(MemoryError, match="dense weights that nonnegative needs"):
        EASE(nonnegative=True).fit(sp.eye(1000, 400_000))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[(name, value) for name in VALUES for value in (-2, np.nan, "1")],
        *[("dropout", 1), ("max_diagonal", 1.1), ("half_life", 0), ("feature_weight", np.inf)],
        ("half_life", datetime.timedelta(-1)),
    ],
)
def test_nonsense_parameters(name, value):
    with pytest.raises(ValueError, match=name):
        EASE(**{name: value}).fit(T)


ORDERS = {
    "user": ["ann", "ann", "ann", "bo", "bo", "cy", "cy"],
    "item": ["a", "a", "b", "a", "c", "b", "c"],
    "count": [1, 2, 1, 1, 4, 1, 1],
}
DAYS = [20, 0, 10, 20, 0, 10, 10]
START = datetime.datetime(2024, 3, 20)
BERLIN = datetime.timezone(datetime.timedelta(hours=1))
DECAYED = np.array([[1, 0.5, 0], [1, 0, 0.25], [0, 0.5, 0.5]])


@pytest.mark.parametrize(
    "spell",
    [
        lambda day: day,
        lambda day: START + datetime.timedelta(day),
        lambda day: (START + datetime.timedelta(day)).date(),
        lambda day: (START + datetime.timedelta(day)).isoformat(),
        lambda day: (START + datetime.timedelta(day)).replace(tzinfo=BERLIN),
    ],
    ids=["number", "datetime", "date", "text", "zoned"],
)
def test_half_life_counts_from_the_latest_event_of_a_pair(table, spell, tmp_path):
    orders = table({**ORDERS, "time": [spell(day) for day in DAYS]})
    half_life = 10 if spell(0) == 0 else datetime.timedelta(10)
    model = EASE(1, half_life=half_life).fit(orders, **IDS, time="time")
    assert_weights(model.weights(), family(DECAYED, 1))
    summed = EASE(1, half_life=10).fit(orders, **IDS, value="count", time="time")
    assert_weights(summed.weights(), family(DECAYED * [[3, 1, 0], [1, 0, 4], [0, 1, 1]], 1))

    model.save(tmp_path / "model.npz")
    loaded = EASE.load(tmp_path / "model.npz")
    assert loaded.half_life == 10
    assert_same(loaded.recommend(histories=orders), model.recommend())
    # Later histories count from their own latest event, so that no value exceeds its own size.
    later = table(
        {"user": [1, 1, 2], "item": ["a", "b", "a"], "time": list(map(spell, [9000, 8990, 10]))}
    )
    expected = [[1, 0.5, 0], [0.5, 0, 0]] @ family(DECAYED, 1)
    np.testing.assert_allclose(loaded.predict(later), expected, atol=1e-6)


def test_ancient_events_stay_seen_and_stay_in_float32():
    times = np.where(np.arange(90) < 10, 0, 5000) * np.ones(X.shape)
    model = EASE(5, half_life=1).fit(X, time=times)
    assert model.dtype_ == np.float32
    assert_weights(model.weights(), family(dense(X) * np.where(times, 1, 1e-99), 5))
    top = model.recommend(k=90)
    np.testing.assert_array_equal(top.valid.sum(axis=1), (dense(X) == 0).sum(axis=1))


def test_mistakes_with_times():
    orders = pd.DataFrame({**ORDERS, "time": 86_400 * np.array(DAYS)})
    for parameters, change, error, message in [
        ({"half_life": 30}, {}, ValueError, "over 10,000 times as old. It counts in the unit"),
        ({"half_life": datetime.timedelta(30)}, {}, TypeError, "times are plain numbers"),
        ({}, {"time": [None, *DAYS[1:]]}, ValueError, "no time at row 0, column 'time'"),
        ({}, {"time": "01/02/2024"}, ValueError, "'01/02/2024', which is not a date"),
    ]:
        with pytest.raises(error, match=message):
            EASE(**parameters).fit(orders.assign(**change), **IDS, time="time")
    with pytest.raises(ValueError, match="pass time= to fit"):
        EASE(half_life=3).fit(orders, **IDS)
    with pytest.raises(ValueError, match=r"time has shape \(3, 4\), but X has \(4, 3\)"):
        EASE().fit(T, time=T.T)
    with pytest.raises(ValueError, match="time stores nothing at row 0, column 1"):
        EASE().fit(T, time=sp.csr_array(T * [1, 0, 1]))
    with pytest.raises(TypeError, match="time= must name a column"):
        EASE().fit(orders, **IDS, time=orders["time"])
    model = EASE(half_life=1e6).fit(orders, **IDS, time="time")
    with pytest.raises(TypeError, match="must be numbers, as the model's were"):
        model.recommend(histories=orders.assign(time=START))


def test_times_are_saved_with_the_users_and_checked(tmp_path):
    path, model = tmp_path / "model.npz", EASE(1, half_life=2).fit(T, time=T * 7)
    model.save(path, include_users=False)
    assert b"log_" not in path.read_bytes()
    model.save(path)
    arrays = _archive.read(path, ())
    _archive.write(path, {**arrays, "log_items": arrays["log_items"] + 1})
    with pytest.raises(ValueError, match="log_items has positions that are out of range"):
        EASE.load(path)


def test_features_recommend_an_item_that_nobody_has(table):
    # The columns are a, b, bb and c, of which bb is new.
    tags = np.array([[1, 0, 0], [0, 1, 1], [0, 1, 1], [1, 0, 0]])
    B = family([[1, 1, 0, 0], [1, 0, 0, 1], [0, 1, 0, 1]], 1, tags, feature_weight=2)
    for features in (
        {"c": ["x", None, pd.NA, np.nan], "a": "x", "b": ("y", 1), "bb": {"y", 1}},
        table({"item": ["bb", "a", "c", "b"], "brand": list("yxxy"), "shelf": [1, None, None, 1]}),
        table({"tag": list("xyzyzxx"), "item": ["a", "b", "b", "bb", "bb", "c", "c"]}),
    ):
        model = EASE(1, feature_weight=2).fit(table(ORDERS), **IDS, item_features=features)
        assert model.items_.tolist() == ["a", "b", "bb", "c"]
        assert model.popularity_.tolist() == [2, 2, 0, 2]
        assert_weights(model.weights(), B)
        assert model.recommend(histories=[["b"]], k=1).items.tolist() == [["bb"]]


def test_mistakes_with_features():
    orders = pl.DataFrame(ORDERS)
    for features, error, message in [
        (np.eye(3), TypeError, "no item ids to match"),
        ({1: ["x"]}, TypeError, "of type int"),
        (pd.DataFrame({"id": ["a"], "tag": ["x"]}), ValueError, "needs the column 'item'"),
        (pd.DataFrame({"item": ["a"], "price": [1.5]}), TypeError, "'price' .* holds fractions"),
        (pd.DataFrame({"item": ["a"], "genres": [["x"]]}), TypeError, "'genres' .* holds lists"),
        (pl.DataFrame({"item": ["a"], "genres": [["x"]]}), TypeError, "'genres' .* holds lists"),
    ]:
        with pytest.raises(error, match=message):
            EASE().fit(orders, **IDS, item_features=features)
    with pytest.raises(ValueError, match=r"each of the 3 items, but has shape \(2, 3\)"):
        EASE().fit(T, item_features=np.ones((2, 3)))
    with pytest.raises(ease_native.UnknownIdError, match="does not know 3"):
        EASE().fit(T, item_features={3: ["x"]})
