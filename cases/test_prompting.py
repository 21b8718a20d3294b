"""How much does a few-shot score owe to the mix of the examples, to their order, and to the wording of the task?"""

from pytest_tabgate import grid
from tabgate import suite

QUICK = {"serializer": "csv", "seed": 864, "rows": 48}
FULL = {"serializer": "feat_val", "shots": [8, 32], "seed": [864, 460, 142, 629, 761], "rows": "all"}
REAL = FULL | {"dataset": suite("llmtabbench")}


@grid(
    dataset="loan_default",
    shots=4,
    ratio=["25/75", "75/25"],
    **QUICK,
    full=REAL | {"ratio": ["12.5/87.5", "25/75", "50/50", "75/25", "87.5/12.5"]},
)
def test_class_ratio(result, golden):
    golden.check(result)


@grid(
    dataset="loan_default",
    shots=4,
    order=["halves:zeros_first", "halves:ones_first"],
    **QUICK,
    full=REAL
    | {"order": ["default", "halves:zeros_first", "halves:ones_first", "cycle:zeros_first", "cycle:ones_first"]},
)
def test_example_order(result, golden):
    golden.check(result)


@grid(dataset="iris", shots=0, task_text=["context", "plain"], **QUICK, full=REAL | {"shots": [0, 8, 32]})
def test_task_text(result, golden):
    golden.check(result)


@grid(
    dataset="loan_default",
    shots=0,
    task_text=["context", "plain", "rule"],
    **QUICK,
    full=FULL | {"dataset": suite("recipes"), "shots": [0, 8, 32]},
)
def test_stated_rule(result, golden):
    golden.check(result)
