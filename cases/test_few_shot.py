"""LLMTabBench's main grid: how well does a model predict a table from a few examples, or from none?"""

from pytest_tabgate import grid
from tabgate import suite


@grid(
    dataset=["compas", "cancer", "iris"],
    serializer=["csv", "markdown"],
    shots=[0, 4],
    seed=864,
    rows=256,
    for_estimators={"shots": [8, 16, 32, 64, "all"]},
    full={
        "dataset": suite("llmtabbench"),
        "serializer": ["feat_val", "feat_val_masked", "html", "markdown", "markdown_masked"],
        "shots": [0, 4, 8, 16, 32, 64],
        "seed": [864, 460, 142, 629, 761],
        "rows": "all",
    },
)
def test_few_shot(result, golden):
    golden.check(result)
