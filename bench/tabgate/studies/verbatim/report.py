"""The verdict of the four tests on each model and table, in the terminal and in reports."""

from collections.abc import Mapping, Sequence

from tabgate import Record, Report, Section, TableVerdict
from tabgate.studies.verbatim.puzzles import TESTS, TRIES
from tabgate.study_api.common import join_words
from tabgate.study_api.reports import Line, display_name, link_cells

NAME = "verbatim"
SEEN, NOT_SHOWN, CANNOT_TELL = "seen", "not shown", "cannot tell"
LEVEL = 0.01 / len(TESTS)
ABOUT = (
    f"The model is asked to continue the table's own text, up to {TRIES} times for each test. Chance is what a guesser "
    "without memory could get. A table is seen if any test is clearly above its chance. A model that does not recite a "
    "table may still have been trained on it."
)


def p_value(hits: float, tries: float, chance: float) -> float:
    from scipy.stats import binom

    return float(binom.sf(hits - 1, tries, chance))


def verdict(tests: Mapping[str, Mapping[str, float]]) -> str:
    if any(p_value(**counts) < LEVEL for counts in tests.values()):
        return SEEN
    could_show = any(p_value(counts["tries"], counts["tries"], counts["chance"]) < LEVEL for counts in tests.values())
    return NOT_SHOWN if could_show else CANNOT_TELL


def table_verdicts(records: Sequence[Record]) -> dict[tuple[tuple[str, ...], str], TableVerdict]:
    """Only a table that was seen gets one, so that another study's finding is never replaced by less."""
    return {
        (record.model_identity, record.case.dataset): TableVerdict(
            SEEN, f"{record.case.model} recites {record.case.dataset}, so its scores on that table may be memory"
        )
        for record in _tested(records)
        if verdict(record.findings[NAME]) == SEEN
    }


def terminal(records: Sequence[Record]) -> str:
    lines = []
    for record in _tested(records):
        tests = record.findings[NAME]
        lines.append(f"Has {record.case.model} seen {record.case.dataset}? {verdict(tests).capitalize()}.")
        lines += [f"  {test}: {_outcome(tests.get(test))}" for test in TESTS]
    return "\n".join(lines)


def chapters(report: Report) -> dict[str, list[Section]]:
    records = _tested(report.records)
    if not records:
        return {}
    lines = [link_cells(_line(record), [record]) for record in records]
    section = Section(NAME, "Reciting a table", ABOUT, lines, conclusion=_conclusion(records), shareable=True)
    return {"Verbatim memory": [section]}


def _tested(records: Sequence[Record]) -> list[Record]:
    return [record for record in records if NAME in record.findings]


def _line(record: Record) -> Line:
    tests = record.findings[NAME]
    outcomes = {test: _outcome(tests.get(test)) for test in TESTS}
    return {"model": str(record.case.model), "table": record.case.dataset, "verdict": verdict(tests), **outcomes}


def _outcome(counts: Mapping[str, float] | None) -> str:
    if not counts:
        return "no row is hard enough"
    above = ", above chance" if p_value(**counts) < LEVEL else ""
    return f"{counts['hits']} of {counts['tries']}{above} (chance {counts['chance']:.0%})"


def _conclusion(records: Sequence[Record]) -> str:
    seen = [record.case for record in records if verdict(record.findings[NAME]) == SEEN]
    claims = dict.fromkeys(f"{display_name(str(case.model))} recites {display_name(case.dataset)}" for case in seen)
    return f"{join_words(claims)}. Scores on such a table may be memory." if seen else "No model recites a table."
