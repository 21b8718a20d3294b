"""Counts and strangers' text, as messages and reports write them."""

import re
from collections.abc import Iterable


def counted(count: int, noun: str) -> str:
    """
    >>> counted(1, "case"), counted(1200, "case")
    ('1 case', '1,200 cases')
    """
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def listed(words: Iterable[str], most: int = 6) -> str:
    """
    >>> listed(["a"]), listed(["a", "b", "c"]), listed("abcd", most=2)
    ('a', 'a, b and c', 'a, b and 2 more')
    """
    items = list(words)
    if len(items) > most + 1:
        items[most:] = [f"{len(items) - most:,} more"]
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else "".join(items)


def sentences(*parts: str) -> str:
    """Those that are not empty, as one paragraph."""
    return " ".join(part for part in parts if part)


def printable(text: str) -> str:
    """A model's or a service's text may hold escape codes, which are shown and not obeyed."""
    if text.replace("\n", "").isprintable():
        return text
    return "".join(letter if letter.isprintable() or letter == "\n" else repr(letter)[1:-1] for letter in text)


def as_in_an_id(text: str) -> str:
    """A case's id has `_` for a space, a sign or an accented letter."""
    return re.sub(r"[^\w.:+-]", "_", text, flags=re.ASCII)
