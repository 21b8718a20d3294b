import os
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score, roc_auc_score

from support import mentions
from tabgate.cli import main
from tabgate.models.specs import resolve_model
from tabgate.studies.llmtabbench.config import read_config

LOCAL = """
local_model: {name: "Qwen/Qwen3-1.7B", temperature: 0.5, gpu_memory_utilization: 0.12, gpu_device: "1"}
api_model:
data: {DF_TYPE: openml, DATASET_NAME: airbnb, DF_TRANSFORMATION_REGIME: words}
experiment:
  baseline: False
  local_llm: True
  regime: local_gen
  random_states_list: [864, 460]
  serialization_list: [markdown_new, json_new]
  shot_list: [4]
  RATIO: '25/75'
  N_SHOTS: 0
  SAMPLING_REGIME: 'cycle: ones_first'
  RANDOM_STATE: 42
  SCHEMA: '{"y": "0, or 1"}'
  THINKING: True
openml: {type: task, df_openml: [credit, compas, spam], task: {credit: 363626}, dataset: {compas: 42193, spam: 44}}
"""
BASELINES = """
data: {DF_TYPE: custom, DF_FORMAT: csv, LOCAL_DATASET_PATH: mine/, DF_TRANSFORMATION_REGIME: no, RESULT_PATH: out/}
experiment: {baseline: True, shot_list: [8], random_states_list: [1, 2], CONFIG_CODE: v7, shot_lsit: [1]}
baseline_model: {name: rf, all_names: [logreg, naive_argmax]}
"""


@pytest.fixture(autouse=True)
def own_environment(monkeypatch):
    monkeypatch.setattr(os, "environ", {name: value for name, value in os.environ.items() if "CUDA" not in name})


@pytest.fixture
def custom(project):
    x = np.random.RandomState(0).normal(size=(2, 60)).round(2)
    pd.DataFrame({"x": x[0], "target": (x.sum(0) > 0) * 1}).to_csv(project.write("old/mine/my_data.csv", ""))
    project.write("old/config.yaml", BASELINES)
    project.settings("search_steps.full = 0")
    return project


def test_every_key_of_a_language_models_config_is_honoured(project, monkeypatch):
    path = project.write("config.yaml", LOCAL)
    project.study("other")
    assert project.collect("--bench-config=config.yaml") == [
        f"test_few_shot[{dataset}-{serializer}-shots4-seed{seed}-qwen3-1.7b-gen-thinking-words-ratio25_75-order:cycle:ones_first]"
        for dataset in ("credit", "compas", "spam")
        for serializer in ("markdown", "json")
        for seed in (864, 460)
    ]
    assert os.environ["CUDA_VISIBLE_DEVICES"] == "1"
    monkeypatch.setattr("tabgate.studies.llmtabbench.config.vllm_can_run", lambda device: True)
    spec = resolve_model(*read_config(path).models)
    options = spec.language
    assert (spec.location, options.temperature, options.thinking) == ("Qwen/Qwen3-1.7B", 0.5, True)
    assert (options.json_schema, options.vllm_arguments) == ('{"y": "0, or 1"}', {"gpu_memory_utilization": 0.12})


@pytest.mark.parametrize(
    ("experiment", "resolved"),
    [
        ("{regime: local_nogen}", "hf:Qwen/Qwen3-1.7B"),
        ("{local_llm: False, regime: api_gen}", "openrouter:openai/gpt-4o-mini,regime=gen"),
        ("{baseline: True}", "logreg"),
    ],
)
def test_the_regime_chooses_the_model(project, experiment, resolved):
    config = read_config(project.write("config.yaml", f"experiment: {experiment}\ndata: {{DATASET_NAME: vote}}"))
    assert (resolve_model(*config.models).resolved, config.axes["dataset"]) == (resolved, ["vote"])


def test_a_config_runs_and_writes_llmtabbenchs_files_where_it_says(custom):
    outcome = custom.run("--bench-config=old/config.yaml", "--bench-report")
    outcome.assert_outcomes(passed=4)
    assert mentions(outcome.text, "experiment.shot_lsit", "Did you mean shot_list")
    own = custom.results().query("model == 'logreg'")
    folder, stem = "my_data/8_shots/logreg/rs_local_gen", "df_8fs_logreg_local_gen_my_data"
    for case in own.itertuples():
        table = pd.read_csv(custom.path / f"old/out/{folder}/{stem}_{case.seed}_v7.csv", index_col=0)
        run = pickle.loads(
            (custom.path / f"old/results/llm_probs/custom_datasets/{folder}/{stem}_{case.seed}_v7.pkl").read_bytes()
        )
        assert (
            table.roc_auc["logreg"]
            == case.roc_auc
            == pytest.approx(roc_auc_score(run["true_labels"], run["pred_probs"]))
        )
        assert table.f1["logreg"] == pytest.approx(f1_score(run["true_labels"], run["pred_labels"]))
    summed = pd.read_csv(custom.path / f"old/out/{folder}/{stem}_v7_agr.csv", index_col=0).loc["logreg"]
    assert list(summed.index[:6]) == [
        f"{name}_{kind}" for name in ("roc_auc", "f1", "time") for kind in ("mean", "std")
    ]
    assert (summed.f1_mean, summed.f1_std) == pytest.approx((own.f1.mean(), own.f1.std()))


def test_a_local_model_runs_from_a_config_and_options_replace_its_parts(custom, tiny_llama):
    local = f"\nlocal_model: {{name: '{tiny_llama}', gpu_memory_utilization: 0.1}}"
    custom.write("old/config.yaml", BASELINES.replace("baseline: True", "regime: local_nogen") + local)
    options = ["--bench-config=old/config.yaml", "--bench-shots=0", "--bench-rows=4"]
    assert "--bench-declare held_out=true" in custom.run(*options).text
    outcome = custom.run(*options, "--bench-declare=held_out=true")
    outcome.assert_outcomes(passed=5)
    assert "it is asked with the template default_v1" in outcome.text
    folder = custom.path / "old/out/my_data/0_shots/llama/rs_local_nogen"
    assert [path.name.partition("my_data_")[2] for path in sorted(folder.iterdir())] == [
        "1_v7-rows.4.csv",
        "2_v7-rows.4.csv",
        "v7-rows.4_agr.csv",
    ]
    summed = pd.read_csv(next(folder.glob("*agr.csv")), index_col=0)
    assert set(summed.index) == {"feat_val", "feat_val_masked", "html", "markdown", "markdown_masked"}
    assert summed.roc_auc_std.isna().all()


def test_an_export_lets_no_run_overwrite_another(project, capsys):
    project.study(axes='dataset=["breast_cancer", "iris"], shots=8, order=["default", "halves:ones_first"], rows=20')
    project.run("--model", "naive_argmax")
    assert main(["export", "--layout", "llmtabbench", "--config-code=x"]) == 0
    assert "Left out: 2 cases" in capsys.readouterr().out
    assert sorted(path.name.partition("cancer_")[2] for path in (project.path / "results").rglob("*.pkl")) == [
        "864_x-order.halves_ones_first.pkl",
        "864_x.pkl",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("data: [", "not valid YAML"),
        ("a: 1", "none of LLMTabBench's sections"),
        ("data: {DF_TYPE: sql}", "data.DF_TYPE"),
        ("data: {DF_TYPE: openml}", "names no dataset"),
        ("data: {DF_TYPE: custom}", "holds no .csv file"),
        ("data: {DATASET_NAME: vote, DF_TRANSFORMATION_REGIME: scalng}", "Did you mean scaling"),
        ("experiment: {local_llm: True, regime: api_gen}", "say which"),
    ],
)
def test_a_wrong_config_is_a_usage_error(project, text, message):
    project.write("config.yaml", text)
    outcome = project.run("--bench-config=config.yaml")
    assert (outcome.ret, message in outcome.text) == (4, True)


def test_a_partial_rerun_of_a_config_spoils_none_of_its_files(custom):
    def tables():
        return {path.name: path.read_bytes() for path in (custom.path / "old/out").rglob("*.csv")}

    custom.run("--bench-config=old/config.yaml")
    whole = tables()
    custom.run("--bench-config=old/config.yaml", "--bench-seeds=2")
    custom.run("--bench-config=old/config.yaml", "--bench-rows=10")
    assert whole.items() < tables().items()
