"""Which classical model does a model predict like, and does it follow the rule that it states?"""

from pytest_tabgate import grid
from tabgate import suite

PAPER = {"serializer": "table", "task_text": "plain", "seed": 0}


@grid(
    dataset=["moons_clean", "xor_clean"],
    split="grid",
    shots="all",
    probe="library",
    prompts=4,
    orders=2,
    **PAPER,
    full={"dataset": suite("planes"), "protocol": "table", "orders": 10},
)
def test_decision_maps(result, golden):
    golden.check(result)


@grid(
    dataset=["moons_clean", "iris"],
    split="cv",
    shots=12,
    probe="library",
    **PAPER,
    full={"dataset": suite("retained"), "protocol": "table", "shots": "all", "fold": range(25)},
)
def test_agreement(result, golden):
    golden.check(result)


@grid(
    dataset="moons_clean",
    split="cv",
    shots=12,
    probe="rule",
    **PAPER,
    full={"dataset": suite("planes"), "protocol": "table", "shots": "all"},
)
def test_explanations(result, golden):
    golden.check(result)
