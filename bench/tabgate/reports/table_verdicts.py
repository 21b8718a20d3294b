"""What the studies have found of a model on a whole table, such as that it knows the table by heart."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from tabgate.reports.entries import Entry
from tabgate.run.record import Record
from tabgate.run.study import TableVerdict, studies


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

    def marked(self, entries: Iterable[Entry]) -> list[Entry]:
        """With the word of each verdict that warns."""
        pairs = ((entry, self._of(entry.record)) for entry in entries)
        return [replace(entry, mark=verdict.word) if verdict.warning else entry for entry, verdict in pairs]

    def _of(self, record: Record) -> TableVerdict:
        return self._found.get((record.model_identity, record.case.dataset), TableVerdict(""))
