"""Step 2, validate: checks that a result, and its pairing with the reference, are sound enough for a verdict.

Apart from its verdict, each case has a *soundness*. Anything but `sound` fails a model that is gated.

- `invalid`: Too many replies cannot be read, the labels get too little probability, or a metric is not defined. Also,
  the golden has probabilities and the result has none, or an unnamed column of scores ranks the positive class lowest.
  This fails a model that is only measured too. A label mass under 50% is invalid where the golden had more.
- `unanswered`: A protocol that may fail gave no usable reply.
- `stale`: The test rows are not the golden's or, in a table with ids, too few of them are. Also, only one of the two
  has stated or sampled probabilities.
- `no golden`: The model has goldens, or `CI` is set, and this case has none.
- `cached`: An API's replies are from an earlier run, so they cannot be tied to the model as it is now.
- `unchecked`: The case has a golden, and its test was skipped or made no check.
- `failed`: A limit or an assertion of your own was broken.
- `error`: An error occurred in the case, or its golden cannot be read.
- `outdated`: In the store, a later run of the case ended without a result.

In `results.csv` and JUnit files, a case that is otherwise sound has `low label mass` if that is under 50%. Tables mark
its scores `unsound`. That alone fails no run.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tabgate.compare.checks import Check
from tabgate.compare.pairing import Pair
from tabgate.compare.row_overlap import RowOverlap
from tabgate.core.settings import GateSettings
from tabgate.models.predictions import ASSUMED_CLASS, LOW_LABEL_MASS, NAMED_AS_TRUTH, SAMPLED, STATED
from tabgate.results.record import CACHED_REPLIES
from tabgate.results.result import Result
from tabgate.results.statuses import CACHED, INVALID, STALE, UNANSWERED
from tabgate.stats.metrics import ROC_AUC

FEWEST_ROWS_OF_A_COPY = 20


class Fault(NamedTuple):
    """Why a case is not sound. `soundness` is one of the words above, and `details` are further lines for the user."""

    soundness: str
    reason: str
    details: tuple[str, ...] = ()


def answer_fault(result: Result, checks: Sequence[Check], limits: GateSettings) -> Fault | None:
    """Return the reason why a result cannot be compared with anything, or None."""
    said = {caveat.kind: caveat.text for caveat in result.caveats}

    def fault(soundness: str, reason: str, *kinds: str) -> Fault:
        return Fault(soundness, reason, tuple(said[kind] for kind in kinds if kind in said))

    if result.unanswered:
        return fault(UNANSWERED, "no attempt gave a label for each row", "truncated")
    sample = result.sample
    for check in (check for check in checks if not check.declared):
        usable = check.metric.usable(sample)
        # A small subgroup could be lost whole within the limit for the table.
        rate = max((~usable).mean(), (~usable[check.members]).mean() if check.members.any() else 0)
        if rate > limits.max_invalid_rate + 1e-12:
            excess = f"{rate:.1%} of the replies cannot be read, over the limit of {limits.max_invalid_rate:.1%}"
            return fault(INVALID, excess, "invalid", "truncated")
        known = result.metrics.get(check.name)
        if not math.isfinite(known.value if known else check.metric.value(sample.take(usable & check.members))):
            one_class = sample.scores is not None and len(np.unique(sample.labels[check.members])) < 2
            where = "test rows of one class" if one_class else "these predictions"
            return fault(INVALID, f"{check.name} is not defined on {where}", "invalid")
    if result.label_mass is not None and result.label_mass < limits.min_label_mass:
        return fault(INVALID, f"label mass is {result.label_mass:.1%}, under {limits.min_label_mass:.1%}", "label mass")
    return _copied_labels_fault(result) or _inverted_scores_fault(result)


def _copied_labels_fault(result: Result) -> Fault | None:
    column = result.provenance.get(NAMED_AS_TRUTH)
    if not column or len(result.rows) < FEWEST_ROWS_OF_A_COPY:
        return None
    if not np.allclose(result.predictions.values, result.labels, rtol=1e-9, atol=0):
        return None
    reason = f"its column {column} equals the labels in every row, so it looks like a copy of them"
    return Fault(INVALID, reason, (f"if it does hold predictions, add column={column} to the model's spec",))


def _inverted_scores_fault(result: Result) -> Fault | None:
    """Scores of the other class would make a worse model look better, and no name has ruled that out."""
    if ASSUMED_CLASS not in result.provenance or not ROC_AUC.value(result.sample.take(result.sample.valid)) < 0.5:
        return None
    area = result.metrics["roc_auc"]
    if not area.high < 0.5:
        return None
    reason = f"its scores were taken for the positive class, and rank it lowest: the ROC-AUC is {area.value:.3f}"
    return Fault(INVALID, reason, ("say which class they are of, by adding positive=CLASS to the model's spec",))


def pairing_fault(pair: Pair, min_overlap: float = 0.0) -> Fault | None:
    """Return the reason why the two cannot be compared row by row, or None."""
    old, new = pair.provenance, pair.result.provenance
    same_table = all(old.get(key) == new.get(key) for key in ("data", "test_rows"))
    if pair.overlap:
        fault = _overlap_fault(pair, pair.overlap, min_overlap)
        if fault:
            return fault
    elif "classes" in old:
        return Fault(STALE, f"{pair.name} keeps its rows by id, and the table declares none")
    elif not (same_table or has_new_training_rows(old, new)):
        return Fault(STALE, f"{pair.name} was made on other test rows")
    arrays = pair.result.predictions.arrays()
    for name in {"prediction", "score"} & arrays.keys():
        if name not in pair.arrays or pair.arrays[name].shape != arrays[name].shape:
            return Fault(STALE, f"{pair.name} was made for other classes")
    if not pair.old.valid.any():
        return Fault(STALE, f"{pair.name} holds no answer")
    return None


def _overlap_fault(pair: Pair, overlap: RowOverlap, least: float) -> Fault | None:
    if pair.provenance.get("classes") != pair.result.provenance.get("classes"):
        return Fault(STALE, f"{pair.name} was made for other classes")
    if pair.provenance.get("features") != pair.result.provenance.get("features"):
        reason = f"the table has gained or lost a feature since {pair.name} was made"
        return Fault(STALE, reason, ("if no model reads a new column, name it in the table's `drop`",))
    if not overlap.shared or overlap.share < least:
        reason = f"{pair.name} shares too few test rows with this run: {overlap.share:.0%}, under {least:.0%}"
        return Fault(STALE, reason, (f"there are {overlap}",))
    labels = pair.result.whole.labels
    if pair.result.task != "regression" and np.ptp(labels) and not np.ptp(labels[overlap.places >= 0]):
        return Fault(STALE, f"the rows shared with {pair.name} are all of one class", (f"there are {overlap}",))
    if overlap.is_relabelled:
        reason = f"{overlap.corrected:,} of the {overlap.shared:,} rows shared with {pair.name} have another label now"
        return Fault(STALE, reason, ("do the ids still stand for the same rows?",))
    return None


def other_way_fault(pair: Pair) -> Fault | None:
    """Return a fault if only one side's probabilities were stated or sampled."""
    old, new = (each.get("scores", "") for each in (pair.provenance, pair.result.provenance))
    if old == new or not {old, new} & {STATED, SAMPLED}:
        return None
    return Fault(STALE, f"the scores are of different kinds: {old} in {pair.name}, and {new} now")


def lost_label_mass_fault(result: Result, before: float | None) -> Fault | None:
    """The labels' odds may be as good as ever in a model that has stopped answering with a label."""
    mass = result.label_mass
    if mass is None or before is None or not mass < LOW_LABEL_MASS <= before:
        return None
    details = tuple(caveat.text for caveat in result.caveats if caveat.kind == "label mass")
    return Fault(INVALID, f"label mass fell from {before:.1%} to {mass:.1%}", details)


def cached_reply_fault(result: Result) -> Fault | None:
    if any(caveat.kind == CACHED_REPLIES for caveat in result.caveats):
        return Fault(CACHED, "an API's replies are from an earlier run, and its model may have changed since")
    return None


def has_new_training_rows(old: Mapping[str, str], new: Mapping[str, str]) -> bool:
    """Whether the table changed and its test rows did not. A golden with no `test_data` cannot tell."""
    return "test_data" in old and old["test_data"] == new.get("test_data") and old.get("data") != new.get("data")
