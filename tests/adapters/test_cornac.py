import inspect

import numpy as np
import pytest
from cornac import Experiment, metrics, models
from cornac.data import Dataset
from cornac.eval_methods import BaseMethod, CrossValidation, RatioSplit
from cornac.exception import ScoreException
from cornac.hyperopt import Discrete, GridSearch

import ease_native
from ease_native.adapters.cornac import EASE
from tests.adapters.cases import Cases, as_table, assert_close, assert_weights_on_request
from tests.oracle import T


def triples(table):
    return list(table[["user", "item", "value"]].itertuples(index=False, name=None))


@pytest.fixture(scope="module")
def split(purchases):
    """Its test set has a user and an item that training lacks."""
    train = purchases.sample(frac=0.8, random_state=0)
    user, item, _ = triples(train)[0]
    test = [*triples(purchases.drop(train.index)), ("new user", item, 1), (user, "new item", 1)]
    return BaseMethod.from_splits(triples(train), test, exclude_unknowns=False)


@pytest.fixture(scope="module", params=[True, False], ids=["posB", "signed"])
def both(request, split):
    return [model(posB=request.param).fit(split.train_set) for model in (EASE, models.EASE)]


class TestCases(Cases):
    framework = "Cornac"

    def fit(self, table, regularization):
        data = Dataset.from_uir(triples(table))
        return EASE(lamb=regularization, posB=False).fit(data), data

    def scores(self, model, data, user):
        return dict(zip(data.item_ids, model.score(data.uid_map[user])[0], strict=True))

    def top(self, model, data, user, k):
        return model.recommend(user, k, remove_seen=True, train_set=data)


def test_scores_match_the_original(both):
    ours, theirs = both
    assert inspect.signature(EASE) == inspect.signature(models.EASE)
    assert_weights_on_request(ours, "B", theirs.B)
    for user in range(ours.num_users):
        assert_close(ours.score(user), theirs.score(user))
        pair = user, user % ours.num_items
        np.testing.assert_allclose(ours.score(*pair), theirs.score(*pair), atol=5e-5, strict=True)
    assert ours.score(0).dtype == theirs.score(0).dtype


@pytest.mark.parametrize("k", [-1, 10])
def test_rank_matches_the_original(both, k):
    for user in (0, 7, both[0].num_users):
        for items in (None, np.arange(both[0].total_items)[::-3]):
            (ours, our_scores), (theirs, their_scores) = (m.rank(user, items, k) for m in both)
            assert_close(our_scores, their_scores)
            assert ours[:10].tolist() == theirs[:10].tolist()
            assert sorted(ours) == sorted(theirs)


@pytest.mark.parametrize("remove_seen", [True, False])
def test_recommend_matches_the_original(both, split, remove_seen, kernels):
    options = {"remove_seen": remove_seen, "train_set": split.train_set}
    users = split.train_set.user_ids
    for user in [*users[:50], "new user"]:
        ours, theirs = (model.recommend(user, 10, **options) for model in both)
        assert ours == theirs
    assert "Selection" in kernels
    for k in (-1, 0, both[0].num_items, both[0].total_items):
        ours, theirs = (model.recommend(users[0], k, **options) for model in both)
        assert (ours[:10], len(ours), len(set(ours))) == (theirs[:10], len(theirs), len(theirs))


def test_errors_are_the_originals(both):
    for model in both:
        user = model.user_ids[0]
        for arguments in [(-1,), (model.num_users,), (0, model.num_items)]:
            with pytest.raises(ScoreException):
                model.score(*arguments)
        for arguments, message in [
            (("nobody", 5), "nobody is unknown"),
            ((user, 1000), "k=1000 is invalid"),
            ((user, 5, True), "train_set must be provided"),
        ]:
            with pytest.raises(ValueError, match=message):
                model.recommend(*arguments)


@pytest.mark.parametrize("method", ["split", "folds"])
def test_experiment_matches_the_original(method, split, purchases, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(ease_native.EASE, "weights", lambda *_: pytest.fail("B was copied"))
    measures = [metrics.Recall(10), metrics.NDCG(10), metrics.AUC(), metrics.MAP()]
    experiment = Experiment(
        split if method == "split" else CrossValidation(triples(purchases), n_folds=2, seed=0),
        [EASE(name="ours"), models.EASE()],
        [*measures, metrics.RMSE()] if method == "split" else measures[:2],
    )
    experiment.run()
    ours, theirs = (
        result.metric_avg_results if method == "split" else result.metric_mean
        for result in experiment.result
    )
    names = [name for name in theirs if "(s)" not in name]
    assert [ours[name] for name in names] == pytest.approx([theirs[n] for n in names], abs=1e-4)
    assert ours["Recall@10"] > 0.1


def test_a_test_sets_pairs_take_one_call_per_user(split, kernels):
    ours, theirs = (model().fit(split.train_set) for model in (EASE, models.EASE))
    ours.transform(split.test_set)
    user = np.diff(split.test_set.csr_matrix.indptr).argmax()
    first, *others = split.test_set.csr_matrix[user].indices[:10]
    ours.score(user, first)
    kernels.clear()
    assert_close([ours.score(user, item)[0] for item in others], theirs.score(user)[0, others])
    assert not kernels
    everything = range(ours.num_items)
    assert_close([[ours.score(user, item)[0] for item in everything]], theirs.score(user))
    for model in (ours, theirs):
        model.lamb = 5
        model.fit(split.train_set)
    assert_close([ours.score(user, item)[0] for item in others], theirs.score(user)[0, others])


def test_grid_search_picks_as_with_the_original(purchases):
    split = RatioSplit(triples(purchases), test_size=0.1, val_size=0.1, seed=0)
    space = [Discrete("lamb", [1, 1000])]
    ours, theirs = (
        GridSearch(model(), space, metrics.Recall(10), split).fit(split.train_set, split.val_set)
        for model in (EASE, models.EASE)
    )
    assert type(ours.best_model) is EASE
    assert ours.best_params == theirs.best_params == {"lamb": 1000}
    assert ours.best_score == pytest.approx(theirs.best_score, abs=1e-4)


def test_save_load_and_clone(both, tmp_path, monkeypatch):
    monkeypatch.setattr(ease_native.EASE, "weights", lambda *_: pytest.fail("B was copied"))
    model = both[0]
    loaded = EASE.load(model.save(str(tmp_path)))
    np.testing.assert_array_equal(loaded.score(3), model.score(3))
    assert loaded.recommend(model.user_ids[3], 10) == model.recommend(model.user_ids[3], 10)
    clone = model.clone({"lamb": 7})
    assert (type(clone), clone.lamb, clone.posB, clone.B) == (EASE, 7, model.posB, None)


def test_assigned_weights_are_served():
    model = EASE(lamb=1).fit(Dataset.from_uir(triples(as_table(T))))
    model.B = model.B * [1, 2, 1]
    assert_close(model.score(3), [[0, 8 / 11, 4 / 11]])
    assert model.recommend(3, 1) == [1]


def test_vectors_give_the_scores(both):
    model = both[0]
    assert_close(model.get_user_vectors()[5] @ model.get_item_vectors().T, model.score(5))
