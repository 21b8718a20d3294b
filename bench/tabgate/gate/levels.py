"""How a model's `alpha`, the share of builds that may fail with no true loss, is split between its tests."""


def case_level(alpha: float, checks: int) -> float:
    """Bonferroni's, which unlike Holm's needs no other case's result."""
    return alpha / 2 / max(checks, 1)


def pooled_level(alpha: float, shards: int = 1) -> float:
    """One quarter for the test over a whole run, and the other for those that its shards make on their own."""
    return alpha / 4 / shards
