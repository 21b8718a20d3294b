r"""Extracts the label or the number from a generated reply. A reply with no answer, or two different ones, is invalid.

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

from tabgate.engines.reasoning_tags import split_off_reasoning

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
    """Return the patterns for an answer in JSON, and those for plain text."""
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


LABEL_PATTERNS, QUANTITY_PATTERNS = _patterns(LABEL, WORD), _patterns(QUANTITY, rf"(?:{WORD}|value|estimate)")
NEGATION_OR_HEDGE = re.compile(
    r"n't|\b(?:not|never|if|unless|whether|unlikely|doubt|chance|probability)\b", re.IGNORECASE
)
LONGEST_CLAUSE = 200
# Its square, and the square of that, still fit a float.
LARGEST = 1e70


class Answer(NamedTuple):
    """The index of a label, and where in the reply it stands."""

    label: int
    offset: int


def parse_label(text: str, labels: Sequence[str]) -> Answer | None:
    """Return the label that a reply gives, or None.

    >>> parse_label('<think>0?</think> {"class": "1"}', ["0", "1"])
    Answer(label=1, offset=29)
    >>> parse_label("Not sure, since the row is short.", ["No", "Not sure"])
    Answer(label=1, offset=0)
    """
    in_digits = all(label.isdecimal() for label in labels)
    found = _mentions(text, LABEL_PATTERNS if in_digits else _patterns_for_words(tuple(labels)))
    said = {_as_listed(label, labels) for _, label in found}
    if len(said) != 1 or not said <= set(labels):
        return None
    # The first mention is where the model decides. Any later one only repeats it.
    return Answer(labels.index(said.pop()), min(offset for offset, _ in found))


@lru_cache(maxsize=64)
def _patterns_for_words(labels: tuple[str, ...]) -> tuple[list[str], list[str]]:
    """Return the patterns for labels that are words, which may also open a sentence, as in `Yes, because ...`."""
    choices = "|".join(map(re.escape, sorted(labels, key=len, reverse=True)))
    word = rf"(?P<label>{choices})(?!\w)"
    in_json, in_text = _patterns(word, WORD)
    return in_json, [*in_text, rf"\A\s*+{OPENING}{word}{CLOSING}(?=[,.!;](?!\s*+(?:or )?(?:{choices})(?!\w)))"]


def _as_listed(written: str, labels: Sequence[str]) -> str:
    """Return the label that `written` spells. Letter case matters only if it tells two labels apart."""
    alike = [label for label in labels if label.casefold() == written.casefold()]
    return alike[0] if len(alike) == 1 else written


def parse_number(text: str, truncated: bool = False) -> float | None:
    """Return the number that a reply gives, or None. One that ends a `truncated` reply may be cut, and is refused.

    >>> parse_number("The answer is $1,250.50.")
    1250.5
    """
    found = _mentions(text, QUANTITY_PATTERNS)
    if truncated and any(not text[offset + len(number) :].strip(".,") for offset, number in found):
        return None
    said = {float(number.replace(",", "").replace("\u2212", "-")) for _, number in found}
    return said.pop() if len(said) == 1 and abs(next(iter(said))) < LARGEST else None


def _mentions(text: str, kinds: tuple[list[str], list[str]]) -> list[tuple[int, str]]:
    """Return the offset and the text of each answer that follows any reasoning."""
    start, rest = split_off_reasoning(text)
    for patterns in kinds:
        found = [match for pattern in patterns for match in re.finditer(pattern, rest, re.IGNORECASE | re.MULTILINE)]
        if patterns is kinds[1] and any(_is_negated(rest, match.start()) for match in found):
            return []
        if found:
            return [(start + match.start("label"), match["label"]) for match in found]
    return []


def _is_negated(text: str, start: int) -> bool:
    """Whether the clause up to here denies what follows, or only supposes it."""
    clause = re.split(r"[.!?;:,\n]", text[max(start - LONGEST_CLAUSE, 0) : start])[-1]
    return bool(NEGATION_OR_HEDGE.search(clause))
