import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score

from support import make_case, prompts_of
from tabgate import register_dataset, suite
from tabgate.core.settings import Settings
from tabgate.data.loading import TableLoader
from tabgate.errors import CannotRun, UsageError


def load(name):
    return TableLoader(Settings()).load(name)


@pytest.mark.parametrize("name", [*suite("recipes"), "mlp1_1", "mlp1_5"])
def test_the_stated_rule_gives_every_label_in_plain_python(name):
    table = load(name)
    rule = compile(table.description.rule, "rule", "eval")
    assert [int(eval(rule, row)) for row in table.features.to_dict("records")] == table.target.tolist()
    assert 0.2 < table.target.mean() < 0.8
    assert table.fingerprint == load(name).fingerprint


def test_at_least_six_recipes_are_shipped_and_called_model_written():
    assert len(suite("recipes")) >= 6
    assert all("model-written" in load(name).dataset.credit for name in suite("recipes"))


def test_the_networks_have_seven_levels_of_five_copies_and_get_harder():
    tables = [load(name) for name in suite("mlp")]
    assert [table.features.shape for table in tables[::5]] == [(1000, count) for count in (5, 10, 15, 20, 30, 40, 50)]
    assert len({table.fingerprint for table in tables}) == 35
    assert all(abs(table.target.mean() - 0.5) < 0.01 for table in tables)
    linear = [
        cross_val_score(LogisticRegression(), tables[at].features.to_numpy(), tables[at].target, cv=2).mean()
        for at in (0, 10, 30)
    ]
    assert linear[0] > 0.97 > linear[1] > linear[2]


def test_a_users_recipe_is_sampled_as_declared():
    columns = {
        "a": {"normal": [50, 5], "decimals": 1},
        "b": {"formula": "2 * a", "clip": [0, 105]},
        "c": {"choice": {"x": 3, "y": 1}},
    }
    register_dataset("mine", recipe={"rule": "b > 100 and c in ['x']", "rows": 5000, "columns": columns})
    frame = load("mine").features
    assert "mine" in suite("recipes")
    assert (frame.a.mean(), frame.a.std(), (frame.c == "x").mean()) == pytest.approx((50, 5, 0.75), rel=0.03)
    np.testing.assert_array_equal(frame.b, np.minimum(2 * frame.a, 105).round())


@pytest.mark.parametrize(
    ("rule", "column", "message"),
    [
        ("b > 1", {"poisson": 1}, "b is none of a"),
        ("a + 1", {"poisson": 1}, "must be a condition"),
        ("a.__class__", {"poisson": 1}, "is not allowed"),
        ("a > 1", {"poisson": 1, "normal": [0, 1]}, "give one of"),
        ("a > 1", {"uniform": [2, 1]}, "lowest, highest"),
    ],
)
def test_a_wrong_recipe_is_refused_when_it_is_declared(rule, column, message):
    with pytest.raises(UsageError, match=message):
        register_dataset("mine", recipe={"rule": rule, "columns": {"a": column}})


def test_only_the_third_task_text_states_the_rule(evaluator):
    def prompt(task_text, dataset="loan_default", **axes):
        return prompts_of(evaluator, make_case("qwen3-8b", dataset=dataset, task_text=task_text, rows=2, **axes))[
            0
        ].user

    rule = load("loan_default").description.rule
    assert [(rule in prompt(kind), "borrower" in prompt(kind)) for kind in ("plain", "context", "rule")] == [
        (False, False),
        (False, True),
        (True, True),
    ]
    for axes in ({"dataset": "iris"}, {"shift": "scaling"}):
        with pytest.raises(CannotRun, match="stated rule"):
            prompt("rule", **axes)
