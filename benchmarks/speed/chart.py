"""The README's chart, from the figures of `benchmarks.speed.peers`."""

from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np

import ease_native
from benchmarks.harness.report import MEASURES, best_ratio

SHOWN = ("fit", "rank_all", "one_history", "fit_and_rank", "peak_bytes")


def draw(record: dict[str, Any], path: Path) -> None:
    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "ease-native", "font.size": 11}
    figure, axes = plt.subplots(figsize=(8, 3.4), layout="constrained")
    height = 0.8 / len(record["data"])
    for number, report in enumerate(record["data"].values()):
        ratios = np.array([best_ratio(report["libraries"], measure)[0] for measure in SHOWN])
        bars = axes.barh(
            np.arange(len(SHOWN)) - 0.4 + (number + 0.5) * height,
            ratios - 1,
            height,
            left=1,
            color=("#1f5fa8", "#8fbce6")[number % 2],
            label=f"{report['n_items']:,} items, {report['n_users']:,} users",
        )
        axes.bar_label(bars, [f"{r:.1f}x" if r < 10 else f"{r:.0f}x" for r in ratios], padding=3)
    axes.set_xscale("log")
    axes.set_xticks(ticks := [1, 2, 5, 10, 20, 50], [f"{tick}x" for tick in ticks])
    axes.set_yticks(range(len(SHOWN)), [MEASURES[measure] for measure in SHOWN])
    ours = f"ease-native {ease_native.__version__}"
    axes.set_xlabel(f"The best other library over {ours}, on {record['n_cores']} cores")
    axes.minorticks_off()
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right", frameon=False)
    figure.savefig(path, metadata={"Date": None})
