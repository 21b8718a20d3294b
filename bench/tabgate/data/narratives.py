"""The column that the `natural_language` serializer prints, which must not hold its row's answer."""

import re
from collections.abc import Iterable

from tabgate.data.numerals import Column

NARRATIVE_COLUMN = "natural_language_data"


def without_answers(text: Column, target: str, values: Iterable[str]) -> Column:
    """Without any clause that is only an answer, such as `Answer is 1.` or `The label: yes`."""
    subjects = "|".join(["answer", "label", "target", "output", "prediction", re.escape(target)])
    answers = "|".join([r"-?[0-9]+(?:\.[0-9]+)?", *map(re.escape, sorted(values, key=len, reverse=True))])
    # A feature's name may end in `class`, so that word counts only where it opens a sentence.
    subject = rf"(?:\b(?:the )?(?:{subjects})|(?:^|(?<=[.;!?\n]))\s*(?:the )?class)"
    clause = re.compile(
        rf"""\s*{subject}\s*(?:is\b:?|[:=-])\s*(?:y = )?["']?(?:{answers})["']?(?:[.,;](?!\d)|$)""", re.I | re.M
    )
    return text.map(lambda cell: clause.sub("", cell).strip(), na_action="ignore").astype("str")
