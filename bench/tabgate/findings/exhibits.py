"""What reports show or draw of a case: its worst mistakes, its subgroups, its points, and the library's predictions."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tabgate.data.splits import GRID, Split
from tabgate.engines.cache import CallCache
from tabgate.models.library import LIBRARY
from tabgate.models.sweep import sweep
from tabgate.run.case import Case
from tabgate.run.preparation import Setup
from tabgate.shifts import parse_shift
from tabgate.shifts.hypotheses import separation_moves
from tabgate.shifts.numbers import as_numbers
from tabgate.stats.sample import Sample

MISTAKES, MOST_CELLS, LONGEST_CELL, MOST_POINTS = 5, 30, 80, 400

Arrays = dict[str, NDArray[Any]]


def exhibits(case: Case, setup: Setup, sample: Sample, calls: CallCache) -> dict[str, Any]:
    """Arrays, and values that JSON can hold."""
    first = setup.splits[0]
    shown: dict[str, Any] = {"mistakes": _mistakes(setup, sample), "classes": first.description.classes}
    shown |= {f"group {name}": groups[sample.rows] for name, groups in setup.table.subgroups.items()}
    if case.probe == "library":
        shown["library"] = np.hstack([sweep(problem, calls) for problem in setup.problems])
        shown |= {"library names": list(LIBRARY), "majority": int(np.bincount(first.examples.target).argmax())}
    if (case.split == GRID or case.probe == "rule") and len(setup.splits) == 1:
        shown |= _plane(first)
    if case.fold == 0 and [step.name for step in parse_shift(case.shift)] == ["separation"]:
        shown |= _components(setup)
    return shown


def _mistakes(setup: Setup, sample: Sample) -> list[dict[str, Any]]:
    """The most confident, or in a regression the largest, with the cells that the model was given."""
    wrong = np.flatnonzero(sample.valid & (sample.predictions != sample.labels))
    given = sample.predictions[wrong]
    if sample.scores is None:
        sizes = np.abs(given - sample.labels[wrong])
    else:
        sizes = (2 * given - 1) * sample.scores[wrong] if sample.binary else sample.scores[wrong, given.astype(int)]
    starts, found = np.cumsum([0, *(len(split.test) for split in setup.splits)]), []
    cells: dict[int, NDArray[Any]] = {}
    for place in np.argsort(-sizes, kind="stable")[:MISTAKES]:
        entry = wrong[place]
        features = setup.splits[number := int(starts.searchsorted(entry, "right")) - 1].test.features
        if number not in cells:
            cells[number] = features.iloc[:, :MOST_CELLS].to_numpy(dtype=object)
        pairs = zip(features.columns, cells[number][entry - starts[number]], strict=False)
        about = {"row": sample.rows[entry], "label": sample.labels[entry], "given": given[place], "size": sizes[place]}
        shown = {name: "" if pd.isna(cell) else str(cell).removesuffix(".0")[:LONGEST_CELL] for name, cell in pairs}
        found.append({name: value.item() for name, value in about.items()} | {"cells": shown})
    return found


def _plane(split: Split) -> Arrays:
    parts = [part.features.select_dtypes("number").to_numpy() for part in (split.examples, split.test)]
    if split.train.features.shape[1] != 2 or any(part.shape[1] != 2 for part in parts):
        return {}
    return {
        "points": parts[0][:MOST_POINTS],
        "point labels": split.examples.target[:MOST_POINTS],
        "test points": parts[1],
    }


def _components(setup: Setup) -> Arrays:
    """The training rows in the first two principal components of all five steps together, so that steps compare."""
    from sklearn.decomposition import PCA

    before, after = as_numbers(setup.plain).train, setup.splits[0].train
    if min(before.features.shape) < 2:
        return {}
    steps = [before.features.to_numpy() + np.outer(before.target == 1, move) for move in separation_moves(before)]
    chosen = np.random.RandomState(0).permutation(len(after))[:MOST_POINTS]
    points = PCA(2, random_state=0).fit(np.vstack(steps)).transform(after.features.to_numpy()[chosen])
    return {"points": points.astype(np.float32), "point labels": after.target[chosen]}
