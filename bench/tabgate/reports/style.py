"""The display names, order, decimals and colours of a report. They apply to all that is built inside `report_style`."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from tabgate.core.settings import ReportStyle
from tabgate.errors import UsageError

# The first seven are Okabe and Ito's, which colour-blind readers can tell apart.
COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#333333"),
    *("#882255", "#999933", "#7b52ab", "#8c564b", "#999999"),
)
MARKERS = "osD^vPX"
DASHES = (":", "-.", (0, (6, 1.5)), (0, (3, 1, 1, 1, 1, 1)))


class Palette:
    """Gives each model one colour in every figure. Its variants, such as methods, differ in marker and dash.

    `models` says of each name whether it is a language model. The others get a dashed line.
    """

    def __init__(self, models: Mapping[str, bool], colours: Mapping[str, str]) -> None:
        self._reads_text = dict(models)
        self._colours = colours
        self._models = sorted(models, key=lambda model: (not models[model], model))
        self._variants: dict[str, list[str]] = {}

    def style_of(self, label: str) -> dict[str, Any]:
        model = self._model_in(label)
        variants = self._variants.setdefault(model, [model])
        if label not in variants:
            variants.append(label)
        number, variant = self._models.index(model), variants.index(label)
        plain = "-" if self._reads_text.get(model, True) else "--"
        return {
            "color": self._colours.get(label) or self._colours.get(model) or COLOURS[number % len(COLOURS)],
            "marker": MARKERS[(number + variant) % len(MARKERS)],
            "linestyle": DASHES[(variant - 1) % len(DASHES)] if variant else plain,
        }

    def _model_in(self, label: str) -> str:
        fitting = [model for model in self._models if label == model or label.startswith(f"{model}, ")]
        if not fitting:
            self._models.append(label)
        return max(fitting, key=len, default=label)


_STYLE: ContextVar[ReportStyle | None] = ContextVar("style", default=None)
_PALETTE: ContextVar[Palette | None] = ContextVar("palette", default=None)
_PLAIN_STYLE = ReportStyle()
_PLAIN_PALETTE = Palette({}, {})


@contextmanager
def report_style(style: ReportStyle, models: Mapping[str, bool]) -> Iterator[None]:
    """Apply a style inside a `with` block. `models` are all in the results, so colours do not vary between figures."""
    if style.colours:
        _check_colours(style.colours)
    earlier = _STYLE.set(style), _PALETTE.set(Palette(models, style.colours))
    try:
        yield
    finally:
        _STYLE.reset(earlier[0])
        _PALETTE.reset(earlier[1])


def current_style() -> ReportStyle:
    return _STYLE.get() or _PLAIN_STYLE


def line_style(model: str) -> dict[str, Any]:
    """The colour, marker and dash of a model, as arguments of matplotlib's `plot`."""
    return (_PALETTE.get() or _PLAIN_PALETTE).style_of(model)


def display_name(text: str) -> str:
    """Return the display name for a text. In `m (hf:./old), method nearest`, each part may have its own."""
    names = current_style().names
    if not names:
        return text
    return names.get(text) or ", ".join(_shown_part(part, names) for part in text.split(", "))


def _shown_part(part: str, names: Mapping[str, str]) -> str:
    name, bracket, rest = part.partition(" (")
    return names.get(part) or names.get(name, name) + bracket + rest


def order_index(value: object) -> int:
    """Return a value's index in the user's order, by either of its names. Unlisted values come last."""
    order = current_style().order
    text = str(value)
    names = (text, display_name(text), text.partition(", ")[0], text.partition(" (")[0])
    return next((order.index(name) for name in names if name in order), len(order))


def check_distinct(texts: Iterable[str]) -> None:
    """Refuse two names that have the same display name."""
    seen: dict[str, str] = {}
    for text in texts:
        first = seen.setdefault(display_name(text), text)
        if first != text:
            raise UsageError(
                f"{first} and {text} would both be shown as {display_name(text)}; give them different names"
            )


def _check_colours(colours: Mapping[str, str]) -> None:
    from matplotlib.colors import is_color_like

    for model, colour in colours.items():
        if not is_color_like(colour):
            raise UsageError(f"the colour of {model} cannot be {colour!r}; write a name such as 'teal', or '#0072b2'")
