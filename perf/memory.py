"""The peak memory of a case with 64 shots and all test rows of a large CSV file, and of one with a tenth of the rows.

Beside it stands `naive_argmax` on the same file, which holds the table and its predictions and nothing else. The
language model is a user's own engine with no weights, so all that is measured lies beyond the model.
"""

import argparse
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from processes import CHECKSUM, PYTEST, cost_of, write_project
from tabulate import tabulate

TABLES = {"long": (1_000_000, 8), "wide": (30_000, 200)}
MAX_MEGABYTES = 1000
# Peaks move by this much from run to run.
SLACK_MEGABYTES = 30
BASELINE = "table and predictions"
RUNS = {
    BASELINE: ["--model=naive_argmax"],
    "plan": ["--model=checksum:crc", "--bench-plan"],
    "run": ["--model=checksum:crc"],
    "cached run": ["--model=checksum:crc"],
    "run with a template": ["--model=checksum:crc", "--bench-template=own"],
    "run with calibrate": ["--model=checksum:crc", "--bench-method=calibrate"],
}
CONFTEST = (
    CHECKSUM
    + """
tabgate.register_template("own", "{{ task }}\\n{{ table }}\\n{{ row }}")
"""
)
SETTINGS = '[tool.tabgate.datasets.large]\nfile = "large.csv"\ntarget = "outcome"\ntask = "Is the outcome 1?"'


class Megabytes(NamedTuple):
    """`stored` is the result on disk. A language model's predictions include each row's prompt and reply."""

    peak: float
    stored: float


def sizes(rows: int, columns: int, runs: list[str]) -> dict[str, Megabytes]:
    random = np.random.RandomState(0)
    frame = pd.DataFrame(random.normal(size=(rows, columns)).round(4)).add_prefix("feature_")
    frame["outcome"] = (frame.feature_0 + random.normal(size=rows) > 0).astype(int)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        frame.to_csv(folder / "large.csv", index=False)
        write_project(folder, "dataset='large', serializer='feat_val', shots=64, rows='all'", CONFTEST, SETTINGS)
        found = {}
        for number, name in enumerate(runs):
            results = folder / f"results-{number}"
            command = [*PYTEST, *RUNS[name], f"--bench-dir={results}"]
            peak = cost_of(command, folder, {"TABGATE_CACHE_DIR": scratch}).megabytes
            found[name] = Megabytes(peak, sum(path.stat().st_size for path in results.glob("*.sqlite")) / 1e6)
        return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--table", choices=TABLES, action="append")
    parser.add_argument("--run", choices=RUNS, action="append")
    options = parser.parse_args()
    runs = list(dict.fromkeys([BASELINE, *(options.run or RUNS)]))
    faults = []
    for table in options.table or TABLES:
        rows, columns = TABLES[table]
        few = sizes(rows // 10, columns, runs)
        many = sizes(rows, columns, runs)
        growth = {name: many[name].peak - few[name].peak for name in runs}
        lines = [[name, few[name].peak, many[name].peak, growth[name], many[name].stored] for name in runs]
        titles = [f"{columns} columns", f"MB at {rows // 10:,} rows", f"at {rows:,}", "growth", "stored"]
        print(tabulate(lines, titles, floatfmt=".0f"), end="\n\n", flush=True)
        for name in runs:
            if many[name].peak > MAX_MEGABYTES:
                faults.append(f"{table}, {name}: over {MAX_MEGABYTES} MB")
            if growth[name] > growth[BASELINE] + many[name].stored - few[name].stored + SLACK_MEGABYTES:
                faults.append(f"{table}, {name}: grows faster than the table and its predictions")
    print(*faults, sep="\n")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
