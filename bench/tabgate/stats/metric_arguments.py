"""The value after the `@` in a metric's name, as in `recall_at_fpr@0.01`."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal

from tabgate.errors import UsageError

NUMBER = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e-?\d{1,3})?) ?(%?)")


@dataclass(frozen=True)
class Argument:
    """A kind of value. `about` describes those that it `allows`. With `takes_text`, a word is a value too."""

    about: str
    example: str
    allows: Callable[[float], bool]
    is_whole: bool = False
    takes_text: bool = False

    def read(self, metric: str, text: str) -> float | str:
        """
        >>> RATE.read("recall_at_fpr", "1%"), COUNT.read("precision_at_top", "1e3")
        (0.01, 1000)
        """
        number = NUMBER.fullmatch(text)
        if text and self.takes_text and not number:
            return text
        if number and not (self.is_whole and number[2]):
            value = float(Decimal(number[1]) / (100 if number[2] else 1))
            if self.allows(value):
                return int(value) if self.is_whole else value
        raise UsageError(f"{metric} takes {self.about}, as in {metric}@{self.example}, and not {text!r}")


THRESHOLD = Argument("a threshold between 0 and 1", "0.3", lambda value: 0 < value < 1)
THRESHOLD_OR_COLUMN = Argument(
    "a threshold between 0 and 1 or a column of subgroups", "0.3", THRESHOLD.allows, takes_text=True
)
PRECISION = Argument("a precision between 0 and 1", "0.9", THRESHOLD.allows)
RATE = Argument("a rate between 0 and 1", "0.01", THRESHOLD.allows)
QUANTILE = Argument("a quantile between 0 and 1", "0.9", THRESHOLD.allows)
COUNT = Argument("a number of rows", "100", lambda value: 1 <= value < 1e12 and value.is_integer(), is_whole=True)
