"""report.html: one file that opens offline. The details of the cases are packed, and unpacked when one is opened."""

import base64
import gzip
import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

from tabgate.core.wording import printable
from tabgate.gate.explanations import figure
from tabgate.gate.verdicts import VERDICTS
from tabgate.models.predictions import RANKS_ONLY
from tabgate.reports.contents import Contents
from tabgate.reports.entries import model_labels, reading_order
from tabgate.reports.measures import TITLES
from tabgate.reports.notes import count_verdicts
from tabgate.reports.section import Bold, Line, Section, interval, number
from tabgate.running.record import CheckRecord, Record
from tabgate.running.result import Result
from tabgate.shifts.registry import NONE

CASES_PER_PACK = 200
QUIET = ("ok", "new", "updated", "unchecked")


def html_report(contents: Contents, images: Mapping[str, bytes]) -> str:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "base64": lambda data: base64.b64encode(data).decode(),
        "grid": _grid,
        "printable": printable,
    }
    records = sorted(contents.stored.records, key=reading_order)
    names = model_labels(records)
    packs = [records[start : start + CASES_PER_PACK] for start in range(0, len(records), CASES_PER_PACK)]
    return environment.get_template("report.html").render(
        contents=contents,
        images=images,
        verdicts=count_verdicts(records),
        failed=sum(each.failed for each in records) + sum(each.fails for each in contents.pooled),
        counts={"models": len(names), "tables": len({each.case.dataset for each in records}), "cases": len(records)},
        gate=Section("gate", "", "", _gate_lines(records)),
        cases=Section("cases", "", "", [_case_line(each, names[each.model_identity], contents) for each in records]),
        packs=[_packed([_details(each, contents.stored.store.result(each)) for each in pack]) for pack in packs],
        pack_size=CASES_PER_PACK,
    )


def _grid(section: Section) -> dict[str, Any]:
    """A table for the page's script. A bold cell is a list of one."""
    titles = section.titles
    cells = ([line[title] for title in titles] for line in section.lines)
    rows = [[[cell] if isinstance(cell, Bold) else cell for cell in row] for row in cells]
    return {"titles": titles, "rows": rows}


def _packed(details: Sequence[dict[str, Any]]) -> bytes:
    return gzip.compress(json.dumps(details).encode(), 4, mtime=0)


def _gate_lines(records: Sequence[Record]) -> list[Line]:
    notable = sorted(
        (each for each in records if each.verdict not in QUIET), key=lambda each: VERDICTS.index(each.verdict)
    )
    lines = []
    for record in notable:
        check = next((check for check in record.checks if check.verdict == record.verdict), CheckRecord())
        lines.append(
            {
                "verdict": record.verdict,
                "study": record.case.study,
                "case": record.case.id,
                "check": check.check,
                "golden": "" if check.old is None else figure(check.old),
                "new": "" if check.new is None else figure(check.new),
                "reason": check.explanation.partition("\n")[0],
            }
        )
    return lines


def _case_line(record: Record, model: str, contents: Contents) -> Line:
    case, metric = record.case, record.main_metric
    value, low, high = record.metrics.get(metric, (math.nan,) * 3)
    return {
        "study": case.study,
        "dataset": case.dataset,
        "model": model,
        "serializer": case.serializer or "",
        "shots": str(case.shots),
        "seed": "" if case.seed is None else str(case.seed),
        "shift": "" if case.shift == NONE else case.shift,
        "settings": ", ".join(f"{axis.name} {setting}" for axis, setting in case.settings if axis.name != "rows"),
        "rows": str(record.n_test),
        "metric": TITLES.get(metric, metric),
        "score": number(value),
        "95% interval": interval(low, high, ".2f") if math.isfinite(low) else "",
        "table": contents.verdicts.word(record),
        "verdict": record.verdict,
    }


def _details(record: Record, result: Result) -> dict[str, Any]:
    metrics = {
        TITLES.get(name, name): f"{number(value)} {interval(low, high)}" if math.isfinite(low) else number(value)
        for name, (value, low, high) in record.metrics.items()
    }
    metrics |= {"invalid replies": f"{record.invalid_rate:.1%}", "seconds": f"{record.seconds:.3g}"}
    settings = {"target": record.case.model.resolved, **record.case.axes}
    explanations = [check.explanation for check in record.checks if check.explanation]
    texts = {name: result.exhibits.get(name) for name in ("prompt", "reply", "explanation", "rule")}
    return {
        "id": record.case.id,
        "Settings": {name: str(value) for name, value in settings.items() if value is not None},
        "Metrics": metrics,
        "Provenance": record.provenance,
        "notes": [*explanations, *(caveat.text for caveat in record.caveats)],
        "mistakes": _mistakes(result),
        "texts": {name: printable(str(text)) for name, text in texts.items() if text},
    }


def _mistakes(result: Result) -> list[Line]:
    classes = result.exhibits.get("classes")
    size = "error"
    if classes:
        size = "score" if result.provenance.get("scores") in RANKS_ONLY else "log-odds"

    def named(value: float) -> str:
        return f"{value:.0f}: {classes[int(value)]}" if classes else f"{value:g}"

    return [
        {
            "row": str(mistake["row"]),
            "truth": named(mistake["label"]),
            "predicted": named(mistake["given"]),
            size: f"{mistake['size']:.3g}",
            "cells": ", ".join(f"{name} = {cell}" for name, cell in mistake["cells"].items()),
        }
        for mistake in result.exhibits.get("mistakes", ())
    ]
