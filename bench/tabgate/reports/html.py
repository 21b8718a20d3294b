"""report.html: one file that opens offline. The details of the cases are packed, and unpacked when one is opened."""

import base64
import gzip
import json
from collections.abc import Mapping, Sequence
from typing import Any

from tabgate.gate.explanations import figure
from tabgate.gate.verdicts import VERDICTS
from tabgate.reports.contents import Contents
from tabgate.reports.diagnostics.memory import verdict_of
from tabgate.reports.entries import model_labels, model_of
from tabgate.reports.frames import reading_order
from tabgate.reports.measures import TITLES
from tabgate.reports.notes import count_verdicts, printable
from tabgate.reports.section import Bold, Line, Section, interval, number
from tabgate.run.case import AXES, DEFAULTS, SETTINGS
from tabgate.run.result import Result, main_metric_of
from tabgate.store.results import Summary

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
    summaries = sorted(contents.stored.summaries, key=reading_order)
    names, gate = model_labels(summaries), _gate_lines(summaries)
    packs = [summaries[start : start + CASES_PER_PACK] for start in range(0, len(summaries), CASES_PER_PACK)]
    return environment.get_template("report.html").render(
        contents=contents,
        images=images,
        verdicts=count_verdicts(summaries),
        failed=sum(each["failed"] for each in summaries) + sum(each.fails for each in contents.pooled),
        counts={
            "models": len(names),
            "tables": len({each["case"]["dataset"] for each in summaries}),
            "cases": len(summaries),
        },
        gate=Section("gate", "", "", gate),
        cases=Section("cases", "", "", [_case_line(each, names[model_of(each)], contents) for each in summaries]),
        packs=[_packed([_details(each, contents.stored.store.result(each)) for each in pack]) for pack in packs],
        pack_size=CASES_PER_PACK,
    )


def _grid(section: Section) -> dict[str, Any]:
    """A table for the page's script. A bold cell is a list of one."""
    titles = section.titles
    rows = [[[cell] if isinstance(cell := line[title], Bold) else cell for title in titles] for line in section.lines]
    return {"titles": titles, "rows": rows}


def _packed(details: Sequence[dict[str, Any]]) -> bytes:
    return gzip.compress(json.dumps(details).encode(), 4, mtime=0)


def _gate_lines(summaries: Sequence[Summary]) -> list[Line]:
    notable = sorted(
        (each for each in summaries if each["verdict"] not in QUIET), key=lambda each: VERDICTS.index(each["verdict"])
    )
    lines = []
    for summary in notable:
        check: Summary = next((check for check in summary["checks"] if check["verdict"] == summary["verdict"]), {})
        line = {"verdict": summary["verdict"], "study": summary["case"]["study"], "case": summary["case"]["case_id"]}
        figures = {
            title: figure(check[name]) if name in check else ""
            for title, name in {"golden": "old", "new": "new"}.items()
        }
        lines.append(
            line
            | {"check": check.get("check", ""), **figures, "reason": check.get("explanation", "").partition("\n")[0]}
        )
    return lines


def _case_line(summary: Summary, model: str, contents: Contents) -> Line:
    case, metric = summary["case"], main_metric_of(summary["case"], summary["task"])
    value, low, high = summary["metrics"][metric]
    changed = (
        f"{name} {case[name]}" for name in SETTINGS if name != "rows" and case[name] not in (DEFAULTS[name], None)
    )
    return {
        **{name: case[name] for name in ("study", "dataset")},
        "model": model,
        **{
            name: "" if case[name] in (None, "none") else str(case[name])
            for name in ("serializer", "shots", "seed", "shift")
        },
        "settings": ", ".join(changed),
        "rows": str(summary["n_test"]),
        "metric": TITLES.get(metric, metric),
        "score": number(value),
        "95% interval": "" if low is None else interval(low, high, ".2f"),
        "table": verdict_of(contents.memory, summary),
        "verdict": summary["verdict"],
    }


def _details(summary: Summary, result: Result) -> dict[str, Any]:
    shown, case = result.exhibits, summary["case"]
    classes = shown.get("classes")

    def named(value: float) -> str:
        return f"{value:.0f}: {classes[int(value)]}" if classes else f"{value:g}"

    size = "error" if not classes else "log-odds" if result.sample.probabilistic else "score"
    mistakes = [
        {
            "row": str(each["row"]),
            "truth": named(each["label"]),
            "predicted": named(each["given"]),
            size: f"{each['size']:.3g}",
        }
        | {"cells": ", ".join(f"{name} = {cell}" for name, cell in each["cells"].items())}
        for each in shown.get("mistakes", ())
    ]
    metrics = {
        TITLES.get(name, name): number(value) + ("" if low is None else f" {interval(low, high)}")
        for name, (value, low, high) in summary["metrics"].items()
    }
    return {
        "id": case["case_id"],
        "Settings": {name: str(case[name]) for name in ("target", *AXES) if case[name] is not None},
        "Metrics": metrics
        | {"invalid replies": f"{summary['invalid_rate']:.1%}", "seconds": f"{summary['seconds']:.3g}"},
        "Provenance": summary["provenance"],
        "notes": [
            *filter(None, (check["explanation"] for check in summary["checks"])),
            *(text for *_, text in summary["caveats"]),
        ],
        "mistakes": mistakes,
        "texts": {
            name: printable(shown[name]) for name in ("prompt", "reply", "explanation", "rule") if shown.get(name)
        },
    }
