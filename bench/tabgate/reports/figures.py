"""Figures at the size that a paper prints them. They are drawn without pyplot, so they need no screen."""

import io
import math
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeAlias

from tabgate.errors import UsageError, first_line
from tabgate.reports.style import display_name, order_index

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# matplotlib is imported only when something is drawn. None stands for nothing to draw.
OptionalFigure: TypeAlias = "Figure | None"
# In inches: one column of a paper with two, and both.
COLUMN_WIDTH, PAGE_WIDTH = 3.4, 6.9
MAX_PANELS_IN_A_COLUMN = 8
DOTS_PER_INCH = 200
LEGEND_LINE, LEGEND_LETTER, LEGEND_MARK = 0.15, 0.052, 0.45
LETTERS_IN_A_PANEL = 24
# A level to compare with, such as chance.
GUIDE_LINE: dict[str, Any] = {"color": "0.6", "linestyle": ":", "linewidth": 0.8, "zorder": 0}
# Measured points that no line joins.
SCATTER: dict[str, Any] = {"linestyle": "", "alpha": 0.7, "markersize": 4, "markeredgewidth": 0}
RC_PARAMS: dict[str, Any] = {
    "font.size": 8,
    "axes.titlesize": "medium",
    "figure.labelsize": "medium",
    "figure.titlesize": "medium",
    "xtick.labelsize": "small",
    "ytick.labelsize": "small",
    "legend.fontsize": "small",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "lines.linewidth": 1.1,
    "lines.markersize": 3,
    "pdf.fonttype": 42,
    # Each figure has a layout of its own.
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
}
# Names stay text, also where they hold a dollar sign.
AS_TEXT = {"text.parse_math": False, "text.usetex": False}


def new_figure(
    down: int, across: int, height: float, width: float = COLUMN_WIDTH, **sharing: Any
) -> tuple["Figure", Any]:
    """Return a figure and its grid of panels. `height` is that of one panel, and `width` that of the figure."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(width, height * down + 0.35), layout="constrained")
    return figure, figure.subplots(down, across, squeeze=False, **sharing)


def panel_grid(count: int, height: float = 1.4, in_a_column: int = 2, **sharing: Any) -> tuple["Figure", Any]:
    """Return a figure and a flat list of `count` panels. A few fit a column's width, and many take the page's."""
    is_wide = count > MAX_PANELS_IN_A_COLUMN * in_a_column // 2
    across = min(in_a_column * (2 if is_wide else 1), count)
    if count == 1 and in_a_column > 1:
        height *= 1.4
    figure, panels = new_figure(
        math.ceil(count / across), across, height, PAGE_WIDTH if is_wide else COLUMN_WIDTH, **sharing
    )
    for panel in panels.ravel()[count:]:
        panel.remove()
    # Where the last line is not full, the panels above its gaps have the lowest scale.
    for panel in panels.ravel()[count - across : count]:
        panel.tick_params(labelbottom=True)
    return figure, panels.ravel()[:count]


def wrap_label(name: str, letters: int = LETTERS_IN_A_PANEL) -> str:
    """Return the display name, wrapped to fit a panel."""
    return textwrap.fill(display_name(name), letters, max_lines=3, placeholder="...")


def add_legend(figure: "Figure", handles: Mapping[str, Any]) -> None:
    """Add a legend above the panels, and make the figure taller to hold it."""
    width = figure.get_figwidth()
    names = sorted(handles, key=order_index)
    labels = [wrap_label(name, int((width - LEGEND_MARK) / LEGEND_LETTER)) for name in names]
    longest = max(len(line) for label in labels for line in label.splitlines())
    columns = min(max(int(width / (LEGEND_MARK + LEGEND_LETTER * longest)), 1), len(labels))
    lines = math.ceil(sum(label.count("\n") + 1 for label in labels) / columns)
    figure.set_figheight(figure.get_figheight() + LEGEND_LINE * lines + 0.1)
    figure.legend(
        [handles[name] for name in names],
        labels,
        loc="outside upper center",
        ncols=columns,
        frameon=False,
        columnspacing=1.2,
        handlelength=2.4,
        handletextpad=0.5,
    )


def omitted_panels_note(count: int, most: int) -> str:
    """Return a line for the caption if only `most` of `count` panels are drawn."""
    return f"\nonly the first {most} of {count:,} panels are drawn" if count > most else ""


@contextmanager
def figure_style(look: Mapping[str, Any] | None = None) -> Iterator[None]:
    """Apply tabgate's matplotlib settings, overridden by `look`, inside a `with` block."""
    import matplotlib

    try:
        settings: Any = matplotlib.RcParams(RC_PARAMS | AS_TEXT | dict(look or {}))
    except (KeyError, ValueError) as error:
        raise UsageError(f"matplotlib does not take this setting: {first_line(error)}") from None
    with matplotlib.rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|constrained_layout not applied")
        yield


def render_figure(figure: "Figure", kinds: Sequence[str] = ("png", "pdf")) -> dict[str, bytes]:
    """Return the figure as PNG and PDF bytes. They hold no date, so the same results give the same bytes."""
    # Laid out once, here. With an engine of any kind, saving would draw the figure an extra time for each file.
    figure.set_dpi(DOTS_PER_INCH)
    engine = figure.get_layout_engine()
    if engine:
        engine.execute(figure)
    figure.set_layout_engine(None)
    files = {}
    for kind in kinds:
        metadata = {"CreationDate": None} if kind == "pdf" else None
        buffer = io.BytesIO()
        figure.savefig(buffer, format=kind, dpi=DOTS_PER_INCH, metadata=metadata)
        files[kind] = buffer.getvalue()
    return files
