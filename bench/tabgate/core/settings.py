"""Project settings, from `[tool.tabgate]` and the `TABGATE_*` variables, and the types of what users declare."""

import calendar
import datetime
import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

import platformdirs
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from tabgate.core.registry import unknown
from tabgate.errors import UsageError


class Declaration(BaseModel):
    """A frozen record that users write in TOML, where a misspelt key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)


D = TypeVar("D", bound=Declaration)


def declare(kind: type[D], fields: Mapping[str, Any], where: str) -> D:
    """Validate a declaration, reporting its first fault in one line."""
    strangers = [key for key in fields if key not in kind.model_fields]
    if strangers:
        raise UsageError(f"{where}: {unknown('key', strangers[0], kind.model_fields)}")
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        fault = error.errors()[0]
        key = ".".join(map(str, fault["loc"]))
        raise UsageError(": ".join(filter(None, [where, key, fault["msg"].removeprefix("Value error, ")]))) from None


def _listed(value: Any) -> Any:
    return [name.strip() for name in value.split(",")] if isinstance(value, str) else value


class Thresholds(Declaration):
    """When the gate fails a case. docs/gate.md describes each field."""

    model_config = ConfigDict(allow_inf_nan=False)

    floor: float = Field(default=0.01, ge=0)
    pooled_floor: float = Field(default=0.005, ge=0)
    tolerance: float | None = Field(default=None, ge=0)
    alpha: float = Field(default=0.05, gt=0, lt=1)
    ceiling: float = Field(default=0.10, ge=0)
    max_invalid_rate: float = Field(default=0.02, ge=0, le=1)
    min_label_mass: float = Field(default=0.02, ge=0, le=1)
    checks: Annotated[tuple[str, ...], BeforeValidator(_listed)] = ()
    min: dict[str, float] = {}
    max: dict[str, float] = {}
    max_cost_per_row: float | None = Field(default=None, ge=0)
    max_seconds_per_row: float | None = Field(default=None, ge=0)
    fail_on_drift: bool = False


class SearchSteps(Declaration):
    """How many settings a tuned baseline tries in each profile."""

    quick: int = Field(default=8, ge=0, le=1000)
    full: int = Field(default=25, ge=0, le=1000)


class Settings(Declaration):
    root: Path = Field(default_factory=Path.cwd)
    data_dirs: tuple[Path, ...] = ()
    models: dict[str, str] = {}
    datasets: dict[str, dict[str, Any]] = {}
    templates: dict[str, dict[str, Any]] = {}
    gate: Thresholds = Thresholds()
    search_steps: SearchSteps = SearchSteps()

    @property
    def data_folders(self) -> list[Path]:
        """Where tables are looked for before any download, in order."""
        named = [Path(entry) for entry in os.environ.get("TABGATE_DATA_DIR", "").split(os.pathsep) if entry]
        listed = [self.root / folder.expanduser() for folder in self.data_dirs]
        return [folder.expanduser().resolve() for folder in named + listed]

    @property
    def cache_dir(self) -> Path:
        return Path(os.environ.get("TABGATE_CACHE_DIR") or platformdirs.user_cache_dir("tabgate")).expanduser()

    @property
    def offline(self) -> bool:
        return os.environ.get("TABGATE_OFFLINE", "").lower() not in {"", "0", "false", "no"}


def load_settings(start: Path | None = None) -> Settings:
    """The settings in the nearest pyproject.toml at or above `start`."""
    start = start or Path.cwd()
    for folder in (start, *start.parents):
        path = folder / "pyproject.toml"
        if path.is_file():
            try:
                fields = tomllib.loads(path.read_text("utf-8-sig")).get("tool", {}).get("tabgate", {})
            except ValueError as error:
                raise UsageError(f"{path}: {error}") from None
            return declare(Settings, fields | {"root": folder}, f"[tool.tabgate] in {path}")
    return Settings(root=start)


def _day(value: object, last: bool) -> str:
    match = re.fullmatch(r"(\d{4})(?:[-/.](\d\d?)(?:[-/.](\d\d?))?)?", str(value).strip())
    if not match:
        raise ValueError(f"write {str(value)!r} with the year first, as in 2024, 2024-06 or 2024-06-30")
    year = int(match[1])
    month = int(match[2] or (12 if last else 1))
    return datetime.date(year, month, int(match[3] or (calendar.monthrange(year, month)[1] if last else 1))).isoformat()


# A table counts as new only if even its earliest date is past a model's latest. Both compare as text.
FirstDay = Annotated[str, BeforeValidator(lambda value: _day(value, last=False))]
LastDay = Annotated[str, BeforeValidator(lambda value: _day(value, last=True))]
