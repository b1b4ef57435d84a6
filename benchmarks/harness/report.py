"""Lay out one data set's results as Markdown."""

import math
from typing import Any

OURS = "ease-native"

MEASURES = {
    "fit": "Fit",
    "rank_all": "Top 10 for every user",
    "one_history": "Top 10 for one history",
    "one_user": "Top 10 for one known user",
    "fit_and_rank": "Fit, then top 10 for every user",
    "fit_peak_bytes": "Peak memory, fit",
    "peak_bytes": "Peak memory, fit and ranking",
}
SINGLE = ("one_history", "one_user")

Results = dict[str, Any]


def markdown(name: str, report: Results) -> str:
    """Describe a report with "n_users", "n_items", "n_interactions" and "libraries"."""
    n_users, n_items, libraries = report["n_users"], report["n_items"], report["libraries"]
    ours = libraries.get(OURS, {})
    rows = [["Measure", *libraries, "Best peer / ours"], ["---"] + ["---:"] * (len(libraries) + 1)]
    for measure, title in MEASURES.items():
        cells = [_cell(results, measure, n_users) for results in libraries.values()]
        rows.append([title, *cells, "{:.2f}x ({})".format(*best_ratio(libraries, measure))])
    overlaps = [_overlap(results, ours) for results in libraries.values()]
    rows.append(["Top 10 shared with ours", *overlaps, ""])

    lines = [
        f"**{name}:** {n_users:,} users, {n_items:,} items, {report['n_interactions']:,} pairs.",
        "",
        *(f"| {' | '.join(row)} |" for row in rows),
        "",
        "A peer's fastest single-request call stands in both single-request rows.",
    ]
    if "peak_bytes" in ours:
        lines.append(
            f"{OURS} peaked at {_bytes(ours['peak_bytes'])}; "
            f"4n² bytes + 400 MB is {_bytes(4 * n_items**2 + 400e6)}."
        )
    lines += ["", *(_note(library, results, n_users) for library, results in libraries.items())]
    return "\n".join(lines)


def _value(results: Results, measure: str) -> float | None:
    if measure in SINGLE and measure not in results:
        return next((results[other] for other in SINGLE if other in results), None)
    return results.get(measure)


def _cell(results: Results, measure: str, n_users: int) -> str:
    value = _value(results, measure)
    if value is None:
        return "failed"
    if measure.endswith("bytes"):
        return _bytes(value)
    text = duration(value)
    sampled = measure in ("rank_all", "fit_and_rank") and results["n_ranked"] < n_users
    return f"{text} (extrapolated)" if sampled else text


def duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{seconds * 1e3:.3g} ms"
    return f"{seconds:.3g} s" if seconds < 100 else f"{seconds:,.0f} s"


def _bytes(value: float) -> str:
    return f"{value / 1e6:,.0f} MB"


def best_ratio(libraries: dict[str, Results], measure: str) -> tuple[float, str]:
    """The best peer's figure over ours, and its name; NaN if either is missing."""
    values = {library: _value(results, measure) for library, results in libraries.items()}
    ours = values.pop(OURS, None)
    peers = ((value / ours, library) for library, value in values.items() if value and ours)
    return min(peers, default=(math.nan, "none"))


def _overlap(results: Results, ours: Results) -> str:
    if "top_items" not in results or "top_items" not in ours:
        return ""
    pairs = zip(results["top_items"], ours["top_items"], strict=True)
    shared = sum(len(set(theirs) & set(mine)) for theirs, mine in pairs)
    return f"{shared / sum(map(len, ours['top_items'])):.1%}"


def _note(library: str, results: Results, n_users: int) -> str:
    facts = [f"{library} {results.get('version', '')}".strip()]
    if "python" in results:
        facts.append(f"Python {results['python']}")
    if "instruction_set" in results:
        facts.append(results["instruction_set"])
    facts += results.get("blas", [])
    if results.get("n_ranked", n_users) < n_users:
        facts.append(f"ranking extrapolated from {results['n_ranked']:,} random users")
    if "failure" in results:
        facts.append(f"**{results['failure']}**")
    return "- " + "; ".join(facts)
