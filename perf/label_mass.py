"""The share of its probability that each real model gives to the labels, under the default prompt.

The prompt was chosen on other tables: loan_default, course_pass, phishing_mail, iris, haberman and penguins.
"""

import argparse
import sys

import numpy as np
from tabulate import tabulate

import tabgate

MODELS = ["smollm2-135m", "smollm2-360m", "smollm2-1.7b,dtype=bfloat16", "flan-t5-small", "flan-t5-base"]
TABLES = "balance_scale banknote blood compas heart_failure irish tae vertebral ward_escalation wine".split()  # noqa: SIM905
SHOTS = (0, 16)
TARGET = 0.9


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS)
    parser.add_argument("--rows", type=int, default=8)
    parser.add_argument("--template", default="default")
    options = parser.parse_args()
    lines = []
    for model in options.models:
        for shots in SHOTS:
            axes = {"shots": shots, "rows": options.rows, "template": options.template}
            masses = [tabgate.evaluate(table, model, **axes).label_mass for table in TABLES]
            lines.append([model, shots, np.mean(masses), min(masses), TABLES[np.argmin(masses)]])
    print(tabulate(lines, ["model", "shots", "mean", "lowest", "on"], floatfmt=".1%"))
    return int(any(lowest < TARGET for *_, lowest, _ in lines))


if __name__ == "__main__":
    sys.exit(main())
