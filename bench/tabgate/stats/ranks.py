"""Puts two models' scores on one scale, where the metric does not depend on their scale."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tabgate.stats.sample import Floats, Sample


def on_one_scale(compute: Callable[[Sample], float], old: Sample, new: Sample) -> tuple[Sample, Sample]:
    """A permutation test mixes old and new scores. If all of one side's have moved, every mixture ranks at random.

    So each side takes the first form that leaves the metric's value on both as it is.
    """
    values = [compute(old), compute(new)]
    for form in (_ranked, _standardised, _centred):
        pair = _in_form(old, form), _in_form(new, form)
        try:
            with np.errstate(all="ignore"):
                kept = [
                    math.isclose(compute(each), value, rel_tol=1e-9) for each, value in zip(pair, values, strict=True)
                ]
        except (ValueError, ArithmeticError):  # A user's metric may refuse such values, as a logarithm would.
            continue
        if all(kept):
            return pair
    return old, new


def _in_form(sample: Sample, form: Callable[[Floats], Floats]) -> Sample:
    if sample.scores is None:
        return replace(sample, predictions=form(sample.predictions))
    return replace(sample, scores=np.apply_along_axis(form, 0, sample.scores))


def _ranked(values: Floats) -> Floats:
    """From 0 to 1. Ties share the mean of their ranks."""
    _, place, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks: Floats = (counts.cumsum() - counts / 2)[place] / len(values)
    return ranks


def _standardised(values: Floats) -> Floats:
    return _centred(values) / (float(values.std()) or 1.0)


def _centred(values: Floats) -> Floats:
    return values - float(values.mean())
