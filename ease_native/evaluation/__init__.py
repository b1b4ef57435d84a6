"""Splits, metrics beside their baselines, and the search for the best parameters."""

from ease_native.evaluation._evaluate import evaluate, holdout
from ease_native.evaluation._report import Comparison, Evaluation, Scores
from ease_native.evaluation._splits import (
    Split,
    split,
    split_items,
    split_last,
    split_time,
    split_users,
)
from ease_native.evaluation._tune import Tuning, tune

__all__ = [
    "Comparison",
    "Evaluation",
    "Scores",
    "Split",
    "Tuning",
    "evaluate",
    "holdout",
    "split",
    "split_items",
    "split_last",
    "split_time",
    "split_users",
    "tune",
]
