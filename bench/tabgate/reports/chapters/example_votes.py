"""For the terminal: a language model beside the plain vote of the examples that its method chose."""

from collections.abc import Sequence

from tabgate.reports.aggregate.entries import group_by_axes, to_entries
from tabgate.reports.aggregate.means import Mean
from tabgate.reports.aggregate.metric_columns import METRIC_TITLES
from tabgate.reports.section import format_interval, format_score
from tabgate.results.reader import ResultReader
from tabgate.results.record import Record


def vote_lines(records: Sequence[Record], stored: ResultReader) -> list[str]:
    lines = []
    entries = [entry for entry in to_entries(records) if entry.record.main_metric in entry.record.vote]
    for (dataset, model, shots, _), own in group_by_axes(entries, "dataset", "model", "shots", "setting").items():
        metric = own[0].record.main_metric
        votes = stored.with_votes([entry.record for entry in own])[len(own) :]
        mean, vote = Mean(own, metric, stored), Mean(to_entries(votes), metric, stored)
        difference = mean.against(vote)
        ends = format_interval(*difference.interval, "+.3f")
        title = METRIC_TITLES.get(metric, metric)
        own_score = f"On {dataset} at {shots} shots, {model} has {title} {format_score(mean.value)}."
        vote_score = f"A plain vote of the same examples has {format_score(vote.value)}"
        lines.append(f"{own_score} {vote_score}: a difference of {format_score(difference.size, '+.3f')} {ends}.")
    return lines
