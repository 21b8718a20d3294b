"""The words for a case's outcome: its verdict, and its soundness, which says whether the run can be trusted."""

from collections.abc import Iterable

PASSED = "passed"
WORSE = "worse"
CANNOT_TELL = "cannot tell"
# In place of a verdict, where no comparison was due.
MEASURED = "measured"

SOUND = "sound"
INVALID = "invalid"
UNANSWERED = "unanswered"
STALE = "stale"
NO_GOLDEN = "no golden"
CACHED = "cached"
UNCHECKED = "unchecked"
FAILED = "failed"
ERROR = "error"
OUTDATED = "outdated"
UNSOUND = (INVALID, STALE, ERROR, FAILED, UNANSWERED, NO_GOLDEN, CACHED, UNCHECKED, OUTDATED)

# Of a case whose result became its golden.
RECORDED = "recorded"
# Verdicts and soundness in one list, from the most severe down.
STATUSES = (WORSE, *UNSOUND, CANNOT_TELL, RECORDED, PASSED, MEASURED)


def most_severe(statuses: Iterable[str], default: str = MEASURED) -> str:
    return min(statuses, key=STATUSES.index, default=default)
