"""How often the intervals of the metrics that teams gate on hold the truth: one model's, and the paired one.

It also counts how often a segment is named. `--metric segments` does only that.

python perf/team_metrics.py [--samples 1000] [--metric NAME]
"""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from tabulate import tabulate

sys.path.append(str(Path(__file__).parents[1] / "tests"))
simulated = import_module("support.paired_intervals")
Scenario = simulated.Scenario
segments_of = import_module("support.segments").segments_of

# A build that is worse than the upper end of its loss could pass. That may happen this often at most.
MOST_OVER = 0.05
OF_CLASSES = (
    *("average_precision", "precision@0.3", "recall@0.3", "f1@0.3", "mcc@0.3", "balanced_accuracy@0.3"),
    *("recall_at_precision@0.9", "recall_at_fpr@0.01", "precision_at_top@50", "expected_cost"),
    *("selection_rate_gap", "recall_gap", "fpr_gap", "roc_auc"),
)
CLASSES = {
    "20% of 300 rows": (Scenario(), 300),
    "20% of 3,000": (Scenario(), 3000),
    "0.5% of 4,000": (Scenario(0.005), 4000),
    "0.5% of 20,000": (Scenario(0.005), 20_000),
    "weights": (Scenario(weighted=True), 1000),
    "100 groups": (Scenario(group_size=10), 1000),
}
OF_NUMBERS = ("rmse", "mae", "mape", "r2", "pinball@0.9")
NUMBERS = {
    "normal, 48 rows": (Scenario(None), 48),
    "normal, 500": (Scenario(None), 500),
    "outliers, 48": (Scenario(None, errors="2% ten times as large"), 48),
    "outliers, 128": (Scenario(None, errors="2% ten times as large"), 128),
    "weights": (Scenario(None, weighted=True), 500),
    "100 groups": (Scenario(None, group_size=10), 1000),
}
SEARCHES = {
    "400 rows": {"rows": 400},
    "5,000 rows": {"rows": 5000},
    "5,000 rows, 0.5% positive": {"rows": 5000, "offset": -7},
    "100 groups of 20 rows": {"rows": 2000, "group_size": 20},
}


def share_named(search: dict[str, Any], samples: int) -> list[float]:
    """With no true difference, and with log-odds that are 3 too high in 5% of the rows."""
    return [sum(bool(segments_of(seed, harm=harm, **search)) for seed in range(samples)) / samples for harm in (0, 3)]


def column(design: tuple[Any, int], names: list[str], samples: int) -> list[Any]:
    scenario, rows = design
    return [simulated.coverage(scenario, name, rows, samples) for name in names]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=1000)
    parser.add_argument("--metric", default="", help="only the metrics whose names hold this")
    options = parser.parse_args()
    most_over = 0.0
    for metrics, designs in ((OF_CLASSES, CLASSES), (OF_NUMBERS, NUMBERS)):
        names = [name for name in metrics if options.metric in name]
        if not names:
            continue
        with ProcessPoolExecutor() as pool:
            columns = list(pool.map(partial(column, names=names, samples=options.samples), designs.values()))
        lines = [
            [name, *(f"{own:.0%}, {paired:.0%}" for own, paired, _ in cells)]
            for name, *cells in zip(names, *columns, strict=True)
        ]
        most_over = max([most_over, *(over for cells in columns for *_, over in cells)])
        print(tabulate(lines, ["Alone, paired", *designs], tablefmt="github"), end="\n\n", flush=True)
    print(f"The true loss was over the upper end in {most_over:.1%} of the samples at most.\n")

    named = []
    if options.metric in "segments":
        with ProcessPoolExecutor() as pool:
            named = list(pool.map(partial(share_named, samples=options.samples), SEARCHES.values()))
        lines = [[title, *(f"{share:.1%}" for share in shares)] for title, shares in zip(SEARCHES, named, strict=True)]
        print(tabulate(lines, ["A segment is named", "With no difference", "With one"], tablefmt="github"))
    sys.exit(int(max([most_over, *(falsely for falsely, _ in named)]) > MOST_OVER))
