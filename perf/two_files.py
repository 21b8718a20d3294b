"""`tabgate compare` on two files of predictions, beside pandas and scikit-learn, which give no interval and no page.

python perf/two_files.py [--rows 1000000 10000000]

It also gates one failing case of the first size, writes its report, and weighs its golden.
"""

import argparse
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from processes import cost_of, write_project
from scipy.special import expit
from tabulate import tabulate

MOST_TIMES_THE_PEER, MOST_GB_FOR_A_MILLION = 3, 2
PEER = """
import sys
import pandas as pd
from sklearn import metrics

labels = pd.read_csv("labels.csv")
for name in ("champion", "challenger"):
    rows = labels.merge(pd.read_csv(f"{name}.csv"), on="customer", validate="one_to_one")
    truth, scores = rows.churned, rows.score
    if sys.argv[1] == "average_precision":
        print(metrics.average_precision_score(truth, scores))
    else:
        print(metrics.roc_auc_score(truth, scores), metrics.log_loss(truth, scores))
        print(metrics.accuracy_score(truth, scores > 0.5), metrics.balanced_accuracy_score(truth, scores > 0.5))
"""
USUAL_METRICS = " --metric roc_auc,accuracy,balanced_accuracy,clipped_log_loss"
COMPARE = "compare champion.csv challenger.csv --labels labels.csv --id customer --target churned"


def write_files(folder: Path, rows: int) -> None:
    """Three files, each in another order. 2% of the rows are positive, and the challenger is clearly worse."""
    random = np.random.default_rng(0)
    risk = 2 * random.normal(size=rows) - 5.5
    ids = 10**8 + random.permutation(rows)
    pd.DataFrame({"customer": ids, "churned": 1 * (random.random(rows) < expit(risk))}).to_csv(
        folder / "labels.csv", index=False
    )
    for name, noise in (("champion", 0.5), ("challenger", 2.0)):
        scores = pd.DataFrame({"customer": ids, "score": expit(risk + noise * random.normal(size=rows))})
        scores.sample(frac=1, random_state=len(name)).to_csv(folder / f"{name}.csv", index=False)


def measured(folder: Path, command: list[str], exit_code: int = 0) -> tuple[float, float]:
    """Run a command, and return its seconds and its peak memory in GB."""
    cost = cost_of(command, folder, exit_code=exit_code)
    return cost.seconds, cost.megabytes / 1000


def program(name: str, arguments: str) -> list[str]:
    return [str(Path(sys.executable).with_name(name)), *arguments.split()]


def gate_one_case(folder: Path) -> str:
    table = 'datasets.churn = { test_file = "labels.csv", id = "customer", target = "churned" }'
    write_project(folder, 'dataset="churn", rows="all"', settings=table)
    steps = {
        "record the golden": (program("pytest", "--model prod=predictions:champion.csv --bench-update"), 0),
        "fail a worse model": (program("pytest", "--model prod=predictions:challenger.csv"), 1),
        "write its report": (program("tabgate", "report"), 0),
    }
    lines = [[name, *measured(folder, *step)] for name, step in steps.items()]
    size = sum(path.stat().st_size for path in (folder / "golden").rglob("*") if path.is_file())
    table = tabulate(lines, ["One case", "Seconds", "GB"], "github", floatfmt=".1f")
    return f"{table}\n\nIts golden, with ids, takes {size / 1e6:.1f} MB."


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000_000, 10_000_000])
    sizes = parser.parse_args().rows
    lines, of_a_case, missed = [], "", False
    for rows in sizes:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            # In a process of its own, since a child's peak memory starts from its parent's.
            with ProcessPoolExecutor(1) as pool:
                pool.submit(write_files, folder, rows).result()
            for metric, option in (
                ("average_precision", " --metric average_precision"),
                ("the four usual ones", USUAL_METRICS),
            ):
                theirs, their_memory = measured(folder, [sys.executable, "-c", PEER, metric])
                ours, memory = measured(folder, program("tabgate", COMPARE + option), exit_code=1)
                lines.append([f"{rows:,}", metric, ours, theirs, ours / theirs, memory, their_memory])
                missed |= ours > MOST_TIMES_THE_PEER * theirs or memory > MOST_GB_FOR_A_MILLION * max(rows / 1e6, 1)
            of_a_case = of_a_case or gate_one_case(folder)
    titles = ["Rows", "Metrics", "Seconds", "The peer's", "Ratio", "GB", "The peer's"]
    print(tabulate(lines, titles, "github", floatfmt=".1f"), of_a_case, sep="\n\n")
    sys.exit(int(missed))
