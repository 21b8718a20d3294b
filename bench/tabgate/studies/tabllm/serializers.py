"""How TabLLM writes a row, its ablations, and its prompt."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

import tabgate
from tabgate import Rows, Split

LEAD_IN = "Answer:"
DECILES = 10
# The ablations are the same for every seed, as a table's serialization is.
ABLATION_SEED = 42
# TabLLM never puts a shot in the prompt. Here, a model that is not trained on them gets them there.
PROMPT = """\
{% for e in examples %}{{ e.row }}
Answer: {{ e.answer }}

{% endfor %}{{ row }}

{{ task }} Choose from: {{ labels | join(', ') }}.
Answer:"""

tabgate.register_template("tabllm", PROMPT, labels="names", length_normalised=True)


def _written(columns: Sequence[str], rows: Sequence[Sequence[Any]], form: str, between: str) -> str:
    """A missing value is left blank."""
    texts = []
    for *cells, label in rows:
        values = ["" if cell is None else tabgate.cell_text(cell) for cell in cells]
        pairs = zip(map(tabgate.cell_text, columns[:-1]), values, strict=True)
        clauses = [form.format(name=name, value=value) for name, value in pairs]
        texts.append(f"{between.join(clauses)}\n{LEAD_IN} {label}")
    return "\n\n".join(texts)


@tabgate.register_serializer("tabllm_text", lead_in=LEAD_IN)
def _text(columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    return _written(columns, rows, "The {name} is {value}.", " ")


@tabgate.register_serializer("tabllm_list", lead_in=LEAD_IN)
def _list(columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    return _written(columns, rows, "- {name}: {value}", "\n")


@tabgate.register_serializer("tabllm_values", positional=True, lead_in=LEAD_IN)
def _values(columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    return _written(columns, rows, "{value}", "\n")


@tabgate.register_shift("permuted_names", text_only=True)
def _permuted_names(split: Split) -> Split:
    """Give each column the name of another, in all rows."""
    names = list(split.train.features.columns)
    others = _deranged(names, np.random.RandomState(ABLATION_SEED))
    return _in_all_rows(split, lambda frame: frame.rename(columns=dict(zip(names, others, strict=True))))


@tabgate.register_shift("permuted_values", text_only=True)
def _permuted_values(split: Split) -> Split:
    """Put another of its column's values in the place of each, in all rows. Numbers go by their decile."""
    random = np.random.RandomState(ABLATION_SEED)
    swaps = {name: _swap(column.dropna(), random) for name, column in split.train.features.items()}
    return _in_all_rows(split, lambda frame: frame.apply(lambda column: swaps[column.name](column)))


def _swap(known: "pd.Series[Any]", random: np.random.RandomState) -> Callable[[Any], Any]:
    """Made from the training rows alone. A decile is written as the middle value of another."""
    if known.dtype.kind != "f" or known.nunique() <= DECILES:
        values = sorted(known.unique())
        others = dict(zip(values, _deranged(values, random), strict=True))
        return lambda column: column.map(lambda value: others.get(value, value)).astype(column.dtype)
    borders = np.unique(np.quantile(known, np.arange(1, DECILES + 1) / DECILES, method="lower"))[:-1]
    middles = known.groupby(np.searchsorted(borders, known)).quantile(0.5, interpolation="lower")
    shown = np.array(_deranged(middles.tolist(), random))
    return lambda column: column.where(column.isna(), shown[np.searchsorted(borders, column)])


def _deranged(values: list[Any], random: np.random.RandomState) -> list[Any]:
    """Each takes the place of the next in a random circle, so none stays where it was."""
    circle = random.permutation(len(values))
    following = dict(zip(circle, np.roll(circle, -1), strict=True))
    return [values[following[place]] for place in range(len(values))]


def _in_all_rows(split: Split, change: Callable[[pd.DataFrame], pd.DataFrame]) -> Split:
    def changed(rows: Rows) -> Rows:
        return Rows(change(rows.features), rows.target)

    return replace(split, train=changed(split.train), examples=changed(split.examples), test=changed(split.test))
