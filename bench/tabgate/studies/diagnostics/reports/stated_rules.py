"""Whether a model follows the rule that it states, and whether that rule is true."""

import textwrap
from collections.abc import Iterator, Sequence

import numpy as np

from tabgate import Result, Section
from tabgate.studies.diagnostics.hooks import apply_rule
from tabgate.studies.diagnostics.reports.classifier_agreement_plots import MAX_MAPS, colours, draw_label_grid
from tabgate.studies.diagnostics.reports.result_groups import group_into_blocks, models_to_draw
from tabgate.study_api.cases import ResultReader
from tabgate.study_api.common import escape_control_characters, pluralize
from tabgate.study_api.reports import (
    Line,
    OptionalFigure,
    format_score,
    group_by_axes,
    link_cells,
    panel_grid,
    wrap_label,
)

MATCH, PIXELS, LONGEST = 0.8, 80, 160
OUTCOMES = {
    (True, True): "both match the data",
    (True, False): "only the predictions match",
    (False, True): "only the rule matches",
    (False, False): "neither matches",
}


def sections(stored: ResultReader) -> Iterator[Section]:
    for block in group_into_blocks(each for each in stored.records if each.case.probe == "rule"):
        lines, figures = list[Line](), list[Section]()
        for (model,), own in group_by_axes(block.entries, "model").items():
            records = sorted((entry.record for entry in own), key=lambda record: record.case.key)
            results = list(stored.results(records))
            lines += [
                link_cells(_line(model, result), [record]) for result, record in zip(results, records, strict=True)
            ]
            if model in models_to_draw(block.entries) and own[0].reads_text:
                about = (
                    "The background is the stated rule. Marks are the test rows, coloured by the model's prediction: "
                )
                about += "a dot where that is right, and a cross where it is wrong."
                name = f"explanations{block.suffix}_rules_{len(figures) + 1}"
                figures.append(Section(name, f"The rules of {model}", about, [], _rules_figure(results)))
        about = f"With {block.setting}. Shares of the test rows. To match the data is to get {MATCH:.0%} of them right."
        matching = sum(line["outcome"] == OUTCOMES[True, True] for line in lines)
        share = f"{matching:,} of {pluralize(len(lines), 'case')}"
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
        "predictions right": format_score(result.accuracy, ".0%"),
        "rule right": format_score(found.get("truth"), ".0%"),
        "rule agrees with predictions": format_score(found.get("own"), ".0%"),
        "outcome": "failed split" if result.unanswered else escape_control_characters(outcome),
        **{
            name: escape_control_characters(result.exhibits.get(name, "")[:LONGEST]) for name in ("rule", "explanation")
        },
    }


def _rules_figure(results: Sequence[Result]) -> OptionalFigure:
    drawn = [result for result in results if "test points" in result.exhibits and not result.unanswered][:MAX_MAPS]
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
            draw_label_grid(panel, np.where(np.isin(labels, range(len(shown["classes"]))), labels, np.nan), low, high)
        for marker, chosen in {"o": own == result.labels, "X": own != result.labels}.items():
            panel.scatter(
                *shown["test points"][chosen].T, c=own[chosen] % 10, marker=marker, s=9, linewidths=0, **colours()
            )
        said = (
            f"rule: {found['truth']:.0%} right, {format_score(found['own'], '.0%')} as predicted"
            if "truth" in found
            else "no usable rule"
        )
        panel.set(xticks=[], yticks=[])
        panel.set_title(f"{wrap_label(result.case.dataset)}\n{said}", fontsize="x-small")
        panel.set_xlabel(
            textwrap.fill(escape_control_characters(shown["rule"]), 30, max_lines=3),
            fontsize="x-small",
            family="monospace",
        )
    return figure
