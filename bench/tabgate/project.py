"""A user's project: its settings, and the models and datasets that they declare."""

import os
import re
from pathlib import Path

from tabgate.core.settings import Settings, load_settings
from tabgate.data.catalog import register_dataset
from tabgate.models.specs import register_model

GOLDEN_FOLDER = "golden"
REPORTS_FOLDER = "reports"


def open_project(start: Path | None = None) -> Settings:
    settings = load_settings(start)
    for name, spec in settings.models.items():
        register_model(name, _anchored(spec, settings.root))
    for name, fields in settings.datasets.items():
        register_dataset(name, **fields)
    return settings


def _anchored(spec: str, root: Path) -> str:
    """A relative path in the settings is relative to the project, wherever the command is typed."""
    if root.resolve() == Path.cwd().resolve():
        return spec
    spec = re.sub(r"^file:\s*(?![/~])", lambda _: f"file:{os.path.relpath(root)}/", spec)
    return re.sub(r"^(hf:)?(?=\.\.?/)", lambda _: f"hf:./{os.path.relpath(root)}/", spec)
