"""A table in which each cell is tested against a reference, such as the default method or a baseline."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from tabgate.core.registry import unknown
from tabgate.core.wording import counted
from tabgate.errors import UsageError
from tabgate.reports.means import LEVEL, Mean, contest
from tabgate.reports.pivots import Pivot, Place, about_the_test
from tabgate.reports.section import Cell, decimals
from tabgate.reports.style import current_style, shown
from tabgate.running.case import axis_named
from tabgate.stats.differences import Difference, holm


@dataclass(frozen=True)
class Tested(Pivot):
    """`adjusted` are the p-values of the `differences`, with Holm's correction over the table."""

    reference: str = ""
    differences: Mapping[Place, Difference] = field(default_factory=dict)
    adjusted: Mapping[Place, float] = field(default_factory=dict)

    @property
    def conclusion(self) -> str:
        if not self.adjusted:
            return super().conclusion
        sign = next(iter(self.means.values())).traits.sign
        sizes = [self.differences[place].size for place, p_value in self.adjusted.items() if p_value < LEVEL]
        better = sum(sign * size > 0 for size in sizes)
        scope = f"Of {counted(len(self.adjusted), 'comparison')} with {shown(self.reference)}"
        if not sizes:
            return f"{scope}, none shows a difference beyond noise."
        return f"{scope}, {better:,} came out better and {len(sizes) - better:,} worse, beyond noise."

    def _marked(self, cell: Cell, key: tuple[Any, ...], model: str) -> Cell:
        if (key, model) not in self.differences:
            return cell
        star = "*" if self.adjusted.get((key, model), 1.0) < LEVEL else ""
        return Cell(f"{cell} ({self.differences[key, model].size:{decimals('+z')}}{star})", cell.records)

    def _about_marks(self) -> str:
        text = f"After a cell stands its difference from {shown(self.reference)}, on the cases that both have."
        if not self.adjusted:
            return text
        return f"{text} A star marks one beyond noise ({about_the_test(self.means.values())})."


def with_the_chosen_reference(table: Pivot) -> Pivot:
    """Against the model that the setting `report.against` names, where that has cases in common with another."""
    against = current_style().against
    if not against:
        return table
    try:
        return tested(table, {"model": against})
    except UsageError:
        return table


def tested(table: Pivot, against: Any) -> Tested:
    """`against` is a value of one of the table's axes, or `{axis: value}` where several have it."""
    means = table.means
    places = {cell: dict(zip([*table.axes, "model"], [*cell[0], cell[1]], strict=True)) for cell in means}
    reference = _reference(against, list(places.values()))
    references = [cell for cell, place in places.items() if place.items() >= reference.items()]

    differences = {}
    for cell in means:
        fitting = [other for other in references if _stands_beside(places[other], places[cell], reference)]
        if cell not in references and len(fitting) == 1:
            difference = _on_shared_cases(means[cell], means[fitting[0]])
            if math.isfinite(difference.size):
                differences[cell] = difference
    if not differences:
        raise UsageError(f"no cell of this table shares its cases with {against}")
    p_values = {cell: each.p_value for cell, each in differences.items() if math.isfinite(each.standard_error)}
    words = [str(value) if name == "model" else axis_named(name).in_words(value) for name, value in reference.items()]
    own = {each.name: getattr(table, each.name) for each in fields(Pivot)}
    return Tested(**own, reference=", ".join(words), differences=differences, adjusted=holm(p_values))


def _reference(against: Any, places: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Its value by axis. A bare value stands for every axis that has it, as `default` may for template and method."""
    known = {(name, value) for place in places for name, value in place.items() if value is not None}
    wanted = against.items() if isinstance(against, Mapping) else [(None, against)]
    reference: dict[str, Any] = {}
    for axis, given in wanted:
        choices = [(name, value) for name, value in sorted(known, key=str) if axis in (None, name)]
        found = {name: value for name, value in choices if str(value).casefold() == str(given).casefold()}
        if not found:
            hint = "It has to be a value among the table's rows or columns."
            raise unknown("reference", str(given), {str(value) for _, value in choices}, hint)
        reference |= found
    return reference


def _stands_beside(reference: Mapping[str, Any], place: Mapping[str, Any], varied: Mapping[str, Any]) -> bool:
    """Whether the two differ only in what is compared, or in an axis that one of them has no value on."""
    return all(
        name in varied or None in (value, place[name]) or value == place[name] for name, value in reference.items()
    )


def _on_shared_cases(mean: Mean, reference: Mean) -> Difference:
    """Cells that differ in an axis such as the shots have no case in common, and are compared whole."""
    rivals = contest({"cell": mean.entries, "reference": reference.entries}, mean.metric, mean.stored).means
    if rivals["cell"] and rivals["reference"]:
        return rivals["cell"].against(rivals["reference"])
    tables = [{entry.case.dataset for entry in each.entries} for each in (mean, reference)]
    return mean.against(reference) if tables[0] == tables[1] else Difference(math.nan)
