"""Given a whole training set and all the test rows in one prompt, how does a model do beside eight classical ones?"""

from pytest_tabgate import grid
from tabgate import suite

PAPER = {"split": "cv", "serializer": "table", "task_text": "plain", "seed": 0}


@grid(
    dataset=["iris", "blobs_3", "moons_clean"],
    protocol=["table", "row"],
    shots=12,
    rows=16,
    **PAPER,
    full={
        "dataset": suite("why_llms_fail"),
        "protocol": "table",
        "shots": "all",
        "rows": "all",
        "fold": range(25),
    },
)
def test_whole_table(result, golden):
    golden.check(result, "accuracy")
