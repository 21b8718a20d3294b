"""Golden files: for each model, study and dataset, a readable summary and the per-row scores that it names.

`golden/<model>/<study>/<dataset>.json` holds each case's metrics, checks, best values and provenance, in a stable
order. It names an `.npz` file beside it with each row's prediction and score, in float32 (float64 for a regression),
and the provenance again. Neither holds a label or a feature value, only digests of them. A row takes about 4 bytes.

In a table with ids, each row also has 48 bits of its id's hash, and checksums of its features and its label. Those take
about 4 to 6 bytes, once for all cases of a file. Someone who knows or guesses a row's id and features can find its
score and its label there, so keep such goldens where the table may be read.

A check on a subgroup is
recorded by its name, as in `f1 where region=west`.

`--bench-update` is the only thing that writes them. It asks an API again, and keeps the entries of cases that did not
run. It stores a case that has no golden, or that passes. Where the test rows changed, it stores the model that made the
golden, and no other. With `--bench-accept-loss` it stores any case, unless its answers cannot be used or it broke a
limit or an assertion. It changes no byte when the provenance is the same and no score moved by more than 0.0001. An
update that is cut off leaves the old golden whole.

A golden is unused when neither the quick nor the full grid of its study holds it, or when the whole suite was collected
and its study is gone from the file that it was in. The summary reports those of the models that ran, and
`--bench-prune` removes them. What a command happens to select plays no part. A golden written under axis options
records them, and is looked for in the grid that they make. To drop such goldens, or those of a model, delete their
files.

When a table changes and its test rows do not, as with new training rows beside one `test_file`, the case is compared as
usual. A golden that has no `test_data` in its provenance cannot tell, and is stale.
"""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from tabgate.core.hashing import digest, short_digest
from tabgate.core.storage import check_format, storage_errors, write_atomically
from tabgate.core.version_control import LFS_POINTER, LFS_REASON, conflict_line
from tabgate.errors import StorageError, first_line
from tabgate.gate.goldens.golden import Arrays, Golden
from tabgate.gate.goldens.row_file import pack_rows, unpack_rows
from tabgate.models.predictions import recorded_prompt_version
from tabgate.results.case_definition import Case

FORMAT = 2
LONGEST_NAME = 120

Entries = dict[str, Golden]


@dataclass(frozen=True)
class GoldenSummary:
    """A golden without its rows. `file` is the path of its JSON file within the golden folder.

    `default_prompt` is the version of the default prompt, if it was made with that.
    """

    file: str
    model: str
    study: str
    key: str
    target: str
    test_file: str
    options: Mapping[str, Any]
    default_prompt: int | None = None


class GoldenFiles:
    """Reads and writes a folder of goldens. A worker on another machine reads the `copies` that `export` made."""

    def __init__(self, folder: Path, copies: Mapping[str, bytes] | None = None) -> None:
        self.folder = folder
        self._copies = copies
        self._latest: tuple[Path, Entries] | None = None
        self._has: dict[str, bool] = {}
        self._listings: dict[str, dict[tuple[str, str], GoldenSummary]] = {}

    def export(self, models: Iterable[str]) -> dict[str, bytes]:
        with storage_errors("read", self.folder):
            paths = [path for model in models for path in (self.folder / _file_name(model)).glob("*/*.*")]
            return {self._name(path): path.read_bytes() for path in paths}

    def path(self, case: Case) -> Path:
        return self.folder / _file_name(case.model.name) / _file_name(case.study) / f"{_file_name(case.dataset)}.json"

    def get(self, case: Case) -> Golden | None:
        path = self.path(case)
        if self._latest is None or self._latest[0] != path:
            self._latest = (path, self._read(path))
        return self._latest[1].get(case.key)

    def listing(self, model: str) -> list[GoldenSummary]:
        """List all of a model's goldens. An unreadable file is skipped here, and fails its own cases."""
        found = []
        for path in self._summaries(model):
            with suppress(StorageError), _damage_explained(path):
                summary = self._summary(path)
                for key, entry in summary["cases"].items():
                    listed = GoldenSummary(
                        file=self._name(path),
                        model=model,
                        study=summary["study"],
                        key=key,
                        target=entry["provenance"]["target"],
                        test_file=entry["test_file"],
                        options=entry["options"],
                        default_prompt=_default_prompt_version(key, entry["provenance"]),
                    )
                    found.append(listed)
        return found

    def has(self, model: str) -> bool:
        """Whether the model has any golden, even a damaged one."""
        if model not in self._has:
            self._has[model] = bool(self._summaries(model))
        return self._has[model]

    def count(self, model: str) -> int:
        """How many goldens a model has, whichever of them a run selects."""
        return len(self._cached_listing(model))

    def keeps_first_prompt(self, case: Case) -> str:
        """Return the reason to ask with the first default prompt, or an empty string.

        The case's own golden decides. A case with none goes by its model's others, so that its seeds can be averaged.
        """
        listing = self._cached_listing(case.model.name)
        own = listing.get((case.study, case.key))
        if not any(each.default_prompt == 1 for each in ([own] if own else listing.values())):
            return ""
        return "which its goldens were made with; to move to the current default, delete them and record them again"

    def _cached_listing(self, model: str) -> dict[tuple[str, str], GoldenSummary]:
        if model not in self._listings:
            self._listings[model] = {(each.study, each.key): each for each in self.listing(model)}
        return self._listings[model]

    def update(self, accepted: Iterable[tuple[Case, Golden]]) -> list[Path]:
        """Write these goldens, keep every other entry, and return the JSON files that changed."""
        by_path: dict[Path, list[tuple[Case, Golden]]] = defaultdict(list)
        for case, golden in accepted:
            by_path[self.path(case)].append((case, golden))
        changed = []
        for path, group in by_path.items():
            with self._writing():
                entries = self._read(path)
                news = {case.key: new for case, new in group if not new.equals_up_to_rounding(entries.get(case.key))}
                if news:
                    self._write(path, group[0][0].study, entries | news)
                    changed.append(path)
        return changed

    def remove(self, unused: Collection[GoldenSummary]) -> None:
        for name in sorted({listed.file for listed in unused}):
            gone = [listed for listed in unused if listed.file == name]
            with self._writing():
                path = self.folder / name
                entries = self._read(path)
                for listed in gone:
                    entries.pop(listed.key, None)
                self._write(path, gone[0].study, entries)

    def _summaries(self, model: str) -> list[Path]:
        own = self.folder / _file_name(model)
        paths = own.glob("*/*.json") if self._copies is None else (self.folder / name for name in self._copies)
        return sorted(path for path in paths if path.suffix == ".json" and path.parents[1] == own)

    def _name(self, path: Path) -> str:
        return path.relative_to(self.folder).as_posix()

    def _bytes(self, path: Path) -> bytes:
        data = path.read_bytes() if self._copies is None else self._copies[self._name(path)]
        if data.startswith(LFS_POINTER):
            raise StorageError(f"cannot read the golden {path}: {LFS_REASON}")
        return data

    def _summary(self, path: Path) -> Any:
        data = self._bytes(path)
        line = conflict_line(data)
        if line:
            raise StorageError(
                f"the golden {path} has an unresolved merge conflict at line {line:,}; take one side whole, "
                "with the .npz file that it names, and record the other side's cases again"
            )
        summary = json.loads(data)
        check_format(path, summary["format"], FORMAT)
        return summary

    def _read(self, path: Path) -> Entries:
        if not (path.exists() if self._copies is None else self._name(path) in self._copies):
            return {}
        with _damage_explained(path):
            summary = self._summary(path)
            try:
                packed = self._bytes(path.with_name(summary["rows"]))
            except FileNotFoundError:
                # Another run may have replaced both files just now.
                if self._summary(path) == summary:
                    raise
                return self._read(path)
            rows: dict[str, Arrays] = defaultdict(dict)
            for name, array in unpack_rows(packed).items():
                key, _, kind = name.rpartition("/")
                rows[key][kind] = array
            lost = [key for key in summary["cases"] if "prediction" not in rows[key]]
            if lost:
                raise ValueError(f"{summary['rows']} has no rows for {lost[0]}")
            return {key: Golden.from_entry(entry, rows[key]) for key, entry in summary["cases"].items()}

    @contextmanager
    def _writing(self) -> Iterator[None]:
        self._latest = None
        self._has = {}
        self._listings = {}
        with storage_errors("write", self.folder):
            self.folder.mkdir(parents=True, exist_ok=True)
            ignored = self.folder / ".gitignore"
            if not ignored.exists():
                write_atomically(ignored, b".lock\n.*.tmp\n")
            with FileLock(self.folder / ".lock"):
                yield

    def _write(self, path: Path, study: str, entries: Entries) -> None:
        rows = None
        if entries:
            arrays: dict[str, NDArray[Any]] = {
                f"{key}/{kind}": array for key, golden in entries.items() for kind, array in golden.arrays.items()
            }
            provenance = json.dumps({key: golden.provenance for key, golden in entries.items()}, sort_keys=True)
            content = short_digest([provenance, {name: digest(array.tobytes()) for name, array in arrays.items()}])
            # The rows get a new name, so replacing the summary switches both files at once.
            rows = path.with_suffix(f".{content[:8]}.npz")
            write_atomically(rows, pack_rows(arrays, {"format": FORMAT, "provenance": np.bytes_(provenance)}))
            cases = {key: entries[key].entry() for key in sorted(entries)}
            summary = {"format": FORMAT, "study": study, "rows": rows.name, "cases": cases}
            write_atomically(path, (json.dumps(summary, indent=1, allow_nan=False) + "\n").encode())
        else:
            path.unlink(missing_ok=True)
        for other in path.parent.glob(f"{path.stem}.{'[0-9a-f]' * 8}.npz"):
            if other != rows:
                other.unlink()
        if not any(path.parent.iterdir()):
            path.parent.rmdir()


def _default_prompt_version(key: str, provenance: Mapping[str, str]) -> int | None:
    if "prompts" not in provenance or "-template:" in key or "-protocol:" in key:
        return None
    return recorded_prompt_version(provenance)


@contextmanager
def _damage_explained(path: Path) -> Iterator[None]:
    try:
        yield
    except StorageError:
        raise
    except Exception as error:  # Damage shows as an error of json, zipfile, zlib or NumPy.
        raise StorageError(
            f"the golden {path} is damaged ({first_line(error)}); restore it and its .npz from version control"
        ) from None


def _file_name(name: str) -> str:
    """Return a file name that is safe on every file system, and is distinct for names that differ beyond case."""
    quoted = quote(name.casefold(), safe="=,+")
    quoted = "%2E" + quoted[1:] if quoted.startswith(".") else quoted
    return quoted if len(quoted) <= LONGEST_NAME else f"{quoted[:LONGEST_NAME]}~{short_digest(quoted)}"
