"""From a table to the rows that a model is given: split, draw the examples, shift."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from tabgate.data.catalog import RECIPES, REMOTE_SOURCE
from tabgate.data.shots import BALANCED, draw_shots
from tabgate.data.splits import CV, OWN, SPLITS, Rows, Split, split_table
from tabgate.data.table import Table
from tabgate.errors import CannotRun, UsageError
from tabgate.models.language.chains import with_methods
from tabgate.models.language.methods import DEFAULT, parse_chain
from tabgate.models.language.protocols import Protocol
from tabgate.models.predictions import Problem, Source
from tabgate.prompts.serializers import SERIALIZERS
from tabgate.prompts.templates import TEMPLATES
from tabgate.running.axes import asks_by_row, picks_examples, protocol_of, seeded_split_of
from tabgate.running.case import Case
from tabgate.running.record import Caveat
from tabgate.running.study import STUDIES
from tabgate.shifts.registry import NONE, apply_shift

FEW_GROUPS = 10
UNUSED_DESCRIPTIONS = (
    "the descriptions of its columns are not in the prompt; "
    "the serializer list shows them, and so does a template that uses descriptions"
)


@dataclass(frozen=True, eq=False)
class Setup:
    """All that is settled of a case before its model is asked. A study's `prepare` gives a changed copy.

    Attributes:
        case: The point of the grid.
        table: The whole table.
        split: Its `train`, `examples` and `test` rows, before the case's shift.
        protocol: How a language model is asked.
        shortfall: Why there are fewer examples than shots, if there are.
        controls: Further problems for the model, by name. Their predictions go to the study's `measure`.
        caveats: What the user should be told.
        provenance: What a failed gate should name if it changes.
    """

    case: Case
    table: Table
    split: Split
    protocol: Protocol | None = None
    search_steps: int = 0
    shortfall: str = ""
    controls: Mapping[str, Problem] = field(default_factory=dict)
    caveats: tuple[Caveat, ...] = ()
    provenance: Mapping[str, str] = field(default_factory=dict)

    @property
    def seed(self) -> int:
        return int(self.case.seed or 0)

    @cached_property
    def shifted(self) -> list[Split]:
        """A shift may make several splits of one."""
        return apply_shift(self.case.shift, self.split, self.seed)

    @cached_property
    def problems(self) -> list[Problem]:
        """Splits that differ only in their test rows are asked together."""

        def asked_alike(split: Split) -> object:
            return id(split.description), split.examples, self._train_of(split), list(split.test.features)

        return [self.problem(*alike) for _, alike in itertools.groupby(self.shifted, asked_alike)]

    @cached_property
    def intact(self) -> Problem | None:
        """The rows before the shift, which Δ is taken against. None unless the shift has kept to them."""
        if self.case.shift == NONE or self.case.holds_class_out:
            return None
        paired = all(_same_questions(shifted, self.split) for shifted in self.shifted)
        return self.problem(self.split) if paired else None

    @property
    def all_problems(self) -> list[Problem]:
        return [*self.problems, *filter(None, [self.intact]), *self.controls.values()]

    def problem(self, *alike: Split) -> Problem:
        """What the model sees of these splits, which share their examples."""
        case, first = self.case, alike[0]
        return Problem(
            description=first.description,
            examples=first.examples,
            test=pd.concat([split.test.features for split in alike]) if len(alike) > 1 else first.test.features,
            seed=self.seed,
            serializer=case.serializer,
            task_text=case.task_text,
            search_steps=self.search_steps,
            protocol=self.protocol,
            axes=case.axes,
            source=self._source,
            template=case.template,
            shots=len(first.train) if case.shots == "all" else case.shots,
            train=self._train_of(first),
        )

    @cached_property
    def _source(self) -> Source:
        table, dataset = self.table, self.table.dataset
        return Source(
            spellings=table.spellings,
            renamed=dataset.rename,
            dataset=dataset.name,
            fingerprint=table.fingerprint,
            cells=table.features,
            is_held_out=dataset.held_out or (bool(dataset.test_file) and self.case.split == OWN),
            is_own=not dataset.suite and not REMOTE_SOURCE.fullmatch(dataset.source),
            numbers_classes=bool(dataset.classes),
        )

    def _train_of(self, split: Split) -> Rows | None:
        return split.train if self.case.method != DEFAULT or self.case.model.tags.reads_train else None


def set_up(case: Case, table: Table, search_steps: int) -> Setup:
    splitter = SPLITS[case.split]
    if table.keys is not None and (case.split != OWN or case.holds_class_out):
        culprit = case.shift if case.holds_class_out else f"split={case.split}"
        raise CannotRun(f"{table.dataset.name} declares split_by, which {culprit} would not keep to")
    if splitter.table:
        table = splitter.table(table)
    split, shortfall = with_examples(case, table, *split_for(case, table))
    protocol = protocol_of(case) if case.method == DEFAULT else with_methods(parse_chain(case.method))
    shortfall = "" if picks_examples(case) else shortfall
    setup = Setup(case, table, split, protocol=protocol, search_steps=search_steps, shortfall=shortfall)
    for name, study in STUDIES.entries.items():
        if study.prepare:
            setup = study.prepare(setup)
            if not isinstance(setup, Setup):
                raise UsageError(f"the study {name}: prepare has to give a Setup, as dataclasses.replace(setup) does")
    return replace(setup, caveats=(*_caveats_of_the_table(setup), *_caveats_of_the_prompt(setup), *setup.caveats))


def split_for(case: Case, table: Table) -> tuple[Rows, Rows]:
    """The training rows and the test rows."""
    by_seed = seeded_split_of(case)
    if by_seed:
        return by_seed.split(table, case.seed or 0, case.fold, case.rows)
    return split_table(table, case.fold, case.rows, case.split)


def with_examples(case: Case, table: Table, train: Rows, test: Rows, unseen: int | None = None) -> tuple[Split, str]:
    """The split, and why it has fewer examples than shots. An `unseen` class leaves its share to the others."""
    by_seed = seeded_split_of(case)
    as_usual = (case.ratio, case.order, unseen) == (BALANCED, DEFAULT, None)
    if by_seed and by_seed.examples and as_usual and case.shots not in (0, "all"):
        return Split(table.description, train, by_seed.draw(train, case.shots, case.seed or 0), test), ""
    examples, shortfall = draw_shots(
        train, table.description, case.shots, seed=case.seed or 0, ratio=case.ratio, order=case.order, unseen=unseen
    )
    return Split(table.description, train, examples, test), shortfall


def _same_questions(shifted: Split, intact: Split) -> bool:
    """Whether a shift has kept to the intact test rows and their labels."""
    places = intact.test.features.index.get_indexer(shifted.test.features.index)
    kept = shifted.description.task == intact.description.task and (places >= 0).all()
    return bool(kept and np.array_equal(intact.test.target[places], shifted.test.target))


def _caveats_of_the_table(setup: Setup) -> list[Caveat]:
    table, dataset = setup.table, setup.table.dataset
    notes = dict(table.notes)
    if setup.shortfall:
        notes[setup.shortfall] = setup.shortfall
    if dataset.leaks:
        names = ", ".join(dataset.rename.get(name, name) for name in dataset.leaks)
        notes["known leak"] = f"the target can be read off {names}"
        if dataset.suite:
            notes["known leak"] += ", kept so that figures compare with published ones"
    if dataset.source.startswith("openml-task") and not (table.folds or dataset.split_by) and setup.case.split != CV:
        notes["note split"] = f"as declared, {table.origin} is split by tabgate, and not by its OpenML task's folds"
    if table.groups is not None:
        count = len(np.unique(table.groups[setup.split.test.features.index]))
        if count == 1:
            notes["gate groups"] = "the test rows are of one group, so intervals say nothing of other groups"
        elif count < FEW_GROUPS:
            notes["gate groups"] = f"the test rows are of {count} groups, so intervals are wide"
    return [Caveat(dataset.name, kind, text) for kind, text in notes.items()]


def _caveats_of_the_prompt(setup: Setup) -> list[Caveat]:
    case, description = setup.case, setup.split.description
    if not asks_by_row(case):
        return []
    template = TEMPLATES[case.template]
    caveats = []
    template.check_order(description)
    # The catalog's tables all have descriptions, which nobody who runs them has written for that run.
    is_own = setup.table.dataset.suite in ("", RECIPES)
    shown = "descriptions" in template.uses if template.user else SERIALIZERS[case.serializer].glossary
    if description.features and is_own and not shown and case.task_text != "plain":
        caveats.append(Caveat(case.dataset, "descriptions", UNUSED_DESCRIPTIONS))
    return caveats
