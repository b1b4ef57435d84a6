"""A cap on the items of each group, laid out for the kernels in `src/caps.pxi`."""

from typing import NamedTuple, Self

import numpy as np

from ease_native._data._tie_order import TieOrder
from ease_native._weights import _base
from ease_native.typing import Array

# A large group is compared with its own bar, a whole panel at a time. It has at least so many
# items, and at most so many groups count as large.
MIN_LARGE_SIZE = 64
MAX_LARGE_GROUPS = 32


class Cap(NamedTuple):
    """The groups that can exceed the limit, numbered from the largest on."""

    groups: Array  # of each item, or -1 if nothing caps it
    n_groups: int
    limit: int
    members: Array  # for each large group, a bit per item
    longest: int  # The most items that a list can have under this cap.

    @classmethod
    def of(cls, groups: Array, limit: int, k: int, order: TieOrder) -> Self | None:
        """The cap on lists of k of the items in `order`, or None if no such list can break it."""
        sizes = np.bincount(groups[order.items] + 1, minlength=groups.max() + 2)[1:]
        capped = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes > limit)]
        if limit >= k or not len(capped):
            return None
        numbers = np.full(len(sizes) + 1, -1, np.int32)
        numbers[capped] = np.arange(len(capped))
        groups, sizes = numbers[groups], sizes[capped]

        # A group is large if it would often fill up in a list drawn from it and the smaller ones.
        n_from_here_on = len(order.items) - (np.cumsum(sizes) - sizes)
        is_large = (sizes >= MIN_LARGE_SIZE) & (4 * (k / limit) * sizes >= n_from_here_on)
        n_large = min(int(np.cumprod(is_large).sum()), MAX_LARGE_GROUPS)
        bits = np.packbits(groups == np.arange(n_large)[:, None], axis=1, bitorder="little")
        members = np.zeros((n_large, bits.shape[1] + 8), np.uint8)  # It is read 8 bytes at a time.
        members[:, :-8] = bits
        longest = len(order.items) - int((sizes - limit).sum())
        return cls(groups, len(capped), limit, members, longest)

    def runs(self, order: TieOrder, k: int) -> tuple[Array, Array]:
        """The places in `order` as one run for each large group, and where each run ends.

        Before those runs comes one with all other places. It also has the first 3k places, which
        often fill a list on their own.
        """
        groups = self.groups[order.items]
        run_of = np.where(groups < len(self.members), groups + 1, 0).astype(np.int8)
        run_of[: 3 * k] = 0
        lengths = np.bincount(run_of, minlength=len(self.members) + 1)
        return np.argsort(run_of, kind="stable"), lengths.cumsum()


def scoring_order(order: TieOrder, runs: Array) -> Array:
    """The items with those of each large group together, so that whole panels share its bar.

    The most popular stay in front, as they raise every bar early.
    """
    return np.concatenate([order.items[: _base.HEAD], order.items[runs[runs >= _base.HEAD]]])
