import math
import re

import numpy as np
import pandas as pd
import pytest
import transformers

import tabgate
from support import make_case, prompts_of
from support.api import completion, error, step
from support.checkpoints import byte_tokenizer, plain_logprob, plain_model, save_checkpoint
from tabgate.cli import main
from tabgate.errors import CannotRun, UsageError
from tabgate.prompts.answer_parsing import parse_label
from tabgate.prompts.serializers import SERIALIZERS

CREDIT = "{% for e in examples %}{{ e.row }} Default? {{ e.answer }}\n{% endfor %}{{ row }} Default?"
SETTINGS = """
[tool.tabgate.templates.credit]
system = "You are a credit analyst."
user = \"\"\"{% for e in examples %}{{ e.row }} Default? {{ e.answer }}
{% endfor %}{{ row }} Default?\"\"\"
labels = ["No", "Yes"]
chat = false
"""


def table(tmp_path, **more):
    columns = {"age": np.arange(30) + 20, "items": list("abc") * 10, "label": ["no", "yes"] * 15}
    pd.DataFrame(columns | more).to_csv(tmp_path / "own.csv", index=False)
    tabgate.register_dataset("own", task="Who defaults?", held_out=True)


def texts(evaluator, user, shots=2, fields=None, **axes):
    tabgate.register_template("mine", user, **(fields or {}))
    case = make_case("smollm2-135m", **{"dataset": "own", "template": "mine", "shots": shots} | axes)
    return evaluator.set_up(case).split, prompts_of(evaluator, case)


def test_a_template_writes_exactly_its_text(evaluator, tmp_path):
    table(tmp_path)
    fields = {"system": "{{ task }} {{ labels | join('/') }}", "labels": ["No", "Yes"]}
    split, prompts = texts(evaluator, CREDIT, fields=fields)

    def line(row):
        return f"Features are: age = {row + 20}, items = {'abc'[row % 3]}. Default?"

    start = "".join(f"{line(row)} {['No', 'Yes'][row % 2]}\n" for row in split.examples.features.index)
    assert [prompt.user for prompt in prompts] == [start + line(row) for row in split.test.features.index]
    assert {prompt.system for prompt in prompts} == {"Who defaults? No/Yes"}


def test_cells_are_read_by_name_even_where_a_dict_has_such_a_method(evaluator, tmp_path):
    table(tmp_path)
    split, (prompt, *_) = texts(evaluator, "{{ cells.items }} {{ cells['age'] }} {{ cells | list }}", shots=0)
    row = split.test.features.index[0]
    assert prompt.messages == [{"role": "user", "content": f"{'abc'[row % 3]} {row + 20} ['age', 'items']"}]


def test_a_tables_values_are_never_read_as_jinja(evaluator, tmp_path):
    table(tmp_path, **{"{{ 6 * 7 }}": "{{ 7 * 7 }}{% endfor %}"})
    _, (prompt, *_) = texts(evaluator, CREDIT + "{{ table }}")
    assert prompt.user.count("{{ 6 * 7 }} = {{ 7 * 7 }}{% endfor %}") == 5


def test_no_name_leads_to_a_test_label(evaluator, tmp_path):
    everything = "{{ [task, labels, classes, descriptions, row, cells, examples, table] }}"
    frame = pd.DataFrame({"age": np.arange(20), "label": [0, 1] * 10})
    frame.to_csv(tmp_path / "train.csv", index=False)
    found = []
    for name, labels in {"one": frame.label, "other": 1 - frame.label}.items():
        frame.assign(label=labels).to_csv(tmp_path / f"{name}.csv", index=False)
        tabgate.register_dataset(name, file="train.csv", test_file=f"{name}.csv", repeats="keep")
        found.append(texts(evaluator, everything, dataset=name)[1])
    assert found[0] == found[1]


@pytest.mark.parametrize("name", [name for name in SERIALIZERS if name != "natural_language"])
def test_a_row_has_every_value_and_no_trace_of_a_label(name):
    text = SERIALIZERS[name].render_without_label(["age", "job", "label"], [39, "nurse"])
    assert "39" in text
    assert "nurse" in text
    assert not re.search("label|answer|y =", text, re.IGNORECASE)
    assert ("job" in text) != SERIALIZERS[name].positional


def test_a_users_serializer_gives_rows_too(evaluator, tmp_path):
    table(tmp_path)
    tabgate.register_serializer("arrow", lead_in="->")(lambda names, rows: f"{rows[0][:-1]} -> {rows[0][-1]}")
    split, (prompt, *_) = texts(evaluator, "{{ row }}!", shots=0, serializer="arrow")
    row = split.test.features.index[0]
    assert prompt.user == f"{[int(row) + 20, 'abc'[row % 3]]}!"


@pytest.mark.parametrize(
    ("user", "message"),
    [
        ("{{ row }}\n{% for e in examples %}", "line 2: Unexpected end"),
        ("{{ row }}\n\n{{ exampels }}", "line 3: unknown name 'exampels'. Did you mean examples"),
        ("{{ row }}\n{{ answer }}", "line 2: unknown name 'answer'"),
        ("{{ row }}{% for e in examples %}\n{{ e.label }}{% endfor %}", "line 2: unknown field of an example 'label'"),
        ("{{ row }}\n{{ row | shout }}", "line 2: No filter named 'shout'"),
        ("{{ row }}\n{{ row.__class__.__mro__ }}", "line 2: access to attribute '__class__'.* is unsafe"),
        ("{{ row }}\n{{ cycler.__init__.__globals__ }}", "line 2: .*unsafe"),
        ("{{ row }}\n{% include 'secret.txt' %}", "line 2: a template cannot read another file"),
        ("{{ row.upper }}", "line 1: this prints a function"),
        ("{{ row }}{{ labels | random }}", "No filter named 'random'"),
        ("{{ task }}", "neither row nor cells"),
    ],
)
def test_a_wrong_template_is_refused_with_its_line_when_it_is_registered(user, message):
    with pytest.raises(UsageError, match=f"the template bad.*{message}"):
        tabgate.register_template("bad", user)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"labels": ["a", "a"]}, "same label"),
        ({"labels": "words"}, '"digits", "names", or a list'),
        ({"labels": ["a", " "]}, "not empty"),
        ({"lables": ["a", "b"]}, "Did you mean labels"),
        ({"file": "x.j2"}, "`user`.*`file`"),
        ({"system": "\n{{ nope }}"}, "system, line 2"),
    ],
)
def test_wrong_fields_are_refused(fields, message):
    with pytest.raises(UsageError, match=message):
        tabgate.register_template("bad", "{{ row }}", **fields)


def test_a_column_that_the_table_lacks_stops_the_collection(project):
    project.write("prompts/p.j2", "Flower\n{{ cells.colour }}\n")
    project.settings('templates.p = { file = "prompts/p.j2" }')
    outcome = project.run("--bench-dataset=iris", "--bench-template=p", "--model=hf:./nowhere")
    assert outcome.ret == pytest.ExitCode.USAGE_ERROR
    assert "with iris, the template p: prompts/p.j2, line 2: unknown column 'colour'" in outcome.text


def test_what_a_template_would_drop_is_said(evaluator, tmp_path):
    table(tmp_path)
    with pytest.raises(CannotRun, match="shows no examples"):
        texts(evaluator, "{{ row }}")
    with pytest.raises(CannotRun, match="3 labels, and the table has 2 classes"):
        texts(evaluator, CREDIT, fields={"labels": list("abc")})

    def kinds(**axes):
        return [caveat.kind for caveat in evaluator.set_up(make_case("smollm2-135m", **axes)).caveats]

    tabgate.register_template("turned", CREDIT, labels=["Yes", "No"])
    tabgate.register_template("glossary", "{{ descriptions.age }}" + CREDIT, labels="names")
    tabgate.register_dataset("told", file="own.csv", features={"age": "in years"})
    with pytest.raises(UsageError, match=r"'Yes' for 'no'.*labels_in_order"):
        kinds(dataset="own", template="turned")
    tabgate.register_template("turned", CREDIT, labels=["Yes", "No"], labels_in_order=True)
    assert kinds(dataset="own", template="turned") == kinds(dataset="own", template="glossary")
    assert "descriptions" in kinds(dataset="told")
    assert "descriptions" not in kinds(dataset="told", serializer="list") + kinds(dataset="told", template="glossary")


def test_names_are_the_classes_own(evaluator, tmp_path):
    table(tmp_path)
    assert texts(evaluator, "{{ row }}{{ labels }}", 0, {"labels": "names"})[1][0].user.endswith("('no', 'yes')")
    _, (prompt, *_) = texts(evaluator, "{{ row }}{{ labels[0] }}", 0, {"labels": "names"}, dataset="iris")
    assert prompt.user.endswith("Iris setosa")


@pytest.mark.parametrize("chat", [True, False])
@pytest.mark.parametrize(
    "labels", [("No", "Yes"), ("low risk", "low cost"), ("yes", "Yes"), ("yes", " yes"), ("No", "No way")]
)
def test_label_words_are_scored_as_by_a_plain_forward_pass(evaluator, tmp_path, labels, chat):
    table(tmp_path)
    tokenizer = byte_tokenizer(merges=[("Ġ", "y"), ("Ġ", "N"), ("e", "s")])
    folder = save_checkpoint(tmp_path / "model", "llama", tokenizer)
    tabgate.register_template("mine", CREDIT, labels=labels, labels_in_order=True, chat=chat, system="Judge.")
    result = evaluator.evaluate(make_case(f"hf:{folder}", dataset="own", template="mine", shots=2, rows=3))
    model = plain_model(folder)
    gap = " " if not chat and labels[1] != " yes" else ""
    for prompt, score in zip(result.transcript()[0], result.predictions.scores, strict=True):
        text = f"<s>Judge.\n\n{prompt.user}"
        if chat:
            text = tokenizer.apply_chat_template(prompt.messages, tokenize=False, add_generation_prompt=True)
        start = len(tokenizer.encode(text, add_special_tokens=False))
        wholes = (tokenizer.encode(text + gap + label, add_special_tokens=False) for label in labels)
        first, second = (plain_logprob(model, ids, start) for ids in wholes)
        if labels[1].startswith(labels[0]):
            first += math.log1p(-math.exp(second - first))
        assert score == pytest.approx(second - first, abs=1e-3)


@pytest.mark.slow
def test_real_weights_continue_a_plain_text_with_the_words_of_its_examples(evaluator, tmp_path):
    table(tmp_path)
    tabgate.register_template("mine", CREDIT, labels=["Unlikely", "Quite likely"], chat=False)
    result = evaluator.evaluate(make_case("smollm2-135m", dataset="own", template="mine", shots=8, rows=2))
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    model, tokenizer = plain_model(name), transformers.AutoTokenizer.from_pretrained(name)
    text = result.transcript()[0][0].user
    start = len(tokenizer.encode(text))
    first, second = (
        plain_logprob(model, tokenizer.encode(text + end), start) for end in (" Unlikely", " Quite likely")
    )
    assert result.predictions.scores[0] == pytest.approx(second - first, abs=1e-3)
    assert result.label_mass > 0.8


def asked(evaluator, api, labels, options="", chat=True, service="openai"):
    tabgate.register_template("mine", CREDIT, labels=labels, chat=chat)
    return evaluator.evaluate(make_case(api.spec(options, service), template="mine", shots=2, rows=4))


def test_a_service_scores_words_in_a_chat_and_in_a_plain_text(evaluator, api):
    top = {" Yes": math.log(0.5), "Yes": math.log(0.1), " No": math.log(0.2), " yes": math.log(0.15)}
    api.answer = completion(" Yes", [step(" Yes", top)])
    assert asked(evaluator, api, ["No", "Yes"]).predictions.scores == pytest.approx(math.log(3))
    assert asked(evaluator, api, ["yes", "Yes"]).predictions.scores == pytest.approx(math.log(4))
    logprobs = {"tokens": [" Yes"], "token_logprobs": [top[" Yes"]], "top_logprobs": [top]}
    api.answer = {"choices": [{"text": " Yes", "logprobs": logprobs, "finish_reason": "length"}]}
    result = asked(evaluator, api, ["No", "Yes"], chat=False)
    assert result.predictions.scores == pytest.approx(math.log(3))
    assert {request["prompt"] for request in api.requests[-4:]} == set(map(str, result.transcript()[0]))
    assert (api.requests[-1]["logprobs"], "messages" in api.requests[-1]) == (20, False)


@pytest.mark.parametrize(
    ("labels", "reason", "requests"),
    [
        (["low risk", "high risk"], "'low risk' is several", 0),
        (["yes", " yes"], "without their spacing", 0),
        (["No", "None"], "may not tell No from None", 0),
        (["Denied", "Approved"], "'Approved' is several tokens.* 'Appro'", 1),
    ],
)
def test_a_service_says_why_it_cannot_score_some_words(evaluator, api, labels, reason, requests):
    api.answer = completion("Appro", [step("Appro", {"Appro": -0.2, "Denied": -2.0, " Approved": -7.0})])
    with pytest.raises(CannotRun, match=f"{reason}.*logprobs=False"):
        asked(evaluator, api, labels)
    assert len(api.requests) == requests


def test_a_service_that_only_chats_says_so(evaluator, api):
    api.answer = error(404, "This is a chat model")
    for service in ("openai", "openrouter"):
        with pytest.raises(CannotRun, match="chat = false"):
            asked(evaluator, api, ["No", "Yes"], chat=False, service=service)


def test_words_of_several_tokens_are_read_from_answers(evaluator, api):
    api.answer = completion("High risk, I am afraid.")
    assert list(asked(evaluator, api, ["low risk", "high risk"], "logprobs=False").predictions.values) == [1] * 4
    api.answer = {"choices": [{"text": " low risk\nAnswer: high risk\nAns", "finish_reason": "length"}]}
    result = asked(evaluator, api, ["low risk", "high risk"], "logprobs=False", chat=False)
    assert list(result.predictions.values) == [0] * 4
    assert result.transcript()[1][0] == " low risk\nAnswer: high risk\nAns"


@pytest.mark.parametrize(
    ("text", "labels", "expected"),
    [
        ("**yes**", ["No", "Yes"], 1),
        ("No. The income is high.", ["No", "Yes"], 0),
        ('{"answer": "C++"}', ["C", "C++"], 1),
        ("Yes", ["yes", "Yes"], 1),
        ("YES", ["yes", "Yes"], None),
        ("No doubt it will.", ["No", "Yes"], None),
        ("Nothing is known.", ["No", "Yes"], None),
        ("Yes, no, or maybe.", ["No", "Yes"], None),
        ("Yes.\nThe answer is No.", ["No", "Yes"], None),
    ],
)
def test_a_word_is_an_answer_only_where_it_is_given_as_one(text, labels, expected):
    answer = parse_label(text, labels)
    assert (answer and answer.label) == expected


def test_show_prints_a_declared_template(project, capsys):
    project.settings(SETTINGS)
    table(project.path)
    assert main(["show", "own.csv", "--template=credit", "--row=12"]) == 0
    shown = capsys.readouterr()
    assert shown.out == "You are a credit analyst.\n\nFeatures are: age = 32, items = a. Default?\n"
    assert "' No', ' Yes'" in shown.err


def test_a_failed_gate_shows_how_the_prompt_changed(team, api):
    def answer(request):
        text = request["messages"][-1]["content"]
        odds = float(text.split()[-1]) * (1 if "leave" in text else -1)
        return completion("1", [step("1", {"0": -math.log1p(math.exp(odds)), "1": -math.log1p(math.exp(-odds))})])

    api.answer = answer
    team.study(axes='dataset="churn", template="ask", rows=60')
    for verb in ("leave", "stay"):
        team.settings(more=f'templates.ask.user = "A customer.\\nWill they {verb}?\\n{{{{ cells.usage }}}}"')
        outcome = team.accept(model=api.spec()) if verb == "leave" else team.run(model=api.spec())
    assert outcome.ret == 1
    assert "the prompt changed:\n      A customer.\n    - Will they leave?\n    + Will they stay?\n" in outcome.text
