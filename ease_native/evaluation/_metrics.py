"""Ranking metrics, each as one number per user whose mean is the metric."""

from typing import Any, NamedTuple, Self

import numpy as np

from ease_native import _toolkit
from ease_native._toolkit import Rows
from ease_native.typing import Array

NAMES = ("recall", "capped_recall", "precision", "ndcg", "hit_rate", "mrr", "coverage")


def parse(metric: Any) -> tuple[str, int]:
    name, _, k = str(metric).lower().partition("@")
    if name not in NAMES or not k.isdecimal() or not int(k):
        raise ValueError(
            f"metric must be like 'ndcg@20', with one of {', '.join(NAMES)}, not {metric!r}"
        )
    return name, int(k)


class Hits(NamedTuple):
    """A ranking that has been compared with the test set."""

    ranked: Array  # positions among the items, or -1
    users: Array  # of the hits, rising
    ranks: Array  # of the hits, from 0, rising for each user
    n_relevant: Array
    catalogue: Array  # a mask of the items that coverage counts
    promised: Array | None = None  # a mask of the entries of `ranked` that have a reserved place

    @classmethod
    def of(cls, ranked: Array, relevant: Rows, catalogue: Array) -> Self:
        depth, hits = ranked.shape[1], []
        for part in _toolkit.spans(len(ranked), 2**20 / depth):
            users = np.repeat(np.arange(part.start, part.stop, dtype=np.int32), depth)
            found = relevant.find(users, ranked[part].ravel())
            hits.append(np.flatnonzero(found >= 0) + part.start * depth)
        users, ranks = np.divmod(np.concatenate(hits), depth)
        return cls(ranked, users, ranks, np.diff(relevant.indptr), catalogue)

    def of_users(self, chosen: Array) -> Self:
        """The hits of the users at which the mask `chosen` is true."""
        kept = chosen[self.users]
        return self._replace(
            ranked=self.ranked[chosen],
            users=(np.cumsum(chosen) - 1)[self.users[kept]],
            ranks=self.ranks[kept],
            n_relevant=self.n_relevant[chosen],
            promised=None if self.promised is None else self.promised[chosen],
        )

    def _of_shorter_lists(self, k: int, promised: Array) -> Self:
        """With reserved places, a list of k is more than the start of a longer one."""
        n_users, depth = self.ranked.shape
        users, ranks = np.divmod(np.arange(n_users * depth), depth)
        promised = promised & (promised.cumsum(axis=1) <= k)
        shown, ranks = _toolkit.shortened(users, ranks, promised.ravel(), k)
        hits = self.users * depth + self.ranks
        hits = hits[shown[hits]]
        ranked = self.ranked.ravel()[shown].reshape(n_users, k)
        return self._replace(ranked=ranked, users=users[hits], ranks=ranks[hits], promised=None)

    def per_user(self, name: str, k: int) -> Array:
        if self.promised is not None and k < self.ranked.shape[1]:
            return self._of_shorter_lists(k, self.promised).per_user(name, k)
        if name == "coverage":
            return self._coverage(k)
        within, n = self.ranks < k, len(self.ranked)
        users, ranks = self.users[within], self.ranks[within]
        capped = np.minimum(self.n_relevant, min(k, 2**31))
        if name == "ndcg":
            ideal = np.cumsum(1 / np.log2(np.arange(capped.max()) + 2))[capped - 1]
            return np.asarray(np.bincount(users, 1 / np.log2(ranks + 2), n) / ideal)
        if name == "mrr":
            first = np.diff(users, prepend=-1) > 0
            return np.bincount(users[first], 1 / (ranks[first] + 1), n).astype(np.float64)
        hits = np.bincount(users, minlength=n)
        divisors: dict[str, Any] = {
            "recall": self.n_relevant,
            "capped_recall": capped,
            "precision": k,
            "hit_rate": np.maximum(hits, 1),
        }
        return np.asarray(hits / divisors[name])

    def _coverage(self, k: int) -> Array:
        """The jackknife's values: leaving a user out loses the items that only they were given."""
        top, n, size = self.ranked[:, :k], len(self.ranked), np.count_nonzero(self.catalogue)
        counts = (
            np.bincount(top.ravel() + 1, minlength=len(self.catalogue) + 1)[1:] * self.catalogue
        )
        own = np.append(counts == 1, False)[top].sum(axis=1)
        return np.asarray((np.count_nonzero(counts) + (n - 1) * (own - own.mean())) / size)
