"""Finds the segments of a table in which a challenger loses most to a champion.

A segment is one or two conditions on the features. The test rows are split in half, with each group on one side. One
half is searched for up to three segments. A segment is named only if, on the other half, the challenger's loss in it is
shown to be above 0, and above its loss in the other rows. A Bonferroni correction covers the three, so with no true
difference one is named at most 2.5% of the time under the default `alpha`. Its figures are those of the second half.

A row's loss is its cost, if the table has `costs`. Otherwise it is the Brier score, the error rate of a model that
gives no probabilities, or a regression's absolute error. Segments explain a verdict and never change it. To gate on
one, declare `subgroups`.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tabgate.data.row_ids import rehash
from tabgate.stats import losses
from tabgate.stats.decision_metrics import row_costs
from tabgate.stats.differences import Difference, SamplingError
from tabgate.stats.regression_metrics import absolute_errors
from tabgate.stats.sample import Floats, Sample, influence_on_share

Mask = NDArray[np.bool_]

MOST_SEGMENTS, MOST_SEARCHED_ROWS, FEWEST_ROWS = 3, 100_000, 20
BINS, MOST_CATEGORIES = 10, 30
# A second condition has to raise the segment's score by this factor.
GAIN_OF_A_CONDITION = 1.15


@dataclass(frozen=True)
class Condition:
    """A column is over `low` and at most `high`, or has the `value`, or else is missing."""

    column: str
    low: float = -np.inf
    high: float = np.inf
    value: str | None = None

    @property
    def is_a_range(self) -> bool:
        return bool(np.isfinite(self.low) or np.isfinite(self.high))

    def holds(self, features: pd.DataFrame) -> Mask:
        cells = features[self.column]
        if self.is_a_range:
            return ((self.low < cells) & (cells <= self.high)).to_numpy()
        return (cells.isna() if self.value is None else cells == self.value).to_numpy()

    def __str__(self) -> str:
        if not self.is_a_range:
            return f"{self.column} is missing" if self.value is None else f"{self.column} = {self.value[:60]}"
        if np.isinf(self.high):
            return f"{self.column} > {self.low:.10g}"
        return ("" if np.isinf(self.low) else f"{self.low:.10g} < ") + f"{self.column} <= {self.high:.10g}"


@dataclass(frozen=True)
class Segment:
    """A confirmed segment, with its figures on the `rows` that the search did not see, and its `share` of those."""

    conditions: tuple[Condition, ...]
    rows: int
    share: float
    old: float
    new: float
    loss: Difference

    def __str__(self) -> str:
        return " and ".join(map(str, self.conditions))


def row_loss_of(old: Sample, new: Sample) -> tuple[str, Callable[[Sample], Floats]]:
    """Return the name of the loss that segments are measured in, and the function that gives it for each row."""
    if new.scores is None:
        return "absolute error", absolute_errors
    if new.costs is not None:
        return "cost", row_costs
    if old.probabilistic and new.probabilistic:
        return "Brier score", losses.brier_losses
    return "error rate", lambda sample: 1 - losses.is_correct(sample)


def find_segments(old: Sample, new: Sample, features: pd.DataFrame, keys: NDArray[Any], alpha: float) -> list[Segment]:
    """`features` has a row for each entry, and entries with equal `keys` stay in one half."""
    answered = old.valid & new.valid
    in_search = rehash(keys, 1) % np.uint64(2) == 0
    searched = np.flatnonzero(answered & in_search)
    searched = searched[:: len(searched) // MOST_SEARCHED_ROWS + 1]
    held = np.flatnonzero(answered & ~in_search)
    if features.columns.empty or min(len(searched), len(held)) < 2 * FEWEST_ROWS:
        return []
    _, row_loss = row_loss_of(old, new)
    excess = row_loss(new.take(searched)) - row_loss(old.take(searched))
    candidates = list(
        itertools.islice(_search(features.iloc[searched], excess, new.entry_weights[searched]), MOST_SEGMENTS)
    )

    old, new, features = old.take(held), new.take(held), features.iloc[held]
    before, after = row_loss(old), row_loss(new)
    level = alpha / 2 / MOST_SEGMENTS
    confirmed = (_confirmed(conditions, features, new, before, after, level) for conditions in candidates)
    return [segment for segment in confirmed if segment]


def _confirmed(
    conditions: tuple[Condition, ...],
    features: pd.DataFrame,
    sample: Sample,
    before: Floats,
    after: Floats,
    level: float,
) -> Segment | None:
    inside = np.all([condition.holds(features) for condition in conditions], axis=0)
    count = sample.effective_units(inside)
    if count < 2 or inside.all():
        return None
    excess, weights = after - before, sample.entry_weights
    old, new, rest = (
        float(np.average(values[members], weights=weights[members]))
        for values, members in ((before, inside), (after, inside), (excess, ~inside))
    )

    def difference(size: float, influence: Floats) -> Difference:
        # Losses are skewed, so allow for one more row like the one that the champion gets most wrong.
        error = SamplingError(sample.units.standard_error(influence), min(count - 1, sample.units.degrees_of_freedom))
        return Difference(size, (error,), unseen=max(-float(excess.min()), 0.0) / count)

    own = influence_on_share(sample, excess, inside)
    loss = difference(new - old, own)
    beyond_the_rest = difference(new - old - rest, own - influence_on_share(sample, excess, ~inside))
    if not (loss.lower(level) > 0 and beyond_the_rest.lower(level) > 0):
        return None
    return Segment(conditions, int(inside.sum()), float(inside.mean()), old, new, loss)


@dataclass(frozen=True, eq=False)
class _BinnedColumn:
    """`bins` has each row's bin. Each of the `conditions` holds in the bins that its row of `covers` marks."""

    bins: NDArray[np.intp]
    conditions: list[Condition]
    covers: Floats


def _binned(name: str, cells: "pd.Series[Any]") -> _BinnedColumn:
    if cells.dtype.kind != "f":
        values = cells.value_counts().index[:MOST_CATEGORIES]
        bins = np.where(cells.isna(), len(values), values.get_indexer(pd.Index(cells)) % (len(values) + 2))
        conditions = [*(Condition(name, value=value) for value in values), Condition(name)]
        return _BinnedColumn(bins, conditions, np.eye(len(conditions), len(conditions) + 1))

    known = cells.dropna().to_numpy()
    cuts = np.unique(np.quantile(known, np.arange(1, BINS) / BINS, method="lower")) if len(known) else known
    edges = [-np.inf, *cuts.tolist(), np.inf]
    ranges = [ends for ends in itertools.combinations(range(len(edges)), 2) if ends != (0, len(edges) - 1)]
    places = np.arange(len(edges))
    covers = [*((low <= places) & (places < high) for low, high in ranges), places == places[-1]]
    conditions = [*(Condition(name, edges[low], edges[high]) for low, high in ranges), Condition(name)]
    bins = np.where(cells.isna(), places[-1], np.searchsorted(cuts, cells.to_numpy()))
    return _BinnedColumn(bins, conditions, np.array(covers, dtype=np.float64))


def _search(features: pd.DataFrame, excess: Floats, weights: Floats) -> Iterator[tuple[Condition, ...]]:
    """Yield segments greedily, each among the rows that the earlier ones leave."""
    columns = [_binned(str(name), cells) for name, cells in features.items()]
    left = np.ones(len(features), dtype=bool)
    while left.sum() >= 2 * FEWEST_ROWS:
        scores = weights * (excess - max(float(np.average(excess[left], weights=weights[left])), 0.0))
        best, first = _best_condition(columns, scores, left)
        if first is None:
            return
        inside = first.holds(features)
        others = [column for column in columns if column.conditions[0].column != first.column]
        refined, second = _best_condition(others, scores, left & inside)
        if second is not None and refined > GAIN_OF_A_CONDITION * best:
            yield first, second
            left &= ~(inside & second.holds(features))
        else:
            yield (first,)
            left &= ~inside


def _best_condition(columns: list[_BinnedColumn], scores: Floats, among: Mask) -> tuple[float, Condition | None]:
    """Return the condition with the highest sum of scores over the root of its number of rows, if that is above 0."""
    best, chosen = 0.0, None
    for column in columns:
        bins, count = column.bins[among], column.covers.shape[1]
        rows = column.covers @ np.bincount(bins, minlength=count)
        standardised = column.covers @ np.bincount(bins, scores[among], count) / np.sqrt(np.maximum(rows, 1))
        standardised[(rows < FEWEST_ROWS) | (rows == len(bins))] = 0
        if standardised.max() > best:
            best, chosen = float(standardised.max()), column.conditions[standardised.argmax()]
    return best, chosen
