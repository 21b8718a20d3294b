"""Join the result folders of several shards into one, and report on it."""

import argparse
import sys
from collections import defaultdict
from contextlib import ExitStack, closing
from itertools import starmap
from pathlib import Path

from tabgate.core.reuse import Reuse
from tabgate.core.settings import Settings
from tabgate.errors import UsageError
from tabgate.gate.goldens import Goldens
from tabgate.gate.pooled import Pooled, takes_part
from tabgate.gate.power import too_few_rows
from tabgate.gate.snapshot import Golden
from tabgate.project import GOLDEN_FOLDER, REPORTS_FOLDER
from tabgate.reports.conclusion import NOTHING_EVALUATED, NOTHING_JUDGED, conclude, was_judged
from tabgate.reports.contents import pooled_over
from tabgate.reports.files import write_reports
from tabgate.reports.notes import counted, gap_lines, gate_lines, printable, verdict_line
from tabgate.reports.pull_request import gate_caveats, gate_summary, publish
from tabgate.store.results import Shard, Store, Summary

ACCEPT = "run each shard with --bench-update, then: tabgate merge --update FOLDER..."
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
    """Fails if a case or a model's pooled test did, or if a shard is missing or did not finish."""
    with ExitStack() as stack:
        sources = [stack.enter_context(closing(Store(folder))) for folder in options.folders]
        if absent := [source.folder for source in sources if not source.exists]:
            raise UsageError(f"{absent[0]} holds no result store")
        faults = _shard_faults([shard for source in sources for shard in source.shards()])
        joined = stack.enter_context(closing(Store(options.dir or settings.root / REPORTS_FOLDER)))
        summaries, gaps = joined.absorb(sources)
        pooled = pooled_over(joined, summaries, settings.gate)
        faults += _faults_of_cases(summaries, gaps, pooled)
        conclusion = conclude(summaries, gaps, pooled, faults)
        cached = Reuse.joined(summary.get("reuse", {}) for summary in summaries).line()
        lines = [conclusion.sentence, verdict_line(summaries)]
        lines += _listed("no result", gap_lines(gaps))
        lines += _listed("loss", gate_lines(summaries))
        lines += _listed("warning", gate_caveats(summaries))
        lines += [f"pooled: {found.explanation(ACCEPT) if found.fails else found.line}" for found in pooled]
        print(printable("\n".join(filter(None, [*lines, cached]))))
        small_tables = []
        if options.update:
            goldens = Goldens(options.golden or settings.root / GOLDEN_FOLDER)
            changed = goldens.update(starmap(Golden.accepted, joined.entries(_accepted(summaries))))
            small_tables = too_few_rows(summaries, goldens.family)
            lines = [*_listed("warning", small_tables), f"Goldens: {counted(len(changed), 'file')} changed."]
            print(printable("\n".join(lines)))
        if not joined.is_empty():
            print(*write_reports(joined, settings.gate), sep="\n")
    remarks = list(filter(None, [*small_tables, cached]))
    publish(joined.folder, gate_summary(conclusion, summaries, gaps, pooled, faults, remarks))
    for fault in faults:
        print(f"tabgate: {fault}", file=sys.stderr)
    return int(bool(faults))


def _listed(kind: str, notes: list[str]) -> list[str]:
    lines = [f"{kind}: {note}" for note in notes[:MOST_NOTES]]
    if len(notes) > MOST_NOTES:
        lines.append(f"{kind}: ... and {len(notes) - MOST_NOTES:,} more, in the reports")
    return lines


def _faults_of_cases(summaries: list[Summary], gaps: list[Summary], pooled: list[Pooled]) -> list[str]:
    faults = []
    if failed := [entry["case"]["case_id"] for entry in (*summaries, *gaps) if entry["failed"]]:
        faults.append(f"{counted(len(failed), 'case')} failed, such as {failed[0]}")
    faults += [f"{found.model} regressed in the pooled test" for found in pooled if found.fails]
    faults += _mixed_models(summaries)
    if all(summary["unanswered"] for summary in summaries):
        faults.append(NOTHING_EVALUATED)
    elif any(summary.get("strict") for summary in summaries) and not any(map(was_judged, summaries)):
        faults.append(NOTHING_JUDGED)
    return faults


def _mixed_models(summaries: list[Summary]) -> list[str]:
    """Halves of two models would make no pooled test of either."""
    models: dict[str, set[tuple[str, str]]] = defaultdict(set)
    for summary in filter(takes_part, summaries):
        models[summary["case"]["model"]].add((summary["case"]["target"], summary["provenance"].get("weights", "")))
    return [f"different models ran under the name {name}" for name, found in models.items() if len(found) > 1]


def _accepted(summaries: list[Summary]) -> list[Summary]:
    accepted = [summary for summary in summaries if summary["verdict"] == "updated"]
    targets: dict[str, str] = {}
    for case in (summary["case"] for summary in accepted):
        if (first := targets.setdefault(case["model"], case["target"])) != case["target"]:
            raise UsageError(f"{case['model']} stands for both {first} and {case['target']}, so no golden is written")
    return accepted


def _shard_faults(shards: list[Shard]) -> list[str]:
    counts = {shard.out_of for shard in shards}
    if len(counts) > 1 or len({shard.selection for shard in shards} - {""}) > 1:
        return ["these shards are not parts of one grid; run each with the same selection and the same N"]
    count, by_number, faults = max(counts, default=0), {shard.number: shard for shard in shards}, []
    for number in range(1, count + 1):
        if not (shard := by_number.get(number)):
            faults.append(f"shard {number}/{count} is missing")
        elif not shard.finished:
            faults.append(f"shard {number}/{count} did not finish")
        elif shard.failures:
            faults.append(f"shard {number}/{count} had {counted(shard.failures, 'failure')}")
    return faults
