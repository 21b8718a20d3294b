"""A study's verdicts on a model and a table, such as `memorised`, which mark every mean over that table."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from tabgate.core.hooks import Hooks
from tabgate.reports.aggregate.entries import Entry
from tabgate.results.record import Record


class TableVerdict(NamedTuple):
    """What a study has found of one model on one table.

    Attributes:
        word: The value of `table_verdict` in `results.csv`.
        warning: With one, the word stands beside every mean over that table.
        shown: What readers see in place of the word.
    """

    word: str
    warning: str = ""
    shown: str = ""


# From records to verdicts, by model identity and dataset.
FindVerdicts = Callable[[Sequence[Record]], Mapping[tuple[tuple[str, ...], str], TableVerdict]]
TABLE_VERDICT_HOOKS = Hooks[FindVerdicts]()


class TableVerdicts:
    """All studies' verdicts on each model and table."""

    def __init__(self, records: Sequence[Record] = ()) -> None:
        self._found: dict[tuple[tuple[str, ...], str], TableVerdict] = {}
        for find_verdicts in TABLE_VERDICT_HOOKS.in_order().values():
            self._found |= find_verdicts(records)

    @property
    def warnings(self) -> list[str]:
        return [verdict.warning for verdict in self._found.values() if verdict.warning]

    def word(self, record: Record) -> str:
        return self._of(record).word

    def shown(self, record: Record) -> str:
        verdict = self._of(record)
        return verdict.shown or verdict.word

    def marked(self, entries: Iterable[Entry]) -> list[Entry]:
        """Set `mark` on the entries whose verdict is a warning."""
        pairs = ((entry, self._of(entry.record)) for entry in entries)
        return [replace(entry, mark=own.shown or own.word) if own.warning else entry for entry, own in pairs]

    def _of(self, record: Record) -> TableVerdict:
        return self._found.get((record.model_identity, record.case.dataset), TableVerdict(""))
