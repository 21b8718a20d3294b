"""Results for a report that leaves the team. Any text that may quote a table goes, and only known-safe fields stay.

The names of tables, columns and models stay. So do scores, counts and digests.
"""

from dataclasses import replace

from tabgate.gate.explanations import figure
from tabgate.running.record import CACHED, Caveat, CheckRecord, Gap, Record

LEFT_OUT = "its text is left out, since it may quote a table"
PROVENANCE = frozenset(
    "data test_rows test_data examples prompts split tabgate weights adapter finetune trained_weights engine dtype "  # noqa: SIM905
    "device scores transformers torch vllm scikit-learn".split()
)


def record_without_values(record: Record) -> Record:
    return replace(
        record,
        provenance={name: text for name, text in record.provenance.items() if name in PROVENANCE},
        caveats=tuple(dict.fromkeys(_caveat(each, record) for each in record.caveats if not each.is_note)),
        checks=tuple(map(_check, record.checks)),
        notes=(f"a loss that does not fail the gate; {LEFT_OUT}",) if record.notes else (),
    )


def gap_without_values(gap: Gap) -> Gap:
    return replace(gap, reason=f"a reason was given; {LEFT_OUT}")


def _caveat(caveat: Caveat, record: Record) -> Caveat:
    if caveat.kind == CACHED:
        return caveat
    if caveat.kind == "label mass" and record.label_mass is not None:
        return caveat._replace(text=f"the labels get only {record.label_mass:.1%} of the probability")
    return Caveat(caveat.subject, "left out", f"there is a warning; {LEFT_OUT}")


def _check(check: CheckRecord) -> CheckRecord:
    """The name of a subgroup is a value of its column."""
    metric, where, _ = check.check.partition(" where ")
    name = f"{metric} in a subgroup" if where else metric
    explanation = f"{check.verdict}: {LEFT_OUT}"
    if check.old is not None and check.new is not None:
        explanation = f"{check.verdict}: {name} went from {figure(check.old)} to {figure(check.new)}"
    return replace(check, check=name, explanation=explanation if check.explanation else "")
