"""Prepares the rows that a model is given: splits the table, draws the examples and applies the shift."""

import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from tabgate.core.hooks import Hooks
from tabgate.data.dataset_declaration import RECIPES, REMOTE_SOURCE
from tabgate.data.sources.catalog import is_user_declared
from tabgate.data.splits.rows import Rows, Split
from tabgate.data.splits.shots import BALANCED, draw_shots
from tabgate.data.splits.train_test import CV_SPLIT, OWN_SPLIT, SPLITS, split_table
from tabgate.data.table import Table
from tabgate.errors import CannotRun, UsageError
from tabgate.models.language.method_chain import protocol_with_methods
from tabgate.models.language.methods import DEFAULT, parse_chain
from tabgate.models.language.protocols import ProblemWithProtocol, Protocol
from tabgate.models.predictions import Problem, TableSource
from tabgate.prompts.serializers import SERIALIZERS
from tabgate.prompts.templates import FIRST_DEFAULT, TEMPLATES
from tabgate.results.case_definition import Case, protocol_of
from tabgate.results.record import Caveat
from tabgate.running.axes import asks_by_row, custom_split_of, picks_examples
from tabgate.running.thresholds import validation_splits
from tabgate.shifts.registry import NO_SHIFT, apply_shift
from tabgate.stats.sample import count_rows

FEW_GROUPS = 10
UNUSED_DESCRIPTIONS = (
    "the descriptions of its columns are not in the prompt; "
    "the serializer list shows them, and so does a template that uses descriptions"
)


@dataclass(frozen=True, eq=False)
class Setup:
    """Everything about a case that is decided before its model is asked. A study's `prepare` returns a changed copy.

    Attributes:
        case: The point of the grid.
        table: The whole table.
        split: Its `train`, `examples` and `test` rows, before the case's shift.
        protocol: How a language model is asked.
        shortfall: Why there are fewer examples than shots, if there are.
        controls: Further problems for the model, by name. Their predictions go to the study's `measure`.
        caveats: What the user should be told.
        provenance: What a failed gate should name if it changes.
        kept_template: A template that takes the place of the case's own.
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
    kept_template: str = ""

    @property
    def seed(self) -> int:
        return int(self.case.seed or 0)

    @cached_property
    def shifted(self) -> list[Split]:
        """The splits after the shift. A shift such as `random` makes several."""
        return apply_shift(self.case.shift, self.split, self.seed)

    @cached_property
    def problems(self) -> list[Problem]:
        """What the model is asked. Splits that differ only in their test rows become one problem."""

        def asked_alike(split: Split) -> object:
            return id(split.description), split.examples, self._train_of(split), list(split.test.features)

        return [self.problem(*alike) for _, alike in itertools.groupby(self.shifted, asked_alike)]

    @cached_property
    def intact(self) -> Problem | None:
        """The problem before the shift, against which Δ is measured. None if the shift changed the rows or labels."""
        if self.case.shift == NO_SHIFT or self.case.holds_class_out:
            return None
        paired = all(_keeps_test_rows(shifted, self.split) for shifted in self.shifted)
        return self.problem(self.split) if paired else None

    @cached_property
    def validation(self) -> list[Split]:
        """Splits of the training rows alone, if the table's threshold is to be chosen."""
        if not isinstance(self.table.dataset.threshold, str):
            return []
        return validation_splits(self.table, self.shifted[0], self.case.model.tags.trained, self.seed)

    @property
    def all_problems(self) -> list[Problem]:
        further = [*filter(None, [self.intact]), *self.controls.values(), *map(self.problem, self.validation)]
        return [*self.problems, *further]

    def problem(self, *alike: Split) -> Problem:
        """What the model sees of these splits, which share their examples."""
        case, first = self.case, alike[0]
        return ProblemWithProtocol(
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
            template=self.kept_template or case.template,
            shots=len(first.train) if case.shots == "all" else case.shots,
            train=self._train_of(first),
        )

    @cached_property
    def _source(self) -> TableSource:
        table, dataset = self.table, self.table.dataset
        return TableSource(
            spellings=table.spellings,
            renamed=dataset.rename,
            dataset=dataset.name,
            fingerprint=table.fingerprint,
            cells=table.features,
            original=table.original,
            is_held_out=dataset.held_out
            or (self.case.split == OWN_SPLIT and (bool(dataset.test_file) or not len(self.split.train))),
            is_own=not dataset.suite and not REMOTE_SOURCE.fullmatch(dataset.source),
            numbers_classes=bool(dataset.classes),
            positive_is_known=table.positive_is_known,
            ids=table.ids,
            target=dataset.target,
            columns=(
                *table.features.columns,
                *dataset.rename,
                *dataset.drop,
                *(name for _, name in dataset.special_columns),
            ),
        )

    def _train_of(self, split: Split) -> Rows | None:
        return split.train if self.case.method != DEFAULT or self.case.model.tags.reads_train else None


PREPARE_HOOKS = Hooks[Callable[[Setup], Setup]]()


def prepare_case(case: Case, table: Table, search_steps: int, keeps_first_prompt: str = "") -> Setup:
    """`keeps_first_prompt` is the reason, if there is one, to ask with the first version of the default prompt."""
    splitter = SPLITS[case.split]
    if table.keys is not None and (case.split != OWN_SPLIT or case.holds_class_out):
        culprit = case.shift if case.holds_class_out else f"split={case.split}"
        raise CannotRun(f"{table.dataset.name} declares split_by, which {culprit} would ignore")
    if splitter.table:
        table = splitter.table(table)
    train, test = train_test_rows(case, table)
    if table.ids and case.shift != NO_SHIFT:  # A shift's noise goes by position.
        test = Rows(table.features, table.target).take(table.ids.in_order(test.features.index.to_numpy()))
    split, shortfall = split_with_examples(case, table, train, test)
    protocol = protocol_of(case) if case.method == DEFAULT else protocol_with_methods(parse_chain(case.method))
    shortfall = "" if picks_examples(case) else shortfall
    setup = Setup(case, table, split, protocol=protocol, search_steps=search_steps, shortfall=shortfall)
    if keeps_first_prompt:
        note = f"it is asked with the template {FIRST_DEFAULT}, {keeps_first_prompt}"
        setup = replace(
            setup, kept_template=FIRST_DEFAULT, caveats=(Caveat(case.model.name, "note first prompt", note),)
        )
    for name, prepare in PREPARE_HOOKS.in_order().items():
        setup = prepare(setup)
        if not isinstance(setup, Setup):
            raise UsageError(f"the study {name}: prepare has to return a Setup, as dataclasses.replace(setup) does")
    return replace(setup, caveats=(*_table_caveats(setup), *_prompt_caveats(setup), *setup.caveats))


def train_test_rows(case: Case, table: Table) -> tuple[Rows, Rows]:
    """The training rows and the test rows."""
    by_seed = custom_split_of(case)
    if by_seed:
        return by_seed.split(table, case.seed or 0, case.fold, case.rows)
    return split_table(table, case.fold, case.rows, case.split)


def split_with_examples(
    case: Case, table: Table, train: Rows, test: Rows, unseen: int | None = None
) -> tuple[Split, str]:
    """Draw the examples, and return the split and any reason for a shortfall. The class `unseen` gets no example."""
    if not len(train):
        if case.shots != 0 and not case.model.tags.trained:
            raise CannotRun(
                f"{table.dataset.name} has no training rows to take examples from; declare them as its `file`"
            )
        return Split(table.description, train, train, test), ""
    by_seed = custom_split_of(case)
    as_usual = (case.ratio, case.order, unseen) == (BALANCED, DEFAULT, None)
    if by_seed and by_seed.examples and as_usual and case.shots not in (0, "all"):
        return Split(table.description, train, by_seed.draw(train, case.shots, case.seed or 0), test), ""
    examples, shortfall = draw_shots(
        train, table.description, case.shots, seed=case.seed or 0, ratio=case.ratio, order=case.order, unseen=unseen
    )
    return Split(table.description, train, examples, test), shortfall


def _keeps_test_rows(shifted: Split, intact: Split) -> bool:
    """Whether a shift has kept to the intact test rows and their labels."""
    places = intact.test.features.index.get_indexer(shifted.test.features.index)
    kept = shifted.description.task == intact.description.task and (places >= 0).all()
    return bool(kept and np.array_equal(intact.test.target[places], shifted.test.target))


def _table_caveats(setup: Setup) -> list[Caveat]:
    table, dataset = setup.table, setup.table.dataset
    notes = dict(table.notes)
    if setup.shortfall:
        notes[setup.shortfall] = setup.shortfall
    if dataset.leaks:
        names = ", ".join(dataset.rename.get(name, name) for name in dataset.leaks)
        notes["known leak"] = f"the target leaks through {names}"
        if dataset.suite:
            notes["known leak"] += ", kept so that figures compare with published ones"
    if (
        dataset.source.startswith("openml-task")
        and not (table.folds or dataset.split_by)
        and setup.case.split != CV_SPLIT
    ):
        notes["note split"] = f"as declared, {table.origin} is split by tabgate, and not by its OpenML task's folds"
    if table.groups is not None:
        count = count_rows(table.groups[setup.split.test.features.index])
        if count == 1:
            notes["gate groups"] = "the test rows are of one group, so intervals say nothing of other groups"
        elif count < FEW_GROUPS:
            notes["gate groups"] = f"the test rows are of {count} groups, so intervals are wide"
    return [Caveat(dataset.name, kind, text) for kind, text in notes.items()]


def _prompt_caveats(setup: Setup) -> list[Caveat]:
    case, description = setup.case, setup.split.description
    if not asks_by_row(case):
        return []
    template = TEMPLATES[case.template]
    caveats = []
    template.check_order(description)
    # The catalog's tables all have descriptions, which nobody who runs them has written for that run.
    is_own = setup.table.dataset.suite in ("", RECIPES) and is_user_declared(setup.table.dataset)
    shown = "descriptions" in template.uses if template.user else SERIALIZERS[case.serializer].glossary
    if description.features and is_own and not shown and case.task_text != "plain":
        caveats.append(Caveat(case.dataset, "descriptions", UNUSED_DESCRIPTIONS))
    return caveats
