"""From a case to the rows that its model is given: split, draw shots, shift."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from tabgate.data.grids import with_grid
from tabgate.data.shots import draw_shots
from tabgate.data.splits import CV, GRID, OWN, Rows, Split, hold_class_out, split_table
from tabgate.data.table import Table
from tabgate.errors import CannotRun
from tabgate.models.predictions import Asking, Problem, Source
from tabgate.run.case import Case
from tabgate.run.result import Caveat
from tabgate.shifts import NONE, apply_shift
from tabgate.shifts.numbers import as_numbers, disguised


@dataclass(frozen=True, eq=False)
class Setup:
    """`plain` is the split before any shift. A shifted case is also asked about those rows, as `intact`, for Δ.

    With a class held out, `controls` are further problems, each with the labels of its test rows.
    """

    table: Table
    plain: Split
    splits: list[Split]
    problems: list[Problem]
    intact: Problem | None
    controls: Mapping[str, tuple[Problem, Rows]]
    caveats: list[Caveat]

    @property
    def all_problems(self) -> list[Problem]:
        return [*self.problems, *filter(None, [self.intact]), *(problem for problem, _ in self.controls.values())]


def set_up(case: Case, table: Table, search_steps: int) -> Setup:
    seed, table = case.seed or 0, with_grid(table) if case.split == GRID else table
    asking = Asking(case.protocol, case.prompts, case.orders, case.effort, case.split == GRID, case.probe == "rule")
    source = Source(table.spellings, table.dataset.rename, bool(table.dataset.test_file) and case.split == OWN)

    def problem(*alike: Split) -> Problem:
        first = alike[0]
        test = pd.concat([split.test.features for split in alike]) if len(alike) > 1 else first.test.features
        told = case.serializer, case.task_text, search_steps, asking, source
        return Problem(first.description, first.examples, test, seed, *told)

    plain, shortfall = _with_examples(case, table, *split_table(table, case.fold, case.rows, case.split))
    start, controls = plain, {}
    if case.holds_class_out:
        start, mixed, shortfall = _without_a_class(case, table)
        real = apply_shift(case.shift, mixed, seed)[0]
        controls["real"] = problem(real), real.test
        controls["disguised"] = replace(problem(disguised(real, seed)), task_text="plain"), real.test
    splits = apply_shift(case.shift, start, seed)

    # Splits that differ only in their test rows are asked together.
    groups = itertools.groupby(splits, lambda split: (id(split.description), split.examples, [*split.test.features]))
    problems = [problem(*alike) for _, alike in groups]
    paired = case.shift != NONE and not controls and all(_same_questions(split, plain) for split in splits)
    intact = problem(plain) if paired else None
    return Setup(table, plain, splits, problems, intact, controls, _data_caveats(case, table, shortfall))


def _with_examples(case: Case, table: Table, train: Rows, test: Rows, unseen: int | None = None) -> tuple[Split, str]:
    examples, shortfall = draw_shots(
        train, table.description, case.shots, case.seed or 0, case.ratio, case.order, unseen
    )
    split = Split(table.description, train, examples, test)
    return as_numbers(split) if case.split == CV else split, shortfall


def _without_a_class(case: Case, table: Table) -> tuple[Split, Split, str]:
    """The probe, and its control: the same rows among the fold's test rows of the other classes."""
    if not table.description.classes or case.split == GRID:
        raise CannotRun("unseen_class needs a target with classes, and rows of the table to test on")
    present = np.unique(table.target)
    label = int(present[case.fold % len(present)])
    others, held_out = hold_class_out(table, label, case.rows)
    probe, shortfall = _with_examples(case, table, others, held_out, label)
    fold = split_table(table, case.fold, case.rows, case.split)
    train, seen = (part.take(np.flatnonzero(part.target != label)) for part in fold)
    both = Rows(pd.concat([held_out.features, seen.features]), np.concatenate([held_out.target, seen.target]))
    return probe, _with_examples(case, table, train, both, label)[0], shortfall


def _same_questions(shifted: Split, intact: Split) -> bool:
    """Whether a shift has kept to the intact test rows and their labels."""
    places = intact.test.features.index.get_indexer(shifted.test.features.index)
    kept = shifted.description.task == intact.description.task and (places >= 0).all()
    return bool(kept and np.array_equal(intact.test.target[places], shifted.test.target))


def _data_caveats(case: Case, table: Table, shortfall: str) -> list[Caveat]:
    dataset, notes = table.dataset, dict(table.notes)
    if shortfall:
        notes[shortfall] = shortfall
    if dataset.leaks:
        names = ", ".join(dataset.rename.get(name, name) for name in dataset.leaks)
        kept = ", kept so that figures compare with published ones" * bool(dataset.suite)
        notes["known leak"] = f"the target can be read off {names}{kept}"
    if dataset.source.startswith("openml-task") and not table.folds and case.split != CV:
        notes["split"] = f"{table.origin} comes without the OpenML task's folds, so other rows are tested"
    return [Caveat(dataset.name, kind, text) for kind, text in notes.items()]
