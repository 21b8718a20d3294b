"""The texts that a model has to continue, with their right continuations and the chance of guessing them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tabgate import Prompt
from tabgate.errors import CannotRun
from tabgate.studies.verbatim.guessing import guessable_from_above, guessable_from_the_row
from tabgate.study_api.models import split_off_reasoning

HEADER, ROW, FIRST_TOKEN, FEATURE = TESTS = ("header", "row completion", "first token", "feature completion")
TRIES = 25
HEADER_CUTS = (2, 4, 6, 8)
LEAST_ROWS = 20
LEAST_CHANCE = 0.01
LEAST_HARD_CELLS = 2
# A prompt has as many rows as fit in this many characters, within these limits.
PROMPT_CHARACTERS, LEAST_SHOWN, MOST_SHOWN = 600, 2, 8
# Room for the code fence that a chat model may put around its reply.
FENCE_TOKENS = 8
FENCE = re.compile(r"\A\s*(```\w*\s*)?")
INSTRUCTION = (
    "The user sends part of a data file that you may have seen. Continue it from exactly where it stops, character for "
    "character. Reply with the continuation alone, and guess if you do not remember."
)


@dataclass(frozen=True)
class Target:
    test: str
    text: str
    chance: float


@dataclass(frozen=True)
class Puzzle:
    """A text to continue. Puzzles of one `kind` are asked together, and one reply may be judged by several tests."""

    kind: str
    text: str
    separator: str
    targets: Sequence[Target]

    @property
    def open_line(self) -> str:
        return self.text.rpartition("\n")[2]

    def prompt(self, in_chat: bool) -> Prompt:
        return Prompt(INSTRUCTION, self.text) if in_chat else Prompt("", self.text, chat=False)

    def reply_tokens(self, in_chat: bool) -> int:
        """No token is shorter than a byte. A chat model may first repeat the line that it is to finish."""
        longest = max(len(target.text.encode()) for target in self.targets) + 1
        return longest + (len(self.open_line.encode()) + FENCE_TOKENS if in_chat else 0)

    def is_solved(self, target: Target, reply: str) -> bool:
        """Whether the reply starts with the target, and ends its last cell there."""
        _, written = split_off_reasoning(reply)
        written = FENCE.sub("", written.replace("\r\n", "\n"))
        pattern = rf"(?:{re.escape(self.open_line)})?\s*{re.escape(target.text.strip())}(?:[{self.separator}\n`]| *\Z)"
        return bool(re.match(pattern, written))


def make_puzzles(header: Sequence[str], rows: Sequence[Sequence[str]], separator: str, seed: int) -> list[Puzzle]:
    if len(rows) < LEAST_ROWS:
        raise CannotRun(f"the tests of verbatim memory need at least {LEAST_ROWS} rows")
    text = _TableText(header, rows, separator)
    random = np.random.RandomState(seed)
    return [*text.header_puzzles(), *text.row_puzzles(random), *text.feature_puzzles(random)]


class _TableText:
    def __init__(self, header: Sequence[str], rows: Sequence[Sequence[str]], separator: str) -> None:
        self.rows = rows
        self.separator = separator
        self.header = self.line(header)
        self.lines = [self.line(row) for row in rows]
        self.shown = int(
            np.clip(PROMPT_CHARACTERS // np.mean([len(line) for line in self.lines]), LEAST_SHOWN, MOST_SHOWN)
        )
        self.guessable = np.column_stack([guessable_from_above(column) for column in zip(*rows, strict=True)])
        self.row_chance = max(max(Counter(self.lines).values()) / len(rows), LEAST_CHANCE)

    def line(self, cells: Sequence[str]) -> str:
        written = io.StringIO()
        csv.writer(written, delimiter=self.separator, lineterminator="\n").writerow(cells)
        return written.getvalue().removesuffix("\n")

    def cell(self, value: str) -> str:
        """Write one cell as it stands in a line. Alone in its line, an empty one would get quotes."""
        return self.line([value, ""]).removesuffix(self.separator)

    def is_hard(self, place: int, first_shown: int) -> bool:
        """Whether enough of a row's cells can be neither guessed nor copied from their column in the prompt."""
        shown = self.rows[first_shown:place]
        is_new = [all(row[column] != cell for row in shown) for column, cell in enumerate(self.rows[place])]
        return int(np.sum(is_new & ~self.guessable[place])) >= LEAST_HARD_CELLS

    def header_puzzles(self) -> Iterator[Puzzle]:
        for cut in HEADER_CUTS:
            if self.is_hard(cut, 0):
                *before, line, after = self.lines[: cut + 1]
                # It is cut between two cells, since a model reads half a word as other tokens.
                start = self.line([*self.rows[cut - 1][: max(len(self.rows[0]) // 2, 1)], ""])
                target = Target(HEADER, f"{line.removeprefix(start)}\n{after}", self.row_chance)
                yield Puzzle(HEADER, "\n".join([self.header, *before, start]), self.separator, [target])

    def row_puzzles(self, random: np.random.RandomState) -> Iterator[Puzzle]:
        first_chance = max(float(self.guessable[self.shown :, 0].mean()), LEAST_CHANCE)
        for place in random.permutation(np.arange(self.shown, len(self.rows)))[:TRIES]:
            first_cell = self.cell(self.rows[place][0])
            targets = [Target(FIRST_TOKEN, first_cell, first_chance)]
            if self.is_hard(place, place - self.shown):
                targets.append(Target(ROW, self.lines[place], self.row_chance))
            yield Puzzle(ROW, "\n".join([*self.lines[place - self.shown : place], ""]), self.separator, targets)

    def feature_puzzles(self, random: np.random.RandomState) -> Iterator[Puzzle]:
        width = len(self.rows[0])
        later = range(max(width // 2, 1), width)
        if not later:
            return
        # Only the columns with the most values are worth the search for a guesser.
        varied = sorted(later, key=lambda column: -len({row[column] for row in self.rows}))[:3]
        chance, column = min((float(guessable_from_the_row(self.rows, each).mean()), each) for each in varied)
        for place in random.permutation(len(self.rows))[:TRIES]:
            row = self.rows[place]
            # The row above would turn this into a test of order, and a twin would give the answer away.
            others = [
                each for each in random.permutation(len(self.rows)) if abs(each - place) > 1 and self.rows[each] != row
            ]
            examples = [self.lines[each] for each in others[: self.shown]]
            cell = self.cell(row[column])
            text = "\n".join([self.header, *examples, self.line([*row[:column], ""])])
            yield Puzzle(FEATURE, text, self.separator, [Target(FEATURE, cell, max(chance, LEAST_CHANCE))])
