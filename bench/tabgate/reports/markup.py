"""Markdown in which users' and models' text stays text."""

import re
from collections.abc import Mapping, Sequence

from tabulate import tabulate


def bullet_section(title: str, items: Sequence[str], level: int = 2) -> list[str]:
    return [f"{'#' * level} {title}", "\n".join(f"- {escaped(item)}" for item in items)] if items else []


def table(lines: Sequence[Mapping[str, str]], without: Sequence[str] = ()) -> str:
    titles = [title for title in lines[0] if title not in without and any(line[title] for line in lines)]
    rows = dict.fromkeys(tuple(escaped(line[title]) for title in titles) for line in lines)
    return tabulate(list(rows), [escaped(title) for title in titles], tablefmt="github", disable_numparse=True)


def escaped(text: str) -> str:
    """Names and models' tokens stay text. An underscore inside a word means nothing, nor does a lone bracket."""
    markup = r"[\\`*<>|&~$]|(?<![^\W_])_|_(?![^\W_])|(?<=\])[(\[:]"
    return re.sub(markup, r"\\\g<0>", " ".join(text.split()))


def fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"
