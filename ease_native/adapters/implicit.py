"""EASE as a model of implicit 0.7."""

import os
import shutil
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO, Any, NoReturn, Self

import numpy as np
import scipy.sparse as sp
from implicit.recommender_base import RecommenderBase
from implicit.utils import check_csr

import ease_native
from ease_native.adapters._shared import with_threads
from ease_native.typing import Array, FilePath

File = FilePath | IO[bytes]
Numbers = Sequence[int] | Array

# implicit's score for padding, and for an item that is returned although it was filtered.
LOWEST = np.finfo(np.float32).min


class EASE(RecommenderBase):
    """The EASE recommender, with the methods of implicit's models.

    Parameters
    ----------
    regularization : float
        The ridge penalty λ, which must be above 0.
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
        user_items: sp.csr_matrix,
        show_progress: bool = True,
        callback: Callable[[int, float, None], object] | None = None,
    ) -> None:
        """Fit the model.

        Parameters
        ----------
        user_items : scipy.sparse.csr_matrix
            The interactions, with a row for each user and a column for each item.
        show_progress : bool
            Has no effect. A fit that takes over a second shows a bar on a terminal.
        callback : callable, optional
            Called once at the end, as after an epoch of ALS, with 0, the seconds taken and None.

        Raises
        ------
        ValueError
            If the regularization is not above 0, or a value in the data is not finite.
        MemoryError
            If the fit would need more memory than there is.
        """
        start = time.perf_counter()
        model = ease_native.EASE(self.regularization, n_threads=self.num_threads or None)
        self.native = model.fit(check_csr(user_items))
        if callback is not None:
            callback(0, time.perf_counter() - start, None)

    def recommend(
        self,
        userid: int | Numbers,
        user_items: sp.csr_matrix | None,
        N: int = 10,
        filter_already_liked_items: bool = True,
        filter_items: Numbers | None = None,
        recalculate_user: bool = False,
        items: Numbers | None = None,
    ) -> tuple[Array, Array]:
        """Recommend items to one user or to a batch of users.

        Parameters
        ----------
        userid : int or array of int
            The user or users.
        user_items : scipy.sparse.csr_matrix or None
            The histories to score, with a row for each user in `userid`. With None and
            `filter_already_liked_items=False`, the users' training rows are scored.
        N : int
            How many items to return for each user.
        filter_already_liked_items : bool
            Whether to leave out the items in the user's history.
        filter_items : array of int, optional
            Items to leave out for every user.
        recalculate_user : bool
            Does not change the scores, because they always come from `user_items` if it is given.
        items : array of int, optional
            The only items to rank. Those that the user already likes come last.

        Returns
        -------
        ids, scores : ndarray
            The best comes first. For one id, the arrays have up to N entries. For a batch, they
            have a row for each id, padded with the id -1 and the lowest float32.

        Raises
        ------
        NotFittedError
            If the model is not fitted.
        ValueError
            If `user_items` is not a CSR matrix with a row for each user, if N is below 1, or if
            both `items` and `filter_items` are given.
        IndexError
            If `items` holds an unknown item.
        """
        model, users = self._model(), np.atleast_1d(userid)
        if user_items is None and not (filter_already_liked_items or recalculate_user):
            who: dict[str, Any] = {"users": users}
        elif user_items is None or not sp.issparse(user_items) or user_items.format != "csr":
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
        itemid: int | Numbers,
        N: int = 10,
        recalculate_item: bool = False,
        item_users: sp.csr_matrix | None = None,
        filter_items: Numbers | None = None,
        items: Numbers | None = None,
    ) -> tuple[Array, Array]:
        """Find the items to which an item gives the most weight.

        The item itself comes first, as implicit's callers expect. Its score is 1, or the next
        score if that is higher.

        Parameters
        ----------
        itemid : int or array of int
            The item or items.
        N : int
            How many items to return for each.
        recalculate_item : bool
            Must be false, because a new item would change every weight.
        item_users : scipy.sparse.csr_matrix, optional
            Accepted for compatibility, and not used.
        filter_items : array of int, optional
            Items to leave out.
        items : array of int, optional
            The only items to rank.

        Returns
        -------
        ids, scores : ndarray
            The best comes first. For one id, the arrays have up to N entries. For a batch, they
            have a row for each id, padded with the id -1 and the lowest float32.

        Raises
        ------
        NotFittedError
            If the model is not fitted.
        NotImplementedError
            If `recalculate_item` is true.
        ValueError
            If `itemid` is unknown, N is below 1, or both `items` and `filter_items` are given.
        IndexError
            If `items` holds an unknown item.
        """
        if recalculate_item:
            raise NotImplementedError("a new item changes every weight of EASE; fit again")
        model, asked = self._model(), np.atleast_1d(itemid)
        items, N = _selection(model, items, filter_items, N)
        top = model.similar_items(asked, max(N, 1), allow=items, deny=filter_items)
        ids, scores = _arrays(top, N)
        denied = [] if filter_items is None else list(filter_items)
        kept = ~np.isin(asked, denied) if items is None else np.isin(asked, items)
        ids[kept] = np.column_stack([asked, ids])[kept, :N]
        scores[kept] = np.column_stack([scores.max(axis=1, initial=1), scores])[kept, :N]
        return _for_caller(itemid, ids, scores)

    def similar_users(
        self, userid: object, N: int = 10, filter_users: object = None, users: object = None
    ) -> NoReturn:
        """Raise NotImplementedError, because EASE has no measure of how alike two users are."""
        raise NotImplementedError("EASE relates items, not users; use similar_items")

    def save(self, fileobj_or_path: File) -> None:
        """Save the model. If it is fitted, `ease_native.EASE.load` can open the file too.

        Parameters
        ----------
        fileobj_or_path : path or binary file
            Where to write. ".npz" is added to a path that lacks it.

        Raises
        ------
        OSError
            If the file cannot be written.
        """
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
        """Load a model that `save` wrote.

        Parameters
        ----------
        fileobj_or_path : path or binary file
            Where to read. ".npz" is added to a path that lacks it.

        Returns
        -------
        EASE
            The model, with its parameters.

        Raises
        ------
        OSError
            If the file cannot be read.
        ValueError
            If the file is not a saved model.
        """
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
    """Check the arguments, and return the distinct `items` and N, cut to the number of those."""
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


def _for_caller(asked: int | Numbers, ids: Array, scores: Array) -> tuple[Array, Array]:
    """Drop the padding for one id. A batch keeps it, as implicit's evaluation reads N columns."""
    return (ids, scores) if np.ndim(asked) else (ids[ids >= 0], scores[ids >= 0])


def _with_suffix(file: File) -> str | IO[bytes]:
    if isinstance(file, str | os.PathLike):
        return os.fspath(file).removesuffix(".npz") + ".npz"
    return file
