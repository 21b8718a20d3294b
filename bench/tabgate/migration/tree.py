"""Results as the CSV files and prediction files that LLMTabBench writes."""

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

from tabgate.core.storage import short_digest, write_atomically
from tabgate.data.catalog import DATASETS
from tabgate.models.specs import ModelSpec
from tabgate.run.case import DEFAULTS, MAIN_STUDY, SETTINGS, Case
from tabgate.run.result import RANKS_ONLY
from tabgate.store.results import Store, Summary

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


def exportable(summaries: Sequence[Summary]) -> list[Summary]:
    """LLMTabBench's files hold binary tasks."""
    return [summary for summary in summaries if summary["task"] == "binary" and summary["verdict"] != "outdated"]


def write_tree(store: Store, summaries: Sequence[Summary], layout: Layout) -> int:
    """Returns the number of files."""
    seeds: dict[tuple[str, str], set[int]] = defaultdict(set)
    for case in (summary["case"] for summary in summaries if summary["case"]["seed"] is not None):
        seeds[case["dataset"], case["model"]].add(case["seed"])
    count = 0
    for place, code, group in _groups(summaries, layout):
        first = group[0]["case"]
        stand_ins = layout.seeds or sorted(seeds[first["dataset"], first["model"]]) or [Case.seed or 0]
        lines = []
        for summary, arrays in store.entries(group):
            serializer, own = summary["case"]["serializer"], summary["case"]["seed"]
            for seed in stand_ins if own is None else [own]:
                folder = layout.probabilities / f"{_kind(first['dataset'])}_datasets" / place.folder
                write_atomically(folder / f"{place.name(serializer, seed, code)}.pkl", _pickled(summary, arrays, seed))
                lines.append({"line": serializer or place.model, "seed": seed, **_figures(summary)})
        frame = pd.DataFrame(lines).astype(dict.fromkeys(METRICS, float)).set_index("line").rename_axis(None)
        tables = {place.name(seed, code): rows[list(METRICS)] for seed, rows in frame.groupby("seed")}
        tables[place.name(code, "agr")] = _aggregated(frame, seeded=first["seed"] is not None)
        for name, table in tables.items():
            write_atomically(layout.results / place.folder / f"{name}.csv", table.to_csv().encode())
        count += len(lines) + len(tables)
    return count


def with_siblings(store: Store, ran: Sequence[Summary], layout: Layout) -> list[Summary]:
    """With the stored results that share their files, so that a partial run takes nothing out of those."""
    files, seeds = {_files_of(summary, layout) for summary in ran}, {each["case"]["seed"] for each in ran}
    stored = (each for each in exportable(store.summaries()) if each["case"]["seed"] in (*seeds, *layout.seeds))
    return [summary for summary in stored if _files_of(summary, layout) in files]


def _files_of(summary: Summary, layout: Layout) -> tuple[Place, Pairs]:
    case, provenance = summary["case"], summary["provenance"]
    version = short_digest([case["model"], case["target"], provenance["data"], provenance.get("weights")])[:6]
    return _place(case, layout), (*((name, case[name]) for name in ("study", "shift", *SETTINGS)), ("version", version))


def _groups(summaries: Sequence[Summary], layout: Layout) -> Iterator[tuple[Place, str, list[Summary]]]:
    """LLMTabBench's names leave the settings out. Where results differ in them, the code gains what differs."""
    places: dict[Place, dict[Pairs, list[Summary]]] = defaultdict(lambda: defaultdict(list))
    for summary in summaries:
        place, pairs = _files_of(summary, layout)
        places[place][pairs].append(summary)
    usual = {**DEFAULTS, "study": MAIN_STUDY}
    for place, groups in sorted(places.items()):
        for pairs, group in groups.items():
            marks = [
                f"{name}.{value}"
                for spot, (name, value) in enumerate(pairs)
                if value not in (None, layout.settings.get(name, value))
                or (len({other[spot] for other in groups}) > 1 and value != usual.get(name))
            ]
            yield place, _safe("-".join([layout.code, *marks])), group


def _place(case: Summary, layout: Layout) -> Place:
    spec = ModelSpec.restore(case["model"], case["target"])
    model, regime = case["model"], layout.regime
    if spec.is_language_model:
        model = Path(spec.location).name.lower()
        regime = f"{'local' if spec.provider == 'hf' else 'api'}_{spec.options.get('regime', 'nogen')}"
    return Place(_safe(case["dataset"].removesuffix(".csv")), str(case["shots"]), _safe(model), regime)


def _kind(dataset: str) -> str:
    return (
        "openml"
        if (DATASETS[dataset].source if dataset in DATASETS else dataset).startswith(("openml:", "openml-task:"))
        else "custom"
    )


def _figures(summary: Summary) -> dict[str, float | None]:
    area = summary["metrics"]["roc_auc"][0]
    flipped = None if area is None else max(area, 1 - area)
    return {"roc_auc": area, "f1": summary["metrics"]["f1"][0], "time": summary["seconds"], "roc_auc_flipped": flipped}


def _aggregated(frame: pd.DataFrame, seeded: bool) -> pd.DataFrame:
    """Copies of one case have no spread over seeds, and a spread of zero would be taken for certainty."""
    groups, columns = frame.groupby(level=0, sort=False), {}
    for name in METRICS:
        columns[f"{name}_mean"] = groups[name].mean(skipna=False)
        columns[f"{name}_std"] = groups[name].std(skipna=False) * (1 if seeded else np.nan)
    return pd.DataFrame(columns)


def _pickled(summary: Summary, arrays: dict[str, Any], seed: int) -> bytes:
    """Of plain lists and dictionaries, so that it opens with any version of any library."""
    case, answers = summary["case"], arrays["prediction"]
    probabilities = answers if summary["provenance"].get("scores") == RANKS_ONLY[0] else expit(arrays["score"])
    record = {
        "pred_probs": probabilities.tolist(),
        "true_labels": arrays["label"].tolist(),
        "pred_labels": [None if np.isnan(answer) else int(answer) for answer in answers],
        "timestamp": datetime.datetime.fromtimestamp(summary["when"], datetime.UTC).isoformat(),
        "params": case,
        "metadata": summary["provenance"],
        "random_state": seed,
        "log_odds": arrays["score"].tolist(),
    }
    return pickle.dumps(record | ({"serialization": case["serializer"]} if case["serializer"] else {}), protocol=4)


def _is_given(part: object) -> bool:
    return part is not None


def _safe(name: str) -> str:
    safe = re.sub(r"[^\w.+-]|^\.", "_", name)
    return safe if len(safe) <= 60 else f"{safe[:50]}~{short_digest(name)[:8]}"
