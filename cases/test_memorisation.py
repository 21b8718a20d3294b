"""Does a model know a table by heart? It is asked about a class that it was shown no example of."""

from pytest_tabgate import grid
from tabgate import suite

PAPER = {"split": "cv", "serializer": "table", "task_text": "plain", "seed": 0}


@grid(
    dataset=["iris", "blobs_3"],
    shift="unseen_class",
    fixed="shift",
    fold=range(3),
    shots=12,
    rows=16,
    **PAPER,
    full={"dataset": suite("why_llms_fail"), "protocol": "table", "shots": "all", "rows": "all", "fold": range(25)},
)
def test_memorisation(result, golden):
    if not result.case.model.is_language_model:
        assert result.accuracy == 0
    golden.check(result, "unseen_recall")
