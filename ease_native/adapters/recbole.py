"""A stand-in for `EASE` of RecBole 1.2."""

import sys
from typing import Any

import numpy as np
import torch
from recbole.model.abstract_recommender import GeneralRecommender
from recbole.model.general_recommender import ease

from ease_native import EASE
from ease_native.adapters._shared import Array, dense_weights, one_per_row, scores_of

# RecBole finds a model's defaults by its name, so it has none for this one.
DEFAULT_REG_WEIGHT = 250.0

# It finds the class by that name too, and only in its own packages.
sys.modules["recbole.model.general_recommender.nativeease"] = sys.modules[__name__]


class NativeEASE(ease.EASE):
    """RecBole's EASE model, with its parameter `reg_weight`. It is fitted on construction.

    The name differs, since RecBole would run its own model for any class called EASE.

    Examples
    --------
    >>> from recbole.utils import get_model
    >>> get_model("NativeEASE") is NativeEASE
    True
    """

    def __init__(self, config: Any, dataset: Any) -> None:
        GeneralRecommender.__init__(self, config, dataset)
        self.dummy_param = torch.nn.Parameter(torch.zeros(1))  # the trainer builds an optimizer
        # RecBole builds, and so fits, a model before it loads a checkpoint. Storing the input
        # of the fit is therefore enough, and saves three copies of the weights on the way.
        self.other_parameter_name = ["interaction_matrix", "reg_weight"]
        reg_weight = config["reg_weight"]
        self._fit(
            dataset.inter_matrix(form="csr").astype(np.float32),
            DEFAULT_REG_WEIGHT if reg_weight is None else reg_weight,
        )

    def _fit(self, interaction_matrix: Any, reg_weight: float) -> None:
        # The padding, row and column 0, is empty: it changes no weight, and scores 0.
        self.native = EASE(reg_weight).fit(interaction_matrix)
        self.interaction_matrix, self.reg_weight = interaction_matrix, reg_weight

    @property
    def item_similarity(self) -> Array:
        """B, as a read-only copy that is built on first use."""
        return dense_weights(self.native)

    def load_other_parameter(self, para: dict[str, Any] | None) -> None:
        """Take over a checkpoint, which means a new fit if its data or `reg_weight` differ."""
        if para is None:
            return
        if "reg_weight" not in para:
            raise ValueError("this checkpoint is not from NativeEASE; train the model again")
        saved, own = para["interaction_matrix"], self.interaction_matrix
        if para["reg_weight"] != self.reg_weight or saved.shape != own.shape or (saved != own).nnz:
            self._fit(saved, para["reg_weight"])

    def predict(self, interaction: Any) -> Any:
        users, items = (interaction[field].cpu().numpy() for field in (self.USER_ID, self.ITEM_ID))
        wanted = one_per_row(items, len(self.native.items_))
        top = self.native.recommend(users, k=1, candidates=wanted, exclude_seen=False)
        return self._tensor(top.scores[:, 0])

    def full_sort_predict(self, interaction: Any) -> Any:
        users, matrix = interaction[self.USER_ID].cpu().numpy(), self.interaction_matrix
        if len(users) == 1:  # as by default, from 2,048 items on
            return self._tensor(scores_of(self.native, matrix, users[0]))
        return self._tensor(self.native.predict(matrix[users]).reshape(1, -1))

    def _tensor(self, scores: Array) -> Any:
        return torch.from_numpy(scores).to(self.device, torch.float32)
