import json

import pytest

MODEL = ["--model", "naive_argmax"]


def axes(seeds):
    return f'dataset="iris", shots=3, seed={seeds}, rows=9, full={{"seed": [1, 2, 9]}}'


def kept(project):
    summaries = (json.loads(path.read_text()) for path in (project.path / "golden").rglob("*.json"))
    return sorted(f"{summary['study']} {key.split('-')[2]}" for summary in summaries for key in summary["cases"])


@pytest.fixture
def written(project):
    project.study(axes=axes([1, 3]))
    project.study("other", axes([1]))
    project.run(*MODEL, "--bench-update")
    return project


@pytest.mark.parametrize("workers", [[], pytest.param(["-n", "2"], marks=pytest.mark.slow)])
def test_a_golden_that_left_its_grid_is_reported_and_pruned_on_request(written, workers):
    written.study(axes=axes([1]))
    outcome = written.run(*MODEL, "--bench-update", *workers, subprocess=bool(workers))
    outcome.stdout.fnmatch_lines(["unused: *1 golden of naive_argmax *iris-shots3-seed3-*"])
    assert len(kept(written)) == 3
    assert "unused: removed 1 golden" in written.run(*MODEL, "--bench-prune", *workers, subprocess=bool(workers)).text
    assert kept(written) == ["few_shot seed1", "other seed1"]
    assert "2 passed" in written.run(*MODEL, "--bench-strict").text


@pytest.mark.slow
def test_no_partial_run_prunes_what_a_grid_still_holds(written):
    written.run(*MODEL, "--bench-update", "--bench-profile=full", "-k", "seed9")
    written.run(*MODEL, "--bench-update", "--bench-seeds=7", "--bench-rows=all")
    before = written.goldens()
    for options in (
        ["-k", "seed1"],
        ["cases/test_other.py"],
        ["--bench-shard=1/2"],
        ["--bench-seeds=5"],
        ["--ignore=cases/test_other.py"],
    ):
        assert "unused: none to remove" in written.run(*MODEL, "--bench-prune", *options).text
    written.run("--model", "logreg", "--bench-prune")
    written.write("cases/test_other.py", "import pytest\npytest.importorskip('absent')")
    written.run(*MODEL, "--bench-prune")
    assert written.goldens() == before


def test_the_goldens_of_a_deleted_study_go_with_their_files(written):
    (written.path / "cases/test_other.py").unlink()
    assert "unused" not in written.run(*MODEL, "cases/test_few_shot.py").text
    written.run(*MODEL, "cases", "--bench-prune")
    assert not (written.path / "golden/naive_argmax/other").exists()
    assert kept(written) == ["few_shot seed1", "few_shot seed3"]


def test_a_study_outside_the_test_paths_and_a_renamed_kind_of_model_keep_their_goldens(written):
    written.write(
        "nightly/test_nightly.py", (written.path / "cases/test_other.py").read_text().replace("other", "nightly")
    )
    written.run(*MODEL, "nightly", "--bench-update")
    before = written.goldens()
    written.run(*MODEL, "--bench-prune")
    written.run("--model", "naive_argmax=qwen3-8b", "--bench-prune", "-k", "nothing")
    assert written.goldens() == before


def test_a_case_that_a_grid_holds_is_written_alike_however_it_is_reached(written):
    written.run(*MODEL, "--bench-update", "--bench-profile=full")
    assert "0 files changed" in written.run(*MODEL, "--bench-update", "--bench-seeds=9").text
