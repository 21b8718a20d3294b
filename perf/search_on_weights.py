"""How close `search` comes to the best of its 24 candidates on real weights, which are then all asked the test rows.

The best test score of 24 is partly luck, so the winner is somewhat less far behind than this shows.

python perf/search_on_weights.py [MODEL]
"""

import sys
import tempfile
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from learning import TUMOURS, tumours
from sklearn.metrics import roc_auc_score
from tabulate import tabulate

import tabgate
from tabgate.models.language.methods import METHODS

SEEDS, SHOTS = (1, 2, 3), 256
MOST_OF_THE_GRID, MOST_BEHIND = 0.25, 0.01


def one_search(model: str, seed: int, folder: str) -> dict[str, float]:
    frame = tumours()
    found: dict[str, float] = {}

    @tabgate.register_method(f"search_and_grid_{seed}")
    def search_and_grid(problem: tabgate.Problem, ask: tabgate.Ask) -> tabgate.Predictions:
        candidates: dict[tuple[object, ...], Callable[[], tabgate.Predictions]] = {}
        questions = []

        def noting(examples: tabgate.Rows, rows: pd.DataFrame, **wording: str) -> tabgate.Predictions:
            candidates[examples, *wording.values()] = partial(ask, examples, **wording)
            questions.append(len(rows))
            return ask(examples, rows, **wording)

        winner = METHODS["search"].function(problem, noting)
        labels = frame.malignant[problem.test.index]
        areas = [roc_auc_score(labels, candidate().scores) for candidate in candidates.values()]
        found.update(winner=roc_auc_score(labels, winner.scores), best=max(areas), median=np.median(areas))
        found.update(worst=min(areas), calls=sum(questions) / (len(candidates) * problem.shots))
        return winner

    axes = {"shots": SHOTS, "seed": seed, "method": f"search_and_grid_{seed}"}
    results = tabgate.run({"tumours": frame}, [model], **TUMOURS, **axes, folder=folder)
    assert np.isclose(results.cases.roc_auc.item(), found["winner"])
    return {"seed": seed} | found


if __name__ == "__main__":
    (model,) = sys.argv[1:] or ["smollm2-135m"]
    searches = []
    for seed in SEEDS:
        with tempfile.TemporaryDirectory() as folder:
            searches.append(one_search(model, seed, folder))
    print(tabulate(searches, "keys", "github", floatfmt=".3f"))
    behind = np.mean([each["best"] - each["winner"] for each in searches])
    sys.exit(int(behind > MOST_BEHIND or max(each["calls"] for each in searches) > MOST_OF_THE_GRID))
