"""Writes a bundle's ZIP file: the manifest, the scores, the project's code and a script that reruns the cases."""

import json
import platform
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from importlib import metadata
from pathlib import Path

from tabgate.bundles.key_redaction import known_keys, redact_keys
from tabgate.bundles.manifest import FORMAT, TABLES, Manifest
from tabgate.core.hashing import file_digest
from tabgate.core.installation import VERSION
from tabgate.core.settings import Settings
from tabgate.core.storage import atomic_write_path, storage_errors
from tabgate.errors import UsageError
from tabgate.reports.aggregate.entries import reading_order
from tabgate.reports.render.result_files import results_frame, to_safe_csv, write_predictions
from tabgate.reports.section import safe_file_name
from tabgate.results.reader import ResultReader

OWN_PACKAGES = ("tabgate", "pytest_tabgate")
# They can change a result, and tabgate does not require them.
OPTIONAL_PACKAGES = "torch transformers peft vllm xgboost lightgbm catboost pytabkit tabpfn tabicl".split()  # noqa: SIM905
COMPUTING_PACKAGES = "numpy scipy pandas scikit-learn scikit-optimize skrub jinja2 inflect openai".split()  # noqa: SIM905


def write_bundle(path: Path, stored: ResultReader, settings: Settings, with_tables: bool) -> list[str]:
    """Write the bundle, and return notes for the user on what it lacks or had removed."""
    stored.records.sort(key=reading_order)
    manifest = Manifest(settings)
    for record in stored.records:
        manifest.add(record, stored.store.result(record))
    tables = dict(_table_files(manifest, with_tables))
    texts = _texts(manifest, stored, settings, tables)
    keys = known_keys(settings.root, texts.values())
    clean = {name: redact_keys(text, keys) for name, text in texts.items()}

    with atomic_write_path(path) as scratch, zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED) as bundle:
        for name, text in clean.items():
            bundle.writestr(name, text.encode(errors="surrogateescape"))
        with tempfile.TemporaryDirectory() as folder:
            left_out = ["reply"] if with_tables else ["reply", "label"]
            write_predictions(Path(folder, "scores"), stored, left_out, cache(partial(redact_keys, keys=keys)))
            bundle.write(Path(folder, "scores"), "scores.parquet")
        for name, source in tables.items() if with_tables else ():
            bundle.write(source, name)
    scrubbed = [f"a key was taken out of {name}" for name in texts if clean[name] != texts[name]]
    return [*manifest.notes, *_about_weights(stored), *scrubbed]


def _table_files(manifest: Manifest, needed: bool) -> Iterator[tuple[str, Path]]:
    for name, path in manifest.table_files.items():
        if path.is_dir():
            parts = (part for part in sorted(path.rglob("*")) if part.is_file() and not part.name.startswith("."))
            yield from ((f"{name}/{part.relative_to(path).as_posix()}", part) for part in parts)
        elif path.is_file():
            yield name, path
        elif needed:
            raise UsageError(f"the table's file {path} is gone; put it back, or leave out --with-tables")


def _texts(manifest: Manifest, stored: ResultReader, settings: Settings, tables: dict[str, Path]) -> dict[str, str]:
    versions = _versions()
    content = {
        "format": FORMAT,
        "python": platform.python_version(),
        "versions": versions,
        "settings": settings.model_dump(mode="json", include={"models", "gate", "report", "search_steps"}),
        "tables": manifest.declared["table"],
        "templates": manifest.declared["template"],
        "sha256": {name: file_digest(path).hex() for name, path in tables.items()},
        "cases": manifest.cases,
    }
    texts = {
        "manifest.json": json.dumps(content, indent=1, ensure_ascii=False) + "\n",
        "requirements.txt": "".join(f"{name}=={version}\n" for name, version in versions.items() if name != "tabgate"),
        "pyproject.toml": _settings_for_a_rerun(settings),
        "results.csv": to_safe_csv(results_frame(stored.records)),
    }
    texts |= {f"templates/{safe_file_name(key)}.j2": own["user"] for key, own in manifest.declared["template"].items()}
    texts |= {path.name: path.read_text("utf-8") for path in Path(__file__).with_name("files").glob("[!_]*.*")}
    for path in _project_code(stored, settings.root):
        with storage_errors("read", path):
            texts.setdefault(path.relative_to(settings.root).as_posix(), path.read_text("utf-8", "surrogateescape"))
    return texts


def _versions() -> dict[str, str]:
    """Return the versions of the packages that can change a result, including tabgate's plugins."""
    plugins = [point.dist.name for point in metadata.entry_points(group="tabgate") if point.dist]
    versions = {"tabgate": VERSION}
    for name in (*COMPUTING_PACKAGES, *OPTIONAL_PACKAGES, *plugins):
        with suppress(metadata.PackageNotFoundError):
            # After the plus stands the build for one kind of machine.
            versions[name] = metadata.version(name).partition("+")[0]
    return versions


def _settings_for_a_rerun(settings: Settings) -> str:
    """The tables and templates are declared by rerun.py, as each case had them."""
    root = settings.root
    folders = {Path(folder).relative_to(root).as_posix() for folder in sys.path if _is_the_projects(Path(folder), root)}
    lines = [
        "[tool.pytest.ini_options]",
        f"pythonpath = {json.dumps(sorted(folders - {'.'}), ensure_ascii=False)}",
        "",
        "[tool.tabgate]",
        f'data_dirs = ["{TABLES}"]',
        *(f"search_steps.{name} = {steps}" for name, steps in settings.search_steps),
    ]
    return "\n".join(lines) + "\n"


def _project_code(stored: ResultReader, root: Path) -> list[Path]:
    """conftest.py with the project's modules that it has imported, and the files of the studies."""
    modules = (module for name, module in list(sys.modules.items()) if name.partition(".")[0] not in OWN_PACKAGES)
    paths = [Path(vars(module).get("__file__") or "") for module in modules if hasattr(module, "__dict__")]
    paths += [root / "conftest.py", *(root / record.test_file for record in stored.records)]
    return sorted({path for path in paths if path.suffix == ".py" and _is_the_projects(path, root) and path.is_file()})


def _is_the_projects(path: Path, root: Path) -> bool:
    """Whether a path is in the project, and not in a virtual environment inside it."""
    is_installed = path.is_relative_to(sys.prefix) and not root.is_relative_to(sys.prefix)
    return path.is_relative_to(root) and ".." not in path.parts and not is_installed


def _about_weights(stored: ResultReader) -> list[str]:
    on_this_machine = {record.case.model.name for record in stored.records if "sha256:" in record.weights}
    notes = [f"the weights of {name} are not in it, only their digest" for name in sorted(on_this_machine)]
    models = {record.case.model for record in stored.records}
    outside = sorted(model.resolved for model in models if model.provider in ("predictions", "python", "endpoint"))
    return notes + [f"{spec} is not in it, so its cases run again only where that is at hand" for spec in outside]
