"""Why a model of the store is missing from the leaderboard, or from a part of it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from tabgate.core.formatting import join_words, pluralize
from tabgate.reports.aggregate.entries import Entry, model_labels
from tabgate.reports.chapters.leaderboard import Ranking, describe_rankings, is_ranked
from tabgate.reports.section import Cell, Line, Section
from tabgate.results.reader import VOTE
from tabgate.results.record import MissingResult, Record
from tabgate.results.statuses import OUTDATED

EVERYWHERE = "everywhere"


def unranked_section(rankings: Sequence[Ranking], records: Sequence[Record], gaps: Sequence[MissingResult]) -> Section:
    ranked = {model: own[0] for ranking in rankings for model, own in ranking.entries.items()}
    lines = list(_never_ranked(list(ranked.values()), records, gaps))
    for model, entry in sorted(ranked.items()):
        if entry.case.model.resolved != VOTE:
            lines += _partly_ranked(model, entry, rankings, gaps)
    return Section("leaderboard_unranked", "Not on the leaderboard", lines=lines, shareable=True)


def _never_ranked(ranked: Sequence[Entry], records: Sequence[Record], gaps: Sequence[MissingResult]) -> Iterator[Line]:
    labels = model_labels(records)
    on_the_board = {entry.record.model_identity for entry in ranked}
    absent: dict[tuple[str, ...], list[Record]] = defaultdict(list)
    for record in records:
        if record.model_identity not in on_the_board and record.soundness != OUTDATED:
            absent[record.model_identity].append(record)
    for identity, own in sorted(absent.items()):
        yield _line(labels[identity], EVERYWHERE, _why_absent(own, ranked), own)

    with_results = {record.model_identity[:2] for record in records if record.soundness != OUTDATED}
    failed: dict[tuple[str, str], list[MissingResult]] = defaultdict(list)
    for gap in gaps:
        failed[gap.case.model.name, gap.case.model.resolved].append(gap)
    for (name, target), lacking in sorted(failed.items()):
        if (name, target) not in with_results:
            has_namesake = any(other == name for other, _ in with_results)
            yield _line(f"{name} ({target})" if has_namesake else name, EVERYWHERE, _no_result(lacking), lacking)


def _why_absent(records: Sequence[Record], ranked: Sequence[Entry]) -> str:
    plain = list(filter(is_ranked, records))
    if not plain:
        return "All its cases have a shift or a probe, which say nothing of which model is best."
    studies = {record.case.study for record in plain}
    if studies & {entry.case.study for entry in ranked}:
        return "Its results are from earlier data, wording or code. Run its cases again."
    return f"It ran only in {join_words(sorted(studies))}. Those results are in a chapter of their own."


def _partly_ranked(
    model: str, entry: Entry, rankings: Sequence[Ranking], gaps: Sequence[MissingResult]
) -> Iterator[Line]:
    spec = entry.case.model
    own_gaps = [gap for gap in gaps if (gap.case.model.name, gap.case.model.resolved) == (spec.name, spec.resolved)]
    missed: dict[str, list[Ranking]] = defaultdict(list)
    behind: dict[str, list[MissingResult]] = defaultdict(list)
    for ranking in rankings:
        if model in ranking.entries:
            continue
        tables = {each.case.dataset for own in ranking.entries.values() for each in own}
        lacking = [gap for gap in own_gaps if gap.case.shots == ranking.shots and gap.case.dataset in tables]
        if lacking:
            reason = _no_result(lacking)
        elif entry.record.provenance.get("scores") == "labels":
            reason = "It gives only labels, so it has no ROC-AUC."
        elif ranking.shots == 0 and not entry.reads_text and "training" not in entry.record.provenance:
            reason = "A classical model needs examples."
        else:
            reason = "It was not run on those cases."
        missed[reason].append(ranking)
        behind[reason] += lacking
    for reason, own in missed.items():
        yield _line(model, describe_rankings(own, rankings), reason, behind[reason])


def _no_result(gaps: Sequence[MissingResult]) -> str:
    first, *others = dict.fromkeys(gap.reason for gap in gaps)
    return f"No result: {first}" + (f" (and {pluralize(len(others), 'other reason')})" if others else "")


def _line(model: str, where: str, reason: str, cases: Sequence[Record | MissingResult]) -> Line:
    return {"model": model, "missing": where, "why": Cell(reason, cases)}
