"""For the terminal: a language model beside the plain vote of the examples that its method chose."""

from collections.abc import Sequence

from tabgate.reports.entries import entries_of, grouped
from tabgate.reports.means import Mean
from tabgate.reports.measures import TITLES
from tabgate.reports.section import interval, number
from tabgate.running.record import Record
from tabgate.store.results import Stored


def vote_lines(records: Sequence[Record], stored: Stored) -> list[str]:
    lines = []
    entries = [entry for entry in entries_of(records) if entry.record.main_metric in entry.record.vote]
    for (dataset, model, shots, _), own in grouped(entries, "dataset", "model", "shots", "setting").items():
        metric = own[0].record.main_metric
        votes = stored.with_votes([entry.record for entry in own])[len(own) :]
        mean, vote = Mean(own, metric, stored), Mean(entries_of(votes), metric, stored)
        difference = mean.against(vote)
        ends = interval(*difference.interval, "+.3f")
        own_score = f"On {dataset} at {shots} shots, {model} has {TITLES.get(metric, metric)} {number(mean.value)}."
        vote_score = f"A plain vote of the same examples has {number(vote.value)}"
        lines.append(f"{own_score} {vote_score}: a difference of {number(difference.size, '+.3f')} {ends}.")
    return lines
