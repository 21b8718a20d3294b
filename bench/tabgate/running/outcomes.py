"""What can become of a case: the verdict of its comparison and, apart from that, whether its run was sound."""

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
FAULTS = (INVALID, STALE, ERROR, FAILED, UNANSWERED, NO_GOLDEN, CACHED, UNCHECKED, OUTDATED)

# Of a case whose result became its golden.
RECORDED = "recorded"
# Where there is room for one word, from the gravest down.
STATUSES = (WORSE, *FAULTS, CANNOT_TELL, RECORDED, PASSED, MEASURED)


def gravest(statuses: Iterable[str], default: str = MEASURED) -> str:
    return min(statuses, key=STATUSES.index, default=default)
