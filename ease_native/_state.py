"""Everything that a fit learns."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

from ease_native._data._dataset import Dataset
from ease_native._runtime._lazy import lazy
from ease_native._storage import _format
from ease_native._storage._atomic import Origin
from ease_native._storage._metadata import Metadata
from ease_native._weights._base import Weights
from ease_native.typing import Array


@dataclass(frozen=True, kw_only=True)
class State(Dataset):
    """The data, the weights and the metadata of a fitted model.

    A state never changes. A model replaces it in one step, so no thread sees half of a fit.
    """

    parameters: dict[str, Any]  # The values that it was fitted with.
    weights: Weights
    metadata: Metadata = field(default_factory=dict)
    kind: str = "EASE"  # The public name of the model.
    origin: Origin | None = None  # The file that it was loaded from. It is not saved or pickled.

    @classmethod
    def of(
        cls,
        data: Dataset,
        parameters: dict[str, Any],
        weights: Weights,
        metadata: Metadata,
        kind: str = "EASE",
    ) -> Self:
        parts = {part.name: getattr(data, part.name) for part in fields(Dataset)}
        return cls(**parts, parameters=parameters, weights=weights, metadata=metadata, kind=kind)

    @lazy
    def excludes_seen(self) -> bool:
        """Whether `recommend` leaves out a history's own items unless it is told otherwise."""
        return bool(self.metadata.get("serving", {}).get("exclude_seen", True))

    def __reduce__(self) -> tuple[Any, ...]:
        return State.from_arrays, (self.to_arrays(),)

    def without_users(self, n_threads: int) -> Self:
        """The same weights and items, with nothing that tells of any user."""
        weights = self.weights.without_histories(n_threads)
        return replace(self, weights=weights, users=None, histories=None, events=None, tags=None)

    def to_arrays(self) -> dict[str, Array]:
        return _format.to_arrays(self, self.parameters, self.weights, self.metadata, self.kind)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        """The inverse of `to_arrays`. Stored pickles call it by name, so it must stay here."""
        return cls.of(*_format.from_arrays(arrays))
