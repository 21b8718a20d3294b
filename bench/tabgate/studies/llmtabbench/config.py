"""An LLMTabBench `config.yaml`, as the models and axes of the main study.

It runs as the study `few_shot`, on every test row, and then writes LLMTabBench's files. Paths are relative to the file.
An absent key takes the value in LLMTabBench's README, and an unknown one is named in a warning.

- `data.DF_TYPE`, `LOCAL_DATASET_PATH`, `DF_FORMAT`: `custom` runs each file of that format in the folder. What
  `prompts.py` held for a file goes in its declaration, as `task`.
- `openml.type`, `df_openml`, `dataset`, `task`: A name's id is looked up under `type`, then in the other mapping, then
  in the catalog.
- `DF_TRANSFORMATION_REGIME`: The shift.
- `RESULT_PATH`, `PROBS_PATH`, `CONFIG_CODE`: Where the files go, and their tag.
- `experiment.random_states_list`, `serialization_list`, `shot_list`, `RATIO`, `SAMPLING_REGIME`: The axes `seed`,
  `serializer`, `shots`, `ratio` and `order`.
- `DATASET_NAME`, `N_SHOTS`, `RANDOM_STATE`: LLMTabBench overwrites them from their lists, so each counts only where its
  list is absent.
- `baseline`, `baseline_model.all_names`, `name`: Those baselines, or that one.
- `local_llm`, `regime`: `local_nogen` and `local_gen` run `local_model.name`. `api_gen`, or `local_llm: False`, runs
  `api_model.name` on OpenRouter, by default `openai/gpt-4o-mini`.
- `SCHEMA`, `THINKING`, `local_model.temperature`: The options `json_schema`, `thinking` and `temperature`, when a reply
  is generated.
- `gpu_memory_utilization`: Goes to vLLM. Where vLLM cannot run, the transformers engine does, with a warning.
- `gpu_device`: Sets `CUDA_VISIBLE_DEVICES`, unless that is set.
- `TGEN_LOCAL_DATASET_PATH`: No effect on a run. `tabgate report` makes its tables from the result store.
"""

import difflib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import BeforeValidator, Field

from tabgate import Configuration, register_dataset
from tabgate.errors import UsageError, first_line
from tabgate.studies.llmtabbench.result_files import Layout, export_run
from tabgate.study_api.cases import parse_axis_values
from tabgate.study_api.common import Declaration, validate_declaration
from tabgate.study_api.models import MODELS, format_spec, parse_spec, vllm_can_run
from tabgate.study_api.tables import DATASETS, SUFFIXES, register_paths

Several = Annotated[list[str], BeforeValidator(lambda value: value if isinstance(value, list) else [value])]
Lower = BeforeValidator(lambda value: "no" if value is False else str(value).strip().lower())


class Data(Declaration):
    DF_TYPE: Annotated[Literal["openml", "custom"], Lower] = "openml"
    DF_FORMAT: Annotated[str, Lower] = "csv"
    DATASET_NAME: str = ""
    DF_TRANSFORMATION_REGIME: Annotated[str, Lower] = "no"
    LOCAL_DATASET_PATH: Path = Path("datasets")
    RESULT_PATH: Path = Path("results/experiments_result")
    PROBS_PATH: Path = Path("results/llm_probs")
    TGEN_LOCAL_DATASET_PATH: str = ""


class Openml(Declaration):
    type: Annotated[Literal["dataset", "task"], Lower] = "dataset"
    df_openml: Several = Field(default_factory=list)
    dataset: dict[str, int] = Field(default_factory=dict)
    task: dict[str, int] = Field(default_factory=dict)


class Experiment(Declaration):
    baseline: bool = False
    local_llm: bool | None = None
    regime: Annotated[Literal["local_gen", "local_nogen", "api_gen"], Lower] = "local_gen"
    random_states_list: Several | None = None
    serialization_list: Several = ["feat_val", "feat_val_masked", "html", "markdown", "markdown_masked"]  # noqa: RUF012
    shot_list: Several | None = None
    RATIO: str = "50/50"
    N_SHOTS: int | None = None
    SAMPLING_REGIME: str = "default"
    RANDOM_STATE: int | None = None
    SCHEMA: str | dict[str, Any] = '{"class": "0 or 1"}'
    THINKING: bool = False
    CONFIG_CODE: str = Layout.code


class LocalModel(Declaration):
    name: str = "Qwen/Qwen3-1.7B"
    temperature: float = 0
    gpu_memory_utilization: float | None = None
    gpu_device: str = ""


class ApiModel(Declaration):
    name: str = "openai/gpt-4o-mini"
    temperature: float = 0


class BaselineModel(Declaration):
    name: str = "logreg"
    all_names: Several = Field(default_factory=list)


class Sections(Declaration):
    data: Data = Data()
    openml: Openml = Openml()
    experiment: Experiment = Experiment()
    local_model: LocalModel = LocalModel()
    api_model: ApiModel = ApiModel()
    baseline_model: BaselineModel = BaselineModel()


def read_config(path: Path, with_datasets: bool = True) -> Configuration:
    """Its paths are relative to its own folder."""
    try:
        written = yaml.safe_load(path.read_bytes())
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        line = f", line {mark.line + 1}" if mark else ""
        raise UsageError(
            f"{path}{line} is not valid YAML: {getattr(error, 'problem', '') or first_line(error)}"
        ) from None
    if not isinstance(written, dict) or not set(written) & set(Sections.model_fields):
        raise UsageError(f"{path} has none of LLMTabBench's sections, such as data and experiment")
    warnings: list[str] = []
    sections = validate_declaration(Sections, _known(written, Sections, "", warnings), path.name)
    try:
        models = list(_models(sections, warnings))
        axes = _axes(sections) | ({"dataset": _datasets(sections, path.parent)} if with_datasets else {})
        axes = {axis: parse_axis_values(axis, values) for axis, values in axes.items()}
        for axis, values in axes.items():
            if not values:
                raise UsageError(f"it names no {axis}")
    except UsageError as error:
        raise UsageError(f"{path.name}: {error}") from None
    data, experiment = sections.data, sections.experiment
    layout = Layout(
        results=path.parent / data.RESULT_PATH,
        probabilities=path.parent / data.PROBS_PATH,
        code=experiment.CONFIG_CODE,
        regime=experiment.regime,
        seeds=tuple(map(int, axes["seed"])),
        settings={name: axes[name][0] for name in ("shift", "rows", "search")},
    )
    return Configuration(
        models=models,
        axes=axes,
        gpus="" if experiment.baseline else sections.local_model.gpu_device,
        warnings=[f"{path.name}: {warning}" for warning in warnings],
        layout="LLMTabBench's layout",
        export=partial(export_run, layout),
        # Its protocol scores the very first token of the reply.
        keeps_first_prompt=True,
    )


def _known(written: dict[Any, Any], kind: type[Declaration], above: str, warnings: list[str]) -> dict[str, Any]:
    """The keys that mean something, in any letter case. The others are named."""
    spelling = {name.casefold(): name for name in kind.model_fields}
    kept = {}
    for key, value in written.items():
        name = spelling.get(str(key).casefold())
        section = kind.model_fields[name].default if name else None
        if not name:
            near = difflib.get_close_matches(str(key).casefold(), spelling, n=1)
            hint = "".join(f". Did you mean {spelling[each]}?" for each in near)
            warnings.append(f"the key {above}{key} is unknown, and has no effect{hint}")
        elif isinstance(section, Declaration) and isinstance(value, dict):
            kept[name] = _known(value, type(section), f"{name}.", warnings)
        elif value is not None:
            kept[name] = value
    return kept


def _axes(sections: Sections) -> dict[str, Any]:
    """LLMTabBench overwrites N_SHOTS and RANDOM_STATE from their lists, so they count only where a list is absent."""
    given, transform = sections.experiment, sections.data.DF_TRANSFORMATION_REGIME

    def first(*choices: Any) -> Any:
        return next(choice for choice in choices if choice is not None)

    return {
        "serializer": given.serialization_list,
        "shots": first(given.shot_list, given.N_SHOTS, [4, 8, 16, 32, 64]),
        "seed": first(given.random_states_list, given.RANDOM_STATE, [864, 460, 142, 629, 761]),
        "shift": "none" if transform == "no" else transform,
        "ratio": given.RATIO,
        "order": given.SAMPLING_REGIME,
        "rows": "all",
        "search": "full",
    }


def _datasets(sections: Sections, here: Path) -> list[str]:
    data = sections.data
    if data.DF_TYPE == "openml":
        return [
            _from_openml(name, sections.openml)
            for name in sections.openml.df_openml or filter(None, [data.DATASET_NAME])
        ]
    folder = here / data.LOCAL_DATASET_PATH
    suffix = f".{data.DF_FORMAT}"
    if suffix not in SUFFIXES:
        raise UsageError(f"DF_FORMAT is none of {', '.join(each[1:] for each in SUFFIXES)}")
    files = [path for path in sorted(folder.glob("[!.~]*")) if path.suffix.lower() == suffix]
    # LLMTabBench keeps its tables of results beside the datasets.
    files = [path for path in files if not path.stem.startswith("agr_all_prompt")]
    if not files:
        raise UsageError(f"{folder} holds no {suffix} file")
    return register_paths(map(str, files), here, {})


def _from_openml(name: str, section: Openml) -> str:
    kinds = {"dataset": ("openml", section.dataset), "task": ("openml-task", section.task)}
    sources = [f"{prefix}:{ids[name]}" for prefix, ids in (kinds[section.type], *kinds.values()) if name in ids]
    if not sources:
        return name
    # The catalog's entry has the task's text and the positive class.
    same = [known for known in DATASETS if DATASETS[known].source == sources[0]]
    if same:
        return name if name in same else same[0]
    if name in DATASETS:
        return sources[0]
    register_dataset(name, source=sources[0])
    return name


def _models(sections: Sections, warnings: list[str]) -> Iterator[str]:
    given = sections.experiment
    if given.baseline:
        yield from sections.baseline_model.all_names or [sections.baseline_model.name]
        return
    if given.local_llm and given.regime == "api_gen":
        raise UsageError("local_llm is True and regime is api_gen; say which of the two is meant")
    remote = given.local_llm is False or given.regime == "api_gen"
    model = sections.api_model if remote else sections.local_model
    options: dict[str, Any] = {}
    if remote or given.regime == "local_gen":
        options = {"regime": "gen", "temperature": model.temperature}
        options |= {"thinking": True} if given.THINKING else {}
        options |= {} if remote else {"json_schema": given.SCHEMA}
    elif given.THINKING:
        raise UsageError("THINKING needs the regime local_gen, since local_nogen reads only the reply's first token")
    share = sections.local_model.gpu_memory_utilization
    if share and not remote:
        if vllm_can_run("auto"):
            options["gpu_memory_utilization"] = share
        else:
            warnings.append("vLLM cannot run here, so the transformers engine does, without gpu_memory_utilization")

    target = f"{'openrouter' if remote else 'hf'}:{model.name}"
    # An alias knows the model's prices and cut-off.
    aliases = (
        name for name, entry in MODELS.entries.items() if isinstance(entry, str) and parse_spec(entry).target == target
    )
    name = Path(model.name).name.lower().replace(":", "-")
    if "regime" in options:
        name += "-gen"
    if given.THINKING:
        name += "-thinking"
    yield f"{name}={format_spec(next(aliases, target), options)}"
