"""tabgate as `make test-install` puts it outside the checkout: with no pins.

`oldest` and `newest` hold a bare wheel on those Pythons, and `git` the latest commit with `local`.
"""

import os
import subprocess
from pathlib import Path

import pytest
import yaml

import tabgate
from support import ROOT, runs
from tabgate.cli import main
from tabgate.data.sources import openml_uci, url_download


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.glob("*.py")}


@pytest.mark.needs_studies
def test_init_writes_the_studies_and_replaces_nothing(tmp_path, capsys):
    assert main(["init", str(tmp_path / "new")]) == 0
    assert files_in(tmp_path / "new/cases") == files_in(ROOT / "cases")
    (tmp_path / "pyproject.toml").write_text("# mine")
    assert main(["init", str(tmp_path)]) == 4
    assert "pyproject.toml is there already" in capsys.readouterr().err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["new", "pyproject.toml"]


@pytest.fixture
def shell(tmp_path):
    def run(environment, command, folder="my-bench"):
        path = f"{Path(os.environ['TABGATE_INSTALLS'], environment, 'bin')}{os.pathsep}{os.defpath}"
        options = {"cwd": tmp_path / folder, "env": os.environ | {"PATH": path, "PYTHONPATH": "", "COLUMNS": "400"}}
        done = subprocess.run(
            command, shell=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
        )
        assert "Traceback (most recent call last)" not in done.stdout
        return done.returncode, done.stdout

    return run


@pytest.mark.install
@pytest.mark.parametrize("python", ["oldest", "newest"])
def test_a_new_project_runs_its_default_models_and_every_tuned_one(shell, tmp_path, shared, python):
    status, advice = shell(python, "tabgate init my-bench", ".")
    assert status == 0
    (tmp_path / "my-bench/data").symlink_to(shared / "data")
    first = advice.splitlines()[-1].strip() + " -W error::FutureWarning"
    for options in ("--bench-update", "--bench-strict"):
        status, text = shell(python, f"{first} {options}")
        assert status == 0, text
    assert "18 cases: 18 passed." in text

    tuned = "--model logreg --model rf --model gboost --model knn --model logreg-plain,C=2 -W error::FutureWarning"
    status, text = shell(
        python, f"pytest --bench-dataset=wine,diabetes_progression --bench-shots=16 {tuned} --bench-measure"
    )
    assert (status, "9 passed" in text) == (0, True), text


@pytest.mark.install
def test_the_search_finds_what_it_finds_under_the_pinned_versions(shell):
    code = "import tabgate; print(tabgate.evaluate('diabetes_progression', 'knn', shots=32).rmse)"
    status, text = shell("newest", f'python -c "{code}"', ".")
    assert status == 0, text
    assert float(text) == pytest.approx(tabgate.evaluate("diabetes_progression", "knn", shots=32).rmse)


@pytest.mark.install
@pytest.mark.parametrize("python", ["oldest", "newest"])
def test_without_extras_baselines_and_api_models_work_and_a_local_model_names_its_extra(shell, api, tmp_path, python):
    assert shell(python, "tabgate init my-bench", ".")[0] == 0
    assert files_in(tmp_path / "my-bench/cases") == files_in(ROOT / "cases")
    status, text = shell(
        python, f"pytest cases/ -k 'few_shot and iris' --model logreg --model {api.spec()} --bench-report"
    )
    assert (status, "10 passed" in text) == (0, True), text
    assert "Leaderboard" in (tmp_path / "my-bench/reports/report.html").read_text()
    status, text = shell(python, "pytest cases/ -k 'few_shot and iris' --model smollm2-135m")
    assert (status, "pip install 'tabgate[local] @ file://" in text) == (1, True), text


@pytest.mark.install
def test_the_main_job_and_the_gate_run_in_a_new_project(shell, tmp_path, shared):
    shell("git", "tabgate init my-bench", ".")
    assert "tabgate[local] @ git+file://" in (tmp_path / "my-bench/requirements.txt").read_text()
    (tmp_path / "my-bench/data").symlink_to(shared / "data")
    job = "pytest cases/ -k compas --model prod --bench-rows=16"
    assert shell("git", f"{job} --bench-update")[0] == shell("git", "pytest --bench-report")[0] == 0
    assert "4 cases: 4 passed" in shell("git", f"{job} --bench-strict")[1]


@pytest.mark.install
@pytest.mark.parametrize("environment", ["oldest", "newest", "git"])
def test_another_projects_run_is_unchanged(shell, tmp_path, environment):
    (tmp_path / "conftest.py").write_text("def pytest_addoption(parser): parser.addoption('--model')")
    (tmp_path / "test_it.py").write_text("import sys\ndef test_it(): assert 'tabgate' not in str(list(sys.modules))")
    assert shell(environment, "pytest --model theirs", ".")[0] == 0
    assert "--bench" not in shell(environment, "pytest --help", ".")[1]


@pytest.mark.needs_studies
def test_a_new_projects_workflow_uploads_no_row_or_prompt(team, api, tmp_path, monkeypatch):
    assert main(["init", str(tmp_path)]) == 0
    *_, gate, upload = yaml.safe_load((tmp_path / ".github/workflows/gate.yml").read_text())["jobs"]["gate"]["steps"]
    runs.wide_table(team)
    team.project.write("gate/test_prod.py", (tmp_path / "gate/test_prod.py").read_text().replace("my_table", "churn"))
    team.settings(more=f'models.prod = "{api.spec().partition("=")[2]}"')
    api.answer = runs.reading_usage(2)
    team.accept("gate")
    api.answer = runs.reading_usage(-1)
    monkeypatch.setenv("CI", "true")
    assert team.project.run(*gate["run"].split()[1:]).ret == 1
    assert runs.SECRET.encode() in (team.path / "reports/results.sqlite").read_bytes()
    uploaded = [path for path in (team.path / upload["with"]["path"]).rglob("*") if path.is_file()]
    assert {"report.html", "report.md"} <= {path.name for path in uploaded}
    assert [path.name for path in uploaded if runs.SECRET.lower().encode() in path.read_bytes().lower()] == []


def test_a_new_projects_workflow_caches_the_folders_of_downloads_and_no_reply(tmp_path):
    assert main(["init", str(tmp_path)]) == 0
    steps = yaml.safe_load((tmp_path / ".github/workflows/gate.yml").read_text())["jobs"]["gate"]["steps"]
    (paths,) = [step["with"]["path"].split() for step in steps if step.get("uses", "").startswith("actions/cache")]
    assert {Path(path).name for path in paths} == {"hub", openml_uci.FOLDER, url_download.FOLDER}
