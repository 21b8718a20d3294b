"""Groups a diagnostic's results into blocks that had the same examples and test rows, and their mean accuracies."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tabgate import Record
from tabgate.studies.diagnostics.reference_baselines import MAJORITY
from tabgate.study_api.reports import Entry, Mean, group_by_axes, to_entries, with_marks_in_names

# A table on which no baseline beats the majority class by this much accuracy has nothing to learn.
LEAST_GAIN = 0.05
MAX_DRAWN = 4


class Block(NamedTuple):
    """`suffix` tells its files from those of another block."""

    suffix: str
    setting: str
    entries: list[Entry]


def group_into_blocks(records: Iterable[Record], apart: Collection[str] = ()) -> Iterator[Block]:
    """A failed split stays, to be counted. Any other invalid result does not."""
    usable = (each for each in records if each.soundness != "invalid" or each.unanswered)
    entries = with_marks_in_names(to_entries(usable, {"shift", "split", "probe", *apart}))
    serializers = {
        key: {entry.case.serializer for entry in own} for key, own in group_by_axes(entries, "model").items()
    }
    entries = [
        replace(entry, model=f"{entry.model}, {entry.case.serializer}") if len(serializers[entry.model,]) > 1 else entry
        for entry in entries
    ]
    # The largest first, and that one under the plain name.
    for place, ((shots, setting), own) in enumerate(reversed(group_by_axes(entries, "shots", "setting").items())):
        yield Block(f"_{place + 1}" if place else "", f"{shots} examples, {setting}", own)


def answered(entries: Iterable[Entry]) -> list[Entry]:
    return [entry for entry in entries if not entry.record.unanswered]


def failures(entries: Sequence[Entry]) -> str:
    """Empty where the protocol has no splits that fail."""
    asked = [entry for entry in entries if entry.case.protocol == "table"]
    if not asked:
        return ""
    failed = len(asked) - len(answered(asked))
    return f"{failed} of {len(asked)} ({failed / len(asked):.0%})"


def accuracy(entries: Iterable[Entry]) -> float:
    """Over the splits that were answered, as in the paper. Each table of these chapters counts the others beside it."""
    own = answered(entries)
    return Mean(own, "accuracy").value if own else np.nan


class Reference(NamedTuple):
    """Mean accuracies on the unshifted rows of one table."""

    majority: float
    baselines: dict[str, float]

    @classmethod
    def of(cls, entries: Iterable[Entry]) -> "Reference":
        splits = {(entry.case.fold, entry.case.seed): entry.record.findings["reference"] for entry in entries}
        names = [name for name in next(iter(splits.values())) if all(name in each for each in splits.values())]
        means = {name: float(np.mean([each[name] for each in splits.values()])) for name in names}
        return cls(means.pop(MAJORITY), means)

    @property
    def best(self) -> float:
        return max(self.baselines.values(), default=np.nan)

    @property
    def learnable(self) -> bool:
        return round(self.best - self.majority, 9) >= LEAST_GAIN

    def of_perfect(self, value: float) -> float:
        return (value - self.majority) / (1 - self.majority) if self.learnable else np.nan

    def normalised(self, value: float) -> float:
        return (value - self.majority) / (self.best - self.majority) if self.learnable else np.nan


def models_to_draw(entries: Iterable[Entry]) -> list[str]:
    """The models that get a figure of their own: language models first."""
    kinds = {entry.model: not entry.reads_text for entry in entries}
    return sorted(kinds, key=lambda model: (kinds[model], model))[:MAX_DRAWN]
