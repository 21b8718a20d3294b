"""Figures that a study asks the gate to watch, beside the metrics."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from tabgate.core.hooks import Hooks
from tabgate.results.result import Result


class Watched(NamedTuple):
    """A figure that goldens keep. The gate checks it too: a rise is a loss, and `least_rise` is its margin."""

    name: str
    title: str
    value: float
    standard_error: float
    least_rise: float


WATCH_HOOKS = Hooks[Callable[[Result], Sequence[Watched]]]()


def watched_figures(result: Result) -> list[Watched]:
    return [figure for watch in WATCH_HOOKS.in_order().values() for figure in watch(result)]
