"""What is said of a champion and a challenger: the answer, the checks, the flipped decisions and the segments."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tabgate.compare import rendering
from tabgate.compare.flips import flipped
from tabgate.compare.segments import row_loss_of
from tabgate.core.formatting import join_words, pluralize
from tabgate.core.settings import FLIP_RATE
from tabgate.data.table import Table
from tabgate.gate.challenge import DO_NOT_SHIP, SHIP, Challenge
from tabgate.reports.chapters.challenge_curves import curve_sections
from tabgate.reports.redaction import check_without_values
from tabgate.reports.section import Line, Section
from tabgate.results.mistakes import cells_as_text
from tabgate.results.record import CheckRecord
from tabgate.results.statuses import WORSE
from tabgate.stats import losses
from tabgate.stats.sample import Sample

MOST_FLIPS_SHOWN, MOST_FEATURES_SHOWN, LONGEST_CELL = 100, 12, 60
# The kinds of caveat that quote nothing from a table.
WITHOUT_VALUES = ("gate groups", "gate threshold", "note threshold", "note labels")
ABOUT_CHECKS = (
    "The loss is how much worse the challenger is, so a gain is negative. A check passes if the upper end of the "
    "loss's interval is within the margin."
)


@dataclass(frozen=True, eq=False)
class ChallengeReport:
    """Without `with_values`, it shows no row and no segment."""

    challenge: Challenge
    table: Table
    with_values: bool = True

    @cached_property
    def _samples(self) -> tuple[Sample, Sample]:
        return self.challenge.champion.sample, self.challenge.challenger.sample

    @cached_property
    def _checks(self) -> list[CheckRecord]:
        checks = self.challenge.checks
        return list(checks if self.with_values else map(check_without_values, checks))

    @property
    def headline(self) -> str:
        return f"{self.challenge.answer.capitalize()}: {self._reason}."

    @property
    def _reason(self) -> str:
        challenge = self.challenge
        failing = [check for check in self._checks if check.fails]
        worse = [check for check in failing if check.verdict == WORSE]
        if challenge.answer == SHIP:
            names = join_words(dict.fromkeys(check.check.partition(" where ")[0] for check in self._checks))
            return f"the challenger is shown to be no worse than the champion, within the margin of {names}"
        if challenge.answer == DO_NOT_SHIP:
            return f"the challenger is worse; {rendering.headline(worse[0])}" if worse else challenge.broken_limits[0]
        if challenge.faults:
            return challenge.faults[0]
        return "; ".join(filter(None, [rendering.headline(failing[0]), rendering.remedy(failing[0])]))

    @property
    def scope(self) -> list[str]:
        champion, challenger = self.challenge.champion, self.challenge.challenger
        rows = f"{pluralize(challenger.n_test, 'test row')} of {self.table.dataset.name}"
        if challenger.task == "binary":
            rows += f", {np.count_nonzero(challenger.labels):,} of them positive"
        units = self._samples[1].units
        if units.grouped:
            rows += f", in {units.count:,} groups"
        if self.table.dataset.weight:
            rows += f", weighted by {self.table.dataset.weight}"
        return [
            f"Champion: {champion.case.model.resolved}",
            f"Challenger: {challenger.case.model.resolved}",
            f"On {rows}.",
        ]

    @property
    def notes(self) -> list[str]:
        challenge = self.challenge
        lines = [line for line in (*challenge.faults, *challenge.broken_limits) if line != self._reason]
        lines += [
            f"the challenger has {rendering.missing_answers(check)}" for check in self._checks[:1] if check.missing
        ]
        too_small = [check.check for check in self._checks if not check.required]
        if too_small:
            lines.append(f"too few rows to judge: {join_words(dict.fromkeys(too_small))}")
        for result in (challenge.champion, challenge.challenger):
            if result.sample.score_kind == "labels":
                lines.append(f"{result.case.model.name}: it gives only labels, so it has only the metrics of decisions")
            shown = [each for each in result.caveats if self.with_values or each.kind in WITHOUT_VALUES]
            lines += [f"{caveat.subject}: {caveat.text}" for caveat in shown]
        return list(dict.fromkeys(lines))

    @property
    def checks(self) -> Section:
        shown = [check for check in self._checks if check.fails or " where " not in check.check]
        about = ABOUT_CHECKS
        if len(shown) < len(self.challenge.checks):
            about += (
                f" Another {pluralize(len(self.challenge.checks) - len(shown), 'check')} in subgroups did not fail."
            )
        return Section("checks", "Checks", about, list(map(_check_line, shown)))

    @property
    def sections(self) -> list[Section]:
        """Those of the page, after the checks."""
        return [*curve_sections(*self._samples), *filter(None, [self.segments, self.flips])]

    @cached_property
    def segments(self) -> Section | None:
        if not (self.with_values and self.challenge.checks):
            return None
        title, found = "Where the challenger loses most", self.challenge.segments
        if self.table.features.columns.empty:
            return Section(
                "segments", title, conclusion="No segment was searched for, since the table has no features."
            )
        measure, _ = row_loss_of(*self._samples)
        lines = [
            {
                "segment": str(segment),
                "share of rows": f"{segment.share:.1%}",
                "rows to confirm it": f"{segment.rows:,}",
                f"{measure} of the champion": rendering.format_number(segment.old),
                "of the challenger": rendering.format_number(segment.new),
                "loss [95%]": "{} [{}, {}]".format(
                    *map(rendering.format_number, (segment.loss.size, *segment.loss.interval))
                ),
            }
            for segment in found
        ]
        conclusion = "No segment was found in which the challenger loses more than elsewhere."
        if found:
            conclusion = f"The challenger loses most where {'; and where '.join(map(str, found))}."
        about = "Segments are searched for on half of the rows. They are confirmed, and measured, on the other half."
        return Section("segments", title, about, lines, conclusion=conclusion)

    @cached_property
    def _flipped_entries(self) -> NDArray[np.intp]:
        """Those that the challenger gets wrong come first, and among them those that it loses most on."""
        entries = np.flatnonzero(flipped(*self._samples))
        old, new = (sample.take(entries) for sample in self._samples)
        answered = old.valid & new.valid
        _, row_loss = row_loss_of(old, new)
        harm = np.full(len(entries), np.inf)
        harm[answered] = (row_loss(new.take(answered)) - row_loss(old.take(answered))) * new.entry_weights[answered]
        return entries[np.lexsort((-harm, losses.is_correct(new)))]

    @cached_property
    def flips(self) -> Section | None:
        if self.challenge.challenger.task == "regression":
            return None
        entries = self._flipped_entries
        was_right, is_right = (int(losses.is_correct(sample.take(entries)).sum()) for sample in self._samples)
        conclusion = "No decision flipped."
        if len(entries):
            share = f"{len(entries) / len(self._samples[0]):.2%}"
            conclusion = (
                f"{pluralize(len(entries), 'decision')} flipped ({share}): "
                f"{is_right:,} to right, and {was_right:,} from right to wrong."
            )
        about = "A decision is the model's own, or else its likeliest class, unless a threshold is set."
        lines: list[Line] = []
        if self.with_values:
            shown = entries[:MOST_FLIPS_SHOWN]
            features = self.table.features.iloc[self._samples[1].rows[shown], :MOST_FEATURES_SHOWN]
            decisions = cells_as_text(self.flipped_rows(shown).round(4))
            for own, cells in zip(decisions, cells_as_text(features), strict=True):
                lines.append(own | {name: cell[:LONGEST_CELL] for name, cell in cells.items() if name not in own})
        if len(lines) < len(entries) and lines:
            about += f" These are the {len(lines)} that the challenger loses most on, and compare-flips.csv has all."
        return Section("flips", "Flipped decisions", about, lines, conclusion=conclusion)

    def flipped_rows(self, entries: NDArray[np.intp] | None = None) -> pd.DataFrame:
        """Return each flipped row's id, label, and both models' decisions, with their probabilities."""
        entries = self._flipped_entries if entries is None else entries
        old, new = (sample.take(entries) for sample in self._samples)
        ids = self.table.ids
        columns: dict[str, Any] = {"id": ids.texts.array.take(new.rows)} if ids else {"data row": new.rows + 1}
        columns["label"] = self._class_names(new.labels)
        for name, sample in (("champion", old), ("challenger", new)):
            columns[name] = self._class_names(sample.predictions)
            if sample.probabilistic and sample.binary:
                columns[f"{name}'s score"] = losses.probabilities(sample)[:, 1]
        return pd.DataFrame(columns)

    def _class_names(self, labels: NDArray[Any]) -> Sequence[str]:
        names = np.array([*(values[0] for values in self.table.spellings), "no answer"], dtype=object)
        return list(names[np.nan_to_num(labels, nan=-1).astype(int)])


def _check_line(check: CheckRecord) -> Line:
    is_a_limit = check.check == FLIP_RATE
    has_loss = check.drop is not None and not math.isnan(check.drop)
    return {
        "metric": check.check,
        "champion": "" if is_a_limit else rendering.format_number(check.old),
        "challenger": rendering.format_number(check.new),
        f"loss [{100 * check.confidence:.4g}%]": rendering.format_loss_for_table(check) if has_loss else "no value",
        "margin": rendering.format_margin(check),
        "verdict": check.verdict,
        "needs": " or ".join(rendering.ways_to_settle(check)),
    }
