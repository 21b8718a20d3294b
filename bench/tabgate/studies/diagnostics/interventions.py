"""The interventions of "Why Large Language Models Fail at Tabular Prediction", each fitted on the training rows."""

import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tabgate import Rows, Split, register_shift
from tabgate.errors import CannotRun, UsageError
from tabgate.study_api.tables import SHIFT_DECIMALS, as_numbers, feature_names, find_dataset, transform_all_rows

STEPS, MAX_DECIMALS, MAX_DIMENSIONS = 5, 15, 1024


def _between(least: int, most: int) -> Callable[[str], int]:
    def read(text: str) -> int:
        if not re.fullmatch("[0-9]{1,4}", text.strip()) or not least <= int(text) <= most:
            raise ValueError(f"it has to be a whole number from {least} to {most}")
        return int(text)

    return read


def _with_labels(split: Split, change: Callable[[Rows], pd.DataFrame]) -> Split:
    """These shifts read the labels of the test rows, on purpose."""
    train, examples, test = (replace(part, features=change(part)) for part in (split.train, split.examples, split.test))
    return Split(replace(split.description, rule=""), train, examples, test, split.removed)


def separation_moves(train: Rows) -> NDArray[np.float64]:
    """What is added to the rows of class 1 at each step: from equal centroids, until it clears class 0."""
    zeros, ones = (train.features.to_numpy()[train.target == label] for label in (0, 1))
    if not (len(zeros) and len(ones)):
        raise CannotRun("the shift separation needs training rows of the classes 0 and 1")
    between = ones.mean(axis=0) - zeros.mean(axis=0)
    distance = np.linalg.norm(between)
    if distance < 10.0**-SHIFT_DECIMALS:
        raise CannotRun("the shift separation cannot move the classes 0 and 1 apart: they have the same centroid")
    direction = between / distance
    clear = max((zeros @ direction).max() - (ones @ direction).min(), 0)
    return np.outer(np.linspace(-distance, clear, STEPS), direction).round(SHIFT_DECIMALS)


@register_shift("separation", argument=_between(1, STEPS))
def _separation(split: Split, step: int) -> Split:
    """Move class 1, from the centroid of class 0 at step 1 to clear of it at step 5."""
    if not split.description.classes:
        raise CannotRun("the shift separation needs a target with classes")
    split = as_numbers(split)
    move = pd.Series(separation_moves(split.train)[step - 1], split.train.features.columns)

    def moved(rows: Rows) -> pd.DataFrame:
        # Rounded, so that a sum shows no digits that neither of its parts has.
        return (rows.features + np.outer(rows.target == 1, move[rows.features.columns])).round(10)

    return _with_labels(split, moved)


@register_shift("haystack", seeded=True)
def _haystack(split: Split, seed: int) -> Split:
    """Hide the target among the features, at a place that the seed chooses."""
    names, name = split.train.features.columns, "extra"
    while name in names:
        name += "_"
    place = np.random.RandomState([seed, len(names)]).randint(len(names) + 1)

    def hidden(rows: Rows) -> pd.DataFrame:
        features = rows.features.copy()
        features.insert(min(place, features.shape[1]), name, rows.target.astype(float))
        return features

    return _with_labels(split, hidden)


@register_shift("round", argument=_between(0, MAX_DECIMALS))
def _round(split: Split, decimals: int) -> Split:
    """Round every number to that many decimals."""
    return transform_all_rows(split, lambda frame: frame.round(decimals), rule="")


def _widths(dataset: str) -> list[int]:
    shape = find_dataset(dataset).shape
    count = shape[1] if shape else len(feature_names(dataset) or ())
    if not count:
        raise UsageError(f"{dataset} cannot be read to count its columns; give a number of dimensions, as in project:4")
    return sorted({count, *(2**power for power in range(count.bit_length()))})


@register_shift("project", argument=_between(1, MAX_DIMENSIONS), seeded=True, each=_widths)
def _project(split: Split, width: int, seed: int) -> Split:
    """Map the features to that many random mixtures. Plain `project` is each power of two, and the table's width."""
    split = as_numbers(split)
    count = split.train.features.shape[1]
    if split.test.features.shape[1] != count:
        raise CannotRun("the shift project needs every feature in the test rows")
    matrix = np.random.RandomState([seed, count, width]).uniform(-1, 1, (count, width))

    def projected(frame: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame(frame.to_numpy() @ matrix, frame.index).add_prefix("x").round(SHIFT_DECIMALS)

    return transform_all_rows(split, projected, features={}, rule="", units={})
