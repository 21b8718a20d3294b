"""From what is typed after `tabgate compare` to two sets of stored results."""

from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path

from tabgate.core.registry import unknown
from tabgate.errors import UsageError
from tabgate.models.spec_syntax import parse_spec
from tabgate.models.specs import resolve_model
from tabgate.reports.entries import reading_order
from tabgate.run.record import Gap, Record
from tabgate.store.results import Store


@dataclass(frozen=True)
class Candidate:
    store: Store
    records: list[Record]
    gaps: list[Gap]

    @classmethod
    def of(cls, store: Store, outcomes: Sequence[Record | Gap]) -> "Candidate":
        ordered = sorted(outcomes, key=reading_order)
        records = [each for each in ordered if isinstance(each, Record)]
        gaps = [each for each in ordered if isinstance(each, Gap)]
        return cls(store, records, gaps)

    @property
    def models(self) -> list[str]:
        models = [each.case.model for each in self.records] + [gap.case.model for gap in self.gaps]
        return sorted({f"{model.name}={model.resolved}" if model.renamed else model.name for model in models})


def open_candidates(texts: Sequence[str], folder: Path, stack: ExitStack) -> list[Candidate]:
    """Folders of results, or else models in the store in `folder`."""
    stores = [stack.enter_context(closing(Store(Path(text)))) for text in texts]
    if all(store.exists for store in stores):
        return [Candidate.of(store, _latest_models(_current(store))) for store in stores]
    if any(store.exists for store in stores):
        raise UsageError(f"{next(store.folder for store in stores if not store.exists)} holds no result store")
    store = stack.enter_context(closing(Store(folder)))
    records = _current(store)
    if not records:
        raise UsageError(f"{texts[0]} is no folder of results, and {store.folder} holds no model's")
    return [Candidate.of(store, _of_model(records, text)) for text in texts]


def _current(store: Store) -> list[Record | Gap]:
    """Results and gaps, from the oldest on."""
    results: list[Record | Gap] = [record for record in store.records() if record.verdict != "outdated"]
    return sorted([*results, *store.gaps()], key=lambda entry: entry.when)


def _latest_models(records: Sequence[Record | Gap]) -> list[Record | Gap]:
    """Of a name that has stood for several targets, the one that ran last."""
    latest = {record.case.model.name: record.case.model.resolved for record in records}
    return [record for record in records if latest[record.case.model.name] == record.case.model.resolved]


def _of_model(records: Sequence[Record | Gap], text: str) -> list[Record | Gap]:
    """By its name, or as NAME=TARGET, or by its target."""
    known = {(record.case.model.name, record.case.model.resolved) for record in records}
    found = {model for model in known if text.casefold() in (model[0].casefold(), "=".join(model).casefold())}
    if not found:
        name = parse_spec(text).name
        targets = {text}
        with suppress(UsageError):
            targets.add(resolve_model(text).resolved)
        found = {model for model in known if model[1] in targets and name in (None, "", model[0])}
    if not found:
        raise unknown("model or folder", text, {name for name, _ in known})
    if len(found) > 1:
        raise UsageError(f"{text} is ambiguous; write one of {', '.join(map('='.join, sorted(found)))}")
    return [record for record in records if (record.case.model.name, record.case.model.resolved) in found]
