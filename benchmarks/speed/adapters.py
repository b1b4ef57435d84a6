"""One adapter per library, each taking that library's fastest public route on all cores.

A library is imported only by its own adapter, since each lives in an environment of its own.
"""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from benchmarks.harness.machine import n_cores

K = 10
REGULARIZATION = 500.0


class Adapter(ABC):
    """The constructor imports the library and converts X to its input form, off the clock."""

    model: Any = None

    @abstractmethod
    def __init__(self, X: sparse.csr_matrix) -> None: ...

    @abstractmethod
    def fit(self) -> None:
        """Set `model` to a newly fitted one."""

    @abstractmethod
    def rank(self, users: np.ndarray) -> Any:
        """Return the top K unseen items of sorted, distinct users, in the library's own form."""

    @abstractmethod
    def items(self, ranked: Any) -> list[list[int]]:
        """Convert what `rank` returned, off the clock."""

    @abstractmethod
    def requests(self, user: int) -> dict[str, Callable[[], Any]]:
        """Return the single-request calls for one user, by the name of their measure."""

    def details(self) -> dict[str, str]:
        """Return anything worth recording beside the version."""
        return {}


class EaseNative(Adapter):
    def __init__(self, X: sparse.csr_matrix) -> None:
        import ease_native

        self.library, self.X = ease_native, X

    def fit(self) -> None:
        self.model = self.library.EASE(REGULARIZATION).fit(self.X)

    def rank(self, users: np.ndarray) -> Any:
        if len(users) == self.X.shape[0]:
            return self.model.recommend(k=K)
        return self.model.recommend(users=users, k=K)

    def items(self, ranked: Any) -> list[list[int]]:
        return ranked.items.tolist()

    def requests(self, user: int) -> dict[str, Callable[[], Any]]:
        history = self.X[user].indices.tolist()
        return {
            "one_history": partial(self.model.recommend, histories=[history], k=K),
            "one_user": partial(self.model.recommend, users=[user], k=K),
        }

    def details(self) -> dict[str, str]:
        return {"instruction_set": self.library.instruction_set}


class Irspack(Adapter):
    """Scores float32 rows as cold users, in large blocks, one block to a thread.

    The known-user calls hold X in float64, so each converts all of W. W is also in Fortran order,
    which SciPy's product copies on every call; large blocks spread that cost.
    """

    BLOCK = 8192

    def __init__(self, X: sparse.csr_matrix) -> None:
        from irspack import DenseSLIMRecommender
        from irspack.utils.id_mapping import retrieve_recommend_from_score

        self.recommender, self.retrieve = DenseSLIMRecommender, retrieve_recommend_from_score
        self.X = X

    def fit(self) -> None:
        self.model = self.recommender(self.X, reg=REGULARIZATION).learn()

    def top(self, rows: sparse.csr_matrix, k: int = K, allowed: Sequence[list[int]] = ()) -> Any:
        return self.retrieve(self.model.get_score_cold_user_remove_seen(rows), list(allowed), k, 1)

    def rank(self, users: np.ndarray, k: int = K, allowed: Sequence[list[int]] = ()) -> Any:
        """`allowed` has no list of items, one for all, or one for each user."""
        if len(users) < 100:
            return [self.top(self.X[users], k, allowed)]
        step = -(-len(users) // (n_cores() * -(-len(users) // (n_cores() * self.BLOCK))))

        def block(start: int) -> Any:
            part = slice(start, start + step)
            return self.top(self.X[users[part]], k, allowed[part] if len(allowed) > 1 else allowed)

        with ThreadPoolExecutor(n_cores()) as pool:
            return list(pool.map(block, range(0, len(users), step)))

    def items(self, ranked: Any) -> list[list[int]]:
        return [[item for item, _ in row] for block in ranked for row in block]

    def requests(self, user: int) -> dict[str, Callable[[], Any]]:
        return {"one_history": partial(self.top, self.X[user])}


class Skrecsys(Adapter):
    def __init__(self, X: sparse.csr_matrix) -> None:
        from skrecsys.recommendation import EASE

        self.recommender = EASE
        self.pairs = np.column_stack(X.nonzero()).astype(np.int64)

    def fit(self) -> None:
        self.model = self.recommender(l2_reg=REGULARIZATION, n_jobs=-1).fit(self.pairs)

    def rank(self, users: np.ndarray) -> Any:
        return self.model.recommend(users, n_recommendations=K)

    def items(self, ranked: Any) -> list[list[int]]:
        return ranked[0].tolist()

    def requests(self, user: int) -> dict[str, Callable[[], Any]]:
        return {"one_user": partial(self.model.recommend, np.array([user]), n_recommendations=K)}


class Rusket(Adapter):
    """Ranks user by user: its EASE has no batch call, and Python threads gain nothing."""

    def __init__(self, X: sparse.csr_matrix) -> None:
        from rusket import EASE

        self.recommender, self.X = EASE, X

    def fit(self) -> None:
        model = self.recommender(regularization=REGULARIZATION, use_cuda=False)
        self.model = model.fit(self.X, max_memory_gb=float("inf"))

    def rank(self, users: np.ndarray) -> Any:
        return [self.model.recommend_items(user, K) for user in users.tolist()]

    def items(self, ranked: Any) -> list[list[int]]:
        return [items.tolist() for items, _ in ranked]

    def requests(self, user: int) -> dict[str, Callable[[], Any]]:
        return {"one_user": partial(self.model.recommend_items, user, K)}


class LensKit(Adapter):
    def __init__(self, X: sparse.csr_matrix) -> None:
        # By default its BLAS gets one thread on machines of under 16 cores.
        os.environ["LK_NUM_THREADS"] = os.environ["LK_NUM_BACKEND_THREADS"] = str(n_cores())
        os.environ["LK_DEVICE"] = "cpu"
        import lenskit
        import pandas as pd
        from lenskit import batch
        from lenskit.data import from_interactions_df
        from lenskit.knn.ease import EASEScorer

        self.library, self.batch, self.scorer = lenskit, batch, EASEScorer
        users, items = X.nonzero()
        self.data = from_interactions_df(pd.DataFrame({"user_id": users, "item_id": items}))

    def fit(self) -> None:
        self.model = self.library.topn_pipeline(self.scorer(regularization=REGULARIZATION))
        self.model.train(self.data)

    def rank(self, users: np.ndarray) -> Any:
        return self.batch.recommend(self.model, users.tolist(), K)

    def items(self, ranked: Any) -> list[list[int]]:
        return [items.ids().tolist() for items in ranked.lists()]

    def requests(self, user: int) -> dict[str, Callable[[], Any]]:
        return {"one_user": partial(self.library.recommend, self.model, user, K)}


class RecTools(Adapter):
    """Version 0.19 scores with B transposed, so its lists differ from everyone else's."""

    def __init__(self, X: sparse.csr_matrix) -> None:
        import pandas as pd
        from rectools.dataset import Dataset
        from rectools.models import EASEModel

        self.recommender = EASEModel
        users, items = X.nonzero()
        columns = {"user_id": users, "item_id": items, "weight": 1.0, "datetime": pd.Timestamp(0)}
        self.data = Dataset.construct(pd.DataFrame(columns))

    def fit(self) -> None:
        model = self.recommender(REGULARIZATION, recommend_use_gpu_ranking=False)
        self.model = model.fit(self.data)

    def rank(self, users: np.ndarray) -> Any:
        return self.model.recommend(users, self.data, K, filter_viewed=True, add_rank_col=False)

    def items(self, ranked: Any) -> list[list[int]]:
        return [items.tolist() for _, items in ranked.groupby("user_id")["item_id"]]

    def requests(self, user: int) -> dict[str, Callable[[], Any]]:
        return {"one_user": partial(self.rank, np.array([user]))}


# The keys are the distributions' names.
ADAPTERS: dict[str, type[Adapter]] = {
    "ease-native": EaseNative,
    "irspack": Irspack,
    "skrecsys": Skrecsys,
    "rusket": Rusket,
    "lenskit": LensKit,
    "rectools": RecTools,
}
