"""What a normalised score is measured against: the majority class and the eight baselines, on the unshifted rows."""

from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from tabgate.data.splits import Split, split_table
from tabgate.data.table import Table
from tabgate.errors import ModelError
from tabgate.models.backends import Backends
from tabgate.models.predictions import Problem
from tabgate.models.specs import ModelSpec
from tabgate.run.preparation import Setup, with_examples
from tabgate.studies.diagnostics.eight import EIGHT
from tabgate.studies.diagnostics.tables import paper_coding

MAJORITY = "majority"
# The Gaussian process takes cubic time.
MOST_EXAMPLES = 2000

# All models and shifts of one split share them. A run loads its tables anew.
_KNOWN: WeakKeyDictionary[Table, dict[tuple[Any, ...], dict[str, float]]] = WeakKeyDictionary()


def reference_accuracies(setup: Setup, backends: Backends) -> dict[str, float]:
    """By baseline, without one that cannot fit these examples."""
    case, table = setup.case, setup.table
    known = _KNOWN.setdefault(table, {})
    key = (case.fold, case.rows, case.shots, case.seed, case.ratio, case.order)
    if key not in known:
        train, test = split_table(table, case.fold, case.rows, case.split)
        split, _ = with_examples(case, table, train, test)
        known[key] = _accuracies(paper_coding(setup, split), setup.seed, backends)
    return known[key]


def _accuracies(split: Split, seed: int, backends: Backends) -> dict[str, float]:
    problem = Problem(split.description, split.examples, split.test.features, seed)
    answers = {MAJORITY: np.full(len(split.test), float(np.bincount(split.train.target).argmax()))}
    for name in EIGHT:
        if name != "gp" or len(split.examples) <= MOST_EXAMPLES:
            with suppress(ModelError):
                answers[name] = backends.predict(ModelSpec(name, "", name), problem).values
    return {name: float((values == split.test.target).mean()) for name, values in answers.items()}
