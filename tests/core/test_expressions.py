import numpy as np
import pytest

from tabgate.core.expressions import evaluate_expression
from tabgate.errors import UsageError

X = np.array([-2.0, 0.5, 3.0])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-x ** 2 + 1 / x", -(X**2) + 1 / X),
        ("0 < x <= 3 and not x == 3", [False, True, False]),
        ("(x > 0) + (x > 1)", [0, 1, 2]),
        ("(x < 0) | (np.sin(x) > 0.4)", [True, True, False]),
        ("max(x, 0) if x < 1 else 7", [0, 0.5, 7]),
        ("9 ** 9 ** 9 ** 9 + x", [np.inf] * 3),
    ],
)
def test_an_expression_equals_its_reading_in_numpy(text, expected):
    np.testing.assert_array_equal(evaluate_expression(text, {"x": X}), expected)


@pytest.mark.parametrize(
    "text",
    [
        "open('f')",
        "x.real",
        "np.load('f')",
        "[x for x in x]",
        "x[0]",
        "'a' * 10**9",
        "sqrt(x, x)",
        "1 << x",
        "x +",
        "-" * 1500 + "x",
        "x+" * 1500 + "x",
    ],
    ids=lambda text: text[:20],
)
def test_anything_else_is_refused(text):
    with pytest.raises(UsageError, match="cannot evaluate"):
        evaluate_expression(text, {"x": X})
