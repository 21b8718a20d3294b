"""How often the gate is right, on simulated predictions.

python perf/gate.py [--builds 1000] [losses] [others] [small] [coverage] [groups]
"""

import argparse
import math
import statistics
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, ndtri
from tabulate import tabulate

from tabgate.core.settings import Thresholds
from tabgate.gate.checks import make_checks
from tabgate.gate.pooled import Pools, with_verdicts
from tabgate.gate.power import too_few_rows
from tabgate.gate.snapshot import Golden
from tabgate.gate.verdicts import Rules, Verdict, gravest, judge
from tabgate.models.predictions import Predictions
from tabgate.models.specs import resolve_model
from tabgate.running.case import Case
from tabgate.running.result import GROUP, Result
from tabgate.stats.metrics import METRICS, Estimate
from tabgate.stats.sample import Floats, Sample

TABLES, AUC = 10, 0.75
POSITIVES = np.linspace(0.12, 0.5, TABLES)
TOLERANCES = (0.01, 0.06)
SIZES = (48, 128, 256, 500)
GROUPS = {"a": 0.6, "b": 0.3, "c": 0.1}
MODEL = resolve_model("prod=logreg")

T = TypeVar("T")


@dataclass(frozen=True)
class Scenario:
    """With `shared` noise, a row that moves in one case of its table moves alike in the others.

    `correlation` is that of old and new scores within a class. `unreadable` is a share of each run's rows.
    """

    title: str
    loss: float = 0.0
    shared: bool = False
    single: bool = False
    correlation: float = 0.9
    cases_each: int = 20
    rows: int = 500
    checks: tuple[str, ...] = ("roc_auc",)
    unreadable: float = 0.0
    strict: bool = False


LOSSES = (
    Scenario("no loss, noise apart in each case"),
    Scenario("no loss, noise shared by a table's cases", shared=True),
    Scenario("0.02 lost everywhere, noise shared", loss=0.02, shared=True),
    Scenario("0.10 lost in one case", loss=0.10, single=True),
)
OTHERS = (
    Scenario("the starter's checks, three subgroups", checks=("roc_auc", "f1", "log_loss", "subgroups"), cases_each=1),
    Scenario("0.5% of each run's replies unreadable", unreadable=0.005, cases_each=2),
    Scenario("RMSE, log-normal errors", checks=("rmse",), cases_each=2),
)


def result_of(scenario: Scenario, case: Case, labels: NDArray[Any], auc: float, noise: Floats) -> Result:
    """Normal scores whose true AUC is `auc`, rounded so that many tie. Or else skewed errors of a regression."""
    rows = np.arange(len(labels))
    if scenario.checks == ("rmse",):
        task, labels = "regression", labels.astype(float)
        predictions = Predictions(labels + np.exp(noise))
    else:
        task, scores = "binary", np.round(math.sqrt(2) * ndtri(auc) * (labels - 0.5) + noise, 1)
        predictions = Predictions(np.where(np.isnan(scores), np.nan, scores > 0), scores)
    sample = Sample(rows, labels, predictions.values, predictions.scores)
    sample = sample.take(sample.valid)
    named = [name for name in scenario.checks if name in METRICS]
    metrics = {name: Estimate(METRICS[name][0].value(sample), math.nan, math.nan) for name in named}
    groups = np.random.default_rng(0).choice(list(GROUPS), len(rows), p=list(GROUPS.values()))
    return Result(
        case=case,
        task=task,
        n_examples=0,
        rows=rows,
        labels=labels,
        predictions=predictions,
        metrics=metrics,
        provenance={"data": case.dataset, "test_rows": ""},
        findings={"subgroups": ["group"]},
        exhibits={"group group": groups},
    )


def pairs_of(number: int, scenario: Scenario) -> Iterator[tuple[Result, Result]]:
    """The old and the new result of each case of a build. A single loss is the only case that is run."""
    titles = [each.title for each in (*LOSSES, *OTHERS)]
    random, rows = np.random.default_rng([number, titles.index(scenario.title)]), scenario.rows
    for table in [number % TABLES] if scenario.single else range(TABLES):
        labels = (np.arange(rows) < round(POSITIVES[table] * rows)).astype(np.int64)
        # The cases of a table find the same rows hard.
        hardness, churn = random.normal(size=(2, rows))
        for seed in range(1 if scenario.single else scenario.cases_each):
            old = (hardness + random.normal(size=rows)) / math.sqrt(2)
            moved = churn if scenario.shared else random.normal(size=rows)
            new = scenario.correlation * old + math.sqrt(1 - scenario.correlation**2) * moved
            for noise in (old, new) if scenario.unreadable else ():
                noise[random.random(rows) < scenario.unreadable] = np.nan
            case = Case("simulation", MODEL, f"table{table}", seed=seed)
            yield (
                result_of(scenario, case, labels, AUC, old),
                result_of(scenario, case, labels, AUC - scenario.loss, new),
            )


def build(number: int, scenario: Scenario) -> list[str]:
    """Which gates fail this build, and how."""
    limits, pools = Thresholds(checks=scenario.checks), Pools()
    verdicts: list[Verdict] = []
    for old, new in pairs_of(number, scenario):
        checks = make_checks(new, limits)
        rules = Rules(family=TABLES * scenario.cases_each * len(checks), strict=scenario.strict)
        own = [judge(new, Golden.of(old), check, rules) for check in checks]
        record, influence = with_verdicts(replace(new.record(), verdict=gravest(own).name), own)
        pools.add(record, new.arrays() | influence)
        verdicts += own
    failed = {
        "by a case": any(verdict.fails and not verdict.rows_needed for verdict in verdicts),
        "by the pooled test": any(found.fails for found in pools.judge(limits)),
    }
    failed["tabgate"] = any(failed.values())
    failed["too few rows"] = any(verdict.fails and verdict.rows_needed for verdict in verdicts)
    largest = max(verdict.record().get("drop", 0) for verdict in verdicts)
    failed |= {f"tolerance {limit}": largest > limit for limit in TOLERANCES}
    return [gate for gate, fails in failed.items() if fails]


def repeated(work: Callable[[int], T], times: int) -> list[T]:
    with ProcessPoolExecutor() as pool:
        return list(pool.map(work, range(times), chunksize=10))


def shares(scenario: Scenario, gates: list[str], builds: int) -> list[str]:
    failures = Counter(gate for outcome in repeated(partial(build, scenario=scenario), builds) for gate in outcome)
    return [f"{failures[gate] / builds:.1%}" for gate in gates]


def losses(builds: int) -> str:
    gates = ["tabgate", "by a case", "by the pooled test", *(f"tolerance {limit}" for limit in TOLERANCES)]
    scenarios = [replace(scenario, correlation=correlation) for correlation in (0.9, 0.5) for scenario in LOSSES]
    lines = [[each.correlation, each.title, *shares(each, gates, builds)] for each in scenarios]
    return tabulate(lines, ["Correlation", "Truth", *gates], tablefmt="github")


def others(builds: int) -> str:
    gates = ["tabgate", "by a case", "by the pooled test", "too few rows"]
    lines = []
    for scenario in OTHERS:
        # F1's permutation test takes far longer than the others.
        count = builds // 4 if "f1" in scenario.checks else builds
        columns = shares(replace(scenario, strict=True), gates, count)
        lines.append([scenario.title, TABLES * scenario.cases_each, count, *columns])
    return tabulate(lines, ["No loss, with", "Cases", "Builds", *gates], tablefmt="github")


def warned_tables(number: int, scenario: Scenario) -> int:
    """How many of a build's tables an update calls too small."""
    records = []
    for old, _ in pairs_of(number, scenario):
        result = replace(old, metrics={"roc_auc": METRICS["roc_auc"][0].estimate(old.sample)})
        verdict = judge(result, None, make_checks(result, Thresholds())[0], Rules(update=True))
        records.append(replace(result.record(), verdict=verdict.name, checks=(verdict.stored(),)))
    return len(too_few_rows(records, lambda model: len(records)))


def small(builds: int) -> str:
    lines = []
    for rows in (*SIZES, 1000, 2000):
        scenario = replace(LOSSES[0], rows=rows, cases_each=2, strict=True)
        warned = statistics.fmean(repeated(partial(warned_tables, scenario=scenario), builds // 10)) / TABLES
        columns = shares(scenario, ["tabgate", "too few rows"], builds)
        columns += shares(replace(scenario, correlation=0.5), ["tabgate", "too few rows"], builds)
        lines.append([rows, *columns, f"{warned:.0%}"])
    titles = [f"{way}, at {correlation}" for correlation in (0.9, 0.5) for way in ("regressed", "too few rows")]
    return tabulate(lines, ["Test rows", *titles, "Tables warned of"], tablefmt="github")


def classifier(random: np.random.Generator, rows: int, confidence: float) -> Sample:
    """Its log-odds are the true ones times `confidence`."""
    odds = random.normal(-0.5, 1.3, rows)
    labels = (random.random(rows) < expit(odds)).astype(np.int64)
    return Sample(np.arange(rows), labels, (odds > 0).astype(float), confidence * odds)


def regressor(random: np.random.Generator, rows: int, errors: str) -> Sample:
    draws = {
        "normal": random.normal(size=rows),
        "log-normal": random.lognormal(size=rows),
        "Student's t with 3 degrees of freedom": random.standard_t(3, rows),
        "normal, 2% of them ten times as large": random.normal(size=rows) * np.where(random.random(rows) < 0.02, 10, 1),
    }
    return Sample(np.arange(rows), np.zeros(rows), draws[errors])


Draw = Callable[[np.random.Generator, int], Sample]
CALIBRATED, OVERCONFIDENT = partial(classifier, confidence=1), partial(classifier, confidence=3)
ERRORS = ("normal", "log-normal", "Student's t with 3 degrees of freedom", "normal, 2% of them ten times as large")
COVERED: list[tuple[str, str, Draw]] = [
    *((name, "calibrated", CALIBRATED) for name in ("roc_auc", "f1", "accuracy", "brier", "log_loss", "ece")),
    *((name, "log-odds three times too large", OVERCONFIDENT) for name in ("brier", "log_loss", "ece")),
    *(("rmse", f"errors: {errors}", partial(regressor, errors=errors)) for errors in ERRORS),
]


def covers(number: int, name: str, draw: Draw, rows: int, truth: float) -> bool:
    _, low, high = METRICS[name][0].estimate(draw(np.random.default_rng([number, rows]), rows))
    return low <= truth <= high


def coverage(builds: int) -> str:
    lines = []
    for name, title, draw in COVERED:
        truth = METRICS[name][0].value(draw(np.random.default_rng(0), 4_000_000))
        hits = [repeated(partial(covers, name=name, draw=draw, rows=rows, truth=truth), builds) for rows in SIZES]
        lines.append([name, title, *(f"{statistics.fmean(each):.0%}" for each in hits)])
    return tabulate(lines, ["Metric", "Model", *(f"{rows} rows" for rows in SIZES)], tablefmt="github")


def grouped(random: np.random.Generator, count: int, even: bool, size: int = 25) -> tuple[NDArray[Any], NDArray[Any]]:
    """Each row's group and label. Uneven groups have log-normal sizes. Half of a label's variance is its group's."""
    sizes = np.full(count, size) if even else np.ceil(size * random.lognormal(-0.5, 1, count)).astype(int)
    groups = np.repeat(np.arange(count), sizes)
    return groups, (alike(random, groups) > 0.3).astype(np.int64)


def alike(random: np.random.Generator, groups: NDArray[Any]) -> Floats:
    """Standard normal values, correlated by 0.5 within a group."""
    return (random.normal(size=groups.max() + 1)[groups] + random.normal(size=len(groups))) / math.sqrt(2)


def grouped_sample(random: np.random.Generator, name: str, count: int, even: bool, size: int = 25) -> Sample:
    groups, labels = grouped(random, count, even, size)
    rows, noise = np.arange(len(groups)), alike(random, groups)
    if name == "rmse":
        return Sample(rows, labels.astype(float), labels + noise, groups=groups)
    scores = labels - 0.5 + noise
    return Sample(rows, labels, (scores > 0) * 1.0, scores, groups=groups)


def covers_with_groups(number: int, name: str, count: int, even: bool, truth: float) -> tuple[bool, ...]:
    """With the groups, and as if the rows were independent."""
    sample = grouped_sample(np.random.default_rng([number, count]), name, count, even)
    estimates = (METRICS[name][0].estimate(each) for each in (sample, replace(sample, groups=None)))
    return tuple(not (truth < low or high < truth) for _, low, high in estimates)


def fails_with_groups(number: int, name: str, count: int, even: bool, loss: float = 0.0) -> tuple[bool, ...]:
    """Likewise, for one case with one check at the whole of alpha. Old and new scores are correlated by 0.9."""
    random = np.random.default_rng([number, count, 1])
    groups, labels = grouped(random, count, even)
    before = alike(random, groups)
    after = 0.9 * before + math.sqrt(1 - 0.9**2) * alike(random, groups)
    scenario, case = Scenario("", checks=(name,)), Case("simulation", MODEL, "table")
    results = [result_of(scenario, case, labels, *each) for each in ((AUC, before), (AUC - loss, after))]
    failed = []
    for extras in ({GROUP: groups}, {}):
        old, new = (replace(each, predictions=replace(each.predictions, extras=extras)) for each in results)
        check = make_checks(new, Thresholds(checks=(name,), alpha=0.1))[0]
        failed.append(judge(new, Golden.of(old), check, Rules()).name == "regressed")
    return tuple(failed)


def groups(builds: int) -> str:
    designs = [(5, True), (14, True), (14, False), (50, True), (50, False)]

    def cells(work: Callable[..., tuple[bool, ...]], times: int = builds, **given: Any) -> list[str]:
        found = (repeated(partial(work, count=count, even=even, **given), times) for count, even in designs)
        return ["{:.0%} ({:.0%})".format(*np.mean(each, axis=0)) for each in found]

    lines = []
    for name in ("roc_auc", "accuracy", "f1", "log_loss", "ece", "rmse"):
        truth = METRICS[name][0].value(grouped_sample(np.random.default_rng(0), name, 4_000_000, True, size=1))
        lines.append([f"{name} is covered", *cells(covers_with_groups, name=name, truth=truth)])
    for name in ("roc_auc", "accuracy", "log_loss", "rmse", "f1"):
        times = builds // 4 if name == "f1" else builds
        lines.append([f"{name} fails with no loss", *cells(fails_with_groups, times, name=name)])
    lines.append(["roc_auc fails with 0.05 lost", *cells(fails_with_groups, name="roc_auc", loss=0.05)])
    titles = [f"{count} {'even' if even else 'uneven'} groups" for count, even in designs]
    return tabulate(lines, ["", *titles], tablefmt="github")


def main() -> None:
    parts = {part.__name__: part for part in (losses, others, small, coverage, groups)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)}; default: all")
    parser.add_argument("--builds", type=int, default=1000)
    options = parser.parse_args()
    for name in options.parts or parts:
        print(parts[name](options.builds), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
