"""Results as the CSV files and prediction files that LLMTabBench writes.

- `experiments_result/DATASET/N_shots/MODEL/rs_REGIME/df_..._SEED_CODE.csv`: `roc_auc`, `f1`, `time` and
  `roc_auc_flipped`, with a line for each serializer.
- `..._CODE_agr.csv`: `_mean` and `_std` of each, over the seeds.
- `llm_probs/TYPE_datasets/.../df_..._SERIALIZER_SEED_CODE.pkl`: A dictionary of plain lists: `pred_probs`,
  `true_labels`, `pred_labels`, `log_odds`, and `timestamp`, `params`, `metadata`, `random_state` and `serialization`.
  An unreadable reply has the label `None`.

Only binary tasks are written. A zero-shot case runs once, is written for each seed, and has no `_std`. Where results
would share a name, or an option changes the rows, the shift or the search of a configuration, the code gains that
setting. A partial run rewrites its files with the stored results of the rest.
"""

import datetime
import pickle
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from tabgate import Case, Record
from tabgate.errors import UsageError
from tabgate.study_api.cases import AXES, ID_AXES, MAIN_STUDY, OUTDATED, ResultStore
from tabgate.study_api.common import pluralize, short_digest, write_atomically
from tabgate.study_api.reports import metric_values
from tabgate.study_api.tables import DATASETS

METRICS = ("roc_auc", "f1", "time", "roc_auc_flipped")

Pairs = tuple[tuple[str, Any], ...]


@dataclass(frozen=True)
class Layout:
    """A baseline's files are named for `regime`. A case that has no seed is written once for each of `seeds`.

    `settings` are those that `code` stands for.
    """

    results: Path
    probabilities: Path
    code: str = "configuration_code"
    regime: str = "local_gen"
    seeds: tuple[int, ...] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, order=True)
class Place:
    dataset: str
    shots: str
    model: str
    regime: str

    @property
    def folder(self) -> Path:
        return Path(self.dataset, f"{self.shots}_shots", self.model, f"rs_{self.regime}")

    def name(self, *parts: object) -> str:
        return "_".join(
            map(str, [f"df_{self.shots}fs", self.model, self.regime, self.dataset, *filter(_is_given, parts)])
        )


def exportable(records: Sequence[Record]) -> list[Record]:
    """LLMTabBench's files hold binary tasks."""
    return [record for record in records if record.task == "binary" and record.soundness != OUTDATED]


def export_store(store: ResultStore, folder: Path, tag: str | None) -> list[str]:
    """For `tabgate export`."""
    layout = Layout(folder / "experiments_result", folder / "llm_probs", Layout.code if tag is None else tag)
    stored = store.records()
    records = exportable(stored)
    if not records:
        raise UsageError(f"{store.folder} holds no result of a binary task; run some first, as in: pytest cases/")
    files = pluralize(write_tree(store, records, layout), "file")
    lines = [f"{files} for {pluralize(len(records), 'case')} in {layout.results} and {layout.probabilities}"]
    if len(records) < len(stored):
        lines.append(f"Left out: {pluralize(len(stored) - len(records), 'case')}, outdated or not binary.")
    return lines


def export_run(layout: Layout, store: ResultStore, records: Sequence[Record]) -> list[Path]:
    """With the stored results that share their files, so that a partial run takes nothing out of those."""
    ran = exportable(records)
    if not ran:
        return []
    files = {_files_of(record, layout) for record in ran}
    seeds = {*layout.seeds, *(record.case.seed for record in ran)}
    stored = (record for record in exportable(store.records()) if record.case.seed in seeds)
    write_tree(store, [record for record in stored if _files_of(record, layout) in files], layout)
    return [layout.results, layout.probabilities]


def write_tree(store: ResultStore, records: Sequence[Record], layout: Layout) -> int:
    """Returns the number of files."""
    seeds: dict[tuple[str, str], set[int]] = defaultdict(set)
    for case in (record.case for record in records if record.case.seed is not None):
        seeds[case.dataset, case.model.name].add(case.seed)
    count = 0
    for place, code, group in _groups(records, layout):
        first = group[0].case
        stand_ins = layout.seeds or sorted(seeds[first.dataset, first.model.name]) or [AXES["seed"].default]
        folder = layout.probabilities / f"{_kind(first.dataset)}_datasets" / place.folder
        lines = []
        for record in group:
            case = record.case
            arrays = store.arrays(record)
            for seed in stand_ins if case.seed is None else [case.seed]:
                name = place.name(case.serializer, seed, code)
                write_atomically(folder / f"{name}.pkl", _pickled(record, arrays, seed))
                lines.append({"line": case.serializer or place.model, "seed": seed, **_figures(record)})
        frame = pd.DataFrame(lines).astype(dict.fromkeys(METRICS, float)).set_index("line").rename_axis(None)
        tables = {place.name(seed, code): rows[list(METRICS)] for seed, rows in frame.groupby("seed")}
        tables[place.name(code, "agr")] = _aggregated(frame, seeded=first.seed is not None)
        for name, table in tables.items():
            write_atomically(layout.results / place.folder / f"{name}.csv", table.to_csv().encode())
        count += len(lines) + len(tables)
    return count


def _files_of(record: Record, layout: Layout) -> tuple[Place, Pairs]:
    case = record.case
    version = short_digest([case.model.name, case.model.resolved, record.data, record.weights or None])[:6]
    axes = [(name, value) for name, value in case.axes.items() if name == "shift" or name not in ID_AXES]
    return _place(case, layout), (("study", case.study), *axes, ("version", version))


def _groups(records: Sequence[Record], layout: Layout) -> Iterator[tuple[Place, str, list[Record]]]:
    """LLMTabBench's names leave the settings out. Where results differ in them, the code gains what differs."""
    places: dict[Place, dict[Pairs, list[Record]]] = defaultdict(lambda: defaultdict(list))
    for record in records:
        place, pairs = _files_of(record, layout)
        places[place][pairs].append(record)
    usual = {name: AXES[name].default for name in AXES} | {"study": MAIN_STUDY}
    for place, groups in sorted(places.items()):
        for pairs, group in groups.items():
            marks = [
                f"{name}.{value}"
                for name, value in pairs
                if value not in (None, layout.settings.get(name, value))
                or (len({dict(other).get(name) for other in groups}) > 1 and value != usual.get(name))
            ]
            yield place, _safe("-".join([layout.code, *marks])), group


def _place(case: Case, layout: Layout) -> Place:
    model = case.model
    name, regime = model.name, layout.regime
    if model.tags.reads_text:
        name = Path(model.location).name.lower()
        regime = f"{'api' if model.tags.remote else 'local'}_{model.options.get('regime', 'nogen')}"
    return Place(_safe(case.dataset.removesuffix(".csv")), str(case.shots), _safe(name), regime)


def _kind(dataset: str) -> str:
    source = DATASETS[dataset].source if dataset in DATASETS else dataset
    return "openml" if source.startswith(("openml:", "openml-task:")) else "custom"


def _figures(record: Record) -> dict[str, float]:
    values = metric_values(record) | {"time": record.seconds}
    return {name: values.get(name, np.nan) for name in METRICS}


def _aggregated(frame: pd.DataFrame, seeded: bool) -> pd.DataFrame:
    """Copies of one case have no spread over seeds, and a spread of zero would be taken for certainty."""
    groups = frame.groupby(level=0, sort=False)
    columns = {}
    for name in METRICS:
        columns[f"{name}_mean"] = groups[name].mean(skipna=False)
        columns[f"{name}_std"] = groups[name].std(skipna=False) * (1 if seeded else np.nan)
    return pd.DataFrame(columns)


def _pickled(record: Record, arrays: dict[str, Any], seed: int) -> bytes:
    """Of plain lists and dictionaries, so that it opens with any version of any library."""
    case, answers = record.case, arrays["prediction"]
    probabilities = answers if record.provenance.get("scores") == "answers" else expit(arrays["score"])
    content = {
        "pred_probs": probabilities.tolist(),
        "true_labels": arrays["label"].tolist(),
        "pred_labels": [None if np.isnan(answer) else int(answer) for answer in answers],
        "timestamp": datetime.datetime.fromtimestamp(record.when, datetime.UTC).isoformat(),
        "params": case.columns(),
        "metadata": record.provenance,
        "random_state": seed,
        "log_odds": arrays["score"].tolist(),
    }
    if case.serializer:
        content["serialization"] = case.serializer
    return pickle.dumps(content, protocol=4)


def _is_given(part: object) -> bool:
    return part is not None


def _safe(name: str) -> str:
    safe = re.sub(r"[^\w.+-]|^\.", "_", name)
    return safe if len(safe) <= 60 else f"{safe[:50]}~{short_digest(name)[:8]}"
