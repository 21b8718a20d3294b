"""`tabgate export --layout adapter`: the weights that a case trains, in the format of their own library."""

import json
import shutil
import sys
import tempfile
from pathlib import Path

from tabgate.core.storage import storage_errors
from tabgate.data.splits.training_overlap import TrainedRows
from tabgate.engines.finetune.hyperparameters import FULL
from tabgate.engines.local.adapters import BASE_NAME
from tabgate.engines.local.checkpoints import ADAPTER_CONFIG, Checkpoint
from tabgate.errors import UsageError
from tabgate.models.backends import Backends
from tabgate.models.language.providers import LocalProvider
from tabgate.running.preparation import Setup


def export_adapter(setup: Setup, backends: Backends, folder: Path) -> list[str]:
    """Write the case's trained weights, training them first if they are not cached. The folder appears atomically."""
    model = setup.case.model
    if not (model.tags.learns and isinstance(model.source, LocalProvider) and setup.case.shots != 0):
        raise UsageError("an adapter has to be trained: give --shots, and a --model such as smollm2-135m,finetune=lora")
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise UsageError(f"{folder} is there already, and would be overwritten; name another with --out")
    training, *others = (model.source.training(model, problem, backends) for problem in setup.problems)
    if any(other.key != training.key for other in others):
        raise UsageError(f"the shift {setup.case.shift} trains several models, so there is no one adapter")
    trained = training.weights(_tell_progress)
    with storage_errors("write", folder):
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".") as scratch:
            copy = Path(shutil.copytree(trained.folder, Path(scratch, "weights")))
            if training.recipe.kind != FULL:
                _name_the_base(copy / ADAPTER_CONFIG, training.base.checkpoint)
            table = setup.table
            TrainedRows.of(table.fingerprint, table.features, setup.split.examples, setup.case.template).write(copy)
            copy.replace(folder)
    course = f"the loss went from {trained.losses[0]:.3f} in the first epoch to {trained.losses[-1]:.3f} in the last"
    print(f"trained on {len(training.prompts):,} rows ({training.recipe}); {course}", file=sys.stderr)
    return [str(path) for path in sorted(folder.iterdir())]


def _name_the_base(path: Path, base: Checkpoint) -> None:
    """Name the base model in the adapter's config. Training knew only its path in the Hub's cache."""
    settings = json.loads(path.read_bytes())
    settings |= {BASE_NAME: base.source if base.commit else str(base.folder.resolve()), "revision": base.commit}
    settings["target_modules"] = sorted(settings["target_modules"])
    path.write_text(json.dumps(settings, indent=2, sort_keys=True), "utf-8")


def _tell_progress(done: int, total: int, unit: str = "") -> None:
    """Print the progress at each tenth of the work."""
    if done and (10 * done) // total != (10 * (done - 1)) // total:
        print(f"{done:,}/{total:,} {unit}", file=sys.stderr)
