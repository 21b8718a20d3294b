import json
import shutil

import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from support.checkpoints import save_checkpoint
from tabgate.engines.local.forward_pass import ModelRunner

IRIS = 'dataset="iris", serializer=["csv", "table"], shots=[0, 3], rows=12'


@pytest.fixture
def loads(monkeypatch):
    folders, load = [], ModelRunner.__init__

    def noting(self, model, *rest):
        folders.append(model.checkpoint.folder.name)
        load(self, model, *rest)

    monkeypatch.setattr(ModelRunner, "__init__", noting)
    return folders


def test_goldens_are_written_on_request_and_catch_a_worse_model(project):
    assert "4 cases: 4 measured" in project.run("--model", "logreg").text
    assert project.goldens() == {}
    assert project.run("--model", "logreg", "--bench-strict").ret == 1

    project.run("--model", "logreg", "--bench-update").assert_outcomes(passed=4)
    written = project.goldens()
    assert "4 cases: 4 passed" in project.run("--model", "logreg", "--bench-strict").text
    assert "Goldens: 0 files changed" in project.run("--model", "logreg", "--bench-update", "-k", "seed1").text

    worse = project.run("--model", "logreg=sklearn:sklearn.dummy.DummyClassifier,strategy=stratified")
    worse.assert_outcomes(failed=5)
    assert "4 cases: 4 worse" in worse.text
    assert "logreg: failed. The mean loss is" in worse.text
    project.run("--model", "logreg=naive_argmax").assert_outcomes(failed=5)
    assert project.goldens() == written


def test_a_test_that_fails_leaves_no_golden(project):
    project.study(body="golden.check(result); assert result.roc_auc > 1")
    assert "4 failed." in project.run("--model", "logreg", "--bench-update").text
    assert project.goldens() == {}


def test_the_reports_agree_with_one_another(project):
    project.run("--model", "logreg", "-k", "breast", "--bench-report", "--bench-dir=out")
    results, rows = project.results("out"), pd.read_parquet(project.path / "out/predictions.parquet")
    axes = {"case_id", "study", "dataset", "serializer", "shots", "seed", "model", "shift"}
    assert axes | {"n_test", "invalid_rate", "seconds", "verdict", "roc_auc", "f1", "accuracy"} <= set(results)
    assert axes | {"row", "label", "prediction", "score"} <= set(rows)
    for case in results.itertuples():
        own = rows[rows.case_id == case.case_id]
        assert (len(own), roc_auc_score(own.label, own.score)) == (case.n_test, pytest.approx(case.roc_auc))
    assert f"{results.roc_auc.mean():.3f} ± {results.roc_auc.std():.3f}" in (project.path / "out/report.md").read_text()


def test_a_bare_report_runs_the_main_study_once_and_nothing_after(project):
    project.study("other", IRIS)
    project.run("--bench-report").assert_outcomes(passed=12)
    project.run("cases/test_other.py", "--model", "logreg")
    again = project.run("--bench-report")
    again.assert_outcomes()
    assert again.ret == 0
    assert project.results().study.value_counts().to_dict() == {"few_shot": 12, "other": 1}


def test_the_summary_stays_short_and_keeps_the_failures_in_sight(project):
    project.study(
        axes='dataset="breast_cancer", shots=range(2, 102, 2), rows=20', body="assert result.case.shots != 100"
    )
    summary = project.run("--model", "naive_argmax", "--tb=no", "-rN").text.partition("= tabgate =")[2]
    assert len(summary.splitlines()) < 52
    assert "10 more lines" in summary
    assert any(line.split()[:2] == ["naive_argmax", "100"] and "failed" in line for line in summary.splitlines())


@pytest.mark.slow
def test_each_model_is_loaded_once_and_a_second_run_loads_none(project, tiny_llama, loads):
    project.study(axes=IRIS)
    project.study("other", IRIS.replace("3]", "6]"))
    other = save_checkpoint(project.path / "qwen", "qwen3")
    models = ["--model", f"a=hf:{tiny_llama}", "--model", f"b=hf:{other}"]
    first = project.run(*models, "--bench-update")
    first.assert_outcomes(passed=16)
    assert loads == ["llama", "qwen"]
    assert first.text.count("warning: a (8 cases, at worst): the labels get only") == 1
    assert "16 passed" in project.run(*models).text
    assert loads == ["llama", "qwen"]
    assert "16 passed" in project.run(*models, "--bench-fresh").text
    assert loads == ["llama", "qwen"] * 2


@pytest.mark.slow
def test_a_cached_run_imports_no_torch(project, tiny_llama):
    project.study(axes=IRIS, body="import sys; assert not {'torch', 'transformers'} & set(sys.modules)")
    project.run("--model", f"hf:{tiny_llama},device=cpu").assert_outcomes(failed=4)
    project.run("--model", f"hf:{tiny_llama},device=cpu", subprocess=True).assert_outcomes(passed=4)


def test_low_label_mass_fails_the_case(project, tiny_llama):
    project.settings("", gate="")
    project.study(axes=IRIS)
    outcome = project.run("--model", f"hf:{tiny_llama}", "-k", "csv-shots0", "--bench-template=default_v1")
    outcome.assert_outcomes(failed=1)
    outcome.stdout.fnmatch_lines(["invalid: label mass is *", "*the likeliest token is*"])


@pytest.mark.parametrize("strict", [[], ["--bench-strict", "--bench-update"]])
def test_weights_that_cannot_be_had_fail_once(project, tiny_llama, loads, strict):
    project.study(axes=IRIS)
    (shutil.copytree(tiny_llama, project.path / "broken") / "model.safetensors").write_bytes(b"")
    outcome = project.run("--model", "hf:./broken", "--model", "logreg", *strict)
    outcome.assert_outcomes(errors=1, skipped=3, passed=1)
    assert loads == ["broken"]
    assert "no result: 4 cases: cannot load ./broken" in outcome.text


@pytest.mark.slow
def test_a_hub_that_refuses_is_one_clear_error(project, monkeypatch):
    from support.servers import QuietHandler, serving

    class Refusing(QuietHandler):
        def do_GET(self):
            self.send(404, b"{}", {"X-Error-Code": "RepoNotFound"})

    with serving(Refusing) as hub:
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        monkeypatch.setenv("HF_HOME", str(project.path / "hub"))
        outcome = project.run("--model", "qwen3-1.7b", subprocess=True)
    outcome.assert_outcomes(errors=1, skipped=11)
    assert "cannot get Qwen/Qwen3-1.7B from the Hugging Face Hub" in outcome.text


def test_a_prompt_over_the_context_gets_no_metric(project, tiny_llama):
    project.study(axes='dataset="iris", serializer="csv", shots=[0, 30], rows=6')
    model = ["--model", f"tiny=hf:{tiny_llama},max_model_len=600"]
    outcome = project.run(*model, "--bench-report")
    outcome.assert_outcomes(passed=1, skipped=1)
    outcome.stdout.fnmatch_lines(["no result: iris-csv-shots30-* 1,* tokens * 600*"])
    assert project.results().shots.tolist() == [0]
    assert "the context holds 600" in (project.path / "reports/report.md").read_text()
    project.run(*model, "--bench-update").assert_outcomes(passed=1, skipped=1)
    project.run(*model).assert_outcomes(passed=1, errors=1)


def test_unreachable_data_skips_with_one_line_and_never_passes_for_success(project):
    outcome = project.run("--bench-dataset", "absent,iris")
    outcome.assert_outcomes(passed=6, skipped=6)
    assert outcome.text.count("put absent.csv") == 1
    assert project.run("--bench-dataset", "absent").ret == 1
    project.run("--bench-dataset", "absent,iris", "--bench-update").assert_outcomes(passed=6, skipped=6)
    project.run("--bench-dataset", "absent,iris").assert_outcomes(passed=6, errors=6)


def test_more_shots_than_a_class_has_is_said(project):
    outcome = project.run("--model", "logreg", "--bench-dataset", "breast_cancer", "--bench-shots", "400")
    assert "400 shots give 341 examples" in outcome.text
    assert "400 (341)" in outcome.text


@pytest.mark.slow
def test_workers_give_the_results_and_goldens_of_a_serial_run(project):
    project.run("--bench-update", "--bench-report", "--bench-dir=serial")
    serial = project.goldens()
    shutil.rmtree(project.path / "golden")
    project.run("-n", "2", "--bench-update", "--bench-report", "--bench-fresh", subprocess=True).assert_outcomes(
        passed=12
    )
    assert project.goldens() == serial
    pd.testing.assert_frame_equal(
        *(project.results(folder).filter(regex="^(?!seconds)") for folder in ("serial", "reports"))
    )


def test_users_add_their_own_parts(project, tiny_llama):
    project.write(
        "data/pets.csv", "legs,kind\n" + "".join(f"{row},{'cat' if row % 2 else 'hen'}\n" for row in range(30))
    )
    project.settings(
        f"""
        data_dirs = ["data"]
        models = {{ prod = {json.dumps(f"hf:{tiny_llama}")} }}
        datasets.pets = {{ target = "kind", task = "Which pet is it?", held_out = true }}
        """
    )
    project.conftest(
        """
        from dataclasses import replace
        import tabgate

        @tabgate.register_serializer("tsv")
        def tsv(columns, rows):
            return "\\n".join("\\t".join(map(tabgate.cell_text, line)) for line in [columns, *rows])

        @tabgate.register_shift("copies", argument=int)
        def copies(split, count):
            return [replace(split, test=replace(split.test, features=split.test.features + n)) for n in range(count)]

        @tabgate.register_metric("share")
        def share(sample):
            return sample.labels.mean()
        """
    )
    project.study(
        axes='dataset="pets", serializer="tsv", shots=4, shift="copies:3"', body='golden.check(result, "share")'
    )
    project.run("--model", "prod", "--model", "logreg", "--bench-report").assert_outcomes(passed=2)
    assert project.results()[["shift", "n_test", "share"]].values.tolist() == [["copies:3", 10, 0.5]] * 2
    assert len(pd.read_parquet(project.path / "reports/predictions.parquet")) == 60


def test_a_users_own_test_can_ask_an_engine(project, tiny_llama, loads):
    project.write(
        "cases/test_own.py",
        f"""
        import pytest
        from tabgate import Prompt

        @pytest.mark.parametrize("text", ["a", "b"])
        def test_own(engines, text):
            (reply,) = engines[{f"hf:{tiny_llama}"!r}].score([Prompt("", text)], ["yes", "no"])
            assert max(reply.logprobs) < 0
        """,
    )
    outcome = project.run("cases/test_own.py")
    outcome.assert_outcomes(passed=2)
    assert loads == ["llama"]
    assert "= tabgate =" not in outcome.text
    assert not (project.path / "reports").exists()


def test_a_project_with_its_own_model_option_is_left_alone(project):
    project.write("conftest.py", "def pytest_addoption(parser):\n    parser.addoption('--model')")
    project.write("test_theirs.py", "def test_it(pytestconfig):\n    assert pytestconfig.option.model == 'theirs'")
    project.run("test_theirs.py", "--model", "theirs").assert_outcomes(passed=1)


def test_a_users_estimator_is_never_answered_from_the_cache_nor_averaged_over_its_versions(project):
    project.write("mine.py", "import chosen\ndef features(frame):\n    return frame.iloc[:, chosen.COLUMNS]")
    project.write("chosen.py", "COLUMNS = [0, 2, 3, 7]")
    project.conftest(
        """
        from sklearn.linear_model import LogisticRegression
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import FunctionTransformer
        import mine, tabgate

        tabgate.register_model("mine", make_pipeline(FunctionTransformer(mine.features), LogisticRegression()))
        """
    )
    project.run("--model", "mine", "-k", "breast", "--bench-update")
    project.write("chosen.py", "COLUMNS = [11]")
    assert "1 worse" in project.run("--model", "mine", "-k", "breast and seed1").text
    assert "±" not in project.run("--bench-report").text.partition("the mean ±")[0]


def test_an_update_says_what_loss_it_accepts(project):
    project.run("--model", "logreg", "--bench-update")
    worse = "logreg=sklearn:sklearn.dummy.DummyClassifier,strategy=stratified"
    outcome = project.run("--model", worse, "--bench-update", "--bench-accept-loss")
    outcome.stdout.fnmatch_lines(["loss: breast_cancer-*: accepted as worse: roc_auc went from 0.9* to 0.*"])


def test_a_result_is_marked_outdated_when_its_case_stops_running(project, tiny_llama):
    project.study(axes='dataset="iris", rows=6')
    project.run("--model", f"hf:{tiny_llama}")
    project.run("--model", f"hf:{tiny_llama},max_model_len=10,device=cpu", "--bench-report")
    assert project.results().soundness.tolist() == ["outdated"]


def test_a_checkpoint_in_the_settings_is_found_from_any_folder(project, tiny_llama, monkeypatch):
    shutil.copytree(tiny_llama, project.path / "checkpoint")
    project.settings('models.prod = "hf:./checkpoint"')
    project.study(axes='dataset="iris", rows=6')
    monkeypatch.chdir(project.path / "cases")
    project.run("--model", "prod").assert_outcomes(passed=1)
