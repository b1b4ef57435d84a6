"""Named arrays as a file holds them, and the checks that make them safe for the kernels."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from ease_native._data._csr import Rows
from ease_native.typing import Array

ANY_LENGTH = -1


class StoredArrays:
    """Hands out an array only if it has the expected shape and type, or raises ValueError."""

    def __init__(self, arrays: Mapping[str, Array]) -> None:
        self._arrays = arrays

    def __contains__(self, name: str) -> bool:
        return name in self._arrays

    def __getitem__(self, name: str) -> Array:
        """The array, whatever its shape and type."""
        if name not in self._arrays:
            raise ValueError(f"it has no array {name!r}")
        return np.asarray(self._arrays[name])

    def get(self, name: str, shape: tuple[int, ...], *dtypes: str) -> Array:
        """The array, which must have this shape and one of these types."""
        array = self[name]
        sides = zip(shape, array.shape, strict=False)
        fits = array.ndim == len(shape) and all(want in (ANY_LENGTH, side) for want, side in sides)
        if not fits or array.dtype not in map(np.dtype, dtypes):
            raise ValueError(f"{name} has the wrong shape {array.shape} or type {array.dtype}")
        return array

    def vector(self, name: str, *dtypes: str) -> Array:
        """A one-dimensional array of any length."""
        return self.get(name, (ANY_LENGTH,), *dtypes)

    def optional(self, name: str, length: int) -> Array | None:
        """A float64 vector, or None if it was not stored."""
        return self.get(name, (length,), "f8") if name in self else None

    def json(self, name: str) -> Any:
        """The value that `json_array` stored."""
        return json.loads(self.vector(name, "u1").tobytes())

    def rows(self, name: str, n_rows: int, n_columns: int) -> Rows:
        """The sparse matrix that `row_arrays` stored, with every index checked."""
        rows = self.pattern(name, n_rows, n_columns)
        if f"{name}_values" not in self:
            return rows
        values = self.get(f"{name}_values", rows.indices.shape, "f4", "f8")
        return rows._replace(values=values.astype(np.float64, copy=False))

    def pattern(self, name: str, n_rows: int, n_columns: int) -> Rows:
        """As `rows`, but without the values."""
        indptr = self.get(f"{name}_indptr", (n_rows + 1,), "i8")
        rows = Rows(indptr, self.vector(f"{name}_indices", "i4"), None, n_columns)
        if not rows.is_canonical():
            raise ValueError(f"{name} has indices that are out of range or out of order")
        return rows


def json_array(value: object) -> Array:
    """A value as the bytes of its JSON. NumPy's scalars become Python's."""
    text = json.dumps(value, default=lambda scalar: scalar.item())
    return np.frombuffer(text.encode(), np.uint8)


def named_arrays(prefix: str, **parts: object) -> dict[str, Array]:
    """Those of the parts that are arrays, under the names prefix_part."""
    return {f"{prefix}_{name}": p for name, p in parts.items() if isinstance(p, np.ndarray)}


def row_arrays(name: str, rows: Rows) -> dict[str, Array]:
    """The two or three arrays of a sparse matrix."""
    return named_arrays(name, indptr=rows.indptr, indices=rows.indices, values=rows.values)
