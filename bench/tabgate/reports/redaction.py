"""Redacts results for `--no-values`: any text that might quote a table is removed, and only safe fields stay.

The names of tables, columns and models stay. So do scores, counts and digests.
"""

from dataclasses import replace

from tabgate.models.predictions import describe_low_label_mass
from tabgate.results.record import CACHED_REPLIES, OTHER_ROWS, STOPPED_EARLY, Caveat, CheckRecord, MissingResult, Record

LEFT_OUT = "its text is left out, since it may quote a table"
PROVENANCE = frozenset(
    "data test_rows test_data examples prompts split tabgate weights adapter finetune trained_weights engine dtype "  # noqa: SIM905
    "device scores default_prompt threshold reasoning transformers torch vllm scikit-learn".split()
)


def record_without_values(record: Record) -> Record:
    return replace(
        record,
        provenance={name: text for name, text in record.provenance.items() if name in PROVENANCE},
        caveats=tuple(dict.fromkeys(_caveat(each, record) for each in record.caveats if not each.is_note)),
        checks=tuple(map(check_without_values, record.checks)),
        explanation=f"{record.status}: {LEFT_OUT}" if record.explanation else "",
        notes=(f"a loss that does not fail the gate; {LEFT_OUT}",) if record.notes else (),
    )


def gap_without_values(gap: MissingResult) -> MissingResult:
    return replace(gap, reason=f"a reason was given; {LEFT_OUT}")


def _caveat(caveat: Caveat, record: Record) -> Caveat:
    if caveat.kind in (CACHED_REPLIES, STOPPED_EARLY) or caveat.kind.startswith(OTHER_ROWS):
        return caveat
    if caveat.kind == "label mass" and record.label_mass is not None:
        return caveat._replace(text=describe_low_label_mass(record.label_mass))
    return Caveat(caveat.subject, "left out", f"there is a warning; {LEFT_OUT}")


def check_without_values(check: CheckRecord) -> CheckRecord:
    """Hide a subgroup's name, since it is a value from the table."""
    metric, where, _ = check.check.partition(" where ")
    return replace(check, check=f"{metric} where a column has one value") if where else check
