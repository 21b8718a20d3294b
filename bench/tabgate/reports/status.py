"""Whether all that a store holds passed, failed or was not checked, and which cases a reader should look at."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from tabgate.core.wording import counted, listed, sentences
from tabgate.gate.explanations import figure
from tabgate.gate.pooled import Pooled
from tabgate.gate.verdicts import VERDICTS
from tabgate.reports.entries import reading_order
from tabgate.reports.notes import FAILED, NOT_CHECKED, PASSED, Conclusion, conclude, deciding_check, was_judged
from tabgate.reports.section import Cell, Line, Section
from tabgate.reports.style import shown
from tabgate.running.record import Gap, Record
from tabgate.store.results import LatestRun, case_key

NOT_RUN, SKIPPED = "not run", "skipped"
# From the gravest down.
OUTCOMES = (*VERDICTS[:5], NOT_RUN, SKIPPED, *VERDICTS[5:])
MEANINGS = {
    "regressed": "worse than the golden, by more than chance",
    "invalid": "the answers cannot be used",
    "stale": "the golden is for other test rows",
    "error": "a fault kept the case from running or from being judged",
    "failed": "a limit or an assertion was broken",
    NOT_RUN: "the case could not run",
    SKIPPED: "the test was skipped",
    "inconclusive": "worse than the golden, but that may be chance",
    "unanswered": "no usable reply, as in the golden",
    "new": "there is no golden to compare with",
    "updated": "accepted as the new golden, without a check",
    "improved": "better than the golden, by more than chance",
    "ok": "no worse than the golden",
    "unchecked": "never compared with a golden",
}
ABOUT = (
    "The gate compares each case, row by row, with its golden: the predictions that were accepted earlier. It also "
    "tests each model over all its cases, for a loss that is too small to show in one of them."
)
ADVICE = {
    PASSED: "",
    FAILED: "Do not release on these results.",
    NOT_CHECKED: "These results do not show that a model is fit to release. The scores can be read all the same.",
}


def outcome_of(case: Record | Gap) -> str:
    """A result's verdict, or what became of a case that has none."""
    if isinstance(case, Record):
        return case.verdict
    if case.failed:
        return "error"
    return SKIPPED if case.skipped else NOT_RUN


def latest_outcomes(records: Sequence[Record], gaps: Sequence[Gap]) -> list[Record | Gap]:
    """One for each case, in reading order. A gap takes the place of the earlier result that it has kept."""
    lacking = {case_key(gap.case) for gap in gaps}
    current = [record for record in records if not lacking or case_key(record.case) not in lacking]
    cases: list[Record | Gap] = [*current, *gaps]
    return sorted(cases, key=reading_order)


@dataclass(frozen=True)
class Status:
    """`remarks` are the faults and doubts of the latest run that the conclusion does not name."""

    conclusion: Conclusion
    remarks: list[str]
    counts: dict[str, int]
    sections: list[Section]
    advice: str


def status_of(cases: Sequence[Record | Gap], pooled: Sequence[Pooled], run: LatestRun) -> Status:
    conclusion = conclusion_over(cases, pooled, run)
    counts = Counter(map(outcome_of, cases))
    first_lines = [_of_the_latest_run(text) for text in (*run.faults, *run.doubts)]
    models = _model_lines(cases, pooled)
    failed = [shown(line["model"]) for line in models if line["verdict"] == FAILED]
    return Status(
        advice=f"Do not release {listed(failed)} on these results." if failed else ADVICE[conclusion.word],
        conclusion=conclusion,
        remarks=[f"Also, {line}." for line in first_lines if line != conclusion.reason],
        counts={outcome: counts[outcome] for outcome in OUTCOMES if counts[outcome]},
        sections=[
            Section("gate", "The gate", ABOUT, models, shareable=True),
            Section("gate_cases", "Cases that need a look", "", _case_lines(cases), shareable=True),
        ],
    )


def conclusion_over(cases: Sequence[Record | Gap], pooled: Sequence[Pooled], run: LatestRun) -> Conclusion:
    """Stricter than that of a run: here, a single case that was never judged keeps the whole from passing."""
    records = [case for case in cases if isinstance(case, Record)]
    gaps = [case for case in cases if isinstance(case, Gap)]
    faults, doubts = (list(map(_of_the_latest_run, texts)) for texts in run)
    conclusion = conclude(records, gaps, pooled, faults, doubts)
    unjudged = sum(not was_judged(record) or record.verdict == "unanswered" for record in records)
    if conclusion.word != PASSED or not unjudged:
        return conclusion
    reason = f"{unjudged:,} of {counted(len(records), 'case')} went unjudged"
    if unjudged < len(records):
        reason += f", and the other {len(records) - unjudged:,} passed"
    return Conclusion(NOT_CHECKED, reason)


def _of_the_latest_run(text: str) -> str:
    """The store holds other runs' cases too, of which this is not said."""
    line = text.partition("\n")[0].rstrip(".")
    return line if "latest run" in line else f"in the latest run, {line}"


def _model_lines(cases: Sequence[Record | Gap], pooled: Sequence[Pooled]) -> list[Line]:
    models: dict[tuple[str, str], list[Record | Gap]] = defaultdict(list)
    for case in cases:
        models[case.case.model.name, case.case.model.resolved].append(case)
    names = Counter(name for name, _ in models)
    lines = []
    for (name, target), own in sorted(models.items()):
        label = f"{name} ({target})" if names[name] > 1 else name
        tests = [found for found in pooled if (found.name, found.target) == (name, target)]
        conclusion = conclusion_over(own, tests, LatestRun())
        reason = sentences(f"{conclusion.reason[0].upper()}{conclusion.reason[1:]}.", *(each.finding for each in tests))
        lines.append({"model": label, "verdict": Cell(conclusion.word, own), "why": reason})
    return sorted(lines, key=lambda line: (FAILED, NOT_CHECKED, PASSED).index(line["verdict"]))


def _case_lines(cases: Sequence[Record | Gap]) -> list[Line]:
    """Those that failed, have no result, or show a loss."""
    notable = [case for case in cases if isinstance(case, Gap) or case.failed or case.notes or _has_a_fault(case)]
    notable.sort(key=lambda case: (not case.failed, OUTCOMES.index(outcome_of(case))))
    return [
        {"verdict": Cell(outcome_of(case), [case]), "case": Cell(case.case.id, [case]), **_what_happened(case)}
        for case in notable
    ]


def _has_a_fault(record: Record) -> bool:
    """Even one that its test let pass."""
    return any(check.fails for check in record.checks)


def _what_happened(case: Record | Gap) -> Line:
    if isinstance(case, Gap):
        return {"check": "", "golden": "", "now": "", "why": case.reason}
    check = deciding_check(case)
    old, new = ("" if value is None or math.isnan(value) else figure(value) for value in (check.old, check.new))
    reason = check.explanation.partition("\n")[0] or next(iter(case.notes), MEANINGS.get(case.verdict, ""))
    return {"check": check.check, "golden": old, "now": new, "why": reason.removeprefix(f"{case.verdict}: ")}
