"""Small helpers for the text of messages and reports: plurals, lists and escaping."""

import re
from collections.abc import Iterable


def pluralize(count: int, noun: str) -> str:
    """Return a count with its noun, in the singular or the plural.

    >>> pluralize(1, "case"), pluralize(1200, "case")
    ('1 case', '1,200 cases')
    """
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def join_words(words: Iterable[str], most: int = 6) -> str:
    """Join words with commas and `and`. Beyond `most` words, the rest are only counted.

    >>> join_words(["a"]), join_words(["a", "b", "c"]), join_words("abcd", most=2)
    ('a', 'a, b and c', 'a, b and 2 more')
    """
    items = list(words)
    if len(items) > most + 1:
        items[most:] = [f"{len(items) - most:,} more"]
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else "".join(items)


def join_sentences(*parts: str) -> str:
    """Join the parts that are not empty into one paragraph."""
    return " ".join(part for part in parts if part)


def escape_control_characters(text: str) -> str:
    """Escape control characters, so that a model's reply cannot send commands to the terminal."""
    if text.replace("\n", "").isprintable():
        return text
    return "".join(letter if letter.isprintable() or letter == "\n" else repr(letter)[1:-1] for letter in text)


def id_safe(text: str) -> str:
    """Replace each character that a case's id cannot hold, such as a space or an accented letter, with `_`."""
    return re.sub(r"[^\w.:+-]", "_", text, flags=re.ASCII)
