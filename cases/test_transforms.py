"""Does a model give the same answers when the same information is written another way?"""

from pytest_tabgate import grid
from tabgate import suite

QUICK = {"dataset": "loan_default", "serializer": "csv", "shots": 4, "seed": 864, "rows": 48}
FULL = {"serializer": "feat_val", "shots": [0, 8, 32], "seed": [864, 460, 142, 629, 761], "rows": "all"}


@grid(shift=["none", "scaling", "words", "shuffling"], **QUICK, full=FULL | {"dataset": suite("llmtabbench")})
def test_transforms(result, golden):
    golden.check(result)


@grid(shift="change_units", fixed="shift", **QUICK, full=FULL | {"dataset": ["credit", "transfusion", "loan_default"]})
def test_units(result, golden):
    golden.check(result)
