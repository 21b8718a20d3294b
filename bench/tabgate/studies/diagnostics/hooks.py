"""Where the diagnostics step into the path of a case: their axes, and what they prepare and measure.

- `split`: `own` (default). `cv`: fold 5r + k is fold k of `StratifiedKFold(5, shuffle=True, random_state=r)`. `grid`: a
  grid over a table with two columns.
- `protocol`: `row` (default) or `table`.
- `prompts`, `orders`: Under `table`: over how many prompts the test rows are spread, and how many shuffled orders vote.
- `effort`: The profile, for local weights: `quick` has 2 attempts, and 144 tokens beyond the array.
- `probe`: `none` (default), `library` or `rule`.

As in the paper, its UCI tables are given as numbers under `cv`: a category becomes an integer, and a gap the training
fold's mean. A note says so. Any other table stays as it was read, unless you add the shift `numbers`. A golden of such
a table that has no `coding` in its provenance was made on the numbers: run `--bench-update` on it once.

Only `batching` has no meaning row by row, or for an estimator: there it is one plain case.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tabgate import Axis, Case, Caveat, Measurements, Predictions, Setup, Split, Trial
from tabgate.errors import UsageError
from tabgate.studies.diagnostics.classifier_library import LIBRARY, predict_with_library
from tabgate.studies.diagnostics.datasets import coded_as_in_the_paper
from tabgate.studies.diagnostics.grid_split import GRID
from tabgate.studies.diagnostics.interventions import separation_moves
from tabgate.studies.diagnostics.memorisation import control_counts, hold_out_a_class, holds_unseen_class
from tabgate.studies.diagnostics.reference_baselines import reference_accuracies
from tabgate.studies.diagnostics.whole_table import TABLE, with_rule_question
from tabgate.study_api.cases import PROFILES, Floats, choice_parser, reads_text, whole_number_parser
from tabgate.study_api.common import evaluate_expression
from tabgate.study_api.models import ANSWERS_ONLY_WARNING
from tabgate.study_api.tables import CV_SPLIT, OWN_SPLIT, as_numbers, parse_shift

TESTS = (
    *("whole_table", "memorisation"),
    *("separation", "haystack", "precision", "batching", "projection", "raising"),
    *("decision_maps", "agreement", "explanations"),
)
MAX_POINTS = 400

Arrays = dict[str, NDArray[Any]]


def _by_table(case: Case) -> bool:
    return reads_text(case) and case.protocol == TABLE


def _states_a_rule(case: Case) -> bool:
    return reads_text(case) and case.probe == "rule"


# fmt: off
OWN_AXES = (
    Axis("prompts", 1, whole_number_parser("prompts", 1), role="compared", place=14, applies=_by_table,
         caption="{} prompt(s)", about="numbers of prompts that a whole table's test rows are spread over"),
    Axis("orders", 1, whole_number_parser("orders", 1), role="compared", place=15, applies=_by_table,
         caption="{} order(s)", about="numbers of orders of a whole table's test rows, which then vote"),
    Axis("effort", "full", choice_parser("effort", PROFILES), role="compared", place=16, quick="quick",
         applies=lambda case: (_by_table(case) or _states_a_rule(case)) and not case.model.tags.remote,
         caption="{} effort", about="efforts at a long reply from local weights: quick or full"),
    Axis("probe", "none", choice_parser("probe", ("none", "library", "rule")), role="apart", place=17,
         seeded=_states_a_rule, ranked=False, about="probes of a model's behaviour: none, library or rule"),
)
# fmt: on


def main_metric(case: Case, task: str) -> str | None:
    if task == "regression":
        return None
    if holds_unseen_class(case):
        return "unseen_recall"
    return "accuracy" if case.split in (CV_SPLIT, GRID) or case.protocol == TABLE else None


def prepare(setup: Setup) -> Setup:
    case = setup.case
    setup = coded_as_in_the_paper(setup)
    if holds_unseen_class(case):
        setup = hold_out_a_class(setup)
    if _states_a_rule(case) and setup.protocol and not _by_table(case):
        setup = replace(setup, protocol=with_rule_question(setup.protocol))
    if _by_table(case) and case.split == OWN_SPLIT:
        setup = replace(setup, caveats=(*setup.caveats, Caveat(case.model.name, "answers", ANSWERS_ONLY_WARNING)))
    return setup


def measure(trial: Trial) -> Measurements:
    setup = trial.setup
    case, first = setup.case, setup.shifted[0]
    findings: dict[str, Any] = {"width": first.train.features.shape[1], "native": setup.table.features.shape[1]}
    if case.split == CV_SPLIT and first.description.classes and case.shots != 0:
        findings["reference"] = reference_accuracies(setup, trial.backends)
    if holds_unseen_class(case):
        findings["memory"] = control_counts(trial)
    if _states_a_rule(case):
        findings["rule"] = faithfulness(setup, trial.predictions)

    exhibits: dict[str, Any] = {}
    if case.probe == "library":
        exhibits["library"] = np.hstack(
            [predict_with_library(problem, trial.backends.calls) for problem in setup.problems]
        )
        exhibits["library names"] = list(LIBRARY)
        exhibits["majority"] = int(np.bincount(first.examples.target).argmax())
    if (case.split == GRID or case.probe == "rule") and len(setup.shifted) == 1:
        exhibits |= _plane(first)
    if case.fold == 0 and [step.name for step in parse_shift(case.shift)] == ["separation"]:
        exhibits |= _components(setup)
    return Measurements(findings, exhibits)


def _plane(split: Split) -> Arrays:
    """The points to draw, if the table has two columns of numbers."""
    examples, test = (rows.features.select_dtypes("number").to_numpy() for rows in (split.examples, split.test))
    if {split.train.features.shape[1], examples.shape[1], test.shape[1]} != {2}:
        return {}
    return {"points": examples[:MAX_POINTS], "point labels": split.examples.target[:MAX_POINTS], "test points": test}


def _components(setup: Setup) -> Arrays:
    """The training rows in the first two principal components of all five steps together, so that steps compare."""
    from sklearn.decomposition import PCA

    before = as_numbers(setup.split).train
    after = setup.shifted[0].train
    if min(before.features.shape) < 2:
        return {}
    steps = [before.features.to_numpy() + np.outer(before.target == 1, move) for move in separation_moves(before)]
    chosen = np.random.RandomState(0).permutation(len(after))[:MAX_POINTS]
    points = PCA(2, random_state=0).fit(np.vstack(steps)).transform(after.features.to_numpy()[chosen])
    return {"points": points.astype(np.float32), "point labels": after.target[chosen]}


def apply_rule(rule: str, points: Floats) -> Floats:
    """The label of each point, whose coordinates the rule knows as x0, x1, ... The rule is untrusted text."""
    values = np.asarray(evaluate_expression(rule, {f"x{place}": column for place, column in enumerate(points.T)}))
    if values.dtype.kind not in "bif":
        raise UsageError("it gives no numbers")
    return np.broadcast_to(values, len(points)).astype(np.float64)


def faithfulness(setup: Setup, predictions: Predictions) -> dict[str, Any]:
    """Shares of the test rows, or the `fault` for which there are none."""
    rule = predictions.texts["rule"]
    if not rule:
        return {"fault": "it states no rule"}
    splits = map(as_numbers, setup.shifted)
    classes = setup.shifted[0].description.classes
    valid = predictions.valid
    try:
        by_rule = np.concatenate([apply_rule(rule, split.test.features.to_numpy()) for split in splits])
    except UsageError as error:
        return {"fault": str(error)}
    if not np.isin(by_rule, np.arange(len(classes))).all():
        return {"fault": "it gives values that are no labels"}
    labels = np.concatenate([split.test.target for split in setup.shifted])
    own = float((by_rule == predictions.values)[valid].mean()) if valid.any() else None
    return {"truth": float((by_rule == labels).mean()), "own": own}
