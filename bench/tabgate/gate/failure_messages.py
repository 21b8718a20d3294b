"""Writes the messages with which the gate explains a failure: what changed, which rows moved, and what to run next."""

import difflib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from tabgate.compare import rendering
from tabgate.compare.estimation import Loss
from tabgate.compare.pairing import provenance_of
from tabgate.compare.soundness import has_new_training_rows
from tabgate.gate.goldens.golden import Golden
from tabgate.results.record import CheckRecord
from tabgate.results.result import Result
from tabgate.results.statuses import PASSED
from tabgate.stats.losses import probabilities
from tabgate.stats.metrics import ROC_AUC
from tabgate.stats.roc_auc import mean_placements
from tabgate.stats.sample import Floats, Sample

MAX_CHANGES, MAX_ROWS, MAX_OTHER_CHECKS = 3, 3, 5
MAX_DIFF_LINES = 20
NO_CHANGE = "the data, the prompts, the weights, the engine and the provider are all unchanged"
ASK_AGAIN = ("Run it without --bench-resume, so that the model is asked again.",)
# What is likeliest to be the cause comes first.
CAUSES = (
    *(
        "reading",
        "data",
        "test_rows",
        "target",
        "weights",
        "adapter",
        "finetune",
        "encoding",
        "parameters",
        "code",
        "file",
        "threshold",
    ),
    *("prompts", "examples", "provider", "engine", "dtype"),
)
# A change in these shows in another key too.
REPEATED = ("test_data", "sha256", "example_data", "wording", "served")
TITLES = {
    "reading": "the reading of the table",
    "method_code": "the method's code",
    "code": "the model's code",
    "file": "the file of predictions",
}


@dataclass(frozen=True)
class UpdateCommands:
    """Builds the commands that messages advise. `update(spec)` records this case, with `spec` as its model if given."""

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


def format_failure(headline: str, lines: Sequence[str], advice: Sequence[str]) -> str:
    return "\n".join([headline, *(f"  {line}" for line in lines), *advice])


def explain_failed_checks(failing: Sequence[CheckRecord], lines: Sequence[str], commands: UpdateCommands) -> str:
    """Explain the first failing check in full, with the further `lines`, and give each other check one line."""
    first, *others = failing
    also = [f"also {rendering.in_one_line(check)}" for check in others[:MAX_OTHER_CHECKS]]
    if others[MAX_OTHER_CHECKS:]:
        also.append(f"and {len(others) - MAX_OTHER_CHECKS:,} more checks")
    headline = f"{first.verdict}: {rendering.headline(first)}"
    return format_failure(headline, [*rendering.details(first), *lines], [*also, *commands.to_accept()])


def passing_loss_note(check: CheckRecord) -> str:
    """Return a note on a check that passed despite a significant loss or missing answers."""
    if check.verdict != PASSED or not (check.missing or (check.low or 0) > 0):
        return ""
    return "; ".join([rendering.headline(check), *rendering.details(check)])


def provenance_changes(golden: Golden, result: Result) -> list[str]:
    old, new = golden.provenance, provenance_of(result)
    keys = [*CAUSES, *sorted({*old, *new} - set(CAUSES))]
    retrained = has_new_training_rows(old, new)
    unsaid: tuple[str, ...] = (*REPEATED, "test_rows") if retrained else REPEATED
    if "classes" in old:  # Its rows go by id, and another line says how they changed.
        unsaid = (*unsaid, "test_rows", "data")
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
    for key in changed[:MAX_CHANGES]:
        lines.append(f"{titles.get(key, key)} changed: {old.get(key, 'not used')} -> {new.get(key, 'not used')}")
    rest = changed[MAX_CHANGES:]
    if rest:
        lines[-1] += f"; so did {', '.join(rest)}"
    return [*diffs, *lines] or ([NO_CHANGE] if old.get("data") == new.get("data") else [])


def _diff(before: str, after: str) -> list[str]:
    """Return a unified diff of two templates, with one line of context."""
    _, _, *lines = difflib.unified_diff(before.split("\n"), after.split("\n"), lineterm="", n=1)
    lines = [f"  {line[0]} {line[1:]}" for line in lines if not line.startswith("@@")]
    if len(lines) > MAX_DIFF_LINES:
        lines[MAX_DIFF_LINES:] = [f"  and {len(lines) - MAX_DIFF_LINES:,} more lines"]
    return lines


def moved_rows(loss: Loss) -> list[str]:
    """Return lines that name the rows which add most to the loss."""
    if not np.isfinite(loss.size):
        return []
    new = loss.new
    what, read = _row_value(loss)
    before = read(loss.old)
    after = read(new)
    moved = np.flatnonzero(before != after)
    worst = moved[np.argsort(-loss.influence[moved], kind="stable")]
    worst = worst[np.sort(np.unique(new.rows[worst], return_index=True)[1])][:MAX_ROWS]
    truth = "target" if new.scores is None else "class"
    rows = [f"row {new.rows[at]} ({truth} {new.labels[at]:g}) {before[at]:.4g} -> {after[at]:.4g}" for at in worst]
    return [f"rows that moved most, with {what}:", f"  {'; '.join(rows)}"] if rows else []


def _row_value(loss: Loss) -> tuple[str, Callable[[Sample], Floats]]:
    """Return a description of what the metric sees of each row, and a function that computes it."""
    if loss.check.metric is ROC_AUC:
        return "the share of their pairs that are ranked right", lambda sample: mean_placements(sample).round(2)
    need = loss.check.metric.needs
    if need == "probabilities" or (need == "scores" and loss.old.probabilistic and loss.new.probabilistic):
        places = np.arange(len(loss.new)), loss.new.labels
        return "the probability of their class", lambda sample: probabilities(sample)[places].round(3)
    return "their predictions", lambda sample: sample.predictions
