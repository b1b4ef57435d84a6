"""A replacement for `lenskit.knn.ease.EASEScorer` of LensKit 2026.4."""

import numpy as np
from lenskit.data import Dataset, ItemList, RecQuery
from lenskit.knn import ease
from lenskit.knn.ease import EASEConfig
from lenskit.parallel import ensure_parallel_init
from lenskit.training import TrainingOptions

from ease_native import EASE
from ease_native.adapters._shared import dense_weights
from ease_native.typing import Array

__all__ = ["EASEConfig", "EASEScorer"]


class EASEScorer(ease.EASEScorer):
    """A faster EASE scorer for LensKit, which takes the same configuration as the original.

    Ratings are ignored, and each pair of a user and an item counts as 1.

    Examples
    --------
    >>> EASEScorer(regularization=500).dump_config()
    {'regularization': 500.0}
    """

    native: EASE | None = None

    @property
    def weights(self) -> Array:
        """The weights B, as a read-only copy that is built on first use."""
        return dense_weights(self.native)

    def is_trained(self) -> bool:
        """Return whether the scorer has been trained."""
        return self.native is not None

    def train(self, data: Dataset, options: TrainingOptions | None = None) -> None:
        """Fit the model.

        Parameters
        ----------
        data : lenskit.data.Dataset
            The data set whose default interactions are learned.
        options : lenskit.training.TrainingOptions, optional
            Accepted for compatibility, and not used.

        Raises
        ------
        NotImplementedError
            If the interactions do not link items with exactly one other kind of entity.
        ValueError
            If the regularization is not above 0.
        MemoryError
            If the fit would need more memory than there is.
        """
        ensure_parallel_init()  # applies LensKit's limits on threads
        interactions = data.interactions()
        groups = [entity for entity in interactions.entities if entity != "item"]
        if len(groups) != 1:
            raise NotImplementedError(f"EASE needs items and one other entity, not {groups}")
        matrix = interactions.matrix(row_entity=groups[0], col_entity="item").scipy()
        self.native = EASE(self.config.regularization).fit(matrix)
        self.items = data.items

    def __call__(self, query: RecQuery, items: ItemList) -> ItemList:
        """Score items for one query.

        Parameters
        ----------
        query : lenskit.data.RecQuery
            The query, whose items are the history.
        items : lenskit.data.ItemList
            The items to score.

        Returns
        -------
        lenskit.data.ItemList
            The same items with their scores. An unknown item keeps the score that it came with, or
            gets NaN. If the query has no known item, all get NaN, for a fallback scorer to fill.
        """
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
