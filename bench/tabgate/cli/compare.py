"""Judge B against A as the gate would, from stored rows: two models, or two result folders."""

import argparse
import re
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from tabulate import tabulate

from tabgate.cli.compared import Side, open_sides
from tabgate.core.settings import Settings
from tabgate.errors import ModelError, UsageError
from tabgate.gate.checks import Check, check_settings, make_checks
from tabgate.gate.explanations import figure
from tabgate.gate.matching import match
from tabgate.gate.pooled import Pools, share_of
from tabgate.gate.review import review
from tabgate.gate.snapshot import Golden
from tabgate.gate.verdicts import Rules, Verdict, gravest, judge_all
from tabgate.project import REPORTS_FOLDER
from tabgate.reports.conclusion import FAILED, conclude
from tabgate.reports.markup import escaped, table
from tabgate.reports.notes import counted, gap_lines, printable, verdict_line
from tabgate.run.case import Case
from tabgate.run.result import Result
from tabgate.stats.metrics import METRICS
from tabgate.store.results import Summary


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("a", metavar="A", help="the reference: a model in the store, or a --bench-dir")
    parser.add_argument("b", metavar="B", help="the candidate, likewise")
    parser.add_argument("--dir", "--bench-dir", type=Path, help=f"the store of two models (default: {REPORTS_FOLDER})")
    parser.add_argument("--metric", help="default: those of gate.checks, or else each case's main one")
    parser.add_argument(
        "--strict", action="store_true", help="also fail on an unmatched case, or a drop over the ceiling"
    )
    parser.add_argument("--markdown", action="store_true", help="print Markdown")


def run(options: argparse.Namespace, settings: Settings) -> int:
    """Fails if B is worse."""
    metric = options.metric and METRICS.canonical(options.metric)
    check_settings(settings.gate)
    lines, notes, judged, pools = [], [], [], Pools()
    with ExitStack() as stack:
        old, new = sides = open_sides([options.a, options.b], options.dir or settings.root / REPORTS_FOLDER, stack)
        notes += [f"no result in B: {line}" for line in gap_lines(new.gaps)]
        if not new.summaries:
            raise ModelError(f"B has no result: {gap_lines(new.gaps)[0]}")
        pairs = _pairs(old, new, metric)
        family = sum(len(_checks(before, new.store.result(after), metric, settings)) for before, after in pairs)
        for before, after in pairs:
            reference, result = old.store.result(before), new.store.result(after)
            golden, checks = Golden.of(reference), _checks(before, result, metric, settings)
            rules = Rules(family, options.strict, rivals=reference.case.model.name != result.case.model.name)
            verdicts = judge_all(result, golden, checks, rules, listed=not metric)
            verdict = gravest(verdicts)
            pooled, parts = share_of(verdicts)
            pools.add(result.summary() | {"verdict": verdict.name} | pooled, result.arrays() | parts)

            case = result.case if result.case.serializer else replace(reference.case, model=result.case.model)
            shown = [each for each in verdicts if each.check and (not each.check.declared or each.name != "ok")]
            lines += [_line(case, reference, result, each) for each in shown]
            if verdict.name in ("invalid", "stale"):
                notes.append(f"{case.id}: {verdict.explanation.splitlines()[0]}")
            losses = [note for each in verdicts for note in each.notes]
            # Two models differ in many ways. Two builds of one should not.
            if not (rules.rivals or verdict.fails):
                losses += review(result, golden, verdicts, settings.gate).losses
            in_the_table = [each.notes[0] for each in verdicts if each.name == "inconclusive" and not each.rows_needed]
            notes += [f"loss: {case.id}: {loss}" for loss in losses if loss not in in_the_table]
            records = [each.record() for each in verdicts]
            judged.append(
                {"verdict": verdict.name, "failed": verdict.fails, "checks": records, "notes": losses, "caveats": []}
            )

    tests = pools.judge(settings.gate)
    notes += [f"pooled: {found.line}" for found in tests]
    alone = [len(side.summaries) - len({id(pair[place]) for pair in pairs}) for place, side in enumerate(sides)]
    notes += [f"unpaired: {counted(count, 'case')} of {name}" for name, count in zip("AB", alone, strict=True) if count]
    unpaired = [f"B lacks {counted(alone[0], 'case')} of A"] if alone[0] else []
    conclusion = conclude(judged, new.gaps, tests, unpaired if options.strict else (), unpaired)
    heading = [
        f"{name}: {', '.join(side.models)} in {side.store.folder}" for name, side in zip("AB", sides, strict=True)
    ]
    closing = [*map(_against_a, notes), verdict_line(judged)]
    _print([_against_a(conclusion.sentence), *heading], lines, closing, options.markdown)
    return int(conclusion.word == FAILED)


def _checks(before: Summary, result: Result, metric: str | None, settings: Settings) -> list[Check]:
    """Of `gate.checks`, those that A has a value for."""
    checks = make_checks(result, settings.gate, metric)
    return [check for check in checks if check.metric_name in before["metrics"]] or checks[:1]


def _against_a(text: str) -> str:
    return re.sub(r"\b(the|its|their) goldens?\b", "A", text)


def _pairs(old: Side, new: Side, metric: str | None) -> list[tuple[Summary, Summary]]:
    if not (pairs := match(old.summaries, new.summaries, by_name=len(old.models) + len(new.models) > 2)):
        raise UsageError("A and B share no case; run both with the same options")
    if not (usable := [pair for pair in pairs if not metric or all(metric in each["metrics"] for each in pair)]):
        raise UsageError(f"no case has {metric} in both A and B")
    return usable


def _line(case: Case, reference: Result, result: Result, verdict: Verdict) -> dict[str, str]:
    check, found = verdict.check, verdict.comparison
    assert check
    line = {"study": case.study, "case": case.id, "metric": check.name, "A": "", "B": "", "B - A [95%]": "", "p": ""}
    if found:
        low, high = sorted(-check.metric.sign * end + 0.0 for end in found.drop.interval)
        line |= {"A": figure(found.before), "B": figure(found.after), "p": f"{found.p_value:.2g}"}
        line["B - A [95%]"] = f"{found.after - found.before:+.4f} [{figure(low)}, {figure(high)}]"
    elif check.name in reference.metrics:
        line |= {"A": figure(reference.metrics[check.name].value), "B": figure(result.metrics[check.name].value)}
    return line | {"verdict": verdict.name}


def _print(heading: list[str], lines: list[dict[str, str]], notes: list[str], markdown: bool) -> None:
    if markdown:
        print(*map(escaped, heading), table(lines), *map(escaped, notes), sep="\n\n")
    else:
        print(printable("\n".join([*heading, tabulate(lines, headers="keys", disable_numparse=True), *notes])))
