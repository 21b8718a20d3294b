"""What each release wrote still opens, whole, and what it offered is still there. `write.py` made the files."""

import json
import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tabgate
from support import ROOT, make_case, released
from tabgate.cli import main
from tabgate.data.loading import TableLoader
from tabgate.data.sources.openml_uci import DownloadCache
from tabgate.engines.cache.call_cache import CallCache
from tabgate.project import open_project
from tabgate.results.migrations import migrate_record
from tabgate.results.store import ResultStore

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/interface.json"))
# CHANGELOG.md names what takes the place of these.
REPLACED_SETTINGS = {"ceiling", "floor", "pooled_floor", "tolerance"}
# Common words, which a manual used for something else. None showed them as attributes of these classes.
NEVER_SHOWN = {
    "attributes of Verdict": {"check", "name", "values"},
    "attributes of Problem": {"protocol"},
}
# As format 2 words the verdicts that these stores hold.
VERDICTS = {"ok": "passed"}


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


@pytest.fixture(scope="module")
def names(tmp_path_factory):
    """Today's."""
    plugin_names = released.plugin_names(ROOT, tmp_path_factory.mktemp("project"))
    return released.public_names()["names"] | released.command_options() | plugin_names


@pytest.mark.needs_studies
def test_every_public_name_option_fixture_and_case_id_is_still_there(interface, names):
    pinned = {title: set(own) - NEVER_SHOWN.get(title, set()) for title, own in interface["names"].items()}
    del pinned["verdicts"]
    pinned.get("attributes of Record", set()).discard("pooled_drop_answered")  # Replaced, as CHANGELOG.md says.
    pinned["keys of GateSettings"] = pinned.pop("keys of Thresholds") - REPLACED_SETTINGS
    lost = {title: sorted(own - set(names.get(title, ()))) for title, own in pinned.items()}
    assert {title: each for title, each in lost.items() if each} == {}


@pytest.mark.needs_studies
def test_every_call_that_was_valid_still_is(interface):
    signatures = released.public_names()["signatures"]
    for name, pinned in interface["signatures"].items():
        pinned = [each for each in pinned if each[0] not in REPLACED_SETTINGS]
        by_position = [each for each in pinned if each[1].startswith("POSITIONAL")]
        assert signatures[name][: len(by_position)] == by_position, name
        assert [each for each in pinned if each not in signatures[name]] == [], name
        added = [each for each in signatures[name] if each not in pinned]
        assert all(default or kind.startswith("VAR") for _, kind, default in added), name


def test_goldens_judge_every_case_and_replies_come_from_the_cache(old):
    before = old.goldens()
    stored = sum(len(json.loads(data)["cases"]) for name, data in before.items() if name.endswith(".json"))
    outcome = old.run(*released.MODELS, "--bench-resume", "-k", "not no_data", "--bench-dir=new")
    assert "loss:" not in outcome.text
    assert old.goldens() == before
    with closing(ResultStore(old.path / "new")) as store:
        records = store.records()
    assert len(records) == stored
    # No gate passes on a service's earlier replies, but they are all there.
    statuses = {(record.case.model.name, record.status) for record in records}
    assert statuses == {("logreg-plain", "passed"), ("mine", "passed"), ("scored", "cached")}
    drops = [check.drop for record in records for check in record.checks]
    assert drops == pytest.approx([0] * len(drops), abs=1e-6)
    assert len(drops) > 12 * 6


def test_its_goldens_catch_a_worse_model(old):
    worse = "logreg-plain=sklearn:sklearn.linear_model.Ridge,alpha=1000"
    outcome = old.run(f"--model={worse}", "-k", "rents")
    assert (outcome.ret, "rmse went from" in outcome.text) == (1, True)


@pytest.mark.needs_studies
def test_the_store_gives_the_same_tables_with_the_same_columns(old, release):
    for name in ("results.csv", "predictions.parquet"):
        (old.path / "reports" / name).unlink()
    assert old.run("--bench-report").ret == 0
    pinned, now = pd.read_csv(release / "reports/results.csv"), old.results()
    pinned["verdict"] = pinned.verdict.replace(VERDICTS)
    assert [name for name in now if name in pinned] == list(pinned)
    pd.testing.assert_frame_equal(now[list(pinned)], pinned)
    pinned, now = (pd.read_parquet(folder / "reports/predictions.parquet") for folder in (release, old.path))
    pd.testing.assert_frame_equal(now[list(pinned)], pinned)
    assert len(tabgate.load_results("reports")) == 17
    assert "no data for absent" in (old.path / "reports/report.md").read_text()


def test_the_store_can_be_merged_and_compared(old, capsys):
    assert main(["merge", "reports", "--dir=joined"]) == 0
    assert "17 cases: 17 passed." in capsys.readouterr().out
    # Its API model has few rows or cached replies, which prove nothing.
    assert main(["compare", "reports", "joined"]) == 1
    assert re.search(r"17 cases: (10 cached, 7|2 cannot tell, 15) passed", capsys.readouterr().out)


def test_a_store_of_format_1_is_only_read_until_it_gets_a_new_result(old):
    def version():
        with closing(sqlite3.connect(old.path / "reports/results.sqlite")) as database:
            return database.execute("PRAGMA user_version").fetchone()[0]

    assert (main(["report"]), version()) == (0, 1)
    assert old.run("--model=logreg-plain", "-k", "birds", "--bench-report").ret == 0
    assert (version(), old.results().verdict.tolist()) == (2, ["passed"] * 17)


@pytest.mark.parametrize(
    ("old_words", "now"),
    [
        ({"verdict": "ok", "checks": [{"check": "f1", "verdict": "ok", "high": 0.2}]}, "cannot tell"),
        ({"verdict": "improved", "checks": [{"check": "f1", "verdict": "improved", "high": -0.1}]}, "passed"),
        ({"verdict": "regressed", "checks": [{"check": "f1", "verdict": "regressed", "high": 0.2}]}, "worse"),
        ({"verdict": "new", "checks": [{"check": "f1", "verdict": "new"}]}, "measured"),
        ({"verdict": "new", "failed": True}, "no golden"),
        ({"verdict": "updated"}, "recorded"),
        ({"verdict": "unchecked"}, "measured"),
        ({"verdict": "unchecked", "has_golden": True}, "unchecked"),
        ({"verdict": "ok", "soundness": "outdated"}, "outdated"),
        *(({"verdict": word}, word) for word in ("invalid", "stale", "error", "failed", "unanswered", "outdated")),
    ],
)
def test_each_verdict_of_format_1_keeps_its_meaning(old_words, now):
    stored = {"case": make_case().columns(), "task": "binary", **old_words}
    assert tabgate.Record.from_json(migrate_record(stored)).status == now


def test_every_entry_of_the_call_cache_is_served(old):
    with closing(sqlite3.connect(old.path / "cache/calls.sqlite")) as database:
        stored = dict(database.execute("SELECT key, reply FROM calls"))
    with closing(CallCache(old.path / "cache")) as calls:
        assert calls.get(stored) == stored
        calls.put("a new key", b"a new reply")
        assert calls.get([*stored, "a new key"]) == stored | {"a new key": b"a new reply"}
    assert len(stored) > 150


def test_downloaded_tables_open_offline(old):
    tables, made_up = TableLoader(open_project(old.path)), released.made_up_tables()
    pd.testing.assert_frame_equal(tables.load("birds").features, made_up["birds"].drop(columns="kind"))
    raw = DownloadCache(old.path / "cache", offline=True, run_id="test").get("openml:999999")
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
