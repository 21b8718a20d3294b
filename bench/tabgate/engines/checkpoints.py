"""Where a model's files are, and which weights exactly they hold."""

from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from importlib import metadata
from pathlib import Path

from tabgate.core.installation import needs_extra
from tabgate.core.storage import file_digest, short_digest
from tabgate.engines.cache import CallCache
from tabgate.errors import ModelUnavailable, first_line

SMALL_FILES = ["*.json", "*.jinja", "*.model", "*.tiktoken", "merges.txt", "vocab.txt"]
WEIGHT_FILES = ["*.safetensors", "pytorch_model*.bin"]
NOT_THE_MODEL = ["*/*", "consolidated*", "trainer_state.json"]


def installed_version(package: str, extra: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        raise ModelUnavailable(f"this model needs {package}; {needs_extra(extra)}") from None


@dataclass(frozen=True)
class Checkpoint:
    """A folder with a configuration and a tokenizer. A Hub model's weights are downloaded only when needed."""

    source: str
    folder: Path
    identity: str
    commit: str | None = None

    def with_weights(self) -> Path:
        if self.commit:
            quiet = any(any(self.folder.glob(pattern)) for pattern in WEIGHT_FILES)
            for pattern in WEIGHT_FILES:
                if any(_download(self.source, self.commit, [pattern], quiet).glob(pattern)):
                    break
        return self.folder


def open_checkpoint(source: str, revision: str | None, cache: CallCache) -> Checkpoint:
    """A local folder is known by the content of its files, and a Hub model by its commit."""
    folder = Path(source).expanduser()
    if folder.is_dir():
        if not (folder / "config.json").is_file():
            raise ModelUnavailable(f"{source} is not a checkpoint: it has no config.json")
        return Checkpoint(source, folder, _content_digest(folder, cache))
    if source.startswith((".", "~")) or folder.is_absolute() or source.count("/") > 1:
        raise ModelUnavailable(f"there is no checkpoint folder {source}")
    installed_version("huggingface_hub", "local")
    folder = _download(source, revision, SMALL_FILES, quiet=True)
    return Checkpoint(source, folder, f"{source}@{folder.name[:12]}", commit=folder.name)


def _download(repository: str, revision: str | None, patterns: list[str], quiet: bool) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    try:
        with disable_progress_bars() if quiet else nullcontext():
            folder = snapshot_download(
                repository, revision=revision, allow_patterns=patterns, ignore_patterns=NOT_THE_MODEL
            )
    except Exception as error:  # The client lets its transport's own errors through.
        raise ModelUnavailable(
            f"cannot get {repository} from the Hugging Face Hub ({first_line(error)}); "
            "check the name, the network and HF_TOKEN, or name a local folder as hf:./PATH"
        ) from None
    return Path(folder)


def _content_digest(folder: Path, cache: CallCache) -> str:
    files = {path for pattern in SMALL_FILES + WEIGHT_FILES for path in folder.glob(pattern)}
    digests = {}
    try:
        for path in files - {path for pattern in NOT_THE_MODEL[1:] for path in folder.glob(pattern)}:
            # The change time cannot be set back, so a file overwritten in place is always read again.
            stat = path.stat()
            state = ["file", str(path.resolve()), stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]
            digests[path.name] = cache.remember(state, partial(file_digest, path), bytes.hex)
    except OSError as error:
        raise ModelUnavailable(f"cannot read the checkpoint {folder}: {first_line(error)}") from None
    return f"sha256:{short_digest(digests)}"
