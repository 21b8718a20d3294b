"""The column that the `natural_language` serializer prints, which must not end on its row's answer."""

import re
from collections.abc import Iterable

from tabgate.data.numerals import Column

NARRATIVE_COLUMN = "natural_language_data"


def without_answers(text: Column, target: str, values: Iterable[str]) -> Column:
    """Without any clause such as `Answer is 1.` or `The label: yes`."""
    subjects = "|".join(["answer", "label", "target", re.escape(target)])
    answers = "|".join(["[0-9]+", *map(re.escape, sorted(values, key=len, reverse=True))])
    clause = re.compile(
        rf"""\s*\b(?:the )?(?:{subjects})\s*(?:is\b:?|:|=)\s*(?:y = )?["']?(?:{answers})\b["']?\.?""", re.I
    )
    return text.map(lambda cell: clause.sub("", cell).strip(), na_action="ignore").astype("str")
