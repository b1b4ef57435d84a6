"""The sequential model as its users meet it: ordered input, queries, saving and testing."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from ease_native import (
    EASE,
    DamagedModelError,
    MissingColumnError,
    Recommender,
    SequentialEASE,
    evaluate,
)
from ease_native.evaluation import split_last
from tests.oracle import sequences

LISTS = [[f"item {item:02}" for item in items] for items in sequences(80, 25, 10)]
COLUMNS = {"user": "visit", "item": "page", "time": "at"}


def as_columns(lists):
    """The latest rows come first, except that each two steps share a time and stay in order."""
    rows = [
        (u, item, step // 2) for u, items in enumerate(lists) for step, item in enumerate(items)
    ]
    rows.sort(key=lambda row: -row[2])
    return dict(zip(COLUMNS.values(), map(list, zip(*rows, strict=True)), strict=True))


@pytest.fixture
def model():
    return SequentialEASE(regularization=5).fit(LISTS)


@pytest.fixture(params=["lists", "table"])
def either(request, model):
    if request.param == "lists":
        return model
    return SequentialEASE(regularization=5).fit(pd.DataFrame(as_columns(LISTS)), **COLUMNS)


def test_a_table_is_ordered_by_time_and_then_by_row(table, model):
    clicks = table(as_columns(LISTS))
    from_table = SequentialEASE(regularization=5).fit(clicks, **COLUMNS)
    np.testing.assert_array_equal(from_table.weights(), model.weights())
    expected = model.recommend(histories=LISTS)
    for top in (from_table.recommend(), from_table.recommend(histories=clicks)):
        assert top.items.tolist() == expected.items.tolist()


def test_reversing_a_session_changes_what_comes_next():
    model = SequentialEASE(regularization=1).fit([["tent", "pegs"], ["stove", "gas"]])
    top = model.recommend(histories=[["tent", "stove"], ["stove", "tent"]], k=1)
    assert top.items.tolist() == [["gas"], ["pegs"]]


def test_repeats_are_kept():
    model = SequentialEASE(regularization=1, reverse=0).fit([["milk", "milk", "milk", "tea"]])
    assert model.history(0) == pytest.approx({"milk": 0.7 + 0.7**2 + 0.7**3, "tea": 1})
    assert model.recommend(histories=[["milk"]], k=1, exclude_seen=False).items[0, 0] == "milk"


def test_every_form_of_a_history_gives_the_same_scores(model):
    a, b = model.items_[:2]
    row = np.zeros((1, len(model.items_)))
    row[0, :2] = 1, 0.7
    expected = model.predict([[b, a]])
    forms = [(b, a)], [np.array([b, a])], [[b, "new", a, None]], [{a: 1, b: 0.7}], row
    for form in (*forms, sp.csr_array(row), iter([[b, a]])):
        np.testing.assert_array_equal(model.predict(form), expected)
    np.testing.assert_array_equal(model.predict([{a: 1}, [b, a], []])[1:2], expected)
    assert sum(model.explain((b, a), model.items_[5]).values()) == pytest.approx(expected[0, 5])


def test_the_oldest_item_of_a_long_history_still_counts_as_seen(model):
    a, b = model.items_[:2]
    top = model.recommend(histories=[[a] + [b] * 5000], k=25)
    assert set(top.items[top.valid]) == set(model.items_[2:])


def test_missing_ids_in_lists_are_left_out(model):
    holed = [[None, *items[:1], " ", float("nan"), *items[1:]] for items in LISTS]
    weights = SequentialEASE(regularization=5).fit(holed).weights()
    np.testing.assert_array_equal(weights, model.weights())


@pytest.mark.parametrize(
    ("X", "columns", "error", "message"),
    [
        (pd.DataFrame({"u": [1, 1], "i": [1, 2]}), {"user": "u", "item": "i"}, TypeError, "time="),
        (sp.csr_array(np.eye(3)), {}, TypeError, "needs times"),
        ([{"a", "b"}], {}, TypeError, "set, which has no order"),
        ([("ann", "a", 1), ("ann", "b", 2)], {}, TypeError, "may be records"),
        (["tent", "pegs"], {}, TypeError, "must be a list of ids"),
        ([[1, True]], {}, TypeError, "of type bool"),
        ([[1, [2]]], {}, TypeError, "of type list"),
        ([["a"], ["b"], []], {}, ValueError, "no user has two interactions"),
        ([], {}, ValueError, "no user has two interactions"),
    ],
)
def test_input_without_an_order_is_refused(X, columns, error, message):
    with pytest.raises(error, match=message):
        SequentialEASE().fit(X, **columns)


def test_histories_without_an_order_are_refused():
    clicks = pd.DataFrame(as_columns(LISTS))
    model = SequentialEASE().fit(clicks, **COLUMNS)
    with pytest.raises(MissingColumnError, match="'at'"):
        model.recommend(histories=clicks.drop(columns="at"))
    with pytest.raises(TypeError, match="no order"):
        model.explain(set(LISTS[0]), LISTS[0][0])


def test_a_saved_model_opens_as_what_it_is(either, tmp_path):
    either.save(path := tmp_path / "model.npz")
    either.save(bare := tmp_path / "bare.npz", include_users=False)
    copies = [
        Recommender.load(path),
        EASE.load(path, mmap=True),
        pickle.loads(pickle.dumps(either)),
    ]
    for copy in (*copies, SequentialEASE.load(bare)):
        assert repr(copy) == "SequentialEASE(regularization=5)"
        np.testing.assert_array_equal(copy.predict(LISTS), either.predict(LISTS))
    np.testing.assert_array_equal(copies[0].forget([3]).weights(), either.forget([3]).weights())


def test_a_file_of_an_unknown_model_is_refused(model, tmp_path):
    arrays = model._state().to_arrays()
    about = json.loads(arrays["about"].tobytes()) | {"model": "writing"}
    arrays["about"] = np.frombuffer(json.dumps(about).encode(), np.uint8)
    np.savez(path := tmp_path / "model.npz", **arrays)
    with pytest.raises(DamagedModelError, match="unknown model 'writing'; upgrade"):
        Recommender.load(path)


def test_forgetting_equals_a_fit_without_them(either):
    either.forget(users=[0], items=["item 03"])
    rest = [[item for item in items if item != "item 03"] for items in LISTS[1:]]
    fresh = SequentialEASE(regularization=5).fit(rest)
    assert either.items_.tolist() == fresh.items_.tolist()
    np.testing.assert_array_equal(either.weights(), fresh.weights())


def test_a_pruned_model_still_reads_sequences(model):
    np.testing.assert_allclose(model.prune(25).predict(LISTS), model.predict(LISTS), atol=1e-6)
    best = model.similar_items(model.items_[:1], k=1).items[0, 0]
    assert best == model.items_[1 + model.weights()[0, 1:].argmax()]


def test_the_last_items_of_a_table_are_held_out(table):
    rows = [(1, "b", 5), (1, "a", 1), (2, "a", 1), (1, "c", 5), (3, "a", 2), (3, "a", 2)]
    rows += [(4, "b", 2), (4, "b", 1), (4, "b", 2)]
    columns = dict(zip(COLUMNS.values(), map(list, zip(*rows, strict=True)), strict=True))
    train, test, _ = split_last(table(columns | {"row": list(range(9))}), **COLUMNS)
    assert np.asarray(test["row"]).tolist() == [3, 6, 8]
    assert np.asarray(train["row"]).tolist() == [0, 1, 2, 4, 5, 7]


def test_a_split_of_last_items_needs_an_order_and_two_items():
    with pytest.raises(TypeError, match="needs time="):
        split_last(pd.DataFrame(as_columns(LISTS)), user="visit", item="page")
    with pytest.raises(ValueError, match="nothing to hold out"):
        split_last([["a"], []])


@pytest.mark.parametrize("form", ["lists", "table"])
def test_evaluation_ranks_as_recommend_does(form):
    lists = [list(dict.fromkeys(items)) for items in LISTS]
    data, columns = (lists, {}) if form == "lists" else (pd.DataFrame(as_columns(lists)), COLUMNS)
    histories, test, _ = split_last(data, **columns)
    model = SequentialEASE(regularization=5).fit(split_last(histories, **columns).train, **columns)
    tested = [items for items in lists if len(items) > 1]
    top = model.recommend(histories=[items[:-1] for items in tested], k=3).items
    expected = np.mean([items[-1] in own for items, own in zip(tested, top.tolist(), strict=True)])
    assert evaluate(model, test, histories, k=3)["hit_rate@3"] == pytest.approx(expected)
    with pytest.raises(ValueError, match="already in the training data"):
        evaluate(model.fit(data, **columns), test)
