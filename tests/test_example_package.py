"""`examples/label-noise`, installed by pip and found by its entry point."""

import ast
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import tabgate
from support import ROOT

EXAMPLE = ROOT / "examples/label-noise"
MODELS = ["--model=prod=ngram:5", "--model=logreg-plain"]


@pytest.fixture
def shell(tmp_path):
    """In the example's own project, without the source of its package."""
    install = ["install", "--no-index", "--no-deps", "--no-build-isolation", f"--target={tmp_path / 'site'}", EXAMPLE]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True, capture_output=True)
    folder = shutil.copytree(
        EXAMPLE, tmp_path / "project", ignore=shutil.ignore_patterns("tabgate_*", "reports", "golden")
    )
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site"), "COLUMNS": "200"}

    def run(program, *words, status=0):
        command = [Path(sys.executable).with_name(program), *words]
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout

    run.folder = folder
    return run


@pytest.mark.slow
def test_it_runs_under_pytest_from_the_command_line_and_in_python(shell):
    assert "24 cases: 24 recorded" in shell("pytest", *MODELS, "-n2", "--bench-update")
    assert "Passed: 24 cases are shown" in shell("pytest", *MODELS, "-n2", "--bench-strict")

    shell("tabgate", "report")
    results = pd.read_csv(shell.folder / "reports/results.csv").query("model == 'prod'")
    areas = results.groupby("label_noise").roc_auc.mean()
    assert areas[0] > 0.9 > areas[0.25] > areas[0.5]
    chapter = (shell.folder / "reports/report.md").read_text().partition("## Label noise")[2].partition("## Scores")[0]
    assert f"{results.groupby(['dataset', 'label_noise']).roc_auc.mean()['wine', 0.5]:.3f}" in chapter
    assert "| 24.000" in chapter
    assert "Label noise" in (shell.folder / "reports/report.html").read_text()

    assert "--bench-label-noise" in shell("tabgate", "list", "axes")
    assert "Rows of" in shell("tabgate", "show", "iris", "--protocol=channel", "--shots=6", "--label-noise=0.5")
    assert "more than 2 seeds" in shell("tabgate", "compare", "logreg-plain", "prod", status=1)
    shell("pytest", *MODELS, "--bench-seeds=1,2,3,4,5,6", "--bench-label-noise=0", "--bench-dir=six", "--bench-measure")
    assert "more than 6 seeds" in shell("tabgate", "compare", "logreg-plain", "prod", "--dir=six", status=1)
    case = "'wine', 'ngram:5', protocol='channel', shots=48, seed=1, rows=50"
    code = f"import tabgate; print(tabgate.evaluate({case}).roc_auc)"
    expected = results.query("dataset == 'wine' and seed == 1 and label_noise == 0").roc_auc.item()
    assert float(shell("python", "-c", code)) == pytest.approx(expected)

    worse = shell("pytest", "--model=prod=ngram:1", "--bench-label-noise=0", status=1)
    assert "target changed: ngram:5 -> ngram:1" in worse


def test_it_uses_public_names_only():
    nodes = [node for path in EXAMPLE.rglob("tabgate_*/*.py") for node in ast.walk(ast.parse(path.read_text()))]
    imported = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    imported |= {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    assert {name for name in imported if name.startswith("tabgate.")} == set()
    attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
    used = {node.attr for node in attributes if getattr(node.value, "id", "") == "tabgate"}
    assert (
        {"register_axis", "register_protocol", "register_provider", "register_study"}
        <= used
        <= {*tabgate.__all__, "errors"}
    )
    assert {
        node.attr for node in attributes if node.attr.startswith("_") and getattr(node.value, "id", "") != "self"
    } == set()
