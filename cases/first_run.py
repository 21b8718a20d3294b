"""`make run`: what is a language model's knowledge worth, in labelled rows? It runs only when this file is named.

The table was chosen because common sense helps there: mail from a stranger that asks for a password is suspect. It is
made up from a recipe, so no model has seen its rows. On most tables a small model does less well.
"""

from pytest_tabgate import grid


@grid(dataset="phishing_mail", shots=0, rows=96, for_estimators={"shots": [2, 4, 8, 16, 32], "seed": range(5)})
def test_first_run(result):
    assert result.invalid_rate == 0
