"""LLMTabBench's headline table: the mean ROC-AUC of each model over each family of tables."""

from collections.abc import Sequence

from tabgate.reports.entries import FAMILIES, Entry, entries_of, is_plain
from tabgate.reports.pivots import Pivot, pivot
from tabgate.shifts import NONE
from tabgate.store.reader import Stored
from tabgate.store.results import Summary


def plain_entries(summaries: Sequence[Summary]) -> list[Entry]:
    """The results that were asked in the usual way, with nothing shifted."""
    plain = [each for each in summaries if is_plain(each) and each["case"]["shift"] == NONE]
    return with_families(entries_of(plain))


def with_families(entries: Sequence[Entry]) -> list[Entry]:
    """A baseline has no cut-off, so it is shown on the tables that are new to every language model that has one."""
    latest = max((entry["summary"]["background"]["cutoff"] or "" for entry in entries), default="")
    for entry in entries:
        about = entry["summary"]["background"]
        cutoff = about["cutoff"] if entry["serializer"] else latest
        new = about["family"] == "real" and cutoff and (about["published"] or "") > cutoff
        entry["family"] = FAMILIES["new" if new else about["family"]]
    return list(entries)


def family_table(entries: Sequence[Entry], stored: Stored | None = None) -> Pivot:
    return pivot(entries, ["model", "shots"], ["family"], "roc_auc", stored)
