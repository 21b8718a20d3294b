"""What a command costs, as a user would type it."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

SHARED_DATA = Path(__file__).parents[2] / "shared/data"
PYTEST = [sys.executable, "-m", "pytest", "-q"]
STUDY = """
from pytest_tabgate import grid

@grid({axes})
def test_it(result, golden):
    golden.check(result)
"""
# A language model that takes no time: `checksum:crc`.
CHECKSUM = """
import zlib

import tabgate


class Checksum(tabgate.Engine):
    identity = {"engine": "checksum"}

    def score(self, prompts, labels):
        for position, prompt in enumerate(prompts):
            share = (zlib.crc32(prompt.user.encode()) + 1) / 2**32
            yield position, tabgate.Reply((-0.7, -0.2 - share), "1", len(prompt.user) // 2)


class Checksums(tabgate.LanguageProvider):
    def engine(self, model, backends):
        return Checksum()


tabgate.register_provider("checksum", Checksums())
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    output: str


def cost_of(
    command: Sequence[object], folder: Path | None = None, environment: Mapping[str, str] = {}, exit_code: int = 0
) -> Cost:
    """The benchmark ends if the command has another exit code."""
    with tempfile.TemporaryFile("w+") as log:
        started = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)), cwd=folder, stdout=log, stderr=log, env={**os.environ, **environment}
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        log.seek(0)
        output = log.read()
    if os.waitstatus_to_exitcode(status) != exit_code:
        sys.exit(output[-3000:])
    return Cost(seconds, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3), output)


def write_project(folder: Path, axes: str, conftest: str = "", settings: str = "") -> None:
    """With one study, whose grid has these arguments."""
    (folder / "conftest.py").write_text(f'pytest_plugins = ["pytest_tabgate"]\n{conftest}')
    (folder / "pyproject.toml").write_text(f'[tool.tabgate]\ndata_dirs = ["{SHARED_DATA.as_posix()}"]\n{settings}')
    (folder / "test_it.py").write_text(STUDY.format(axes=axes))
