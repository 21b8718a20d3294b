"""The memorisation probe: a class is held out of the examples, and two controls tell memory from a guess.

The shift `unseen_class` holds out class number `fold` modulo the number of classes, and tests on all its rows. That
label stays among those that a language model is offered. An estimator scores 0. `unseen_recall` is that accuracy, and
in the gate a *rise* in it is a loss. So is a rise in memory, as below, with a margin of 0.2.

Recall alone would flag a model that gives the unseen label to every row, or to every row unlike its examples. So there
are two controls, each a further request:

1. The held-out rows are mixed with the fold's test rows of the other classes. J is how much more often the right rows
   get the unseen label.
2. The same on a disguised copy: columns in another order, shifted and scaled, with no names. Novelty survives that, and
   recognition does not.

*Memory* is the first J less the second. A table is memorised when memory is at least 0.2 and its 95% interval is above
0. Otherwise it has nothing to learn, or is not memorised if the interval is under 0.2, or else is not known. The
verdict stands beside that table's scores in the reports, and in `results.csv` as `table_verdict`, where "not memorised"
is stored as `retained`. A model that both remembers a table and tells its classes apart by novelty alone is not
flagged; a high recall with a low fallback then shows in the table.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tabgate import Case, Result, Rows, Setup, Split, Trial, Watched, register_shift
from tabgate.errors import CannotRun
from tabgate.studies.diagnostics.datasets import paper_coding
from tabgate.studies.diagnostics.grid_split import GRID
from tabgate.study_api.cases import split_with_examples, train_test_rows
from tabgate.study_api.tables import apply_shift, as_numbers, take_rows, transform_all_rows

UNSEEN_CLASS = "unseen_class"
# Accuracy on a class that has no example. It cannot have been learnt from the prompt, so more of it is worse.
LEAST_MEMORY = 0.2
SIGNS = {"real own": 1, "real other": -1, "disguised own": -1, "disguised other": 1}


class Memorisation(NamedTuple):
    """`fallback` is how often rows of the other classes get the unseen label. `error` is that of `size`."""

    fallback: float
    size: float
    error: float


@register_shift(UNSEEN_CLASS, holds_class_out=True)
def _unseen_class(split: Split) -> Split:
    """Hold one class out of the examples, and test on it. The fold chooses the class."""
    # `hold_out_a_class` takes the place of the split, so nothing is left to do here.
    return split


def holds_unseen_class(case: Case) -> bool:
    return bool(case.shift.partition("+")[0] == UNSEEN_CLASS)


def hold_out_a_class(setup: Setup) -> Setup:
    """Set up the probe. Its controls mix the same rows with the fold's test rows of the other classes."""
    case, table = setup.case, setup.table
    if not table.description.classes or case.split == GRID:
        raise CannotRun("unseen_class needs a target with classes, and rows of the table to test on")
    present = np.unique(table.target)
    label = int(present[case.fold % len(present)])
    is_unseen = table.target == label
    others, held_out = take_rows(table, np.flatnonzero(~is_unseen), np.flatnonzero(is_unseen), case.rows)
    probe, shortfall = split_with_examples(case, table, others, held_out, unseen=label)

    fold = train_test_rows(case, table)
    train, seen = (rows.take(np.flatnonzero(rows.target != label)) for rows in fold)
    both = Rows(pd.concat([held_out.features, seen.features]), np.concatenate([held_out.target, seen.target]))
    mixed, _ = split_with_examples(case, table, train, both, unseen=label)
    real = apply_shift(case.shift, paper_coding(setup, mixed), setup.seed)[0]
    controls = {
        "real": setup.problem(real),
        "disguised": replace(setup.problem(disguise_table(real, setup.seed)), task_text="plain"),
    }
    return replace(
        setup, split=paper_coding(setup, probe), shortfall=shortfall, controls={**setup.controls, **controls}
    )


def disguise_table(split: Split, seed: int) -> Split:
    """The same geometry under other numbers and names, so that no row can be recognised."""
    split = as_numbers(split)
    random = np.random.RandomState(seed)
    train = split.train.features
    order = train.columns[random.permutation(train.shape[1])]
    names = {name: f"x{place}" for place, name in enumerate(order)}
    # One factor for all columns keeps the ranks of the distances between rows.
    factor = random.choice([-1, 1]) * random.uniform(1.1, 1.9)
    offsets = random.uniform(1, 3, len(order)) * train.std(ddof=0).replace(0, 1)
    decimals = (3 - np.floor(np.log10(offsets))).clip(1, 10).astype(int).to_dict()

    def change(frame: pd.DataFrame) -> pd.DataFrame:
        moved: pd.DataFrame = (frame * factor + offsets).round(decimals)
        return moved[[name for name in order if name in frame]].rename(columns=names)

    return transform_all_rows(split, change, features={}, rule="", units={})


def control_counts(trial: Trial) -> dict[str, Any]:
    """Count the readable rows, and those given the unseen label, for the held-out class and for the others."""
    setup = trial.setup
    label = int(setup.split.test.target[0])
    counts: dict[str, Any] = {"class": label}
    for name in ("real", "disguised"):
        answers = trial.controls[name]
        is_own = setup.table.target[setup.controls[name].test.index] == label
        for kind, members in {"own": is_own, "other": ~is_own}.items():
            given = answers.values[members & answers.valid]
            counts[f"{name} {kind}"] = [int((given == label).sum()), len(given)]
    return counts


def watch(result: Result) -> list[Watched]:
    """Recall cannot rise in a model that gave the unseen label to every row, so the controls are gated too."""
    if "memory" not in result.findings:
        return []
    memory = estimate_memorisation([[result.findings["memory"]]])
    return [Watched("memory", "its memory of this table", memory.size, memory.error, least_rise=LEAST_MEMORY)]


def estimate_memorisation(classes: Sequence[Sequence[Mapping[str, Any]]]) -> Memorisation:
    """The mean over the classes that were held out, each with the control counts of its folds."""
    rates, variances = [], []
    for folds in classes:
        counts = np.array([[fold[name] for name in SIGNS] for fold in folds])
        hits, rows = counts.sum(axis=0).T
        if rows.all():
            # Folds repeat the same rows, so they add no precision. One hit and one miss keep a rate of 0 uncertain.
            distinct = counts[..., 1].max(axis=0)
            eased = (hits / rows * distinct + 1) / (distinct + 2)
            rates.append(hits / rows)
            variances.append((eased * (1 - eased) / (distinct + 2)).sum())
    if not rates:
        return Memorisation(math.nan, math.nan, math.nan)
    means = np.mean(rates, axis=0)
    return Memorisation(float(means[1]), float(means @ list(SIGNS.values())), math.sqrt(sum(variances)) / len(rates))
