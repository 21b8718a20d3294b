"""Losses that lie in so few rows that a paired test cannot confirm them, and that are no chance all the same.

A few ruined rows swell a paired test's variance as much as its mean. So a drop over the floor is also `regressed` when:

- Predictions are wild: RMSE is ten times the golden's, or the largest error lies far beyond a Pareto tail fitted to the
  golden's errors.
- One class goes unanswered: The missing answers fall on one class, by Fisher's exact test.
- One answer is given to all: The drop is over the ceiling, and the golden found at least five rows of another class.
"""

import numpy as np

from tabgate.gate.checks import Check
from tabgate.gate.comparison import Comparison
from tabgate.gate.explanations import figure
from tabgate.stats.losses import rmse
from tabgate.stats.paired import beyond_the_tail
from tabgate.stats.sample import count_rows

# The tests here get this share of a check's level, on top of it. They are cautious, and use little of that.
SHARE_OF_LEVEL = 0.1
RUINOUS_RATIO = 10
FEWEST_FOUND = 5


def ruin_in(comparison: Comparison, check: Check, level: float) -> str:
    """Why this drop is a real one, or nothing."""
    if comparison.new.scores is None:
        return _wild_predictions(comparison, level * SHARE_OF_LEVEL)
    return _lost_class(comparison, level * SHARE_OF_LEVEL) or _one_answer(comparison, check)


def _wild_predictions(comparison: Comparison, level: float) -> str:
    answered = ~comparison.lost & ~comparison.gained
    old = comparison.old.take(answered)
    new = comparison.new.take(answered)
    if not len(old):
        return ""
    before, after = np.abs(old.predictions - old.labels), np.abs(new.predictions - new.labels)
    if rmse(new) > RUINOUS_RATIO * rmse(old) or beyond_the_tail(before, after) < level:
        errors = f"the largest error went from {figure(before.max())} to {figure(after.max())}"
        return f"some predictions are wild: {errors}"
    return ""


def _lost_class(comparison: Comparison, level: float) -> str:
    """By Fisher's exact test of whether the missing answers fall on one class."""
    if not comparison.lost.any():
        return ""
    from scipy.stats import hypergeom

    units = comparison.new.units
    rows, labels, lost = units.numbers, comparison.new.labels, comparison.lost
    classes = np.unique(labels)
    for label in classes:
        members = count_rows(rows[labels == label])
        missing = count_rows(rows[lost & (labels == label)])
        if hypergeom.sf(missing - 1, count_rows(rows), members, count_rows(rows[lost])) < level / len(classes):
            taken = f"{missing} of the {members} {'groups' if units.grouped else 'rows'} of class {label}"
            return f"the missing answers are not at random: they take {taken}"
    return ""


def _one_answer(comparison: Comparison, check: Check) -> str:
    """Not in a subgroup, whose few rows may well get one answer."""
    old, new = comparison.old, comparison.new
    if check.where or np.ptp(new.predictions) or comparison.drop.size <= check.limits.ceiling * comparison.unit:
        return ""
    answer = int(new.predictions[0])
    found = count_rows(old.rows[(old.labels != answer) & (old.predictions == old.labels)])
    if found < FEWEST_FOUND:
        return ""
    return f"it predicts class {answer} for every row, and the golden found {found} rows of another class"
