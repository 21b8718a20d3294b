"""Project settings, from `[tool.tabgate]` and the `TABGATE_*` environment variables."""

import calendar
import datetime
import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, TypeVar

import platformdirs
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from tabgate.core.registry import unknown_name_error
from tabgate.errors import UsageError


class Declaration(BaseModel):
    """Base class of the frozen records that users write in TOML. A misspelt key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)


D = TypeVar("D", bound=Declaration)


def validate_declaration(kind: type[D], fields: Mapping[str, Any], where: str) -> D:
    """Build a `kind` from `fields`. The first invalid field is reported in one line that starts with `where`."""
    strangers = [key for key in fields if key not in kind.model_fields]
    if strangers:
        raise UsageError(f"{where}: {unknown_name_error('key', strangers[0], kind.model_fields)}")
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        fault = error.errors()[0]
        key = ".".join(map(str, fault["loc"]))
        raise UsageError(": ".join(filter(None, [where, key, fault["msg"].removeprefix("Value error, ")]))) from None


def _split_commas(value: Any) -> Any:
    return [name.strip() for name in value.split(",")] if isinstance(value, str) else value


# A limit under `gate.max` that compares a result with its golden, and is no metric of the result alone.
FLIP_RATE = "flip_rate"
Margin = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class GateSettings(Declaration):
    """What the gate checks, under `[tool.tabgate.gate]`.

    - `checks`: Metrics, and `subgroups`. Default: the case's main metric, `accuracy`, `balanced_accuracy`,
      `clipped_log_loss`, `expected_cost` and `subgroups`; with under 5% positives, also `average_precision`, with a
      margin of 0.05, and `f1`. The main metric is ROC-AUC, RMSE for a regression, and accuracy in the diagnostics. A
      metric that does not suit a case is left out. Where none suits, the main one is checked. But a listed metric that
      needs scores, a threshold, costs or subgroups fails a case that lacks them.
    - `margin`: The non-inferiority margin, or largest loss you accept: one number, or a table by metric, as in
      `margin.roc_auc = 0.02`.
    - `pooled_margin`: The same for the mean over a model's cases, which then has to pass too.
    - `alpha` (default: 0.05): The significance level. It bounds the chance that a build passes although its true
      loss equals the margin, and the chance that a build with no true loss is called worse.
    - `max_invalid_rate` (default: 0.02): The share of replies that may be unreadable.
    - `min_label_mass` (default: 0.02): The least probability that a language model must give to the labels.
    - `min_overlap` (default: 0.5): In a table with ids, the least share of test rows that a golden must still cover.
    - `max.flip_rate`: The largest share of decisions that may differ from the golden's. It has to be shown, as a margin
      has.
    - `fail_on_drift` (default: true): Fail a model that has drifted below the best golden ever accepted.

    The default margins are 0.02 for `brier`, 0.05 for `roc_auc`, `r2` and the gaps, 0.06 for `accuracy` and
    `unseen_recall`, 0.07 for `balanced_accuracy` and `clipped_log_loss`, 0.08 for `log_loss`, and 0.1 for `f1`, `ece`
    and each Δ. For `rmse`, `mae`, `mape`, `pinball`, `expected_cost` and your own regression metrics, a margin is a
    share of the golden's value, and 0.1 by default. Any other metric, such as `average_precision`, has a tenth of the
    golden's value by default. `margin.f1` also holds for `f1@0.3`.

    Limits need no golden. They hold for every case of every model in the run, and `--bench-update` does not get past
    them. A limit that cannot be checked fails, as one on cost does for a service with no price.

    - `min.METRIC`, `max.METRIC`: Bounds on any metric that suits the case. A missing answer counts as a wrong one.
    - `max_cost_per_row`: In US dollars, for API models.
    - `max_seconds_per_row`: A case's time divided by its test rows, with any fit. Batched requests overlap, so it is
      not the wait for one reply.

    For cached replies, cost and time are those of the run that asked.

    A declared subgroup is too small to judge if a retrained model could not be expected to pass on its rows. It is
    then listed, and fails a run only when it is `worse`. One that a test names with `where` always has to pass. A
    group in which no listed metric is defined is judged by accuracy.
    """

    model_config = ConfigDict(allow_inf_nan=False)
    REPLACED: ClassVar[Mapping[str, str]] = {
        "floor": "gate.margin, the loss that you accept",
        "tolerance": "gate.margin, the loss that you accept",
        "ceiling": "gate.margin; a loss that is not shown to be under it now fails",
        "pooled_floor": "gate.pooled_margin",
    }

    margin: Margin | dict[str, Margin] = {}
    pooled_margin: Margin | None = None
    alpha: float = Field(default=0.05, gt=0, lt=1)
    max_invalid_rate: float = Field(default=0.02, ge=0, le=1)
    min_label_mass: float = Field(default=0.02, ge=0, le=1)
    checks: Annotated[tuple[str, ...], BeforeValidator(_split_commas)] = ()
    min: dict[str, float] = {}
    max: dict[str, float] = {}
    max_cost_per_row: float | None = Field(default=None, ge=0)
    max_seconds_per_row: float | None = Field(default=None, ge=0)
    fail_on_drift: bool = True
    min_overlap: float = Field(default=0.5, gt=0, le=1)

    @property
    def max_flip_rate(self) -> float | None:
        return next((limit for name, limit in self.max.items() if name.casefold() == FLIP_RATE), None)

    @property
    def metric_limits(self) -> list[tuple[str, str, float]]:
        """Each limit on a metric: `min` or `max`, the metric as it is written, and the bound."""
        limits = [(key, name, bound) for key in ("min", "max") for name, bound in getattr(self, key).items()]
        return [limit for limit in limits if (limit[0], limit[1].casefold()) != ("max", FLIP_RATE)]

    @model_validator(mode="before")
    @classmethod
    def _reject_removed_settings(cls, given: Any) -> Any:
        for name in cls.REPLACED.keys() & (given if isinstance(given, Mapping) else ()):
            raise ValueError(f"{name} was removed; in its place, set {cls.REPLACED[name]}")
        return given


class SearchSteps(Declaration):
    """How many settings a tuned baseline tries in each profile."""

    quick: int = Field(default=8, ge=0, le=1000)
    full: int = Field(default=25, ge=0, le=1000)


class ReportStyle(Declaration):
    """How reports name, order and mark things, under `[tool.tabgate.report]`.

    Attributes:
        against: A model that the standard tables compare every other with. Without it, they mark clear leaders.
        decimals: Of scores.
        names: Display names for models, tables, headings and any other word, as in `names.rf = "Random forest"`.
        order: Models or other values, in the order that rows, columns and legends give them. The rest follow.
        captions: By a table's name, a caption in place of its title. The legend follows it.
        labels: By a table's name, its label in LaTeX. Default: `tab:NAME`.
        colours: By model, a colour as matplotlib writes it.
    """

    against: str = ""
    decimals: int = Field(default=3, ge=0, le=10)
    names: dict[str, Annotated[str, Field(min_length=1)]] = {}
    order: Annotated[tuple[str, ...], BeforeValidator(_split_commas)] = ()
    captions: dict[str, str] = {}
    labels: dict[str, Annotated[str, Field(pattern=r"^[A-Za-z0-9_:.-]+$")]] = {}
    colours: dict[str, str] = {}

    def changed(self, **choices: Any) -> "ReportStyle":
        """Return a copy with these fields changed. None leaves a field alone, and a dict is merged into it."""
        fields = self.model_dump()
        for name, choice in choices.items():
            if isinstance(choice, Mapping) and isinstance(fields.get(name), dict):
                fields[name] |= choice
            elif choice is not None and choice != "":
                fields[name] = choice
        return validate_declaration(ReportStyle, fields, "the style")


class Settings(Declaration):
    """Under `[tool.tabgate]` in `pyproject.toml`. Paths are relative to that file.

    - `data_dirs`: Folders that are searched for tables before any download.
    - `models.NAME`: A name for a spec, as in `models.prod = "hf:./checkpoints/latest,dtype=bfloat16"`.
    - `datasets`, `templates`, `gate`, `report`: Tables of their own.
    - `budget` (default: 5): The most US dollars that one command spends on APIs, unless `--bench-budget` says
      otherwise.
    - `search_steps.quick`, `search_steps.full`: How many settings a tuned baseline tries.

    The environment may set:

    - `TABGATE_CACHE_DIR`: The folder of the call cache and of downloaded tables. Default: the user's cache folder.
    - `TABGATE_DATA_DIR`: Folders of tables, searched before `data_dirs`. Separate them as in `PATH`.
    - `TABGATE_OFFLINE=1`: Download no tables.
    - `TABGATE_COMPILER`: The program that builds the attention kernel for a CPU. Default: `gcc` on Linux. Set it to
      nothing to build none.
    """

    root: Path = Field(default_factory=Path.cwd)
    data_dirs: tuple[Path, ...] = ()
    models: dict[str, str] = {}
    datasets: dict[str, dict[str, Any]] = {}
    templates: dict[str, dict[str, Any]] = {}
    budget: float = Field(default=5.0, ge=0, allow_inf_nan=False)
    gate: GateSettings = GateSettings()
    report: ReportStyle = ReportStyle()
    search_steps: SearchSteps = SearchSteps()

    @property
    def data_folders(self) -> list[Path]:
        """The folders that are searched for a table before it is downloaded, in order."""
        named = [Path(entry) for entry in os.environ.get("TABGATE_DATA_DIR", "").split(os.pathsep) if entry]
        listed = [self.root / folder.expanduser() for folder in self.data_dirs]
        return [folder.expanduser().resolve() for folder in named + listed]

    @property
    def cache_dir(self) -> Path:
        return Path(os.environ.get("TABGATE_CACHE_DIR") or platformdirs.user_cache_dir("tabgate")).expanduser()

    @property
    def offline(self) -> bool:
        return os.environ.get("TABGATE_OFFLINE", "").lower() not in {"", "0", "false", "no"}


def project_root(start: Path) -> Path:
    """Return the nearest folder at or above `start` that has a pyproject.toml, or else `start`."""
    return next((folder for folder in (start, *start.parents) if (folder / "pyproject.toml").is_file()), start)


def load_settings(start: Path | None = None) -> Settings:
    """Read the settings from the nearest pyproject.toml at or above `start`."""
    root = project_root(start or Path.cwd())
    path = root / "pyproject.toml"
    if not path.is_file():
        return Settings(root=root)
    try:
        fields = tomllib.loads(path.read_text("utf-8-sig")).get("tool", {}).get("tabgate", {})
    except ValueError as error:
        raise UsageError(f"{path}: {error}") from None
    return validate_declaration(Settings, fields | {"root": root}, f"[tool.tabgate] in {path}")


def _iso_date(value: object, last: bool) -> str:
    match = re.fullmatch(r"(\d{4})(?:[-/.](\d\d?)(?:[-/.](\d\d?))?)?", str(value).strip())
    if not match:
        raise ValueError(f"write {str(value)!r} with the year first, as in 2024, 2024-06 or 2024-06-30")
    year = int(match[1])
    month = int(match[2] or (12 if last else 1))
    return datetime.date(year, month, int(match[3] or (calendar.monthrange(year, month)[1] if last else 1))).isoformat()


# A date may be only a year or a month. A table is new to a model only if its earliest possible date is after the
# model's latest possible one. Both are ISO strings, so they compare as text.
FirstDay = Annotated[str, BeforeValidator(lambda value: _iso_date(value, last=False))]
LastDay = Annotated[str, BeforeValidator(lambda value: _iso_date(value, last=True))]
