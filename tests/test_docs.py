"""The commands and examples of the README and the docs, run in a new project.

Weights are a tiny stand-in, a service is the scripted one, and each run keeps to its first few cases.
"""

import gzip
import re
import runpy
import shlex
import shutil
import sys
import tomllib
from types import SimpleNamespace

import arff
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from support import ROOT
from support.api import scored
from support.planted import answering, nearest
from tabgate.cli import main
from tabgate.core.settings import GateSettings, ReportStyle, Settings
from tabgate.data.dataset_declaration import Dataset
from tabgate.models.language_options import ApiOptions, LocalOptions, Regime
from tabgate.models.specs import MODELS
from tabgate.prompts.templates import TemplateDeclaration

PAGES = [
    ROOT / "README.md",
    ROOT / "CHANGELOG.md",
    *sorted((ROOT / "docs").glob("*.md")),
    ROOT / "bench/tabgate/starter/README.md",
]
# tests/test_release_story.py and test_tutorial.py run the first two, on real weights.
OWN_TESTS = ("release.md", "tutorial.md", "saved-models.md", "predictions.md")
RUN_HERE = [page for page in PAGES if page.name not in OWN_TESTS]
MAX_WORDS = 18_000
# These need a GPU, another machine, or much time. Their options are still checked.
ONLY_COLLECTED = ("tensor_parallel_size", "ssh=")
# The Makefile, `make test-all` and the benchmarks run these.
ELSEWHERE = ("make", "pip", "python", "source", "cd", "echo", "llama-server", "vllm")
CONFTEST = """
import pytest

pytest_plugins = ["pytest_tabgate"]

@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_collection_modifyitems(items):
    yield
    firsts = {}
    # The stand-in would use up every attempt at a whole table, and its context is too short for 16 shots of a list.
    for item in sorted(items, key=lambda item: ("protocol:table" in item.name, "list-shots16" in item.name)):
        firsts.setdefault(item.callspec.params["case"].model.name if hasattr(item, "callspec") else "", []).append(item)
    items[:] = [item for own in firsts.values() for item in own[:2]]
"""


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)


@pytest.fixture
def bench(project, tiny_llama, api, shared, monkeypatch):
    for name in ("conftest.py", "pyproject.toml", "cases/test_few_shot.py"):
        (project.path / name).unlink()
    assert main(["init", "."]) == 0
    api.answer = lambda request: (scored if len(request["messages"]) > 1 else answering(nearest))(request)
    hosted = [name for name, entry in MODELS.entries.items() if str(entry).startswith("openrouter:")]
    stand_ins = {name: f"hf:{tiny_llama}" for name, entry in MODELS.entries.items() if str(entry).startswith("hf:")}
    stand_ins |= dict.fromkeys(hosted, api.spec("price_in=1,price_out=1").partition("=")[2]) | {"prod": "smollm2-135m"}
    lines = "".join(f'models."{name}" = "{spec}"\n' for name, spec in stand_ins.items())
    project.settings(f'search_steps.full = 0\ndata_dirs = ["{shared / "data"}"]\n{lines}')
    project.write("conftest.py", CONFTEST)
    for name in ("checkpoint", "new-checkpoint", "checkpoints/latest"):
        shutil.copytree(tiny_llama, project.path / name)
    rows = pd.DataFrame({"months": [row * 7 % 23 for row in range(60)], "fee": [5, 9, 9] * 20})
    (project.path / "tables").mkdir()
    rows.assign(label=[0, 1] * 30).to_csv(project.path / "tables/one.csv", index=False)
    rows.assign(churned=[0, 1] * 30).to_csv(project.path / "churn.csv", index=False)
    (project.path / "data").mkdir()
    for rise, name in enumerate(["churn", "churn-2026"]):
        customers = rows.assign(
            customer_id=range(60 * rise, 60 * rise + 60), fee=rows.fee + rise, outcome=["stayed", "cancelled"] * 30
        )
        customers.to_csv(project.path / f"data/{name}.csv", index=False)
    config = "data: {DF_TYPE: openml}\nopenml: {type: dataset, df_openml: [vote]}\nbaseline_model: {name: logreg}\n"
    project.write("config.yaml", config + "experiment: {baseline: true, shot_list: [4], random_states_list: [1]}")
    monkeypatch.syspath_prepend(ROOT / "docs/examples")
    # The stand-in lies in a folder, and so would count as trained. The weights that it stands for do not.
    monkeypatch.setattr("tabgate.models.language.providers._check_training_overlap", lambda *arguments: None)
    return project


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in RUN_HERE if blocks(page, "sh")], ids=lambda page: page.stem)
@pytest.mark.needs_studies
def test_the_commands_run(bench, page, api, capsys):
    for line in "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines():
        program, *words = shlex.split(
            re.sub("^PYTHONPATH=\\S+", "", line).replace("http://127.0.0.1:8000", api.url), True
        )
        if program == "tabgate":
            if words[0] == "compare" and "gpt-4o-mini" not in words:
                bench.run("cases/", "-k", "compas", "--bench-rows=8", "--model=logreg", "--model=smollm2-135m")
                shutil.copytree(bench.path / "reports", bench.path / "main-reports", dirs_exist_ok=True)
            status = main(words)
            assert status == 0 or (words[0], status) == ("compare", 1), (line, capsys.readouterr().err)
        elif program == "pytest":
            words += ["--bench-rows=8"] * (words != ["--bench-report"]) + ["--co"] * any(
                map(line.count, ONLY_COLLECTED)
            )
            shards = [
                [re.sub(r"(?<=shard).?2", lambda found, part=part: found[0][:-1] + part, word) for word in words]
                for part in "1234"
            ]
            for arguments in shards if "--bench-shard" in line else [words]:
                outcome = bench.run(*arguments)
                assert outcome.ret == 0, (line, outcome.text[-3000:])
        else:
            assert program in ELSEWHERE, line


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in RUN_HERE if blocks(page, "(?:python|toml)")], ids=lambda page: page.stem
)
@pytest.mark.needs_studies
def test_the_examples_run(bench, page):
    for code in blocks(page, "python"):
        if "@grid" in code:
            bench.write("test_example.py", f"from pytest_tabgate import grid\n{code}")
            outcome = bench.run("test_example.py", "--model=logreg", "--bench-seeds=864")
            assert outcome.ret == 0, outcome.text
        else:
            exec(code, {})
    for text in blocks(page, "toml"):
        bench.write("pyproject.toml", text)
        for name in tomllib.loads(text)["tool"]["tabgate"].get("datasets", ()):
            if "churned" in text:
                shutil.copy(bench.path / "churn.csv", bench.path / "data")
            assert main(["show", name, "--shots=4"]) == 0


def test_the_guide_to_saved_models_and_the_starters_workflow_gate_one_case_of_the_teams_own(project):
    for name in ("conftest.py", "pyproject.toml", "cases/test_few_shot.py"):
        (project.path / name).unlink()
    assert main(["init", "."]) == 0
    page, names = ROOT / "docs/saved-models.md", {}
    exec(blocks(page, "python")[0], names)
    for line in blocks(page, "sh"):
        project.run(*shlex.split(line)[1:]).assert_outcomes(passed=1)

    settings = project.path / "pyproject.toml"
    settings.write_text(settings.read_text().replace('"smollm2-135m"', '"file:./model.joblib"'))
    command = re.search("run: pytest (.*)", (project.path / ".github/workflows/gate.yml").read_text())[1]
    project.run(*command.split()).assert_outcomes(passed=1)
    own = names["model"].predict_proba(names["test"].drop(columns="label"))[:, 1]
    assert project.results("reports/no-values").roc_auc.item() == pytest.approx(roc_auc_score(names["test"].label, own))


@pytest.mark.slow
def test_the_guide_to_predictions_goes_from_two_files_to_a_gate_and_prints_what_it_shows(
    project, shared, monkeypatch, capsys
):
    shutil.rmtree(project.path / "cases")
    for name in ("conftest.py", "pyproject.toml"):
        (project.path / name).unlink()
    copy = arff.loads(gzip.decompress((shared / "data/tabllm/bank.arff.gz").read_bytes()).decode())
    frame = pd.DataFrame(copy["data"], columns=[name for name, _ in copy["attributes"]])
    frame = frame.astype(dict.fromkeys(frame.select_dtypes("str"), "category"))
    monkeypatch.setattr("sklearn.datasets.fetch_openml", lambda data_id: SimpleNamespace(frame=frame))

    page = ROOT / "docs/predictions.md"
    make_files, *files = blocks(page, "python")
    exec(make_files, {})
    two_files, declared, gate = (
        [shlex.split(line, True)[1:] for line in each.splitlines()] for each in blocks(page, "sh")
    )
    assert [main(words) for words in two_files] == [0, 1]
    # The figures depend on the version of scikit-learn.
    printed, shown = (re.sub(r"[-\d.,\s]+", " ", text) for text in (capsys.readouterr().out, *blocks(page, "text")))
    assert shown.partition("The challenger loses most")[0] in printed

    project.write("pyproject.toml", *blocks(page, "toml"))
    assert main(*declared) == 0
    for text in files:
        project.write(text.split()[1], text)
    for words in gate:
        project.run(*words).assert_outcomes(passed=1)
    project.run("--model=prod=predictions:broken.csv").assert_outcomes(failed=1)


@pytest.mark.needs_studies
def test_the_reference_is_what_the_code_says(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["write_reference.py", str(tmp_path)])
    runpy.run_path(str(ROOT / "docs/write_reference.py"), run_name="__main__")
    written, committed = (
        {page.name: page.read_text() for page in folder.iterdir()} for folder in (tmp_path, ROOT / "docs/reference")
    )
    assert written == committed, "run make docs"


def test_the_paths_that_the_guides_for_contributors_name_exist():
    text = (ROOT / "CONTRIBUTING.md").read_text() + (ROOT / "docs/architecture.md").read_text()
    paths = re.findall(r"`([\w.-]+/[\w./-]*\w\.\w+)`", text)
    assert len(paths) > 15
    assert [path for path in paths if not any((root / path).exists() for root in (ROOT, ROOT / "bench/tabgate"))] == []


@pytest.mark.parametrize(
    "kind", [Settings, GateSettings, ReportStyle, Dataset, TemplateDeclaration, Regime, LocalOptions, ApiOptions]
)
def test_the_reference_names_every_setting(kind):
    text = kind.__doc__ + (Regime.__doc__ if issubclass(kind, Regime) else "")
    internal = {"root", "name", "suite", "vllm_arguments", "has_model_input"}
    assert [name for name in kind.model_fields if not re.search(rf"\b{name}\b", text) and name not in internal] == []


def test_the_manual_stays_short():
    manual = [page for page in PAGES if page.name != "CHANGELOG.md"]
    assert sum(len(page.read_text().split()) for page in manual) <= MAX_WORDS
