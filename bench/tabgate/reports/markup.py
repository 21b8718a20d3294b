"""Markdown in which users' and models' text stays text."""

import re
from collections.abc import Mapping, Sequence

from tabgate.reports.section import Bold

WIDEST_PADDING = 60


def bullet_section(title: str, items: Sequence[str], level: int = 2) -> list[str]:
    return [f"{'#' * level} {title}", "\n".join(f"- {escaped(item)}" for item in items)] if items else []


def table(lines: Sequence[Mapping[str, str]], without: Sequence[str] = ()) -> str:
    titles = [title for title in lines[0] if title not in without and any(line[title] for line in lines)]
    heading = [escaped(title) for title in titles]
    rows = list(dict.fromkeys(tuple(_cell(line[title]) for title in titles) for line in lines))
    widths = [min(max(3, *map(len, column)), WIDEST_PADDING) for column in zip(heading, *rows, strict=True)]
    top, *rest = ("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in (heading, *rows))
    return "\n".join([top, "|" + "".join("-" * (width + 2) + "|" for width in widths), *rest])


def _cell(text: str) -> str:
    return f"**{escaped(text)}**" if isinstance(text, Bold) else escaped(text)


def escaped(text: str) -> str:
    """Names and models' tokens stay text. An underscore inside a word means nothing, nor does a lone bracket."""
    markup = r"[\\`*<>|&~$]|(?<![^\W_])_|_(?![^\W_])|(?<=\])[(\[:]"
    return re.sub(markup, r"\\\g<0>", " ".join(text.split()))


def fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"
