"""`tabgate merge`."""

import argparse
import sys
from collections import defaultdict
from contextlib import ExitStack, closing
from pathlib import Path

from tabgate.compare.pooled import Pooled, takes_part
from tabgate.compare.rendering import too_few_rows
from tabgate.core.context import Reuse
from tabgate.core.settings import Settings
from tabgate.core.wording import counted, printable
from tabgate.errors import UsageError
from tabgate.gate.goldens import Goldens
from tabgate.gate.snapshot import Golden
from tabgate.project import GOLDEN_FOLDER, REPORTS_FOLDER
from tabgate.reports.contents import pooled_over
from tabgate.reports.files import write_reports
from tabgate.reports.markdown import gate_summary, publish
from tabgate.reports.notes import (
    NOTHING_EVALUATED,
    conclude,
    gap_lines,
    gate_caveats,
    gate_lines,
    nothing_judged,
    pooled_lines,
    verdict_line,
    was_judged,
)
from tabgate.running.outcomes import FAILED, RECORDED
from tabgate.running.record import Gap, Record
from tabgate.store.results import Shard, Store

ACCEPT = "run each shard with --bench-update --bench-accept-loss, then: tabgate merge --update FOLDER..."
MOST_NOTES = 10


def declare(parser: argparse.ArgumentParser) -> None:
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
    with ExitStack() as stack:
        sources = [stack.enter_context(closing(Store(folder))) for folder in options.folders]
        for source in sources:
            if not source.exists:
                raise UsageError(f"{source.folder} holds no result store")
        faults = _shard_faults([shard for source in sources for shard in source.shards()])
        joined = stack.enter_context(closing(Store(options.dir or settings.root / REPORTS_FOLDER)))
        records, gaps = joined.absorb(sources)
        pooled = pooled_over(joined, records, settings.gate)
        faults += _faults_of_cases(records, gaps, pooled)
        conclusion = conclude(records, gaps, pooled, faults)
        cached = Reuse.joined(record.reuse for record in records).line()
        lines = [conclusion.sentence, verdict_line(records)]
        lines += _listed("no result", gap_lines(gaps))
        lines += _listed("loss", gate_lines(records))
        lines += _listed("warning", gate_caveats(records))
        for found, line in zip(pooled, pooled_lines(pooled, records, gaps), strict=True):
            lines.append(found.explanation(ACCEPT) if found.fails else line)
        small_tables = too_few_rows(records)
        print(printable("\n".join(filter(None, [*lines, *_listed("warning", small_tables), cached]))))
        if options.update:
            goldens = Goldens(options.golden or settings.root / GOLDEN_FOLDER)
            accepted = _accepted(records, pooled)
            changed = goldens.update(Golden.accepted(record, joined.arrays(record)) for record in accepted)
            print(f"Goldens: {counted(len(changed), 'file')} changed.")
        if joined.has_outcomes():
            joined.put_latest_faults(faults)
            print(*write_reports(joined, settings.gate, style=settings.report), sep="\n")
    remarks = list(filter(None, [*small_tables, cached]))
    publish(joined.folder, gate_summary(conclusion, records, gaps, pooled, faults=faults, remarks=remarks))
    for fault in faults:
        print(f"tabgate: {fault}", file=sys.stderr)
    return int(conclusion.word == FAILED)


def _listed(kind: str, notes: list[str]) -> list[str]:
    lines = [f"{kind}: {note}" for note in notes[:MOST_NOTES]]
    if len(notes) > MOST_NOTES:
        lines.append(f"{kind}: ... and {len(notes) - MOST_NOTES:,} more, in the reports")
    return lines


def _faults_of_cases(records: list[Record], gaps: list[Gap], pooled: list[Pooled]) -> list[str]:
    faults = []
    failed = [record.case.id for record in records if record.failed] + [gap.case.id for gap in gaps if gap.failed]
    if failed:
        faults.append(f"{counted(len(failed), 'case')} failed, such as {failed[0]}")
    faults += [f"{found.model} failed its pooled check" for found in pooled if found.fails]
    faults += _mixed_models(records)
    if all(record.unanswered for record in records):
        faults.append(NOTHING_EVALUATED)
    gated = {record.case.model.name for record in records if record.gated}
    judged = {record.case.model.name for record in records if was_judged(record)}
    return faults + [nothing_judged(name) for name in sorted(gated - judged)]


def _mixed_models(records: list[Record]) -> list[str]:
    """Halves of two models would make no pooled check of either."""
    models: dict[str, set[tuple[str, str]]] = defaultdict(set)
    for record in filter(takes_part, records):
        models[record.case.model.name].add((record.case.model.resolved, record.weights))
    return [f"different models ran under the name {name}" for name, found in models.items() if len(found) > 1]


def _accepted(records: list[Record], pooled: list[Pooled]) -> list[Record]:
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
            faults.append(f"shard {number}/{count} had {counted(shard.failures, 'failure')}")
    return faults
