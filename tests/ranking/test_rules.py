"""Caps on groups and reserved places, against a plain walk down the full ranking."""

from collections import Counter
from functools import cache
from unittest import mock

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ease_native import EASE, HigherOrderEASE, SequentialEASE, UnknownIdError, _native, evaluate
from ease_native._ranking import _caps
from ease_native._solvers import _reduced_route
from ease_native._weights import _pruned
from tests.oracle import T, interactions, sequences
from tests.solvers.test_reduction import forced

N_USERS, N_ITEMS = 330, 300
FORMS = ["dense", "not symmetric", "factored", "pruned", "sparsely pruned", "paired", "sequential"]
FORMS += ["neighbors", "trend", "pruned trend"]


def model_of(form):
    return fitted(form, _native.kernels)


@cache
def fitted(form, kernels):
    """Pruned weights belong to the build of the kernels that made them."""
    X = interactions(N_USERS, N_ITEMS, density=0.05)
    if form == "factored":
        with mock.patch.object(_reduced_route, "improve", forced("items first", form)):
            model = EASE(5, item_damping=0.1).fit(X)
        assert model.form_ == form
        return model
    if form == "neighbors":  # Its long rows are ranked from excerpts.
        with mock.patch.object(_pruned, "EXCERPT_LENGTHS", (2, 8)):
            return EASE(5, neighbors=3).fit(X)
    return {
        "dense": lambda: EASE(5, item_damping=0.1).fit(X),
        "not symmetric": lambda: model_of("pruned").densify(),
        "pruned": lambda: model_of("dense").prune(40),
        "sparsely pruned": lambda: model_of("dense").prune(1),
        "trend": lambda: EASE(5, trend=1, trending_weight=0.2, trend_half_life=20).fit(
            X, time=X.multiply(np.random.default_rng(0).uniform(1, 100, X.shape))
        ),
        "pruned trend": lambda: model_of("trend").prune(2),
        "paired": lambda: HigherOrderEASE(n_pairs=30).fit(X),
        "sequential": lambda: SequentialEASE().fit(sequences(N_USERS, N_ITEMS, 20)),
    }[form]()


def walk(ranking, k, groups=None, max_per_group=None, reserve=((), 0)):
    """The reference: the reserved items first, then any, always passing over full groups."""
    groups, chosen, counts = groups or {}, set(), Counter()
    for among, length in ((set(reserve[0]), min(reserve[1], k)), (set(ranking), k)):
        for item in ranking:
            if len(chosen) == length:
                break
            has_room = item not in groups or counts[groups[item]] < max_per_group
            if item in among and item not in chosen and has_room:
                chosen.add(item)
                counts[groups.get(item)] += 1
    return [item for item in ranking if item in chosen]


def lists_of(top):
    return [items[valid].tolist() for items, valid in zip(top.items, top.valid, strict=True)]


def assert_walked(top, full, rules):
    """Scores of one item differ in their last bits between kernels, so near-ties may swap."""
    k = top.items.shape[1]
    for row, (own, ranking) in enumerate(zip(lists_of(top), lists_of(full), strict=True)):
        if own != (expected := walk(ranking, k, **rules)):
            score = dict(zip(ranking, full.scores[row], strict=False))
            found, best = [score[item] for item in own], [score[item] for item in expected]
            assert found != best, "equal scores must go by the tie order"
            np.testing.assert_allclose(found, best, rtol=1e-5, atol=1e-7)
            assert walk(own, k, **rules) == own
        at = [ranking.index(item) for item in own]
        # Factored weights reach a score by rows or by columns, each to the weights' tolerance.
        np.testing.assert_allclose(top.scores[row, : len(at)], full.scores[row, at], 1e-4, 2e-5)


def random_rules(rng, items):
    shares = [[1], [1, 1, 1], [200, 5, 1, 1], [9, 9, 1, 1, 1, 1], [1] * 40][rng.integers(5)]
    labels = rng.choice(len(shares), len(items), p=np.divide(shares, sum(shares)))
    grouped = rng.random(len(items)) < rng.choice([0.8, 1, 1])
    cap = {
        "groups": dict(zip(items[grouped].tolist(), labels[grouped].tolist(), strict=True)),
        "max_per_group": int(rng.integers(1, 4)),
    }
    reserve = {"reserve": (rng.choice(items, rng.choice([1, 8, 100])), int(rng.integers(1, 5)))}
    return [cap, reserve, cap | reserve, cap][rng.integers(4)]


def random_filters(rng, items, n_users):
    filters = {
        "exclude_seen": False,
        "allow": rng.choice(items, rng.choice([5, 400])),
        "deny": rng.choice(items, 30),
        "candidates": rng.choice(items, (n_users, rng.choice([4, 200]))).tolist(),
        "exclude": rng.choice(items, (n_users, 20)).tolist(),
        "boost": rng.choice([0, 0.5, 1, 3], len(items)),
    }
    return {name: value for name, value in filters.items() if rng.random() < 0.25}


@pytest.mark.parametrize("form", FORMS)
@settings(max_examples=4)
@given(seed=st.integers(0, 2**32))
def test_a_list_is_the_walk_down_the_full_ranking(isa, pieces, monkeypatch, form, seed):
    monkeypatch.setattr(_caps, "MIN_LARGE_SIZE", 8)
    model, rng = model_of(form), np.random.default_rng([seed, *f"{isa} {form}".encode()])
    users = rng.choice([*model.users_, -5], rng.choice([1, 7, 7, 80]))
    k, rules = int(rng.choice([1, 4, 10, 10, 60, 400])), random_rules(rng, model.items_)
    filters = random_filters(rng, model.items_, len(users)) | {"unknown_users": "popular"}
    full = model.recommend(users, k=N_ITEMS, **filters)
    assert_walked(model.recommend(users, k=k, **filters, **rules), full, rules)


@pytest.mark.parametrize("shares", [[1, 1, 1], [300, 5, 1, 1], [1] * 40])
def test_panels_that_are_skipped_by_their_groups_bar(isa, pieces, shares):
    model, rng = model_of("dense"), np.random.default_rng(0)
    labels = rng.choice(len(shares), N_ITEMS, p=np.divide(shares, sum(shares)))
    rules = {"groups": dict(enumerate(labels.tolist())), "max_per_group": 2}
    assert_walked(model.recommend(k=7, **rules), model.recommend(k=N_ITEMS), rules)


def test_similar_items_follow_the_rules():
    model, items = model_of("dense"), list(range(20))
    rules = {"groups": {i: i % 3 for i in range(250)}, "max_per_group": 1, "reserve": ([7, 9], 1)}
    assert_walked(model.similar_items(items, 5, **rules), model.similar_items(items, 300), rules)


@pytest.mark.parametrize(
    "groups",
    [
        {"milk": "dairy", "eggs": "dairy", "gum": "sweets"},
        pd.Series({"flour": pd.NA, "milk": "dairy", "eggs": "dairy"}),
        pd.Series(["dairy"] * 3, index=["milk", "eggs", "milk"], dtype="category"),
        ["dairy", None, "dairy"],
        np.array([4, np.nan, 4]),
        pl.Series(["dairy", None, "dairy"]),
    ],
)
def test_every_form_of_groups(shop, groups):
    top = shop.recommend(histories=[[]], k=3, groups=groups, max_per_group=1)
    assert top.items.tolist() == [["milk", "flour", None]]


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA])
def test_items_without_a_group_do_not_form_one(shop, missing):
    groups = dict.fromkeys(shop.items_, missing)
    assert shop.recommend(histories=[[]], k=3, groups=groups, max_per_group=1).valid.all()


@pytest.mark.parametrize(
    ("rules", "error", "message"),
    [
        ({"groups": {"milk": 1}}, ValueError, "go together"),
        ({"max_per_group": 2}, ValueError, "go together"),
        ({"groups": {"milk": 1}, "max_per_group": 0}, ValueError, "at least 1, not 0"),
        ({"groups": ["a"], "max_per_group": 1}, ValueError, "3 groups in the order of items_"),
        ({"groups": {"milk": ["a", "b"]}, "max_per_group": 1}, TypeError, "each item one group"),
        ({"groups": pd.DataFrame({"a": [1]}), "max_per_group": 1}, TypeError, "is a table"),
        (
            {"groups": pd.Series(["a", "b"], ["milk", "milk"]), "max_per_group": 1},
            ValueError,
            "repeats items, such as 'milk'",
        ),
        ({"reserve": ["milk", "eggs"]}, TypeError, r"such as \(new_items, 2\)"),
        ({"reserve": (["milk"], 0.5)}, ValueError, "places in reserve must be a whole number"),
    ],
)
def test_bad_rules_are_refused(shop, rules, error, message):
    with pytest.raises(error, match=message):
        shop.recommend(**rules)


@pytest.mark.parametrize("reserve", [{}, {"reserve": (range(0, N_ITEMS, 7), 3)}])
def test_every_ranker_is_evaluated_under_the_rules(reserve):
    model, ks = model_of("dense"), [2, 5, 12]
    X, test = (interactions(N_USERS, N_ITEMS, seed, density=0.05) for seed in (0, 1))
    rules = {"groups": {i: i % 9 for i in range(280)}, "max_per_group": 1} | reserve
    full = lists_of(model.recommend(k=N_ITEMS))
    by_popularity = np.argsort(-model.popularity_, kind="stable").tolist()
    popular = [[item for item in by_popularity if item in own] for own in map(set, full)]
    own = evaluate(model, test, k=ks, **rules)
    as_array = [i % 9 if i < 280 else None for i in range(N_ITEMS)]
    external = evaluate(full, test, k=ks, train=X, **rules | {"groups": as_array})
    for k in ks:
        for rankings, results in ((full, [own, external]), (popular, [own.baselines["popular"]])):
            expected = evaluate([walk(row, k, **rules) for row in rankings], test, k=k, train=X)
            for result in results:
                assert {name: result[name] for name in expected} == pytest.approx(dict(expected))


def test_the_rules_cover_new_items_in_rankings_from_elsewhere():
    options = {"test": [[7], [], [], []], "k": 1, "train": T, "exclude_seen": False}
    assert evaluate([[2, 7]] * 4, **options)["recall@1"] == 0
    assert evaluate([[2, 7]] * 4, **options, reserve=(iter([7]), 1))["recall@1"] == 1


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("exclude_seen", [True, False])
def test_an_audience_has_the_users_with_the_best_scores(pieces, form, exclude_seen):
    model, asked = model_of(form), [5, 0, 17, 5]
    full = model.recommend(k=N_ITEMS, exclude_seen=exclude_seen).to_pandas()
    allow, deny = range(20, 10**3), [21, 30]
    full = full[full.user.isin(allow) & ~full.user.isin(deny)]
    result = model.audience(asked, k=25, exclude_seen=exclude_seen, allow=allow, deny=deny)
    assert result.items.tolist() == asked
    for item, users, scores in zip(asked, result.users, result.scores, strict=True):
        expected = full[full.item == item].set_index("user").score
        assert len(set(users)) == 25
        np.testing.assert_allclose(scores, expected.nlargest(25), 1e-4, 1e-6)
        np.testing.assert_allclose(scores, expected[users], 1e-4, 1e-6)


def test_an_audience_is_padded_and_makes_a_table(shop):
    result = shop.audience(["flour", "milk"], k=3)
    assert result.users.tolist() == [["ann", "di", None], [None] * 3]
    table = result.to_arrow().to_pydict()
    assert table == {
        "item": ["flour", "flour"],
        "user": ["ann", "di"],
        "rank": [1, 2],
        "score": pytest.approx([5 / 11, 4 / 11]),
    }
    assert not shop.audience(["flour"], allow=[]).valid.any()
    assert shop.audience([]).users.shape == (0, 10)


def test_an_audience_needs_users_and_known_items(shop, tmp_path):
    with pytest.raises(UnknownIdError, match="gum"):
        shop.audience(["gum"])
    shop.save(tmp_path / "model.npz", include_users=False)
    with pytest.raises(ValueError, match="no users to choose from"):
        EASE.load(tmp_path / "model.npz").audience(["milk"])
