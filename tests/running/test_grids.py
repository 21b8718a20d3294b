"""Which cases a grid holds, and their ids."""

import re

import pytest

from tabgate.errors import UsageError
from tabgate.models.specs import resolve_models
from tabgate.running.axes import expand_grid


def ids(*models, **axes):
    return [case.id for case in expand_grid("few_shot", axes, resolve_models(models))]


def test_ids_use_only_safe_characters():
    models = ("hf:./my modèl[2],dtype=bfloat16", "logreg,C=10")
    found = ids(*models, dataset="iris", shots=4, ratio="25/75", order="cycle: ones_first")
    assert len(found) == 2
    for name in found:
        assert re.fullmatch(r"[\w.:+-]+-ratio25_75-order:cycle:ones_first", name, flags=re.ASCII)


def test_all_shots_have_no_ratio_and_no_order():
    found = ids("logreg", dataset="breast_cancer", shots="all", ratio=["10/90", "50/50"], order="halves:ones_first")
    assert found == ["breast_cancer-shotsall-seed864-logreg-none"]


def test_a_zero_shot_case_keeps_its_seeds_only_where_replies_are_sampled():
    assert len(ids("qwen3-8b,regime=gen", dataset="iris", shots=0, seed=[1, 2])) == 1
    assert len(ids("qwen3-8b,regime=gen,temperature=0.7", dataset="iris", shots=0, seed=[1, 2])) == 2


@pytest.mark.parametrize(
    ("axes", "fact"),
    [
        ({"dataset": "digit"}, "Did you mean digits"),
        ({"serializer": "markdwn"}, "Did you mean markdown"),
        ({"shift": "non"}, "Did you mean none"),
        ({"seeds": [1]}, "Did you mean seed"),
        ({"shots": "4.5"}, "whole number"),
        ({"seed": "-1"}, "whole number"),
        ({"rows": "0"}, "2 or more"),
    ],
)
def test_a_wrong_axis_or_value_is_refused(axes, fact):
    with pytest.raises(UsageError, match=fact):
        ids("logreg", **{"dataset": "iris", "shots": 4} | axes)


def test_a_grid_needs_a_dataset():
    with pytest.raises(UsageError, match="dataset"):
        ids("logreg", shots=4)
