"""The text column that the `natural_language` serializer prints. Any sentence that states the label is removed."""

import re
from collections.abc import Iterable

from tabgate.data.number_parsing import Column

NARRATIVE_COLUMN = "natural_language_data"


def remove_stated_answers(text: Column, target: str, values: Iterable[str]) -> Column:
    """Remove each clause that only states an answer, such as `Answer is 1.` or `The label: yes`."""
    subjects = "|".join(["answer", "label", "target", "output", "prediction", re.escape(target)])
    answers = "|".join([r"-?[0-9]+(?:\.[0-9]+)?", *map(re.escape, sorted(values, key=len, reverse=True))])
    # A feature's name may end in `class`, so that word counts only where it opens a sentence.
    subject = rf"(?:\b(?:the )?(?:{subjects})|(?:^|(?<=[.;!?\n]))\s*(?:the )?class)"
    clause = re.compile(
        rf"""\s*{subject}\s*(?:is\b:?|[:=-])\s*(?:y = )?["']?(?:{answers})["']?(?:[.,;](?!\d)|$)""", re.I | re.M
    )
    return text.map(lambda cell: clause.sub("", cell).strip(), na_action="ignore").astype("str")
