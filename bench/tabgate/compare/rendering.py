"""Step 5, render: the words for an outcome. Each is written from the stored figures, never from other text."""

import math
from collections import defaultdict
from collections.abc import Iterable

from tabgate.core.wording import counted, listed
from tabgate.running.outcomes import CANNOT_TELL
from tabgate.running.record import CheckRecord, Record


def figure(value: float | None) -> str:
    if value is None or math.isnan(value):
        return "no value"
    return f"{value:z.4f}" if 0.001 <= abs(value) < 1e6 or abs(value) < 1e-12 else f"{value:.3g}"


def amount(value: float | None, relative: bool) -> str:
    """A loss or a margin."""
    if relative and value is not None and math.isfinite(value):
        return f"{value:z.1%}" if abs(value) < 1e3 else f"{100 * value:.3g}%"
    return figure(value)


def margin_of(check: CheckRecord) -> str:
    return amount(check.margin, True) if check.relative else f"{check.margin or 0:.3g}"


def with_interval(check: CheckRecord) -> str:
    size, low, high = _amounts(check)
    return f"{size} ({100 * check.confidence:.4g}% interval {low} to {high})"


def in_a_cell(check: CheckRecord) -> str:
    size, low, high = _amounts(check)
    return f"{size} [{low}, {high}]"


def _amounts(check: CheckRecord) -> list[str]:
    return [amount(value, check.relative) for value in (check.drop, check.low, check.high)]


def headline(check: CheckRecord) -> str:
    rows = f" on {counted(check.rows, 'row')}" if check.rows else ""
    return f"{check.check} went from {figure(check.old)} to {figure(check.new)}{rows}"


def evidence(check: CheckRecord) -> str:
    return f"the loss is {with_interval(check)}, and the margin is {margin_of(check)}"


def ways_to_settle(check: CheckRecord) -> list[str]:
    """Of a check that cannot be told."""
    ways = []
    if check.rows_needed:
        ways.append(f"about {check.rows_needed:,} test rows")
    if check.seeds > 1:
        ways.append(f"more than {check.seeds} seeds")
    if check.high is not None and 0 < check.high < math.inf:
        ways.append(f"a margin of {_rounded_up(check.high):g}")
    return ways if check.verdict == CANNOT_TELL else []


def remedy(check: CheckRecord) -> str:
    ways = ways_to_settle(check)
    return f"it would be settled by {', or by '.join(ways)}" if ways else ""


def _rounded_up(value: float) -> float:
    """To two digits."""
    unit = 10.0 ** (math.floor(math.log10(value)) - 1)
    return float(f"{math.ceil(value / unit) * unit:.2g}")


def missing_answers(check: CheckRecord) -> str:
    if not check.missing:
        return ""
    return f"no answer for {counted(check.missing, 'row')} that had one before, which counts as a wrong one"


def details(check: CheckRecord) -> list[str]:
    """The lines under its headline."""
    return [line for line in (evidence(check), remedy(check), missing_answers(check)) if line]


def in_one_line(check: CheckRecord) -> str:
    return "; ".join(filter(None, [f"{check.verdict}: {headline(check)}", remedy(check)]))


def too_few_rows(records: Iterable[Record]) -> list[str]:
    """For each model and table, the checks that a retrained model cannot be expected to pass, and the small groups."""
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
        lines.append(f"{subject}: {lead}: {listed(parts)}")
    return lines
