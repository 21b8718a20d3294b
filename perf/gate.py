"""How often the gate fails a build, on simulated scores, beside a fixed tolerance.

python perf/gate.py [--builds 1000]
"""

import argparse
import math
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri
from tabulate import tabulate

from tabgate.case import Case
from tabgate.gate.checks import make_check
from tabgate.gate.pooled import Pools, share_of
from tabgate.gate.snapshot import Golden
from tabgate.gate.verdicts import Rules, Verdict, judge
from tabgate.models.predictions import Predictions
from tabgate.models.specs import resolve_model
from tabgate.result import Result
from tabgate.settings import Thresholds
from tabgate.stats.auc import roc_auc
from tabgate.stats.metrics import Estimate
from tabgate.stats.sample import Floats, Sample

TABLES, CASES_EACH, ROWS, AUC = 10, 20, 500, 0.75
POSITIVES = np.linspace(0.12, 0.5, TABLES)
TOLERANCES = (0.01, 0.06)
LIMITS, RULES, MODEL = Thresholds(), Rules(family=TABLES * CASES_EACH), resolve_model("prod=logreg")


@dataclass(frozen=True)
class Scenario:
    """With `shared` noise, a row that moves in one case of its table moves alike in the others."""

    title: str
    loss: float = 0.0
    shared: bool = False
    single: bool = False


SCENARIOS = (
    Scenario("no loss, noise apart in each case"),
    Scenario("no loss, noise shared by a table's cases", shared=True),
    Scenario("0.02 lost everywhere, noise shared", loss=0.02, shared=True),
    Scenario("0.10 lost in one case", loss=0.10, single=True),
)


def result_of(table: int, seed: int, labels: NDArray[np.int64], auc: float, noise: Floats) -> Result:
    """Normal scores whose true AUC is `auc`, rounded so that many tie."""
    scores = np.round(math.sqrt(2) * ndtri(auc) * (labels - 0.5) + noise, 1)
    rows, predictions = np.arange(ROWS), Predictions((scores > 0).astype(float), scores)
    metrics = {"roc_auc": Estimate(roc_auc(Sample(rows, labels, predictions.values, scores)), math.nan, math.nan)}
    case, provenance = Case("simulation", MODEL, f"table{table}", seed=seed), {"data": str(table), "test_rows": ""}
    return Result(case, "binary", 0, rows, labels, predictions, metrics, provenance)


def judged_table(
    table: int, cases: int, scenario: Scenario, correlation: float, random: np.random.Generator
) -> list[tuple[Result, Verdict]]:
    labels, judged = (np.arange(ROWS) < round(POSITIVES[table] * ROWS)).astype(np.int64), []
    # The cases of a table find the same rows hard.
    hardness, churn = random.normal(size=(2, ROWS))
    for seed in range(cases):
        old = (hardness + random.normal(size=ROWS)) / math.sqrt(2)
        new = correlation * old + math.sqrt(1 - correlation**2) * (
            churn if scenario.shared else random.normal(size=ROWS)
        )
        golden = Golden.of(result_of(table, seed, labels, AUC, old))
        result = result_of(table, seed, labels, AUC - scenario.loss, new)
        judged.append((result, judge(result, golden, make_check(result, LIMITS), RULES)))
    return judged


def build(number: int, scenario: Scenario, correlation: float) -> list[str]:
    """Which gates fail this build. A single loss counts as caught only by its own case, so no other is run."""
    random = np.random.default_rng([number, SCENARIOS.index(scenario)])
    tables, cases = ([number % TABLES], 1) if scenario.single else (range(TABLES), CASES_EACH)
    judged = [each for table in tables for each in judged_table(table, cases, scenario, correlation, random)]
    pools = Pools()
    for result, verdict in judged:
        pooled, parts = share_of([verdict])
        pools.add(result.summary() | {"verdict": verdict.name} | pooled, result.arrays() | parts)
    failed = {
        "by a case": any(verdict.fails for _, verdict in judged),
        "by the pooled test": any(found.fails for found in pools.judge(LIMITS)),
    }
    largest = max(verdict.record()["drop"] for _, verdict in judged)
    failed |= {"tabgate": any(failed.values())} | {f"tolerance {limit}": largest > limit for limit in TOLERANCES}
    return [gate for gate, fails in failed.items() if fails]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--builds", type=int, default=1000)
    builds = parser.parse_args().builds
    gates = ["tabgate", "by a case", "by the pooled test", *(f"tolerance {limit}" for limit in TOLERANCES)]
    lines = []
    for correlation in (0.9, 0.5):
        for scenario in SCENARIOS:
            with ProcessPoolExecutor() as pool:
                outcomes = pool.map(partial(build, scenario=scenario, correlation=correlation), range(builds))
                failures = Counter(gate for outcome in outcomes for gate in outcome)
            lines.append([correlation, scenario.title, *(f"{failures[gate] / builds:.1%}" for gate in gates)])
    print(tabulate(lines, ["Correlation", "Truth", *gates], tablefmt="github"))


if __name__ == "__main__":
    main()
