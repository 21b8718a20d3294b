"""Which classifiers of the library a model predicts like, with and without noise that grows with the width."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

from tabgate import Result, Section
from tabgate.studies.diagnostics.classifier_library import NO_FIT
from tabgate.studies.diagnostics.grid_split import GRID
from tabgate.studies.diagnostics.reports.classifier_agreement_plots import maps_figure, mds_figure, ranking_figure
from tabgate.studies.diagnostics.reports.result_groups import (
    Block,
    answered,
    failures,
    group_into_blocks,
    models_to_draw,
)
from tabgate.study_api.cases import Floats, ResultReader
from tabgate.study_api.common import join_words
from tabgate.study_api.reports import Line, display_name, format_score, group_by_axes, link_cells, records_of

SHOWN = 5
NOISE = (
    " With noise, a classifier gives the majority class with the probability sigmoid(a × columns + b). The gain is the"
    " most that any a and b add to its agreement; the a and b shown are the likeliest."
)
STEPS = 50
# Of a row, on either side, so that a and b stay finite where every row goes the same way.
PRIOR = 1e-3


@dataclass(frozen=True, eq=False)
class Agreement:
    """`ranking` has a row for each classifier, the closest first. `profiles` are the accuracies on each split, of
    the library in its own order, and last of the model."""

    ranking: pd.DataFrame
    profiles: Floats
    names: list[str]


def measure_agreement(results: Sequence[Result]) -> Agreement:
    """Agreement is the mean over tables of the mean over the splits that the classifier could fit."""
    names = results[-1].exhibits["library names"]
    results = [result for result in results if result.exhibits["library names"] == names]
    agree, accuracies, replaced, kept, majority = (np.zeros((len(results), len(names) + 1)) for _ in range(5))
    for split, result in enumerate(results):
        valid, common = result.predictions.valid, result.exhibits["majority"]
        own = result.predictions.values[valid]
        library = np.vstack([result.exhibits["library"][:, valid], own])
        fitted = np.where(library[:, 0] == NO_FIT, np.nan, 1)
        differs = (library != common) & (library != NO_FIT)
        agree[split] = (library == own).mean(axis=1) * fitted
        majority[split] = (own == common).mean() * fitted
        accuracies[split] = (library == result.labels[valid]).mean(axis=1) * fitted
        replaced[split], kept[split] = (differs & (own == common)).sum(axis=1), (differs & (library == own)).sum(axis=1)

    tables = [[result.case.dataset for result in results], [result.findings["width"] for result in results]]
    by_table = [pd.DataFrame(each[:, :-1]).groupby(tables).mean() for each in (agree, majority)]
    ranking = pd.DataFrame({"agreement": by_table[0].mean(), "missed": np.isnan(agree[:, :-1]).sum(axis=0)})
    if len(set(tables[1])) > 1:
        counts = [pd.DataFrame(each[:, :-1]).groupby(np.array(tables[1])).sum() for each in (replaced, kept)]
        ranking["a"], ranking["b"] = fit_noise(counts[0].index.to_numpy(float), *(each.to_numpy().T for each in counts))
        ever = ranking["agreement"].notna().to_numpy()
        widths = by_table[0].index.get_level_values(1).to_numpy(float)
        ranking.loc[ever, "noisy"] = best_agreement(widths, *(each.to_numpy().T[ever] for each in by_table))
    # A classifier that missed splits is judged on other rows, so it stands after those that fitted them all.
    ranking = ranking.set_axis(names).assign(partial=(ranking["missed"] > 0).to_numpy()).round({"agreement": 12})
    ordered = ranking.sort_values(["partial", "agreement"], ascending=[True, False], kind="stable")
    return Agreement(ordered, accuracies.T, names)


def sections(stored: ResultReader) -> Iterator[Section]:
    probed = [each for each in stored.records if each.case.probe == "library"]
    for name, on_grid in {"agreement_2d": True, "agreement": False}.items():
        for block in group_into_blocks(each for each in probed if (each.case.split == GRID) == on_grid):
            yield from _sections(name + block.suffix, block, stored, on_grid)


def _sections(name: str, block: Block, stored: ResultReader, on_grid: bool) -> Iterator[Section]:
    where = "on the grids" if on_grid else "on held-out rows"
    drawn = models_to_draw(block.entries)
    closest_lines: list[Line] = []
    complete: list[Line] = []
    found: dict[str, Agreement] = {}
    maps: list[Section] = []
    for (model,), own in group_by_axes(block.entries, "model").items():
        about = {"tables": str(len(group_by_axes(answered(own), "dataset"))), "failed splits": failures(own)}
        results = list(stored.results(entry.record for entry in answered(own)))
        if not results:
            closest_lines.append(
                {"model": model, **_line(0, "none", pd.Series({"agreement": np.nan, "missed": 0})), **about}
            )
            continue
        alike = measure_agreement(results)
        ranks = enumerate(alike.ranking.iterrows(), 1)
        lines = [{"model": model, **_line(rank, str(classifier), row), **about} for rank, (classifier, row) in ranks]
        closest_lines += [link_cells(line, records_of(own)) for line in lines[:SHOWN]]
        complete += lines
        if model in drawn:
            found[model], closest = alike, alike.ranking.index[0]
            legend = f"Colours are its predictions and dots the examples. Crosses mark where it differs from {closest}."
            figure = maps_figure(results, closest) if on_grid else None
            maps.append(Section(f"{name}_maps_{len(found)}", f"Decision maps of {model}", legend, [], figure))
    text = f"With {block.setting}. The share of predictions in which a classifier and the model agree."
    text += f" tables/{name}.csv ranks the whole library."
    if any(line["a"] for line in closest_lines):
        text += NOISE
    rankings = {model: alike.ranking for model, alike in found.items()}
    yield Section(
        name,
        f"The closest classifiers, {where}",
        text,
        lines=closest_lines,
        figure=ranking_figure(rankings),
        complete=complete,
        conclusion=_conclusion(closest_lines, where),
        shareable=True,
    )
    yield from maps
    text = "Models are near when their accuracies on each split are, which is less than predicting alike."
    profiles = {model: (alike.names, alike.profiles) for model, alike in found.items()}
    yield Section(f"{name}_mds", f"A map of the library, {where}", text, [], mds_figure(profiles), shareable=True)


def _conclusion(lines: Sequence[Line], where: str) -> str:
    claims = [
        f"{display_name(line['model'])} predicts most like {line['classifier']} ({line['agreement']} alike)"
        for line in lines
        if line["rank"] == "1"
    ]
    return f"{where.capitalize()}, {join_words(claims, most=3) or 'no model gave an answer to compare'}."


def _line(rank: int, classifier: str, row: "pd.Series[float]") -> Line:
    noisy = "a" in row
    return {
        "rank": str(rank or "-"),
        "classifier": classifier,
        "agreement": format_score(row["agreement"], ".1%"),
        "gain with noise": format_score(max(row["noisy"] - row["agreement"], 0), "+.2%") if noisy else "",
        "a": format_score(row["a"], "+.3f") if noisy else "",
        "b": format_score(row["b"], "+.2f") if noisy else "",
        "splits not fitted": f"{row['missed']:.0f}" if row["missed"] else "",
    }


def fit_noise(widths: Floats, replaced: Floats, kept: Floats) -> tuple[Floats, Floats]:
    """a and b by maximum likelihood, for each row of the counts, which have a column for each width.

    They count the test rows on which classifier and majority differ, by which of the two the model follows.
    """
    design = np.column_stack([(widths - widths.mean()) / widths.std(), np.ones(len(widths))])
    replaced, total, found = replaced + PRIOR, replaced + kept + 2 * PRIOR, np.zeros((len(kept), 2))
    for _ in range(STEPS):
        share = expit(found @ design.T)
        curvature = np.einsum("cw,wi,wj->cij", total * share * (1 - share), design, design) + 1e-9 * np.eye(2)
        step = np.linalg.solve(curvature, ((replaced - total * share) @ design)[..., None])[..., 0]
        found += step / np.maximum(np.abs(step).max(axis=1, keepdims=True), 1)
    slopes = found[:, 0] / widths.std()
    return slopes, found[:, 1] - slopes * widths.mean()


def best_agreement(widths: Floats, with_classifier: Floats, with_majority: Floats) -> Floats:
    """The most that any a and b give each classifier, from its agreement on each table.

    Agreement is linear in the probability, so its maximum is at a step from 0 to 1, upwards or downwards.
    """
    cuts = [widths >= width for width in np.unique(widths)]
    mixed = (np.where(cut, with_majority, with_classifier) for each in cuts for cut in (each, ~each))
    best: Floats = np.max([np.nanmean(np.where(np.isnan(with_classifier), np.nan, each), axis=1) for each in mixed], 0)
    return best
