"""Racing: picks the best of several candidates while asking most of them about only a few rows.

Each round asks the remaining candidates about more rows. One that is clearly behind the leader is dropped. So is the
worse half, as in successive halving, which bounds the number of questions.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tabgate.stats.differences import Difference, SamplingError
from tabgate.stats.metric import Metric
from tabgate.stats.sample import Sample

# Of the questions that asking every candidate about every row would take.
SHARE_OF_THE_GRID = 0.2
# A race of few candidates may ask about each row this often all the same.
QUESTIONS_FOR_A_ROW = 4.8
FEWEST_ROWS_IN_A_ROUND = 4
# One-sided, for "clearly behind".
LEVEL = 0.01


class RaceResult(NamedTuple):
    """`rows` is how many the winner was asked about, and `questions` how many all candidates were together."""

    winner: int
    rows: int
    questions: int


def race(candidates: int, rows: int, answers: Callable[[list[int], int], list[Sample]], metric: Metric) -> RaceResult:
    """`answers(candidates, count)` gives those candidates' answers to the first `count` rows."""
    budget = rows * max(SHARE_OF_THE_GRID * candidates, min(candidates, QUESTIONS_FOR_A_ROW))
    remaining = list(range(candidates))
    asked = questions = 0
    while len(remaining) > 1 and asked < rows:
        rounds_left = math.ceil(math.log2(len(remaining)))
        affordable = int((budget - questions) / rounds_left / len(remaining))
        more = min(max(affordable, FEWEST_ROWS_IN_A_ROUND), rows - asked)
        asked += more
        questions += more * len(remaining)
        remaining = [remaining[place] for place in _survivors(answers(remaining, asked), metric)]
    return RaceResult(remaining[0], asked, questions)


def _survivors(samples: list[Sample], metric: Metric) -> list[int]:
    """Return the places of the better half, best first, less those that are clearly behind. A tie keeps the order."""
    samples = [metric.impute_worst_case(sample, sample) for sample in samples]
    merits = np.nan_to_num([metric.sign * metric.value(sample) for sample in samples], nan=-np.inf)
    leader, *others = np.argsort(-merits, kind="stable")[: math.ceil(len(samples) / 2)].tolist()
    if not np.isfinite(merits[leader]):
        return [leader, *others]
    of_the_leader = metric.influence_of(samples[leader])
    unseen = metric.effect_of_one_more_row(samples[leader], None)

    def is_clearly_behind(place: int) -> bool:
        error = samples[place].units.standard_error(of_the_leader - metric.influence_of(samples[place]))
        return Difference(merits[leader] - merits[place], (SamplingError(error),), unseen).lower(LEVEL) > 0

    return [leader, *(place for place in others if not is_clearly_behind(place))]
