"""Finds or downloads a model's files, and identifies its exact weights."""

import json
import re
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from importlib import metadata
from pathlib import Path
from typing import Any

from tabgate.core.hashing import file_digest, short_digest
from tabgate.core.installation import install_extra_hint
from tabgate.core.version_control import LFS_REASON, is_lfs_pointer
from tabgate.engines.cache.call_cache import CallCache
from tabgate.errors import ModelUnavailable, first_line

SMALL_FILES = ["*.json", "*.jinja", "*.model", "*.tiktoken", "merges.txt", "vocab.txt"]
WEIGHT_FILES = ["*.safetensors", "pytorch_model*.bin"]
IGNORED_FILES = ["*/*", "consolidated*", "trainer_state.json"]
TOKENIZER_FILES = ["tokenizer.json", "vocab.json", "vocab.txt", "tekken.json", "*.model", "*.tiktoken"]
CONFIG, ADAPTER_CONFIG = "config.json", "adapter_config.json"
ADAPTER_WEIGHTS = ["adapter_model.safetensors", "adapter_model.bin"]
GGUF_HINT = (
    "GGUF files are not loaded here; serve it, as with llama-server, and name it as openai:NAME,base_url=ADDRESS"
)


def installed_version(package: str, extra: str, needed_by: str = "this model") -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        raise ModelUnavailable(f"{needed_by} needs {package}; {install_extra_hint(extra)}") from None


@dataclass(frozen=True)
class Checkpoint:
    """A folder with a model, an adapter or both. A Hub model's weights are downloaded only when needed."""

    source: str
    folder: Path
    cache: CallCache
    commit: str | None = None

    @cached_property
    def identity(self) -> str:
        """The model's commit on the Hub, or a digest of its files. Any adapter is left out."""
        if self.commit:
            return f"{self.source}@{self.commit[:12]}"
        files = {path for pattern in SMALL_FILES + WEIGHT_FILES for path in self.folder.glob(pattern)}
        others = {path for pattern in (*IGNORED_FILES[1:], "adapter_*") for path in self.folder.glob(pattern)}
        return f"sha256:{short_digest({path.name: self.digest_of(path) for path in files - others})}"

    @property
    def has_adapter(self) -> bool:
        return (self.folder / ADAPTER_CONFIG).is_file()

    @property
    def has_model(self) -> bool:
        """Whether it holds full weights. Some trainers save only a config beside an adapter."""
        if not (self.folder / CONFIG).is_file():
            return False
        if not self.has_adapter:
            return True
        weights = (path for pattern in WEIGHT_FILES for path in self.download_weights().glob(pattern))
        return any(path.name not in ADAPTER_WEIGHTS for path in weights)

    @property
    def has_tokenizer(self) -> bool:
        return any(any(self.folder.glob(pattern)) for pattern in TOKENIZER_FILES)

    def read(self, name: str) -> dict[str, Any]:
        """Read one of its JSON files. A missing file gives an empty dict."""
        path = self.folder / name
        try:
            return dict(json.loads(path.read_bytes())) if path.is_file() else {}
        except (OSError, ValueError, TypeError) as error:
            raise ModelUnavailable(f"cannot load {self.source}: {name}: {first_line(error)}") from None

    def download_weights(self, patterns: list[str] = WEIGHT_FILES) -> Path:
        if self.commit:
            quiet = any(any(self.folder.glob(pattern)) for pattern in patterns)
            for pattern in patterns:
                if any(_download(self.source, self.commit, [pattern], quiet).glob(pattern)):
                    break
        return self.folder

    def digest_of(self, path: Path) -> str:
        try:
            # The change time cannot be set back, so a file overwritten in place is always read again.
            stat = path.stat()
            state = ["file", str(path.resolve()), stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]
            return self.cache.get_or_compute(state, partial(file_digest, path), bytes.hex, counted=False)
        except OSError as error:
            raise ModelUnavailable(f"cannot read the checkpoint {self.folder}: {first_line(error)}") from None


def open_checkpoint(source: str, revision: str | None, cache: CallCache) -> Checkpoint:
    folder = Path(source).expanduser()
    if folder.suffix.lower() == ".gguf":
        raise ModelUnavailable(f"{source}: {GGUF_HINT}")
    if folder.is_dir():
        _refuse_lfs_pointers(source, folder)
        checkpoint = Checkpoint(source, folder, cache)
    elif folder.is_file():
        raise ModelUnavailable(f"{source} is a file; name the folder that holds the checkpoint")
    elif source.startswith((".", "~")) or folder.is_absolute() or source.count("/") > 1:
        raise ModelUnavailable(f"there is no checkpoint folder {source}")
    else:
        installed_version("huggingface_hub", "local")
        folder = _download(source, revision, SMALL_FILES, quiet=True)
        checkpoint = Checkpoint(source, folder, cache, commit=folder.name)
    if checkpoint.has_adapter:
        return checkpoint
    if any((folder / name).is_file() for name in ADAPTER_WEIGHTS):
        raise ModelUnavailable(f"{source} has an adapter's weights, and no {ADAPTER_CONFIG} to apply them by")
    if not checkpoint.has_model:
        if any(folder.glob("*.gguf")) or re.search("(?i)-gguf$", source):
            raise ModelUnavailable(f"{source}: {GGUF_HINT}")
        raise ModelUnavailable(f"{source} is not a checkpoint: it has no {CONFIG}")
    return checkpoint


def _refuse_lfs_pointers(source: str, folder: Path) -> None:
    """Refuse a checkpoint that was cloned without its large files. One format of the weights is enough."""
    weights = next(filter(None, (sorted(folder.glob(pattern)) for pattern in WEIGHT_FILES)), [])
    for path in (*weights, folder / "tokenizer.json"):
        with suppress(OSError):
            if is_lfs_pointer(path):
                raise ModelUnavailable(f"cannot load {source}: {path.name}: {LFS_REASON}")


def _download(repository: str, revision: str | None, patterns: list[str], quiet: bool) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    try:
        with disable_progress_bars() if quiet else nullcontext():
            folder = snapshot_download(
                repository, revision=revision, allow_patterns=patterns, ignore_patterns=IGNORED_FILES
            )
    except Exception as error:  # The client lets its transport's own errors through.
        raise ModelUnavailable(
            f"cannot get {repository} from the Hugging Face Hub ({first_line(error)}); "
            "check the name, the network and HF_TOKEN, or name a local folder as hf:./PATH"
        ) from None
    return Path(folder)
