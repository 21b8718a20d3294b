"""`tabgate merge`: joins the result folders of several shards, and gives the verdict over all of them."""

import argparse
import sys
from collections import defaultdict
from contextlib import ExitStack, closing
from pathlib import Path

from tabgate.compare.pooled_over_cases import PooledOutcome, is_pooled
from tabgate.compare.rendering import too_few_rows_warnings
from tabgate.core.cache_statistics import CacheStatistics
from tabgate.core.formatting import escape_control_characters, pluralize
from tabgate.core.settings import Settings
from tabgate.errors import UsageError
from tabgate.gate.goldens.files import GoldenFiles
from tabgate.gate.goldens.golden import Golden
from tabgate.project import GOLDEN_FOLDER, REPORTS_FOLDER
from tabgate.reports.chapters.conclusion import (
    NOTHING_EVALUATED,
    conclude,
    gate_caveats,
    missing_result_lines,
    nothing_judged,
    passing_loss_lines,
    pooled_lines,
    verdict_line,
    was_judged,
)
from tabgate.reports.contents import pooled_checks
from tabgate.reports.render.markdown import gate_summary, publish_summary
from tabgate.reports.stale_files import EarlierReports
from tabgate.reports.writing import write_reports
from tabgate.results.record import MissingResult, Record
from tabgate.results.statuses import FAILED, RECORDED
from tabgate.results.store import ResultStore, Shard

ACCEPT = "run each shard with --bench-update --bench-accept-loss, then: tabgate merge --update FOLDER..."
MAX_NOTES = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folders", nargs="+", type=Path, help="each shard's --bench-dir; a later one wins a shared case"
    )
    parser.add_argument("--dir", "--bench-dir", type=Path, help=f"where to join them (default: {REPORTS_FOLDER})")
    parser.add_argument(
        "--update",
        "--bench-update",
        action="store_true",
        help="also write the goldens that the shards accepted under --bench-update",
    )
    parser.add_argument("--golden", "--bench-golden", type=Path, help=f"where to write them (default: {GOLDEN_FOLDER})")


def run(options: argparse.Namespace, settings: Settings) -> int:
    """Fails if a case or a model's pooled check did, or if a shard is missing or did not finish."""
    folder = options.dir or settings.root / REPORTS_FOLDER
    with ExitStack() as stack:
        earlier = EarlierReports(folder)
        earlier.hide()
        earlier.discard()
        sources = [stack.enter_context(closing(ResultStore(each))) for each in options.folders]
        for source in sources:
            if not source.exists:
                raise UsageError(f"there are no results in '{source.folder}'; give the --bench-dir of a run")
        faults = _shard_faults([shard for source in sources for shard in source.shards()])
        joined = stack.enter_context(closing(ResultStore(folder)))
        records, gaps = joined.merge_from(sources)
        pooled = pooled_checks(joined, records, settings.gate)
        faults += _faults_of_cases(records, gaps, pooled)
        conclusion = conclude(records, gaps, pooled, faults)
        cached = CacheStatistics.joined(record.reuse for record in records).line()
        lines = [conclusion.sentence, verdict_line(records)]
        lines += _listed("no result", missing_result_lines(gaps))
        lines += _listed("loss", passing_loss_lines(records))
        lines += _listed("warning", gate_caveats(records))
        for found, line in zip(pooled, pooled_lines(pooled, records, gaps), strict=True):
            lines.append(found.explanation(ACCEPT) if found.fails else line)
        small_tables = too_few_rows_warnings(records)
        print(escape_control_characters("\n".join(filter(None, [*lines, *_listed("warning", small_tables), cached]))))
        if options.update:
            goldens = GoldenFiles(options.golden or settings.root / GOLDEN_FOLDER)
            accepted = _accepted(records, pooled)
            changed = goldens.update(Golden.accepted(record, joined.arrays(record)) for record in accepted)
            print(f"Goldens: {pluralize(len(changed), 'file')} changed.")
        if joined.has_outcomes():
            joined.put_latest_faults(faults)
            print(*write_reports(joined, settings.gate, style=settings.report), sep="\n")
    remarks = list(filter(None, [*small_tables, cached]))
    publish_summary(joined.folder, gate_summary(conclusion, records, gaps, pooled, faults=faults, remarks=remarks))
    for fault in faults:
        print(f"tabgate: {fault}", file=sys.stderr)
    return int(conclusion.word == FAILED)


def _listed(kind: str, notes: list[str]) -> list[str]:
    lines = [f"{kind}: {note}" for note in notes[:MAX_NOTES]]
    if len(notes) > MAX_NOTES:
        lines.append(f"{kind}: ... and {len(notes) - MAX_NOTES:,} more, in the reports")
    return lines


def _faults_of_cases(records: list[Record], gaps: list[MissingResult], pooled: list[PooledOutcome]) -> list[str]:
    faults = []
    failed = [record.case.id for record in records if record.failed] + [gap.case.id for gap in gaps if gap.failed]
    if failed:
        faults.append(f"{pluralize(len(failed), 'case')} failed, such as {failed[0]}")
    faults += [f"{found.model} failed its pooled check" for found in pooled if found.fails]
    faults += _mixed_models(records)
    if all(record.unanswered for record in records):
        faults.append(NOTHING_EVALUATED)
    gated = {record.case.model.name for record in records if record.gated}
    judged = {record.case.model.name for record in records if was_judged(record)}
    return faults + [nothing_judged(name) for name in sorted(gated - judged)]


def _mixed_models(records: list[Record]) -> list[str]:
    """Find model names that stand for different weights in different shards, which no pooled check could cover."""
    models: dict[str, set[tuple[str, str]]] = defaultdict(set)
    for record in filter(is_pooled, records):
        models[record.case.model.name].add((record.case.model.resolved, record.weights))
    return [f"different models ran under the name {name}" for name, found in models.items() if len(found) > 1]


def _accepted(records: list[Record], pooled: list[PooledOutcome]) -> list[Record]:
    worse = {found.name for found in pooled if found.fails}
    accepted = [record for record in records if record.status == RECORDED and record.case.model.name not in worse]
    targets: dict[str, str] = {}
    for model in (record.case.model for record in accepted):
        first = targets.setdefault(model.name, model.resolved)
        if first != model.resolved:
            raise UsageError(f"{model.name} stands for both {first} and {model.resolved}, so no golden is written")
    return accepted


def _shard_faults(shards: list[Shard]) -> list[str]:
    counts = {shard.out_of for shard in shards}
    if len(counts) > 1 or len({shard.selection for shard in shards} - {""}) > 1:
        return ["these shards are not parts of one grid; run each with the same selection and the same N"]
    count = max(counts, default=0)
    by_number = {shard.number: shard for shard in shards}
    faults = []
    for number in range(1, count + 1):
        shard = by_number.get(number)
        if not shard:
            faults.append(f"shard {number}/{count} is missing")
        elif not shard.finished:
            faults.append(f"shard {number}/{count} did not finish")
        elif shard.failures:
            faults.append(f"shard {number}/{count} had {pluralize(shard.failures, 'failure')}")
    return faults
