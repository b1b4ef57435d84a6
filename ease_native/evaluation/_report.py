"""The results of an evaluation: its tables of metrics, its counts and its notes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from ease_native.evaluation import _baselines, _metrics, _printing, _verdict
from ease_native.evaluation._metrics import Hits
from ease_native.evaluation._test_set import TestSet
from ease_native.evaluation._verdict import Subject
from ease_native.typing import (
    Array,
    Duration,
)

# Ranks under a test set's rules, and returns the hits with any notes on them.
Ranker: TypeAlias = Callable[[TestSet], tuple[Hits, list[str]]]

# From this share of the test pairs on, repeats get a table of their own.
COMMON_REPEATS = 0.05


class Scores(Mapping[str, float]):
    """Metrics by name, such as "recall@20". `errors` has their standard errors over the users."""

    def __init__(self) -> None:
        self._means: dict[str, float] = {}
        self.errors: dict[str, float] = {}

    def _add(self, name: str, per_user: Array) -> None:
        n = len(per_user)
        self._means[name] = float(per_user.mean())
        self.errors[name] = float(per_user.std(ddof=1) / n**0.5) if n > 1 else np.nan

    def __getitem__(self, name: str) -> float:
        if (key := str(name).lower()) not in self._means:
            raise KeyError(f"there is no {name!r}; there are {', '.join(self)}")
        return self._means[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._means)

    def __len__(self) -> int:
        return len(self._means)

    def __repr__(self) -> str:
        return repr(self._means)


class Comparison(Scores):
    """One table: a model's metrics beside its baselines', with the same test pairs and filters.

    Attributes
    ----------
    errors : dict
        Each metric's standard error.
    baselines : dict of Scores
        "popular"; with times, "recent"; and with times or allowed repeats, "buy again".
    differences : dict of Scores
        The model less each baseline, with standard errors that are paired by user.
    n_users : int
        The number of users that the metrics are means over.
    known_users, new_visitors : Comparison or None
        The same for only the users with a history, and only those without. None if there are none.
    """

    known_users: "Comparison | None" = None
    new_visitors: "Comparison | None" = None

    def __init__(
        self, hits: Hits, baselines: dict[str, Hits], ks: Sequence[int], known: Array | None = None
    ) -> None:
        super().__init__()
        self.n_users = len(hits.ranked)
        self.baselines = {name: Scores() for name in baselines}
        self.differences = {name: Scores() for name in baselines}
        for metric in _metrics.NAMES:
            for k in ks:
                self._add(key := f"{metric}@{k}", own := hits.per_user(metric, k))
                for name, theirs in baselines.items():
                    self.baselines[name]._add(key, other := theirs.per_user(metric, k))
                    self.differences[name]._add(key, own - other)

        def among(users: Array) -> Comparison | None:
            if users.all():
                same = Comparison.__new__(Comparison)
                vars(same).update(vars(self))
                return same
            if not users.any():
                return None
            theirs = {name: baseline.of_users(users) for name, baseline in baselines.items()}
            return Comparison(hits.of_users(users), theirs, ks)

        if known is not None:
            self.known_users, self.new_visitors = among(known), among(~known)

    def best_baseline(self, metric: str) -> str:
        """Name the baseline with the highest value of a metric, or the simplest of equals.

        Parameters
        ----------
        metric : str
            A metric of this table, such as "ndcg@20".

        Returns
        -------
        str
            A key of `baselines`.

        Raises
        ------
        KeyError
            If the table has no such metric.

        Examples
        --------
        >>> from ease_native.evaluation import holdout
        >>> holdout([[1] * 5] * 4, k=1).best_baseline("recall@1")
        'popular'
        """
        return max(self.baselines, key=lambda name: self.baselines[name][metric])

    def is_beyond_chance(self, metric: str) -> bool:
        """Whether the model differs from its best baseline by more than chance would explain.

        Parameters
        ----------
        metric : str
            Such as "ndcg@20".

        Returns
        -------
        bool
            The outcome of the verdict's test: a t-test at 5%, paired by user.

        Examples
        --------
        >>> from ease_native import EASE, evaluate
        >>> model = EASE(regularization=1).fit([[1, 1, 0], [1, 0, 1], [1, 1, 1], [1, 0, 0]])
        >>> evaluate(model, [[0], [2]], histories=[[1], [1]], k=1).is_beyond_chance("recall@1")
        False
        """
        return _verdict.is_beyond_chance(self, metric, n_trials=1)

    def _groups(self) -> "dict[str, Comparison]":
        """The two kinds of user, if there are both."""
        if self.known_users is None or self.new_visitors is None:
            return {}
        return {"known_users": self.known_users, "new_visitors": self.new_visitors}


class Evaluation(Comparison):
    """How a model does beside simple baselines. It prints as a report that ends in a verdict.

    It is the `Comparison` over all test users, and has these attributes too.

    Attributes
    ----------
    verdict : str
        Which ranker is best, by how much, whether that could be chance, and what to try if a
        baseline wins.
    metric : str
        The metric that the verdict goes by.
    with_repeats : Comparison or None
        The same test with seen items allowed for every ranker. It is there if they were excluded,
        and a twentieth or more of the test pairs are repeats.
    counts : dict
        The test set's users, cold_users, pairs, cold_item_pairs, cold_items and repeat_pairs. A
        cold user or item is one that the training data lacks.
    notes : list of str
        How each kind of test pair was scored, and what the baselines are.
    """

    def __init__(
        self,
        test_set: TestSet,
        rank: Ranker,
        ks: Sequence[int],
        recent: Duration | None = None,
        subject: Subject = "model",
    ) -> None:
        known = np.diff(test_set.histories.indptr) > 0
        hits, own_notes = rank(test_set)
        baselines, baseline_notes = _baselines.rank(test_set, max(ks), recent)
        super().__init__(hits, baselines, ks, known)
        self.counts = _count(test_set)
        self.with_repeats = None
        if test_set.exclude_seen and has_common_repeats(test_set):
            relaxed = test_set.with_repeats()
            baselines, baseline_notes = _baselines.rank(relaxed, max(ks), recent)
            self.with_repeats = Comparison(rank(relaxed)[0], baselines, ks, known)
        self.notes = [" ".join(baseline_notes), *_notes(self.counts, test_set, subject), *own_notes]
        self._subject = subject
        self._judge(f"ndcg@{20 if 20 in ks else min(ks)}")
        self._own_name = "rankings" if subject == "rankings" else "model"
        self._exclude_seen = test_set.exclude_seen

    def _judge(self, metric: str, n_trials: int = 1) -> None:
        """Give the verdict by this metric, on a model that was the best of so many trials."""
        self.metric = metric
        self.verdict = _verdict.verdict(self, metric, self._subject, n_trials)

    def _tables(self) -> dict[str, Comparison]:
        tables: dict[str, Comparison] = {"all": self, **self._groups()}
        if (repeats := self.with_repeats) is not None:
            tables["with_repeats"] = repeats
            tables |= {f"with_repeats/{name}": part for name, part in repeats._groups().items()}
        return tables

    def records(self) -> list[dict[str, Any]]:
        """Every figure of every table as rows, for any table library.

        Returns
        -------
        list of dicts
            Each has a metric, ranker, value, error, model_lead, lead_error, table and users. The
            table "all" comes first. In the others, the table's name also precedes the metric, as
            in "new_visitors/recall@20", so that a metric and a ranker name one row.

        Examples
        --------
        >>> from ease_native.evaluation import holdout
        >>> row = holdout([[1] * 5] * 4, k=1).records()[0]
        >>> row["metric"], row["ranker"], row["value"]
        ('recall@1', 'model', 1.0)
        """
        return [
            {
                "metric": key if table is self else f"{title}/{key}",
                "ranker": name,
                "value": scores[key],
                "error": scores.errors[key],
                "model_lead": table[key] - scores[key],
                "lead_error": table.differences[name].errors[key] if name != "model" else 0.0,
                "table": title,
                "users": table.n_users,
            }
            for title, table in self._tables().items()
            for key in table
            for name, scores in {"model": table, **table.baselines}.items()
        ]

    def __repr__(self) -> str:
        return _printing.report(self, self._own_name, self._exclude_seen)


def has_common_repeats(test_set: TestSet) -> bool:
    return bool(test_set.pairs_in(test_set.histories).mean() >= COMMON_REPEATS)


def _count(test_set: TestSet) -> dict[str, int]:
    relevant, histories = test_set.relevant, test_set.histories
    cold = relevant.indices[test_set.cold_pairs()]
    counts: dict[str, Any] = {
        "users": relevant.n_rows,
        "cold_users": np.count_nonzero(np.diff(histories.indptr) == 0),
        "pairs": len(relevant.indices),
        "cold_item_pairs": len(cold),
        "cold_items": len(np.unique(cold)),
        "repeat_pairs": np.count_nonzero(test_set.pairs_in(histories)),
    }
    return {name: int(count) for name, count in counts.items()}


def _notes(counts: dict[str, int], test_set: TestSet, subject: Subject) -> list[str]:
    """Say what the test set holds, and leave out the kinds of which it has none."""
    notes = [
        f"Users tested: {counts['users']:,}. Pairs of a user and an item to find: "
        f"{counts['pairs']:,}."
    ]
    if counts["cold_users"]:
        fallback = "get the most popular items, or with a trend the trending ones"
        served = "count like the others" if subject == "rankings" else fallback
        notes.append(f"New visitors, with no history: {counts['cold_users']:,}; they {served}.")
    if counts["cold_items"]:
        findable = subject == "rankings" or test_set.data.tags is not None
        notes.append(
            f"New items, with no training user: {counts['cold_items']:,}, in "
            f"{counts['cold_item_pairs']:,} pairs; they count "
            f"{'like the others' if findable else 'as misses unless hit by chance'}."
        )
    if counts["repeat_pairs"]:
        scored = "they count as misses where seen items are excluded"
        notes.append(
            f"Repeat purchases: {counts['repeat_pairs']:,}; "
            f"{scored if test_set.exclude_seen else 'they can be hit'}."
        )
    return notes
