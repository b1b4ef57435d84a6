import io
import unittest

import numpy as np
import pytest
import scipy.sparse as sp
from implicit import evaluation
from recommender_base_test import RecommenderBaseTestMixin

import ease_native
from ease_native.adapters.implicit import EASE, LOWEST
from tests.adapters.cases import Cases, as_matrix, assert_close
from tests.oracle import B_OF_T, T, textbook

X = sp.csr_matrix(T)


def fitted(matrix=X, regularization=1):
    model = EASE(regularization)
    model.fit(matrix)
    return model


class TestContract(unittest.TestCase, RecommenderBaseTestMixin):
    def _get_model(self):
        return EASE()


class TestCases(Cases):
    framework, has_ids = "implicit", False

    def fit(self, table, regularization):
        matrix = as_matrix(table)
        return fitted(matrix, regularization), matrix

    def scores(self, model, data, user):
        ids, scores = model.recommend(user, data[user], data.shape[1], False)
        return dict(zip(ids.tolist(), scores, strict=True))

    def top(self, model, data, user, k):
        return model.recommend(user, data[user], k)[0].tolist()


def test_real_data_gets_the_papers_ranking_from_the_fused_kernel(purchases, kernels):
    train, test = evaluation.train_test_split(as_matrix(purchases), random_state=0)
    model, users = fitted(train, 500), np.arange(train.shape[0])
    expected = np.where(train.toarray(), -np.inf, train @ textbook(train, 500))
    kernels.clear()
    ids, scores = model.recommend(users, train)
    assert "Selection" in kernels
    assert (ids.dtype, scores.dtype) == (np.int32, np.float32)
    assert_close(scores, -np.sort(-expected)[:, :10])
    assert_close(scores, np.take_along_axis(expected, ids, axis=1))

    liked = test.toarray() != 0
    precision = np.take_along_axis(liked, ids, axis=1).sum() / liked.sum(axis=1).clip(max=10).sum()
    assert evaluation.precision_at_k(model, train, test) == pytest.approx(precision)
    assert precision > 0.2


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [0, 2]),
        ({"recalculate_user": True}, [0, 2]),
        ({"N": 1, "filter_items": [0]}, [2]),
        ({"filter_items": np.array([2, 2, 99])}, [0]),
        ({"filter_items": []}, [0, 2]),
        ({"filter_already_liked_items": False}, [0, 2, 1]),
        ({"items": [2, 2, 0]}, [0, 2]),
        ({"items": [1, 2]}, [2, 1]),
        ({"items": [1, 2], "N": 1}, [2]),
        ({"items": []}, []),
    ],
)
def test_filters(options, expected):
    history = sp.csr_matrix([[0, 1, 0]])
    ids, scores = fitted().recommend(0, history, **options)
    assert ids.tolist() == expected
    own = LOWEST if options.get("filter_already_liked_items", True) else 0
    assert scores == pytest.approx(np.array([1 / 2, own, 1 / 11])[expected], abs=1e-6)


def test_a_batch_is_padded_to_n_columns():
    ids, scores = fitted().recommend([0, 2], X[[0, 2]], N=4)
    assert ids.tolist() == [[2, -1, -1, -1], [-1] * 4]
    assert (scores[ids < 0] == LOWEST).all()


def test_without_user_items_the_training_rows_are_scored():
    ids, _ = fitted().recommend(0, None, filter_already_liked_items=False)
    assert ids.tolist() == [0, 2, 1]
    with pytest.raises(KeyError, match="4"):
        fitted().recommend(4, None, filter_already_liked_items=False)


def test_a_stored_zero_is_no_like_and_nobody_gets_the_most_popular():
    history = sp.csr_matrix(([0.0], [2], [0, 1]), shape=(1, 3))
    assert fitted().recommend(0, history)[0].tolist() == [0, 1, 2]


@pytest.mark.filterwarnings("ignore::implicit.utils.ParameterWarning")
@pytest.mark.parametrize("form", [sp.csc_matrix, sp.coo_matrix, sp.lil_matrix, sp.csr_array])
def test_other_formats_and_unused_items(form):
    expected = np.insert(np.insert(B_OF_T, 1, 0, axis=0), 1, 0, axis=1)
    assert_close(fitted(form(np.insert(T, 1, 0, axis=1))).native.weights(), expected)


@pytest.mark.parametrize("dtype", [np.int8, bool])
def test_small_types_do_not_overflow(dtype):
    model = fitted(sp.csr_matrix(np.ones((200, 2), dtype)))
    assert model.similar_items(0)[1] == pytest.approx([1, 200 / 201])


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [1, 0, 2]),
        ({"N": 1}, [1]),
        ({"filter_items": [1]}, [0, 2]),
        ({"filter_items": [0]}, [1, 2]),
        ({"items": [2, 0]}, [0, 2]),
        ({"items": [2, 1]}, [1, 2]),
        ({"items": []}, []),
    ],
)
def test_similar_items(options, expected):
    ids, scores = fitted().similar_items(1, **options)
    assert ids.tolist() == expected
    assert scores == pytest.approx(np.array([1 / 2, 1, 1 / 11])[expected])


def test_an_item_stays_first_above_a_weight_over_one():
    ids, scores = fitted(sp.csr_matrix([[1, 10]])).similar_items([0], N=3)
    assert ids.tolist() == [[0, 1, -1]]
    assert scores[0] == pytest.approx([5, 5, LOWEST])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda m: m.recommend(0, X), ValueError, r"one row per user id, 1, .* \(4, 3\)"),
        (lambda m: m.recommend(0, X.T.tocsr()[0]), ValueError, r"\(1, 4\).*\(3, 3\)"),
        (lambda m: m.recommend(0, None), ValueError, "CSR matrix, not NoneType"),
        (lambda m: m.recommend(0, X[0], N=0), ValueError, "N must be at least 1"),
        (lambda m: m.recommend(0, X[0], items=[3]), IndexError, "items has 3"),
        (lambda m: m.recommend(0, X[0], items=[1], filter_items=[2]), ValueError, "not both"),
        (lambda m: m.recommend(0, X[0], filter_items=["1"]), TypeError, "str.*int"),
        (lambda m: m.similar_items(3), KeyError, "3"),
        (lambda m: m.similar_items(0, recalculate_item=True), NotImplementedError, "fit again"),
        (lambda m: m.similar_users(0), NotImplementedError, "similar_items"),
        (lambda m: m.fit(sp.csr_matrix([[1, np.nan]])), ValueError, "row 0, column 1"),
        (lambda m: EASE().similar_items(0), ease_native.NotFittedError, "call fit"),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call(fitted())


def test_save_and_load(tmp_path):
    model, stream = EASE(regularization=1, num_threads=1), io.BytesIO()
    model.save(tmp_path / "unfitted")
    assert vars(EASE.load(tmp_path / "unfitted")) == vars(model)
    model.fit(X)
    model.save(str(tmp_path / "model"))
    model.save(stream)
    stream.seek(0)
    assert_close(ease_native.EASE.load(tmp_path / "model.npz").weights(), B_OF_T)
    for source in (str(tmp_path / "model"), tmp_path / "model.npz", stream):
        loaded = EASE.load(source)
        assert (loaded.regularization, loaded.num_threads) == (1, 1)
        assert loaded.recommend(0, X[0])[1] == pytest.approx([5 / 11])
