"""Can a language model recite a table's text? It generates much, so it runs only when this file is named."""

from pytest_tabgate import grid
from tabgate import suite


@grid(
    dataset=["iris", "wine"],
    serializer="csv",
    shots=0,
    rows=16,
    fixed="shots",
    full={"dataset": suite("why_llms_fail")},
)
def test_verbatim(result, golden):
    golden.check(result)
