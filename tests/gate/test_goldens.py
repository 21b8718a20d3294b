import json

import numpy as np
import pytest

from support import ROOT
from support.results import make_result, scores_with
from tabgate.data.sources.catalog import DATASETS
from tabgate.errors import StorageError
from tabgate.gate.goldens import files as module
from tabgate.gate.goldens.files import GoldenFiles
from tabgate.gate.goldens.golden import Golden


def write(goldens, results, checks=("roc_auc",)):
    return goldens.update((result.case, Golden.of(result, checks)) for result in results)


def files(folder):
    return {path.name: path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


def test_a_golden_holds_each_rows_score_and_no_label(tmp_path):
    result = make_result(scores_with(1))
    (path,) = write(GoldenFiles(tmp_path), [result])
    np.testing.assert_allclose(
        GoldenFiles(tmp_path).get(result.case).arrays["score"], result.predictions.scores, rtol=1e-6
    )
    summary = json.loads(path.read_text())
    assert summary["cases"][result.case.key]["metrics"]["roc_auc"] == round(result.roc_auc, 4)
    assert {name.rpartition("/")[2] for name in np.load(path.with_name(summary["rows"]))} == {
        "copies",
        "format",
        "provenance",
        "prediction",
        "score",
    }


def test_the_files_depend_on_the_results_alone(tmp_path):
    results = [make_result(scores_with(1, seed), seed=seed) for seed in (1, 2)]
    write(GoldenFiles(tmp_path / "a"), results)
    for result in reversed(results):
        write(GoldenFiles(tmp_path / "b"), [result])
    assert files(tmp_path / "a") == files(tmp_path / "b")
    assert len(files(tmp_path / "b")) == 2
    assert write(GoldenFiles(tmp_path / "a"), results) == []


def test_an_update_that_is_cut_off_leaves_the_old_golden(tmp_path, monkeypatch):
    old = make_result(scores_with(1))
    write(GoldenFiles(tmp_path), [old])
    real = module.write_atomically
    monkeypatch.setattr(
        module, "write_atomically", lambda path, data: real(path, data) if path.suffix == ".npz" else 1 / 0
    )
    with pytest.raises(ZeroDivisionError):
        write(GoldenFiles(tmp_path), [make_result(scores_with(2))])
    np.testing.assert_allclose(GoldenFiles(tmp_path).get(old.case).arrays["score"], old.predictions.scores, rtol=1e-6)


def test_any_model_name_stays_inside_the_folder_and_apart_from_others(tmp_path):
    names = ["hf:../../a/b", "hf:../../a_b", "..=logreg", "hf:./" + "x" * 300]
    paths = write(GoldenFiles(tmp_path), [make_result(scores_with(1), model=name) for name in names])
    assert len({path.resolve().relative_to(tmp_path).parts[0] for path in paths}) == len(names)


@pytest.mark.parametrize(
    ("pattern", "content", "message"),
    [
        ("*.json", b"<<<<<<< HEAD", "is damaged"),
        ("*.npz", b"version https://git-lfs", "is damaged"),
        ("*.json", b'{"format": 99}', "upgrade tabgate"),
    ],
)
def test_an_unreadable_golden_is_an_error_and_is_not_overwritten(tmp_path, pattern, content, message):
    result = make_result(scores_with(1))
    write(GoldenFiles(tmp_path), [result])
    next(tmp_path.rglob(pattern)).write_bytes(content)
    before = files(tmp_path)
    for action in (lambda goldens: goldens.get(result.case), lambda goldens: write(goldens, [result])):
        with pytest.raises(StorageError, match=message):
            action(GoldenFiles(tmp_path))
    assert files(tmp_path) == before


def test_both_files_state_their_format_and_provenance(tmp_path):
    result = make_result(scores_with(1))
    (path,) = write(GoldenFiles(tmp_path), [result])
    summary = json.loads(path.read_text())
    rows = np.load(path.with_name(summary["rows"]))
    assert summary["format"] == rows["format"] == module.FORMAT
    for provenance in (
        json.loads(rows["provenance"].item())[result.case.key],
        summary["cases"][result.case.key]["provenance"],
    ):
        assert provenance == {"target": "logreg", **result.provenance}


def test_rounding_of_another_machine_changes_no_byte_and_anything_more_does(tmp_path):
    scores, goldens = scores_with(1), GoldenFiles(tmp_path)
    write(goldens, [make_result(scores)])
    assert not write(goldens, [make_result(scores + 1e-5 * scores_with(0, 1))])
    assert write(goldens, [make_result(scores + 0.01)])
    assert write(goldens, [make_result(scores + 0.01, provenance={"weights": "other"})])
    write(goldens, [make_result(scores * 1e-6)])
    assert write(goldens, [make_result(scores_with(1.5) * 1e-6)])


def test_each_models_goldens_are_counted(tmp_path):
    goldens = GoldenFiles(tmp_path)
    write(goldens, [make_result(scores_with(1), seed=seed, study=study) for seed in (1, 2) for study in "ab"])
    write(goldens, [make_result(scores_with(1), dataset="iris")], checks=["roc_auc", "ece"])
    write(goldens, [make_result(scores_with(1), model="naive_argmax")])
    assert (goldens.count("logreg"), goldens.count("naive_argmax"), goldens.count("other")) == (5, 1, 0)
    assert GoldenFiles(tmp_path / "elsewhere", goldens.export(["logreg", "naive_argmax"])).count("logreg") == 5


@pytest.mark.needs_studies
def test_the_committed_goldens_are_small_and_hold_for_users_who_download_the_tables():
    # For these, the offline copy is known to be the table that OpenML serves. docs/gate.md gives the evidence.
    confirmed = {"cancer", "compas", "vote", "kc1", "pc4", "irish"}
    paths = [path for path in (ROOT / "golden").rglob("*.*") if path.is_file()]
    assert 0 < sum(path.stat().st_size for path in paths) < 5e6
    names = {path.stem for path in paths if path.suffix == ".json"}
    assert [name for name in names - confirmed if DATASETS[name].source.startswith("openml")] == []
