"""Results under the names that reports show, sorted into what may be averaged and what may not."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

from tabgate.core.wording import counted
from tabgate.data.splits import SPLITS
from tabgate.reports.measures import values_of
from tabgate.running.case import AXES, Axis, Case, axes_with
from tabgate.running.outcomes import OUTDATED
from tabgate.running.record import STOPPED_EARLY, Gap, Record
from tabgate.running.study import TableVerdict, studies
from tabgate.shifts.registry import NONE

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")

FAMILIES = {"real": "Real", "new": "New", "mlp": "MLP-synthetic", "llm": "LLM-synthetic"}
# Words that sort before all others.
FIRST = {word: (2, place) for place, word in enumerate([NONE, *FAMILIES.values()])}


@dataclass(frozen=True, eq=False)
class Entry:
    """A result in a report.

    Attributes:
        model: Its model's name, with whatever tells it from a namesake or from another way of asking it.
        setting: In words, the axes that are kept apart.
        family: That of its table.
        mark: A word of warning, for every mean that it is part of.
        more_values: Figures of a chapter's own, to be averaged like any metric.
        ignored: Axes on which it shows no value, since they have no effect on its model.
    """

    record: Record
    model: str = ""
    setting: str = ""
    family: str = ""
    mark: str = ""
    more_values: Mapping[str, float] = field(default_factory=dict)
    ignored: Collection[str] = ()

    @cached_property
    def case(self) -> Case:
        return self.record.case

    @property
    def reads_text(self) -> bool:
        return self.case.serializer is not None

    @cached_property
    def values(self) -> dict[str, float]:
        return values_of(self.record) | dict(self.more_values)

    def on(self, name: str) -> Any:
        """Its value on an axis, or its study, model, setting or family."""
        if name in self.ignored:
            return None
        return getattr(self if name in ("model", "setting", "family") else self.case, name)


def with_its_mark(text: str, records: Iterable[Record]) -> str:
    """A cell that is about cases of which some stopped early says so."""
    return f"{text}, {STOPPED_EARLY}" if any(record.stopped_early for record in records) else text


def entries_of(records: Iterable[Record], apart: Collection[str] = ()) -> list[Entry]:
    """The current results, each once. The axes in `apart` are the caller's to keep apart, and enter no name."""
    records = [record for record in records if record.soundness != OUTDATED]
    names = model_labels(records)
    current = current_records(records, by_study="study" in apart)
    compared = [axis for axis in axes_with("compared") if axis.name not in apart]
    compared.sort(key=lambda axis: not axis.always_named)
    varied = {
        model: [axis for axis in compared if len({getattr(record.case, axis.name) for record in own}) > 1]
        for model, own in _collected(current, lambda record: record.model_identity).items()
    }
    return [
        Entry(
            record,
            model=_model_as_asked(names[record.model_identity], record.case, varied[record.model_identity]),
            setting=_setting(record.case, apart),
        )
        for record in current
    ]


def current_records(records: Sequence[Record], by_study: bool = False) -> list[Record]:
    """Of each table only the latest data, and among cases that are averaged only the latest wording or code.

    A case that several studies ran counts once. The order in which cases ran plays no other part.
    """
    by_time = sorted(records, key=lambda record: record.when)
    latest_data = {_table_of(record.case): record.data for record in by_time}
    by_time = [record for record in by_time if record.data == latest_data[_table_of(record.case)]]

    def question(record: Record) -> tuple[Any, ...]:
        return record.model_identity, unaveraged(record.case), record.case.study if by_study else ""

    current = {}
    for key, alike in _collected(by_time, question).items():
        for record in alike:
            if record.variant == alike[-1].variant:
                current[key, record.case.key] = record
    return sorted(current.values(), key=lambda record: (record.case.dataset, record.model_identity, record.case.key))


def superseded_lines(records: Sequence[Record]) -> list[str]:
    """Of the results that no mean holds, though no later result of the same case has taken their place."""
    records = [record for record in records if record.soundness != OUTDATED]
    current = {(record.model_identity, record.case.key) for record in current_records(records)}
    left_out = Counter(each.case.model.name for each in records if (each.model_identity, each.case.key) not in current)
    reason = "from earlier data, wording or code, and left out of the means"
    return [
        f"{model}: {counted(count, 'result')} {'is' if count == 1 else 'are'} {reason}; run those cases again"
        for model, count in sorted(left_out.items())
    ]


def _table_of(case: Case) -> tuple[str, str]:
    """A split may bring rows of its own."""
    splitter = SPLITS.entries.get(case.split)
    return case.dataset, "" if splitter and not splitter.table else case.split


def unaveraged(case: Case) -> tuple[Any, ...]:
    """What the cases of one mean over seeds and folds have in common."""
    settings = ((axis.name, value) for axis, value in case.settings if axis.role != "averaged")
    return case.dataset, case.serializer, case.shots, case.shift, *settings


def _model_as_asked(name: str, case: Case, varied: Sequence[Axis]) -> str:
    values = [(axis, getattr(case, axis.name)) for axis in varied]
    said = [axis.in_words(value) for axis, value in values if axis.always_named or value != axis.default]
    return ", ".join([name, *said])


def _setting(case: Case, apart: Collection[str]) -> str:
    changed = [(axis, value) for axis, value in case.settings if axis.role == "apart"]
    if case.shift != NONE:
        changed.insert(0, (AXES["shift"], case.shift))
    return ", ".join(axis.in_words(value) for axis, value in changed if axis.name not in apart) or "all test rows"


def is_plain(case: Case) -> bool:
    """Whether it was asked in the usual way, whatever its shift, its cap on the test rows and its tuning."""
    return all(axis.role == "averaged" or axis.name in ("rows", "search") for axis, _ in case.settings)


def with_families(entries: Sequence[Entry]) -> list[Entry]:
    """A real table is new to a model if it was published after the model's cut-off.

    A baseline has no cut-off, so it is shown on the tables that are new to every language model that has one.
    """
    latest = max((entry.record.background.cutoff or "" for entry in entries), default="")

    def family(entry: Entry) -> str:
        about = entry.record.background
        cutoff = about.cutoff if entry.reads_text else latest
        is_new = about.family == "real" and cutoff and (about.published or "") > cutoff
        return FAMILIES["new"] if is_new else FAMILIES.get(about.family, about.family)

    return [replace(entry, family=family(entry)) for entry in entries]


def model_labels(records: Sequence[Record]) -> dict[tuple[str, ...], str]:
    """Each model's name, with whatever tells it from a namesake."""
    models = {record.model_identity for record in records}
    labels = {}
    for model in models:
        name, target = model[:2]
        namesakes = [other for other in models if other[0] == name]
        shown = [value for part, value in enumerate(model) if len({other[part] for other in namesakes}) > 1]
        if target in shown:
            shown = [target]
        labels[model] = f"{name} ({', '.join(shown)})" if shown else name
    return labels


def kinds_of_models(records: Sequence[Record]) -> dict[str, bool]:
    """By each model's label, whether it reads text."""
    labels = model_labels(records)
    return {labels[record.model_identity]: record.case.serializer is not None for record in records}


def grouped(entries: Iterable[Entry], *names: str) -> dict[tuple[Any, ...], list[Entry]]:
    """By their values on these axes, in reading order."""
    return grouped_by(entries, lambda entry: tuple(map(entry.on, names)))


def by(entries: Iterable[Entry], name: str) -> dict[Any, list[Entry]]:
    """By their value on one axis, in reading order."""
    return {value: own for (value,), own in grouped(entries, name).items()}


def records_of(entries: Iterable[Entry]) -> tuple[Record, ...]:
    return tuple(entry.record for entry in entries)


def grouped_by(items: Iterable[T], key: Callable[[T], tuple[Any, ...]]) -> dict[tuple[Any, ...], list[T]]:
    groups = _collected(items, key)
    return {each: groups[each] for each in sorted(groups, key=in_order)}


def _collected(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def in_order(key: Iterable[Any]) -> list[tuple[int, Any]]:
    """Nothing, then numbers, then words, among which `all` shots falls."""

    def place(value: Any) -> tuple[int, Any]:
        if value is None:
            return 0, 0
        return FIRST.get(value, (3, value)) if isinstance(value, str) else (1, value)

    return list(map(place, key))


def reading_order(stored: Record | Gap) -> tuple[Any, ...]:
    """By table, then shift from none on, then model, then more and more shots."""
    case = stored.case
    shift = "" if case.shift == NONE else re.sub(r"\d+", lambda number: number[0].zfill(6), case.shift)
    shots = math.inf if case.shots == "all" else case.shots
    return case.study, case.dataset, shift, case.model.name, case.model.resolved, case.serializer or "", shots, case.id


def shared(cases: Mapping[Any, Collection[K]]) -> set[K]:
    """The cases that all rivals have. If there are none, those that give the largest complete block."""
    sets = [frozenset(each) for each in cases.values()]
    common = frozenset.intersection(*sets)
    return set(common or max(sets, key=lambda own: (sum(own <= other for other in sets), len(own))))


class TableVerdicts:
    def __init__(self, records: Sequence[Record] = ()) -> None:
        self._found: dict[tuple[tuple[str, ...], str], TableVerdict] = {}
        for study in studies():
            if study.table_verdicts:
                self._found |= study.table_verdicts(records)

    @property
    def warnings(self) -> list[str]:
        return [verdict.warning for verdict in self._found.values() if verdict.warning]

    def word(self, record: Record) -> str:
        return self._of(record).word

    def shown(self, record: Record) -> str:
        verdict = self._of(record)
        return verdict.shown or verdict.word

    def marked(self, entries: Iterable[Entry]) -> list[Entry]:
        """With the word of each verdict that warns."""
        pairs = ((entry, self._of(entry.record)) for entry in entries)
        return [replace(entry, mark=own.shown or own.word) if own.warning else entry for entry, own in pairs]

    def _of(self, record: Record) -> TableVerdict:
        return self._found.get((record.model_identity, record.case.dataset), TableVerdict(""))
