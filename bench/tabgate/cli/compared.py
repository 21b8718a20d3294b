"""From what is typed after `tabgate compare` to two sets of stored results."""

from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path

from tabgate.core.registry import unknown
from tabgate.errors import UsageError
from tabgate.models.spec_syntax import parse_spec
from tabgate.models.specs import resolve_model
from tabgate.reports.frames import reading_order
from tabgate.store.results import Store, Summary


@dataclass(frozen=True)
class Side:
    store: Store
    summaries: list[Summary]
    gaps: list[Summary]

    @classmethod
    def of(cls, store: Store, entries: Sequence[Summary]) -> "Side":
        ordered = sorted(entries, key=reading_order)
        return cls(store, *([entry for entry in ordered if ("reason" in entry) == gap] for gap in (False, True)))

    @property
    def models(self) -> list[str]:
        cases = (summary["case"] for summary in (*self.summaries, *self.gaps))
        return sorted({case["model"] + f"={case['target']}" * case["renamed"] for case in cases})


def open_sides(texts: Sequence[str], folder: Path, stack: ExitStack) -> list[Side]:
    """Folders of results, or else models in the store in `folder`."""
    stores = [stack.enter_context(closing(Store(Path(text)))) for text in texts]
    if all(store.exists for store in stores):
        return [Side.of(store, _latest_models(_current(store))) for store in stores]
    if any(store.exists for store in stores):
        raise UsageError(f"{next(store.folder for store in stores if not store.exists)} holds no result store")
    store = stack.enter_context(closing(Store(folder)))
    if not (summaries := _current(store)):
        raise UsageError(f"{texts[0]} is no folder of results, and {store.folder} holds no model's")
    return [Side.of(store, _of_model(summaries, text)) for text in texts]


def _current(store: Store) -> list[Summary]:
    """Results and gaps, from the oldest on."""
    results = [summary for summary in store.summaries() if summary["verdict"] != "outdated"]
    return sorted([*results, *store.gaps()], key=lambda entry: entry["when"])


def _latest_models(summaries: Sequence[Summary]) -> list[Summary]:
    """Of a name that has stood for several targets, the one that ran last."""
    latest = {summary["case"]["model"]: summary["case"]["target"] for summary in summaries}
    return [summary for summary in summaries if latest[summary["case"]["model"]] == summary["case"]["target"]]


def _of_model(summaries: Sequence[Summary], text: str) -> list[Summary]:
    """By its name, or as NAME=TARGET, or by its target."""
    known = {(summary["case"]["model"], summary["case"]["target"]) for summary in summaries}
    found = {model for model in known if text.casefold() in (model[0].casefold(), "=".join(model).casefold())}
    if not found:
        name, targets = parse_spec(text).name, {text}
        with suppress(UsageError):
            targets.add(resolve_model(text).resolved)
        found = {model for model in known if model[1] in targets and name in (None, "", model[0])}
    if not found:
        raise unknown("model or folder", text, {name for name, _ in known})
    if len(found) > 1:
        raise UsageError(f"{text} is ambiguous; write one of {', '.join(map('='.join, sorted(found)))}")
    return [summary for summary in summaries if (summary["case"]["model"], summary["case"]["target"]) in found]
