"""What a model is fine-tuned on and how, and the cache of the weights that come of it. None of this needs torch.

Trained weights are kept in `trained-v1` in the cache folder, by their base, their settings and the very prompts and
answers. So a model is trained once for all shifts of its test rows, and once for all workers on a machine.
`--bench-fresh` trains again. Weights appear there whole or not at all. `full` keeps a whole checkpoint for each case;
delete the folder to reclaim its space.

A case's time includes its training. `tabgate export --layout adapter` writes a case's adapter in PEFT's own format, and
trains it first if need be. For `full`, it writes a checkpoint. It overwrites nothing.
"""

import json
import math
import shutil
import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from tabgate.core.context import Reuse
from tabgate.core.storage import DAMAGE, digest, explained, file_digest, short_digest
from tabgate.engines.cache import CallCache
from tabgate.engines.cached import Progress
from tabgate.engines.calls import Prompt
from tabgate.engines.chat import Ids
from tabgate.engines.checkpoints import installed_version
from tabgate.engines.local import LocalModel
from tabgate.errors import ModelError, first_line

LORA, IA3, FULL = "lora", "ia3", "full"
FOLDER = "trained-v1"
# Part of the key of trained weights. Raise it with any change to how they are trained.
METHOD = "1"


@dataclass(frozen=True)
class Recipe:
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


class Lesson(NamedTuple):
    """The tokens of a prompt, and those of its right answer."""

    prompt: Ids
    answer: tuple[int, ...]


class Trained(NamedTuple):
    """`losses` has the mean of each epoch. `digest` is that of the weights."""

    folder: Path
    digest: str
    losses: list[float]
    seconds: float


@dataclass(frozen=True)
class Training:
    """One fine-tuning of `base`. If the answers are `ended`, the model also learns to stop after each."""

    base: LocalModel
    recipe: Recipe
    device: str
    prompts: Sequence[Prompt]
    answers: Sequence[str]
    ended: bool
    cache: CallCache

    @cached_property
    def key(self) -> str:
        libraries = [installed_version("torch", "local")]
        if self.recipe.kind != FULL:
            libraries.append(installed_version("peft", "finetune", needed_by=f"finetune={self.recipe.kind}"))
        taught = [[prompt.digest.hex() for prompt in self.prompts], list(self.answers), self.ended]
        machine = self.device.partition(":")[0]
        return digest(["training", METHOD, self.base.identity, libraries, machine, vars(self.recipe), taught])

    def lessons(self) -> list[Lesson]:
        """Each answer has the very tokens that are scored for it."""
        ending = (self.base.end_token(self.prompts[0]),) if self.ended else ()
        lessons = []
        for prompt, answer in zip(self.prompts, self.answers, strict=True):
            (join,) = self.base.join([prompt], [answer], self.ended)
            lessons.append(Lesson(join.context, join.paths[0] + ending))
        return lessons

    def stored(self) -> Trained | None:
        try:
            entry = json.loads(self.cache.get([self.key])[self.key])
            trained = Trained(self.cache.folder / FOLDER / entry["folder"], entry["digest"], *entry["course"])
            whole = all((trained.folder / name).stat().st_size == size for name, size in entry["sizes"].items())
        except (*DAMAGE, OSError):
            return None
        return trained if whole else None

    def weights(self, progress: Progress) -> Trained:
        """From the cache, or else trained now. A process that wants the same ones meanwhile waits for them."""
        trained = self.stored()
        if trained is None:
            root = self.cache.folder / FOLDER
            with explained("write", root):
                root.mkdir(parents=True, exist_ok=True)
                with FileLock(root / f".{self.key}.lock"):
                    trained = self.stored() or self._train(root, progress)
        stored_by = [run for _, run in self.cache.find([self.key]).values()]
        self.cache.count(Reuse.TRAININGS, 1, stored_by)
        return trained

    def _train(self, root: Path, progress: Progress) -> Trained:
        lessons = self.lessons()
        self.base.checkpoint.with_weights()
        with self.base.loading():
            from tabgate.engines.training import train
        # Only the holder of the lock writes here, so what it finds is the remains of a run that was killed.
        scratch = root / f".{self.key}.partial"
        shutil.rmtree(scratch, ignore_errors=True)
        started = time.perf_counter()
        try:
            losses = train(self.base, lessons, self.recipe, self.device, scratch, progress)
            course = [losses, time.perf_counter() - started]
            sizes = {path.name: path.stat().st_size for path in scratch.iterdir()}
            weights = short_digest([file_digest(path).hex() for path in sorted(scratch.glob("*.safetensors"))])
            # A fresh run trains again, while another run may still be reading the earlier weights.
            folder = scratch.rename(root / f"{self.key[:16]}-{uuid.uuid4().hex[:8]}")
        except (RuntimeError, IndexError) as error:
            raise ModelError(f"fine-tuning {self.base.source} failed on {self.device}: {first_line(error)}") from None
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
        entry = {"folder": folder.name, "digest": f"sha256:{weights}", "course": course, "sizes": sizes}
        self.cache.put(self.key, json.dumps(entry).encode())
        trained = self.stored()
        assert trained
        return trained
