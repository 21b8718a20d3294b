"""Run the cases of manifest.json again, and compare each score with the stored one."""

import argparse
import json
import math
import os
import sys
from pathlib import Path
from typing import Any

import tabgate


def rerun(case: dict[str, Any], manifest: dict[str, Any]) -> tabgate.Result:
    if "table" in case:
        tabgate.register_dataset(case["dataset"], **manifest["tables"][case["table"]])
    if "template" in case:
        tabgate.register_template(case["axes"]["template"], **manifest["templates"][case["template"]])
    return tabgate.evaluate(case["dataset"], case["target"], **case["axes"])


def judge(case: dict[str, Any], result: tabgate.Result, tolerance: float) -> tuple[bool, str]:
    """Whether the two agree, and a line that says so."""
    name = case["metric"]
    stored = case["metrics"][name]
    now = result.metrics[name].value if name in result.metrics else math.nan
    if stored is None:
        same = math.isnan(now)
    else:
        same = math.isclose(stored, now, rel_tol=tolerance, abs_tol=0 if name == "rmse" else tolerance)
    changed = [key for key, text in case["provenance"].items() if result.provenance.get(key) != text]
    line = f"{name} was {math.nan if stored is None else stored:.4f}, and is {now:.4f}"
    if changed:
        line += f"; not as stored: {', '.join(changed)}"
    return same and "data" not in changed, line


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="keep to the cases whose id holds all of these")
    parser.add_argument("--tolerance", type=float, default=0.005, help="for rounding on another machine")
    options = parser.parse_args()
    os.chdir(Path(__file__).parent)
    manifest = json.loads(Path("manifest.json").read_text("utf-8"))
    cases = [case for case in manifest["cases"] if all(word in case["id"] for word in options.words)]
    agreed = 0
    # Model by model, so that each is loaded once.
    for case in sorted(cases, key=lambda case: case["target"]):
        try:
            same, line = judge(case, rerun(case, manifest), options.tolerance)
        except tabgate.TabgateError as error:
            same, line = False, str(error)
        agreed += same
        name = case["id"] if case["model"] == case["target"] else f"{case['id']} ({case['target']})"
        print(f"{'same' if same else 'NOT REPRODUCED'}: {name}: {line}", flush=True)
    print(f"{agreed} of {len(cases)} cases are reproduced.")
    return int(not cases or agreed < len(cases))


if __name__ == "__main__":
    sys.exit(main())
