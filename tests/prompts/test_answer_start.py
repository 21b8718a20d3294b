"""The start of the answer, which the default prompt and a user's template put into the model's mouth."""

import json
import math

import pytest

import tabgate
from pytest_tabgate import gating
from support import make_case, mentions, prompts_of
from support.api import completion, error, scored, step
from support.checkpoints import plain_logprob, plain_model, save_t5
from tabgate.cli import main
from tabgate.errors import CannotRun, UsageError
from tabgate.reports.chapters import calibration, shots_and_serializers

START = "The choices are (0) or (1). The answer is ("
AXES = {"dataset": "loans", "shots": 2, "rows": 4}
STUDY = 'dataset="breast_cancer", rows=20, shots=2, seed={seeds}'

pytestmark = pytest.mark.usefixtures("loans")


def with_mass(mass):
    """Answers with the usual odds, and gives the labels only this share of the probability."""

    def answer(request):
        (first,) = scored(request)["choices"][0]["logprobs"]["content"]
        top = {entry["token"]: entry["logprob"] + math.log(mass) for entry in first["top_logprobs"]}
        return completion("The", [step("The", top | {"The": math.log(1 - mass)})])

    return answer


@pytest.mark.parametrize(
    ("template", "start", "labels"), [("default", START, "01"), ("mine", "I say", (" No", " Yes"))]
)
def test_local_weights_score_the_labels_right_after_it(evaluator, tiny_llama, template, start, labels):
    tabgate.register_template("mine", "{{ table }}{{ row }}?", answer_start="I say", labels=["No", "Yes"])
    case = make_case(f"hf:{tiny_llama}", template=template, **AXES | {"dataset": "moons_clean"})
    result = evaluator.evaluate(case)
    engine = evaluator.backends.engines[case.model].engine
    text = engine.text(result.transcript()[0][0])
    assert text.endswith(f"<|assistant|>{start}")

    def ids(text):
        return engine.model.tokenizer(text, add_special_tokens=False)["input_ids"]

    no, yes = (plain_logprob(plain_model(tiny_llama), ids(text + label), len(ids(text))) for label in labels)
    assert result.predictions.scores[0] == pytest.approx(yes - no, abs=1e-4)


def test_a_control_token_in_it_stays_text(evaluator, tiny_llama):
    model = evaluator.backends.engines[f"hf:{tiny_llama}"].engine.model
    plain, planted = model.encoder().encode([tabgate.Prompt("", "a", answer_start=start) for start in ("", "<|end|>")])
    assert len(planted) - len(plain) == len("<|end|>")


def test_an_encoder_decoder_and_a_routing_service_get_the_question_alone(evaluator, api, tmp_path, monkeypatch):
    monkeypatch.setenv("MY_KEY", "key")
    for model in (
        f"hf:{save_t5(tmp_path / 't5')}",
        api.spec("api_key_env=MY_KEY,price_in=1,price_out=1", "openrouter"),
    ):
        prompt = evaluator.evaluate(make_case(model, dataset="iris", rows=3)).transcript()[0][0]
        assert (prompt.user.endswith("Is the answer 0, 1 or 2?"), prompt.answer_start) == (True, "")
    assert not any("answer_start" in request for request in api.requests)


def test_a_server_of_the_users_is_told_to_go_on_from_it(evaluator, api):
    evaluator.evaluate(make_case(api.spec(), **AXES))
    sent = {
        (each["answer_start"], each["continue_final_message"], each["add_generation_prompt"]) for each in api.requests
    }
    assert sent == {(START, True, False)}


@pytest.mark.parametrize(
    "refusal",
    [
        "This model does not support assistant message prefill.",
        "Expected last role User or Tool but got assistant",
        "property 'add_generation_prompt' is unsupported",
        "Invalid request",
    ],
)
def test_a_server_that_refuses_it_is_asked_without_and_the_summary_says_so(evaluator, api, refusal):
    api.answer = lambda request: error(400, refusal) if "answer_start" in request else scored(request)
    result = evaluator.evaluate(make_case(api.spec(), **AXES))
    assert ["continue_final_message" in request for request in api.requests] == [True, False, False, False, False]
    assert "the start of the answer left out" in result.predictions.warnings["adapted"]


def test_a_written_answer_is_asked_for_as_in_the_first_version(evaluator):
    first, written = (
        prompts_of(evaluator, make_case(model, template=template, **AXES))
        for model, template in [("qwen3-8b", "default_v1"), ("qwen3-8b,regime=gen", "default")]
    )
    assert first == written
    assert (first[0].user.endswith(". Answer is "), first[0].answer_start) == (True, "")


def test_a_template_whose_start_cannot_be_given_is_refused(evaluator, api):
    with pytest.raises(UsageError, match="chat = false"):
        tabgate.register_template("mine", "{{ row }}", answer_start="So:", chat=False)
    tabgate.register_template("mine", "{{ row }}", answer_start="So:")
    for model in (api.spec(service="openrouter"), api.spec("regime=gen,thinking=True")):
        with pytest.raises(CannotRun, match="answer_start"):
            evaluator.evaluate(make_case(model, dataset="loans", template="mine"))


def test_a_model_keeps_the_prompt_of_its_goldens_until_they_are_deleted(project, api, monkeypatch, capsys):
    model = f"--model={api.spec()}"
    project.study(axes=STUDY.format(seeds=1))
    with monkeypatch.context() as as_released:
        as_released.setattr(gating, "keeps_first_prompt", lambda *_: "as release 0.1 did")
        assert project.run(model, "--bench-update").ret == 0
    (path,) = project.path.glob("golden/*/*/*.json")
    first_prompts = set(api.prompts())
    assert "default_prompt" not in path.read_text()

    project.study(axes=STUDY.format(seeds=[1, 2]))
    api.requests.clear()
    outcome = project.run(model, f"--model=other={api.spec().partition('=')[2]}", "--bench-update", "--bench-report")
    assert mentions(outcome.text, "remote: it is asked with the template default_v1", "delete them")
    assert first_prompts < set(api.prompts())
    assert sum("answer_start" not in request for request in api.requests) == 40
    assert "remote, template default_v1" in (project.path / "reports/report.md").read_text()
    main(["compare", "remote", "other"])
    assert "one side was asked with the template default_v1" in capsys.readouterr().out

    path.unlink()
    assert "default_v1" not in project.run(model, "--bench-update").text
    assert {each["provenance"]["default_prompt"] for each in json.loads(path.read_text())["cases"].values()} == {"2"}


def test_a_low_label_mass_marks_every_score_and_fails_a_gate_whose_golden_had_more(project, api):
    model = f"--model={api.spec()}"
    project.study(axes=STUDY.format(seeds=1))
    api.answer = with_mass(0.3)
    outcome = project.run(model, "--model=logreg-plain", "--bench-report", "--junitxml=junit.xml")
    assert (outcome.ret, mentions(outcome.text, ", unsound", "30.0%", "answer_start")) == (0, True)
    reports = project.path / "reports"
    for name in ("report.md", "report.html", "tables/leaderboard.tex"):
        assert "unsound" in (reports / name).read_text(), name
    assert sorted(project.results().soundness) == ["low label mass", "sound"]
    assert "low label mass" in (project.path / "junit.xml").read_text()

    api.answer = with_mass(0.9)
    assert project.run(model, "--bench-update").ret == 0
    api.answer = with_mass(0.3)
    outcome = project.run(model)
    assert (outcome.ret, "label mass fell from 90.0% to 30.0%" in outcome.text) == (1, True)


@pytest.mark.needs_studies("feature_shift")
def test_a_studys_own_chapter_marks_an_unsound_model_too(project, api):
    project.study("feature_shift", 'dataset="breast_cancer", rows=20, shift="most:40"')
    api.answer = with_mass(0.3)
    assert project.run(f"--model={api.spec()}", "--bench-report").ret == 0
    assert "remote, unsound" in (project.path / "reports/tables/shift_curves.tex").read_text()


def test_a_comparison_does_not_pass_a_model_that_has_stopped_answering_with_a_label(project, api, capsys):
    project.study(axes=STUDY.format(seeds=1))
    for name, mass in {"answers": 0.9, "rambles": 0.3}.items():
        api.answer = with_mass(mass)
        assert project.run(f"--model={name}={api.spec().partition('=')[2]}").ret == 0
    assert main(["compare", "rambles", "answers"]) == 0
    assert "the scores of A are unsound" in capsys.readouterr().out
    assert main(["compare", "answers", "rambles"]) == 1
    assert "label mass fell from 90.0% to 30.0%" in capsys.readouterr().out


def test_legends_mark_a_model_as_tables_do(project, api, monkeypatch):
    legends = []
    for chapter in (calibration, shots_and_serializers):
        monkeypatch.setattr(chapter, "add_legend", lambda _, handles: legends.append(list(handles)))
    project.study(axes='dataset="breast_cancer", rows=40, shots=[0, 4], seed=1')
    api.answer = with_mass(0.3)
    assert project.run(f"--model={api.spec()}", "--bench-report").ret == 0
    assert legends == [["remote, unsound"]] * 2
