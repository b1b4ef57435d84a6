"""What a model has to beat. Each is the ordinary ranking, with trivial weights and its own ties."""

from typing import Any

import numpy as np

from ease_native import _interactions, _tables, _times
from ease_native._log import Log
from ease_native._pruned import PrunedWeights
from ease_native._ranking import TieOrder
from ease_native._rows import Array, Rows
from ease_native.evaluation._exam import Exam
from ease_native.evaluation._metrics import Marks

RECENT_DAYS = 14
RECENT_SHARE = 0.05  # of the interactions, where the times' unit is unknown


def _diagonal(weights: Array) -> PrunedWeights:
    n = len(weights)
    rows = Rows.units(np.arange(n, dtype=np.int32), n)._replace(values=weights)
    return PrunedWeights(rows.where(weights != 0), np.dtype(np.float64), None)


def rank(exam: Exam, k: int, recent: Any) -> tuple[dict[str, Marks], list[str]]:
    """The baselines by name, and what to say about them."""
    data, n = exam.data, len(exam.data.items)
    nothing = _diagonal(np.zeros(n))
    marks = {"popular": exam.rank(nothing, exam.histories, k, exam.order)}
    log = data.log
    if log is None or log.times is None or data.histories is None:
        if recent is not None:
            raise ValueError("recent needs the training data's times; pass time= to fit")
        return marks, []
    if recent is None and not log.dated:
        lately = log.times >= np.quantile(log.times, 1 - RECENT_SHARE, method="lower")
    else:
        length = _times.duration(RECENT_DAYS if recent is None else recent, log.dated, "recent")
        lately = log.times > log.times.max() - length
    sales = log.where(lately).rows("the log")
    buyers = sales.positive().column_counts()
    order = TieOrder.of(exam.order.items[np.argsort(-buyers[exam.order.items], kind="stable")], n)
    marks["recent"] = exam.rank(nothing, exam.histories, k, order)
    marks["buy again"] = exam.rank(_diagonal(np.ones(n)), _habits(exam), k, order, repeats=True)
    return marks, [
        f'"recent" ranks by buyers since {_times.show(log.times[lately].min(), log.dated)}.',
        '"buy again" ranks a user\'s own items, by how often and how lately, then the recent ones.',
    ]


def _habits(exam: Exam) -> Rows:
    data = exam.data
    if exam.given is None:
        assert data.histories is not None
        assert data.log is not None
        return exam.of_users(_by_habit(data.histories, data.log))
    if _tables.is_table(exam.given) and data.columns.time in _tables.column_names(exam.given):
        columns = _interactions.as_named(exam.given, data.columns)
        source = _interactions.from_table(exam.given, columns, "histories", data.items)
        assert source.log is not None
        return exam.of_users(_by_habit(source.rows, source.log), source.users)
    return exam.histories


def _by_habit(rows: Rows, log: Log) -> Rows:
    """Each pair's purchases, plus a fraction that grows with the time of the latest."""
    rows = rows.positive()
    log = log if log.values is None else log.where(log.values > 0)
    counts = np.bincount(rows.find(log.users, log.items) + 1, minlength=len(rows.indices) + 1)[1:]
    latest = log.latest(rows)
    fractions = (latest - latest.min()) / (2 * np.ptp(latest) or 1) if len(latest) else 0.0
    return rows._replace(values=counts + fractions)
