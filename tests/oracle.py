"""The textbook formula in float64, and comparisons with it."""

import numpy as np
import scipy.sparse as sp

T = np.array([[1, 1, 0], [1, 0, 1], [1, 1, 1], [1, 0, 0]])
B_OF_T = np.array([[0, 4 / 11, 4 / 11], [1 / 2, 0, 1 / 11], [1 / 2, 1 / 11, 0]])


def dense(X):
    return np.asarray(X.toarray() if sp.issparse(X) else X, np.float64)


def textbook(X, regularization):
    X = dense(X)
    P = np.linalg.inv(X.T @ X + regularization * np.eye(X.shape[1]))
    B = -P / np.diag(P)
    np.fill_diagonal(B, 0)
    return B


def family(X, regularization, tags=None, **parameters):
    """B = diag(r) (I - P diag(μ)) diag(c). `tags` is items x features."""
    X, get = dense(X), lambda name, default=0: parameters.get(name, default)
    n, k = (np.maximum((X != 0).sum(axis=axis), 1.0) for axis in (0, 1))
    G = X.T @ (k[:, None] ** -get("user_damping") * X)
    if tags is not None:
        G += get("feature_weight", 1) * dense(tags) @ dense(tags).T
    d = regularization + n * get("dropout") / (1 - get("dropout"))
    P = np.linalg.inv(G + np.diag(d))
    B = np.eye(len(d)) - P * np.maximum(d, (1 - get("max_diagonal")) / np.diag(P))
    B *= np.outer(n ** get("item_damping"), n ** -(get("item_damping") + get("popularity_penalty")))
    return np.maximum(B, 0) if get("nonnegative") else B


def interactions(n_users, n_items, seed=0, kind="binary", density=0.1):
    """A long-tailed matrix."""
    rng = np.random.default_rng(seed)
    chance = np.outer(rng.lognormal(0, 0.8, n_users), rng.lognormal(0, 1.2, n_items))
    mask = rng.random(chance.shape) < density * chance / chance.mean()
    mask[0, 0] = True
    values = {
        "binary": 1.0,
        "ratings": rng.integers(1, 6, mask.shape),
        "signed": rng.normal(size=mask.shape),
        "plays": np.minimum(np.ceil(rng.lognormal(3, 3, mask.shape)), 300_000),
    }[kind]
    return sp.csr_array(mask * values, dtype=np.float64)


def sequences(n_users, n_items, longest, seed=0):
    """Lists with repeats, in which an item tends to be followed by a slightly higher one."""
    rng = np.random.default_rng(seed)
    lengths = [longest, *rng.integers(1, longest + 1, n_users - 1)]
    walks = (rng.integers(n_items) + rng.integers(-1, 5, length).cumsum() for length in lengths)
    return [(walk % n_items).tolist() for walk in walks]


def next_item_system(lists, regularization=200, dropout=2 / 3, decay=0.7, floor=0.3, reverse=0.3):
    """S'S + diag(d) and R + reverse R', from S and T written out."""
    items = np.unique(np.concatenate(lists))
    rows = [(np.searchsorted(items, own), end) for own in lists for end in range(1, len(own))]
    S, T = np.zeros((2, len(rows), len(items)))
    for row, (own, end) in enumerate(rows):
        latest = own[:end][::-1][:50]
        np.add.at(S[row], latest, np.maximum(decay ** np.arange(len(latest)), floor))
        T[row, own[end]] = 1
    n_users = sum(np.isin(items, own) for own in lists)
    d, R = regularization + n_users * dropout / (1 - dropout), S.T @ T
    return S.T @ S + np.diag(d), R + reverse * R.T


def assert_weights(B, expected):
    """The promised tolerance. 1e-12 is the oracle's own noise, for columns that are truly 0."""
    assert B.shape == expected.shape
    error = np.abs(B - expected)
    assert error.max() <= 1e-4 * np.abs(expected).max() + 1e-12
    assert (error.max(axis=0) <= 1e-3 * np.abs(expected).max(axis=0) + 1e-12).all()
    assert not B.diagonal().any() or np.abs(expected.diagonal()).max() > 1e-13


def boosted(scores, boost):
    """For boosts above 0."""
    return np.where(scores < 0, scores / boost, scores * boost)


def assert_top(top, scores, eligible, tolerance=2e-4):
    """`top` holds the best eligible items, up to swaps between near-ties, and then padding."""
    k = top.items.shape[1]
    for u, (items, valid) in enumerate(zip(top.items, top.valid, strict=True)):
        best = np.sort(scores[u, eligible[u]])[::-1][:k]
        count = len(best)
        assert valid.tolist() == [True] * count + [False] * (k - count)
        assert (items[count:] == -1).all()
        assert (top.scores[u, count:] == -np.inf).all()
        items = items[:count]
        assert len(set(items)) == count
        assert eligible[u, items].all()
        assert (np.diff(top.scores[u, :count]) <= 0).all()
        slack = tolerance * np.abs(scores[u]).max() + 1e-7 * np.abs(scores).max() + 1e-12
        assert np.abs(scores[u, items] - best).max(initial=0) <= slack
        assert np.abs(top.scores[u, :count] - best).max(initial=0) <= slack


def assert_same(top, other):
    np.testing.assert_array_equal(top.users, other.users)
    np.testing.assert_array_equal(top.items, other.items)
    np.testing.assert_array_equal(top.scores, other.scores)
