"""The engine's scores beside a plain forward pass."""

import math
import shutil

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer, models, pre_tokenizers

from support import make_case, prompts_of
from support.checkpoints import (
    ARCHITECTURES,
    DEVICES,
    PROMPTS,
    byte_tokenizer,
    plain_logprob,
    plain_model,
    save_checkpoint,
)
from tabgate import Prompt
from tabgate.engines.local import compiled_kernels, prefix_tree_attention
from tabgate.engines.local.compiled_layer import LLAMA_LIKE, CompiledLayer
from tabgate.engines.local.forward_pass import TREE_MODELS
from tabgate.engines.local.model import LocalModel
from tabgate.engines.local.transformers_engine import TransformersEngine
from tabgate.errors import ModelError, ModelUnavailable, PromptTooLong


@pytest.fixture
def engine_for(calls):
    def make(source, max_model_len=None, **options):
        options = {"dtype": "float32", "device": "cpu"} | options
        return TransformersEngine(LocalModel(str(source), None, max_model_len, calls), **options)

    return make


def scored(engine, prompts=PROMPTS, labels=("0", "1")):
    return np.array([reply.logprobs for _, reply in sorted(engine.score(prompts, labels), key=lambda pair: pair[0])])


def plainly(source, prompts=PROMPTS, labels=("0", "1")):
    model, tokenizer = plain_model(source), transformers.AutoTokenizer.from_pretrained(source)
    rows = []
    for prompt in prompts:
        ending = "continue_final_message" if prompt.answer_start else "add_generation_prompt"
        ids = tokenizer.apply_chat_template(prompt.messages, **{ending: True})["input_ids"]
        endings = tokenizer(list(labels), add_special_tokens=False)["input_ids"]
        rows.append([plain_logprob(model, ids + ending, len(ids)) for ending in endings])
    return np.array(rows)


def test_every_architecture_on_the_fast_path_is_checked_here():
    assert set(ARCHITECTURES) == TREE_MODELS


@pytest.fixture
def no_compiler(monkeypatch):
    monkeypatch.setattr(compiled_kernels, "load_library", lambda: None)


@pytest.mark.parametrize("model_type", ARCHITECTURES)
def test_without_a_compiler_the_prefix_tree_is_as_exact(engine_for, tmp_path, model_type, no_compiler):
    folder = save_checkpoint(tmp_path / "model", model_type, **ARCHITECTURES[model_type])
    engine = engine_for(folder)
    engine.network.pack_size = 40
    np.testing.assert_allclose(scored(engine), plainly(folder), atol=5e-5, rtol=0)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("model_type", ARCHITECTURES)
def test_the_prefix_tree_equals_a_plain_forward_pass(engine_for, tmp_path, model_type, device):
    folder = save_checkpoint(tmp_path / "model", model_type, **ARCHITECTURES[model_type])
    expected, engine = plainly(folder), engine_for(folder, device=device)
    assert engine.network.tree
    assert np.ptp(np.diff(expected)) > 0.01
    for size in (7, 40, 256):
        engine.network.pack_size = size
        np.testing.assert_allclose(scored(engine), expected, atol=5e-5, rtol=0)


@pytest.mark.skipif(not shutil.which(compiled_kernels.COMPILER), reason="needs gcc on Linux")
@pytest.mark.parametrize("model_type", sorted(LLAMA_LIKE))
def test_the_compiled_layer_equals_the_plain_one_with_trained_norms_and_biases(engine_for, tmp_path, model_type):
    sizes = {"hidden_size": 64, "intermediate_size": 128, "head_dim": 32, "initializer_range": 0.1}
    rope = {"rope_type": "yarn", "factor": 4.0, "rope_theta": 500.0, "original_max_position_embeddings": 1024}
    config = ARCHITECTURES[model_type] | sizes | {"rope_parameters": rope, "rms_norm_eps": 0.01, "attention_bias": True}
    config |= {"sliding_window": None, "use_sliding_window": False}
    folder = save_checkpoint(tmp_path / "model", model_type, **config)
    model = plain_model(folder)
    for weights in (each for each in model.parameters() if each.ndim == 1):
        weights.data += 0.3 * torch.randn_like(weights)
    model.save_pretrained(folder)
    engine = engine_for(folder)
    assert {type(layer) for layer in engine.network.model.model.layers} == {CompiledLayer}
    np.testing.assert_allclose(scored(engine), plainly(folder), atol=5e-5, rtol=0)


def test_the_attention_of_accelerators_is_exact_on_a_cpu_too(engine_for, tiny_llama, monkeypatch, no_compiler):
    monkeypatch.setattr(prefix_tree_attention, "_cpu_flash", None)
    monkeypatch.setattr(prefix_tree_attention, "MAX_LOG2_WEIGHT_SUM", {})
    engine = engine_for(tiny_llama)
    engine.network.pack_size = 16
    np.testing.assert_allclose(scored(engine), plainly(tiny_llama), atol=5e-5, rtol=0)


def test_plain_operations_stand_in_where_onednn_is_missing(engine_for, tiny_llama, monkeypatch, no_compiler):
    monkeypatch.setattr("tabgate.engines.local.cpu_linear.can_pack", lambda dtype: False)
    monkeypatch.delattr("tabgate.engines.local.cpu_linear.PackedLinear.forward")
    np.testing.assert_allclose(scored(engine_for(tiny_llama)), plainly(tiny_llama), atol=5e-5, rtol=0)


def test_attention_scores_that_would_overflow_are_still_exact(engine_for, tmp_path, monkeypatch, no_compiler):
    folder, fused = save_checkpoint(tmp_path / "model", "llama", initializer_range=1.0), []
    monkeypatch.setattr(
        prefix_tree_attention,
        "_flash_attention",
        lambda *given, real=prefix_tree_attention._flash_attention: fused.append(1) or real(*given),
    )
    monkeypatch.setattr(prefix_tree_attention, "MIN_TOKENS_FOR_MATMUL", 1)
    engine = engine_for(folder)
    engine.network.pack_size = 40
    np.testing.assert_allclose(scored(engine), plainly(folder), atol=2e-3, rtol=0)
    assert fused


@pytest.mark.slow
def test_smollm2_log_odds_equal_a_plain_forward_pass(evaluator):
    case = make_case("smollm2-135m,dtype=float32", dataset="iris", serializer="feat_val", shots=3, rows=4)
    prompts, labels = prompts_of(evaluator, case), ["0", "1", "2"]
    expected = plainly("HuggingFaceTB/SmolLM2-135M-Instruct", prompts, labels)
    logprobs = np.array([reply.logprobs for reply in evaluator.backends.engines[case.model].score(prompts, labels)])
    np.testing.assert_allclose(np.diff(logprobs), np.diff(expected), atol=1e-4, rtol=0)
    assert evaluator.evaluate(case).label_mass == pytest.approx(np.exp(expected).sum(axis=1).mean(), abs=1e-4)


@pytest.mark.parametrize(
    ("model_type", "config"),
    [("gpt_neox", {}), ("llama", {"rope_parameters": {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 1e4}})],
)
def test_other_models_take_the_plain_path(engine_for, tmp_path, model_type, config):
    folder = save_checkpoint(tmp_path / "model", model_type, **config)
    engine = engine_for(folder)
    assert not engine.network.tree
    np.testing.assert_allclose(scored(engine), plainly(folder), atol=5e-5, rtol=0)


def test_shared_tokens_are_computed_once(engine_for, tiny_llama):
    engine, counts = engine_for(tiny_llama), []
    engine.network.model.get_input_embeddings().register_forward_hook(lambda _, ids, __: counts.append(ids[0].numel()))
    scored(engine)
    encoded = [tuple(ids) for ids in engine.model.encoder().encode(PROMPTS)]
    assert sum(counts) == len({ids[: end + 1] for ids in encoded for end in range(len(ids))})


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize(
    ("start", "reused"), [("a" * 70, 64), ("a" * 40 + "b" * 30, 32), ("a" * 20, 16), ("b" * 70, 0)]
)
def test_the_start_of_the_latest_call_is_reused_and_moves_no_bit(engine_for, tiny_llama, dtype, start, reused):
    def scores_and_tokens(engine, start, endings):
        counts, embeddings = [], engine.network.model.get_input_embeddings()
        engine.network.pack_size = 16
        with embeddings.register_forward_hook(lambda _, ids, __: counts.append(ids[0].numel())):
            return scored(engine, [Prompt("", start + ending, chat=False) for ending in endings]), sum(counts)

    used = engine_for(tiny_llama, dtype=dtype)
    scores_and_tokens(used, "a" * 70, ["x" * 30, "y"])
    found, tokens = scores_and_tokens(used, start, ["", "cd", "ce" * 40])
    expected, all_tokens = scores_and_tokens(engine_for(tiny_llama, dtype=dtype), start, ["", "cd", "ce" * 40])
    assert found.tolist() == expected.tolist()
    assert all_tokens - tokens == reused


def test_a_label_that_merges_with_the_prompt_is_scored_as_the_merged_token(engine_for, tmp_path):
    tokenizer = byte_tokenizer(None, merges=[(":", "Ġ"), (":Ġ", "1")])
    folder = save_checkpoint(tmp_path / "model", "llama", tokenizer)
    stem, model = tokenizer("Answer")["input_ids"], plain_model(folder)
    zero, one = tokenizer.convert_tokens_to_ids([":Ġ", "0"]), tokenizer.convert_tokens_to_ids([":Ġ1"])
    expected = [plain_logprob(model, stem + ending, len(stem)) for ending in (zero, one)]
    np.testing.assert_allclose(scored(engine_for(folder), [Prompt("", "Answer: ")]), [expected], atol=5e-5)


def test_a_word_start_marker_is_not_taken_for_the_label(engine_for, tmp_path):
    pieces = ["<s>", "</s>", "▁", *"01abc:"]
    backend = Tokenizer(models.BPE({piece: number for number, piece in enumerate(pieces)}, []))
    backend.pre_tokenizer = pre_tokenizers.Metaspace()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=backend)
    assert tokenizer.tokenize("1") == ["▁", "1"]
    folder = save_checkpoint(tmp_path / "model", "llama", tokenizer)
    ids = tokenizer("abc:")["input_ids"]
    expected = [plain_logprob(plain_model(folder), [*ids, pieces.index(label)], len(ids)) for label in "01"]
    np.testing.assert_allclose(scored(engine_for(folder), [Prompt("", "abc:")]), [expected], atol=5e-5)


def test_long_labels_are_scored_whole_and_a_short_one_leaves_them_their_share(engine_for, tiny_llama):
    labels = ["1", "10", "11", "no way"]
    expected = plainly(tiny_llama, labels=labels)
    expected[:, 0] = np.log(np.exp(expected[:, 0]) - np.exp(expected[:, 1:3]).sum(axis=1))
    np.testing.assert_allclose(scored(engine_for(tiny_llama), labels=labels), expected, atol=1e-4, rtol=0)


def test_the_head_is_float32_on_a_bfloat16_body(engine_for, tiny_llama):
    odds = np.diff(scored(engine_for(tiny_llama, dtype="bfloat16")))
    # The difference of two bfloat16 logits of this size would be a multiple of 2 ** -12.
    assert np.abs(odds * 2**12 - np.round(odds * 2**12)).max() > 0.05
    np.testing.assert_allclose(odds, np.diff(plainly(tiny_llama)), atol=0.5)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_a_cpu_without_16_bit_products_multiplies_in_float32(engine_for, tiny_llama, monkeypatch, dtype, no_compiler):
    monkeypatch.setattr("tabgate.engines.local.cpu_linear.can_pack", lambda dtype: False)
    engine, multiplied = engine_for(tiny_llama, dtype=dtype), set()
    monkeypatch.setattr(
        prefix_tree_attention, "matmul_transposed", lambda rows, weight: multiplied.add(rows.dtype) or rows @ weight.T
    )
    np.testing.assert_allclose(np.diff(scored(engine)), np.diff(plainly(tiny_llama)), atol=0.25)
    assert multiplied == {torch.float32}
    assert engine.network.model.model.layers[0].mlp.up_proj.linear.weight.dtype == getattr(torch, dtype)


def test_a_prompt_over_the_context_is_refused_before_any_weight_is_loaded(engine_for, tiny_llama, tmp_path):
    folder = shutil.copytree(tiny_llama, tmp_path / "model", ignore=shutil.ignore_patterns("*.safetensors"))
    with pytest.raises(PromptTooLong, match="needs 105 tokens and the context holds 104"):
        engine_for(folder, max_model_len=104).score([Prompt("", "x" * 100)], "01")
    assert len(scored(engine_for(tiny_llama, max_model_len=105), [Prompt("", "x" * 100)])) == 1


def test_scores_that_are_not_finite_are_an_error(engine_for, tiny_llama):
    engine = engine_for(tiny_llama)
    engine.network.model.model.norm.weight.fill_(math.nan)
    with pytest.raises(ModelError, match="not finite"):
        scored(engine)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: shutil.rmtree(folder), "there is no checkpoint folder"),
        (lambda folder: (folder / "config.json").unlink(), "it has no config.json"),
        (lambda folder: (folder / "model.safetensors").unlink(), "cannot load"),
        (lambda folder: (folder / "model.safetensors").write_bytes(b"cut off"), "cannot load"),
        (lambda folder: [path.unlink() for path in folder.glob("tokenizer*")], "cannot load"),
    ],
)
def test_a_broken_checkpoint_is_one_line(engine_for, tiny_llama, tmp_path, damage, message):
    damage(shutil.copytree(tiny_llama, tmp_path / "model"))
    with pytest.raises(ModelUnavailable, match=f"^[^\n]*{message}[^\n]*$"):
        scored(engine_for(tmp_path / "model"))


def test_missing_tensors_are_not_filled_with_random_ones(engine_for, tiny_llama, tmp_path):
    weights = shutil.copytree(tiny_llama, tmp_path / "model") / "model.safetensors"
    tensors = {name: tensor.clone() for name, tensor in load_file(weights).items() if "layers.1.mlp" not in name}
    save_file(tensors, weights, {"format": "pt"})
    with pytest.raises(ModelUnavailable, match="lacks 3 of the model's tensors"):
        scored(engine_for(weights.parent))
