"""`Entry`: a result with the labels that reports show, and the functions that select and group entries."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

from tabgate.core.formatting import pluralize
from tabgate.data.splits.train_test import SPLITS
from tabgate.prompts.templates import FIRST_DEFAULT
from tabgate.reports.aggregate.metric_columns import metric_values
from tabgate.results.case_definition import AXES, Axis, Case, axes_with_role, has_effect
from tabgate.results.reader import VOTE
from tabgate.results.record import STOPPED_EARLY, MissingResult, Record
from tabgate.results.statuses import OUTDATED
from tabgate.shifts.registry import NO_SHIFT

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")

FAMILIES = {"real": "Real", "new": "New", "mlp": "MLP-synthetic", "llm": "LLM-synthetic"}
# Words that sort before all others.
FIRST = {word: (2, place) for place, word in enumerate([NO_SHIFT, *FAMILIES.values()])}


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
        return metric_values(self.record) | dict(self.more_values)

    def value_on(self, name: str) -> Any:
        """Its value on an axis, or its study, model, setting or family."""
        if name in self.ignored:
            return None
        return getattr(self if name in ("model", "setting", "family") else self.case, name)


def mark_if_stopped_early(text: str, records: Iterable[Record]) -> str:
    """Append `stopped early` to a cell if any of its cases did."""
    return f"{text}, {STOPPED_EARLY}" if any(record.stopped_early for record in records) else text


def with_score_marks(text: str, records: Iterable[Record]) -> str:
    """Append the marks on these cases' scores, such as `stated` or `unsound`, to a cell or a name."""
    return ", ".join([text, *sorted({mark for record in records for mark in record.score_marks})])


def marked_names(entries: Iterable[Entry]) -> dict[str, str]:
    """Return each model's name with the marks on its scores."""
    return {model: with_score_marks(model, records_of(own)) for model, own in group_by_axis(entries, "model").items()}


def with_marks_in_names(entries: Sequence[Entry]) -> list[Entry]:
    """Add to each model's name the marks on its scores, such as `unsound`, for a chapter that formats its own cells."""
    names = marked_names(entries)
    return [replace(entry, model=names[entry.model]) for entry in entries]


def to_entries(records: Iterable[Record], apart: Collection[str] = ()) -> list[Entry]:
    """Return an entry for each current result. The axes in `apart` are left out of the labels."""
    records = [record for record in records if record.soundness != OUTDATED]
    names = model_labels(records)
    current = current_records(records, by_study="study" in apart)
    compared = [axis for axis in axes_with_role("compared") if axis.name not in apart]
    compared.sort(key=lambda axis: not axis.always_named)
    varied = {
        model: [axis for axis in compared if len({getattr(record.case, axis.name) for record in own}) > 1]
        for model, own in _group(current, lambda record: record.model_identity).items()
    }
    has_current_prompt = any(record.default_prompt == 2 for record in current)

    def label(record: Record) -> str:
        name = _model_label(names[record.model_identity], record.case, varied[record.model_identity])
        return f"{name}, template {FIRST_DEFAULT}" if has_current_prompt and record.default_prompt == 1 else name

    return [Entry(record, model=label(record), setting=_setting(record.case, apart)) for record in current]


def without_idle_axes(entry: Entry) -> Entry:
    """Clear the axes that the model ignores. A baseline would otherwise be listed under the default template."""
    idle = {axis.name for axis in axes_with_role("compared") if not has_effect(axis, entry.case)}
    return replace(entry, ignored=idle - {"method"} if entry.case.model.resolved == VOTE else idle)


def current_records(records: Sequence[Record], by_study: bool = False) -> list[Record]:
    """Keep only the results on each table's latest data, and with the latest wording or code among those averaged.

    A case that several studies ran counts once. The order in which cases ran plays no other part.
    """
    by_time = sorted(records, key=lambda record: record.when)
    latest_data = {_table_of(record.case): record.data for record in by_time}
    by_time = [record for record in by_time if record.data == latest_data[_table_of(record.case)]]

    def question(record: Record) -> tuple[Any, ...]:
        return record.model_identity, key_without_averaged_axes(record.case), record.case.study if by_study else ""

    current = {}
    for key, alike in _group(by_time, question).items():
        for record in alike:
            if record.variant == alike[-1].variant:
                current[key, record.case.key] = record
    return sorted(current.values(), key=lambda record: (record.case.dataset, record.model_identity, record.case.key))


def superseded_warnings(records: Sequence[Record]) -> list[str]:
    """Warn of results that are left out of the means because they come from older data, wording or code."""
    records = [record for record in records if record.soundness != OUTDATED]
    current = {(record.model_identity, record.case.key) for record in current_records(records)}
    left_out = Counter(each.case.model.name for each in records if (each.model_identity, each.case.key) not in current)
    reason = "from earlier data, wording or code, and left out of the means"
    return [
        f"{model}: {pluralize(count, 'result')} {'is' if count == 1 else 'are'} {reason}; run those cases again"
        for model, count in sorted(left_out.items())
    ]


def _table_of(case: Case) -> tuple[str, str]:
    """Identify the case's table. A split that adds rows of its own counts as another table."""
    splitter = SPLITS.entries.get(case.split)
    return case.dataset, "" if splitter and not splitter.table else case.split


def key_without_averaged_axes(case: Case) -> tuple[Any, ...]:
    """Return a key that is equal for cases which differ only in averaged axes, such as the seed and the fold."""
    settings = ((axis.name, value) for axis, value in case.settings if axis.role != "averaged")
    return case.dataset, case.serializer, case.shots, case.shift, *settings


def _model_label(name: str, case: Case, varied: Sequence[Axis]) -> str:
    values = [(axis, getattr(case, axis.name)) for axis in varied]
    said = [axis.in_words(value) for axis, value in values if axis.always_named or value != axis.default]
    return ", ".join([name, *said])


def _setting(case: Case, apart: Collection[str]) -> str:
    changed = [(axis, value) for axis, value in case.settings if axis.role == "apart"]
    if case.shift != NO_SHIFT:
        changed.insert(0, (AXES["shift"], case.shift))
    return ", ".join(axis.in_words(value) for axis, value in changed if axis.name not in apart) or "all test rows"


def has_default_settings(case: Case) -> bool:
    """Whether every axis is at its default, apart from the averaged ones, the row cap and the search depth."""
    return all(axis.role == "averaged" or axis.name in ("rows", "search") for axis, _ in case.settings)


def with_families(entries: Sequence[Entry]) -> list[Entry]:
    """Set each entry's family. A real table is New to a model if it was published after the model's cut-off.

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
    """Return each model's name, with what tells it from any other model of that name."""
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


def language_model_flags(records: Sequence[Record]) -> dict[str, bool]:
    """Return, by model label, whether the model is a language model."""
    labels = model_labels(records)
    return {labels[record.model_identity]: record.case.serializer is not None for record in records}


def group_by_axes(entries: Iterable[Entry], *names: str) -> dict[tuple[Any, ...], list[Entry]]:
    """Group entries by their values on these axes, in sorted order."""
    return group_by_key(entries, lambda entry: tuple(map(entry.value_on, names)))


def group_by_axis(entries: Iterable[Entry], name: str) -> dict[Any, list[Entry]]:
    """Group entries by their value on one axis, in sorted order."""
    return {value: own for (value,), own in group_by_axes(entries, name).items()}


def records_of(entries: Iterable[Entry]) -> tuple[Record, ...]:
    """Return the entries' records."""
    return tuple(entry.record for entry in entries)


def group_by_key(items: Iterable[T], key: Callable[[T], tuple[Any, ...]]) -> dict[tuple[Any, ...], list[T]]:
    """Group any items by a key function that returns a tuple, in sorted order."""
    groups = _group(items, key)
    return {each: groups[each] for each in sorted(groups, key=sort_key)}


def _group(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def sort_key(key: Iterable[Any]) -> list[tuple[int, Any]]:
    """A sort key that puts None first, then numbers, then words."""

    def place(value: Any) -> tuple[int, Any]:
        if value is None:
            return 0, 0
        return FIRST.get(value, (3, value)) if isinstance(value, str) else (1, value)

    return list(map(place, key))


def reading_order(stored: Record | MissingResult) -> tuple[Any, ...]:
    """A sort key: by study, table, shift, model, serializer and shots."""
    case = stored.case
    shift = "" if case.shift == NO_SHIFT else re.sub(r"\d+", lambda number: number[0].zfill(6), case.shift)
    shots = math.inf if case.shots == "all" else case.shots
    return case.study, case.dataset, shift, case.model.name, case.model.resolved, case.serializer or "", shots, case.id


def shared_cases(cases: Mapping[Any, Collection[K]]) -> set[K]:
    """Return the cases that all rivals have or, if there are none, the largest set that most of them have."""
    sets = [frozenset(each) for each in cases.values()]
    common = frozenset.intersection(*sets)
    return set(common or max(sets, key=lambda own: (sum(own <= other for other in sets), len(own))))
