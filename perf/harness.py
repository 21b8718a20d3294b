"""What the harness itself costs: collection and fully cached runs, beside plain pytest with as many items.

The model is an engine of the user's, which only the first run asks. Each run is a process of its own.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from processes import CHECKSUM
from tabulate import tabulate

SEEDS, MAX_SECONDS_TO_COLLECT, MAX_MILLISECONDS = 20, 5, 20
# Ten times the work may cost this much more for each unit, and still count as linear.
SLACK = 1.5
SETTINGS = """
[tool.tabgate.datasets.long]
recipe.rule = "a + b > 0"
recipe.rows = 30000
recipe.columns = { a = { normal = [0, 1], decimals = 4 }, b = { normal = [0, 1], decimals = 4 } }
"""
STUDY = """
@grid({axes})
def test_{number}(result, golden):
    golden.check(result)
"""
PLAIN = """
@pytest.mark.parametrize("seed", range({axes}))
def test_{number}(seed):
    pass
"""


def run(folder: Path, template: str, axes: object, studies: int, *arguments: str) -> tuple[float, float]:
    """Seconds and peak megabytes."""
    tests = "".join(template.format(axes=axes, number=number) for number in range(studies))
    (folder / "test_it.py").write_text(f"import pytest\nfrom pytest_tabgate import grid\n{tests}")
    command = [sys.executable, "-m", "pytest", "-q", "--disable-plugin-autoload", *arguments]
    with (folder / "log").open("w") as log:
        started = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, stdout=log, env=os.environ | {"TABGATE_CACHE_DIR": str(folder)})
        _, status, usage = os.wait4(process.pid, 0)
    seconds, text = time.perf_counter() - started, (folder / "log").read_text()
    if status:
        sys.exit(text[-2000:])
    return seconds, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def main(folder: Path, cases: int) -> int:
    data = (Path(__file__).parents[2] / "shared/data").as_posix()
    (folder / "conftest.py").write_text(f'pytest_plugins = ["pytest_tabgate"]\n{CHECKSUM}')
    (folder / "pyproject.toml").write_text(f'[tool.tabgate]\ndata_dirs = ["{data}"]\n{SETTINGS}')
    model, axes = "--model=checksum:crc", f"dataset='compas', shots=16, rows=256, seed=range({SEEDS})"
    lines, faults = [], []

    grid = "dataset=['compas', 'vote'], serializer=['csv', 'json'], shots=[4, 8, 16, 32, 64], seed=range(500)"
    collecting, plain = run(folder, STUDY, grid, 1, model, "--co")[0], run(folder, PLAIN, 10_000, 1, "--co")[0]
    print(f"10,000 cases collect in {collecting:.1f} s, start-up included; as many plain items in {plain:.1f} s")
    faults += ["collection is too slow"] * (collecting > MAX_SECONDS_TO_COLLECT)

    updating = run(folder, STUDY, axes, cases // SEEDS, model, "--bench-update")
    print("{:,} goldens are written in {:.0f} s and {:.0f} MB".format(cases, *updating))
    start = run(folder, STUDY, axes, 1, model)
    for count in (cases // 10, cases):
        seconds, megabytes = run(folder, STUDY, axes, count // SEEDS, model)
        own = run(folder, PLAIN, SEEDS, count // SEEDS)[0] - run(folder, PLAIN, SEEDS, 1)[0]
        each = 1000 * (seconds - start[0] - own) / (count - SEEDS)
        lines.append([f"{count:,} cases of 256 rows", seconds, megabytes, each, 1000 * own / (count - SEEDS)])
        faults += [f"a case costs over {MAX_MILLISECONDS} ms"] * (each > MAX_MILLISECONDS)

    for rows in (1000, 10_000):
        long = f"dataset='long', shots=16, rows={rows}"
        run(folder, STUDY, long, 100, model, "--bench-update")
        (first, _), (seconds, megabytes) = (run(folder, STUDY, long, studies, model) for studies in (1, 100))
        lines.append([f"100 cases of {rows:,} rows", seconds, megabytes, 1000 * (seconds - first) / 99, None])
    titles = ["cached, with goldens", "seconds", "peak MB", "ms for a case", "pytest's own ms"]
    print(tabulate(lines, titles, floatfmt=("", ".1f", ".0f", ".1f", ".1f")))
    faults += ["time is not linear in cases"] * (lines[1][3] > SLACK * lines[0][3])
    faults += ["time is not linear in rows"] * (lines[3][3] > SLACK * 10 * lines[2][3])
    faults += ["memory is not linear"] * (lines[1][2] - start[1] > SLACK * 10 * max(lines[0][2] - start[1], 10))
    print(*faults, sep="\n")
    return int(bool(faults))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=10_000, help="of the largest run; a multiple of 200")
    cases = parser.parse_args().cases
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(scratch), cases))
