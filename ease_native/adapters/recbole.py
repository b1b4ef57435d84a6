"""A replacement for `EASE` of RecBole 1.2."""

import sys
from typing import Any

import numpy as np
import torch
from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from recbole.model.abstract_recommender import GeneralRecommender
from recbole.model.general_recommender import ease

from ease_native import EASE
from ease_native.adapters._shared import dense_weights, one_per_row, scores_of
from ease_native.typing import Array

# RecBole finds a model's defaults by its name, so it has none for this one.
DEFAULT_REG_WEIGHT = 250.0

# It finds the class by that name too, and only in its own packages.
sys.modules["recbole.model.general_recommender.nativeease"] = sys.modules[__name__]


class NativeEASE(ease.EASE):
    """A faster EASE model for RecBole. Like the original, it is fitted when it is constructed.

    It has a different name because RecBole would run its own model for any class called EASE.

    Parameters
    ----------
    config : recbole.config.Config
        The configuration. Its `reg_weight` is the regularization, which is 250 by default.
    dataset : recbole.data.dataset.Dataset
        The training data.

    Raises
    ------
    ValueError
        If `reg_weight` is not above 0, or a value in the data is not finite.
    MemoryError
        If the fit would need more memory than there is.

    Examples
    --------
    >>> from recbole.utils import get_model
    >>> get_model("NativeEASE") is NativeEASE
    True
    """

    def __init__(self, config: Config, dataset: Dataset) -> None:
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
        """The weights B, as a read-only copy that is built on first use."""
        return dense_weights(self.native)

    def load_other_parameter(self, para: dict[str, Any] | None) -> None:
        """Restore a checkpoint. The model is fitted again if the data or `reg_weight` differ.

        Parameters
        ----------
        para : dict or None
            The checkpoint's entry "other_parameter". None changes nothing.

        Raises
        ------
        ValueError
            If the checkpoint was saved by another kind of model.
        """
        if para is None:
            return
        if "reg_weight" not in para:
            raise ValueError("this checkpoint is not from NativeEASE; train the model again")
        saved, own = para["interaction_matrix"], self.interaction_matrix
        if para["reg_weight"] != self.reg_weight or saved.shape != own.shape or (saved != own).nnz:
            self._fit(saved, para["reg_weight"])

    def predict(self, interaction: Interaction) -> torch.Tensor:
        """Score pairs of a user and an item.

        Parameters
        ----------
        interaction : recbole.data.interaction.Interaction
            A batch with the fields of the user and the item.

        Returns
        -------
        torch.Tensor
            One score for each pair.
        """
        users, items = (interaction[field].cpu().numpy() for field in (self.USER_ID, self.ITEM_ID))
        wanted = one_per_row(items, len(self.native.items_))
        top = self.native.recommend(users, k=1, candidates=wanted, exclude_seen=False)
        return self._tensor(top.scores[:, 0])

    def full_sort_predict(self, interaction: Interaction) -> torch.Tensor:
        """Score every item for some users.

        Parameters
        ----------
        interaction : recbole.data.interaction.Interaction
            A batch with the field of the user.

        Returns
        -------
        torch.Tensor
            The scores in one row, with all the items of one user after those of another.
        """
        users, matrix = interaction[self.USER_ID].cpu().numpy(), self.interaction_matrix
        if len(users) == 1:  # RecBole's default batches are this small from 2,048 items on.
            return self._tensor(scores_of(self.native, matrix, users[0]))
        return self._tensor(self.native.predict(matrix[users]).reshape(1, -1))

    def _tensor(self, scores: Array) -> torch.Tensor:
        return torch.from_numpy(scores).to(self.device, torch.float32)
