"""What makes a language model's scores less than they seem."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from tabgate.engines.calls import Reply, bare
from tabgate.models.language.options import Regime
from tabgate.models.language.protocols import said_by
from tabgate.models.predictions import Predictions

LOW_LABEL_MASS = 0.5
FEWEST_FOR_TIES = 10
QUOTED = 60
ANSWERS_ONLY = "it is judged by its answers alone, so ROC-AUC is that of a single threshold"


def reply_warnings(predictions: Predictions, replies: Sequence[Reply], prompts: int, regime: Regime) -> dict[str, str]:
    """By kind. `prompts` counts the distinct ones."""
    rows = len(replies)
    unread = [reply for reply, valid in zip(replies, predictions.valid, strict=True) if not valid]
    warnings = _of_scores(predictions, replies, prompts) if regime.logprobs else {}
    if not regime.logprobs and predictions.scores is not None:
        warnings["answers"] = ANSWERS_ONLY
    if unread:
        sample = unread[0].text or unread[0].top_token
        wanted = "number" if predictions.scores is None else "label"
        warnings["invalid"] = f"{len(unread)} of {rows} replies give no {wanted}, such as {sample[-QUOTED:]!r}"
    cut = sum(reply.truncated for reply in unread)
    if cut:
        remedy = f"at max_tokens={regime.reply_tokens}; raise that"
        if regime.regime == "nogen":
            remedy = "before their first word; set thinking=False, or regime=gen with a larger max_tokens"
        warnings["truncated"] = f"{cut} of {rows} replies were truncated {remedy}"
    censored = sum(bool(reply.censored) for reply in replies)
    if censored:
        warnings["censored"] = (
            f"in {censored} of {rows} rows a label is not among the top tokens, so the score is a bound"
        )
    if len({reply.provider for reply in replies} - {""}) > 1:
        warnings["providers"] = (
            f"several providers served one case ({said_by(replies, 'provider')}); pin one with provider=NAME"
        )
    adapted = said_by(replies, "adapted")
    if adapted:
        warnings["adapted"] = f"the service refused a parameter: {adapted}"
    return warnings


def _of_scores(predictions: Predictions, replies: Sequence[Reply], prompts: int) -> dict[str, str]:
    warnings = {}
    valid = predictions.valid
    mass = predictions.extras["label_mass"][valid].mean() if valid.any() else 1.0
    if mass < LOW_LABEL_MASS:
        top_token, _ = Counter(reply.top_token for reply in replies if reply.logprobs).most_common(1)[0]
        instead = "" if bare(top_token).isdecimal() else f"; the likeliest token is {top_token!r}"
        warnings["label mass"] = f"the labels get only {mass:.1%} of the probability{instead}"
    # Rows that repeat one another tie by right, so the count is set against distinct prompts.
    assert predictions.scores is not None
    scores = len(np.unique(predictions.scores[valid], axis=0))
    questions = round(prompts * valid.mean())
    if questions >= FEWEST_FOR_TIES and scores * 2 < questions:
        warnings["ties"] = f"{questions} different prompts get only {scores} different scores, so ROC-AUC is coarse"
    return warnings
