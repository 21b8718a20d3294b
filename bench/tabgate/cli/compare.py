"""`tabgate compare`: says whether B is no worse than A, from their stored results or by running both."""

import argparse
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from tabulate import tabulate

from tabgate.cli.challenge import OWN_OPTIONS, add_challenge_arguments, gate_settings, run_challenge
from tabgate.compare import rendering
from tabgate.compare.pairing import pair_cases
from tabgate.compare.pooled_over_cases import PooledCheck
from tabgate.compare.run_against_run import StoredComparison
from tabgate.core.formatting import escape_control_characters, pluralize
from tabgate.core.registry import unknown_name_error
from tabgate.core.settings import FLIP_RATE, GateSettings, Settings
from tabgate.data.sources.user_tables import SUFFIXES
from tabgate.errors import ModelError, UsageError
from tabgate.models.spec_syntax import parse_spec
from tabgate.models.specs import resolve_model
from tabgate.project import REPORTS_FOLDER
from tabgate.reports.aggregate.entries import reading_order
from tabgate.reports.chapters.conclusion import conclude, missing_result_lines, pooled_lines, verdict_line
from tabgate.reports.render.challenge_files import remove_earlier_files
from tabgate.reports.render.markdown import escape_markdown, format_table
from tabgate.results.case_definition import Case
from tabgate.results.record import CheckRecord, MissingResult, Record
from tabgate.results.statuses import OUTDATED, PASSED
from tabgate.results.store import ResultStore
from tabgate.stats.metrics import METRICS, metric_for


@dataclass(frozen=True)
class Candidate:
    store: ResultStore
    records: list[Record]
    gaps: list[MissingResult]

    @classmethod
    def of(cls, store: ResultStore, outcomes: Sequence[Record | MissingResult]) -> "Candidate":
        ordered = sorted(outcomes, key=reading_order)
        records = [each for each in ordered if isinstance(each, Record)]
        gaps = [each for each in ordered if isinstance(each, MissingResult)]
        return cls(store, records, gaps)

    @property
    def models(self) -> list[str]:
        models = [each.case.model for each in self.records] + [gap.case.model for gap in self.gaps]
        return sorted({f"{model.name}={model.resolved}" if model.renamed else model.name for model in models})


def open_candidates(texts: Sequence[str], folder: Path, stack: ExitStack) -> list[Candidate]:
    """Folders of results, or else models in the store in `folder`."""
    stores = [stack.enter_context(closing(ResultStore(Path(text)))) for text in texts]
    if all(store.exists for store in stores):
        return [Candidate.of(store, _latest_models(_current(store))) for store in stores]
    if any(store.exists for store in stores):
        missing = next(store.folder for store in stores if not store.exists)
        raise UsageError(f"there are no results in '{missing}'; give the --bench-dir of a run")
    store = stack.enter_context(closing(ResultStore(folder)))
    records = _current(store)
    if not records:
        raise UsageError(f"{texts[0]} is not a folder of results, and {store.folder} holds no model's results")
    return [Candidate.of(store, _of_model(records, text)) for text in texts]


def _current(store: ResultStore) -> list[Record | MissingResult]:
    """Results and gaps, from the oldest on."""
    results: list[Record | MissingResult] = [record for record in store.records() if record.soundness != OUTDATED]
    return sorted([*results, *store.gaps()], key=lambda entry: entry.when)


def _latest_models(records: Sequence[Record | MissingResult]) -> list[Record | MissingResult]:
    """Of a name that has stood for several targets, the one that ran last."""
    latest = {record.case.model.name: record.case.model.resolved for record in records}
    return [record for record in records if latest[record.case.model.name] == record.case.model.resolved]


def _of_model(records: Sequence[Record | MissingResult], text: str) -> list[Record | MissingResult]:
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
        raise unknown_name_error("model or folder", text, {name for name, _ in known})
    if len(found) > 1:
        raise UsageError(f"{text} is ambiguous; write one of {', '.join(map('='.join, sorted(found)))}")
    return [record for record in records if (record.case.model.name, record.case.model.resolved) in found]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("a", metavar="A", help="the reference, or champion: a model in the store, or a --bench-dir")
    parser.add_argument("b", metavar="B", help="the candidate, or challenger, likewise")
    parser.add_argument(
        "--dir",
        "--bench-dir",
        type=Path,
        help=f"the store of two models, or where the page goes (default: {REPORTS_FOLDER})",
    )
    parser.add_argument("--metric", action="append", help="one, or several as A,B (default: those of gate.checks)")
    parser.add_argument("--margin", action="append", metavar="[METRIC=]LOSS", help="in place of gate.margin")
    parser.add_argument("--strict", action="store_true", help="also fail if B has a case that A lacks")
    parser.add_argument("--markdown", action="store_true", help="print Markdown")
    add_challenge_arguments(parser)


def run(options: argparse.Namespace, settings: Settings) -> int:
    """Fails unless B is shown to be no worse."""
    folder = options.dir or settings.root / REPORTS_FOLDER
    remove_earlier_files(folder)
    names = [name.strip() for text in options.metric or () for name in text.split(",") if name.strip()]
    if FLIP_RATE in map(str.casefold, names):
        raise UsageError(f"{FLIP_RATE} is a limit; set it as --max {FLIP_RATE}=0.05")
    metrics = list(dict.fromkeys(map(METRICS.canonical, names)))
    if options.labels or options.dataset:
        return run_challenge(options, settings, metrics, folder)
    unused = [name for name in OWN_OPTIONS if getattr(options, name)]
    if unused or any(Path(text).suffix.lower() in SUFFIXES and Path(text).is_file() for text in (options.a, options.b)):
        subject = f"--{unused[0].replace('_', '-')}" if unused else "a file of predictions"
        raise UsageError(f"{subject} needs the test rows, as --labels FILE or --dataset NAME")
    return _compare_stored(options, gate_settings(options, settings.gate), metrics, folder)


def _compare_stored(options: argparse.Namespace, limits: GateSettings, metrics: Sequence[str], folder: Path) -> int:
    with ExitStack() as stack:
        old, new = open_candidates([options.a, options.b], folder, stack)
        if not new.records:
            raise ModelError(f"B has no result: {missing_result_lines(new.gaps)[0]}")
        matched = _pairs(old, new)
        has = _suited_metrics(old, metrics) | _suited_metrics(new, metrics)
        pairs = _with_the_metrics(matched, has, metrics)
        of_two_models = old.store is new.store
        groups = _by_seed(pairs) if of_two_models else [[pair] for pair in pairs]
        with_seeds = len(groups) < len(pairs)
        judged = StoredComparison(limits, metrics, len(groups), PooledCheck(over_seeds=with_seeds))
        for group in groups:
            judged.add([(old.store.result(before), new.store.result(after)) for before, after in group])

    pooled = judged.pools.judge(limits)
    notes = [_method(with_seeds, of_two_models)]
    notes += [f"no result in B: {line}" for line in missing_result_lines(new.gaps)]
    notes += [
        *judged.notes,
        *rendering.too_few_rows_warnings(judged.records),
        *pooled_lines(pooled, judged.records, new.gaps),
    ]
    alone = {
        "A": len(set(old.records) - {before for before, _ in matched}),
        "B": len(set(new.records) - {after for _, after in matched}),
    }
    notes += [f"unpaired: {pluralize(count, 'case')} of {name}" for name, count in alone.items() if count]
    if len(pairs) < len(matched):
        notes.append(f"left out: {pluralize(len(matched) - len(pairs), 'case')} with no {' or '.join(metrics)}")
    faults = [f"B lacks {pluralize(alone['A'], 'case')} of A"] if alone["A"] else []
    faults += [f"A lacks {pluralize(alone['B'], 'case')} of B"] if alone["B"] and options.strict else []
    # As when B has lost its probabilities.
    for metric in metrics:
        lost = sum(metric in has[before] - has[after] for before, after in matched)
        faults += [f"B has no {metric} in {pluralize(lost, 'case')} where A has"] if lost else []
    # What B's own run made of its goldens is no matter here.
    gaps = [replace(gap, has_golden=False) for gap in new.gaps]
    conclusion = conclude(judged.records, gaps, pooled, faults, reference="A")
    heading = [
        f"{name}: {', '.join(each.models)} in {each.store.folder}" for name, each in {"A": old, "B": new}.items()
    ]
    shown = [(case, check) for case, check in judged.findings if check.fails or " where " not in check.check]
    tally = verdict_line(judged.records)
    if new.gaps:
        tally += f" Another {len(new.gaps):,} had no result."
    lines = [_line(case, check, with_seeds) for case, check in shown]
    _print([conclusion.sentence, *heading], lines, [*notes, tally], options.markdown)
    return int(conclusion.word != PASSED)


def _by_seed(pairs: Sequence[tuple[Record, Record]]) -> list[list[tuple[Record, Record]]]:
    """Those that differ only in the seed."""
    groups = defaultdict(list)
    for before, after in pairs:
        groups[before.case.but_for_the_seed, after.case.but_for_the_seed].append((before, after))
    return list(groups.values())


def _method(with_seeds: bool, of_two_models: bool) -> str:
    rule = "A check passes if its loss is shown to be under the margin."
    if with_seeds:
        return f"{rule} The interval allows for the test rows, and for the seeds where a line has several."
    if of_two_models:
        return f"{rule} The interval allows for the test rows only: run several seeds to allow for the examples."
    return f"{rule} Each case is judged alone, as the gate does, on its test rows."


def _pairs(old: Candidate, new: Candidate) -> list[tuple[Record, Record]]:
    pairs = pair_cases(old.records, new.records, by_name=len(old.models) + len(new.models) > 2)
    if not pairs:
        raise UsageError("A and B share no case; run both with the same options")
    return pairs


def _suited_metrics(candidate: Candidate, metrics: Sequence[str]) -> dict[Record, set[str]]:
    """By record, those of the metrics that it holds or that its rows give."""

    def suits(record: Record, name: str) -> bool:
        metric = metric_for(name, record.task)
        return name in record.metrics or bool(metric and metric.suits(candidate.store.result(record).sample))

    return {record: {name for name in metrics if suits(record, name)} for record in candidate.records}


def _with_the_metrics(
    pairs: Sequence[tuple[Record, Record]], has: Mapping[Record, set[str]], metrics: Sequence[str]
) -> list[tuple[Record, Record]]:
    usable = [(before, after) for before, after in pairs if has[before] & has[after] == set(metrics)]
    if not usable:
        raise UsageError(f"no case has {' and '.join(metrics)} in both A and B")
    return usable


def _line(case: Case, check: CheckRecord, with_seeds: bool) -> dict[str, str]:
    line = {"study": case.study, "case": case.id}
    if with_seeds:
        line["seeds"] = str(check.seeds)
    return line | {
        "metric": check.check,
        "A": rendering.format_number(check.old),
        "B": rendering.format_number(check.new),
        f"loss [{100 * check.confidence:.4g}%]": rendering.format_loss_for_table(check),
        "margin": rendering.format_margin(check),
        "verdict": check.verdict,
        "needs": " or ".join(rendering.ways_to_settle(check)),
    }


def _print(heading: list[str], lines: list[dict[str, str]], notes: list[str], markdown: bool) -> None:
    lines = [{title: cell for title, cell in line.items() if any(each[title] for each in lines)} for line in lines]
    if markdown:
        print(
            *map(escape_markdown, heading),
            *([format_table(lines)] if lines else []),
            *map(escape_markdown, notes),
            sep="\n\n",
        )
    else:
        print(
            escape_control_characters(
                "\n".join([*heading, tabulate(lines, headers="keys", disable_numparse=True), *notes])
            )
        )
