"""Boosts, and what a user without a history gets."""

import pickle

import numpy as np
import pandas as pd
import pytest

from ease_native import EASE
from tests.oracle import assert_top, boosted, interactions


@pytest.fixture
def seasons():
    """Three users bought "old" on day 0, and two bought "new" on day 365."""
    orders = pd.DataFrame(
        {"user": range(5), "item": 3 * ["old"] + 2 * ["new"], "day": 3 * [0] + 2 * [365]}
    )
    return lambda **parameters: EASE(**parameters).fit(orders, user="user", item="item", time="day")


def first_for_newcomers(model, **options):
    """Alone and in a batch, which take different kernels."""
    tops = [model.recommend(histories=[[]] * n, k=1, **options).items for n in (1, 500)]
    return set(np.concatenate(tops).ravel())


def test_the_fallback_decays_as_the_model_does(seasons, tmp_path):
    assert first_for_newcomers(seasons()) == {"old"}
    model = seasons(half_life=7)
    model.save(tmp_path / "model.npz", include_users=False)
    for twin in (
        model,
        model.prune(1),
        pickle.loads(pickle.dumps(model)),
        EASE.load(tmp_path / "model.npz"),
    ):
        assert first_for_newcomers(twin) == {"new"}
    assert model.recommend([99], k=1, unknown_users="popular").items.tolist() == [["new"]]
    assert model.popularity_.tolist() == [2, 3]
    assert first_for_newcomers(model.set_params(half_life=None).forget(users=[])) == {"old"}


@pytest.mark.parametrize("boost", [{"new": 100, "old": 0}, {"new": 2}, {"old": 0.5}, {"old": 0}])
def test_the_fallback_follows_the_boost(seasons, boost):
    for model in (seasons(), seasons().prune(1)):
        assert first_for_newcomers(model, boost=boost) == {"new"}
        assert first_for_newcomers(model, boost={"new": 1.1}) == {"old"}


@pytest.mark.parametrize("form", ["dense", "pruned"])
@pytest.mark.parametrize("n_users", [1, 400])
@pytest.mark.parametrize("k", [3, 150])
def test_a_boost_never_works_backwards(isa, pieces, form, n_users, k):
    X = interactions(400, 150, kind="signed", density=0.03)
    model = EASE(2).fit(X)
    model = model.prune(3) if form == "pruned" else model
    histories, boost = X[:n_users], np.random.default_rng(0).lognormal(0, 1, 150)
    scores, everything = histories @ model.weights().astype(float), np.ones((n_users, 150), bool)
    assert (scores < 0).any()
    top = model.recommend(histories=histories, k=k, boost=boost, exclude_seen=False)
    assert_top(top, boosted(scores, boost), everything)


def test_a_boost_orders_scores_that_are_all_negative(isa, pieces):
    X = interactions(300, 400, density=0.3)
    model, boost = EASE(50, nonnegative=True).fit(X), np.linspace(0.5, 40, 400)
    top = model.recommend(histories=-X, k=5, boost=boost)
    assert_top(top, boosted(-X @ model.weights().astype(float), boost), X.toarray() == 0)


@pytest.mark.parametrize("kind", ["signed", "plays"])
@pytest.mark.parametrize("keep", [None, 2])
def test_a_boost_of_0_puts_an_item_last(isa, kind, keep):
    X = interactions(300, 70, kind=kind)
    model = EASE(2).fit(X) if keep is None else EASE(2).fit(X).prune(keep)
    options = {"k": 70, "boost": {5: 0}, "exclude_seen": False}
    for top in (
        model.recommend(**options),
        model.recommend([0], **options),
        model.recommend([0], candidates=[list(range(70))], **options),
    ):
        assert (top.items[:, -1] == 5).all()
        assert np.isfinite(top.scores).all()
    by_popularity = np.argsort(-model.popularity_, kind="stable")[:3]
    for users in (None, [7]):
        top = model.recommend(users, k=3, boost=np.zeros(70), exclude_seen=False)
        assert (top.items == by_popularity).all()
