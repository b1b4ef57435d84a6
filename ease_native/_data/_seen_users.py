"""Remembers which users an accumulator has summed, in 8 bytes each."""

from dataclasses import dataclass, field
from hashlib import blake2b
from typing import Self

import numpy as np

from ease_native._data._ids import Labels
from ease_native.typing import Array, Id

# A hash cannot be turned back into an id, so the ids of this many of the smallest hashes are kept.
# Two accumulators that share many users then both have the name of one.
N_NAMES = 4096


@dataclass(frozen=True)
class SeenUsers:
    """A set of 64-bit keys: an integer id itself, or a hash that is the same in every process.

    The keys are in sorted runs, each over twice as long as the next. So a batch is looked up in a
    few runs, and a key is copied only a few times, however many batches there are.
    """

    runs: tuple[Array, ...] = ()
    names: dict[int, Id] = field(default_factory=dict)  # the ids of some keys
    hashed: bool = False

    @classmethod
    def of(cls, users: Labels) -> tuple[Self, Array]:
        """The set of these users, and the key of each."""
        if users.kind is int:
            keys = users.ids.view(np.int64)
        else:  # a UUID is hashed as its text, which is the same id
            texts = (str(user).encode(errors="surrogatepass") for user in users.ids)
            hashes = b"".join([blake2b(text, digest_size=8).digest() for text in texts])
            keys = np.frombuffer(hashes, "<i8")
        order = np.argsort(keys)
        named = order[:N_NAMES]
        names = dict(zip(keys[named].tolist(), users.ids[named].tolist(), strict=True))
        return cls((keys[order],) if len(keys) else (), names, users.kind is not int), keys

    @property
    def nbytes(self) -> int:
        return sum(run.nbytes for run in self.runs)

    def shared_with(self, other: "SeenUsers") -> Array:
        """The keys that are in both sets, sorted."""
        if self.runs and other.runs and self.hashed != other.hashed:
            first, second = (next(iter(users.names.values())) for users in (self, other))
            raise TypeError(
                f"the batches mix user ids of type {type(first).__name__} ({first!r}) and "
                f"{type(second).__name__} ({second!r}); convert them all to text"
            )
        shared = [np.empty(0, np.int64)]
        for ours in self.runs:
            for theirs in other.runs:
                short, long = sorted((ours, theirs), key=len)
                shared.append(short[long.take(long.searchsorted(short), mode="clip") == short])
        return np.sort(np.concatenate(shared))

    def name(self, key: int) -> Id | None:
        """The id that has this key, if it is known."""
        return self.names.get(key, None if self.hashed else key)

    def joined(self, other: "SeenUsers") -> "SeenUsers":
        """The union with a set that shares no key with this one."""
        if not other.runs:
            return self
        runs: list[Array] = []
        for run in sorted(self.runs + other.runs, key=len, reverse=True):
            runs.append(run)
            while len(runs) > 1 and len(runs[-2]) <= 2 * len(runs[-1]):
                runs[-2:] = [np.concatenate(runs[-2:])]
                runs[-1].sort(kind="stable")  # which merges the two sorted halves in one pass
        names = self.names | other.names if other.hashed or not self.names else self.names
        if len(names) > 2 * N_NAMES:
            names = {key: names[key] for key in sorted(names)[:N_NAMES]}
        return SeenUsers(tuple(runs), names, other.hashed)
