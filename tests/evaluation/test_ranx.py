"""The metrics against an independent library. It is slow to compile, so only `.ci/run` has it."""

import numpy as np
import pytest

from ease_native import EASE, evaluate
from ease_native.evaluation import split_items
from tests.oracle import interactions

pytestmark = [pytest.mark.ranx, pytest.mark.filterwarnings("ignore")]


def test_metrics_agree_with_ranx():
    import ranx

    train, test, _ = split_items(interactions(300, 200, density=0.2), 0.4)
    model, users = EASE(30).fit(train), np.flatnonzero(np.diff(test.indptr))
    top = model.recommend(users, k=50)
    qrels = {str(u): {str(i): 1 for i in test[[u]].indices} for u in users}
    run = {
        str(u): {str(item): -rank for rank, item in enumerate(items[valid])}
        for u, items, valid in zip(users, top.items, top.valid, strict=True)
    }
    ks = (1, 5, 50)
    names = [
        f"{name}@{k}" for name in ("recall", "precision", "ndcg", "hit_rate", "mrr") for k in ks
    ]
    ours, theirs = (
        evaluate(model, test, k=ks),
        ranx.evaluate(ranx.Qrels(qrels), ranx.Run(run), names),
    )
    assert {name: ours[name] for name in names} == pytest.approx(theirs, abs=1e-12)
