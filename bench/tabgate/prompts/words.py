"""Numbers in English words."""

from functools import cache, lru_cache
from typing import Any

import numpy as np

LARGEST = 1e33


@cache
def _speller() -> Any:
    import inflect  # Over a second to import.

    return inflect.engine()


@lru_cache(maxsize=100_000)
def in_words(number: float) -> str:
    """With every digit, as in `minus twelve point zero five`. English has no names for the largest."""
    if abs(number) >= LARGEST:
        return repr(number)
    words: str = _speller().number_to_words(np.format_float_positional(float(number) + 0.0, trim="-"), andword="")
    return words.replace(",", "")
