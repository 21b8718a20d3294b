"""A table in which each cell is tested against a reference, such as the default method or a baseline."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from tabgate.core.formatting import pluralize
from tabgate.core.registry import unknown_name_error
from tabgate.errors import UsageError
from tabgate.reports.aggregate.means import SIGNIFICANCE_LEVEL, Mean, compare_on_shared_cases
from tabgate.reports.aggregate.pivots import DIFFERENCE, CellKey, Pivot, describe_test
from tabgate.reports.section import Cell, score_format
from tabgate.reports.style import current_style, display_name
from tabgate.results.case_definition import axis_named
from tabgate.stats.differences import Difference, holm_correction


@dataclass(frozen=True)
class TestedPivot(Pivot):
    """A pivot table with each cell's difference from a reference. `adjusted` has the Holm-adjusted p-values."""

    reference: str = ""
    differences: Mapping[CellKey, Difference] = field(default_factory=dict)
    adjusted: Mapping[CellKey, float] = field(default_factory=dict)

    @property
    def conclusion(self) -> str:
        if not self.adjusted:
            return super().conclusion
        sign = next(iter(self.means.values())).traits.sign
        sizes = [
            self.differences[place].size for place, p_value in self.adjusted.items() if p_value < SIGNIFICANCE_LEVEL
        ]
        better = sum(sign * size > 0 for size in sizes)
        scope = f"Of {pluralize(len(self.adjusted), 'comparison')} with {display_name(self.reference)}"
        if not sizes:
            return f"{scope}, none shows a difference beyond noise."
        return f"{scope}, {better:,} came out better and {len(sizes) - better:,} worse, beyond noise."

    def _marked(self, cell: Cell, key: tuple[Any, ...], model: str) -> Cell:
        if (key, model) not in self.differences or self.for_a_paper:
            return cell
        return Cell(f"{cell} ({self._difference(key, model)})", cell.records)

    def _further_cells(self, mean: Mean | None, key: tuple[Any, ...], model: str, flipped: bool) -> dict[str, Cell]:
        cells = super()._further_cells(mean, key, model, flipped)
        if self.for_a_paper and (key, model) in self.differences:
            cells[DIFFERENCE] = Cell(self._difference(key, model))
        return cells

    def _difference(self, key: tuple[Any, ...], model: str) -> str:
        star = "*" if self.adjusted.get((key, model), 1.0) < SIGNIFICANCE_LEVEL else ""
        return f"{self.differences[key, model].size:{score_format('+z')}}{star}"

    def _about_marks(self) -> str:
        lead = f"{DIFFERENCE} is the" if self.for_a_paper else "In brackets is each cell's"
        text = f"{lead} difference from {display_name(self.reference)}, on the cases that both have."
        if not self.adjusted:
            return text
        return f"{text} A star marks one beyond noise ({describe_test(self.means.values())})."


def with_configured_reference(table: Pivot) -> Pivot:
    """Test against the model that the setting `report.against` names, if it shares cases with another."""
    against = current_style().against
    if not against:
        return table
    try:
        return compare_with_reference(table, {"model": against})
    except UsageError:
        return table


def compare_with_reference(table: Pivot, against: Any) -> TestedPivot:
    """Test each cell against a reference: a value on one of the table's axes, or `{axis: value}`."""
    means = table.means
    places = {cell: dict(zip([*table.axes, "model"], [*cell[0], cell[1]], strict=True)) for cell in means}
    reference = _reference(against, list(places.values()))
    references = [cell for cell, place in places.items() if place.items() >= reference.items()]

    differences = {}
    for cell in means:
        fitting = [other for other in references if _is_reference_for(places[other], places[cell], reference)]
        if cell not in references and len(fitting) == 1:
            difference = _on_shared_cases(means[cell], means[fitting[0]])
            if math.isfinite(difference.size):
                differences[cell] = difference
    if not differences:
        raise UsageError(f"no cell of this table shares its cases with {against}")
    p_values = {cell: each.p_value for cell, each in differences.items() if math.isfinite(each.standard_error)}
    words = [str(value) if name == "model" else axis_named(name).in_words(value) for name, value in reference.items()]
    own = {each.name: getattr(table, each.name) for each in fields(Pivot)}
    return TestedPivot(**own, reference=", ".join(words), differences=differences, adjusted=holm_correction(p_values))


def _reference(against: Any, places: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Resolve `against` to a value by axis. A bare value applies to every axis that has it."""
    known = {(name, value) for place in places for name, value in place.items() if value is not None}
    wanted = against.items() if isinstance(against, Mapping) else [(None, against)]
    reference: dict[str, Any] = {}
    for axis, given in wanted:
        choices = [(name, value) for name, value in sorted(known, key=str) if axis in (None, name)]
        found = {name: value for name, value in choices if str(value).casefold() == str(given).casefold()}
        if not found:
            hint = "It has to be a value among the table's rows or columns."
            raise unknown_name_error("reference", str(given), {str(value) for _, value in choices}, hint)
        reference |= found
    return reference


def _is_reference_for(reference: Mapping[str, Any], place: Mapping[str, Any], varied: Mapping[str, Any]) -> bool:
    """Whether the two differ only in what is compared, or in an axis that one of them has no value on."""
    return all(
        name in varied or None in (value, place[name]) or value == place[name] for name, value in reference.items()
    )


def _on_shared_cases(mean: Mean, reference: Mean) -> Difference:
    """Compare two means on their shared cases, or whole if they have none, as with different shots."""
    rivals = compare_on_shared_cases(
        {"cell": mean.entries, "reference": reference.entries}, mean.metric, mean.stored
    ).means
    if rivals["cell"] and rivals["reference"]:
        return rivals["cell"].against(rivals["reference"])
    tables = [{entry.case.dataset for entry in each.entries} for each in (mean, reference)]
    return mean.against(reference) if tables[0] == tables[1] else Difference(math.nan)
