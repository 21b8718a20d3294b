"""Judge B against A as the gate would, from stored rows: two models, or two result folders."""

import argparse
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from tabulate import tabulate

from tabgate.cli.sides import Side, open_sides
from tabgate.errors import ModelError, UsageError
from tabgate.gate.checks import make_check
from tabgate.gate.explanations import figure
from tabgate.gate.matching import match
from tabgate.gate.pooled import Pools, share_of
from tabgate.gate.snapshot import Golden
from tabgate.gate.verdicts import Rules, Verdict, judge
from tabgate.project import REPORTS_FOLDER
from tabgate.reports.markup import escaped, table
from tabgate.reports.notes import counted, gap_lines, printable, verdict_line
from tabgate.result import Result
from tabgate.settings import Settings
from tabgate.stats.metrics import METRICS
from tabgate.store import Summary


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("a", metavar="A", help="the reference: a model in the store, or a --bench-dir")
    parser.add_argument("b", metavar="B", help="the candidate, likewise")
    parser.add_argument("--dir", "--bench-dir", type=Path, help=f"the store of two models (default: {REPORTS_FOLDER})")
    parser.add_argument("--metric", help="default: each case's main one")
    parser.add_argument(
        "--strict", action="store_true", help="also fail on an unmatched case, or a drop over the ceiling"
    )
    parser.add_argument("--markdown", action="store_true", help="print Markdown")


def run(options: argparse.Namespace, settings: Settings) -> int:
    """Fails if B is worse."""
    metric = options.metric and METRICS.canonical(options.metric)
    lines, notes, pools = [], [], Pools()
    with ExitStack() as stack:
        old, new = sides = open_sides([options.a, options.b], options.dir or settings.root / REPORTS_FOLDER, stack)
        notes += [f"no result in B: {line}" for line in gap_lines(new.gaps)]
        failed = any(gap["failed"] for gap in new.gaps)
        if not new.summaries:
            raise ModelError(f"B has no result: {gap_lines(new.gaps)[0]}")
        pairs = _pairs(old, new, metric)
        for before, after in pairs:
            reference, result = old.store.result(before), new.store.result(after)
            check = make_check(result, settings.gate, metric)
            rules = Rules(len(pairs), options.strict, rivals=reference.case.model.name != result.case.model.name)
            verdict = judge(result, Golden.of(reference), check, rules)
            pooled, parts = share_of([verdict])
            pools.add(result.summary() | {"verdict": verdict.name} | pooled, result.arrays() | parts)
            lines.append(_line(reference, result, check.name, verdict))
            failed |= verdict.fails
            if verdict.name in ("invalid", "stale"):
                notes.append(f"{lines[-1]['case']}: {verdict.explanation.splitlines()[0].replace('the golden', 'A')}")

    tests = pools.judge(settings.gate)
    notes += [f"pooled: {found.line}" for found in tests]
    alone = [len(side.summaries) - len({id(pair[place]) for pair in pairs}) for place, side in enumerate(sides)]
    notes += [f"unpaired: {counted(count, 'case')} of {name}" for name, count in zip("AB", alone, strict=True) if count]
    heading = [
        f"{name}: {', '.join(side.models)} in {side.store.folder}" for name, side in zip("AB", sides, strict=True)
    ]
    _print(heading, lines, [*notes, verdict_line(lines)], options.markdown)
    return int(failed or any(found.fails for found in tests) or (options.strict and alone[0] > 0))


def _pairs(old: Side, new: Side, metric: str | None) -> list[tuple[Summary, Summary]]:
    if not (pairs := match(old.summaries, new.summaries, by_name=len(old.models) + len(new.models) > 2)):
        raise UsageError("A and B share no case; run both with the same options")
    if not (usable := [pair for pair in pairs if not metric or all(metric in each["metrics"] for each in pair)]):
        raise UsageError(f"no case has {metric} in both A and B")
    return usable


def _line(reference: Result, result: Result, metric: str, verdict: Verdict) -> dict[str, str]:
    case = result.case if result.case.serializer else replace(reference.case, model=result.case.model)
    values, change, p_value = (
        [each.metrics[metric].value for each in (reference, result) if metric in each.metrics],
        "",
        "",
    )
    if (found := verdict.comparison) and verdict.check:
        values = [found.before, found.after]
        low, high = sorted(-verdict.check.metric.sign * end + 0.0 for end in found.drop.interval)
        change, p_value = f"{found.after - found.before:+.4f} [{figure(low)}, {figure(high)}]", f"{found.p_value:.2g}"
    a, b = map(figure, values) if len(values) == 2 else ("", "")
    names = {"study": case.study, "case": case.id, "metric": metric}
    return names | {"A": a, "B": b, "B - A [95%]": change, "p": p_value, "verdict": verdict.name}


def _print(heading: list[str], lines: list[dict[str, str]], notes: list[str], markdown: bool) -> None:
    if markdown:
        print(*map(escaped, heading), table(lines), *map(escaped, notes), sep="\n\n")
    else:
        print(printable("\n".join([*heading, tabulate(lines, headers="keys", disable_numparse=True), *notes])))
