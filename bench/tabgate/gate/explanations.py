"""The lines in which the gate explains a failure."""

import difflib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from tabgate.compare import rendering
from tabgate.compare.estimation import Loss
from tabgate.compare.pairing import provenance_of
from tabgate.compare.soundness import has_new_training_rows
from tabgate.gate.snapshot import Golden
from tabgate.running.outcomes import PASSED
from tabgate.running.record import CheckRecord
from tabgate.running.result import Result
from tabgate.stats.auc import standings
from tabgate.stats.losses import probabilities
from tabgate.stats.metrics import ROC_AUC
from tabgate.stats.sample import Floats, Sample

MOST_CHANGES, MOST_ROWS, MOST_OTHERS = 3, 3, 5
MOST_DIFF_LINES = 20
NO_CHANGE = "nothing on record changed: not the data, the prompts, the weights, the engine or the provider"
ASK_AGAIN = ("Run it without --bench-resume, so that the model is asked again.",)
# What is likeliest to be the cause comes first.
CAUSES = (
    *("reading", "data", "test_rows", "target", "weights", "adapter", "finetune", "encoding", "parameters", "code"),
    *("prompts", "examples", "provider", "engine", "dtype"),
)
# A change in these shows in another key too.
REPEATED = ("test_data", "sha256", "example_data", "wording", "served")
TITLES = {"reading": "the reading of the table", "method_code": "the method's code", "code": "the model's code"}


@dataclass(frozen=True)
class Commands:
    """`update(spec)` is the command that records a case, with this model or with another under its name."""

    update: Callable[[str], str] = lambda spec: "pytest --bench-update"

    def to_record(self) -> list[str]:
        return ["To record its golden:", f"  {self.update('')}"]

    def to_accept(self, lead: str = "If this is intended, accept it:") -> list[str]:
        return [lead, f"  {self.update('')} --bench-accept-loss"]

    def to_record_the_old_model(self, golden: Golden) -> list[str]:
        return [
            "First record the old model, as it was, on these rows. Then run this one again:",
            f"  {self.update(golden.provenance['target'])}",
            *self.to_accept("Or accept this model without a comparison:"),
        ]


def failure(headline: str, lines: Sequence[str], advice: Sequence[str]) -> str:
    return "\n".join([headline, *(f"  {line}" for line in lines), *advice])


def of_checks(failing: Sequence[CheckRecord], lines: Sequence[str], commands: Commands) -> str:
    """The first check explains itself, with these further lines, and the others get a line each."""
    first, *others = failing
    also = [f"also {rendering.in_one_line(check)}" for check in others[:MOST_OTHERS]]
    if others[MOST_OTHERS:]:
        also.append(f"and {len(others) - MOST_OTHERS:,} more checks")
    headline = f"{first.verdict}: {rendering.headline(first)}"
    return failure(headline, [*rendering.details(first), *lines], [*also, *commands.to_accept()])


def loss_that_passes(check: CheckRecord) -> str:
    """Empty unless a loss is shown, or answers went missing."""
    if check.verdict != PASSED or not (check.missing or (check.low or 0) > 0):
        return ""
    return "; ".join([rendering.headline(check), *rendering.details(check)])


def changes(golden: Golden, result: Result) -> list[str]:
    old, new = golden.provenance, provenance_of(result)
    keys = [*CAUSES, *sorted({*old, *new} - set(CAUSES))]
    retrained = has_new_training_rows(old, new)
    unsaid = (*REPEATED, "test_rows") if retrained else REPEATED
    if result.stopped_early:  # Its prompts are only some of the golden's.
        new["prompts"] = old.get("prompts", "") if old.get("wording") == new.get("wording") else new.get("prompts", "")
        new = {key: value for key, value in new.items() if value}
    changed = [key for key in keys if key not in unsaid and old.get(key) != new.get(key)]
    titles = TITLES | ({"data": "training data"} if retrained else {})
    reworded = [key for key in changed if key.split()[0] == "template"]
    diffs = [line for key in reworded for line in _diff(old.get(key, ""), new.get(key, ""))]
    if reworded:
        changed = [key for key in changed if key not in (*reworded, "prompts")]
        diffs.insert(0, "the prompt changed:")
    lines = []
    for key in changed[:MOST_CHANGES]:
        lines.append(f"{titles.get(key, key)} changed: {old.get(key, 'not used')} -> {new.get(key, 'not used')}")
    rest = changed[MOST_CHANGES:]
    if rest:
        lines[-1] += f"; so did {', '.join(rest)}"
    return [*diffs, *lines] or [NO_CHANGE]


def _diff(before: str, after: str) -> list[str]:
    """The lines of a template that went and came, with one on each side."""
    _, _, *lines = difflib.unified_diff(before.split("\n"), after.split("\n"), lineterm="", n=1)
    lines = [f"  {line[0]} {line[1:]}" for line in lines if not line.startswith("@@")]
    if len(lines) > MOST_DIFF_LINES:
        lines[MOST_DIFF_LINES:] = [f"  and {len(lines) - MOST_DIFF_LINES:,} more lines"]
    return lines


def moved_rows(loss: Loss) -> list[str]:
    """Those that add most to the loss, by their place in the table."""
    if not np.isfinite(loss.size):
        return []
    new = loss.new
    what, read = _reading(loss)
    before = read(loss.old)
    after = read(new)
    moved = np.flatnonzero(before != after)
    worst = moved[np.argsort(-loss.influence[moved], kind="stable")]
    worst = worst[np.sort(np.unique(new.rows[worst], return_index=True)[1])][:MOST_ROWS]
    truth = "target" if new.scores is None else "class"
    rows = [f"row {new.rows[at]} ({truth} {new.labels[at]:g}) {before[at]:.4g} -> {after[at]:.4g}" for at in worst]
    return [f"rows that moved most, with {what}:", f"  {'; '.join(rows)}"] if rows else []


def _reading(loss: Loss) -> tuple[str, Callable[[Sample], Floats]]:
    """What the metric sees of a row."""
    if loss.check.metric is ROC_AUC:
        return "the share of their pairs that are ranked right", lambda sample: standings(sample).round(2)
    if loss.check.metric.needs == "probabilities":
        places = np.arange(len(loss.new)), loss.new.labels
        return "the probability of their class", lambda sample: probabilities(sample)[places].round(3)
    return "their predictions", lambda sample: sample.predictions
