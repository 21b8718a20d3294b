"""How much do wrong labels among the examples cost?"""

from pytest_tabgate import grid


@grid(
    dataset=["iris", "wine"],
    serializer="csv",
    protocol="channel",
    shots=48,
    label_noise=[0, 0.25, 0.5],
    seed=[1, 2],
    rows=50,
)
def test_label_noise(result, golden):
    golden.check(result)
