"""Kills, rival runs, and disks and files that fail."""

import json
import os
import random
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pandas as pd
import pytest

from tabgate.gate.goldens.files import GoldenFiles
from tabgate.results.store import ResultStore

AXES = 'dataset=["breast_cancer", "iris", "wine"], serializer="table", shots=3, seed=[1, 2], rows=12'
# Counts every write to a database and every change of a file, and dies at the one that KILL names.
KILLER = """
import collections, os, signal, sys
from tabgate.core.storage import Database

counts = collections.Counter()

def step(phase):
    counts[phase] += 1
    if f"{phase} {counts[phase]}" == os.environ.get("KILL"):
        os.kill(os.getpid(), signal.SIGKILL)

def connect(self, real=Database._connect):
    connection = real(self)
    connection.set_trace_callback(lambda text: text.startswith(("INSERT", "DELETE", "COMMIT")) and step("cases"))
    return connection

def audit(event, arguments):
    if event in ("open", "os.rename", "os.remove") and str(arguments[0]).endswith((".tmp", ".npz")):
        step("goldens" if "/golden/" in str(arguments[0]) else "reports")

Database._connect = connect
sys.addaudithook(audit)
"""


def start(project, *arguments, before=(), **environment):
    command = [
        *before,
        sys.executable,
        "-m",
        "pytest",
        "--disable-plugin-autoload",
        "-p",
        "no:cacheprovider",
        "-q",
        *arguments,
    ]
    return subprocess.Popen(
        command,
        cwd=project.path,
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def finished(process):
    text = process.communicate()[0]
    assert "Traceback" not in text
    assert "INTERNALERROR" not in text
    return process.returncode, text


def holdings(project):
    """Opens all that is stored, and names it."""
    goldens, held = GoldenFiles(project.path / "golden"), set()
    with closing(ResultStore(project.path / "reports")) as store:
        for result in map(store.result, store.records()):
            held |= {result.case.id, *[f"golden {result.case.id}"] * bool(goldens.get(result.case))}
    for path in project.path.glob("reports/**/[!.]*.*"):
        ending = {".html": b"</html>", ".png": b"IEND\xaeB`\x82", ".pdf": b"%%EOF", ".parquet": b"PAR1"}.get(
            path.suffix, b""
        )
        assert path.read_bytes().rstrip().endswith(ending)
        held |= set() if "sqlite" in path.name else {path.name}
    with closing(sqlite3.connect(f"{os.environ['TABGATE_CACHE_DIR']}/calls.sqlite")) as cache:
        assert cache.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        return held | {key for (key,) in cache.execute("SELECT key FROM calls")}


def predictions(project, folder):
    return pd.read_parquet(project.path / folder / "predictions.parquet").set_index(["case_id", "row"]).sort_index()


@pytest.mark.slow
def test_kills_lose_nothing_and_the_resumed_run_equals_an_unbroken_one(project, tiny_llama, tmp_path):
    project.study(axes=AXES)
    project.conftest(KILLER)
    command = ["--model", f"tiny=hf:{tiny_llama}", "--model", "knn", "--bench-update", "--bench-report"]
    unbroken = start(
        project, *command, "--bench-dir=whole", "--bench-golden=whole-golden", TABGATE_CACHE_DIR=str(tmp_path)
    )
    assert finished(unbroken)[0] == 0

    draw, held = random.Random(0), set()
    kills = [f"cases {draw.randint(3, 45)}" for _ in range(3)] + [f"goldens {draw.randint(1, 8)}" for _ in range(3)]
    for kill in [*kills, *(f"reports {draw.randint(1, 80)}" for _ in range(2))]:
        assert finished(start(project, *command, KILL=kill))[0] == -signal.SIGKILL, kill
        assert held <= (held := holdings(project))

    assert finished(start(project, *command))[0] == 0
    pd.testing.assert_frame_equal(predictions(project, "reports"), predictions(project, "whole"), atol=1e-4, rtol=0)
    assert "12 cases: 12 passed" in finished(start(project, *command[:4], "--bench-strict"))[1]


@pytest.mark.slow
def test_two_runs_share_one_folder(project):
    project.study(axes=AXES)
    runs = [
        start(project, "--model", "knn", f"--bench-seeds={seeds}", "--bench-update", "--bench-report")
        for seeds in ("1,2", "2,3")
    ]
    assert [finished(run)[0] for run in runs] == [0, 0]
    assert len(project.results()) == 9
    project.run("--model", "knn", "--bench-seeds=1,2,3", "--bench-strict").assert_outcomes(passed=9)


@pytest.mark.slow
@pytest.mark.parametrize("limit", [2_000, 50_000])
def test_a_disk_that_takes_no_more_is_one_line_and_costs_nothing_stored(project, limit):
    project.study(axes=AXES)
    project.run("--model", "knn", "--bench-update", "--bench-report")
    held, goldens = holdings(project), project.goldens()
    project.conftest(f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({limit}, {limit}))")
    status, text = finished(start(project, "--model", "logreg", "--bench-update", "--bench-report", "--capture=sys"))
    assert (status, "cannot " in text) == (1, True)
    # The earlier run's verdicts go on purpose, and the store can give them again.
    assert holdings(project) >= held - {"report.md", "report.html", "results.csv"}
    assert project.goldens().items() >= goldens.items()


@pytest.mark.slow
def test_a_read_only_cache_stops_the_run_with_one_line(project):
    project.study(axes=AXES)
    project.run("--model", "knn")
    subprocess.run(["chmod", "-R", "a-w", os.environ["TABGATE_CACHE_DIR"]], check=True)
    # Root would write all the same.
    before = [] if os.geteuid() else [shutil.which("setpriv"), "--bounding-set=-dac_override"]
    status, text = finished(start(project, "--model", "logreg", before=before))
    assert (status, "1 error" in text, "which TABGATE_CACHE_DIR can name" in text) == (1, True, True)


def newer(path):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA user_version = 99")


@pytest.mark.parametrize("name", ["calls.sqlite", "results.sqlite"])
@pytest.mark.parametrize(
    ("harm", "advice"),
    [(lambda path: path.write_bytes(b"x" * 5000), "it is damaged: move it away"), (newer, "has format 99")],
    ids=["damaged", "newer"],
)
def test_a_database_that_cannot_be_read_is_named_and_left_as_it_is(project, monkeypatch, name, harm, advice):
    monkeypatch.setenv("TABGATE_CACHE_DIR", str(project.path / "reports"))
    project.study(axes=AXES)
    project.run("--model", "knn")
    harm(path := project.path / "reports" / name)
    before, outcome = path.read_bytes(), project.run("--model", "knn")
    assert (outcome.ret, path.read_bytes() == before) == (1, True)
    assert sum(outcome.parseoutcomes().values()) == 1
    outcome.stdout.fnmatch_lines([f"*{name}*{advice}*"])


def test_a_damaged_reply_is_asked_for_again_and_a_damaged_result_is_named(project, api):
    project.study(axes='dataset="breast_cancer", shots=2, rows=6')
    project.run(*(models := ["--model", "knn", "--model", api.spec(), "--bench-resume"]))
    with closing(sqlite3.connect(f"{os.environ['TABGATE_CACHE_DIR']}/calls.sqlite")) as cache, cache:
        cache.execute("UPDATE calls SET reply = substr(reply, 1, 20)")
    assert "2 cases: 2 measured" in project.run(*models).text
    assert len(api.requests) == 12

    with closing(sqlite3.connect(project.path / "reports/results.sqlite")) as store, store:
        store.execute("UPDATE results SET arrays = substr(arrays, 1, 20)")
    outcome = project.run("--bench-report")
    assert (outcome.ret, outcome.text.count("results.sqlite is damaged")) == (1, 1)


def test_a_golden_of_a_newer_format_fails_its_cases_and_is_not_overwritten(project):
    project.study(axes='dataset="iris", shots=3')
    project.run("--model", "knn", "--bench-update")
    path = next(project.path.glob("golden/**/*.json"))
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 99}))
    before, outcome = project.goldens(), project.run("--model", "knn", "--bench-update")
    assert (outcome.ret, "upgrade tabgate" in outcome.text, project.goldens()) == (1, True, before)
