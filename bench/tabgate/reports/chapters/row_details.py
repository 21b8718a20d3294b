"""Single test rows of a stored case, for the page and for `tabgate rows`: the wrong ones, and those that changed."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tabgate.core.formatting import pluralize
from tabgate.core.hashing import short_digest
from tabgate.gate.changed_rows import CHANGED, CHANGED_CELLS, OLD_PREDICTION, OLD_SCORE, PREDICTION_TOLERANCE
from tabgate.models.language.methods import DEFAULT
from tabgate.models.language.row_protocol import ROW
from tabgate.models.predictions import UNCALIBRATED_SCORES
from tabgate.results.mistakes import MISTAKES, Cells, mistakes_by_confidence
from tabgate.results.record import MissingResult, Record
from tabgate.results.result import TRANSCRIPT, Result
from tabgate.results.store import case_key
from tabgate.results.transcript import exchanges_at

NO_ANSWER = "no answer"
FROM_PROBABILITIES = (
    "Each answer is the label with the highest probability. The reply shows the model's likeliest token, "
    "which need not be a label."
)
FROM_A_METHOD = "Each answer is what the method made of the labels' probabilities, so it can differ from the reply."


@dataclass(frozen=True)
class RowDetails:
    """One test row. `number` is its position in the table, and `before` the golden's answer."""

    number: int
    truth: str
    answer: str
    before: str = ""
    cells: Cells = field(default_factory=dict)
    prompt: str = ""
    reply: str = ""


def case_addresses(cases: Sequence[Record | MissingResult]) -> list[str]:
    """Return each case's name for the page and the command line. Cases that share an id get a suffix."""
    plain = [f"{each.case.study}/{each.case.id}" for each in cases]
    counts = Counter(plain)
    return [
        f"{name}~{short_digest(case_key(each.case))[:6]}" if counts[name] > 1 else name
        for name, each in zip(plain, cases, strict=True)
    ]


def wrong_positions(result: Result) -> list[int]:
    """Return the positions of unreadable replies, and then those of mistakes, most confident first."""
    sample = result.sample
    return [*np.flatnonzero(~sample.valid).tolist(), *mistakes_by_confidence(sample)[0].tolist()]


def changed_positions(result: Result) -> list[int]:
    """Return the positions of the rows that changed since the golden, those that add most to the loss first."""
    places: list[int] = result.exhibits[CHANGED].tolist() if CHANGED in result.exhibits else []
    return places


def describe_changes(result: Result) -> str:
    """Say how many answers changed, and in how many other rows only the probability moved."""
    places = changed_positions(result)
    other = 0
    if places:
        before, now = result.exhibits[OLD_PREDICTION], result.predictions.values[places]
        other = int((~np.isclose(before, now, rtol=PREDICTION_TOLERANCE, atol=0, equal_nan=True)).sum())
    told = f"{other:,} of {pluralize(len(result.rows), 'answer')} changed since the golden."
    if len(places) > other:
        told += f" In {len(places) - other:,} of the others, the model became more or less sure."
    return told


def describe_answers(result: Result) -> str:
    """Say where the answers come from, if they are not read from the replies."""
    regime, case = result.case.model.language, result.case
    if regime is None or result.predictions.scores is None or case.protocol != ROW:
        return ""
    if case.method != DEFAULT:
        return FROM_A_METHOD
    return FROM_PROBABILITIES if regime.regime == "nogen" else ""


def rows_at(result: Result, places: Sequence[int]) -> list[RowDetails]:
    exhibits = result.exhibits
    exchanges = exchanges_at(exhibits[TRANSCRIPT], places) if places and TRANSCRIPT in exhibits else {}
    changed = {place: turn for turn, place in enumerate(changed_positions(result))}
    cells = _stored_cells(result, list(changed))
    rows = []
    for place in places:
        prompt, reply = exchanges.get(place, ("", ""))
        before = ""
        if place in changed:
            before = _answer(result, exhibits[OLD_PREDICTION], exhibits.get(OLD_SCORE), changed[place])
        rows.append(
            RowDetails(
                number=int(result.rows[place]),
                truth=_named(result, float(result.labels[place])),
                answer=_answer(result, result.predictions.values, result.predictions.scores, place),
                before=before,
                cells=cells.get(place, {}),
                prompt=str(prompt),
                reply=reply,
            )
        )
    return rows


def _stored_cells(result: Result, changed: Sequence[int]) -> dict[int, Cells]:
    cells = dict(zip(changed, result.exhibits.get(CHANGED_CELLS, ()), strict=False))
    for mistake in result.exhibits.get(MISTAKES, ()):
        # An older result names only the row.
        place = mistake["entry"] if "entry" in mistake else int((result.rows == mistake["row"]).argmax())
        cells[place] = mistake["cells"]
    return cells


def _answer(result: Result, values: NDArray[Any], scores: NDArray[Any] | None, place: int) -> str:
    """Format an answer with its probability."""
    value = float(values[place])
    if math.isnan(value):
        return NO_ANSWER
    name = _named(result, value)
    if scores is None or result.provenance.get("scores") in UNCALIBRATED_SCORES:
        return name
    log_odds = float(scores[place, int(value)] if scores.ndim == 2 else scores[place] * (2 * value - 1))
    if math.isnan(log_odds):
        return name
    return f"{name} ({(1 + math.tanh(log_odds / 2)) / 2:.1%} sure)"


def _named(result: Result, value: float) -> str:
    classes = result.exhibits.get("classes")
    if not classes:
        return f"{value:.10g}"
    label, meaning = f"{value:.0f}", classes[int(value)]
    return label if meaning == label else f"{label}: {meaning}"
