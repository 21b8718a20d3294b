"""Step 5, render: the words for an outcome. Each is written from the stored figures, never from other text."""

import math
from collections import defaultdict
from collections.abc import Iterable

from tabgate.core.formatting import join_words, pluralize
from tabgate.core.settings import FLIP_RATE
from tabgate.results.record import CheckRecord, Record
from tabgate.results.statuses import CANNOT_TELL


def format_number(value: float | None) -> str:
    if value is None or math.isnan(value):
        return "no value"
    return f"{value:z.4f}" if 0.001 <= abs(value) < 1e6 or abs(value) < 1e-12 else f"{value:.3g}"


def format_loss(value: float | None, relative: bool) -> str:
    """Format a loss or a margin, as a percentage if it is relative."""
    if relative and value is not None and math.isfinite(value):
        return f"{value:z.1%}" if abs(value) < 1e3 else f"{100 * value:.3g}%"
    return format_number(value)


def format_margin(check: CheckRecord) -> str:
    return format_loss(check.margin, True) if check.relative else f"{check.margin or 0:.3g}"


def format_loss_with_interval(check: CheckRecord) -> str:
    size, low, high = _amounts(check)
    return f"{size} ({100 * check.confidence:.4g}% interval {low} to {high})"


def format_loss_for_table(check: CheckRecord) -> str:
    size, low, high = _amounts(check)
    return f"{size} [{low}, {high}]"


def _amounts(check: CheckRecord) -> list[str]:
    return [format_loss(value, check.relative) for value in (check.drop, check.low, check.high)]


def headline(check: CheckRecord) -> str:
    rows = f" on {pluralize(check.rows, 'row')}" if check.rows else ""
    if check.check == FLIP_RATE:
        return f"{check.new or 0:.1%} of the decisions flipped{rows}"
    return f"{check.check} went from {format_number(check.old)} to {format_number(check.new)}{rows}"


def evidence(check: CheckRecord) -> str:
    if check.check == FLIP_RATE:
        return f"that share is {format_loss_with_interval(check)}, and the limit is {format_margin(check)}"
    return f"the loss is {format_loss_with_interval(check)}, and the margin is {format_margin(check)}"


def ways_to_settle(check: CheckRecord) -> list[str]:
    """Return what would turn `cannot tell` into a verdict: more rows, more seeds or a wider margin."""
    ways = []
    if check.rows_needed:
        ways.append(f"about {check.rows_needed:,} test rows")
    if check.seeds > 1:
        ways.append(f"more than {check.seeds} seeds")
    if check.high is not None and 0 < check.high < math.inf:
        ways.append(f"a {'limit' if check.check == FLIP_RATE else 'margin'} of {_rounded_up(check.high):g}")
    return ways if check.verdict == CANNOT_TELL else []


def remedy(check: CheckRecord) -> str:
    ways = ways_to_settle(check)
    return f"to reach a verdict, it needs {', or '.join(ways)}" if ways else ""


def _rounded_up(value: float) -> float:
    """Round up to two significant digits."""
    unit = 10.0 ** (math.floor(math.log10(value)) - 1)
    return float(f"{math.ceil(value / unit) * unit:.2g}")


def missing_answers(check: CheckRecord) -> str:
    if not check.missing:
        return ""
    return f"no answer for {pluralize(check.missing, 'row')} that had one before, which counts as a wrong one"


def details(check: CheckRecord) -> list[str]:
    """Return the lines that go under the check's headline."""
    return [line for line in (evidence(check), remedy(check), missing_answers(check)) if line]


def in_one_line(check: CheckRecord) -> str:
    return "; ".join(filter(None, [f"{check.verdict}: {headline(check)}", remedy(check)]))


def too_few_rows_warnings(records: Iterable[Record]) -> list[str]:
    """Warn, for each model and table, of checks and subgroups that have too few rows for a retrained model to pass."""
    needs: dict[tuple[str, bool], dict[str, tuple[float, int]]] = defaultdict(dict)
    for record in records:
        subject = f"{record.case.model.name} on {record.case.dataset}"
        for check in record.checks:
            needed = check.rows_to_retrain
            if needed is None and not check.required and check.verdict == CANNOT_TELL:
                needed = check.rows_needed or 0
            if needed is not None:
                own = needs[subject, check.required]
                name = check.check if check.required else check.check.partition(" where ")[2]
                own[name] = max(own.get(name, (0, 0)), (needed or math.inf, check.rows))

    lines = []
    for (subject, required), checks in sorted(needs.items()):
        parts = [
            f"{name} has {rows:,} and needs {'far more' if math.isinf(needed) else f'about {needed:,}'}"
            for name, (needed, rows) in checks.items()
        ]
        lead = "too few rows to pass a retrained model" if required else "subgroups too small to judge, in rows"
        lines.append(f"{subject}: {lead}: {join_words(parts)}")
    return lines
