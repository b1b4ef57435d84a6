"""An evaluation's figures, and how they print."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ease_native._rows import Array
from ease_native.evaluation import _baselines, _metrics
from ease_native.evaluation._exam import Exam
from ease_native.evaluation._metrics import Marks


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


class Evaluation(Scores):
    """A model's metrics beside its baselines'. It prints as a table.

    Attributes
    ----------
    errors : dict
        Each metric's standard error.
    baselines : dict of Scores
        "popular"; and with times, "recent" and "buy again".
    differences : dict of Scores
        The model less each baseline, with standard errors that are paired by user.
    counts : dict
        users, cold_users, pairs, cold_item_pairs, cold_items and repeat_pairs of the test set.
    notes : list of str
        How those were scored.
    """

    def __init__(
        self, exam: Exam, marks: Marks, ks: Sequence[int], recent: Any = None, is_ours: bool = True
    ) -> None:
        super().__init__()
        baselines, about = _baselines.rank(exam, max(ks), recent)
        self.baselines = {name: Scores() for name in baselines}
        self.differences = {name: Scores() for name in baselines}
        for metric in _metrics.NAMES:
            for k in ks:
                self._add(key := f"{metric}@{k}", own := marks.per_user(metric, k))
                for name, theirs in baselines.items():
                    self.baselines[name]._add(key, other := theirs.per_user(metric, k))
                    self.differences[name]._add(key, own - other)
        self.counts = _count(exam)
        self.notes = _notes(self.counts, exam, is_ours) + about

    def records(self) -> list[dict[str, Any]]:
        """A dict per metric and ranker, for any table library."""
        rankers = {"model": self, **self.baselines}
        return [
            {
                "metric": key,
                "ranker": name,
                "value": scores[key],
                "error": scores.errors[key],
                "model_lead": self[key] - scores[key],
                "lead_error": self.differences[name].errors[key] if name != "model" else 0.0,
            }
            for key in self
            for name, scores in rankers.items()
        ]

    def __repr__(self) -> str:
        def cell(scores: Scores, key: str, sign: str = "") -> str:
            return f"{scores[key]:{sign}.4f} ±{scores.errors[key]:.4f}".replace("0.", ".")

        columns = [["", *self], ["model", *(cell(self, key) for key in self)]]
        for name, scores in self.baselines.items():
            columns.append([name, *(cell(scores, key).split()[0] for key in self)])
            columns.append(["model's lead", *(cell(self.differences[name], k, "+") for k in self)])
        widths = [max(map(len, column)) for column in columns]
        lines = [
            "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])])
            for row in zip(*columns, strict=True)
        ]
        notes = (textwrap.fill(note, 100, subsequent_indent="  ") for note in self.notes)
        return "\n".join([*lines, "", *notes])


def _count(exam: Exam) -> dict[str, int]:
    relevant, histories = exam.relevant, exam.histories
    known = np.zeros(len(exam.items), bool)
    known[exam.places[:-1]] = exam.data.popularity > 0
    cold = relevant.indices[~known[relevant.indices]]
    repeats = relevant.find(histories.entry_rows(), exam.places[histories.indices]) >= 0
    counts: dict[str, Any] = {
        "users": relevant.n_rows,
        "cold_users": np.count_nonzero(np.diff(histories.indptr) == 0),
        "pairs": len(relevant.indices),
        "cold_item_pairs": len(cold),
        "cold_items": len(np.unique(cold)),
        "repeat_pairs": np.count_nonzero(repeats),
    }
    return {name: int(count) for name, count in counts.items()}


def _notes(counts: dict[str, int], exam: Exam, is_ours: bool) -> list[str]:
    cold_users = "they get the most popular items" if is_ours else "they count like the others"
    if not is_ours or exam.data.tags is not None:
        cold_items = "they count like the others"
    else:
        cold_items = "nothing is known of them, and they count as misses unless hit by chance"
    repeats = (
        "seen items are excluded, so they count as misses"
        if exam.exclude_seen
        else "they can be hit"
    )
    return [
        "Means over {users:,} users with {pairs:,} test pairs; ± is one standard error.".format_map(
            counts
        ),
        f"Cold users, with no history: {counts['cold_users']:,}; {cold_users}.",
        f"Cold items, with no training user: {counts['cold_items']:,}, in "
        f"{counts['cold_item_pairs']:,} pairs; {cold_items}.",
        f"Repeat purchases: {counts['repeat_pairs']:,}; {repeats}.",
    ]
