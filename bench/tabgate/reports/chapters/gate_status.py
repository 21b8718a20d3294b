"""The gate's chapter: whether the stored results passed, and which cases need a look."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tabgate.compare import rendering
from tabgate.compare.pooled_over_cases import PooledOutcome
from tabgate.core.formatting import join_sentences, join_words
from tabgate.reports.aggregate.entries import reading_order
from tabgate.reports.chapters.conclusion import Conclusion, conclude, deciding_check
from tabgate.reports.section import Cell, Line, Section
from tabgate.reports.style import display_name
from tabgate.results import statuses
from tabgate.results.record import MissingResult, Record
from tabgate.results.statuses import CANNOT_TELL, FAILED, MEASURED, PASSED, RECORDED, STATUSES
from tabgate.results.store import case_key

NOT_RUN, SKIPPED = "not run", "skipped"
# From the gravest down.
OUTCOMES = (*STATUSES[: STATUSES.index(RECORDED)], NOT_RUN, SKIPPED, RECORDED, PASSED, MEASURED)
MEANINGS = {
    statuses.WORSE: "a loss is shown, and it may be over the margin",
    statuses.INVALID: "the answers cannot be used",
    statuses.STALE: "the golden is for other test rows",
    statuses.ERROR: "an error kept the case from running or from being judged",
    FAILED: "a limit or an assertion was broken",
    statuses.UNANSWERED: "no usable reply",
    statuses.NO_GOLDEN: "the model is gated, and this case has no golden",
    statuses.CACHED: "the replies are from an earlier run, and the model may have changed since",
    statuses.UNCHECKED: "it has a golden, and was not compared with it",
    CANNOT_TELL: "no loss is shown, but one over the margin is not ruled out",
    NOT_RUN: "the case could not run",
    SKIPPED: "the test was skipped",
    RECORDED: "it became the golden",
    PASSED: "any loss is shown to be under the margin",
    MEASURED: "not compared with a golden",
}
ABOUT = (
    "The gate compares each case, row by row, with its golden: the predictions that were accepted earlier. A case "
    "passes only if its loss is shown to be under a margin. Each model is also checked over all its cases, for a loss "
    "that is too small to show in one of them."
)
NOT_A_GATE = "These results do not show that a model is fit to release. The scores can be read all the same."
ADVICE = {FAILED: "Do not release on these results.", RECORDED: NOT_A_GATE, MEASURED: NOT_A_GATE, PASSED: ""}


def outcome_word(case: Record | MissingResult) -> str:
    """A result's verdict, or what became of a case that has none."""
    if isinstance(case, Record):
        return case.status
    if case.failed:
        return statuses.ERROR
    return SKIPPED if case.skipped else NOT_RUN


def latest_outcomes(records: Sequence[Record], gaps: Sequence[MissingResult]) -> list[Record | MissingResult]:
    """One for each case, in reading order. A gap takes the place of the earlier result that it has kept."""
    lacking = {case_key(gap.case) for gap in gaps}
    current = [record for record in records if not lacking or case_key(record.case) not in lacking]
    cases: list[Record | MissingResult] = [*current, *gaps]
    return sorted(cases, key=reading_order)


@dataclass(frozen=True)
class GateStatus:
    """`remarks` are the faults of the latest run that the conclusion does not name."""

    conclusion: Conclusion
    remarks: list[str]
    counts: dict[str, int]
    sections: list[Section]
    advice: str


def gate_status(
    cases: Sequence[Record | MissingResult], pooled: Sequence[PooledOutcome], faults: Sequence[str]
) -> GateStatus:
    conclusion = conclude_for_store(cases, pooled, faults)
    counts = Counter(map(outcome_word, cases))
    first_lines = [_of_the_latest_run(text) for text in faults]
    models = _model_lines(cases, pooled)
    failed = [display_name(line["model"]) for line in models if line["verdict"] == FAILED]
    return GateStatus(
        advice=f"Do not release {join_words(failed)} on these results." if failed else ADVICE[conclusion.word],
        conclusion=conclusion,
        remarks=[f"Also, {line}." for line in first_lines if line != conclusion.reason],
        counts={outcome: counts[outcome] for outcome in OUTCOMES if counts[outcome]},
        sections=[
            Section("gate", "The gate", ABOUT, models, shareable=True),
            Section("gate_cases", "Cases that need a look", "", _case_lines(cases), shareable=True),
        ],
    )


def conclude_for_store(
    cases: Sequence[Record | MissingResult], pooled: Sequence[PooledOutcome], faults: Sequence[str] = ()
) -> Conclusion:
    """Conclude over stored cases and the latest run's `faults`. A store passes only if all its cases did."""
    records = [case for case in cases if isinstance(case, Record)]
    gaps = [case for case in cases if isinstance(case, MissingResult)]
    conclusion = conclude(records, gaps, pooled, list(map(_of_the_latest_run, faults)))
    is_partial = conclusion.word == PASSED and (gaps or any(record.status != PASSED for record in records))
    return replace(conclusion, word=MEASURED) if is_partial else conclusion


def _of_the_latest_run(text: str) -> str:
    """Say that a fault is from the latest run, since the store also holds other runs' cases."""
    line = text.partition("\n")[0].rstrip(".")
    return line if "latest run" in line else f"in the latest run, {line}"


def _model_lines(cases: Sequence[Record | MissingResult], pooled: Sequence[PooledOutcome]) -> list[Line]:
    models: dict[tuple[str, str], list[Record | MissingResult]] = defaultdict(list)
    for case in cases:
        models[case.case.model.name, case.case.model.resolved].append(case)
    names = Counter(name for name, _ in models)
    lines = []
    for (name, target), own in sorted(models.items()):
        label = f"{name} ({target})" if names[name] > 1 else name
        tests = [found for found in pooled if (found.name, found.target) == (name, target)]
        conclusion = conclude_for_store(own, tests)
        reason = join_sentences(
            f"{conclusion.reason[0].upper()}{conclusion.reason[1:]}.", *(each.finding for each in tests)
        )
        lines.append({"model": label, "verdict": Cell(conclusion.word, own), "why": reason})
    return sorted(lines, key=lambda line: list(ADVICE).index(line["verdict"]))


def _case_lines(cases: Sequence[Record | MissingResult]) -> list[Line]:
    """Those that failed, have no result, or show a loss."""
    notable = [case for case in cases if isinstance(case, MissingResult) or case.notes or _needs_a_look(case)]
    notable.sort(key=lambda case: (not case.failed, OUTCOMES.index(outcome_word(case))))
    return [
        {"verdict": Cell(outcome_word(case), [case]), "case": Cell(case.case.id, [case]), **_what_happened(case)}
        for case in notable
    ]


def _needs_a_look(record: Record) -> bool:
    return record.failed or record.status in (statuses.WORSE, CANNOT_TELL)


def _what_happened(case: Record | MissingResult) -> Line:
    if isinstance(case, MissingResult):
        return {"check": "", "golden": "", "now": "", "why": case.reason}
    check = deciding_check(case)
    old, new = (
        "" if value is None or math.isnan(value) else rendering.format_number(value) for value in (check.old, check.new)
    )
    if check.fails and check.drop is not None and not case.recorded:
        reason = "; ".join(rendering.details(check))
    else:
        reason = case.explanation.partition("\n")[0] or next(iter(case.notes), MEANINGS.get(case.status, ""))
    return {"check": check.check, "golden": old, "now": new, "why": reason}
