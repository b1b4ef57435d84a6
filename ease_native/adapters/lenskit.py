"""A stand-in for `lenskit.knn.ease.EASEScorer` of LensKit 2026.4."""

import numpy as np
from lenskit.data import Dataset, ItemList, RecQuery
from lenskit.knn import ease
from lenskit.knn.ease import EASEConfig
from lenskit.parallel import ensure_parallel_init
from lenskit.training import TrainingOptions

from ease_native import EASE
from ease_native.adapters._shared import Array, dense_weights

__all__ = ["EASEConfig", "EASEScorer"]


class EASEScorer(ease.EASEScorer):
    """LensKit's EASE scorer, with its configuration. Every user and item pair counts as 1.

    Examples
    --------
    >>> EASEScorer(regularization=500).dump_config()
    {'regularization': 500.0}
    """

    native: EASE | None = None

    @property
    def weights(self) -> Array:
        """B, as a read-only copy that is built on first use."""
        return dense_weights(self.native)

    def is_trained(self) -> bool:
        return self.native is not None

    def train(self, data: Dataset, options: TrainingOptions | None = None) -> None:
        ensure_parallel_init()  # applies LensKit's limits on threads
        interactions = data.interactions()
        groups = [entity for entity in interactions.entities if entity != "item"]
        if len(groups) != 1:
            raise NotImplementedError(f"EASE needs items and one other entity, not {groups}")
        matrix = interactions.matrix(row_entity=groups[0], col_entity="item").scipy()
        self.native = EASE(self.config.regularization).fit(matrix)
        self.items = data.items

    def __call__(self, query: RecQuery, items: ItemList) -> ItemList:
        """Score `items`. Without a known item in the query, all get NaN, for a fallback to fill."""
        asked = ItemList() if query.query_items is None else query.query_items
        history = self._numbers(asked)
        if self.native is None or not (history >= 0).any():
            return ItemList(items, scores=np.nan)
        numbers, earlier = self._numbers(items), items.scores()
        scores = self.native.predict([history.tolist()])[0].take(numbers)
        return ItemList(
            items, scores=np.where(numbers >= 0, scores, np.nan if earlier is None else earlier)
        )

    def _numbers(self, items: ItemList) -> Array:
        return np.asarray(items.numbers(vocabulary=self.items, missing="negative"))
