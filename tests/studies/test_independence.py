"""With any one folder of studies/ deleted, along with its cases and tests, the rest passes."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from support import ROOT, SHARED, SHIPPED_STUDIES
from tabgate.study import STUDIES


def checkout_without(study, folder):
    for name in ("bench", "harness", "cases", "tests", "golden", "docs", "examples", "reports/example", ".github"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in (
        "conftest.py",
        "pyproject.toml",
        "README.md",
        "CONTRIBUTING.md",
        "CHANGELOG.md",
        "mkdocs.yml",
        "LICENSE",
    ):
        shutil.copy(ROOT / name, folder)
    if SHARED.is_dir():
        (folder.parent / "shared").symlink_to(SHARED)
    shutil.rmtree(folder / "bench/tabgate/studies" / study)
    shutil.rmtree(folder / "tests/studies" / study)
    # Its cases are the files that hold its tests. The main study is LLMTabBench's grid.
    tests = {*STUDIES[study].tests, *(["few_shot"] if study == "llmtabbench" else [])}
    for path in (folder / "cases").glob("*.py"):
        if tests & set(re.findall(r"^def test_(\w+)", path.read_text(), re.M)):
            path.unlink()

    def run(*words):
        paths = os.pathsep.join(str(folder / name) for name in ("bench", "harness"))
        command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "-q", *words]
        environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
        done = subprocess.run(
            command, cwd=folder, env=environment | {"PYTHONPATH": paths}, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout[-6000:] + done.stderr
        return done.stdout

    return run


@pytest.mark.slow
@pytest.mark.needs_studies
@pytest.mark.parametrize("study", SHIPPED_STUDIES)
def test_the_other_cases_pass_their_goldens_and_are_reported(tmp_path, study):
    run = checkout_without(study, tmp_path / "main")
    few = "(iris and not projection and not separation and not agreement and not precision) or loan_default or tabllm"
    output = run("cases", "--model=naive_argmax", "--bench-strict", "--bench-report", "-k", few)
    assert "Passed: " in output
    chapter = {"llmtabbench": "Families of tables", "feature_shift": "Feature shift", "diagnostics": "Whole tables"}
    chapter["tabllm"] = "TabLLM"
    report = (tmp_path / "main/reports/report.md").read_text()
    assert {name for name, title in chapter.items() if f"\n## {title}\n" not in report} == {study} & chapter.keys()


@pytest.mark.apart
@pytest.mark.needs_studies
@pytest.mark.parametrize("study", SHIPPED_STUDIES)
def test_the_other_tests_pass(tmp_path, study):
    run = checkout_without(study, tmp_path / "main")
    print(run("tests", "-n2", "--dist=worksteal", "-m", "not (slow or vllm or install or apart)").splitlines()[-1])


def test_no_other_module_names_a_part_of_a_study():
    names = r"llmtabbench|tabfsbench|feature_shift|diagnostics|tabllm|verbatim"
    names += r"|unseen_class|unseen_recall|haystack|memoris|\.probe\b"
    sources = [path for folder in ("bench", "harness") for path in (ROOT / folder).rglob("*.py")]
    strings = re.compile(r'""".*?"""|#[^\n]*', re.S)
    code = {
        path: strings.sub("", path.read_text()) for path in sources if "studies" not in path.relative_to(ROOT).parts
    }
    assert [path.name for path, text in code.items() if re.search(names, text, re.I)] == []
