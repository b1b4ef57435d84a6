"""A stand-in for `rectools.models.EASEModel` of RecTools 0.19."""

from typing import Any

import numpy as np
from rectools import models
from rectools.dataset import Dataset
from rectools.models.ease import EASEModelConfig

from ease_native import EASE
from ease_native.adapters._shared import Array, dense_weights, one_per_row, with_threads

__all__ = ["EASEModel", "EASEModelConfig"]

Triplet = tuple[Array, Array, Array]


class EASEModel(models.EASEModel):
    """RecTools' EASE model, with its parameters. It always ranks on the CPU.

    Users get the paper's scores x B. RecTools 0.19 gives them x B', so their results differ.

    Examples
    --------
    >>> EASEModel(regularization=100).get_config(simple_types=True)["cls"]
    'ease_native.adapters.rectools.EASEModel'
    """

    native: EASE

    @property
    def weight(self) -> Array:
        """B, as a read-only copy that is built on first use."""
        return dense_weights(getattr(self, "native", None))

    def _fit(self, dataset: Dataset) -> None:
        self.native = EASE(self.regularization).fit(dataset.get_user_item_matrix())

    def _recommend_u2i(
        self,
        user_ids: Array,
        dataset: Dataset,
        k: int,
        filter_viewed: bool,
        sorted_item_ids_to_recommend: Array | None,
    ) -> Triplet:
        histories = dataset.get_user_item_matrix()[user_ids]
        viewed = None
        if filter_viewed and not histories.data.all():  # a weight of 0 is still a view
            viewed = dataset.get_user_item_matrix(include_weights=False)[user_ids]
        return self._rank(
            user_ids, histories, k, sorted_item_ids_to_recommend, filter_viewed, viewed
        )

    def _recommend_i2i(
        self,
        target_ids: Array,
        dataset: Dataset,
        k: int,
        sorted_item_ids_to_recommend: Array | None,
    ) -> Triplet:
        # Not `similar_items`: the item itself stays in, and RecTools applies `filter_itself`.
        if (unknown := target_ids[target_ids >= len(self.native.items_)]).size:
            item = dataset.item_id_map.convert_to_external(unknown)[0]
            raise IndexError(f"the item {item} was not in the dataset given to fit; fit again")
        histories = one_per_row(target_ids, len(self.native.items_))
        return self._rank(target_ids, histories, k, sorted_item_ids_to_recommend, False)

    def _rank(
        self,
        targets: Array,
        histories: Any,
        k: int,
        allow: Array | None,
        exclude_seen: bool,
        exclude: Any = None,
    ) -> Triplet:
        top = with_threads(self.native, self.recommend_n_threads).recommend(
            histories=histories,
            k=min(k, len(self.native.items_)),
            exclude_seen=exclude_seen,
            allow=allow,
            exclude=exclude,
        )
        valid = top.valid
        return np.repeat(targets, valid.sum(axis=1)), top.items[valid], top.scores[valid]
