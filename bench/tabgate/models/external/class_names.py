"""Finds the class that a column's name or a predicted label stands for."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from tabgate.data.column_parsing import as_text
from tabgate.data.number_parsing import Column
from tabgate.data.raw_table import name_key, quote_names
from tabgate.data.row_ids import without_number_format
from tabgate.models.estimators.prefitted import classes_by_name
from tabgate.models.predictions import TableSource
from tabgate.stats.sample import Floats

SCORE_WORDS = ("probabilities", "probability", "proba", "probs", "prob", "scores", "score", "p")
OTHER_WORDS = ("predicted", "prediction", "predict", "pred", "class", "label", "of", "is", "y")
SEPARATORS = r"[\s_.:=()\[\]]"


@dataclass(frozen=True)
class ClassNames:
    source: TableSource

    @cached_property
    def _by_name(self) -> dict[str, int]:
        named = classes_by_name(self.source.spellings)
        return {re.sub(r"[\s_]+", "_", name): label for name, label in named.items()} | named

    @property
    def count(self) -> int:
        return len(self.source.spellings)

    @property
    def listed(self) -> str:
        return quote_names([each[0] for each in self.source.spellings])

    def name_of(self, label: int) -> str:
        return self.source.spellings[label][0]

    def of_value(self, value: str) -> int | None:
        """Return the class that a label stands for. `1.0` is `1`."""
        key = name_key(value)
        return self._by_name.get(key, self._by_name.get(re.sub(r"(?<=[0-9])\.0+$", "", key)))

    def of_column(self, name: str) -> int | None:
        """Return the class that a column is named for, as `yes`, `p_yes`, `P(yes)` and `yes_probability` are."""
        words = "|".join(re.escape(name_key(word)) for word in (*self.source.target, *SCORE_WORDS, *OTHER_WORDS))
        rest = name_key(name)
        while self.of_value(rest) is None:
            shorter = re.sub(rf"^{SEPARATORS}*(?:{words})(?:{SEPARATORS}+|(?=[0-9]+$))|[)\]]$", "", rest)
            if shorter == rest:
                shorter = re.sub(rf"{SEPARATORS}+(?:{words})$", "", rest)
            if shorter == rest:
                return None
            rest = shorter
        # `y` and `p` name a target or a score, unless they are a class as it is spelt.
        is_spelt = any(name_key(value) == rest for values in self.source.spellings for value in values)
        return self.of_value(rest) if is_spelt or len(rest) > 1 or rest.isdecimal() else None

    def of_labels(self, column: Column) -> Floats:
        """Return each cell's class, with NaN for a cell that is none."""
        codes, cells = pd.factorize(column, use_na_sentinel=False)
        if len(cells) > 10 * self.count + 10:
            return np.full(len(column), np.nan)
        texts = as_text(pd.Series(cells)).fillna("")
        # A file's codes such as 01 have been read as numbers.
        plain = dict(zip(without_number_format(pd.Series(list(self._by_name))), self._by_name.values(), strict=True))
        labels = [plain.get(text) if self.of_value(text) is None else self.of_value(text) for text in texts]
        return np.array(labels, dtype=np.float64)[codes]

    def by_position(self) -> list[str] | None:
        """Return the classes of an array's columns, if a position is a class's name or the table declares the order."""
        names = [name_key(value) for values in self.source.spellings for value in values]
        for in_order in ([str(place) for place in range(len(names))], ["false", "true"]):
            if sorted(names) == sorted(in_order):
                return in_order
        return [self.name_of(label) for label in range(self.count)] if self.source.numbers_classes else None
