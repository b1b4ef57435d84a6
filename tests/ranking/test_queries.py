"""The forms of a request, and of its result."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.utils.validation import check_is_fitted

from ease_native import EASE, NotFittedError, UnknownIdError
from tests.oracle import B_OF_T, T, assert_same


def test_users_come_back_in_the_order_asked(shop):
    top = shop.recommend(users=["bo", "ann", "bo"], k=2)
    assert top.users.tolist() == ["bo", "ann", "bo"]
    assert top.items.tolist() == [["eggs", None], ["flour", None], ["eggs", None]]
    np.testing.assert_allclose(top.scores[:, 0], 5 / 11, rtol=1e-6)


@pytest.mark.parametrize("form", [tuple, set, iter, np.array, pd.Series, pl.Series, pa.array])
def test_any_collection_of_ids(shop, form):
    top = shop.recommend(form(["di"]), k=2, allow=form(["eggs", "flour"]), deny=form(["eggs"]))
    assert top.items.tolist() == [["flour", None]]
    assert shop.recommend(histories=[form(["milk", "eggs"])], k=1).items.tolist() == [["flour"]]


def test_every_form_of_histories(shop, purchases, table):
    expected = shop.recommend()
    lists = [["milk", "eggs", "milk", "gum"], ["flour", None, "milk"], shop.items_, {"milk": 1}]
    matrix = T[:, [1, 2, 0]]
    for histories in (lists, matrix, sp.csc_array(matrix)):
        top = shop.recommend(histories=histories)
        assert top.users.tolist() == [0, 1, 2, 3]
        assert top.items.tolist() == expected.items.tolist()
        np.testing.assert_array_equal(top.scores, expected.scores)
    assert_same(shop.recommend(histories=table(purchases)), expected)


def test_a_user_with_only_unknown_items_keeps_a_row(shop, table):
    histories = table({"customer": [9, 8], "product": ["gum", "eggs"]})
    top = shop.recommend(histories=histories, k=2)
    assert top.users.tolist() == [8, 9]
    assert top.items.tolist() == [["milk", "flour"], ["milk", "eggs"]]


def test_histories_with_values(table):
    data = {"u": [0, 0, 1], "i": [0, 1, 1], "v": [2, 1, 3]}
    model = EASE(1).fit(table(data), user="u", item="i", value="v")
    for histories in (table(data), [{0: 2, 1: 1, 9: 5}, {1: 3, 0: 0}]):
        np.testing.assert_allclose(model.predict(histories), [[2 / 11, 4 / 5], [6 / 11, 0]], 1e-6)
    assert model.explain({0: 2}, 1) == {0: pytest.approx(4 / 5)}
    assert model.recommend(exclude=table({"u": [1], "i": [0]})).valid.sum() == 0


def test_filter_tables_are_matched_by_user(shop, table):
    pairs = table({"customer": ["zed", "di", "di"], "product": ["eggs", "gum", "flour"]})
    users = ["di", "ann", "di"]
    chosen = shop.recommend(users, k=1, candidates=pairs)
    assert chosen.items.tolist() == [["flour"], [None], ["flour"]]
    assert shop.recommend(users, k=2, exclude=pairs).items.tolist() == [
        ["eggs", None],
        ["flour", None],
        ["eggs", None],
    ]


def test_what_was_sent_can_be_excluded(shop):
    first, both = shop.recommend(k=1), shop.recommend(k=2)
    for sent in (first.items, first.to_pandas(), first.to_polars(), first.to_arrow()):
        assert shop.recommend(k=1, exclude=sent).items[:, 0].tolist() == both.items[:, 1].tolist()


@pytest.mark.parametrize(
    "boost", [{"flour": 11, "gum": 2}, pd.Series({"flour": 11, "eggs": 1}), [1, 11, 1]]
)
def test_boost_applies_before_the_cut(shop, boost):
    for top in (
        shop.recommend(histories=[["eggs"]], k=1, boost=boost),
        shop.similar_items(["eggs"], k=1, boost=boost),
    ):
        assert top.items.tolist() == [["flour"]]
        assert top.scores[0, 0] == pytest.approx(1)


def test_unknown_users(shop):
    with pytest.raises(UnknownIdError, match=r"'zed'.*unknown_users"):
        shop.recommend(["ann", "zed"])
    top = shop.recommend(["zed", "ann"], k=2, unknown_users="popular")
    assert top.users.tolist() == ["zed", "ann"]
    assert top.items.tolist() == [["milk", "eggs"], ["flour", None]]


def test_unknown_items_asked_by_name(shop):
    with pytest.raises(UnknownIdError, match="'gum'"):
        shop.similar_items(["milk", "gum"])
    with pytest.raises(UnknownIdError, match="'gum'"):
        shop.explain(["milk"], "gum")
    assert shop.explain(["gum", "milk", "eggs"], "flour") == pytest.approx(
        {"milk": 4 / 11, "eggs": 1 / 11}
    )


@pytest.mark.parametrize(
    "options",
    [
        {"users": [1]},
        {"users": [1], "unknown_users": "popular"},
        {"histories": [["milk", 1]]},
        {"histories": pd.DataFrame({"customer": ["a"], "product": [1]})},
        {"allow": np.arange(100)},
        {"deny": [1.0]},
        {"boost": {1: 2}},
        {"users": ["ann"], "candidates": [[1]]},
        {"exclude": pd.DataFrame({"customer": [1], "product": ["milk"]})},
    ],
)
def test_ids_of_the_wrong_type(shop, options):
    with pytest.raises(TypeError, match=r"type int.*type str|type str.*type int"):
        shop.recommend(**options)


def test_whole_floats_are_integers_but_text_and_masks_are_not(known):
    assert_same(
        known.recommend([3.0], deny=np.array([1.0, np.nan])), known.recommend([3], deny=[1])
    )
    with pytest.raises(TypeError, match=r"type str.*type int"):
        known.recommend(deny=["1"])
    with pytest.raises(TypeError, match="type bool"):
        known.recommend(allow=np.array([True, False, True]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"users": "ann"}, r"list of ids, such as \['ann'\]"),
        ({"deny": "milk"}, r"deny must be a list"),
        ({"histories": ["milk", "eggs"]}, r"each element of histories must be a list"),
        ({"histories": {"ann": ["milk"]}}, "one list of ids per user, not a dict"),
        ({"users": ["ann"], "histories": [[]]}, "not both"),
        ({"candidates": [["milk"]]}, "one row per user, 4, but has 1"),
        ({"unknown_users": "skip"}, "'raise' or 'popular'"),
        ({"boost": [1, 2]}, "3 numbers in the order of items_"),
        ({"boost": {"milk": np.nan}}, "nan for item 'milk'"),
        ({"boost": [1, -1, 1]}, "-1 for item 'flour'"),
        ({"histories": pd.DataFrame({"a": [], "b": []})}, "'customer'"),
    ],
)
def test_malformed_requests(shop, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        shop.recommend(**options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"histories": [T[1]]}, "looks like a row of a matrix"),
        ({"histories": [sp.csr_matrix(T)[1], [0]]}, "not a sparse row"),
        ({"users": [1], "candidates": np.array([[0, 1, 2]])}, "a mask or lists of ids"),
        ({"histories": pd.Series([[0], [0]], index=[101, 102])}, "index may or may not be user"),
        ({"histories": [[0]], "exclude": pd.DataFrame({"user": [9], "item": [1]})}, "row numbers"),
        ({"users": [[0]]}, "go in histories="),
    ],
)
def test_ambiguous_requests_are_not_guessed_at(known, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        known.recommend(**options)


def test_explain_takes_one_row_of_a_matrix(known):
    for row in (sp.csr_matrix(T)[1], sp.csr_array(T)[[1]], sp.coo_array(T[1]), T[[1]]):
        assert known.explain(row, 1) == pytest.approx({0: 4 / 11, 2: 1 / 11})
    with pytest.raises(TypeError, match="looks like a row"):
        known.explain(T[1], 1)
    with pytest.raises(ValueError, match="one user's, but has 4"):
        known.explain(T, 1)


def test_nobody(shop):
    for top in (shop.recommend(users=[]), shop.recommend(histories=[], candidates=[])):
        assert top.items.shape == top.scores.shape == top.valid.shape == (0, 10)
        assert len(top.to_pandas()) == len(top.to_polars()) == len(top.to_arrow()) == 0
    assert shop.predict([]).shape == (0, 3)


def test_tables_omit_the_padding(shop):
    top = shop.recommend(["cy", "di", "ann"], k=3, boost={"flour": 2})
    expected = {
        "user": ["di", "di", "ann"],
        "item": ["flour", "eggs", "flour"],
        "rank": [1, 2, 1],
        "score": pytest.approx([8 / 11, 4 / 11, 10 / 11]),
    }
    assert top.to_pandas().to_dict("list") == expected
    assert top.to_polars().to_dict(as_series=False) == expected
    assert top.to_arrow().to_pydict() == expected
    assert list(shop.similar_items().to_pandas()) == ["item", "similar_item", "rank", "score"]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("order", ["C", "F"])
def test_predict_fills_out(known, dtype, order):
    out = np.full((4, 3), np.nan, dtype, order)
    assert known.predict(T, out=out) is out
    np.testing.assert_allclose(out, T @ B_OF_T, rtol=1e-6)


@pytest.mark.parametrize("out", [np.zeros((3, 4)), np.zeros((4, 3), int), [[0.0] * 3] * 4])
def test_predict_refuses_a_wrong_out(known, out):
    with pytest.raises(ValueError, match=r"floats of shape \(4, 3\)"):
        known.predict(T, out=out)


def test_estimator_conventions(known):
    assert repr(known) == "EASE(regularization=1)"
    check_is_fitted(known)
    fresh = clone(known)
    assert fresh.get_params() == known.get_params()
    assert not hasattr(fresh, "items_")
    with pytest.raises(NotFittedError, match="call fit"):
        fresh.recommend()
    assert fresh.set_params(n_threads=-1).n_threads == -1
    np.testing.assert_array_equal(make_pipeline(fresh).fit(T).predict(T), known.predict(T))
    with pytest.raises(ValueError, match=r"'l2'.*regularization"):
        fresh.set_params(l2=1)
