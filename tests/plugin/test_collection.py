import re

import pytest

from tabgate.data.loading import TableLoader
from tabgate.engines.local.model import LocalModel

SMALL = 'dataset="iris", shots=4'


def test_ids_name_the_axes_and_estimators_collapse_those_they_ignore(project):
    assert project.collect("-k", "iris", "--model", "qwen3-1.7b", "--model", "logreg") == [
        f"test_few_shot[iris-{middle}-none-rows60]"
        for middle in [
            "csv-shots0-qwen3-1.7b",
            "csv-shots8-seed1-qwen3-1.7b",
            "csv-shots8-seed2-qwen3-1.7b",
            "table-shots0-qwen3-1.7b",
            "table-shots8-seed1-qwen3-1.7b",
            "table-shots8-seed2-qwen3-1.7b",
            "shots8-seed1-logreg",
            "shots8-seed2-logreg",
        ]
    ]


def test_collection_reads_no_table_and_no_model(project, monkeypatch):
    monkeypatch.delattr(TableLoader, "load")
    monkeypatch.delattr(LocalModel, "checkpoint")
    assert len(project.collect("--model", "qwen3-8b", "--bench-dataset=absent,openml:61")) == 12


def test_items_run_model_by_model_across_studies(project):
    project.study("other", SMALL)
    names = project.collect("--model", "naive_argmax", "--model", "logreg")
    assert ["naive_argmax" in name for name in names] == [True] * 5 + [False] * 5


def test_options_replace_axes(project):
    options = ["--bench-dataset", "Wine, digits", "--bench-serializer", "html_new", "--bench-shots", "4,4"]
    assert project.collect(*options, "--bench-seeds", "7", "--bench-rows", "all", "--model", "qwen3-8b") == [
        "test_few_shot[wine-html-shots4-seed7-qwen3-8b-none]",
        "test_few_shot[digits-html-shots4-seed7-qwen3-8b-none]",
    ]


def test_the_full_profile_replaces_the_axes_that_it_names(project):
    project.study(axes=SMALL + ', full={"shots": [4, 8, 16]}')
    assert len(project.collect("--model", "logreg")) == 1
    assert len(project.collect("--model", "logreg", "--bench-profile", "full")) == 3


def test_a_dataset_option_selects_the_main_study_unless_a_file_is_named(project):
    project.study("other", SMALL)
    assert not any("other" in name for name in project.collect("cases", "--bench-dataset", "wine"))
    assert len(project.collect("cases/test_other.py", "--bench-dataset", "wine")) == 3


def test_an_axis_option_leaves_out_the_studies_that_fix_that_axis(project):
    project.study("other", SMALL + ', fixed="shots"')
    assert not any("other" in name for name in project.collect("--bench-shots", "16"))
    assert any("other" in name for name in project.collect("--bench-seeds", "16"))


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--model=smolm2-135m", "unknown model 'smolm2-135m'. Did you mean smollm2-135m"),
        ("--bench-dataset=digit", "unknown dataset 'digit'. Did you mean digits"),
        ("--bench-shard=0/2", "I from 1 to N"),
        ("--bench-budget=2,50", "takes US dollars"),
        ("--bench-shots=,", "--bench-shots needs"),
        ("--bench-dir=conftest.py", "is not a folder"),
    ],
)
def test_a_wrong_option_is_a_usage_error(project, option, message):
    outcome = project.run(option)
    assert outcome.ret == pytest.ExitCode.USAGE_ERROR
    assert message in outcome.text


def test_a_wrong_grid_is_a_usage_error(project):
    project.study(axes='dataset="irsi"')
    outcome = project.run()
    assert outcome.ret == pytest.ExitCode.USAGE_ERROR
    assert "Did you mean iris" in outcome.text


def test_a_wrong_setting_is_a_usage_error(project):
    project.settings("data_dir = ['data']")
    outcome = project.run()
    assert outcome.ret == pytest.ExitCode.USAGE_ERROR
    assert "Did you mean data_dirs" in outcome.text


def test_two_studies_cannot_share_a_name(project):
    project.write("cases/test_copy.py", (project.path / "cases/test_few_shot.py").read_text())
    assert "would share their goldens" in project.run().text


def test_a_grid_with_nothing_left_says_why(project):
    outcome = project.run("--bench-shots", "0")
    assert outcome.ret == pytest.ExitCode.NO_TESTS_COLLECTED
    assert "An estimator needs shots" in outcome.text


@pytest.mark.slow
def test_ids_and_shots_do_not_depend_on_the_hash_seed(project, monkeypatch):
    body = "print('shots', result.case.id, result.provenance['examples'])"
    project.study(axes='dataset={"iris", "wine", "breast_cancer"}, shots={4, 8}, rows=9', body=body)
    printed = []
    for seed in "12":
        monkeypatch.setenv("PYTHONHASHSEED", seed)
        printed.append(re.findall(r"shots \S+ \w{16}", project.run("-s", "--model", "logreg", subprocess=True).text))
    assert printed[0] == printed[1]
    assert len(printed[0]) == 6
