"""A replacement for `rectools.models.EASEModel` of RecTools 0.19."""

import numpy as np
from rectools import models
from rectools.dataset import Dataset
from rectools.models.ease import EASEModelConfig

from ease_native import EASE
from ease_native.adapters._shared import dense_weights, one_per_row, with_threads
from ease_native.typing import Array, SparseMatrix

__all__ = ["EASEModel", "EASEModelConfig"]

# The targets, their recommended items and the scores, with one entry for each recommendation.
Triplet = tuple[Array, Array, Array]


class EASEModel(models.EASEModel):
    """A faster EASE model for RecTools, with the same parameters and methods as the original.

    A history x gets the paper's scores, x B. RecTools 0.19 uses the transpose of B, so users get
    different recommendations from this model than from the original. It always ranks on the CPU.

    Examples
    --------
    >>> EASEModel(regularization=100).get_config(simple_types=True)["cls"]
    'ease_native.adapters.rectools.EASEModel'
    """

    native: EASE

    @property
    def weight(self) -> Array:
        """The weights B, as a read-only copy that is built on first use."""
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
        # `similar_items` would drop the item itself, which RecTools decides by `filter_itself`.
        if (unknown := target_ids[target_ids >= len(self.native.items_)]).size:
            item = dataset.item_id_map.convert_to_external(unknown)[0]
            raise IndexError(f"the item {item} was not in the dataset given to fit; fit again")
        histories = one_per_row(target_ids, len(self.native.items_))
        return self._rank(target_ids, histories, k, sorted_item_ids_to_recommend, False)

    def _rank(
        self,
        targets: Array,
        histories: SparseMatrix,
        k: int,
        allow: Array | None,
        exclude_seen: bool,
        exclude: SparseMatrix | None = None,
    ) -> Triplet:
        top = with_threads(self.native, self.recommend_n_threads).recommend(
            histories=histories,
            k=min(k, len(self.native.items_)),
            exclude_seen=exclude_seen,
            allow=allow,
            exclude=exclude,
        )
        return np.repeat(targets, top.valid.sum(1)), top.items[top.valid], top.scores[top.valid]
