"""`tabgate compare`."""

import argparse
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path

from tabulate import tabulate

from tabgate.core.registry import unknown
from tabgate.core.settings import Settings
from tabgate.core.wording import counted, printable
from tabgate.errors import ModelError, UsageError
from tabgate.gate.checks import check_settings
from tabgate.gate.explanations import figure
from tabgate.gate.head_to_head import Finding, HeadToHead, Pair, checks_of
from tabgate.gate.matching import match
from tabgate.gate.power import case_level
from tabgate.gate.verdicts import Rules
from tabgate.models.spec_syntax import parse_spec
from tabgate.models.specs import resolve_model
from tabgate.project import REPORTS_FOLDER
from tabgate.reports.entries import reading_order
from tabgate.reports.markdown import escaped, table
from tabgate.reports.notes import FAILED, conclude, gap_lines, pooled_lines, verdict_line
from tabgate.running.record import Gap, Record
from tabgate.stats.metrics import METRICS
from tabgate.store.results import Store


@dataclass(frozen=True)
class Candidate:
    store: Store
    records: list[Record]
    gaps: list[Gap]

    @classmethod
    def of(cls, store: Store, outcomes: Sequence[Record | Gap]) -> "Candidate":
        ordered = sorted(outcomes, key=reading_order)
        records = [each for each in ordered if isinstance(each, Record)]
        gaps = [each for each in ordered if isinstance(each, Gap)]
        return cls(store, records, gaps)

    @property
    def models(self) -> list[str]:
        models = [each.case.model for each in self.records] + [gap.case.model for gap in self.gaps]
        return sorted({f"{model.name}={model.resolved}" if model.renamed else model.name for model in models})


def open_candidates(texts: Sequence[str], folder: Path, stack: ExitStack) -> list[Candidate]:
    """Folders of results, or else models in the store in `folder`."""
    stores = [stack.enter_context(closing(Store(Path(text)))) for text in texts]
    if all(store.exists for store in stores):
        return [Candidate.of(store, _latest_models(_current(store))) for store in stores]
    if any(store.exists for store in stores):
        raise UsageError(f"{next(store.folder for store in stores if not store.exists)} holds no result store")
    store = stack.enter_context(closing(Store(folder)))
    records = _current(store)
    if not records:
        raise UsageError(f"{texts[0]} is no folder of results, and {store.folder} holds no model's")
    return [Candidate.of(store, _of_model(records, text)) for text in texts]


def _current(store: Store) -> list[Record | Gap]:
    """Results and gaps, from the oldest on."""
    results: list[Record | Gap] = [record for record in store.records() if record.verdict != "outdated"]
    return sorted([*results, *store.gaps()], key=lambda entry: entry.when)


def _latest_models(records: Sequence[Record | Gap]) -> list[Record | Gap]:
    """Of a name that has stood for several targets, the one that ran last."""
    latest = {record.case.model.name: record.case.model.resolved for record in records}
    return [record for record in records if latest[record.case.model.name] == record.case.model.resolved]


def _of_model(records: Sequence[Record | Gap], text: str) -> list[Record | Gap]:
    """By its name, or as NAME=TARGET, or by its target."""
    known = {(record.case.model.name, record.case.model.resolved) for record in records}
    found = {model for model in known if text.casefold() in (model[0].casefold(), "=".join(model).casefold())}
    if not found:
        name = parse_spec(text).name
        targets = {text}
        with suppress(UsageError):
            targets.add(resolve_model(text).resolved)
        found = {model for model in known if model[1] in targets and name in (None, "", model[0])}
    if not found:
        raise unknown("model or folder", text, {name for name, _ in known})
    if len(found) > 1:
        raise UsageError(f"{text} is ambiguous; write one of {', '.join(map('='.join, sorted(found)))}")
    return [record for record in records if (record.case.model.name, record.case.model.resolved) in found]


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
    with ExitStack() as stack:
        old, new = open_candidates([options.a, options.b], options.dir or settings.root / REPORTS_FOLDER, stack)
        if not new.records:
            raise ModelError(f"B has no result: {gap_lines(new.gaps)[0]}")
        matched = _pairs(old, new)
        pairs = _with_the_metric(matched, metric)
        of_two_models = old.store is new.store
        groups = _by_seed(pairs) if of_two_models else [[pair] for pair in pairs]
        firsts = (group[0] for group in groups)
        family = sum(len(checks_of(before, new.store.result(after), metric, settings.gate)) for before, after in firsts)
        judged = HeadToHead(settings.gate, metric, Rules(family=family, strict=options.strict))
        for group in groups:
            judged.add([Pair(old.store.result(before), new.store.result(after)) for before, after in group])

    with_seeds = len(groups) < len(pairs)
    tests = judged.pools.judge(settings.gate, over_seeds=with_seeds)
    notes = [_method(with_seeds, of_two_models, case_level(settings.gate.alpha, family))]
    notes += [f"no result in B: {line}" for line in gap_lines(new.gaps)]
    notes += [*judged.notes, *pooled_lines(tests, judged.records, new.gaps)]
    alone = {
        "A": len(set(old.records) - {before for before, _ in matched}),
        "B": len(set(new.records) - {after for _, after in matched}),
    }
    notes += [f"unpaired: {counted(count, 'case')} of {name}" for name, count in alone.items() if count]
    if len(pairs) < len(matched):
        notes.append(f"left out: {counted(len(matched) - len(pairs), 'case')} with no {metric}")
    lacking = [f"B lacks {counted(alone['A'], 'case')} of A"] if alone["A"] else []
    # As when B has lost its probabilities.
    lost = sum(metric in before.metrics and metric not in after.metrics for before, after in matched)
    lacking += [f"B has no {metric} in {counted(lost, 'case')} where A has"] if lost else []
    conclusion = conclude(judged.records, new.gaps, tests, faults=lacking if options.strict else (), doubts=lacking)
    heading = [
        f"{name}: {', '.join(each.models)} in {each.store.folder}" for name, each in {"A": old, "B": new}.items()
    ]
    lines = [_line(finding, with_seeds) for finding in judged.findings]
    tally = verdict_line(judged.records)
    if new.gaps:
        tally += f" Another {len(new.gaps):,} had no result."
    closing = [*map(_against_a, notes), tally]
    sentence = (
        conclusion.sentence.replace("too few rows", "too few rows or seeds") if with_seeds else conclusion.sentence
    )
    _print([_against_a(sentence), *heading], lines, closing, options.markdown)
    return int(conclusion.word == FAILED)


def _by_seed(pairs: Sequence[tuple[Record, Record]]) -> list[list[tuple[Record, Record]]]:
    """Those that differ only in the seed."""
    groups = defaultdict(list)
    for before, after in pairs:
        groups[before.case.but_for_the_seed, after.case.but_for_the_seed].append((before, after))
    return list(groups.values())


def _method(with_seeds: bool, of_two_models: bool, level: float) -> str:
    test = f"p is one-sided, in the direction of the change, and counts under {level:.2g}."
    if with_seeds:
        return f"{test} It allows for the test rows, and for the seeds where a line has several."
    if of_two_models:
        return f"{test} It allows for the test rows only: run several seeds to allow for the choice of examples."
    return f"{test} Each case is judged alone, as the gate does, on its test rows."


def _against_a(text: str) -> str:
    return re.sub(r"\b(the|its|their) goldens?\b", "A", text)


def _pairs(old: Candidate, new: Candidate) -> list[tuple[Record, Record]]:
    pairs = match(old.records, new.records, by_name=len(old.models) + len(new.models) > 2)
    if not pairs:
        raise UsageError("A and B share no case; run both with the same options")
    return pairs


def _with_the_metric(pairs: Sequence[tuple[Record, Record]], metric: str | None) -> list[tuple[Record, Record]]:
    usable = [pair for pair in pairs if not metric or all(metric in each.metrics for each in pair)]
    if not usable:
        raise UsageError(f"no case has {metric} in both A and B")
    return usable


def _line(finding: Finding, with_seeds: bool) -> dict[str, str]:
    line = {"study": finding.case.study, "case": finding.case.id}
    if with_seeds:
        line["seeds"] = str(finding.seeds)
    line |= {"metric": finding.check.name, "A": "", "B": "", "B - A [95%]": "", "one-sided p": ""}
    if finding.before is not None and finding.after is not None:
        line |= {"A": figure(finding.before), "B": figure(finding.after)}
        if finding.drop:
            low, high = sorted(-finding.check.metric.sign * end + 0.0 for end in finding.drop.interval)
            line["B - A [95%]"] = f"{finding.after - finding.before:+.4f} [{figure(low)}, {figure(high)}]"
            line["one-sided p"] = f"{finding.p_value:.2g}"
    return line | {"verdict": finding.verdict}


def _print(heading: list[str], lines: list[dict[str, str]], notes: list[str], markdown: bool) -> None:
    if markdown:
        print(*map(escaped, heading), table(lines), *map(escaped, notes), sep="\n\n")
    else:
        print(printable("\n".join([*heading, tabulate(lines, headers="keys", disable_numparse=True), *notes])))
