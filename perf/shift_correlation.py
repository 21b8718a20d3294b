"""Why our correlation of loss and importance is under TabFSBench's: the same figure for parts of the points.

The cases are those of the study's full profile, for three kinds of boosted trees on all training rows.
"""

import sys
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
from processes import PYTEST, cost_of
from tabulate import tabulate

from tabgate.results.store import ResultStore
from tabgate.studies.feature_shift.result_tables import correlation, distinct_points, removal_points

ROOT = Path(__file__).parents[1]
MODELS = ("xgboost", "lightgbm", "catboost")
# These two would have to be downloaded.
TABLES = "not miniboone and not jannis"


def measured_points() -> pd.DataFrame:
    command = [*PYTEST, "cases/test_feature_shift.py", "-k", TABLES, "-n", "2"]
    command += ["--bench-profile=full", "--bench-shots=all", "--bench-measure"]
    command += [f"--model={model}" for model in MODELS]
    with tempfile.TemporaryDirectory() as folder:
        cost_of([*command, f"--bench-dir={folder}"], ROOT, {"OMP_NUM_THREADS": "1"})
        with closing(ResultStore(Path(folder))) as store:
            return distinct_points(removal_points(store.records()))


def pearson(points: pd.DataFrame) -> float:
    return correlation(points["importance"], points["degradation"])


def print_parts(points: pd.DataFrame) -> None:
    is_regression = points["task"] == "regression"
    parts = [("all", points), ("classification", points[~is_regression]), ("regression", points[is_regression])]
    parts += points.groupby("model")
    lines = [[name, len(own), pearson(own)] for name, own in parts]
    print(tabulate(lines, ["part", "points", "Pearson"], floatfmt=".2f"), end="\n\n")


def print_tables(points: pd.DataFrame) -> None:
    lines = []
    for table, own in points.groupby("dataset"):
        slope, _ = np.polyfit(own["importance"], own["degradation"], 1)
        others = points[points["dataset"] != table]
        lines.append([table, own["degradation"].max(), slope, pearson(own), pearson(others)])
    print(tabulate(lines, ["table", "largest loss", "slope", "Pearson within it", "without it"], floatfmt=".2f"))


def main() -> int:
    points = measured_points()
    print_parts(points)
    print_tables(points)
    return 0


if __name__ == "__main__":
    sys.exit(main())
