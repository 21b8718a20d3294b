"""The controls of the memorisation probe."""

from collections.abc import Mapping
from typing import Any

from tabgate.models.predictions import Predictions
from tabgate.setups import Setup


def control_counts(setup: Setup, answers: Mapping[str, Predictions]) -> dict[str, Any]:
    """How many of how many readable rows got the unseen label: of its own class, and of the other classes."""
    label = int(setup.splits[0].test.target[0])
    counts: dict[str, Any] = {"class": label}
    for name, (_, rows) in setup.controls.items():
        given, valid = answers[name].values == label, answers[name].valid
        for kind, members in {"own": rows.target == label, "other": rows.target != label}.items():
            counts[f"{name} {kind}"] = [int(given[members & valid].sum()), int((members & valid).sum())]
    return counts
