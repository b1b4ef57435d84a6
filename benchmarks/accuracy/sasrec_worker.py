"""Train RecTools' SASRec for a given time, in a process that `benchmarks.harness.runner` starts."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from pytorch_lightning import Trainer, seed_everything
from rectools.dataset import Dataset
from rectools.models import SASRecModel
from scipy import sparse

from benchmarks.harness import runner
from benchmarks.harness.machine import timed

# As in configs/paper/loo/s3_vanilla.yaml of GitHub's blondered/transformer_benchmark.
SETTINGS = {
    "n_factors": 256,
    "session_max_len": 50,
    "n_blocks": 1,
    "n_heads": 1,
    "dropout_rate": 0.2,
    "loss": "sampled_softmax",
    "n_negatives": 256,
}


def on_the_cpu() -> Trainer:
    return Trainer(
        accelerator="cpu",
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )


def measure(_: str, histories: sparse.csr_matrix, seconds: float) -> Iterator[dict[str, Any]]:
    """Each history's last item is the validation. The epoch that is best on it ranks the test."""
    entries = histories.tocoo()
    table = pd.DataFrame(
        {
            "user_id": entries.row,
            "item_id": entries.data - 1,
            "weight": 1.0,
            "datetime": pd.to_datetime(entries.col, unit="D"),
        }
    )
    is_last = entries.col == histories.getnnz(axis=1)[entries.row] - 1
    train, everything = Dataset.construct(table[~is_last]), Dataset.construct(table)
    users = np.arange(histories.shape[0])
    seed_everything(0)
    model = SASRecModel(**SETTINGS, get_trainer_func=on_the_cpu, recommend_torch_device="cpu")

    def rank(dataset: Dataset) -> pd.DataFrame:
        return model.recommend(users, dataset, 10, True, on_unsupported_targets="ignore")

    spent, epoch, best = 0.0, 0, -1.0
    while spent < seconds:
        spent += timed(lambda: model.fit_partial(train, min_epochs=1, max_epochs=1))[0]
        epoch += 1
        hits = rank(train).merge(table[is_last], on=["user_id", "item_id"])
        if (gain := (1 / np.log2(hits["rank"] + 1)).sum()) > best:
            best, top = gain, rank(everything).groupby("user_id")["item_id"].agg(list)
            lists = [[int(item) for item in top.get(user, [])] for user in users]
            yield {"best_epoch": epoch, "top": lists}
        yield {"epochs": epoch, "seconds": spent}


if __name__ == "__main__":
    runner.serve(measure)
