"""The baselines on LLMTabBench's 15 tables at 16 shots, beside the figures that it publishes for its random forest.

python perf/baselines.py
"""

from concurrent.futures import ProcessPoolExecutor

import numpy as np
from tabulate import tabulate

import tabgate

SEEDS = (864, 460, 142, 629, 761)
MODELS = ("rf", "logreg", "logreg-plain")
# OpenML tasks. A local file holds none of their folds.
TASKS = ("credit", "transfusion", "fitness", "diabetes", "biodegr", "marketing")
# Means over the same seeds of max(AUC, 1 - AUC).
PUBLISHED_RF = {
    **{"biodegr": 0.771, "cancer": 0.993, "compas": 0.612, "credit": 0.646, "diabetes": 0.775},
    **{"fitness": 0.671, "irish": 0.900, "kc1": 0.733, "marketing": 0.621, "pc4": 0.762},
    **{"steel": 0.619, "tae": 0.570, "telco": 0.774, "transfusion": 0.632, "vote": 0.991},
}


def figures(dataset: str) -> list[float]:
    if dataset in TASKS:
        tabgate.register_dataset(dataset, split="kfold")
    line = [PUBLISHED_RF[dataset]]
    for model in MODELS:
        areas = np.array(
            [tabgate.evaluate(dataset, model, shots=16, seed=seed, search="full").roc_auc for seed in SEEDS]
        )
        line += [np.maximum(areas, 1 - areas).mean(), areas.mean()]
    return [*line, tabgate.evaluate(dataset, "logreg", shots="all", search="full").roc_auc]


def main() -> None:
    with ProcessPoolExecutor() as pool:
        lines = dict(zip(PUBLISHED_RF, pool.map(figures, PUBLISHED_RF), strict=True))
    lines["mean"] = np.mean(list(lines.values()), axis=0).tolist()
    titles = [f"{model}{form}" for model in MODELS for form in (", flipped", "")]
    titles = ["Table", "published rf, flipped", *titles, "logreg, all training rows"]
    print(tabulate([[name, *line] for name, line in lines.items()], titles, tablefmt="github", floatfmt=".3f"))


if __name__ == "__main__":
    main()
