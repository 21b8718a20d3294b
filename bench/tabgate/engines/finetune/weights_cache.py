"""Describes a fine-tuning job, and caches the weights that it produces. Nothing here imports torch.

Trained weights are kept in `trained-v1` in the cache folder, by their base, their settings and the very prompts and
answers. So a model is trained once for all shifts of its test rows, and once for all workers on a machine.
`--bench-fresh` trains again. Weights appear there whole or not at all. `full` keeps a whole checkpoint for each case;
delete the folder to reclaim its space.

A case's time includes its training. `tabgate export --layout adapter` writes a case's adapter in PEFT's own format, and
trains it first if need be. For `full`, it writes a checkpoint. It overwrites nothing.
"""

import json
import shutil
import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from tabgate.core.cache_statistics import CacheStatistics
from tabgate.core.hashing import digest, file_digest, short_digest
from tabgate.core.storage import DECODE_ERRORS, storage_errors
from tabgate.engines.cache.call_cache import CallCache
from tabgate.engines.finetune.hyperparameters import FULL, Hyperparameters, TrainingExample
from tabgate.engines.interface import Prompt
from tabgate.engines.local.checkpoints import installed_version
from tabgate.engines.local.model import LocalModel
from tabgate.engines.progress import Progress
from tabgate.errors import ModelError, first_line

FOLDER = "trained-v1"
# Part of the key of trained weights. Raise it with any change to how they are trained.
TRAINING_VERSION = "1"


class TrainedWeights(NamedTuple):
    """A folder of trained weights, their digest, the mean loss of each epoch, and the training time."""

    folder: Path
    digest: str
    losses: list[float]
    seconds: float


@dataclass(frozen=True)
class FineTuningJob:
    """One fine-tuning of `base`. With `ended`, the model also learns to stop after each answer."""

    base: LocalModel
    recipe: Hyperparameters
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
        return digest(["training", TRAINING_VERSION, self.base.identity, libraries, machine, vars(self.recipe), taught])

    def examples(self) -> list[TrainingExample]:
        """Tokenize the examples. Each answer gets exactly the tokens that are scored at test time."""
        ending = (self.base.end_token(self.prompts[0]),) if self.ended else ()
        examples = []
        for prompt, answer in zip(self.prompts, self.answers, strict=True):
            (join,) = self.base.tokenize_with_labels([prompt], [answer], self.ended)
            examples.append(TrainingExample(join.context, join.paths[0] + ending))
        return examples

    def stored(self) -> TrainedWeights | None:
        try:
            entry = json.loads(self.cache.get([self.key])[self.key])
            trained = TrainedWeights(self.cache.folder / FOLDER / entry["folder"], entry["digest"], *entry["course"])
            whole = all((trained.folder / name).stat().st_size == size for name, size in entry["sizes"].items())
        except (*DECODE_ERRORS, OSError):
            return None
        return trained if whole else None

    def weights(self, progress: Progress) -> TrainedWeights:
        """Return the cached weights, or train them. Another process that wants the same weights waits."""
        trained = self.stored()
        if trained is None:
            root = self.cache.folder / FOLDER
            with storage_errors("write", root):
                root.mkdir(parents=True, exist_ok=True)
                with FileLock(root / f".{self.key}.lock"):
                    trained = self.stored() or self._train(root, progress)
        stored_by = [run for _, run in self.cache.find([self.key]).values()]
        self.cache.count(CacheStatistics.TRAININGS, 1, stored_by)
        return trained

    def _train(self, root: Path, progress: Progress) -> TrainedWeights:
        examples = self.examples()
        self.base.checkpoint.download_weights()
        with self.base.loading():
            from tabgate.engines.finetune.training import train
        # Only the holder of the lock writes here, so what it finds is the remains of a run that was killed.
        scratch = root / f".{self.key}.partial"
        shutil.rmtree(scratch, ignore_errors=True)
        started = time.perf_counter()
        try:
            losses = train(self.base, examples, self.recipe, self.device, scratch, progress)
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
