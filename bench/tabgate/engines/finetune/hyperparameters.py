"""The kinds of fine-tuning, their hyperparameters, and one tokenized training example."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from tabgate.engines.local.chat_template import TokenIds

LORA, IA3, FULL = "lora", "ia3", "full"


@dataclass(frozen=True)
class Hyperparameters:
    kind: str
    epochs: int
    learning_rate: float
    batch_size: int
    seed: int
    dtype: str

    def steps(self, rows: int) -> int:
        return self.epochs * math.ceil(rows / self.batch_size)

    def __str__(self) -> str:
        return f"{self.kind}, {self.epochs} epochs, rate {self.learning_rate:g}, batch {self.batch_size}"


class TrainingExample(NamedTuple):
    """The tokens of a prompt, and those of its right answer."""

    prompt: TokenIds
    answer: tuple[int, ...]
