import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from recbole.config import Config
from recbole.data import create_dataset
from recbole.data.interaction import Interaction
from recbole.model.general_recommender import EASE
from recbole.quick_start import load_data_and_model, run_recbole
from recbole.utils.case_study import full_sort_topk

from ease_native.adapters.recbole import NativeEASE
from tests.adapters.cases import Cases, as_table, assert_close, assert_weights_on_request
from tests.oracle import T


@pytest.fixture(autouse=True)
def _workplace(tmp_path, monkeypatch):
    """RecBole writes to the working folder, reads the command line and predates safe loading."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["test"])
    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")


def settings(table, **others):
    """Writes the table as the data set "shop"."""
    Path("shop").mkdir(exist_ok=True)
    header = ["user_id:token", "item_id:token"]
    table[["user", "item"]].to_csv("shop/shop.inter", sep="\t", header=header, index=False)
    return {"data_path": ".", "show_progress": False, **others}


def build(model, table, **others):
    config = Config(model, "shop", config_dict=settings(table, **others))
    data = create_dataset(config).build()[0]
    return model(config, data), data


EVERYTHING = {"split": {"RS": [1, 0, 0]}}


class TestCases(Cases):
    framework, has_values = "RecBole", False

    def fit(self, table, regularization):
        return build(NativeEASE, table, reg_weight=regularization, eval_args=EVERYTHING)

    def scores(self, model, data, user):
        users = torch.tensor([data.token2id("user_id", str(user))])
        scores = model.full_sort_predict(Interaction({"user_id": users}))[0].tolist()
        tokens = data.field2id_token["item_id"].tolist()
        # Its ids are all text. Those that went in as numbers are turned back.
        items = [int(token) for token in tokens[1:]] if "007" not in tokens else tokens[1:]
        return dict(zip(items, scores[1:], strict=True))

    def top(self, model, data, user, k):
        seen = model.interaction_matrix[data.token2id("user_id", str(user))].toarray()[0, 1:]
        scores = self.scores(model, data, user)
        unseen = [item for item, count in zip(scores, seen, strict=True) if not count]
        return sorted(unseen, key=scores.get, reverse=True)[:k]


@pytest.mark.parametrize("rows", ["purchases", "receipts"])
def test_scores_match_the_original(rows, request, kernels):
    table = request.getfixturevalue(rows)  # the receipts' repeats are summed
    (ours, data), (theirs, _) = (build(m, table, eval_args=EVERYTHING) for m in (NativeEASE, EASE))
    assert ours.reg_weight == 250
    assert_weights_on_request(ours, "item_similarity", theirs.item_similarity)

    users = torch.arange(data.user_num)
    batch = Interaction({"user_id": users, "item_id": users % data.item_num})
    for method in ("predict", "full_sort_predict"):
        scores, expected = (getattr(model, method)(batch) for model in (ours, theirs))
        assert scores.dtype == expected.dtype
        assert_close(scores, expected)
    assert {"score_pairs", "score_panels"} <= kernels
    scores = scores.view(data.user_num, data.item_num)
    assert not scores[0].any()
    assert not scores[:, 0].any()
    for user in users[:50]:
        alone = ours.full_sort_predict(Interaction({"user_id": user[None]}))
        assert_close(alone[0], expected.view_as(scores)[user])


@pytest.mark.parametrize("mode", ["full", "uni20"])
def test_run_recbole_matches_the_original(mode, purchases, kernels):
    options = settings(purchases, eval_args={"mode": mode})
    theirs = run_recbole(EASE, "shop", config_dict=options)["test_result"]
    assert not kernels
    ours = run_recbole(NativeEASE, "shop", config_dict=options)["test_result"]
    assert kernels
    assert ours == pytest.approx(theirs, abs=2e-4)
    assert ours["recall@10"] > 0.1


def test_a_checkpoint_loads_by_itself(purchases):
    tops = []
    for name in ("NativeEASE", "EASE"):
        run_recbole(name, "shop", config_dict=settings(purchases, reg_weight=40.0))
        (path,) = Path("saved").glob(f"{name}-*.pth")
        _, model, _, _, _, test_data = load_data_and_model(path)
        assert type(model).__name__ == name
        tops.append(full_sort_topk([1, 2, 3], model, test_data, 10))
    assert torch.equal(tops[0].indices, tops[1].indices)
    assert_close(tops[0].values, tops[1].values)


def test_a_checkpoint_replaces_another_fit():
    def fit(X, reg_weight, model=NativeEASE):
        return build(model, as_table(X), reg_weight=reg_weight, eval_args=EVERYTHING)[0]

    saved = fit(T, 1)
    checkpoint = pickle.loads(pickle.dumps(saved.other_parameter()))
    for model in (fit(T, 2), fit(T[[0, 1, 2, 2]], 1), fit(T[:3], 1)):
        model.load_other_parameter(checkpoint)
        np.testing.assert_array_equal(model.item_similarity, saved.item_similarity)
    native = saved.native
    saved.load_other_parameter(checkpoint)
    assert saved.native is native
    with pytest.raises(ValueError, match="not from NativeEASE"):
        saved.load_other_parameter(fit(T, 1, EASE).other_parameter())
