"""TabFSBench: how much does a model lose when columns go missing after it was fitted?"""

from pytest_tabgate import grid
from tabgate import suite

QUICK = {"serializer": "list", "shots": 4, "seed": 864, "rows": 32}
FULL = {"dataset": suite("tabfsbench"), "shots": 16, "rows": "all"}
DEGREES = [f"{scenario}:{degree}" for scenario in ("most", "least", "random") for degree in (20, 40, 60, 80, 100)]


@grid(
    dataset=["heart_failure", "iris_species"],
    shift=["none", "most:40", "least:40", "most:100"],
    **QUICK,
    for_estimators={"shots": "all", "dataset": "concrete", "shift": "random:40"},
    full=FULL | {"shift": ["none", *DEGREES]},
)
def test_feature_shift(result, golden):
    golden.check(result)


@grid(
    dataset="iris_species",
    shift="single",
    fixed="shift",
    **QUICK,
    for_estimators={"shots": "all"},
    # The columns of these two are known only once they are downloaded.
    full=FULL | {"dataset": [name for name in suite("tabfsbench") if name not in ("miniboone", "jannis")]},
)
def test_single_feature(result, golden):
    golden.check(result)
