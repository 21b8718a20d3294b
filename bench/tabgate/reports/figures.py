"""Figures, drawn without pyplot so that they need no screen and leave no state behind."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# matplotlib is imported only when something is drawn. None stands for nothing to draw.
Drawing: TypeAlias = "Figure | None"
MARKERS = "osD^vP"
LINE_HEIGHT = 0.22


def new_figure(down: int, across: int, width: float = 3.8, height: float = 2.7, **sharing: Any) -> tuple["Figure", Any]:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(max(width * across, 7), height * down + 1.2), layout="constrained")
    panels = figure.subplots(down, across, squeeze=False, **sharing)
    for panel in panels.ravel():
        panel.spines[["top", "right"]].set_visible(False)
    return figure, panels


def style_of(number: int) -> dict[str, Any]:
    """Marks differ as well as colours, for print and for colour-blind readers."""
    return {"color": f"C{number % 10}", "marker": MARKERS[number % len(MARKERS)], "markersize": 4}


def add_legend(figure: "Figure", handles: dict[str, Any]) -> None:
    fitting = int(figure.get_figwidth() / (0.6 + 0.08 * max(map(len, handles))))
    columns = max(fitting, 1)
    # The figure has room for two lines of it.
    figure.set_figheight(figure.get_figheight() + LINE_HEIGHT * max(-(-len(handles) // columns) - 2, 0))
    figure.legend(handles.values(), handles, loc="outside upper center", ncols=columns, frameon=False)


def panel_grid(
    count: int, across: int, width: float = 3.8, height: float = 2.7, **sharing: Any
) -> tuple["Figure", Any]:
    """That many panels, as a flat list."""
    across = min(across, count)
    figure, panels = new_figure(-(-count // across), across, width, height, **sharing)
    for panel in panels.ravel()[count:]:
        panel.remove()
    return figure, panels.ravel()[:count]


def undrawn(count: int, most: int) -> str:
    """A further line for a figure's caption, if it has no room for every panel."""
    return f"\nonly the first {most} of {count:,} panels are drawn" if count > most else ""


@contextmanager
def drawing() -> Iterator[None]:
    """Names stay text, also where they hold a dollar sign or a letter that the font lacks."""
    import matplotlib

    style: Any = {
        "text.parse_math": False,
        "text.usetex": False,
        "pdf.fonttype": 42,
        "axes.titlesize": 10,
        "font.size": 9.5,
    }
    with matplotlib.rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|constrained_layout not applied")
        yield


def renderings(figure: "Figure") -> dict[str, bytes]:
    """By suffix. They hold no date, so the same results give the same bytes."""
    files = {}
    for kind, metadata in {"png": None, "pdf": {"CreationDate": None}}.items():
        buffer = io.BytesIO()
        figure.savefig(buffer, format=kind, dpi=130, metadata=metadata)
        figure.set_layout_engine("none")
        files[kind] = buffer.getvalue()
    return files
