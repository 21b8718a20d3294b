"""Migrates stored results from format 1 to format 2. This happens on reading, so opening a store writes nothing."""

from collections.abc import Mapping
from typing import Any

from tabgate.results.statuses import CANNOT_TELL, MEASURED, NO_GOLDEN, PASSED, SOUND, UNCHECKED, UNSOUND, WORSE


def migrate_record(stored: Mapping[str, Any]) -> Mapping[str, Any]:
    """Format 1 had one word for the verdict and the soundness, and called a case `ok` unless a loss was shown."""
    if "recorded" in stored:
        return stored
    word = stored.get("verdict", "unchecked")
    checks = [{**check, "verdict": _verdict(check)} for check in stored.get("checks", ())]
    verdicts = {check["verdict"] for check in checks}
    verdict = next((each for each in (WORSE, CANNOT_TELL, PASSED) if each in verdicts), MEASURED)

    soundness = word if word in UNSOUND else SOUND
    if word == "new" and stored.get("failed"):
        soundness = NO_GOLDEN
    if word == UNCHECKED and not stored.get("has_golden"):
        soundness = SOUND
    # A later run may have marked it as outdated.
    soundness = stored.get("soundness", soundness)
    if soundness != SOUND and verdict != WORSE and (verdict == PASSED or stored.get("failed")):
        verdict = CANNOT_TELL
    return {
        **stored,
        "verdict": verdict,
        "soundness": soundness,
        "recorded": word == "updated",
        "gated": stored.get("strict", False),
        "checks": [check for check in checks if check.get("check")],
        "explanation": "\n".join(filter(None, (check.get("explanation") for check in checks))),
    }


def _verdict(check: Mapping[str, Any]) -> str:
    """With no margin on record, a check has passed only if its interval leaves room for no loss at all."""
    word = check.get("verdict")
    if word == "regressed":
        return WORSE
    if word in ("ok", "improved", "inconclusive"):
        return PASSED if check.get("high", 1) <= 0 else CANNOT_TELL
    return MEASURED
