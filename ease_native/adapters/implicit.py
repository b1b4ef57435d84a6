"""EASE as a model of implicit 0.7."""

import os
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any, Self

import numpy as np
import scipy.sparse as sp
from implicit.recommender_base import RecommenderBase
from implicit.utils import check_csr

import ease_native
from ease_native.adapters._shared import Array, with_threads

File = str | os.PathLike[str] | IO[bytes]

# implicit's score for padding, and for an item that is returned although it was filtered.
LOWEST = np.finfo(np.float32).min


class EASE(RecommenderBase):
    """EASE behind the interface of implicit's models.

    Parameters
    ----------
    regularization : float
        λ, above 0.
    num_threads : int
        The most threads to use, or 0 for every usable core.

    Examples
    --------
    >>> user_items = sp.csr_matrix([[1, 1, 0], [1, 0, 1], [1, 1, 1], [1, 0, 0]])
    >>> model = EASE(regularization=1)
    >>> model.fit(user_items)
    >>> model.recommend(0, user_items[0])[0].tolist()
    [2]
    """

    def __init__(self, regularization: float = 500.0, num_threads: int = 0) -> None:
        self.regularization = regularization
        self.num_threads = num_threads
        self.native: ease_native.EASE | None = None

    def fit(
        self,
        user_items: Any,
        show_progress: bool = True,
        callback: Callable[[int, float, None], object] | None = None,
    ) -> None:
        """Learn from a users x items matrix. `callback` is called as after one epoch of ALS."""
        start = time.perf_counter()
        model = ease_native.EASE(self.regularization, n_threads=self.num_threads or None)
        self.native = model.fit(check_csr(user_items))
        if callback is not None:
            callback(0, time.perf_counter() - start, None)

    def recommend(
        self,
        userid: Any,
        user_items: Any,
        N: int = 10,
        filter_already_liked_items: bool = True,
        filter_items: Any = None,
        recalculate_user: bool = False,
        items: Any = None,
    ) -> tuple[Array, Array]:
        """The ids and scores of the N best items, for one user or a batch.

        As in implicit's other item-item models, the rows of `user_items` are what is scored, so
        `recalculate_user` changes nothing. If it is None, the training rows are scored.
        """
        model, users = self._model(), np.atleast_1d(userid)
        if user_items is None and not (filter_already_liked_items or recalculate_user):
            who: dict[str, Any] = {"users": users}
        elif not sp.issparse(user_items) or user_items.format != "csr":
            raise ValueError(f"user_items must be a CSR matrix, not {type(user_items).__name__}")
        elif user_items.shape[0] != len(users):
            raise ValueError(
                f"user_items needs one row per user id, {len(users):,}, but has shape "
                f"{user_items.shape}; pass user_items[userid]"
            )
        else:
            who = {"histories": user_items}
        items, N = _selection(model, items, filter_items, N)
        top = model.recommend(
            **who,
            k=max(N, 1),
            exclude_seen=filter_already_liked_items,
            allow=items,
            deny=filter_items,
        )
        ids, scores = _arrays(top, N)
        if items is not None:  # implicit returns all of them, with those already liked last
            for row in np.flatnonzero((ids < 0).any(axis=1)):
                free = ids[row] < 0
                ids[row, free] = np.setdiff1d(items, ids[row])[: free.sum()]
        return _for_caller(userid, ids, scores)

    def similar_items(
        self,
        itemid: Any,
        N: int = 10,
        recalculate_item: bool = False,
        item_users: Any = None,
        filter_items: Any = None,
        items: Any = None,
    ) -> tuple[Array, Array]:
        """The item itself, as implicit's callers expect, then those to which it gives most weight.

        Its own score is 1, or the next score where that is higher.
        """
        if recalculate_item:
            raise NotImplementedError("a new item changes every weight of EASE; fit again")
        model, asked = self._model(), np.atleast_1d(itemid)
        items, N = _selection(model, items, filter_items, N)
        top = model.similar_items(asked, max(N, 1), allow=items, deny=filter_items)
        ids, scores = _arrays(top, N)
        if items is None:
            kept = np.isin(asked, [] if filter_items is None else list(filter_items), invert=True)
        else:
            kept = np.isin(asked, items)
        ids[kept] = np.column_stack([asked, ids])[kept, :N]
        scores[kept] = np.column_stack([scores.max(axis=1, initial=1), scores])[kept, :N]
        return _for_caller(itemid, ids, scores)

    def similar_users(
        self, userid: Any, N: int = 10, filter_users: Any = None, users: Any = None
    ) -> tuple[Array, Array]:
        raise NotImplementedError("EASE relates items, not users; use similar_items")

    def save(self, fileobj_or_path: File) -> None:
        """Write an .npz file. If the model is fitted, `ease_native.EASE.load` opens it too."""
        target = _with_suffix(fileobj_or_path)
        if self.native is None:
            np.savez(target, unfitted=[self.regularization, self.num_threads])
        elif isinstance(target, str):
            self._model().save(target)
        else:
            with tempfile.TemporaryDirectory() as folder:
                self._model().save(path := Path(folder, "model.npz"))
                with path.open("rb") as file:
                    shutil.copyfileobj(file, target)

    @classmethod
    def load(cls, fileobj_or_path: File) -> Self:
        """Open what `save` wrote."""
        source = _with_suffix(fileobj_or_path)
        if not isinstance(source, str):
            with tempfile.TemporaryDirectory() as folder:
                with (path := Path(folder, "model.npz")).open("wb") as file:
                    shutil.copyfileobj(source, file)
                return cls.load(path)
        with np.load(source) as archive:
            if "unfitted" in archive:
                regularization, num_threads = archive["unfitted"].tolist()
                return cls(regularization, int(num_threads))
        native = ease_native.EASE.load(source)
        model = cls(native.regularization, native.n_threads or 0)
        model.native = native
        return model

    def _model(self) -> ease_native.EASE:
        if self.native is None:
            raise ease_native.NotFittedError("this model is not fitted yet; call fit or EASE.load")
        return with_threads(self.native, self.num_threads)


def _selection(model: ease_native.EASE, items: Any, filter_items: Any, N: int) -> tuple[Any, int]:
    """The distinct `items`, and N cut to their number."""
    if N < 1:
        raise ValueError(f"N must be at least 1, not {N}")
    if items is None:
        return None, N
    if filter_items is not None and len(filter_items):
        raise ValueError("pass items or filter_items, not both")
    items, n_items = np.unique(list(items)), len(model.items_)
    if len(unknown := items[(items < 0) | (items >= n_items)]):
        raise IndexError(f"items has {unknown[0]}, but the model's ids are 0 to {n_items - 1}")
    return items, min(N, len(items))


def _arrays(top: ease_native.Recommendations, N: int) -> tuple[Array, Array]:
    scores = np.where(top.valid, top.scores, LOWEST)
    return top.items[:, :N].astype(np.int32), scores[:, :N].astype(np.float32)


def _for_caller(asked: Any, ids: Array, scores: Array) -> tuple[Array, Array]:
    """A batch keeps its padding of -1, since implicit's evaluation reads N columns unchecked."""
    if np.ndim(asked):
        return ids, scores
    return ids[ids >= 0], scores[ids >= 0]


def _with_suffix(file: File) -> str | IO[bytes]:
    if isinstance(file, str | os.PathLike):
        return os.fspath(file).removesuffix(".npz") + ".npz"
    return file
