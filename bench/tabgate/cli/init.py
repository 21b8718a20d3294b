"""`tabgate init`: writes a new project."""

import argparse
import shlex
from pathlib import Path

from tabgate.core.installation import pip_requirement
from tabgate.core.settings import Settings
from tabgate.core.storage import write_atomically
from tabgate.errors import UsageError

STARTER = Path(__file__).parents[1] / "starter"
# Under other names in the package, where tools would otherwise obey them.
PLACES = {
    "settings.toml": "pyproject.toml",
    "gate.yml": ".github/workflows/gate.yml",
    "gitignore": ".gitignore",
    "gate_study.txt": "gate/test_prod.py",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, help="where; no file that is there is replaced")


def run(options: argparse.Namespace, settings: Settings) -> None:
    # A wheel holds the studies. A checkout has them at its root.
    cases = STARTER / "cases" if (STARTER / "cases").is_dir() else STARTER.parents[2] / "cases"
    files = {f"cases/{path.name}": path.read_bytes() for path in sorted(cases.glob("*.py"))}
    files |= {PLACES.get(path.name, path.name): path.read_bytes() for path in STARTER.iterdir() if path.is_file()}
    files["conftest.py"] = b'pytest_plugins = ["pytest_tabgate"]\n'
    files["requirements.txt"] = (
        f"# CI installs this, so it has to be able to reach it.\n{pip_requirement('local')}\n".encode()
    )
    folder = options.folder.expanduser()
    taken = [name for name in files if (folder / name).exists()]
    if taken:
        raise UsageError(f"{folder / min(taken)} is there already, so nothing was written; choose a new folder")
    for name, data in files.items():
        write_atomically(folder / name, data)
    print(f"Wrote {len(files)} files. Next:\n  cd {shlex.quote(str(folder))}\n  pytest cases/ -k compas --bench-report")
