"""The case list of report.html, and each case's details: its verdict, settings and rows."""

import functools
import math
import os
import shlex
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tabgate.compare import rendering
from tabgate.core.formatting import escape_control_characters
from tabgate.engines.batching import common_prefix
from tabgate.reports.aggregate.entries import mark_if_stopped_early, model_labels, with_score_marks
from tabgate.reports.aggregate.metric_columns import METRIC_TITLES, describe_direction, metric_traits
from tabgate.reports.chapters.conclusion import deciding_check
from tabgate.reports.chapters.gate_status import MEANINGS, outcome_word
from tabgate.reports.chapters.row_details import (
    RowDetails,
    changed_positions,
    describe_answers,
    describe_changes,
    rows_at,
    wrong_positions,
)
from tabgate.reports.contents import ReportContents
from tabgate.reports.section import Line, Section, format_interval, format_score, format_short_interval
from tabgate.results.case_definition import ID_AXES, axis_named
from tabgate.results.record import MissingResult, Record
from tabgate.results.result import Result

Details = dict[str, Any]

# What keeps the page quick to write and to open. The cases that need a look get their rows first.
MAX_CASES_WITH_ROWS = 2000
MAX_CHARACTERS = 40_000_000
ROWS_IN_ALL, MAX_ROWS, MIN_ROWS = 20_000, 500, 5
MAX_CHARACTERS_IN_A_LIST = 2_000_000
ALWAYS_LISTED = ("dataset", "model", "shots")
FIGURES = ("metric", "score", "95% interval", "test rows")
TEXTS = {"prompt": "An example prompt", "reply": "A reply", "explanation": "Its explanation", "rule": "Its rule"}


def case_list(contents: ReportContents) -> Section:
    """Return the table of all cases, with a column for each axis in which they differ."""
    labels = model_labels(contents.stored.records)
    places = [_place(case, labels) for case in contents.cases]
    titles = list(dict.fromkeys(title for place in places for title in place))
    titles = [title for title in titles if title in ALWAYS_LISTED or len({own.get(title) for own in places}) > 1]
    lines = [
        {"verdict": outcome_word(case)} | {title: place.get(title, "") for title in titles} | _figures(case, contents)
        for case, place in zip(contents.cases, places, strict=True)
    ]
    return Section("cases", "Cases", lines=lines)


def _place(case: Record | MissingResult, labels: Mapping[tuple[str, ...], str]) -> Line:
    own = case.case
    model = labels[case.model_identity] if isinstance(case, Record) else own.model.name
    axes = {name: "-" if value is None else str(value) for name, value in own.axes.items()}
    if own.rows is None:
        axes["rows"] = "all"
    return {"study": own.study, "dataset": own.dataset, "model": model} | axes


def _figures(case: Record | MissingResult, contents: ReportContents) -> Line:
    if isinstance(case, MissingResult):
        return dict.fromkeys([*FIGURES, "finding"], "")
    metric = case.main_metric
    value, low, high = case.metrics.get(metric, (math.nan,) * 3)
    figures = [
        METRIC_TITLES.get(metric, metric),
        with_score_marks(format_score(value), [case]),
        format_short_interval(low, high),
        mark_if_stopped_early(str(case.n_test), [case]),
    ]
    return dict(zip(FIGURES, figures, strict=True)) | {"finding": contents.verdicts.shown(case)}


def all_details(contents: ReportContents, addresses: Sequence[str]) -> list[Details]:
    cases = contents.cases
    details = [_details(case) for case in cases]
    if not contents.with_values:
        return details
    folder = os.path.relpath(contents.stored.store.folder)
    for own, address in zip(details, addresses, strict=True):
        own["command"] = shlex.join(["tabgate", "rows", address, f"--dir={folder}"])

    usual = min(max(ROWS_IN_ALL // len(cases), MIN_ROWS), MAX_ROWS) if cases else 0
    room = MAX_CHARACTERS
    for place, record in list(_by_priority(cases))[:MAX_CASES_WITH_ROWS]:
        if room <= 0:
            break
        rows, characters = _rows(contents.stored.store.result(record), MAX_ROWS if _is_notable(record) else usual)
        details[place] |= rows
        room -= characters
    return details


def _is_notable(record: Record) -> bool:
    return record.failed or bool(record.notes)


def _by_priority(cases: Sequence[Record | MissingResult]) -> Iterator[tuple[int, Record]]:
    """Yield the failed and notable cases first, and then one of each model and table in turn."""
    turns: Counter[tuple[object, ...]] = Counter()
    keyed = []
    for place, case in enumerate(cases):
        if isinstance(case, Record):
            kind = _is_notable(case), case.model_identity, case.case.dataset
            turns[kind] += 1
            keyed.append((not case.failed, not _is_notable(case), turns[kind], place, case))
    for *_, place, record in sorted(keyed, key=lambda entry: entry[:4]):
        yield place, record


def _details(case: Record | MissingResult) -> Details:
    own = case.case
    settings = {"study": own.study, "model": own.model.name, "target": own.model.resolved}
    for name, value in own.axes.items():
        if value is not None and (name in ID_AXES or value != axis_named(name).default):
            settings[name] = str(value)
    outcome = outcome_word(case)
    details: Details = {"id": own.id, "verdict": outcome, "meaning": MEANINGS.get(outcome, ""), "Settings": settings}
    if isinstance(case, MissingResult):
        return details | {"failure": [escape_control_characters(case.reason)], "otherFailures": [], "notes": []}
    texts = {
        "failure": [case.explanation] if case.explanation else [],
        "otherFailures": [
            "\n  ".join([rendering.in_one_line(check), rendering.evidence(check)])
            for check in case.checks
            if check.fails and case.explanation and check.drop is not None and check is not deciding_check(case)
        ],
        "notes": [*case.notes, *(caveat.text for caveat in case.caveats)],
    }
    details |= {name: list(map(escape_control_characters, own)) for name, own in texts.items()}
    return details | {"Scores": _scores(case), "Provenance": case.provenance}


def _scores(record: Record) -> Line:
    scores = {}
    for name, (value, low, high) in record.metrics.items():
        title = METRIC_TITLES.get(name, name)
        if name == record.main_metric:
            title += f" ({describe_direction(metric_traits(name, record.task).sign)})".removesuffix(" ()")
        scores[title] = f"{format_score(value)} {format_interval(low, high)}".removesuffix(" n/a")
    return scores | {"unreadable replies": f"{record.invalid_rate:.1%}", "seconds": f"{record.seconds:.3g}"}


def _rows(result: Result, most: int) -> tuple[Details, int]:
    """Return the case's wrong and changed rows, and their total number of characters."""
    lists = {"wrong": wrong_positions(result), "changed": changed_positions(result)}
    found: Details = {"answers": len(result.rows), "changes": describe_changes(result)}
    found["origin"] = describe_answers(result)
    characters = 0
    for name, places in lists.items():
        rows = rows_at(result, places[:most])
        start = functools.reduce(common_prefix, [row.prompt for row in rows] or [""])
        packed, size = _within_the_limit(rows, len(start))
        found[name] = {"count": len(places), "start": escape_control_characters(start), "rows": packed}
        characters += len(start) + size
    has_prompts = any(row[5] or found[name]["start"] for name in lists for row in found[name]["rows"])
    texts = {title: result.exhibits.get(name) for name, title in TEXTS.items() if name != "prompt" or not has_prompts}
    found["texts"] = {title: escape_control_characters(str(text)) for title, text in texts.items() if text}
    return found, characters + sum(map(len, found["texts"].values()))


def _within_the_limit(rows: Sequence[RowDetails], shared: int) -> tuple[list[list[Any]], int]:
    """Pack whole rows up to the size limit. The prefix that the prompts share is left for the page to add."""
    packed: list[list[Any]] = []
    size = 0
    for row in rows:
        if size > MAX_CHARACTERS_IN_A_LIST:
            break
        rest = escape_control_characters(row.prompt[shared:])
        cells = [[name, text] for name, text in row.cells.items()]
        packed.append(
            [row.number, row.truth, row.answer, row.before, cells, rest, escape_control_characters(row.reply)]
        )
        size += len(rest) + len(row.reply) + sum(len(name) + len(text) for name, text in cells)
    return packed, size
