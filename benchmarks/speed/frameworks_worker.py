"""Run one framework's own fit-and-evaluate workflow. `benchmarks.speed.frameworks` starts this.

Each workflow goes from pairs in memory to the framework's NDCG@10, with its default parameters
but for λ. The clock starts after the imports.
"""

import json
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd
from scipy import sparse

from benchmarks.harness import machine

K = 10
REGULARIZATION = 500.0

MODELS = {
    "implicit": ("implicit.cpu.als:AlternatingLeastSquares", "EASE"),
    "lenskit": ("lenskit.knn.ease:EASEScorer", "EASEScorer"),
    "rectools": ("rectools.models:EASEModel", "EASEModel"),
    "cornac": ("cornac.models:EASE", "EASE"),
    "recbole": ("recbole.model.general_recommender:EASE", "NativeEASE"),
}

Matrix = sparse.csr_matrix
results: dict[str, Any] = {}


@contextmanager
def clock(name: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    results[name] = time.perf_counter() - start


def pairs(X: Matrix) -> pd.DataFrame:
    users, items = X.nonzero()
    return pd.DataFrame({"user_id": users, "item_id": items}, dtype="int64")


def implicit(model_class: type, train: Matrix, test: Matrix) -> float:
    from implicit.evaluation import ndcg_at_k
    from threadpoolctl import threadpool_limits

    is_als = model_class.__name__ != "EASE"
    # implicit asks for one BLAS thread, since ALS has threads of its own.
    with clock("workflow"), threadpool_limits(1 if is_als else None, "blas"):
        model = model_class(random_state=0) if is_als else model_class(REGULARIZATION)
        with clock("fit"):
            model.fit(train, show_progress=False)
        with clock("ranking"):
            return ndcg_at_k(model, train, test, K, show_progress=False)


def lenskit(model_class: type, train: Matrix, test: Matrix) -> float:
    from lenskit import batch, topn_pipeline
    from lenskit.data import ItemListCollection, from_interactions_df
    from lenskit.metrics import NDCG, MeasurementCollector

    with clock("workflow"):
        data = from_interactions_df(pairs(train))
        truth = ItemListCollection.from_df(pairs(test), "user_id")
        pipeline = topn_pipeline(model_class(regularization=REGULARIZATION), n=K)
        with clock("fit"):
            pipeline.train(data)
        with clock("ranking"):
            top = batch.recommend(pipeline, truth.keys(), K)
        collector = MeasurementCollector()
        collector.add_metric(NDCG(n=K), "ndcg")
        collector.add_collection_measurements(top, truth)
        return collector.summary_metrics()["ndcg.mean"]


def rectools(model_class: type, train: Matrix, test: Matrix) -> float:
    from rectools.dataset import Dataset
    from rectools.metrics import NDCG

    with clock("workflow"):
        data = Dataset.construct(pairs(train).assign(weight=1, datetime=pd.Timestamp(0)))
        truth = pairs(test)
        with clock("fit"):
            model = model_class(REGULARIZATION).fit(data)
        with clock("ranking"):
            top = model.recommend(truth.user_id.unique(), data, K, filter_viewed=True)
        return NDCG(K, divide_by_achievable=True).calc(top, truth)


def cornac(model_class: type, train: Matrix, test: Matrix) -> float:
    from cornac import Experiment
    from cornac.eval_methods import BaseMethod
    from cornac.metrics import NDCG

    with clock("workflow"):
        triples = (pairs(X).assign(rating=1).to_numpy().tolist() for X in (train, test))
        method = BaseMethod.from_splits(*triples, exclude_unknowns=True)
        experiment = Experiment(method, [model_class(lamb=REGULARIZATION)], [NDCG(K)])
        experiment.run()
    measured = experiment.result[0].metric_avg_results
    results.update(fit=measured["Train (s)"], ranking=measured["Test (s)"])
    return measured[f"NDCG@{K}"]


def recbole(model_class: type, train: Matrix, test: Matrix) -> float:
    import torch
    from recbole.config import Config
    from recbole.data import create_dataset, data_preparation
    from recbole.trainer import TraditionalTrainer

    torch.optim.Adam([torch.zeros(1)])  # the first optimizer imports for seconds
    os.environ["TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"] = "1"  # for its own checkpoint
    del sys.argv[1:]  # RecBole reads settings from there
    # It insists on a validation set. One training pair hides nothing, and is not evaluated.
    parts = {"train": pairs(train), "valid": pairs(train)[:1], "test": pairs(test)}
    Path("data").mkdir()
    for name, table in parts.items():
        table.add_suffix(":token").to_csv(f"data/data.{name}.inter", sep="\t", index=False)
    settings = {"data_path": ".", "benchmark_filename": list(parts), "reg_weight": REGULARIZATION}

    with clock("workflow"):
        config = Config(model_class, "data", config_dict=settings)
        train_data, _, test_data = data_preparation(config, create_dataset(config))
        with clock("fit"):
            trainer = TraditionalTrainer(config, model_class(config, train_data.dataset))
            trainer.fit(train_data)
        with clock("ranking"):
            return trainer.evaluate(test_data)[f"ndcg@{K}"]


def main(framework: str, side: str, folder: str) -> None:
    original, ours = MODELS[framework]
    path = original if side == "before" else f"ease_native.adapters.{framework}:{ours}"
    module, _, name = path.partition(":")
    model_class = getattr(import_module(module), name)
    os.chdir(folder)  # the frameworks write logs and checkpoints
    ndcg = globals()[framework](model_class, *map(sparse.load_npz, ("train.npz", "test.npz")))
    results.update(ndcg=float(ndcg), peak_bytes=machine.peak_bytes(), blas=machine.blas())
    Path("results.json").write_text(json.dumps({"version": version(framework), **results}))


if __name__ == "__main__":
    main(*sys.argv[1:])
