"""The rows of the comparison, and what is searched for each."""

from dataclasses import dataclass, field
from typing import Any

from benchmarks.accuracy.baselines.search import Space

OURS = "ease-native"


@dataclass(frozen=True)
class Model:
    library: str
    fit: str  # a function in `classical` or `neural`
    space: Space = field(default_factory=dict)
    trials: int = 1  # at most
    epochs: int = 1  # at most
    tune: dict[str, Any] = field(default_factory=dict)  # for `ease_native.tune`, not `space`


# The search tries the next value in a list before the previous one.
DROPOUTS = [0, 0.3, 0.5, 0.7, 0.85]
DECAYS = [0, 0.03, 0.1, 0.3, 1, 3]
WIDTHS = [50, 100, 200, 400, 800]
RATES = [0.02, 0.01, 0.005, 0.0025, 0.001]

MODELS = {
    "EASE": Model(OURS, "ease"),
    "EASE >= 0": Model(OURS, "ease", tune={"nonnegative": True}),
    "EASE, variants": Model(OURS, "ease", tune={"variants": True}),
    "Popularity": Model("irspack", "popularity"),
    "Item-kNN": Model(
        "irspack",
        "item_knn",
        {
            "feature_weighting": ("TF_IDF", ["NONE", "TF_IDF", "BM_25"]),
            "shrinkage": (10, [0, 3, 10, 30, 100, 300, 1000]),
            "alpha": (0.5, [0, 0.2, 0.35, 0.5, 0.65, 0.8, 1]),
            "top_k": (300, [10, 30, 100, 300, 1000, 3000]),
        },
        trials=30,
    ),
    "SLIM": Model(
        "lenskit",
        "slim",
        {
            "l2_reg": (100, [1, 3, 10, 25, 50, 100, 200, 400, 1000]),
            "l1_reg": (0.1, [0.0001, 0.001, 0.01, 0.1, 0.3, 1, 3]),
        },
        trials=15,
    ),
    "WMF": Model(
        "implicit",
        "wmf",
        {
            "regularization": (60, [4, 8, 15, 30, 60, 120, 240, 480]),
            "alpha": (60, [4, 8, 15, 30, 60, 120, 240, 480]),
            "factors": (512, [128, 256, 512, 1024, 2048]),
        },
        trials=6,
        epochs=9,
    ),
    "CDAE": Model(
        "recbole",
        "cdae",
        {
            "weight_decay": (0.3, DECAYS),
            "width": (200, WIDTHS),
            "dropout": (0.7, DROPOUTS),
            "lr": (0.005, RATES),
            "activation": ("tanh", ["sigmoid", "tanh", "relu"]),
        },
        trials=9,
        epochs=60,
    ),
    "Mult-DAE": Model(
        "recbole",
        "mult_dae",
        {
            "weight_decay": (0.3, DECAYS),
            "width": (200, WIDTHS),
            "dropout": (0.5, DROPOUTS),
            "lr": (0.005, RATES),
        },
        trials=8,
        epochs=60,
    ),
    "Mult-VAE": Model(
        "recbole",
        "mult_vae",
        {
            "weight_decay": (0.1, DECAYS),
            "width": (200, WIDTHS),
            "beta": (0.2, [1, 0.5, 0.2, 0.05, 0]),
            "lr": (0.005, RATES),
            "dropout": (0.5, DROPOUTS),
            "hidden": ([], [[], [600]]),
        },
        trials=9,
        epochs=60,
    ),
}
