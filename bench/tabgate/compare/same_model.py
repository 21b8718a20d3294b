"""Detects whether a result comes from the very model that made the reference, in which case it has lost nothing.

It is the same model if all its scores and decisions equal the golden's up to float rounding, and one of these holds:

- Its *fingerprint* is the golden's: the same weights or parameters, code, examples and wording. A model behind an API
  has none.
- The scores take 20 different values or more, which another model would hardly reproduce.

So decisions that merely agree on some rows prove nothing, and get an interval like any others. Rounding is a thousandth
of the scores' standard deviation, or of a regression's RMSE. Log-odds that lie close together are rounded no less, so
they may move by 0.001 if that is at most a hundredth of their deviation. Under the same fingerprint, they may move by
0.001 in any case, and by 0.25 for weights in 16 bits. A solver enlarges rounding errors, so a refitted estimator may
move by a twentieth.

The second rule is an assumption. A model that gives the golden's very scores to every test row, and others to a kind of
row that the test set lacks, is taken for the same. Test rows have to cover what matters.
"""

from collections.abc import Mapping

import numpy as np

from tabgate.compare.pairing import Pair, provenance_of
from tabgate.stats.losses import ZERO_TOLERANCE, rmse
from tabgate.stats.sample import Sample

Provenance = Mapping[str, str]

MIN_DISTINCT_SCORES = 20
# Of the scores' standard deviation, or of the RMSE.
ROUNDING, ROUNDING_OF_CLOSE_SCORES, ROUNDING_AFTER_A_FIT = 1e-3, 0.01, 0.05
# Goldens hold scores in float32.
STORED_DIGITS = 1e-6
# In log-odds: what another machine, engine or order of batches does to the same weights.
JITTER_IN_32_BITS, JITTER_IN_16_BITS = 1e-3, 0.25
# Any other key of provenance is part of a model's fingerprint.
NOT_IN_FINGERPRINT = frozenset(
    "data classes features test_rows test_data split reading examples example_data prompts wording "  # noqa: SIM905
    "target sha256 file column threshold served provider adapted reasoning engine device method tabgate torch "
    "transformers vllm peft scikit-learn scikit-optimize skrub xgboost lightgbm catboost tabpfn tabicl pytabkit".split()
)


def is_same_model(pair: Pair, on_all_rows: bool = True) -> bool:
    """Whether the pair comes from one model. On only some of the rows, this needs a matching fingerprint."""
    new = provenance_of(pair.result)
    shared = pair.old.take(pair.shared), pair.new.take(pair.shared)
    if has_fingerprint(new) and same_fingerprint(pair.provenance, new):
        in_16_bits = new.get("dtype", "").endswith("16")
        jitter = JITTER_IN_16_BITS if in_16_bits else JITTER_IN_32_BITS
        is_fitted = "parameters" in new and "training" not in new
        return predictions_agree(*shared, jitter, ROUNDING_AFTER_A_FIT if is_fitted else ROUNDING)
    if not (on_all_rows and predictions_agree(*shared)):
        return False
    old = pair.old.take(pair.old.valid)
    return len(np.unique(old.predictions if old.scores is None else old.scores, axis=0)) >= MIN_DISTINCT_SCORES


def has_fingerprint(provenance: Provenance) -> bool:
    """Whether provenance identifies the model. It cannot for an API, or for a provider that records nothing."""
    is_served = "served" in provenance or "endpoint" in provenance
    return not is_served and any(key in provenance for key in ("weights", "parameters", "prompts"))


def same_fingerprint(old: Provenance, new: Provenance) -> bool:
    """Whether two provenances name the same model, ignoring the test rows, the machine and library versions."""

    def same(*keys: str) -> bool:
        return all(old.get(key) == new.get(key) for key in keys)

    # Where a golden has no digest of its examples or its wording, only the same rows can show that they are the same.
    same_examples = "training" in new or (same("example_data") if "example_data" in old else same("data", "examples"))
    same_wording = same("wording") if "wording" in old else same("prompts")
    same_spec = _spec(old) == _spec(new)
    keys = {*old, *new} - NOT_IN_FINGERPRINT
    # The spec says all about a built-in estimator, whose list of parameters changes from release to release.
    is_built_in = ":" not in new.get("target", ":") and "code" not in new and "training" not in new
    if is_built_in and not same("tabgate", "scikit-learn"):
        keys.discard("parameters")
    return same_examples and same_wording and same_spec and same(*keys)


def _spec(provenance: Provenance) -> str:
    """Weights are known by their digest, wherever their file lies."""
    target = provenance.get("target", "")
    return target.partition(",")[2] if "weights" in provenance else target


def predictions_agree(old: Sample | None, new: Sample | None, jitter: float = 0.0, rounding: float = ROUNDING) -> bool:
    """Whether the answers differ by no more than rounding, or the log-odds by no more than `jitter`."""
    if old is None or new is None:
        return old is new
    answered = old.valid
    if not (np.array_equal(answered, new.valid) and predictions_agree(old.intact, new.intact, jitter, rounding)):
        return False
    if not answered.any():
        return True
    old, new = old.take(answered), new.take(answered)
    if old.scores is None or new.scores is None:
        return np.allclose(old.predictions, new.predictions, rtol=ZERO_TOLERANCE, atol=rounding * rmse(old))

    spread = float(old.scores.std(axis=0).mean())
    tolerance = max(jitter, rounding * spread, min(JITTER_IN_32_BITS, ROUNDING_OF_CLOSE_SCORES * spread))
    if not np.allclose(old.scores, new.scores, rtol=STORED_DIGITS, atol=tolerance):
        return False
    # Rounding can flip only a decision that was a tie. Any other has another threshold behind it.
    flipped = np.flatnonzero(old.predictions != new.predictions)
    by_class = np.column_stack([-old.scores, old.scores]) if old.binary else old.scores
    before, after = (by_class[flipped, each.predictions[flipped].astype(int)] for each in (old, new))
    return bool((np.abs(before - after) <= 2 * tolerance).all())
