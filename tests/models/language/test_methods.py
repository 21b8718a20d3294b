import ast
import math
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import tabgate
from support import make_case
from support.api import completion, odds_of, scored
from tabgate import Predictions, register_method
from tabgate.cli import main
from tabgate.errors import CannotRun, ModelError, UsageError
from tabgate.models.specs import resolve_model
from tabgate.running.axes import expand_grid
from tabgate.running.planning import plan_run

TWO_STEPS = """
import tabgate

tabgate.register_template("opinion", "{{ row }} What stands out?")

@tabgate.register_method("two_steps")
def two_steps(problem, ask):
    return ask(rows=problem.test.assign(opinion=ask.write("opinion", max_tokens=8)))

@tabgate.register_method("recent")
def recent(problem, ask):
    return ask(examples=problem.train.tail(problem.shots), rows=problem.test)
"""


@pytest.fixture
def run(evaluator, api, loans):
    def run(method, options="", **axes):
        case = make_case(api.spec(options), **{"dataset": "loans", "shots": 4, "rows": 6, "method": method} | axes)
        return evaluator.evaluate(case)

    return run


def odds(text):
    return odds_of({"messages": [{"role": "user", "content": text}]})


def examples_in(text):
    return re.findall(r"^Features are: .* Answer is \d\.$", text, re.M)


def query_in(text):
    return sorted(text.rpartition("Features are: ")[2].removesuffix(".\n\nIs the answer 0 or 1?").split(", "))


def test_the_shipped_methods_use_public_names_only():
    tree = ast.parse(Path(tabgate.builtin_methods.__file__).read_text())
    ours = [node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom) and node.module.startswith("tabgate")]
    assert {node.module for node in ours} == {"tabgate", "tabgate.errors"}
    assert {alias.name for node in ours if node.module == "tabgate" for alias in node.names} <= set(tabgate.__all__)


def test_a_method_that_only_asks_is_the_default_with_all_that_it_gets(run, api):
    register_method("plain")(lambda problem, ask: ask())
    default = run("default", "price_in=1,price_out=1")
    own = run("plain", "price_in=1,price_out=1")
    assert len(api.requests) == 6
    np.testing.assert_array_equal(own.predictions.scores, default.predictions.scores)
    assert (own.label_mass, own.predictions.usage) == (default.label_mass, default.predictions.usage)
    assert own.transcript() == default.transcript()


def test_nearest_shows_scikit_learns_neighbours_and_keeps_their_vote(run, evaluator):
    result = run("nearest", shots=5, rows=30)
    split = evaluator.set_up(result.case).split
    # With this weight, another category adds 1 to the squared distance.
    coding = make_column_transformer((StandardScaler(), ["income", "debt"]), (OneHotEncoder(), ["home"]))
    coding.set_params(transformer_weights={"onehotencoder": math.sqrt(0.5)})
    peer = make_pipeline(coding, KNeighborsClassifier(5)).fit(split.train.features, split.train.target)
    _, neighbours = peer[-1].kneighbors(peer[0].transform(split.test.features))
    for prompt, places in zip(result.transcript()[0], neighbours, strict=True):
        incomes = [float(re.search(r"income = ([\d.]+),", line)[1]) for line in examples_in(prompt.user)]
        assert incomes == split.train.features.income.iloc[places[::-1]].tolist()
    vote = roc_auc_score(split.test.target, peer.predict_proba(split.test.features)[:, 1])
    assert result.record().vote["roc_auc"].value == pytest.approx(vote)


def test_the_test_rows_do_not_decide_the_scale(evaluator, api, tmp_path):
    random = np.random.RandomState(0)
    frame = pd.DataFrame({"a": random.normal(size=60), "b": random.normal(size=60), "same": 1, "label": [0, 1] * 30})
    frame.loc[3, "b"] = np.nan
    frame[:50].to_csv(tmp_path / "train.csv", index=False)
    firsts = []
    for name, test in {"tame": frame[50:], "wild": frame[50:].assign(a=[frame.a[50], *[1e6] * 9])}.items():
        test.to_csv(tmp_path / f"{name}.csv", index=False)
        tabgate.register_dataset(name, file="train.csv", test_file=f"{name}.csv")
        firsts.append(evaluator.evaluate(make_case(api.spec(), dataset=name, method="nearest")).transcript()[0][0])
    assert firsts[0] == firsts[1]


def test_an_ensemble_is_the_mean_over_orders_of_the_same_examples_and_columns(run, api):
    result = run("ensemble:3")
    prompts = api.prompts()
    assert len(set(prompts)) == 18
    assert len({tuple(re.findall(r"(\w+) = ", examples_in(text)[0])) for text in prompts}) > 1
    assert len({tuple(re.findall(r"income = ([\d.]+)", text)[:4]) for text in prompts}) == 3
    assert len({frozenset(re.findall(r"income = (\d+\.?\d*\d)", text)[:4]) for text in prompts}) == 1
    for last, score in zip(result.transcript()[0], result.predictions.scores, strict=True):
        own = [odds(text) for text in prompts if query_in(text) == query_in(last.user)]
        assert (len(own), score) == (3, pytest.approx(np.mean(own)))


def test_calibrate_takes_out_the_score_of_an_empty_row_after_the_same_examples(run, api):
    for method, empty_rows in [("calibrate", 1), ("calibrate+nearest", 6)]:
        api.requests.clear()
        result = run(method)
        empty = {tuple(examples_in(text)): text for text in api.prompts() if "income = missing" in text}
        assert len(empty) == empty_rows
        expected = [odds(each.user) - odds(empty[tuple(examples_in(each.user))]) for each in result.transcript()[0]]
        assert result.predictions.scores == pytest.approx(expected)
    assert result.case.method == "nearest+calibrate"
    with pytest.raises(CannotRun, match="gives their probabilities"):
        run("calibrate", "logprobs=False")


def test_a_users_method_chains_with_ours(run, api):
    @register_method("reverse")
    def reverse(problem, ask):
        return ask(examples=problem.examples.take(np.arange(len(problem.examples))[::-1]))

    plain, turned = run("nearest"), run("nearest+reverse")
    for one, other, score in zip(plain.transcript()[0], turned.transcript()[0], turned.predictions.scores, strict=True):
        assert examples_in(one.user) == examples_in(other.user)[::-1]
        assert score == pytest.approx(odds(other.user))


def test_a_shift_that_repeats_rows_keeps_each_in_its_place(run):
    @tabgate.register_shift("twice")
    def twice(split):
        richer = replace(split.test, features=split.test.features.assign(income=999.0))
        return [split, replace(split, test=richer)]

    result = run("nearest", shift="twice")
    prompts = [prompt.user for prompt in result.transcript()[0]]
    assert ["income = 999" in query_in(text) for text in prompts] == [False] * 6 + [True] * 6
    assert result.predictions.scores == pytest.approx(list(map(odds, prompts)))


def test_a_method_can_use_one_answer_in_its_next_question(run, api):
    exec(TWO_STEPS, {})
    api.answer = lambda request: scored(request) if "logprobs" in request else completion(f"about {odds_of(request)}")
    result = run("two_steps")
    first = [text for text in api.prompts() if text.endswith("What stands out?")]
    for prompt in result.transcript()[0]:
        cells = prompt.user.rpartition("Features are: ")[2].partition(", opinion")[0]
        (question,) = [text for text in first if cells in text]
        assert f"opinion = about {odds(question)}" in prompt.user
    assert result.predictions.usage["prompt_tokens"] == 1200
    assert "What stands out?" in result.provenance["template opinion"]


def test_each_seed_is_a_sample_of_its_own_and_an_unreadable_one_leaves_no_answer(run, api):
    register_method("thrice")(lambda problem, ask: Predictions.mean([ask(seed=seed) for seed in range(3)]))
    api.script = [completion(text) for text in ["1", "1", "0", "hm", "0", "1"]]
    result = run("thrice", "logprobs=False,temperature=1,concurrency=1", rows=2)
    np.testing.assert_array_equal(result.predictions.values, [0, np.nan])
    assert "1 of the 6 replies" in result.predictions.warnings["invalid"]


def test_a_prompt_that_is_asked_again_counts_once_among_the_unreadable_replies(run, api):
    register_method("twice")(lambda problem, ask: Predictions.mean([ask(), ask()]))
    api.script = [completion(text) for text in ["1", "perhaps", "0", "0", "perhaps", "1"]]
    result = run("twice", "logprobs=False")
    assert result.predictions.warnings["invalid"] == "2 of the 6 replies to the method give no answer"


@pytest.mark.parametrize("index", [["a", "b"], [-1, -1], pd.MultiIndex.from_tuples([(0, 1), (0, 2)])])
def test_rows_that_a_method_makes_up_take_no_test_rows_place(run, index):
    @register_method("probing")
    def probing(problem, ask):
        predictions = ask()
        ask(rows=problem.train.features.head(2).set_axis(index))
        return predictions

    assert run("probing").transcript() == run("default").transcript()


def test_a_method_holds_no_test_label_and_cannot_change_another_case(run):
    seen = []

    @register_method("meddle")
    def meddle(problem, ask):
        seen.append(problem)
        answers = ask()
        problem.train.target[:] = problem.examples.target[:] = 0
        problem.test["income"] = problem.train.features["income"] = 0.0
        return answers

    before = run("nearest").transcript()
    result = run("meddle")
    assert not set(seen[0].train.features.index) & set(result.rows)
    assert list(seen[0].test) == ["income", "debt", "home"]
    assert run("nearest").transcript() == before


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda problem, ask: ask(rows=problem.test[:3]), r"shape \(3,\) for 6 rows"),
        (lambda problem, ask: ask(rows=problem.test[::-1]), "other rows than problem.test, or in another order"),
        (lambda problem, ask: ask(rows=problem.train.features[:6]), "other rows than problem.test"),
        (lambda problem, ask: ask().scores, "ndarray.*tabgate.Predictions"),
        (lambda problem, ask: None, "NoneType"),
        (lambda problem, ask: Predictions(np.zeros(6), np.zeros((6, 2))), r"scores of the shape \(6, 2\)"),
        (lambda problem, ask: ask(examples=problem.train.features), "examples has to be labelled rows"),
        (lambda problem, ask: ask(examples=[problem.examples] * 2), "2 sets of examples for 6 rows"),
        (lambda problem, ask: ask(replace(problem.examples, target=np.arange(4))), "from 0 to 1"),
        (lambda problem, ask: problem.test.label, r"AttributeError at test_methods.py:\d+"),
    ],
)
def test_a_wrong_method_gets_a_clear_error(run, function, message):
    register_method("wrong")(function)
    with pytest.raises(ModelError, match=f"the method wrong.*{message}"):
        run("wrong")


@pytest.mark.parametrize(
    ("text", "message"),
    [("ensemble", "needs an argument"), ("ensemble:0", "from 1 to 100"), ("neerest", "Did you mean nearest")],
)
def test_a_wrong_name_is_refused(text, message):
    with pytest.raises(UsageError, match=message):
        make_case("smollm2-135m", method=text)


def test_axes_that_a_method_makes_idle_are_collapsed():
    def ids(model="smollm2-135m", **axes):
        cases = expand_grid("s", {"dataset": "iris", "seed": [1, 2], **axes}, [resolve_model(model)])
        return [case.id.partition("-shots")[2].replace("-smollm2-135m-none", "") for case in cases]

    assert ids(method=["default", "nearest", "nearest+calibrate"]) == ["0", "0-method:calibrate"]
    assert ids(method="ensemble:2") == ["0-seed1-method:ensemble:2", "0-seed2-method:ensemble:2"]
    assert ids(method="nearest", shots=4, seed=1, ratio=["50/50", "natural"]) == ["4-seed1-method:nearest"]
    assert ids("knn", method=["default", "nearest"], shots=4, seed=1) == ["4-seed1-knn-none"]


@pytest.mark.parametrize("method", ["recent", "nearest+ensemble:2+calibrate", "recent+calibrate", "two_steps"])
def test_a_plan_counts_every_call_or_says_that_it_is_a_lower_bound(evaluator, api, loans, method):
    exec(TWO_STEPS, {})
    case = make_case(api.spec(), dataset="loans", shots=4, rows=6, method=method)
    (planned,) = plan_run(evaluator, [case])
    assert not api.requests
    evaluator.evaluate(case)
    if method == "two_steps":
        assert (planned.requests, len(planned.open_ended), len(api.requests)) == (6, 1, 12)
    else:
        assert (planned.requests, planned.open_ended) == (len(api.requests), [])


def test_the_budget_holds_for_a_method_that_asks_for_ever_and_ignores_errors(project, api):
    project.conftest("""
        import contextlib, tabgate

        @tabgate.register_method("greedy")
        def greedy(problem, ask):
            for count in range(1, 40):
                with contextlib.suppress(Exception):
                    ask(examples=problem.train.head(count)).scores
            return ask()
    """)
    project.study(axes='dataset="iris", method="greedy", rows=6')
    api.answer = lambda request: scored(request, cost=0.01)
    model = f"--model={api.spec('price_in=1,price_out=1,concurrency=1')}"
    assert "lower bound: " in project.run(model, "--bench-plan").text
    outcome = project.run(model, "--bench-budget=0.2")
    assert (outcome.ret, "exceed the budget" in outcome.text) == (1, True)
    assert 10 < len(api.requests) <= 20


@pytest.mark.parametrize("jobs", [1, 2])
def test_the_budget_and_the_receipt_cover_a_classifier_inside_an_estimator(project, api, jobs):
    spec = api.spec("price_in=1,price_out=1,concurrency=1")
    project.conftest(f"""
        import tabgate
        from sklearn.model_selection import GridSearchCV

        search = GridSearchCV(tabgate.LLMClassifier({spec!r}), {{"shots": [0, 2, 4]}}, cv=2, n_jobs={jobs})
        tabgate.register_model("mine", search)
    """)
    project.study(axes='dataset="breast_cancer", shots=16, rows=6')
    api.answer = lambda request: scored(request, cost=0.01)
    assert "mine holds a language model" in project.run("--model=mine", "--bench-plan").text
    outcome = project.run("--model=mine", "--bench-budget=0.2", "-Wignore")
    assert (outcome.ret, "exceed the budget" in outcome.text) == (1, True)
    assert 10 < len(api.requests) <= 20
    assert f"API: {len(api.requests)} new requests" in outcome.text


@pytest.mark.slow
def test_workers_the_gate_and_reports_take_methods_and_the_vote_stands_beside_nearest(project, api, capsys):
    project.conftest(TWO_STEPS)
    project.study(axes='dataset="breast_cancer", serializer="table", shots=4, rows=20, seed=[1, 2]')
    options = [f"--model={api.spec()}", "--bench-method=default,nearest,recent"]
    assert project.run(*options, "--bench-update").ret == 0
    outcome = project.run(*options, "--bench-strict", "-n2", "--bench-report", subprocess=True)
    assert "Passed: 6 cases" in outcome.text
    assert re.search(r"remote.* A plain vote of the same examples has (0\.9|1\.0)", outcome.text)
    assert "base_url" not in outcome.text
    leaderboard = (project.path / "reports/tables/leaderboard.md").read_text()
    assert all(name in leaderboard for name in ("vote of nearest", "remote, method nearest", "remote, method recent"))
    assert "vote of recent" not in leaderboard

    case_id = project.results().query("method == 'nearest'").case_id.iloc[0]
    row = tabgate.open_results().rows.query("case_id == @case_id").iloc[7]
    capsys.readouterr()
    assert main(["show", case_id, f"--row={row.row}"]) == 0
    assert capsys.readouterr().out == f"{row.prompt}\n"


def test_a_chain_is_one_batch_for_each_question_on_local_weights(evaluator, tiny_llama, loans, monkeypatch):
    case = make_case(f"hf:{tiny_llama}", dataset="loans", shots=2, rows=5, method="nearest+ensemble:2")
    engine, batches = evaluator.backends.engine_for(case.model).engine, []
    score = engine.score
    monkeypatch.setattr(engine, "score", lambda prompts, labels: batches.append(len(prompts)) or score(prompts, labels))
    evaluator.evaluate(case)
    assert batches == [5, 5]
