"""The sequential model's rows of `benchmarks.accuracy.next_items`.

Each user's last item is the test, and the one before it is the validation. No model is fitted on
either, and the test's history is everything before the last item.
"""

import argparse
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import linalg, sparse

from benchmarks.harness import datasets, environments, machine, runner
from ease_native import SequentialEASE, evaluate, tune
from ease_native.evaluation import Split, split_last

Lists = list[list[int]]
Rows = Iterator[tuple[str, str]]

TITLES = {"beauty": "Amazon Beauty", "sports": "Amazon Sports", "tiny": "Generated sequences"}
WINDOW = 50


class Parts(NamedTuple):
    train: Lists
    validation: Lists
    histories: Lists
    test: Lists

    @classmethod
    def of(cls, name: str) -> Self:
        histories, test, _ = split_last(datasets.load_sequences(name))
        train, validation, _ = split_last(histories)
        return cls(train, validation, histories, test)

    def score(self, model: SequentialEASE) -> str:
        result = evaluate(model, self.test, self.histories, k=10)
        return f"NDCG@10 {result['ndcg@10']:.4f}, hit rate {result['hit_rate@10']:.4f}"


def with_defaults(name: str, **parameters: Any) -> Rows:
    parts, model = Parts.of(name), SequentialEASE(**parameters)
    yield f"{TITLES[name]}, `{model!r}`", parts.score(model.fit(parts.train))


def tuned(name: str) -> Rows:
    parts = Parts.of(name)
    split = Split(parts.train, parts.validation)
    best = tune(parts.histories, model=SequentialEASE(neighbors=100), split=split, metric="ndcg@10")
    # The tuned model has seen the validation items, which the published figures' models have not.
    parameters = best.model.get_params()
    del best
    searched = ("regularization", "dropout", "decay", "floor", "reverse")
    chosen = ", ".join(f"{name}={parameters[name]:.3g}" for name in searched)
    score = parts.score(SequentialEASE(**parameters).fit(parts.train))
    yield f"{TITLES[name]}, tuned with `neighbors=100`", f"{score}, with {chosen}"


def formula(sequences: Lists, dtype: type) -> np.ndarray:
    """The default model's weights, as one would write them with SciPy."""
    defaults = SequentialEASE()
    items = np.unique(np.concatenate(sequences), return_inverse=True)[1]
    lengths = np.array([len(sequence) for sequence in sequences])
    users, n = np.repeat(np.arange(len(lengths)), lengths), items.max() + 1
    ends = np.flatnonzero(users[:-1] == users[1:])
    places = ends - (lengths.cumsum() - lengths)[users[ends]]
    rows, back = np.nonzero(places[:, None] >= np.arange(WINDOW))
    weights = np.maximum(defaults.decay**back, defaults.floor).astype(dtype)
    S = sparse.csr_array((weights, (rows, items[ends[rows] - back])), (len(ends), n))
    T = sparse.csr_array(
        (np.ones(len(ends), dtype), (np.arange(len(ends)), items[ends + 1])), S.shape
    )
    R = S.T @ T
    counts = np.bincount(np.unique(users * n + items) % n)
    A = (S.T @ S).toarray(order="F")
    A[np.diag_indices(n)] += (
        defaults.regularization + defaults.dropout / (1 - defaults.dropout) * counts
    )
    factor = linalg.cho_factor(A, overwrite_a=True, check_finite=False)
    M = (R + defaults.reverse * R.T).toarray(order="F")
    return linalg.cho_solve(factor, M, overwrite_b=True, check_finite=False)


def _time_fit(name: str, dtype: type | None) -> tuple[float, int, np.ndarray]:
    """The seconds, the peak bytes and the first rows of the weights. Without a type, it is ours."""
    train = Parts.of(name).train
    if dtype is not None:
        seconds, weights = machine.timed(lambda: formula(train, dtype))
        return seconds, machine.peak_bytes(), weights[:20].copy()
    seconds, model = machine.timed(lambda: SequentialEASE().fit(train))
    return seconds, machine.peak_bytes(), model.predict([[item] for item in model.items_[:20]])


def beside_scipy(name: str) -> Rows:
    seconds, peak, ours = machine.alone(_time_fit, name, None)
    bound = 8 * ours.shape[1] ** 2 + 400e6
    memory = f"{peak / 1e6:,.0f} MB, where 8n² bytes + 400 MB is {bound / 1e6:,.0f} MB"
    yield f"{TITLES[name]}, the fit", f"{seconds:.3g} s and {memory}"
    for dtype in (np.float32, np.float64):
        other, peak, theirs = machine.alone(_time_fit, name, dtype)
        difference = np.abs(ours - theirs).max() / np.abs(theirs).max()
        yield (
            f"The formula in SciPy, in {dtype.__name__}",
            f"{other:.3g} s, which is {other / seconds:.2f}x ours, and {peak / 1e6:,.0f} MB; its "
            f"first 20 rows differ from ours by {difference:.1g} of their largest weight",
        )


def _as_matrix(lists: Lists) -> sparse.csr_matrix:
    """A row per user, with the item plus 1 at each position."""
    indptr = np.cumsum([0, *map(len, lists)])
    positions = np.concatenate([np.arange(len(items)) for items in lists])
    return sparse.csr_matrix((np.concatenate(lists) + 1, positions, indptr))


def sasrec(name: str, arguments: argparse.Namespace) -> Rows:
    parts = Parts.of(name)
    results = runner.run(
        "sasrec",
        _as_matrix(parts.histories),
        worker="benchmarks.accuracy.sasrec_worker",
        python=environments.interpreter("sasrec", arguments.envs, arguments.python),
        options={"seconds": 60 * arguments.minutes},
    )
    label = f"{TITLES[name]}, RecTools' SASRec"
    if "failure" in results:
        yield label, f"failed: {results['failure']}"
        return
    ranks = [
        top.index(item)
        for top, (item,) in zip(results["top"], parts.test, strict=True)
        if item in top
    ]
    ndcg = np.sum(1 / np.log2(np.array(ranks) + 2)) / len(parts.test)
    ours, _ = machine.timed(lambda: SequentialEASE().fit(parts.train))
    yield (
        label,
        f"NDCG@10 {ndcg:.4f} at its best epoch, number {results['best_epoch']}; stopped after "
        f"{results['epochs']} epochs and {results['seconds']:,.0f} s, where ours took {ours:.3g} s",
    )
