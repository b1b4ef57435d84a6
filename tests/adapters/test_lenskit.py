import pickle

import numpy as np
import pytest
from lenskit import batch, recommend, score, testing
from lenskit.data import DatasetBuilder, ItemList, RecQuery, from_interactions_df
from lenskit.knn import ease
from lenskit.metrics import quick_measure_model
from lenskit.pipeline import Pipeline, topn_pipeline

from ease_native.adapters.lenskit import EASEScorer
from tests.adapters.cases import Cases, as_table, assert_close, assert_weights_on_request
from tests.oracle import B_OF_T, T

NAMES = {"user": "user_id", "item": "item_id", "value": "rating", "time": "timestamp"}


def trained(scorer, data):
    pipeline = topn_pipeline(scorer)
    pipeline.train(data)
    return pipeline


# LensKit's tests ask for MovieLens, which it does not ship, so they get the groceries instead.
@pytest.fixture(scope="module")
def ml_ratings(purchases):
    return purchases.rename(columns=NAMES)


@pytest.fixture(scope="module")
def ml_100k(ml_ratings):
    return ml_ratings


@pytest.fixture(scope="module")
def ml_ds(ml_ratings):
    return from_interactions_df(ml_ratings)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="module")
def pipelines(ml_ds):
    return trained(EASEScorer(), ml_ds), trained(ease.EASEScorer(), ml_ds)


class TestContract(testing.BasicComponentTests, testing.ScorerTests):
    component = EASEScorer
    configs = ({"regularization": 250},)

    @pytest.fixture(autouse=True)
    def _expect_the_originals_accuracy(self, request, ml_ds):
        if request.node.name == "test_batch_top_n_accuracy":
            result = quick_measure_model(ease.EASEScorer(), ml_ds, rng=np.random.default_rng(0))
            ndcg = result.list_summary().loc["NDCG", "mean"]
            self.expected_ndcg = (ndcg - 1e-3, ndcg + 1e-3)

    def verify_models_equivalent(self, orig, copy):
        np.testing.assert_array_equal(orig.weights, copy.weights)


class TestCases(Cases):
    framework, has_values = "LensKit", False

    def fit(self, table, regularization):
        data = from_interactions_df(table.rename(columns=NAMES))
        return trained(EASEScorer(regularization=regularization), data), data

    def scores(self, model, data, user):
        scored = score(model, user, ItemList(data.items.ids()))
        return scored.scores("pandas", index="ids").to_dict()

    def top(self, model, data, user, k):
        return recommend(model, user, k).ids().tolist()


def test_batch_recommendations_match_the_original(pipelines, ml_ds):
    ours, theirs = (batch.recommend(p, ml_ds.users.ids(), 10).to_df() for p in pipelines)
    assert ours.dtypes.equals(theirs.dtypes)
    assert ours[["user_id", "rank"]].equals(theirs[["user_id", "rank"]])
    assert_close(ours.score, theirs.score)
    assert (ours.item_id == theirs.item_id).mean() > 0.995


def test_queries_and_items_are_treated_as_by_the_original(pipelines, ml_ds):
    a, b, c, d = ml_ds.items.ids()[:4].tolist()
    queries = [
        RecQuery(),
        RecQuery(history_items=ItemList()),
        RecQuery(history_items=ItemList([-1])),
        RecQuery(history_items=ItemList([a, a, -1, b], rating=[5.0, 4, 3, 2])),
        RecQuery(history_items=ItemList([a]), session_items=ItemList([c])),
    ]
    lists = [
        ItemList([d, -7, a, c], ordered=True, price=[1, 2, 3, 4]),
        ItemList([d, -7], scores=np.array([8.0, 9.0])),
        ItemList([-7]),
        ItemList(),
        ItemList(item_nums=[3, 0], vocabulary=ml_ds.items),
    ]
    for query in queries:
        for items in lists:
            ours, theirs = (p.component("scorer")(query, items) for p in pipelines)
            assert ours.ordered == theirs.ordered
            assert list(ours.to_df()) == list(theirs.to_df())
            assert ours.scores().dtype == theirs.scores().dtype
            np.testing.assert_array_equal(ours.ids(), theirs.ids())
            np.testing.assert_allclose(ours.scores(), theirs.scores(), atol=1e-5)
            np.testing.assert_array_equal(ours.top_n(9).ids(), theirs.top_n(9).ids())


def test_weights(pipelines):
    ours, theirs = (p.component("scorer") for p in pipelines)
    assert_weights_on_request(ours, "weights", theirs.weights)
    assert not hasattr(EASEScorer(), "weights")


@pytest.mark.parametrize("entities", [["user", "item"], ["item", "session"]])
def test_repeats_count_once_and_unused_items_keep_their_place(entities):
    (group,) = set(entities) - {"item"}
    table = as_table(np.insert(T, 1, 0, axis=1)).iloc[[0, 0, *range(8)], :2]
    builder = DatasetBuilder()
    builder.add_entities("item", np.arange(4))
    table.columns = [f"{group}_id", "item_id"]
    builder.add_interactions("buy", table, entities=entities, missing="insert", allow_repeats=True)
    scorer = EASEScorer()
    scorer.train(builder.build())
    assert_close(scorer.weights, np.insert(np.insert(B_OF_T, 1, 0, axis=0), 1, 0, axis=1))


def test_a_pipeline_survives_its_configuration_and_pickle(ml_ds):
    pipeline = trained(EASEScorer(regularization=250), ml_ds)
    config = pipeline.config.model_dump(mode="json")
    assert config["components"]["scorer"]["code"] == "ease_native.adapters.lenskit:EASEScorer"
    rebuilt = Pipeline.from_config(config)
    scorer = rebuilt.component("scorer")
    assert (type(scorer), scorer.config.regularization) == (EASEScorer, 250)
    assert not scorer.is_trained()
    rebuilt.train(ml_ds)
    user = ml_ds.users.id(0)
    for other in (rebuilt, pickle.loads(pickle.dumps(pipeline))):
        assert recommend(other, user, 10).to_df().equals(recommend(pipeline, user, 10).to_df())
