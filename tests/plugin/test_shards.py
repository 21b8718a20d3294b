import shutil

import pandas as pd
import pytest

from tabgate.cli import main


@pytest.fixture
def merge(project, capsys):
    def merge(*arguments):
        capsys.readouterr()
        return main(["merge", *arguments]), "".join(capsys.readouterr())

    return merge


def shard(project, number, count, *options, **how):
    return project.run(f"--bench-shard={number}/{count}", f"--bench-dir=part{number}", *options, **how)


def test_shards_split_what_is_selected_evenly_and_keep_its_order(project):
    whole = project.collect("-k", "not naive")
    parts = [project.collect("-k", "not naive", f"--bench-shard={number}/3") for number in (1, 2, 3)]
    assert sorted(name for part in parts for name in part) == sorted(whole)
    assert sorted(map(len, parts)) == [2, 3, 3]
    assert all(part == [name for name in whole if name in part] for part in parts)


@pytest.mark.parametrize("workers", [[], pytest.param(["-n", "2"], marks=pytest.mark.slow)])
def test_merged_shards_equal_one_run(project, merge, workers):
    project.run("--bench-update", "--bench-report", "--bench-dir=whole")
    goldens = project.goldens()
    shard(project, 1, 2, "--bench-update", *workers, subprocess=bool(workers))
    shard(project, 2, 2, "--bench-update")
    shutil.rmtree(project.path / "golden")
    status, output = merge("--update", "part1", "part2")
    assert (status, output.splitlines()[1]) == (0, "12 cases: 12 recorded.")
    # The shards were compared with the goldens of the whole run, which had none.
    merged, whole = (project.results(folder).drop(columns="verdict") for folder in ("reports", "whole"))
    pd.testing.assert_frame_equal(merged, whole)
    assert project.goldens() == goldens


def test_a_merge_fails_on_a_missing_or_unfinished_shard_and_on_a_failed_case(project, merge):
    shard(project, 1, 2)
    status, output = merge("part1")
    assert (status, output.splitlines()[-1]) == (1, "tabgate: shard 2/2 is missing")
    shard(project, 2, 2, "--bench-strict", "-x")
    status, output = merge("part1", "part2")
    assert status == 1
    assert "shard 2/2 did not finish" in output
    assert "1 case failed" in output


def test_shards_of_different_selections_do_not_make_a_whole(project, merge):
    shard(project, 1, 2)
    shard(project, 2, 2, "-k", "iris")
    status, output = merge("part1", "part2")
    assert status == 1
    assert "not parts of one grid" in output
    assert merge("part1", "nowhere")[0] == 4


def test_a_shard_with_nothing_to_do_succeeds(project, merge):
    selection = ["--model", "logreg", "-k", "iris and seed1"]
    assert [shard(project, number, 2, *selection).ret for number in (1, 2)] == [0, 0]
    assert merge("part1", "part2")[0] == 0


def test_a_merge_fails_on_a_failure_that_left_no_result(project, merge):
    project.write("cases/test_plain.py", "def test_plain():\n    raise TypeError")
    shard(project, 1, 1, "--model", "naive_argmax", "--tb=no")
    status, output = merge("part1")
    assert (status, output.splitlines()[-1]) == (1, "tabgate: shard 1/1 had 1 failure")


def test_only_the_latest_run_of_a_shard_is_merged(project, merge):
    for target in ("logreg-plain", "logreg"):
        shard(project, 1, 1, "--model", f"prod={target}", "-k", "breast", "--bench-update", "--bench-accept-loss")
    goldens = project.goldens()
    status, output = merge("part1", "--update")
    assert (status, output.splitlines()[1]) == (0, "2 cases: 2 recorded.")
    assert project.goldens() == goldens
