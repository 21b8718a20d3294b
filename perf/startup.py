"""How long a user waits for the help, and for one cached case, beside importing pytest, pandas and scikit-learn.

The commands take turns, and each figure is a median. Byte code is kept, as it is after `pip install`.
"""

import statistics
import sys
import tempfile
from pathlib import Path

from processes import PYTEST, cost_of, write_project
from tabulate import tabulate

ROUNDS = 5
MAX_FOR_HELP, MAX_BEYOND_IMPORTS = 0.3, 1.0
IMPORTS = "import pytest, pandas, sklearn"
HELP = "tabgate --help"
CASES = {f"a cached case of {model}": [*PYTEST, f"--model={model}"] for model in ("logreg", "smollm2-135m")}
COMMANDS = {
    "import tabgate": [sys.executable, "-c", "import tabgate"],
    HELP: [Path(sys.executable).with_name("tabgate"), "--help"],
    IMPORTS: [sys.executable, "-c", IMPORTS],
    **CASES,
}


def main(folder: Path) -> int:
    write_project(folder, "dataset='compas', serializer='csv', shots=16, rows=32")
    environment = {"TABGATE_CACHE_DIR": str(folder), "PYTHONDONTWRITEBYTECODE": ""}
    for command in CASES.values():
        cost_of([*command, "--bench-update"], folder, environment)
    times: dict[str, list[float]] = {name: [] for name in COMMANDS}
    for _ in range(ROUNDS):
        for name, command in COMMANDS.items():
            times[name].append(cost_of(command, folder, environment).seconds)
    seconds = {name: statistics.median(each) for name, each in times.items()}
    beyond = {name: seconds[name] - seconds[IMPORTS] for name in CASES}
    lines = [[name, seconds[name], seconds[name] / seconds[IMPORTS], beyond.get(name)] for name in COMMANDS]
    print(tabulate(lines, ["command", "seconds", "times the imports", "seconds beyond them"], floatfmt=".2f"))
    faults = [f"{name} is too slow" for name in CASES if beyond[name] > MAX_BEYOND_IMPORTS]
    if seconds[HELP] > MAX_FOR_HELP:
        faults.append(f"{HELP} is too slow")
    print(*faults, sep="\n")
    return int(bool(faults))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(scratch)))
