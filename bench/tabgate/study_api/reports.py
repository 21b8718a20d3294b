"""Tables, figures and means for a study's chapters, where `Report.table` is not enough."""

from tabgate.reports.aggregate.entries import (
    Entry,
    group_by_axes,
    group_by_axis,
    group_by_key,
    has_default_settings,
    records_of,
    shared_cases,
    to_entries,
    with_families,
    with_marks_in_names,
)
from tabgate.reports.aggregate.means import Mean, compare_on_shared_cases
from tabgate.reports.aggregate.metric_columns import metric_values
from tabgate.reports.aggregate.pivots import Pivot, build_pivot, pivot_section
from tabgate.reports.aggregate.reference_tests import with_configured_reference
from tabgate.reports.aggregate.table_verdicts import TableVerdicts
from tabgate.reports.figures import (
    GUIDE_LINE,
    SCATTER,
    OptionalFigure,
    add_legend,
    new_figure,
    omitted_panels_note,
    panel_grid,
    wrap_label,
)
from tabgate.reports.section import Line, format_interval, format_score, link_cells
from tabgate.reports.style import COLOURS, MARKERS, display_name, line_style

__all__ = [
    "COLOURS",
    "GUIDE_LINE",
    "MARKERS",
    "SCATTER",
    "Entry",
    "Line",
    "Mean",
    "OptionalFigure",
    "Pivot",
    "TableVerdicts",
    "add_legend",
    "build_pivot",
    "compare_on_shared_cases",
    "display_name",
    "format_interval",
    "format_score",
    "group_by_axes",
    "group_by_axis",
    "group_by_key",
    "has_default_settings",
    "line_style",
    "link_cells",
    "metric_values",
    "new_figure",
    "omitted_panels_note",
    "panel_grid",
    "pivot_section",
    "records_of",
    "shared_cases",
    "to_entries",
    "with_configured_reference",
    "with_families",
    "with_marks_in_names",
    "wrap_label",
]
