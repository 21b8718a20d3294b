import pytest

from tabgate.studies.diagnostics.whole_table import parse_reply


@pytest.mark.parametrize(
    ("form", "text", "labels"),
    [
        ("array", "Rows like [1, 1, 1] are rare.\nPREDICTIONS: [0, 2, 1]", [0, 2, 1]),
        ("array", "PREDICTIONS: [0, 0, 0]\nNo, rather:\n**Predictions:** [1,\n 0, 2.0]", [1, 0, 2]),
        ("array", "```json\n[0, 1, 2]\n```", [0, 1, 2]),
        ("array", "<think>PREDICTIONS: [0, 0, 0]</think>PREDICTIONS: [1, 1, 0]", [1, 1, 0]),
        ("array", "<think>PREDICTIONS: [0, 0, 0]", None),
        ("array", "The first test row is [0, 1, 2].", None),
        ("array", "PREDICTIONS: [0, 1]", None),
        ("array", "PREDICTIONS: [0, 1, 2, 0]", None),
        ("array", "PREDICTIONS: [0, 1, 3]", None),
        ("array", "PREDICTIONS: [0, 1, -1]", None),
        ("array", "PREDICTIONS: [0, 1, 0.5]", None),
        ("array", "PREDICTIONS: [0, 1, 2", None),
        ("lines", "Here:\n2 1\n0: 2\r\n1 0\n", [2, 0, 1]),
        ("lines", "1 0\n2 0\n3 0", None),
        ("lines", "0 0\n1 0\n1 0", None),
        ("explained", 'So {"a": 1}: {"predictions": [0, "1", 2], "explanation": "{\\"x\\"}"}', [0, 1, 2]),
        ("explained", '{"predictions": [true, false, true]}', None),
        ("explained", '{"predictions": "012"}', None),
        pytest.param("explained", '{"a":' * 20_000, None, id="deep"),
    ],
)
def test_a_reply_counts_only_with_one_known_label_for_each_row(form, text, labels):
    reading = parse_reply(text, form, 3, 3)
    assert (reading and list(reading.labels)) == labels
