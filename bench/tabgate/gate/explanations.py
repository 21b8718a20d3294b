"""The lines in which the gate explains a loss."""

import difflib
from collections.abc import Callable

import numpy as np

from tabgate.gate.checks import Check
from tabgate.gate.comparison import Comparison
from tabgate.gate.snapshot import Golden
from tabgate.stats.auc import standings
from tabgate.stats.differences import DropOverSeeds
from tabgate.stats.losses import probabilities
from tabgate.stats.metrics import ROC_AUC
from tabgate.stats.paired import Drop
from tabgate.stats.sample import Floats, Sample, count_rows

MOST_CHANGES, MOST_ROWS = 3, 3
MOST_DIFF_LINES = 20
NO_CHANGE = "  nothing on record changed: not the data, the prompts, the weights, the engine or the provider"
# What is likeliest to be the cause comes first.
CAUSES = (
    *("reading", "data", "test_rows", "target", "weights", "adapter", "finetune", "encoding", "parameters"),
    *("prompts", "examples", "provider", "engine", "dtype"),
)
# A change in these shows in another key too.
REPEATED = ("test_data", "sha256")


def figure(value: float) -> str:
    return f"{value:z.4f}" if 0.001 <= abs(value) < 1e6 or not value else f"{value:.3g}"


def headline(verdict: str, check: Check, comparison: Comparison) -> str:
    change = f"from {figure(comparison.before)} to {figure(comparison.after)}"
    return f"{verdict}: {check.name} went {change} on {comparison.new.n_rows:,} rows"


def missing_answers(comparison: Comparison) -> str:
    lost, gained = (count_rows(comparison.new.rows[which]) for which in (comparison.lost, comparison.gained))
    if not lost:
        return ""
    line = f"no answer for {lost:,} of the rows that the golden answered, which counts as a wrong one"
    return f"{line}; likewise for the golden in {gained:,}" if gained else line


def with_interval(drop: Drop) -> str:
    low, high = drop.interval
    return f"{figure(drop.size)} (95% interval {figure(low)} to {figure(high)})"


def size(comparison: Comparison) -> str:
    return f"  worse by {with_interval(comparison.drop)}"


def significance(comparison: Comparison, level: float, family: int) -> str:
    among = f" for each of this model's {family:,} checks" if family > 1 else ""
    side = "under" if comparison.p_value < level else "not under"
    return f"p = {comparison.p_value:.2g} is {side} the level of {level:.2g}{among}"


def reach(drop: Drop, level: float) -> str:
    evidence = "these rows and seeds" if isinstance(drop, DropOverSeeds) else "these rows"
    if not drop.standard_error or drop.p_value < level:
        return f"{evidence} are too few to show any drop"
    return f"the smallest drop that {evidence} would show 4 times in 5 is {figure(drop.detectable(level))}"


def changes(old: Golden, new: Golden) -> list[str]:
    keys = [*CAUSES, *sorted({*old.provenance, *new.provenance} - set(CAUSES))]
    retrained = old.retrained(new)
    unsaid = (*REPEATED, "test_rows") if retrained else REPEATED
    changed = [key for key in keys if key not in unsaid and old.provenance.get(key) != new.provenance.get(key)]
    titles = {"data": "training data"} if retrained else {}
    titles["reading"] = "the reading of the table"
    titles["method_code"] = "the method's code"
    reworded = [key for key in changed if key.split()[0] == "template"]
    diffs = [line for key in reworded for line in _diff(old.provenance.get(key, ""), new.provenance.get(key, ""))]
    if reworded:
        changed = [key for key in changed if key not in (*reworded, "prompts")]
        diffs.insert(0, "  the prompt changed:")
    lines = []
    for key in changed[:MOST_CHANGES]:
        before, after = old.provenance.get(key, "not used"), new.provenance.get(key, "not used")
        lines.append(f"  {titles.get(key, key)} changed: {before} -> {after}")
    rest = changed[MOST_CHANGES:]
    if rest:
        lines[-1] += f"; so did {', '.join(rest)}"
    return [*diffs, *lines] or [NO_CHANGE]


def _diff(before: str, after: str) -> list[str]:
    """The lines of a template that went and came, with one on each side."""
    _, _, *lines = difflib.unified_diff(before.split("\n"), after.split("\n"), lineterm="", n=1)
    lines = [f"    {line[0]} {line[1:]}" for line in lines if not line.startswith("@@")]
    if len(lines) > MOST_DIFF_LINES:
        lines[MOST_DIFF_LINES:] = [f"    and {len(lines) - MOST_DIFF_LINES:,} more lines"]
    return lines


def moved_rows(check: Check, comparison: Comparison) -> list[str]:
    """Those that add most to the drop, by their place in the table."""
    new = comparison.new
    what, read = _reading(check, comparison)
    before = read(comparison.old)
    after = read(new)
    moved = np.flatnonzero(before != after)
    worst = moved[np.argsort(-comparison.influence[moved], kind="stable")]
    worst = worst[np.sort(np.unique(new.rows[worst], return_index=True)[1])][:MOST_ROWS]
    truth = "target" if new.scores is None else "class"
    rows = [f"row {new.rows[at]} ({truth} {new.labels[at]:g}) {before[at]:.4g} -> {after[at]:.4g}" for at in worst]
    return [f"  rows that moved most, with {what}:", f"    {'; '.join(rows)}"] if rows else []


def _reading(check: Check, comparison: Comparison) -> tuple[str, Callable[[Sample], Floats]]:
    """What the metric sees of a row."""
    if check.metric is ROC_AUC:
        return "the share of their pairs that are ranked right", lambda sample: standings(sample).round(2)
    if check.metric.needs == "probabilities":
        places = np.arange(len(comparison.new)), comparison.new.labels
        return "the probability of their class", lambda sample: probabilities(sample)[places].round(3)
    return "their predictions", lambda sample: sample.predictions


def accept(command: str, lead: str = "If this is intended, accept it") -> str:
    return f"{lead}:\n  {command}" if command else ""
