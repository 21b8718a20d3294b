"""How far the rule that a model states agrees with its own predictions, and with the truth."""

from typing import Any

import numpy as np

from tabgate.core.expressions import evaluate_expression
from tabgate.errors import UsageError
from tabgate.models.predictions import Predictions
from tabgate.run.preparation import Setup
from tabgate.shifts.rewriting import as_numbers
from tabgate.stats.sample import Floats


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
