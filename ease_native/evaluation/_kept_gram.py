"""A Gram matrix that several of a search's fits share."""

import numpy as np

from ease_native._linalg._gram import Gram, SparseGram
from ease_native._runtime import _memory
from ease_native._runtime._steps import Report
from ease_native.typing import Array


class KeptGram(SparseGram):
    """For several fits: it keeps a copy of the matrix, if that saves time and there is room."""

    _copy: Array | None = None

    @classmethod
    def of(cls, gram: Gram) -> "KeptGram":
        assert isinstance(gram, SparseGram)
        return cls(gram.rows, gram.weights)

    def fill(self, out: Array, n_threads: int, report: Report) -> None:
        if self._copy is not None and self._copy.dtype == out.dtype:
            np.copyto(out, self._copy)
            return report(self.flops)
        self._copy = None
        super().fill(out, n_threads, report)
        if self.flops > self.n_items**3 / 20 and 4 * out.nbytes < _memory.available():
            self._copy = out.copy()
