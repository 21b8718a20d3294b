"""What each release wrote still opens, whole, and what it offered is still there. `write.py` made the files."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tabgate
from support import ROOT, released
from tabgate.cli import main
from tabgate.data.downloads import Downloads
from tabgate.data.tables import Tables
from tabgate.engines.cache import CallCache
from tabgate.project import open_project
from tabgate.store.results import Store

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/interface.json"))


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    return request.param


@pytest.fixture
def interface(release):
    return json.loads((release / "interface.json").read_text())


@pytest.fixture
def old(project, release, monkeypatch):
    """The release's project, with all that it stored. No server is there, so a reply can only come from the cache."""
    released.write_project(project.path)
    shutil.copytree(release, project.path, dirs_exist_ok=True)
    monkeypatch.setenv("TABGATE_CACHE_DIR", str(project.path / "cache"))
    return project


@pytest.mark.needs_studies
def test_every_public_name_option_fixture_and_case_id_is_still_there(interface, tmp_path):
    names = released.public_names()["names"] | released.command_options() | released.plugin_names(ROOT, tmp_path)
    lost = {title: sorted(set(pinned) - set(names.get(title, ()))) for title, pinned in interface["names"].items()}
    assert {title: each for title, each in lost.items() if each} == {}


@pytest.mark.needs_studies
def test_every_call_that_was_valid_still_is(interface):
    signatures = released.public_names()["signatures"]
    for name, pinned in interface["signatures"].items():
        by_position = [each for each in pinned if each[1].startswith("POSITIONAL")]
        assert signatures[name][: len(by_position)] == by_position, name
        assert [each for each in pinned if each not in signatures[name]] == [], name
        added = [each for each in signatures[name] if each not in pinned]
        assert all(default or kind.startswith("VAR") for _, kind, default in added), name


def test_goldens_judge_every_case_and_replies_come_from_the_cache(old):
    before = old.goldens()
    stored = sum(len(json.loads(data)["cases"]) for name, data in before.items() if name.endswith(".json"))
    outcome = old.run(*released.MODELS, "--bench-strict", "--bench-resume", "-k", "not no_data", "--bench-dir=new")
    assert outcome.ret == 0, outcome.text
    assert f"{stored} cases: {stored} ok." in outcome.text
    assert "loss:" not in outcome.text
    assert old.goldens() == before
    with closing(Store(old.path / "new")) as store:
        drops = [check.drop for record in store.records() for check in record.checks]
    assert drops == pytest.approx([0] * (12 * 3 + 5), abs=1e-6)


def test_its_goldens_catch_a_worse_model(old):
    worse = "logreg-plain=sklearn:sklearn.linear_model.Ridge,alpha=1000"
    outcome = old.run(f"--model={worse}", "-k", "rents")
    assert (outcome.ret, "1 regressed" in outcome.text) == (1, True)


@pytest.mark.needs_studies
def test_the_store_gives_the_same_tables_with_the_same_columns(old, release):
    for name in ("results.csv", "predictions.parquet"):
        (old.path / "reports" / name).unlink()
    assert old.run("--bench-report").ret == 0
    pinned, now = pd.read_csv(release / "reports/results.csv"), old.results()
    assert [name for name in now if name in pinned] == list(pinned)
    pd.testing.assert_frame_equal(now[list(pinned)], pinned)
    pinned, now = (pd.read_parquet(folder / "reports/predictions.parquet") for folder in (release, old.path))
    pd.testing.assert_frame_equal(now[list(pinned)], pinned)
    assert len(tabgate.load_results("reports")) == 17
    assert "no data for absent" in (old.path / "reports/report.md").read_text()


def test_the_store_can_be_merged_and_compared(old, capsys):
    assert main(["merge", "reports", "--dir=joined"]) == 0
    assert "17 cases: 17 ok." in capsys.readouterr().out
    assert main(["compare", "reports", "joined"]) == 0
    assert "17 cases: 17 ok." in capsys.readouterr().out


def test_every_entry_of_the_call_cache_is_served(old):
    with closing(sqlite3.connect(old.path / "cache/calls.sqlite")) as database:
        stored = dict(database.execute("SELECT key, reply FROM calls"))
    with closing(CallCache(old.path / "cache")) as calls:
        assert calls.get(stored) == stored
        calls.put("a new key", b"a new reply")
        assert calls.get([*stored, "a new key"]) == stored | {"a new key": b"a new reply"}
    assert len(stored) > 150


def test_downloaded_tables_open_offline(old):
    tables, made_up = Tables(open_project(old.path)), released.made_up_tables()
    pd.testing.assert_frame_equal(tables.load("birds").features, made_up["birds"].drop(columns="kind"))
    raw = Downloads(old.path / "cache", offline=True, run_id="test").get("openml:999999")
    pd.testing.assert_frame_equal(raw.frame, made_up["rents"])
    assert (raw.target, raw.categorical) == ("rent", ("floor",))
    np.testing.assert_array_equal([test for _, test in raw.folds], [np.arange(30, 45), np.arange(15)])


@pytest.mark.needs_studies
def test_a_case_is_exported_as_it_was(old, release):
    for layout in ("tables", "prompts"):
        assert main([*released.EXPORT, f"--layout={layout}", "--out=again"]) == 0
    pinned, now = (
        {path.name: path.read_text() for path in folder.iterdir()}
        for folder in (release / "exported", old.path / "again")
    )
    assert len(pinned) == 6
    assert now == pinned
