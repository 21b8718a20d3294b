"""Makes a model's decisions at the table's `threshold`, which is given or is chosen away from the test rows.

Without a `threshold`, a model's decision is its own, or else its likeliest class. With `threshold = 0.3`, it is class 1
wherever that has a probability of 0.3 or more. With a goal, each model gets a threshold of its own:

- `"precision@0.9"`, `"fpr@0.01"`: The one with the highest recall that meets that goal.
- `"recall@0.8"`: The highest one that reaches that recall.
- `"f1"`, `"cost"`: The one with the best F1, or the lowest `expected_cost`.

It is never chosen on the test rows. A model that comes trained is asked about all the rows of `file`, so make that a
file of validation rows which it was not trained on. Any other model is asked about training rows that are not among its
examples: as many as there are test rows, or 1,000 if that is more. Where its examples are over half of the training
rows, three-fold cross-validation on them is used.

The threshold is in the result's provenance, and so in its golden. If no threshold meets the goal, the case is an error.
A model that gives only labels keeps its own decisions, and so does one whose spec has a `threshold`.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

from tabgate.data.splits.rows import Rows, Split
from tabgate.data.table import Table
from tabgate.errors import CannotRun, ModelError
from tabgate.models.predictions import THRESHOLD, Predictions, concatenate_predictions
from tabgate.results.result import sample_from_arrays
from tabgate.running.table_arrays import arrays_from_table
from tabgate.stats.decision_metrics import decisions_at
from tabgate.stats.thresholds import choose_threshold

FOLDS, LEAST_ROWS = 3, 1000


def validation_splits(table: Table, split: Split, is_trained: bool, seed: int) -> list[Split]:
    """Return splits of the training rows alone, whose `test` rows are those to choose a threshold on."""
    train, examples = split.train, split.examples
    if len(np.unique(train.target)) < 2:
        raise CannotRun(
            f"a threshold for {table.dataset.threshold} is never chosen on test rows, and {table.dataset.name} has no "
            "other rows of both classes; give it validation rows as its `file`, or --validation in tabgate compare"
        )
    if is_trained:
        return [replace(split, test=train)]

    random = np.random.RandomState(seed)
    unseen = np.flatnonzero(~train.features.index.isin(examples.features.index))
    if len(unseen) >= len(examples):
        # A method may pick its examples from the rest.
        count = min(max(len(split.test), LEAST_ROWS), len(train) // 2)
        held = train.take(np.sort(random.permutation(unseen)[:count]))
        return [replace(split, train=_without(train, held), test=held)]
    by_class = np.lexsort((random.random_sample(len(examples)), examples.target))
    folds = (examples.take(np.sort(by_class[fold::FOLDS])) for fold in range(FOLDS))
    return [replace(split, train=_without(train, held), examples=_without(examples, held), test=held) for held in folds]


def _without(rows: Rows, held: Rows) -> Rows:
    return rows.take(np.flatnonzero(~rows.features.index.isin(held.features.index)))


def takes_the_threshold(predictions: Predictions, threshold: float | str) -> bool:
    """Whether these predictions have the scores that the table's threshold needs."""
    kind = predictions.provenance.get("scores")
    unsuited = ("answers", "labels") if isinstance(threshold, str) else ("answers", "labels", "margins")
    return kind not in unsuited


def at_given_threshold(predictions: Predictions, threshold: float) -> Predictions:
    return _decided(predictions, float(logit(threshold)), f"{threshold:g}")


def at_chosen_threshold(
    name: str, predictions: Predictions, table: Table, held: Sequence[Rows], answers: list[Predictions]
) -> Predictions:
    """Choose a threshold on the `answers` to the `held` rows, and decide by it."""
    goal = str(table.dataset.threshold)
    rows = np.concatenate([each.features.index for each in held])
    labels = np.concatenate([each.target for each in held])
    arrays = concatenate_predictions(answers).arrays() | arrays_from_table(table, rows, labels)
    sample = sample_from_arrays(rows, labels, arrays, predictions.provenance)
    sample = sample.take(sample.valid)
    score = choose_threshold(sample, goal) if len(np.unique(sample.labels)) == 2 else None
    if score is None:
        raise ModelError(f"no threshold gives {name} {goal} on the {len(sample):,} rows that it is chosen on")
    shown = expit(score) if sample.probabilistic else score
    return _decided(
        predictions, score, f"{shown:.6g}, chosen for {goal} on {len(sample):,} rows that are not test rows"
    )


def _decided(predictions: Predictions, score: float, description: str) -> Predictions:
    assert predictions.scores is not None
    extras = dict(predictions.extras)
    if "intact_score" in extras:
        extras["intact_prediction"] = decisions_at(extras["intact_score"], score)
    values = np.where(predictions.valid, decisions_at(predictions.scores, score), np.nan)
    warnings = {**predictions.warnings, "note threshold": f"its threshold is {description}"}
    provenance = {**predictions.provenance, THRESHOLD: description}
    return replace(predictions, values=values, extras=extras, provenance=provenance, warnings=warnings)
