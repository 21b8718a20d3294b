"""The cost section: each model's time, tokens and dollars for 1,000 test rows."""

import math
from collections.abc import Sequence

from tabgate.reports.aggregate.entries import Entry, group_by_axis
from tabgate.reports.aggregate.means import Mean
from tabgate.reports.aggregate.metric_columns import COST_COLUMNS
from tabgate.reports.chapters.metric_table import SHARED_CASES_NOTE, metric_lines
from tabgate.reports.section import Section
from tabgate.reports.style import display_name

ABOUT_COSTS = (
    "For 1,000 test rows, as measured by the run that first asked the model. Seconds include a baseline's fit. Tokens "
    "count each distinct prompt in full, though a local engine computes a shared start only once."
)


def cost_section(entries: Sequence[Entry]) -> Section:
    titles = dict(zip(COST_COLUMNS, ("seconds", "tokens", "US dollars"), strict=True))
    lines = metric_lines(entries, titles)
    about = f"{ABOUT_COSTS} {SHARED_CASES_NOTE}."
    return Section("costs", "Time, tokens and cost", about, lines, conclusion=_time_taken(entries), shareable=True)


def _time_taken(entries: Sequence[Entry]) -> str:
    seconds = {model: Mean(own, "seconds_per_1000_rows") for model, own in group_by_axis(entries, "model").items()}
    seconds = {model: mean for model, mean in seconds.items() if not math.isnan(mean.value)}
    if not seconds:
        return "No case was timed."
    ends = [end(seconds, key=lambda model: seconds[model].value) for end in (min, max)]
    told = [f"{display_name(model)} takes {seconds[model].text()} s" for model in dict.fromkeys(ends)]
    return f"For 1,000 test rows, over all its cases, {' and '.join(told)}."
