import json
import os
import subprocess
import sys
import zipfile

import pandas as pd
import pytest

import tabgate
from support import runs
from support.team import churn
from tabgate.bundles.key_redaction import redact_keys
from tabgate.cli import main

KEY = "c0ffee-c0ffee-c0ffee"
PARTS = """
import tabgate
from sklearn.tree import DecisionTreeClassifier
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline

numbers = make_column_transformer(("passthrough", ["usage", "calls"]))
tabgate.register_model("mine", make_pipeline(numbers, DecisionTreeClassifier(max_depth=2)))

@tabgate.register_method("recent")
def recent(problem, ask):
    return ask(examples=problem.train.tail(problem.shots))
"""


@pytest.fixture
def paper(project, api, monkeypatch):
    """A table from the command line, and a model, a template and a method of the user's."""
    frame = churn(90, 1).assign(region=runs.SECRET)
    frame.to_csv(project.path / "churn.csv", index=False)
    project.write("parts.py", PARTS + f'\nleft_here = "{KEY}"\nAPI_KEY = "another-0123456789"\n')
    project.conftest("import parts")
    project.write("own.j2", "{{ table }}\nusage = {{ cells.usage }}")
    project.write(".env", f"MY_SERVICE={KEY}\n")
    project.study(axes='dataset="iris", shots=4, seed=[1, 2], template="own", method="recent"')
    api.answer = runs.reading_usage(2)
    hosted = api.spec("api_key_env=MY_SERVICE").removeprefix("remote=")
    project.settings(f'templates.own.file = "own.j2"\nmodels.hosted = "{hosted}"')
    table = ["--bench-dataset=./churn.csv", "--bench-target=churned"]
    project.run("--model=hosted", "--model=mine", *table).assert_outcomes(passed=4)
    monkeypatch.delitem(sys.modules, "conftest", raising=False)
    return project


def unpacked(paper, *options):
    assert main(["bundle", *options]) == 0
    folder = paper.path.with_name(f"{paper.path.name}-reviewer")
    with zipfile.ZipFile(paper.path / "reports/bundle.zip") as bundle:
        bundle.extractall(folder)
    return folder


def rerun(folder):
    environment = os.environ | {"TABGATE_CACHE_DIR": str(folder / "cache")}
    done = subprocess.run([sys.executable, "rerun.py"], cwd=folder, env=environment, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


@pytest.mark.slow
def test_a_reviewer_reproduces_every_case_and_notices_one_that_differs(paper, api):
    paper.write("own.j2", "{{ row }} has been edited since")
    folder = unpacked(paper, "--with-tables")
    asked, api.requests[:] = set(api.prompts()), []
    status, output = rerun(folder)
    assert (status, output.splitlines()[-1]) == (0, "4 of 4 cases are reproduced."), output
    assert set(api.prompts()) == asked

    (folder / "parts.py").write_text(PARTS.replace('"usage", "calls"', '"noise"'))
    status, output = rerun(folder)
    assert (status, output.count("NOT REPRODUCED")) == (1, 2)


@pytest.mark.slow
def test_it_holds_no_key_and_no_table_unless_asked(paper, capsys):
    folder = unpacked(paper)
    assert "a key was taken out of parts.py" in capsys.readouterr().err
    everything = b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())
    assert not any(text.encode() in everything for text in (KEY, "another-0123456789", runs.SECRET, str(paper.path)))
    scores = pd.read_parquet(folder / "scores.parquet")
    assert not {"label", "reply"} & set(scores)
    assert sorted(scores.score) == sorted(tabgate.open_results().rows.score)

    manifest = json.loads((folder / "manifest.json").read_text())
    assert list(manifest["sha256"]) == ["tables/churn/churn.csv"]
    assert (folder / "templates/own.j2").read_text() == (paper.path / "own.j2").read_text()
    assert f"pandas=={pd.__version__}" in (folder / "requirements.txt").read_text()
    status, output = rerun(folder)
    assert (status, "churn.csv" in output) == (1, True)


@pytest.mark.slow
def test_results_from_a_notebook_can_be_bundled_and_narrowed(project, capsys):
    frame = churn(60, 1)
    tabgate.run({"mine": frame}, ["logreg-plain", "naive_argmax"], target="churned", progress=False)
    tabgate.register_dataset("flowers", like="iris", suite="mine")
    tabgate.register_dataset("made_up", recipe={"columns": {"x": {"normal": [0, 9]}}, "rule": "x > 1", "rows": 60})
    tabgate.run(["iris", "flowers", "made_up"], "logreg-plain", shots=6, rows=12, progress=False)
    folder = unpacked(project, "--where=model=logreg-plain")
    assert "save it as tables/mine.parquet" in capsys.readouterr().err
    (folder / "tables").mkdir()
    frame.to_parquet(folder / "tables/mine.parquet")
    status, output = rerun(folder)
    assert (status, output.splitlines()[-1]) == (0, "4 of 4 cases are reproduced."), output
    assert main(["bundle", "notes.txt"]) == main(["bundle", "--dir=nowhere"]) == 4


@pytest.mark.parametrize(
    "text",
    [
        'client = OpenAI(api_key="sk-or-v1-SECRETSECRETSECRET")',
        'os.environ["HF_TOKEN"] = "SECRET1234567890"',
        "extra_body={'api_key': 'SECRET1234567890'}",
        '{"Authorization": "Bearer SECRET1234567890"}',
        "https://me:SECRET@example.org/a.csv",
        "https://example.org/a.csv?token=SECRET123&x=1",
    ],
)
def test_a_key_in_a_usual_form_is_taken_out(text):
    assert "SECRET" not in redact_keys(text, [])


def test_what_only_looks_like_a_key_stays():
    text = (
        'sorted(rows, key="customer_identifier"); max_tokens = "12"; "task-description-of-the-table"; api_key_env="K"'
    )
    assert redact_keys(text, []) == text


def test_two_targets_of_one_name_keep_their_own_scores(project):
    project.study(axes='dataset="iris", shots=6, rows=9')
    for target in ("knn", "naive_argmax"):
        project.run(f"--model=prod={target}")
    scores = pd.read_parquet(unpacked(project) / "scores.parquet")
    assert scores.groupby("target").row.nunique().to_dict() == {"knn": 9, "naive_argmax": 9}
