"""The order of the items that settles equal scores, and so serves users without a history."""

from typing import NamedTuple, Self

import numpy as np

from ease_native import _native
from ease_native.typing import Array


class TieOrder(NamedTuple):
    """The items that may be recommended, in the order that settles equal scores."""

    items: Array
    places: Array  # Each item's position in `items`, or -1 if it is left out.
    popularity: Array | None = None  # Every item's popularity, if they are ordered by it.

    @classmethod
    def of(cls, items: Array, n_items: int, popularity: Array | None = None) -> Self:
        places = np.full(n_items, -1, np.int32)
        places[items] = np.arange(len(items))
        return cls(items.astype(np.int32), places, popularity)

    @classmethod
    def by_popularity(cls, popularity: Array) -> Self:
        return cls.of(np.argsort(-popularity, kind="stable"), len(popularity), popularity)

    def restricted(self, allow: Array | None, deny: Array | None) -> Self:
        """Keep the positions in `allow` that are not in `deny`. Both may hold -1."""
        items, places = _native.kernels.restrict_order(self.items, len(self.places), allow, deny)
        return type(self)(items, places, self.popularity)

    def boosted(self, boost: Array) -> Self:
        """The same items in order of their popularity times their boost."""
        keys = self.boosted_popularity(self.items, boost)
        return self.of(self.items[np.argsort(-keys, kind="stable")], len(self.places))

    def boosted_popularity(self, items: Array, boost: Array) -> Array:
        keys: Array = boost[items]
        if self.popularity is not None:
            popularity = self.popularity[items]
            # An item that nobody has counts for a little, so that its boost still moves it.
            keys *= np.where(popularity > 0, popularity, 1e-30)
        return keys
