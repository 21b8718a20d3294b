"""How often the gate is right, on simulated builds whose true loss is known. It exits with 1 if a bound is missed.

python perf/gate.py [--builds 400] [false_passes] [team_false_passes] [same] [retrained] [rows] [spread] [until_sure]
"""

import argparse
import itertools
import math
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import binom
from tabulate import tabulate

from tabgate.compare.checks import make_checks
from tabgate.compare.decision import rows_for_retraining
from tabgate.compare.pooled_over_cases import PooledCheck, with_pooled_loss
from tabgate.core.settings import GateSettings

sys.path.append(str(Path(__file__).parents[1] / "tests"))
simulated = import_module("support.builds")
World, LIMITS = simulated.World, simulated.LIMITS

SIZES = (30, 100, 300, 1000, 10_000, 100_000)
CORRELATIONS = (0.0, 0.9, 1.0)
EVEN, FIFTH, TENTH, RARE, THREE = (0.5, 0.5), (0.8, 0.2), (0.9, 0.1), (0.98, 0.02), (0.6, 0.35, 0.05)
OF_DECISIONS = ("accuracy", "balanced_accuracy", "f1")
OF_PROBABILITIES = ("clipped_log_loss", "log_loss", "brier", "ece")
OF_TEAMS = ("average_precision", "precision@0.3", "recall@0.3", "mcc", "recall_at_precision@0.6", "recall_at_fpr@0.05")
OF_TEAMS_NUMBERS = ("mae", "r2", "pinball@0.9")
MAX_FALSE, LEAST_TRUE = 0.05, 0.95

# What a part prints, and whether its bounds hold.
Outcome = tuple[str, bool]


def in_parallel(work: Callable[..., Any], arguments: Iterable[tuple[Any, ...]]) -> list[Any]:
    with ProcessPoolExecutor() as pool:
        return [each.result() for each in [pool.submit(work, *own) for own in arguments]]


def table(lines: list[list[Any]], titles: list[str]) -> str:
    return tabulate(lines, titles, tablefmt="github", disable_numparse=True)


def worlds_for(name: str) -> Iterator[Any]:
    """Beside ruined rows the others move a little, since the very same scores would mean the same model."""
    if name in OF_TEAMS:
        for shares in (FIFTH, RARE):
            yield World(shares, auc=0.95)
            yield from (World(shares, 0.999, harm, auc=0.95) for harm in ("ruined", "ruined in the rare class"))
        return
    if name in OF_TEAMS_NUMBERS:
        for errors in ("normal", "2% ten times as large"):
            yield from (World((), errors=errors), World((), 0.999, "ruined", errors))
        return
    shifted = name.startswith("de")
    if name in ("rmse", "own: MAE", "delta of rmse"):
        for errors in ["normal"] if shifted else simulated.ERRORS:
            yield from (World((), correlation, errors=errors, shifted=shifted) for correlation in CORRELATIONS)
            yield World((), 0.999, "ruined", errors, shifted=shifted)
        return
    for shares in (EVEN, RARE) if name.startswith("own") else (EVEN, RARE, THREE):
        yield from (World(shares, correlation, shifted=shifted) for correlation in CORRELATIONS)
        yield from (World(shares, 0.999, harm, shifted=shifted) for harm in ("ruined", "ruined in the rare class"))
        if name in OF_PROBABILITIES:
            yield World(shares, 0.9, "overconfident")
        if name in OF_DECISIONS and shares != THREE:
            yield World(shares, 1.0, "ruined", answers_only=True)


def count_passes(title: str, world: Any, builds: int) -> dict[int, tuple[int, int]]:
    """By the number of rows, how many of how many builds pass, each of which has lost just the margin."""
    name = title.removesuffix(" of rmse")
    severity = simulated.exact_severity_for(world, name)
    counts = {}
    for rows in () if severity is None else SIZES:
        # The jackknife of a user's metric computes it 4,000 times.
        cost = max(rows / 1000, 1) ** 0.75 * (max(rows, 300) / 100 if name.startswith("own") else 1)
        times = round(builds / cost)
        random = np.random.default_rng([rows, len(title)])
        if times >= builds / 100:
            counts[rows] = sum(simulated.passes(world, name, rows, severity, random) for _ in range(times)), times
    return counts


def false_passes(builds: int) -> Outcome:
    names = ["roc_auc", *OF_DECISIONS, *OF_PROBABILITIES, "rmse", "delta", "delta_roc_auc", "delta of rmse"]
    return false_passes_of([*names, *simulated.OWN], builds)


def team_false_passes(builds: int) -> Outcome:
    return false_passes_of([*OF_TEAMS, *OF_TEAMS_NUMBERS], builds)


def false_passes_of(names: list[str], builds: int) -> Outcome:
    """The share over all worlds, and in brackets that of the worst world that was tried 100 times or more."""
    tasks = [(name, world, builds) for name in names for world in worlds_for(name)]
    found = defaultdict(lambda: defaultdict(list))
    too_often = []
    for (name, world, _), counts in zip(tasks, in_parallel(count_passes, tasks), strict=True):
        for rows, (passed, times) in counts.items():
            found[name][rows].append((passed, times))
            # The allowance is for the simulation's own noise.
            if passed > binom.ppf(0.995, times, MAX_FALSE):
                too_often.append(f"{name} passes {passed} of {times} builds on {rows} rows: {world}")

    def cell(counts: list[tuple[int, int]]) -> str:
        if not counts:
            return ""
        passed, times = np.sum(counts, axis=0)
        worst = max((passed / times for passed, times in counts if times >= 100), default=None)
        return f"{passed / times:.1%}" + ("" if worst is None else f" ({worst:.1%})")

    lines = [[name, len(own[30]), *(cell(own[rows]) for rows in SIZES)] for name, own in found.items()]
    return "\n".join([table(lines, ["Metric", "Worlds", *(f"{rows:,}" for rows in SIZES)]), *too_often]), not too_often


def rounded(result: Any, random: np.random.Generator) -> Any:
    """As another machine might compute it, from weights that were saved anew."""
    predictions = result.predictions
    own = predictions.values if predictions.scores is None else predictions.scores
    moved = own * (1 + 1e-6 * random.normal(size=own.shape))
    predictions = replace(predictions, **{"values" if predictions.scores is None else "scores": moved})
    return replace(result, predictions=predictions, provenance={**result.provenance, "weights": "saved anew"})


def count_same(world: Any, rows: int, times: int) -> list[float]:
    random = np.random.default_rng(rows)
    verdicts = []
    while len(verdicts) < times:
        old, ruined = world.builds(random, rows, severity=0.1)
        if world.shares and len(set(old.labels)) < 2:
            continue
        verdicts.append([simulated.verdict_of(old, new).verdict for new in (old, rounded(old, random), ruined)])
    return np.mean(np.array(verdicts) == "passed", axis=0).tolist()


def same(builds: int) -> Outcome:
    """The last column is the one exception to the bound: a build that equals the golden on every row that was seen."""
    worlds = [World(shares, 1.0, "ruined") for shares in (EVEN, RARE, THREE)]
    worlds += [World((), 1.0, "ruined", errors) for errors in ("normal", "log-normal")]
    lines = []
    for rows in SIZES:
        shares = np.mean(
            in_parallel(count_same, [(each, rows, max(builds * 30 // rows, 2)) for each in worlds]), axis=0
        )
        lines.append([f"{rows:,}", *shares])
    holds = all(line[1:3] == [1, 1] for line in lines)
    titles = ["Rows", "The same model passes", "Rounded", "A tenth of rows ruined, the rest identical"]
    return table([[line[0], *(f"{share:.1%}" for share in line[1:])] for line in lines], titles), holds


def count_verdicts(world: Any, rows: int, builds: int, groups: tuple[float, ...] = ()) -> list[float]:
    """The shares of equally good builds that pass, and that are called worse."""
    random = np.random.default_rng([rows, len(world.shares)])
    verdicts = []
    for _ in range(builds):
        old, new = world.builds(random, rows)
        if groups:
            exhibits = {"group region": random.choice(len(groups), rows, p=groups).astype(str)}
            new = replace(new, findings={"subgroups": ["region"]}, exhibits=exhibits)
        verdicts.append(simulated.verdict_of(old, new).verdict)
    return [verdicts.count(word) / builds for word in ("passed", "worse")]


def retrained(builds: int) -> Outcome:
    """The bound is for the first lines. The others show what 1,000 rows cannot do."""
    within = {
        **{
            f"{shares[1]:.0%} positives, AUC {auc}": (World(shares, auc=auc), ())
            for shares, auc in itertools.product((EVEN, FIFTH), (0.7, 0.8, 0.95))
        },
        "50% positives, AUC 0.8, three subgroups": (World(), (0.6, 0.3, 0.1)),
        "three even classes": (World((1 / 3,) * 3), ()),
        "regression, normal errors": (World(()), ()),
    }
    beyond = {
        "10% positives, AUC 0.8": (World(TENTH), ()),
        "regression, log-normal errors": (World((), errors="log-normal"), ()),
    }
    worlds = within | beyond
    found = in_parallel(count_verdicts, [(world, 1000, builds, groups) for world, groups in worlds.values()])
    lines = [[title, *(f"{share:.1%}" for share in shares)] for title, shares in zip(worlds, found, strict=True)]
    holds = all(passed >= LEAST_TRUE for passed, _ in found[: len(within)])
    return table(lines, ["1,000 rows, correlation 0.9", "Passes", "Called worse"]), holds


def rows_needed(world: Any, limits: GateSettings, builds: int) -> str:
    """As the gate states it for a golden, and how many equally good builds then pass."""
    random = np.random.default_rng(0)
    stated = []
    for _ in range(9):
        # Few enough to need more, and enough to hold some of a rare class.
        size = 300 if min(world.shares or [1]) > 0.1 else round(40 / min(world.shares))
        old, _ = world.builds(random, size)
        stated.append(max(rows_for_retraining(each, old.sample) or size for each in make_checks(old, limits)))
    rows = int(np.median(stated))
    times = max(min(builds, 500 * builds // rows), 20)
    passed = sum(simulated.verdict_of(*world.builds(random, rows), limits).verdict == "passed" for _ in range(times))
    return f"{rows:,} ({passed / times:.0%})"


def rows(builds: int) -> Outcome:
    worlds = {f"{shares[1]:.0%} positives": World(shares) for shares in (EVEN, FIFTH, TENTH, RARE)}
    worlds |= {"regression, normal errors": World(()), "regression, log-normal errors": World((), errors="log-normal")}
    defaults = {name: simulated.metric_of(World(), name) for name in ("roc_auc", *OF_DECISIONS, "clipped_log_loss")}
    margins = {name: metric.margin for name, metric in defaults.items()} | {"rmse": 0.1}
    settings = [GateSettings(margin={name: times * margin for name, margin in margins.items()}) for times in (1, 0.4)]
    found = iter(in_parallel(rows_needed, [(world, each, builds) for world in worlds.values() for each in settings]))
    lines = [[title, *itertools.islice(found, len(settings))] for title in worlds]
    return table(lines, ["Rows needed (builds that then pass)", "Default margins", "0.4 of those"]), True


def count_failures(lost: float, tables: int, shared: bool, rows: int, early: bool, builds: int) -> list[float]:
    """Of builds of 20 cases: the shares that fail the pooled check, and that fail at all."""
    world = World()
    severity = simulated.severity_for(world, "roc_auc", lost / 0.05) if lost else 0.0
    failed = []
    for build in range(builds):
        random, pools, by_a_case = np.random.default_rng([build, tables]), PooledCheck(), False
        for number in range(tables):
            labels = random.choice(2, rows)
            for seed in range(20 // tables):
                noise = np.random.default_rng([build, number, 1]) if shared else None
                pair = world.on_labels(random, labels, severity, noise, dataset=f"table{number}", seed=seed)
                verdict, new = (
                    simulated.until_sure(*pair, cases=20) if early else (simulated.verdict_of(*pair, cases=20), pair[1])
                )
                record, influence = with_pooled_loss(new.record(), verdict.losses[0])
                pools.add(record, new.arrays() | influence)
                by_a_case |= verdict.fails
        (pooled,) = pools.judge(LIMITS)
        failed.append([pooled.fails, pooled.fails or by_a_case])
    return np.mean(failed, axis=0).tolist()


def spread(builds: int) -> Outcome:
    designs = [(10, False, 1000, False), (10, True, 1000, False), (1, True, 1000, False), (10, True, 4000, True)]
    tasks = [(lost, *design, builds // 5) for design in designs for lost in (0.0, 0.01, 0.02)]
    found = in_parallel(count_failures, tasks)
    lines = [
        [
            f"{lost:g}",
            tables,
            "shared" if shared else "apart",
            f"{rows:,}{', until sure' * early}",
            *(f"{each:.1%}" for each in shares),
        ]
        for (lost, tables, shared, rows, early, _), shares in zip(tasks, found, strict=True)
    ]
    caught = all(
        shares[1] >= LEAST_TRUE
        for (lost, tables, *_), shares in zip(tasks, found, strict=True)
        if lost == 0.02 and tables > 1
    )
    return table(lines, ["ROC-AUC lost", "Tables", "Noise", "Rows", "Pooled check fails", "Build fails"]), caught


def count_early(world: Any, name: str, margins: float | None, rows: int, builds: int) -> list[float]:
    """The share that passes, and the mean and the largest share of rows asked. With no `margins`, it is unchanged."""
    random = np.random.default_rng([rows, len(name)])
    limits = GateSettings(checks=(name,)) if margins in (0.5, 1) else LIMITS
    severity = simulated.severity_for(world, name, margins) if margins else 0.0
    found = []
    for _ in range(builds):
        old, new = world.builds(random, rows, severity)
        if margins is None:
            old = new = replace(old, provenance={**old.provenance, "served": "by an API"})
        verdict, part = simulated.until_sure(old, new, limits)
        found.append([verdict.verdict == "passed", len(part.rows) / rows])
    return [*np.mean(found, axis=0), np.max(found, axis=0)[1]]


def until_sure(builds: int) -> Outcome:
    ruined = World(correlation=0.999, harm="ruined")
    scenarios = {
        "lost the margin in roc_auc": (World(), "roc_auc", 1, 10_000),
        "lost the margin in roc_auc, 2% positives": (World(RARE), "roc_auc", 1, 10_000),
        "lost the margin in accuracy, in a few rows": (ruined, "accuracy", 1, 10_000),
        "lost the margin in balanced_accuracy": (World(FIFTH), "balanced_accuracy", 1, 10_000),
        "lost the margin in clipped_log_loss, in a few rows": (ruined, "clipped_log_loss", 1, 10_000),
        "lost the margin in rmse": (World(()), "rmse", 1, 10_000),
        "lost the margin in rmse, in a few rows": (World((), 0.999, "ruined"), "rmse", 1, 10_000),
        "lost the margin in rmse, Student's t(3)": (World((), errors="Student's t(3)"), "rmse", 1, 10_000),
        "retrained, 1,000 rows": (World(), "roc_auc", 0, 1000),
        "retrained": (World(), "roc_auc", 0, 10_000),
        "retrained, with half of the margin lost": (World(), "roc_auc", 0.5, 10_000),
        "ruined to chance": (World(), "roc_auc", 6, 10_000),
        "unchanged behind an API": (World(), "roc_auc", None, 10_000),
        "unchanged behind an API, 20% positives": (World(FIFTH), "roc_auc", None, 10_000),
        "unchanged behind an API, regression": (World(()), "rmse", None, 10_000),
    }
    found = dict(
        zip(scenarios, in_parallel(count_early, [(*each, builds) for each in scenarios.values()]), strict=True)
    )
    holds = True
    for title, (passed, _, most) in found.items():
        if title.startswith("lost"):
            holds &= passed <= MAX_FALSE + 2 * math.sqrt(MAX_FALSE / builds)
        else:
            holds &= passed >= LEAST_TRUE if title.startswith("retrained") else most <= 0.1
    lines = [[title, *(f"{share:.1%}" for share in shares)] for title, shares in found.items()]
    return table(lines, ["10,000 rows, until sure", "Passes", "Rows asked, mean", "At most"]), holds


def main() -> int:
    parts = {
        part.__name__: part for part in (false_passes, team_false_passes, same, retrained, rows, spread, until_sure)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)}; default: all")
    parser.add_argument("--builds", type=int, default=400)
    options = parser.parse_args()
    missed = []
    for name in options.parts or parts:
        text, holds = parts[name](options.builds)
        print(text, end="\n\n", flush=True)
        missed += [] if holds else [name]
    if missed:
        print(f"missed a bound: {', '.join(missed)}")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
