"""Fills in the report's template. Escaping is on, so ids and titles stay text."""

from collections.abc import Mapping
from datetime import date

import jinja2
import pyarrow as pa

import ease_native
from ease_native import Recommender
from ease_native._report.facts import Facts, Id, K
from ease_native.evaluation import Evaluation
from ease_native.files import ReadingRecord


def _percent(share: float) -> str:
    """Small shares keep a decimal, so that they do not all read as 0%."""
    if 0 < share < 0.0005:
        return "under 0.1%"
    return f"{share:.1%}" if 0 < share < 0.095 else f"{share:.0%}"


def render(
    model: Recommender,
    table: pa.Table,
    result: Evaluation,
    *,
    by_time: bool,
    is_tuned: bool,
    record: ReadingRecord,
    titles: Mapping[Id, str],
    name_users: bool,
    seed: int,
) -> str:
    """The page for a model that was fitted on all of `table`, and its `result` on a split of it."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "number": lambda number: f"{number:,.0f}",
        "percent": _percent,
        "day": lambda day: f"{day.day} {day:%B %Y}",
        "titled": lambda item: titles.get(item) or item,
    }
    facts = Facts(model, table, seed)
    return environment.get_template("report.html").render(
        k=K,
        result=result,
        by_time=by_time,
        is_tuned=is_tuned,
        left_out=record.left_out,
        columns={role: record.options.get(role) for role in ("user", "item")},
        name_users=name_users,
        allows_repeats=not model.metadata_["serving"]["exclude_seen"],
        shape=facts.shape(),
        bestsellers=facts.bestsellers(),
        customers=facts.customers(),
        products=facts.products(),
        parameters=model.get_params(),
        today=date.today(),
        version=ease_native.__version__,
    )
