import inspect

import numpy as np
import pandas as pd
import pytest
from rectools import models
from rectools.dataset import Dataset
from rectools.exceptions import NotFittedError
from rectools.metrics import NDCG, Recall
from rectools.model_selection import LastNSplitter, cross_validate

from ease_native._runtime import _threads
from ease_native.adapters.rectools import EASEModel
from tests.adapters.cases import Cases, as_table, assert_close, assert_weights_on_request
from tests.oracle import B_OF_T, T, textbook

NAMES = {"user": "user_id", "item": "item_id", "value": "weight", "time": "datetime"}


def dataset(table, **options):
    table = table if "time" in table else table.assign(time=pd.Timestamp(0))
    return Dataset.construct(table.rename(columns=NAMES), **options)


class Paper(models.EASEModel):
    """The original with its weights transposed, so that it scores users as the paper does."""

    def _fit(self, dataset):
        self.weight = np.ascontiguousarray(textbook(dataset.get_user_item_matrix(), 500).T)


def assert_same_table(ours, theirs):
    assert ours.dtypes.equals(theirs.dtypes)
    same = ours.columns.drop(["item_id", "score"])
    assert ours[same].equals(theirs[same])
    assert_close(ours.score, theirs.score)
    assert (ours.item_id == theirs.item_id).mean() > 0.995


@pytest.fixture(scope="module")
def data(purchases):
    return dataset(purchases)


@pytest.fixture(scope="module")
def model(data):
    return EASEModel().fit(data)


@pytest.fixture(params=["all", "some"])
def allowed(request, data):
    items = data.item_id_map.external_ids
    return None if request.param == "all" else [*items[::7], items[0], -1]


class TestCases(Cases):
    framework = "RecTools"

    def fit(self, table, regularization):
        data = dataset(table)
        return EASEModel(regularization).fit(data), data

    def scores(self, model, data, user):
        top = model.recommend([user], data, 10**9, filter_viewed=False)
        return top.set_index("item_id").score.to_dict()

    def top(self, model, data, user, k):
        return model.recommend([user], data, k, filter_viewed=True).item_id.tolist()


@pytest.mark.parametrize("filter_viewed", [True, False])
@pytest.mark.parametrize("k", [10, 1000])
def test_users_get_the_papers_ranking(model, data, allowed, filter_viewed, k, kernels):
    arguments = data.user_id_map.external_ids[::-1], data, k, filter_viewed, allowed
    assert_same_table(model.recommend(*arguments), Paper().fit(data).recommend(*arguments))
    assert "Selection" in kernels


def test_the_original_still_transposes():
    """When this fails, RecTools agrees with the paper, and the docs must stop warning."""
    data = dataset(as_table(T))
    top = models.EASEModel(regularization=1).fit(data).recommend([3], data, 1, True)
    assert top.score[0] == pytest.approx(1 / 2)


@pytest.mark.parametrize("filter_itself", [True, False])
@pytest.mark.parametrize("k", [10, 1000])
def test_items_get_the_originals_ranking(model, data, allowed, filter_itself, k, kernels):
    arguments = data.item_id_map.external_ids[::-1], data, k, filter_itself, allowed
    theirs = models.EASEModel().fit(data).recommend_to_items(*arguments)
    assert_same_table(model.recommend_to_items(*arguments), theirs)
    assert "Selection" in kernels


def test_weights_with_repeats_summed(receipts):
    data = dataset(receipts.assign(value=0.25))
    assert_weights_on_request(EASEModel().fit(data), "weight", models.EASEModel().fit(data).weight)
    assert not hasattr(EASEModel(), "weight")


def test_cross_validate(data):
    metrics = {"ndcg": NDCG(10), "recall": Recall(10)}
    both = {"ours": EASEModel(), "paper": Paper()}
    results = cross_validate(data, LastNSplitter(3, n_splits=2), metrics, both, 10, True)
    table = pd.DataFrame(results["metrics"]).set_index("model")
    np.testing.assert_allclose(table.loc["ours"], table.loc["paper"], atol=1e-3)
    assert (table.recall > 0.05).all()


def test_histories_come_from_the_dataset_given_to_recommend():
    model = EASEModel(1).fit(dataset(as_table(T)))
    later = dataset(as_table([*T, [0, 1, 0]]))
    top = model.recommend([4], later, 5, True)
    assert top.item_id.tolist() == [0, 2]
    assert_close(top.score, B_OF_T[1, [0, 2]])


def test_a_weight_of_zero_is_still_a_view():
    table = as_table(T)
    table.loc[len(table)] = [3, 2, 0]
    data = dataset(table.astype({"user": int, "item": int}))
    for model in (EASEModel(1), models.EASEModel(1)):
        assert model.fit(data).recommend([3], data, 5, True).item_id.tolist() == [1]


def test_an_empty_list_allows_nothing(model, data):
    assert model.recommend(data.user_id_map.external_ids, data, 5, True, []).empty


def test_warm_and_cold_ids():
    features = pd.DataFrame({"id": [9], "feature": "size", "value": 1})
    data = dataset(as_table(T), user_features_df=features, item_features_df=features)
    model = EASEModel(1).fit(data)
    for user, kind in ((9, "warm"), (10, "cold")):
        with pytest.raises(ValueError, match=kind):
            model.recommend([user], data, 5, True)
    top = model.recommend([9, 0, 10], data, 5, True, [9, 2], on_unsupported_targets="ignore")
    assert top[["user_id", "item_id"]].to_numpy().tolist() == [[0, 2]]


def test_errors():
    data, wider = dataset(as_table(T)), dataset(as_table(np.ones((2, 4))))
    with pytest.raises(NotFittedError):
        EASEModel().recommend([0], data, 1, True)
    with pytest.raises(ValueError, match=r"\(1, 4\).*\(3, 3\)"):
        EASEModel().fit(data).recommend([0], wider, 1, True)
    with pytest.raises(IndexError, match="item 3 was not in the dataset"):
        EASEModel().fit(data).recommend_to_items([3], wider, 1)
    with pytest.raises(ValueError, match="row 0, column 0"):
        EASEModel().fit(dataset(as_table([[np.inf, 1]])))


def test_recommend_n_threads_applies_at_once(data, monkeypatch):
    model, limits = EASEModel().fit(data), []
    monkeypatch.setattr(_threads, "resolve", lambda limit: limits.append(limit) or 1)
    for model.recommend_n_threads in (0, 3):
        model.recommend(data.user_id_map.external_ids[:1], data, 1, True)
    assert limits == [None, 3]


def test_config_save_and_load(model, data, tmp_path):
    assert inspect.signature(EASEModel) == inspect.signature(models.EASEModel)
    config = EASEModel(3, recommend_n_threads=2).get_config(simple_types=True)
    for rebuilt in (models.model_from_config(config), EASEModel.from_config(config)):
        assert type(rebuilt) is EASEModel
        assert (rebuilt.regularization, rebuilt.recommend_n_threads) == (3, 2)
    model.save(path := tmp_path / "model")
    arguments = data.user_id_map.external_ids, data, 10, True
    for loaded in (EASEModel.load(path), models.load_model(path)):
        assert loaded.recommend(*arguments).equals(model.recommend(*arguments))
