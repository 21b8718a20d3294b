"""TabLLM: how well does a model predict after fine-tuning on a few rows? Run it with `--model NAME,finetune=ia3`."""

from pytest_tabgate import grid
from tabgate import suite

QUICK = {"dataset": "tabllm_blood", "template": "tabllm", "seed": 42, "rows": 48}
FULL = {
    "dataset": suite("tabllm"),
    "shots": [0, 4, 8, 16, 32, 64, 128, 256, 512],
    "seed": [42, 1024, 0, 1, 32],
    "rows": "all",
}


@grid(
    **QUICK,
    serializer=["tabllm_text", "tabllm_list"],
    shots=[0, 8],
    for_estimators={"shots": "all"},
    full=FULL,
)
def test_tabllm(result, golden):
    golden.check(result)


@grid(**QUICK, serializer="tabllm_values", shots=8, fixed="serializer", full=FULL)
def test_tabllm_values_only(result, golden):
    golden.check(result)


@grid(**QUICK, serializer="tabllm_list", shift=["permuted_names", "permuted_values"], shots=8, fixed="shift", full=FULL)
def test_tabllm_permuted(result, golden):
    golden.check(result)
