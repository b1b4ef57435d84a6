"""Lays an evaluation out as text, for someone who has not met its metrics before."""

import math
import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ease_native.evaluation._report import Comparison, Evaluation

WIDTH = 100
LEGEND = (
    "Higher is better, and @k looks at each user's top k. recall is the share of a user's test "
    "items found (capped_recall: out of at most k), precision the share of the k that are right, "
    "and hit_rate the share of users with any right. ndcg and mrr also reward an early place. "
    "coverage is the share of all items that anyone gets. ± is one standard error."
)


def report(result: "Evaluation", own_name: str, exclude_seen: bool) -> str:
    """The tables, then the notes, and last the verdict."""
    # With seen items excluded, "buy again" has nothing of its own to offer.
    rivals = [name for name in result.baselines if name != "buy again" or not exclude_seen]
    rule = "items that they do not have yet" if exclude_seen else "any item, repeats included"
    parts = [
        f"Every ranker may offer users {rule}:",
        _table(result, list(result), result.metric, own_name, rivals),
    ]
    if (repeats := result.with_repeats) is not None:
        depth = result.metric.partition("@")[2]
        metrics = [metric for metric in repeats if metric.endswith(f"@{depth}")]
        parts += [
            "\nRepeats are common here. The same test, when every ranker may offer them too:",
            _table(repeats, metrics, result.metric, own_name, list(repeats.baselines)),
        ]
    notes = [
        textwrap.fill(note, WIDTH, initial_indent="- ", subsequent_indent="  ")
        for note in (LEGEND, *result.notes)
    ]
    return "\n".join([*parts, "", *notes, "", textwrap.fill(result.verdict, WIDTH)])


def _table(
    table: "Comparison", metrics: Sequence[str], headline: str, own_name: str, rivals: Sequence[str]
) -> str:
    """A row for each metric, and the headline metric again for known users and new visitors."""

    def cells(label: str, part: "Comparison", metric: str) -> list[str]:
        lead = part.differences[part.best_baseline(metric)]
        return [
            label,
            _with_error(f"{part[metric]:.4f}", part.errors[metric]),
            *(f"{part.baselines[name][metric]:.4f}" for name in rivals),
            _with_error(f"{lead[metric]:+.4f}", lead.errors[metric]),
        ]

    rows = [["", own_name, *rivals, "lead over the best"]]
    rows += [cells(metric, table, metric) for metric in metrics]
    groups = [
        cells(f"  {part.n_users:,} {name.replace('_', ' ')}", part, headline)
        for name, part in table._groups().items()
    ]
    widths = [max(map(len, column)) for column in zip(*rows, *groups, strict=True)]
    lines = [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])])
        for row in rows + groups
    ]
    if groups:
        lines.insert(len(rows), f"{headline}, by kind of user:")
    return "\n".join(lines)


def _with_error(value: str, error: float) -> str:
    return value if math.isnan(error) else f"{value} ±{error:.4f}"
