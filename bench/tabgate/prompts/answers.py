r"""Find the label or the number in a generated reply. One that gives none, or two, has no answer.

Under `regime=gen`, the answer is looked for after any thinking block, in this order:

1. JSON, under the key `class`, `label`, `answer`, `prediction` or `y`, or as an object's only value.
2. A label on a line of its own, a phrase such as `The answer is 1`, or `\boxed{1}`.
3. For labels that are words, also an opening such as `Yes, because`. Letter case counts only where it tells two labels
   apart.

Thinking is recognised by the marks that models use for it: tags such as `<think>`, `<thought>` and `[THINK]`, or the
channels of gpt-oss and Gemma. Special tokens, closing tags and wrappers such as `<answer>` are passed over.

Of a plain text's continuation, only the first line is read.

A reply is invalid if it has none of these, gives two different answers, denies its answer, never closes its thinking
block, or is cut off without opening with its answer. A stray digit is no answer. The prediction is the label that was
written, and the score is taken at its first mention. A label that takes several tokens has no such score, so its table
needs `regime=nogen` or `logprobs=False`.

For a regression, the same forms hold a number, which may have a sign, grouped thousands, a currency sign or a unit. A
range, a decimal comma, a word such as `million`, and a number at the very end of a reply that was cut off are invalid.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from tabgate.engines.thoughts import answer_part

# The quantifiers are possessive, since backtracking over a long stretch of spaces takes cubic time.
LABEL = r"(?P<label>\d++)(?:\.0++)?"
# A unit may follow a quantity, but no word that would change its size.
SCALE = r"(?:[kmb]|[bmt]n|mi[lo]l?|mln|[a-z]*illions?|(?:hundred|thousand|dozen|lakh|crore)s?|grand|or|to|and)\b"
DIGITS = r"(?:[1-9]\d{0,2}(?:,\d{3})++(?!\d)|\d++)(?:\.\d++)?|\.\d++"
QUANTITY = (
    rf"[$\u20ac\u00a3]? ?(?P<label>[-+\u2212]?(?:{DIGITS})(?:e[-+]?\d{{1,3}})?)(?: ?(?!{SCALE})[a-z\u20ac%]{{1,12}}+)?"
)
QUOTE = r"""["']?"""
OPENING, CLOSING = r"""[ \t*_`"'$\[{(]*+""", r"""[ \t*_`"'$\]})]*+"""
WORD = r"(?:answer|label|class|prediction|y)"
MEANING = r"(?:\([^\d()\n]++\)|[-:] [a-z -]{1,40}+)"


def _patterns(number: str, word: str) -> tuple[list[str], list[str]]:
    """Those for JSON, and those for plain text."""
    in_json = [
        rf"""["']{word}["']\s*+:\s*+{QUOTE}{number}{QUOTE}\s*+[,}}]""",
        rf"""\{{\s*+["'](?!conf|prob|score)[^"'\n]*+["']\s*+:\s*+{QUOTE}{number}{QUOTE}\s*+\}}""",
    ]
    in_text = [
        # A line of its own, perhaps with the label's meaning after it.
        rf"^{OPENING}(?:{word} )?{number}{CLOSING}{MEANING}?\.?{CLOSING}\r?$",
        # "The answer is 1", where the statement ends there or goes on to its reason.
        rf"\b(?:{word}{CLOSING}(?:\bis\b|[:=])|I predict)[:\s]*+{OPENING}\s*+{number}{CLOSING}"
        rf"(?=\r?$|[.!;](?!\d)|\(\D|,? ?\b(?:because|since|as|which)\b)",
        rf"\\boxed\{{{number}\}}",
    ]
    return in_json, in_text


OF_A_LABEL, OF_A_QUANTITY = _patterns(LABEL, WORD), _patterns(QUANTITY, rf"(?:{WORD}|value|estimate)")
DOUBT = re.compile(r"n't|\b(?:not|never|if|unless|whether|unlikely|doubt|chance|probability)\b", re.IGNORECASE)
LONGEST_CLAUSE = 200
# Its square, and the square of that, still fit a float.
LARGEST = 1e70


class Answer(NamedTuple):
    """The index of a label, and where in the reply it stands."""

    label: int
    offset: int


def read_answer(text: str, labels: Sequence[str]) -> Answer | None:
    """
    >>> read_answer('<think>0?</think> {"class": "1"}', ["0", "1"])
    Answer(label=1, offset=29)
    >>> read_answer("Not sure, since the row is short.", ["No", "Not sure"])
    Answer(label=1, offset=0)
    """
    in_digits = all(label.isdecimal() for label in labels)
    found = _mentions(text, OF_A_LABEL if in_digits else _of_words(tuple(labels)))
    said = {_as_listed(label, labels) for _, label in found}
    if len(said) != 1 or not said <= set(labels):
        return None
    # The first mention is where the model decides. Any later one only repeats it.
    return Answer(labels.index(said.pop()), min(offset for offset, _ in found))


@lru_cache(maxsize=64)
def _of_words(labels: tuple[str, ...]) -> tuple[list[str], list[str]]:
    """A word may also open a sentence, as in `Yes, because ...`, unless it only starts a list of the labels."""
    choices = "|".join(map(re.escape, sorted(labels, key=len, reverse=True)))
    word = rf"(?P<label>{choices})(?!\w)"
    in_json, in_text = _patterns(word, WORD)
    return in_json, [*in_text, rf"\A\s*+{OPENING}{word}{CLOSING}(?=[,.!;](?!\s*+(?:or )?(?:{choices})(?!\w)))"]


def _as_listed(written: str, labels: Sequence[str]) -> str:
    """Letter case counts only where it tells two labels apart."""
    alike = [label for label in labels if label.casefold() == written.casefold()]
    return alike[0] if len(alike) == 1 else written


def read_number(text: str, truncated: bool = False) -> float | None:
    """Of a `truncated` reply, a number at the very end may have lost digits.

    >>> read_number("The answer is $1,250.50.")
    1250.5
    """
    found = _mentions(text, OF_A_QUANTITY)
    if truncated and any(not text[offset + len(number) :].strip(".,") for offset, number in found):
        return None
    said = {float(number.replace(",", "").replace("\u2212", "-")) for _, number in found}
    return said.pop() if len(said) == 1 and abs(next(iter(said))) < LARGEST else None


def _mentions(text: str, kinds: tuple[list[str], list[str]]) -> list[tuple[int, str]]:
    """Where an answer is given after any thinking, and how it is written."""
    start, rest = answer_part(text)
    for patterns in kinds:
        found = [match for pattern in patterns for match in re.finditer(pattern, rest, re.IGNORECASE | re.MULTILINE)]
        if patterns is kinds[1] and any(_in_doubt(rest, match.start()) for match in found):
            return []
        if found:
            return [(start + match.start("label"), match["label"]) for match in found]
    return []


def _in_doubt(text: str, start: int) -> bool:
    """Whether the clause up to here denies what follows, or only supposes it."""
    clause = re.split(r"[.!?;:,\n]", text[max(start - LONGEST_CLAUSE, 0) : start])[-1]
    return bool(DOUBT.search(clause))
