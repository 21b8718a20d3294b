"""LLMTabBench's transforms: the same information, written another way.

Each is a shift of the examples and the test rows alike, and gets a Δ.

- `scaling`: Scales each number so that the training rows span 0 to 1. A test value may lie outside.
- `numbers`: Writes each category as a number, and fills each gap with the training rows' mean.
- `words`: Spells numbers out: `five point one`. Categories and labels stay. Language models only.
- `shuffling`: Puts the columns in another order, by the seed. Language models only.
- `change_units`: Rewrites and renames the columns under the table's `units`, which `credit`, `transfusion` and
  `loan_default` declare. Any other table is skipped, with the reason.

`scaling` and `change_units` round to six decimals.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from tabgate import Split, register_shift
from tabgate.errors import CannotRun
from tabgate.study_api.tables import SHIFT_DECIMALS, transform_all_rows


@register_shift("scaling")
def _scaling(split: Split) -> Split:
    """Scale each number so that the training rows span 0 to 1."""
    numbers = split.train.features.select_dtypes("number")
    low = numbers.min().fillna(0)
    span = (numbers.max() - low).where(lambda spans: spans > 0, 1)

    def scale(frame: pd.DataFrame) -> pd.DataFrame:
        return frame.assign(
            **{
                name: ((frame[name] - low[name]) / span[name]).round(SHIFT_DECIMALS)
                for name in numbers.columns
                if name in frame
            }
        )

    glossary = {
        name: f"{text}, scaled to 0..1" if name in numbers else text
        for name, text in split.description.features.items()
    }
    return transform_all_rows(split, scale, features=glossary, rule="", units={})


@register_shift("words", text_only=True)
def _words(split: Split) -> Split:
    """Spell the numbers out in English."""
    return replace(split, description=replace(split.description, numbers_in_words=True))


@register_shift("shuffling", seeded=True, text_only=True)
def _shuffling(split: Split, seed: int) -> Split:
    """Put the columns in another order."""
    random = np.random.RandomState(seed)
    names = order = split.train.features.columns
    while order.equals(names) and len(names) > 1:
        order = names[random.permutation(len(names))]
    return transform_all_rows(split, lambda frame: frame[[name for name in order if name in frame]])


@register_shift("change_units")
def _change_units(split: Split) -> Split:
    """Rewrite the columns that the table declares other units for."""
    features, units = split.train.features, split.description.units
    if not units:
        raise CannotRun("change_units needs a table that declares `units`, and this one has none")
    for name, unit in units.items():
        if name not in features.select_dtypes("number") or (unit.name != name and unit.name in features):
            raise CannotRun(f"the units of {name} need a column of numbers, and a name that no other column has")

    def convert(frame: pd.DataFrame) -> pd.DataFrame:
        values = {
            name: (frame[name] * unit.times / unit.per).round(SHIFT_DECIMALS)
            for name, unit in units.items()
            if name in frame
        }
        return frame.assign(**values).rename(columns={name: unit.name for name, unit in units.items()})

    glossary = {name: text for name, text in split.description.features.items() if name not in units}
    glossary |= {unit.name: unit.about for unit in units.values() if unit.about}
    return transform_all_rows(split, convert, features=glossary, rule="", units={})
