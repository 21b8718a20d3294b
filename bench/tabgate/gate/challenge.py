"""Judges a challenger against a champion on the same rows, with no golden.

`tabgate compare CHAMPION CHALLENGER` with `--labels FILE` or `--dataset NAME` runs both models, and makes the gate's
checks with the champion in place of a golden. Each is a file of predictions, or any spec. The project's settings hold,
if there is a project.

- `ship`, with exit code 0: Every check passed, and the challenger is within every limit.
- `do not ship`, with 1: A check is `worse`, or a limit is broken.
- `cannot tell`, with 1: Neither. The output says what would settle it.

It writes three files in `reports/`, and removes the earlier ones as it starts. `compare.md` fits a comment on a pull
request, and is appended to `GITHUB_STEP_SUMMARY`. `compare.html` adds the curves and the rows whose decision flipped,
all of which are in `compare-flips.csv`. With `--no-values`, no row and no segment is written or printed.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from tabgate.compare.checks import SUBGROUPS, Check, configured_metrics, make_checks
from tabgate.compare.decision import ErrorRates, judge_losses
from tabgate.compare.estimation import estimate_loss
from tabgate.compare.flips import flip_checks
from tabgate.compare.pairing import Pair, provenance_of
from tabgate.compare.same_model import is_same_model
from tabgate.compare.segments import Segment, find_segments
from tabgate.compare.soundness import answer_fault, cached_reply_fault
from tabgate.core.settings import GateSettings
from tabgate.errors import UsageError
from tabgate.gate.limits import broken_limits
from tabgate.results.record import CheckRecord, verdict_of
from tabgate.results.result import GROUP, ROW_ID, Result
from tabgate.results.statuses import CANNOT_TELL, PASSED, WORSE
from tabgate.stats.metric import NEEDS_OF_A_MODEL
from tabgate.stats.metrics import metric_for

SHIP, DO_NOT_SHIP = "ship", "do not ship"


@dataclass(frozen=True, eq=False)
class Challenge:
    """The outcome. `faults` are reasons why the challenger cannot be shown to be no worse, whatever the checks say."""

    champion: Result
    challenger: Result
    checks: Sequence[CheckRecord]
    faults: Sequence[str]
    broken_limits: Sequence[str]
    segments: Sequence[Segment]

    @property
    def answer(self) -> str:
        verdict = verdict_of(self.checks)
        if self.broken_limits or verdict == WORSE:
            return DO_NOT_SHIP
        return SHIP if verdict == PASSED and not self.faults else CANNOT_TELL


def judge_challenger(champion: Result, challenger: Result, limits: GateSettings, metrics: Sequence[str]) -> Challenge:
    """Make the checks of these `metrics` or, with none, those of the gate's settings."""
    sides = {"the champion": champion, "the challenger": challenger}
    checks, faults = _possible_checks(sides, limits, metrics)
    unsound = {name: answer_fault(own, checks, limits) or cached_reply_fault(own) for name, own in sides.items()}
    faults += [f"{name}: {'; '.join([fault.reason, *fault.details])}" for name, fault in unsound.items() if fault]
    if unsound["the champion"]:  # Nothing can be measured against it.
        return Challenge(champion, challenger, [], faults, [], [])

    pair = Pair(challenger, champion.predictions.arrays(), provenance_of(champion), "the champion")
    same_model = is_same_model(pair)
    levels = ErrorRates.of(limits.alpha, len(checks) + (limits.max_flip_rate is not None))
    outcomes = [judge_losses([estimate_loss(pair, check, same_model)], levels) for check in checks]
    outcomes += flip_checks(pair, limits, levels)

    assert challenger.features is not None
    extras = challenger.predictions.extras
    keys = extras.get(GROUP, extras.get(ROW_ID, challenger.rows))
    segments = find_segments(pair.old, pair.new, challenger.features.iloc[challenger.rows], keys, limits.alpha)
    return Challenge(champion, challenger, outcomes, faults, broken_limits(challenger, limits), segments)


def _possible_checks(
    sides: dict[str, Result], limits: GateSettings, named: Sequence[str]
) -> tuple[list[Check], list[str]]:
    """Return the checks that both models have the answers for, and why any other cannot be made."""
    champion, challenger = sides.values()
    names, faults = [], []
    is_asked_for = bool(named or limits.checks)
    for name in named or configured_metrics(challenger, limits):
        metric = metric_for(name, challenger.task)
        needs = {side: metric.unmet_need(own.sample) for side, own in sides.items()} if metric else {}
        lacking = [side for side, need in needs.items() if need]
        if not metric or any(needs[side] not in NEEDS_OF_A_MODEL for side in lacking):
            if is_asked_for:
                raise UsageError(f"there is no {name}, since {challenger.reason_for_lacking(name)}")
        elif not lacking:
            names.append(name)
        elif is_asked_for or lacking == ["the challenger"]:
            faults.append(f"{lacking[-1]} has no {name}, since {sides[lacking[-1]].reason_for_lacking(name)}")
    if not names and not faults:
        names = [champion.main_metric]

    if not is_asked_for:
        return [check for check in make_checks(challenger, limits) if check.metric.suits(champion.sample)], faults
    checks = [check for name in names for check in make_checks(challenger, limits, name)]
    wants_subgroups = named or SUBGROUPS in map(str.casefold, limits.checks)
    if names and wants_subgroups and challenger.findings.get(SUBGROUPS):
        checks += make_checks(challenger, limits.model_copy(update={"checks": tuple(names)}), SUBGROUPS)
    return checks, faults
