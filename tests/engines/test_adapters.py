"""PEFT adapters, beside peft's own forward pass."""

import json
import shutil
from importlib import metadata

import numpy as np
import peft
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

import tabgate
from support import make_case
from support.checkpoints import PROMPTS, byte_tokenizer, plain_logprob, save_adapter, save_checkpoint
from tabgate import Generation
from tabgate.engines.local.model import LocalModel
from tabgate.engines.local.transformers_engine import TransformersEngine
from tabgate.engines.local.vllm_engine import vllm_obstacle
from tabgate.errors import ModelUnavailable

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:peft")

CAUSAL = {"task_type": "CAUSAL_LM"}
KINDS = {
    "lora": lambda: peft.LoraConfig(**CAUSAL, r=4, target_modules="all-linear"),
    "dora": lambda: peft.LoraConfig(**CAUSAL, r=4, target_modules=["q_proj", "up_proj"], use_dora=True),
    "ranks": lambda: peft.LoraConfig(**CAUSAL, r=4, use_rslora=True, rank_pattern={"v_proj": 2}),
    "ia3": lambda: peft.IA3Config(**CAUSAL),
    "tied head": lambda: peft.LoraConfig(**CAUSAL, r=4, target_modules=["lm_head", "v_proj"]),
    "whole layers": lambda: peft.LoraConfig(**CAUSAL, r=4, modules_to_save=["gate_proj", "lm_head"]),
    "prompt": lambda: peft.PromptTuningConfig(**CAUSAL, num_virtual_tokens=3),
}


@pytest.fixture
def base(tmp_path):
    return save_checkpoint(tmp_path / "base", "llama", tie_word_embeddings=True)


@pytest.fixture
def engine_for(calls):
    def make(source, adapter=None, dtype="float32"):
        return TransformersEngine(LocalModel(str(source), None, None, calls, adapter and str(adapter)), dtype, "cpu")

    return make


def scored(engine):
    return np.array([reply.logprobs for _, reply in sorted(engine.score(PROMPTS, "01"), key=lambda pair: pair[0])])


def plainly(model, tokenizer=None):
    tokenizer = tokenizer or byte_tokenizer()
    rows = []
    for prompt in PROMPTS:
        ids = tokenizer.apply_chat_template(prompt.messages, add_generation_prompt=True)["input_ids"]
        with torch.no_grad():
            logprobs = model(torch.tensor([ids])).logits[0, -1].double().log_softmax(-1)
        rows.append(logprobs[tokenizer.convert_tokens_to_ids(["0", "1"])].tolist())
    return np.array(rows)


def rewrite(adapter, change):
    path = adapter / "adapter_model.safetensors"
    save_file(change({name: tensor.clone() for name, tensor in load_file(path).items()}), path)


def resettle(adapter, **settings):
    path = adapter / "adapter_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))


@pytest.mark.parametrize("kind", KINDS)
def test_an_adapter_agrees_with_peft_and_keeps_the_fast_path(engine_for, base, tmp_path, kind):
    expected = plainly(save_adapter(tmp_path / "adapter", base, KINDS[kind]()))
    engine = engine_for(tmp_path / "adapter")
    np.testing.assert_allclose(scored(engine), expected, atol=1e-4, rtol=0)
    assert np.abs(expected - scored(engine_for(base))).max() > 0.01
    assert engine.network.tree == (kind != "prompt")
    assert bool(vllm_obstacle(engine.model)) == (kind != "lora")
    assert len(list(engine.generate(PROMPTS[:2], (), Generation(3)))) == 2


def test_every_way_to_name_an_adapter_applies_it(engine_for, base, tmp_path):
    adapter = tmp_path / "adapter"
    expected = plainly(save_adapter(adapter, base))
    beside = shutil.copytree(adapter, shutil.copytree(base, tmp_path / "beside"), dirs_exist_ok=True)
    with_config = shutil.copytree(adapter, tmp_path / "with_config")
    shutil.copy(base / "config.json", with_config)
    resettle(beside, base_model_name_or_path="./gone")
    resettle(adapter, base_model_name_or_path="./gone")
    engines = [engine_for(base, adapter), engine_for(beside), engine_for(with_config)]
    for engine in engines:
        np.testing.assert_allclose(scored(engine), expected, atol=1e-4, rtol=0)
    assert {engine.identity["weights"] for engine in engines} == {engine_for(base).identity["weights"]}
    with pytest.raises(ModelUnavailable, match=r"base model ./gone, but .* hf:BASE,adapter="):
        scored(engine_for(adapter))


def test_in_16_bits_a_small_update_is_not_rounded_away(engine_for, base, tmp_path):
    save_adapter(tmp_path / "adapter", base, KINDS["tied head"]())
    engine = engine_for(tmp_path / "adapter", dtype="bfloat16")
    np.testing.assert_allclose(np.diff(scored(engine)), np.diff(scored(engine_for(tmp_path / "adapter"))), atol=0.5)
    assert engine.network.tree
    assert engine.network.model.model.layers[0].self_attn.v_proj.lora_B["default"].weight.dtype == torch.float32


def test_tokens_and_a_chat_template_that_training_added_are_used(engine_for, base, tmp_path):
    tokenizer = byte_tokenizer("{{ bos_token }}{% for m in messages %}{{ m.content }}<row>{% endfor %}")
    tokenizer.add_tokens(["<row>"], special_tokens=True)
    model = transformers.AutoModelForCausalLM.from_pretrained(base)
    model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    model = peft.get_peft_model(model, peft.LoraConfig(**CAUSAL, r=4, init_lora_weights=False)).eval()
    model.save_pretrained(tmp_path / "adapter", save_embedding_layers=True)
    tokenizer.save_pretrained(tmp_path / "adapter")
    np.testing.assert_allclose(scored(engine_for(tmp_path / "adapter")), plainly(model, tokenizer), atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda tensors: {name: 0 * each if "_B" in name else each for name, each in tensors.items()},
            "changes no score",
        ),
        (
            lambda tensors: {name.replace("model.model", "model.module"): each for name, each in tensors.items()},
            "unused",
        ),
        (
            lambda tensors: tensors | {"base_model.model.model.layers.7.mlp.up_proj.lora_A.weight": torch.ones(4, 32)},
            "unused",
        ),
        (lambda tensors: {name: each for name, each in tensors.items() if "layers.1" not in name}, "lacks 14 of its"),
        (lambda tensors: {name: each[:2].clone() for name, each in tensors.items()}, "does not fit this base"),
    ],
)
def test_an_adapter_that_is_not_wholly_at_work_is_an_error(engine_for, base, tmp_path, change, message):
    save_adapter(tmp_path / "adapter", base)
    rewrite(tmp_path / "adapter", change)
    with pytest.raises(ModelUnavailable, match=f"^[^\n]*{message}[^\n]*$") as error:
        scored(engine_for(tmp_path / "adapter"))
    assert f"the adapter {tmp_path / 'adapter'}" in str(error.value)


def test_layers_that_the_settings_leave_out_are_an_error(engine_for, base, tmp_path):
    save_adapter(tmp_path / "adapter", base)
    resettle(tmp_path / "adapter", target_modules=["q_proj"])
    with pytest.raises(ModelUnavailable, match=r"24 tensors of the adapter .* would go unused"):
        scored(engine_for(tmp_path / "adapter"))


def test_without_peft_the_adapter_is_named_in_a_refusal(engine_for, base, monkeypatch):
    save_adapter(base, base)

    def version(package, real=metadata.version):
        return real("not-installed" if package == "peft" else package)

    monkeypatch.setattr(metadata, "version", version)
    with pytest.raises(ModelUnavailable, match=r"the adapter .* needs peft; install tabgate's `finetune` extra"):
        scored(engine_for(base))


def test_a_change_to_the_adapter_or_to_its_base_is_asked_anew_and_named(evaluator, base, tmp_path):
    def evaluate():
        evaluator.backends.engines._engines.clear()
        return evaluator.evaluate(make_case(f"hf:{tmp_path / 'adapter'}", dataset="iris", shots=0, rows=6))

    save_adapter(tmp_path / "adapter", base)
    tabgate.register_dataset("iris", held_out=True)
    first = evaluate()
    save_adapter(tmp_path / "adapter", base, seed=1)
    second = evaluate()
    save_checkpoint(base, "llama", seed=1, tie_word_embeddings=True)
    results = [first, second, evaluate()]
    assert [len({each.provenance[name] for each in results[:2]}) for name in ("weights", "adapter")] == [1, 2]
    assert [len({each.provenance[name] for each in results[1:]}) for name in ("weights", "adapter")] == [2, 1]
    assert len({each.predictions.scores.tobytes() for each in results}) == 3
    assert len({each.record().model_identity for each in results}) == 3


def test_length_normalised_scores_are_means_with_the_end_of_the_turn(engine_for, base):
    tokenizer, model = byte_tokenizer(), transformers.AutoModelForCausalLM.from_pretrained(base)
    ((_, reply),) = engine_for(base).score_per_token(PROMPTS[:1], ["No", "Very good"])
    ids = tokenizer.apply_chat_template(PROMPTS[0].messages, add_generation_prompt=True)["input_ids"]
    answers = tokenizer(["No<|end|>", "Very good<|end|>"], add_special_tokens=False)["input_ids"]
    means = [plain_logprob(model, ids + answer, len(ids)) / len(answer) for answer in answers]
    np.testing.assert_allclose(reply.per_token, means, atol=1e-4, rtol=0)
    totals = [plain_logprob(model, ids + answer[:-1], len(ids)) for answer in answers]
    np.testing.assert_allclose(reply.logprobs, totals, atol=1e-4, rtol=0)
