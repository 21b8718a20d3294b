"""Tables that no model can have seen: labelled by random networks of growing depth, or by a stated rule."""

from pytest_tabgate import grid
from tabgate import suite

QUICK = {"serializer": "csv", "shots": 4, "seed": 864, "rows": 48, "for_estimators": {"shots": "all"}}
FULL = {"serializer": "feat_val", "shots": [0, 4, 8, 16, 32, 64], "seed": [864, 460, 142, 629, 761], "rows": "all"}


@grid(dataset=["mlp1_1", "mlp2_1", "mlp3_1"], **QUICK, full=FULL | {"dataset": suite("mlp")})
def test_mlp_synthetic(result, golden):
    golden.check(result)


@grid(dataset=["loan_default", "ward_escalation"], **QUICK, full=FULL | {"dataset": suite("recipes")})
def test_llm_synthetic(result, golden):
    golden.check(result)
