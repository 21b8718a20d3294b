"""Each kind of checkpoint on each device, beside float32 on the CPU. `make test-gpu` runs those for CUDA."""

import numpy as np
import pytest
import torch
import transformers

import tabgate
from support import make_case
from support.checkpoints import DEVICES, SIZES, byte_tokenizer, save_adapter, save_checkpoint, save_t5, save_with_head
from tabgate.cli import main

IRIS = {"dataset": "iris", "serializer": "csv", "shots": 0, "rows": 6}


def with_adapter(folder):
    base = save_checkpoint(folder / "base", "llama", initializer_range=0.1)
    save_adapter(folder / "adapter", base, spread=0.05)
    return folder / "adapter"


def mistral3(folder):
    tokenizer = byte_tokenizer()
    text = SIZES | {"model_type": "mistral", "vocab_size": len(tokenizer), "initializer_range": 0.1}
    vision = {"model_type": "pixtral", "hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
    vision |= {"num_attention_heads": 2, "head_dim": 8}
    torch.manual_seed(0)
    config = transformers.Mistral3Config(text_config=text, vision_config=vision)
    transformers.Mistral3ForConditionalGeneration(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


CHECKPOINTS = {
    "llama": lambda folder: save_checkpoint(folder, "llama", initializer_range=0.1),
    "mamba": lambda folder: save_checkpoint(folder, "falcon_mamba", initializer_range=0.1),
    "mistral3": mistral3,
    "adapter": with_adapter,
    "t5": save_t5,
    "head": lambda folder: save_with_head(folder, "llama", ["Iris setosa", "Iris versicolor", "Iris virginica"]),
}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("kind", CHECKPOINTS)
def test_scores_agree_with_a_plain_pass_in_float32_on_the_cpu(evaluator, tmp_path, kind, device):
    spec = f"hf:{CHECKPOINTS[kind](tmp_path / 'model')},engine=transformers"

    def scores(options):
        return evaluator.evaluate(make_case(f"{spec},{options}", **IRIS)).predictions.scores

    tabgate.register_dataset("iris", held_out=True)
    expected = scores("device=cpu,dtype=float32,prefix_tree=False")
    np.testing.assert_allclose(scores(f"device={device},dtype=float32"), expected, atol=1e-3)
    np.testing.assert_allclose(scores(f"device={device},dtype=bfloat16"), expected, atol=0.3)


@pytest.mark.parametrize("device", DEVICES)
def test_the_check_passes_with_the_devices_own_dtype(tmp_path, capsys, device):
    folder = CHECKPOINTS["llama"](tmp_path / "model")
    assert main(["check", f"hf:{folder},engine=transformers,device={device}"]) == 0
    assert f"the device is {device}" in capsys.readouterr().out
