"""The provider `ngram:N`: a language model that knows nothing but its prompt, read N characters at a time."""

import math
from collections import Counter
from collections.abc import Generator, Sequence

import tabgate

ALPHABET = 256


class NgramProvider(tabgate.LanguageProvider):
    def check(self, model: tabgate.ModelSpec) -> None:
        if not model.location.isdecimal() or not 1 <= int(model.location) <= 20:
            raise ValueError("write it as ngram:N, with N from 1 to 20")

    def engine(self, model: tabgate.ModelSpec, backends: tabgate.Backends) -> tabgate.Engine:
        return NgramEngine(int(model.location))


class NgramEngine(tabgate.Engine):
    def __init__(self, length: int) -> None:
        self.length = length

    @property
    def identity(self) -> dict[str, str]:
        """All that decides a reply, since replies are cached under it. Raise `method` with any change to the code."""
        return {"engine": "ngram", "weights": f"{self.length}-grams", "method": "1"}

    def score(
        self, prompts: Sequence[tabgate.Prompt], labels: Sequence[str]
    ) -> Generator[tuple[int, tabgate.Reply], None, None]:
        for position, prompt in enumerate(prompts):
            text = prompt.user
            sizes = range(self.length + 1)
            counts = Counter(text[start : start + size] for size in sizes for start in range(len(text) - size + 1))
            logprobs = [self._logprob(counts, text[-self.length :], label) for label in labels]
            yield position, tabgate.Reply(logprobs, prompt_tokens=len(text))

    def _logprob(self, counts: Counter[str], before: str, label: str) -> float:
        """Each longer context refines the estimate of the shorter one."""
        total = 0.0
        for letter in label:
            probability = 1 / ALPHABET
            for size in range(min(self.length - 1, len(before)) + 1):
                context = before[len(before) - size :]
                probability = (counts[context + letter] + probability) / (counts[context] + 1)
            total += math.log(probability)
            before += letter
        return total
