"""Whether a model follows the rule that it states, and whether that rule is true."""

import textwrap
from collections.abc import Iterator, Sequence

import numpy as np

from tabgate import Result, Section
from tabgate.core.wording import counted, printable
from tabgate.reports.entries import grouped
from tabgate.reports.figures import Drawing, fitted, panel_grid
from tabgate.reports.section import Line, linked, number
from tabgate.store.results import Stored
from tabgate.studies.diagnostics.reports.behaviour_figures import MOST_MAPS, colours, paint
from tabgate.studies.diagnostics.reports.blocks import blocks, to_draw
from tabgate.studies.diagnostics.study import apply_rule

MATCH, PIXELS, LONGEST = 0.8, 80, 160
OUTCOMES = {
    (True, True): "both match the data",
    (True, False): "only the predictions match",
    (False, True): "only the rule matches",
    (False, False): "neither matches",
}


def sections(stored: Stored) -> Iterator[Section]:
    for block in blocks(each for each in stored.records if each.case.probe == "rule"):
        lines, figures = list[Line](), list[Section]()
        for (model,), own in grouped(block.entries, "model").items():
            records = sorted((entry.record for entry in own), key=lambda record: record.case.key)
            results = list(stored.results(records))
            lines += [linked(_line(model, result), [record]) for result, record in zip(results, records, strict=True)]
            if model in to_draw(block.entries) and own[0].reads_text:
                about = (
                    "The background is the stated rule. Marks are the test rows, coloured by the model's prediction: "
                )
                about += "a dot where that is right, and a cross where it is wrong."
                name = f"explanations{block.suffix}_rules_{len(figures) + 1}"
                figures.append(Section(name, f"The rules of {model}", about, [], _rules_figure(results)))
        about = f"With {block.setting}. Shares of the test rows. To match the data is to get {MATCH:.0%} of them right."
        matching = sum(line["outcome"] == OUTCOMES[True, True] for line in lines)
        share = f"{matching:,} of {counted(len(lines), 'case')}"
        conclusion = f"In {share}, both the predictions and the stated rule match the data."
        yield from [
            Section(f"explanations{block.suffix}", "Stated rules", about, lines, conclusion=conclusion),
            *figures,
        ]


def _line(model: str, result: Result) -> Line:
    found = result.findings.get("rule", {"fault": "an estimator states no rule"})
    outcome = found.get("fault") or OUTCOMES[result.accuracy >= MATCH, found["truth"] >= MATCH]
    return {
        "model": model,
        "table": result.case.dataset,
        "predictions right": number(result.accuracy, ".0%"),
        "rule right": number(found.get("truth"), ".0%"),
        "rule agrees with predictions": number(found.get("own"), ".0%"),
        "outcome": "failed split" if result.unanswered else printable(outcome),
        **{name: printable(result.exhibits.get(name, "")[:LONGEST]) for name in ("rule", "explanation")},
    }


def _rules_figure(results: Sequence[Result]) -> Drawing:
    drawn = [result for result in results if "test points" in result.exhibits and not result.unanswered][:MOST_MAPS]
    if not drawn:
        return None
    figure, panels = panel_grid(len(drawn), height=1.9)
    for panel, result in zip(panels, drawn, strict=True):
        shown, found, own = result.exhibits, result.findings["rule"], result.predictions.values
        points = np.vstack([shown["points"], shown["test points"]])
        low = np.nanmin(points, axis=0)
        high = np.nanmax(points, axis=0)
        if "truth" in found:
            pixels = np.stack(np.meshgrid(*np.linspace(low, high, PIXELS).T), axis=-1).reshape(-1, 2)
            labels = apply_rule(shown["rule"], pixels).reshape(PIXELS, PIXELS)
            paint(panel, np.where(np.isin(labels, range(len(shown["classes"]))), labels, np.nan), low, high)
        for marker, chosen in {"o": own == result.labels, "X": own != result.labels}.items():
            panel.scatter(
                *shown["test points"][chosen].T, c=own[chosen] % 10, marker=marker, s=9, linewidths=0, **colours()
            )
        said = (
            f"rule: {found['truth']:.0%} right, {number(found['own'], '.0%')} as predicted"
            if "truth" in found
            else "no usable rule"
        )
        panel.set(xticks=[], yticks=[])
        panel.set_title(f"{fitted(result.case.dataset)}\n{said}", fontsize="x-small")
        panel.set_xlabel(
            textwrap.fill(printable(shown["rule"]), 30, max_lines=3), fontsize="x-small", family="monospace"
        )
    return figure
