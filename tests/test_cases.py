"""Inputs that broke other recommenders."""

import copy
import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import ease_native
from ease_native import EASE, UnknownIdError
from tests.oracle import B_OF_T, T, assert_same, assert_top, assert_weights, textbook


def through_gram(X, regularization):
    return EASE(regularization).fit_gram(ease_native.gram(X)).weights()


@pytest.fixture(
    params=[lambda X, r: EASE(r).fit(X).weights(), ease_native.solve, through_gram],
    ids=["fit", "solve", "fit_gram"],
)
def weights_of(request):
    return request.param


def test_weights_are_not_transposed(known):
    for top in (
        known.recommend(histories=[[1]], k=2),
        known.similar_items([1], k=2),
        ease_native.top_k([[0, 1, 0]], B_OF_T, 2),
    ):
        assert top.items.tolist() == [[0, 2]]
        np.testing.assert_allclose(top.scores, [[1 / 2, 1 / 11]], rtol=1e-5)
    np.testing.assert_allclose(known.predict([[1]]), [B_OF_T[1]], rtol=1e-5)
    assert known.explain([1], 0) == {1: pytest.approx(1 / 2)}


def test_gram_diagonal_is_squares_not_counts(weights_of):
    assert_weights(weights_of([[2, 1], [0, 3]], 1), np.array([[0, 2 / 5], [2 / 11, 0]]))


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, bool])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_matrix, sp.coo_array])
def test_small_types_do_not_overflow(weights_of, dtype, form):
    assert weights_of(form(np.ones((200, 2), dtype)), 1)[0, 1] == pytest.approx(200 / 201)


def test_counting_goes_on_past_float32():
    n = 20_000_000
    arrays = np.ones(2 * n, bool), np.tile(np.int32([0, 1]), n), np.arange(0, 2 * n + 1, 2)
    X = sp.csr_array(arrays, shape=(n, 2))
    assert EASE(2e7).fit(X).weights()[0, 1] == pytest.approx(0.5)
    assert (ease_native.gram(X[: 2**24 + 1]) == 2**24 + 1).all()


def test_repeated_rows_count_once(table):
    users, items = T.nonzero()
    data = table({"u": np.r_[users, 0, 0], "i": np.r_[items, 1, 1]})
    assert_weights(EASE(1).fit(data, user="u", item="i").weights(), B_OF_T)


@pytest.mark.parametrize("form", [sp.csr_array, sp.csc_array, sp.coo_array])
@pytest.mark.parametrize("dtype", [float, bool])
def test_a_stored_zero_is_not_seen(form, dtype):
    users, items = T.nonzero()
    X = form((np.r_[np.ones(8), 0].astype(dtype), (np.r_[users, 3], np.r_[items, 2])))
    assert X.nnz == 9
    model = EASE(1).fit(X)
    assert 2 in model.recommend(users=[3], k=2).items
    assert 2 in model.recommend(histories=X, k=2).items[3]
    assert 2 not in model.recommend(candidates=X, exclude_seen=False).items[3]


def big_endian(X):
    return X.astype(">f8")


def with_long_indices(X):
    X = sp.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


@pytest.mark.parametrize(
    "form",
    [
        *(sp.csc_matrix, sp.coo_matrix, sp.lil_matrix, sp.dok_array, sp.bsr_array, sp.dia_array),
        *(sp.csr_array, np.asfortranarray, np.float16, np.ndarray.tolist),
        *(big_endian, with_long_indices),
    ],
)
def test_every_matrix_format(weights_of, form):
    assert_weights(weights_of(form(T), 1), B_OF_T)


def test_unused_items_keep_their_place(weights_of):
    B = weights_of(np.insert(T, 1, 0, axis=1), 1)
    assert_weights(B, np.insert(np.insert(B_OF_T, 1, 0, axis=0), 1, 0, axis=1))
    assert not B[1].any()
    assert not B[:, 1].any()


@pytest.mark.parametrize(
    ("history", "options", "expected"),
    [
        ([0, 1], {"k": 5}, [2, -1, -1, -1, -1]),
        ([1], {"k": 1, "deny": [0]}, [2]),
        ([1], {"k": 3, "allow": [2, 2, 0]}, [0, 2, -1]),
        ([1], {"k": 2, "allow": []}, [-1, -1]),
        ([1], {"k": 2, "candidates": [[]]}, [-1, -1]),
        ([1], {"k": 3, "candidates": [[2, 2, 0]]}, [0, 2, -1]),
        ([], {"k": 3}, [0, 1, 2]),
    ],
)
def test_padding_and_filters(known, history, options, expected):
    top = known.recommend(histories=[history], **options)
    assert top.items.tolist() == [expected]
    assert top.valid.tolist() == [[item >= 0 for item in expected]]
    assert (np.isneginf(top.scores) == ~top.valid).all()


def test_play_counts_get_the_float64_answer(weights_of):
    rng = np.random.default_rng(0)
    X = rng.integers(1, 300_000, (50, 200)) * (rng.random((50, 200)) < 0.2)
    B = textbook(X, 500)
    assert_weights(weights_of(X, 500), B)
    model = EASE(500).fit(X)
    assert model.dtype_ == np.float64
    # The unseen items' scores are tiny beside the seen ones', so compare with their own size.
    assert_top(model.recommend(), np.where(X == 0, X @ B, 0), X == 0, tolerance=1e-2)
    expected = np.argsort(-np.where(X == 0, X @ B, -np.inf))[:, :10]
    assert (model.recommend().items == expected).mean() > 0.98


def test_swapped_axes(known):
    with pytest.raises(ValueError, match=r"\(3, 4\).*\(3, 3\)"):
        known.recommend(histories=T.T)
    with pytest.raises(ValueError, match=r"\(3, 4\).*\(3, 3\)"):
        ease_native.top_k(T.T, B_OF_T)


@pytest.mark.parametrize("user", [4, -1, 2**40, 2**70])
def test_user_out_of_range(known, user):
    with pytest.raises(UnknownIdError, match=f"know {user};"):
        known.recommend(users=[0, user])


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array, sp.csc_array])
def test_not_a_number(known, bad, form):
    X = T.astype(float)
    X[2, 1] = bad
    for call in (EASE().fit, ease_native.gram, known.predict):
        with pytest.raises(ValueError, match=f"{bad} at row 2, column 1"):
            call(form(X))


def test_ids_are_not_retyped(table, tmp_path):
    model = EASE(1).fit(table({"u": [1, 1, 1], "i": ["007", "7", "7.0"]}), user="u", item="i")
    model.save(tmp_path / "model.npz")
    for each in (model, EASE.load(tmp_path / "model.npz")):
        assert each.items_.tolist() == ["007", "7", "7.0"]
        assert set(each.recommend(histories=[["7"]], k=2).items[0]) == {"007", "7.0"}


def test_filter_of_another_type():
    model = EASE(1).fit(pd.DataFrame({"u": [1, 1], "i": ["1", "2"]}), user="u", item="i")
    with pytest.raises(TypeError, match=r"deny.*type int.*type str"):
        model.recommend(deny=[1])


def test_missing_ids_are_left_out_with_one_warning(table, purchases):
    purchases["customer"] += [None, None, "ed"]
    purchases["product"] += ["milk", "gum", None]
    with pytest.warns(UserWarning, match="3 of the 11 rows") as caught:
        model = EASE(1).fit(table(purchases), user="customer", item="product")
    assert [warning.filename for warning in caught] == [__file__]
    assert model.users_.tolist() == ["ann", "bo", "cy", "di"]
    assert model.items_.tolist() == ["eggs", "flour", "milk"]
    assert_weights(model.weights(), B_OF_T[[1, 2, 0]][:, [1, 2, 0]])


def test_returns_and_dislikes(table):
    rows = [(0, 0, 2), (0, 1, -1), (1, 0, 1), (1, 1, 0.1), (1, 1, 0.2), (1, 1, -0.3), (1, 2, 3)]
    data = table(dict(zip("uiv", np.array(rows).T, strict=True)))
    model = EASE(1).fit(data, user="u", item="i", value="v")
    assert_weights(model.weights(), textbook([[2, -1, 0], [1, 0, 3]], 1))
    assert model.recommend(k=2).items.tolist() == [[2, -1], [1, -1]]


def test_out_of_memory(weights_of):
    n = 400_000  # so entangled that no elimination leaves a small core
    rng = np.random.default_rng(0)
    X = sp.csr_array((np.ones(8 * n, bool), rng.integers(n, size=(2, 8 * n))), shape=(n, n))
    with pytest.raises(MemoryError, match=r"needs [\d,]{14,} bytes.*only [\d,]+ bytes.*rarest"):
        weights_of(X, 1)


@pytest.mark.large
def test_offsets_past_32_bits():
    n = 47_000
    B = np.zeros((n, n), np.float32)
    B[-1, -3:] = 1, 2, 0
    B[-2, -3:] = 4, 0, 3
    for n_users in (1, 200_000):  # streamed rows, then packed panels
        columns = n - 1 - np.arange(n_users) % 2
        X = sp.csr_array((np.ones(n_users), (np.arange(n_users), columns)), shape=(n_users, n))
        top = ease_native.top_k(X, B, 2)
        assert (top.items[::2] == [n - 2, n - 3]).all()
        assert (top.scores[1::2] == [4, 3]).all()


def test_model_travels(shop):
    expected = shop.recommend()
    assert_same(pickle.loads(pickle.dumps(shop)).recommend(), expected)
    assert_same(copy.deepcopy(shop).recommend(), expected)
    # max_nbytes=0 hands the workers every array as a read-only memory map.
    jobs = [joblib.delayed(shop.recommend)()] * 2
    for top in joblib.Parallel(n_jobs=2, max_nbytes=0)(jobs):
        assert_same(top, expected)


@pytest.mark.parametrize("value", [0, -1, np.nan, np.inf, "500", None, True])
def test_nonsense_regularization(weights_of, value):
    with pytest.raises(ValueError, match="regularization must be"):
        weights_of(T, value)


@pytest.mark.parametrize("value", [0, -2, 1.5, "3", True])
def test_nonsense_counts(known, value):
    for call in (known.recommend, known.similar_items, lambda k: ease_native.top_k(T, B_OF_T, k)):
        with pytest.raises(ValueError, match="k must be"):
            call(k=value)
    with pytest.raises(ValueError, match="n_threads must be"):
        EASE(n_threads=value).fit(T)


@pytest.mark.parametrize("shape", [(4, 3), (0, 3), (4, 0), (0, 0)])
def test_no_interactions(weights_of, shape):
    with pytest.raises(ValueError, match="no interactions"):
        weights_of(np.zeros(shape), 1)


def test_no_rows(table):
    with pytest.raises(ValueError, match="no interactions"):
        EASE().fit(table({"u": [], "i": []}), user="u", item="i")
