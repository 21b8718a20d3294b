"""manifest.json: each case with all that decides its result, and the declarations of its table and template."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tabgate.core.hashing import short_digest
from tabgate.core.settings import Settings
from tabgate.data.dataset_declaration import REMOTE_SOURCE, Dataset
from tabgate.data.readers.formats import find_file
from tabgate.data.sources.catalog import DATASETS, find_dataset
from tabgate.prompts.templates import FIRST_DEFAULT
from tabgate.reports.redaction import record_without_values
from tabgate.results.case_definition import axis_named
from tabgate.results.declarations import DECLARATIONS, declarations_of
from tabgate.results.record import Record
from tabgate.results.result import Result

FORMAT = 1
TABLES = "tables"


@dataclass
class Manifest:
    """`table_files` are where each file of a table lies here, by its path in the bundle."""

    settings: Settings
    cases: list[dict[str, Any]] = field(default_factory=list)
    declared: dict[str, dict[str, dict[str, Any]]] = field(default_factory=lambda: {"table": {}, "template": {}})
    table_files: dict[str, Path] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    _keys: dict[tuple[str, str, str], str] = field(default_factory=dict)

    def add(self, record: Record, result: Result) -> None:
        case = record.case
        axes = {name: value for name, value in case.axes.items() if value != axis_named(name).default}
        axes = {name: value for name, value in axes.items() if value is not None and name != "dataset"}
        if record.default_prompt == 1:
            axes["template"] = FIRST_DEFAULT
        entry = {
            "id": case.id,
            "study": case.study,
            "dataset": case.dataset,
            "model": case.model.name,
            "target": case.model.resolved,
            "axes": axes | {"shots": case.shots},
            "metric": record.main_metric,
            "metrics": {name: value if math.isfinite(value) else None for name, (value, *_) in record.metrics.items()},
            "provenance": record_without_values(record).provenance,
        }
        declarations = result.exhibits.get(DECLARATIONS)
        if declarations is None:
            declarations = self._as_declared_now(record)
        for kind, name in {"table": case.dataset, "template": case.template}.items():
            if kind in declarations:
                entry[kind] = self._key(kind, name, declarations[kind])
        if "table" not in declarations and case.dataset in DATASETS:
            self._add_file_of(DATASETS[case.dataset])
        self.cases.append(entry)

    def _as_declared_now(self, record: Record) -> dict[str, dict[str, Any]]:
        """Return the current declarations, for an older result that did not store its own."""
        name = record.case.dataset
        if name in DATASETS or REMOTE_SOURCE.fullmatch(name):
            return declarations_of(find_dataset(name), record.case.template)
        self._note(
            f"{name} is not declared here, so its cases cannot be rerun; run them again to store its declaration"
        )
        return {}

    def _key(self, kind: str, name: str, fields: dict[str, Any]) -> str:
        """Return a declaration's key in the manifest: its name, with a suffix if another declaration has that name."""
        version = kind, name, short_digest(fields)
        if version not in self._keys:
            key = name if name not in self.declared[kind] else f"{name}-{version[2][:6]}"
            self._keys[version] = key
            self.declared[kind][key] = self._with_files(name, key, fields) if kind == "table" else fields
        return self._keys[version]

    def _with_files(self, name: str, key: str, fields: dict[str, Any]) -> dict[str, Any]:
        """Rewrite a table's paths to those that its files have in the bundle."""
        fields = dict(fields)
        if str(fields.get("source")).startswith("frame:"):
            del fields["source"]
            self._note(f"{name} was a DataFrame, which is not stored; save it as {TABLES}/{name}.parquet in the bundle")
        for part in ("file", "test_file"):
            if fields.get(part):
                path = self.settings.root / Path(fields[part]).expanduser()
                fields[part] = f"{TABLES}/{key}/{'test/' if part == 'test_file' else ''}{path.name}"
                self.table_files[fields[part]] = path
        if not fields.get("file") and name in DATASETS:
            self._add_file_of(DATASETS[name])
        return fields

    def _add_file_of(self, dataset: Dataset) -> None:
        """Add the table's file, if it is read from a data folder."""
        is_made_by_code = dataset.generator or dataset.recipe or dataset.has_custom_source
        path = None if is_made_by_code else find_file(dataset, self.settings.data_folders)
        if path:
            self.table_files[f"{TABLES}/{path.name}"] = path

    def _note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)
