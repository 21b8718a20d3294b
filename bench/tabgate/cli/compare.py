"""`tabgate compare`."""

import argparse
import re
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from tabulate import tabulate

from tabgate.core.registry import unknown
from tabgate.core.settings import Settings
from tabgate.core.wording import counted, printable
from tabgate.errors import ModelError, UsageError
from tabgate.gate.checks import Check, check_settings, make_checks
from tabgate.gate.explanations import figure
from tabgate.gate.matching import match
from tabgate.gate.pooled import Pools, with_verdicts
from tabgate.gate.review import review
from tabgate.gate.snapshot import Golden
from tabgate.gate.verdicts import Rules, Verdict, gravest, judge_all
from tabgate.models.spec_syntax import parse_spec
from tabgate.models.specs import resolve_model
from tabgate.project import REPORTS_FOLDER
from tabgate.reports.entries import reading_order
from tabgate.reports.markdown import escaped, table
from tabgate.reports.notes import FAILED, conclude, gap_lines, verdict_line
from tabgate.running.case import Case
from tabgate.running.record import Gap, Record
from tabgate.running.result import Result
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
        pairs = _pairs(old, new, metric)
        family = sum(len(_checks(before, new.store.result(after), metric, settings)) for before, after in pairs)
        judgement = Judgement(settings, metric, Rules(family=family, strict=options.strict))
        for before, after in pairs:
            judgement.add(old.store.result(before), new.store.result(after))

    tests = judgement.pools.judge(settings.gate)
    notes = [f"no result in B: {line}" for line in gap_lines(new.gaps)]
    notes += [*judgement.notes, *(f"pooled: {found.line}" for found in tests)]
    alone = {
        "A": len(set(old.records) - {before for before, _ in pairs}),
        "B": len(set(new.records) - {after for _, after in pairs}),
    }
    notes += [f"unpaired: {counted(count, 'case')} of {name}" for name, count in alone.items() if count]
    lacking = [f"B lacks {counted(alone['A'], 'case')} of A"] if alone["A"] else []
    conclusion = conclude(judgement.records, new.gaps, tests, faults=lacking if options.strict else (), doubts=lacking)
    heading = [
        f"{name}: {', '.join(each.models)} in {each.store.folder}" for name, each in {"A": old, "B": new}.items()
    ]
    closing = [*map(_against_a, notes), verdict_line(judgement.records)]
    _print([_against_a(conclusion.sentence), *heading], judgement.lines, closing, options.markdown)
    return int(conclusion.word == FAILED)


@dataclass
class Judgement:
    """B's results, each judged with A's as its golden."""

    settings: Settings
    metric: str | None
    rules: Rules
    lines: list[dict[str, str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    records: list[Record] = field(default_factory=list)
    pools: Pools = field(default_factory=Pools)

    def add(self, reference: Result, result: Result) -> None:
        golden = Golden.of(reference)
        checks = _checks(reference, result, self.metric, self.settings)
        rules = replace(self.rules, rivals=reference.case.model.name != result.case.model.name)
        verdicts = judge_all(result, golden, checks, rules, listed=not self.metric)
        verdict = gravest(verdicts)

        case = _more_specific(reference.case, result.case)
        shown = [each for each in verdicts if each.check and (not each.check.declared or each.name != "ok")]
        self.lines += [_line(case, reference, result, each) for each in shown]
        if verdict.name in ("invalid", "stale"):
            self.notes.append(f"{case.id}: {verdict.explanation.splitlines()[0]}")
        losses = [note for each in verdicts for note in each.notes]
        # Two models differ in many ways. Two builds of one should not.
        if not (rules.rivals or verdict.fails):
            losses += review(result, golden, verdicts, self.settings.gate).losses
        in_the_table = [
            each.notes[0] for each in verdicts if each.name == "inconclusive" and each.notes and not each.rows_needed
        ]
        self.notes += [f"loss: {case.id}: {loss}" for loss in losses if loss not in in_the_table]

        record = replace(result.record(), verdict=verdict.name, failed=verdict.fails, notes=tuple(losses), caveats=())
        record, influence = with_verdicts(record, verdicts)
        self.records.append(record)
        self.pools.add(record, result.arrays() | influence)


def _more_specific(reference: Case, case: Case) -> Case:
    """B's case, with A's serializer or seed where it has none, since it may then stand beside several of A's."""
    if case.serializer is None:
        return replace(reference, model=case.model)
    return case.changed(seed=reference.seed) if case.seed is None else case


def _checks(before: Record | Result, result: Result, metric: str | None, settings: Settings) -> list[Check]:
    """Of `gate.checks`, those that A has a value for."""
    checks = make_checks(result, settings.gate, metric)
    return [check for check in checks if check.metric_name in before.metrics] or checks[:1]


def _against_a(text: str) -> str:
    return re.sub(r"\b(the|its|their) goldens?\b", "A", text)


def _pairs(old: Candidate, new: Candidate, metric: str | None) -> list[tuple[Record, Record]]:
    pairs = match(old.records, new.records, by_name=len(old.models) + len(new.models) > 2)
    if not pairs:
        raise UsageError("A and B share no case; run both with the same options")
    usable = [pair for pair in pairs if not metric or all(metric in each.metrics for each in pair)]
    if not usable:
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
