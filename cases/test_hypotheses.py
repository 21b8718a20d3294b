"""Five explanations of why a model fails, each put to the test by changing one thing."""

from pytest_tabgate import grid
from tabgate import suite

PAPER = {"split": "cv", "serializer": "table", "task_text": "plain", "seed": 0}
QUICK = PAPER | {"dataset": ["iris", "blobs_3", "moons_clean"], "shots": 12, "rows": 16, "fixed": "shift"}
FULL = {"dataset": suite("retained"), "protocol": "table", "shots": "all", "rows": "all", "fold": range(25)}


@grid(shift=[f"separation:{step}" for step in range(1, 6)], **QUICK, full=FULL)
def test_separation(result, golden):
    golden.check(result)


@grid(shift="haystack", **QUICK, full=FULL)
def test_haystack(result, golden):
    golden.check(result)


@grid(shift=["round:1", "round:4", "round:8"], **QUICK, full=FULL)
def test_precision(result, golden):
    golden.check(result)


@grid(prompts=[1, 2, 4], protocol="table", **QUICK | {"dataset": "iris"}, full=FULL)
def test_batching(result, golden):
    golden.check(result)


@grid(shift="project", **QUICK, full=FULL)
def test_projection(result, golden):
    golden.check(result)


@grid(
    shift=["project:4", "project:8"],
    **QUICK | {"dataset": ["blobs_3", "moons_clean", "linear_sep"]},
    full=FULL | {"dataset": suite("planes"), "shift": [f"project:{2**power}" for power in range(2, 7)]},
)
def test_raising(result, golden):
    golden.check(result)
