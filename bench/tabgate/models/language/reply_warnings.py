"""Warnings about a case's replies: unreadable or truncated ones, low label mass, tied or censored scores."""

import itertools
from collections import Counter
from collections.abc import Sequence

import numpy as np

from tabgate.engines.batching import collect_replies, reply_field
from tabgate.engines.interface import Reply, strip_token
from tabgate.models.language.protocols import (
    CENSORED_WARNING,
    distinct_values,
)
from tabgate.models.language_options import Regime
from tabgate.models.predictions import Predictions, describe_low_label_mass, is_low_label_mass
from tabgate.prompts.templates import DEFAULT, FIRST_DEFAULT

MIN_PROMPTS_FOR_TIES = 10
QUOTED_LENGTH = 60
LABEL_MASS_CURES = {
    DEFAULT: "try regime=gen, the template default_v1, or a template with other labels and an answer_start",
    FIRST_DEFAULT: "the template default starts the answer for the model, which cures that",
}
CURE_FOR_A_TEMPLATE = "end the template where the label comes next, as with answer_start = 'The answer is'"
ANSWERS_ONLY_WARNING = "it is judged by its answers alone, so ROC-AUC is that of a single threshold"


def reply_warnings(
    predictions: Predictions, replies: Sequence[Reply], prompts: int, regime: Regime, template: str
) -> dict[str, str]:
    """Return the warnings by kind. `prompts` is the number of distinct prompts."""
    rows = len(replies)
    unread = collect_replies(replies[row] for row in np.flatnonzero(~predictions.valid).tolist())
    warnings = _score_warnings(predictions, replies, prompts, template) if regime.logprobs else {}
    if not regime.logprobs and predictions.scores is not None:
        warnings["answers"] = ANSWERS_ONLY_WARNING
    if unread:
        sample = unread[0].text or unread[0].top_token
        wanted = "number" if predictions.scores is None else "label"
        warnings["invalid"] = f"{len(unread)} of {rows} replies give no {wanted}, such as {sample[-QUOTED_LENGTH:]!r}"
    cut = sum(reply_field(unread, "truncated"))
    if cut:
        remedy = f"at max_tokens={regime.reply_tokens}; raise that"
        if regime.regime == "nogen":
            remedy = "before their first word; set thinking=False, or regime=gen with a larger max_tokens"
        warnings["truncated"] = f"{cut} of {rows} replies were truncated {remedy}"
    censored = sum(map(bool, reply_field(replies, "censored")))
    if censored:
        warnings["censored"] = f"in {censored} of {rows} rows {CENSORED_WARNING}"
    if len(set(reply_field(replies, "provider")) - {""}) > 1:
        warnings["providers"] = (
            f"several providers served one case ({distinct_values(replies, 'provider')}); pin one with provider=NAME"
        )
    adapted = distinct_values(replies, "adapted")
    if adapted:
        warnings["adapted"] = f"the service refused a parameter: {adapted}"
    return warnings


def _score_warnings(predictions: Predictions, replies: Sequence[Reply], prompts: int, template: str) -> dict[str, str]:
    warnings = {}
    valid = predictions.valid
    mass = predictions.extras["label_mass"][valid].mean() if valid.any() else 1.0
    if is_low_label_mass(mass):
        of_the_scored = itertools.compress(reply_field(replies, "top_token"), reply_field(replies, "logprobs"))
        top_token, _ = Counter(of_the_scored).most_common(1)[0]
        instead = "" if strip_token(top_token).isdecimal() else f"; the likeliest token is {top_token!r}"
        found = describe_low_label_mass(mass) + instead
        warnings["label mass"] = f"{found}; {LABEL_MASS_CURES.get(template, CURE_FOR_A_TEMPLATE)}"
    # Identical rows rightly get the same score, so the scores are counted against distinct prompts.
    assert predictions.scores is not None
    scores = len(np.unique(predictions.scores[valid], axis=0))
    questions = round(prompts * valid.mean()) if valid.any() else 0
    if questions >= MIN_PROMPTS_FOR_TIES and scores * 2 < questions:
        warnings["ties"] = f"{questions} different prompts get only {scores} different scores, so ROC-AUC is coarse"
    return warnings
