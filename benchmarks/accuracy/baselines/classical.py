"""Set up the models that are not neural. No environment has all their libraries."""

from typing import Any

import numpy as np
from scipy import sparse

from benchmarks.accuracy.baselines.ranking import K, Steps, top, top_by_weights


def ease(X: sparse.csr_matrix, **setting: Any) -> Steps:
    from ease_native import EASE

    model = EASE(**setting)
    return lambda: model.fit(X), lambda: model.recommend(k=K).items


def popularity(X: sparse.csr_matrix) -> Steps:
    from irspack import TopPopRecommender

    model = TopPopRecommender(X)
    return model.learn, lambda: top(model.get_score, X)


def item_knn(X: sparse.csr_matrix, **setting: Any) -> Steps:
    """At alpha = 0.5 this is the cosine."""
    from irspack import AsymmetricCosineKNNRecommender

    model = AsymmetricCosineKNNRecommender(X, **setting)
    return model.learn, lambda: top_by_weights(model.W.tocsr(), X)


def slim(X: sparse.csr_matrix, **setting: Any) -> Steps:
    import pandas as pd
    from lenskit.data import from_interactions_df
    from lenskit.knn.slim import SLIMScorer

    users, items = X.nonzero()
    pairs = pd.DataFrame({"user_id": users, "item_id": items})
    # Naming every item keeps the numbers of those that follow one without interactions.
    data = from_interactions_df(pairs, items=np.arange(X.shape[1], dtype=items.dtype))
    model = SLIMScorer(**setting)
    return lambda: model.train(data), lambda: top_by_weights(model.weights, X)


def wmf(X: sparse.csr_matrix, **setting: Any) -> Steps:
    """Each call of `fit` goes on from the factors that the last one left."""
    from implicit.cpu.als import AlternatingLeastSquares
    from threadpoolctl import threadpool_limits

    threadpool_limits(1, "blas")  # as implicit asks, since it runs its own threads
    model = AlternatingLeastSquares(iterations=1, random_state=0, **setting)
    return (
        lambda: model.fit(X, show_progress=False),
        lambda: top(lambda users: model.user_factors[users] @ model.item_factors.T, X),
    )
