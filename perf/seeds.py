"""How often two models are called different, on simulated predictions whose quality swings from seed to seed.

Both have a true ROC-AUC of 0.75 on average, less any loss. Each seed moves each model's by a normal draw of its own.
"""

import argparse
import contextlib
import io
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri
from tabulate import tabulate

from tabgate import Case, Predictions, Result, Results
from tabgate.cli import compare
from tabgate.core.settings import Settings
from tabgate.core.storage import pack_arrays
from tabgate.models.specs import resolve_model
from tabgate.results.store import MemoryStore, ResultStore
from tabgate.stats.metrics import ROC_AUC
from tabgate.stats.sample import Sample

ROWS, AUC = 500, 0.75
# That of two models' scores within a class.
CORRELATION = 0.7
MODELS = [resolve_model(f"{name}=logreg") for name in "ab"]
LEVEL = 0.05


class Scenario(NamedTuple):
    """`swing` is the standard deviation of a model's true ROC-AUC over seeds."""

    seeds: int
    swing: float
    loss: float = 0.0


SCENARIOS = [
    *(Scenario(seeds, swing) for seeds, swing in [(2, 0.05), (3, 0.05), (5, 0.0), (5, 0.05), (10, 0.05)]),
    *(Scenario(*each) for each in [(5, 0.02, 0.05), (5, 0.02, 0.1), (5, 0.05, 0.1), (10, 0.05, 0.1)]),
]


def results_of(scenario: Scenario, number: int) -> list[Result]:
    random = np.random.default_rng([number, scenario.seeds])
    rows = np.arange(ROWS)
    labels = rows % 2
    of_the_rows = random.normal(size=ROWS)
    provenance = {"data": "d", "test_rows": "t", "split": "s"}
    results = []
    for model, loss in zip(MODELS, (0, scenario.loss), strict=True):
        # A model's own errors come back with every seed, in part.
        of_the_model = random.normal(size=ROWS)
        for seed in range(scenario.seeds):
            area = np.clip(AUC - loss + scenario.swing * random.normal(), 0.01, 0.99)
            own = (of_the_model + random.normal(size=ROWS)) / np.sqrt(2)
            noise = np.sqrt(CORRELATION) * of_the_rows + np.sqrt(1 - CORRELATION) * own
            scores = np.sqrt(2) * ndtri(area) * (labels - 0.5) + noise
            predictions = Predictions((scores > 0) * 1.0, scores)
            metrics = {"roc_auc": ROC_AUC.estimate(Sample(rows, labels, predictions.values, scores))}
            case = Case("few_shot", model, dataset="iris", serializer=None, shots=8, seed=seed)
            results.append(Result(case, "binary", 8, rows, labels, predictions, metrics, provenance))
    return results


def compared(folder: Path, *sides: str) -> tuple[bool, bool]:
    """Whether `compare` calls the second worse, and whether it passes it."""
    options = argparse.Namespace(a=sides[0], b=sides[1], dir=folder, metric="roc_auc", strict=False, markdown=False)
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        status = compare.run(options, Settings())
    return "got worse" in printed.getvalue().splitlines()[0], status == 0


def one_try(scenario: Scenario, number: int) -> list[bool]:
    """Whether a table marks a difference, what `compare` makes of two models, and if of two folders it says worse."""
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as stack:
        folder = Path(scratch)
        stores = {
            name: stack.enter_context(contextlib.closing(ResultStore(folder / name))) for name in ("a", "b", "both")
        }
        for result in results_of(scenario, number):
            for name in (result.case.model.name, "both"):
                stores[name].put(result.record(), pack_arrays(result.arrays()))
        table = Results(MemoryStore.of(stores["both"])).table(against="a").frame
        as_folders, _ = compared(folder, str(folder / "a"), str(folder / "b"))
        return [bool(table.p_holm.min() < LEVEL), *compared(folder / "both", "a", "b"), as_folders]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tries", type=int, default=500)
    tries = parser.parse_args().tries
    lines = []
    too_often = False
    with ProcessPoolExecutor() as pool:
        for scenario in SCENARIOS:
            shares = np.mean(list(pool.map(partial(one_try, scenario), range(tries), chunksize=20)), axis=0)
            lines.append([*scenario, *(f"{share:.1%}" for share in shares)])
            # The allowance is for the simulation's own noise.
            wrong = shares[2] if scenario.loss else shares[:2].max()
            too_often |= wrong > LEVEL + 2 * np.sqrt(LEVEL * (1 - LEVEL) / tries)
    titles = ["Seeds", "Swing", "True loss", "A table marks it", "`compare`: worse", "passed", "Worse, seeds ignored"]
    print(tabulate(lines, titles, tablefmt="github"))
    return int(too_often)


if __name__ == "__main__":
    sys.exit(main())
