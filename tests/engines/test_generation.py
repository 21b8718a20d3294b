"""Batched generation beside transformers' own, one prompt at a time."""

import numpy as np
import pytest
import torch
import transformers

from support import make_case
from support.checkpoints import ARCHITECTURES, CHAT, DEVICES, PROMPTS, byte_tokenizer, plain_model, save_checkpoint
from tabgate import Generation, Prompt
from tabgate.engines.local import generation
from tabgate.engines.local.transformers_engine import TransformersEngine
from tabgate.errors import CannotRun, PromptTooLong

LETTERS = list("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ")


def written(evaluator, folder, generation, prompts=PROMPTS, labels=(), device="cpu"):
    """Past the cache."""
    engine = evaluator.backends.engines[f"hf:{folder},engine=transformers,dtype=float32,device={device}"].engine
    return [reply for _, reply in sorted(engine.generate(prompts, labels, generation), key=lambda pair: pair[0])]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("model_type", ["llama", "qwen3", "gemma2", "gemma3_text", "gpt_neox"])
def test_texts_and_scores_equal_those_of_plain_generation(evaluator, tmp_path, monkeypatch, model_type, device):
    monkeypatch.setattr(generation, "_batch_limits", lambda network: (4, 8192))
    # With many tokens that end a reply, the rows of a batch finish at different steps.
    config = ARCHITECTURES.get(model_type, {}) | {"eos_token_id": list(range(1, 260, 17)), "tie_word_embeddings": False}
    folder = save_checkpoint(tmp_path / "model", model_type, **config)
    model, tokenizer = plain_model(folder), transformers.AutoTokenizer.from_pretrained(folder)
    stops = config["eos_token_id"]
    letters = [letter for letter in LETTERS if tokenizer.convert_tokens_to_ids(letter) not in stops]
    watched = tokenizer.convert_tokens_to_ids(letters)

    replies = written(evaluator, folder, Generation(max_tokens=30), labels=letters, device=device)
    for prompt, reply in zip(PROMPTS, replies, strict=True):
        ids = tokenizer.apply_chat_template(prompt.messages, add_generation_prompt=True, return_tensors="pt")
        plain = model.generate(**ids, max_new_tokens=30, output_logits=True, return_dict_in_generate=True)
        tokens = plain.sequences[0, ids["input_ids"].shape[1] :].tolist()
        assert reply.text == tokenizer.decode([token for token in tokens if token not in stops])
        assert (reply.truncated, reply.completion_tokens) == (tokens[-1] not in stops, len(tokens))
        expected = torch.cat(plain.logits).log_softmax(-1)[np.isin(tokens, watched)][:, watched]
        np.testing.assert_allclose(np.ravel([spot.logprobs for spot in reply.spots]), expected.ravel(), atol=1e-4)
        assert all(reply.text[spot.start : spot.end] in letters for spot in reply.spots)
    assert any(reply.spots for reply in replies)
    assert len({reply.completion_tokens for reply in replies}) > 1


def test_the_shared_start_is_computed_once_and_rows_advance_together(evaluator, tiny_llama):
    engine, counts = evaluator.backends.engines[f"hf:{tiny_llama},engine=transformers"].engine, []
    engine.network.model.get_input_embeddings().register_forward_hook(lambda _, ids, __: counts.append(ids[0].numel()))
    list(engine.generate(PROMPTS, (), Generation(max_tokens=4)))
    encoded = [tuple(ids) for ids in engine.model.encoder().encode(PROMPTS)]
    assert counts == [len({ids[: end + 1] for ids in encoded for end in range(len(ids))}), 6, 6, 6]


def test_a_sampled_reply_depends_on_its_seed_and_not_on_its_batch(evaluator, tiny_llama):
    def texts(seed, prompts=PROMPTS):
        return [reply.text for reply in written(evaluator, tiny_llama, Generation(8, 1.0, seed=seed), prompts)]

    assert texts(1)[2:4] == texts(1, PROMPTS[2:4])
    assert texts(1) != texts(2)


def test_samples_follow_the_tempered_distribution_and_scores_stay_untempered(evaluator, tiny_llama):
    engine = evaluator.backends.engines[f"hf:{tiny_llama},engine=transformers"].engine
    logits = torch.full([261], -50.0)
    zero, one = engine.model.tokenizer.convert_tokens_to_ids(["0", "1"])
    logits[zero], logits[one] = 0.0, 0.5
    completions = engine.model.completions([Prompt("", str(row)) for row in range(2000)], "01", Generation(1, 0.5))
    for completion in completions:
        generation._sample_token(completion, logits, Generation(1, 0.5))
    assert np.mean([completion.tokens == [one] for completion in completions]) == pytest.approx(
        1 / (1 + np.exp(-1)), abs=0.03
    )
    assert np.diff(completions[0].reply().spots[0].logprobs) == pytest.approx(0.5)


def test_thinking_reaches_the_template_and_a_block_that_it_opens_is_part_of_the_reply(evaluator, tmp_path):
    folder = save_checkpoint(tmp_path / "model", "llama", byte_tokenizer(CHAT + "{{ '<think>' if enable_thinking }}"))
    off, on = (written(evaluator, folder, Generation(3, thinking=flag), PROMPTS[:1])[0] for flag in (False, True))
    assert on.prompt_tokens == off.prompt_tokens + len("<think>")
    assert (on.text.startswith("<think>"), off.text.startswith("<think>")) == (True, False)


def test_the_reply_has_to_fit_the_context_too(evaluator, tiny_llama):
    with pytest.raises(PromptTooLong, match=r"4,090 of them for the reply \(max_tokens\), and the context holds 4,096"):
        written(evaluator, tiny_llama, Generation(4090))


def test_a_label_of_several_tokens_has_no_score_in_a_text(evaluator, tiny_llama):
    with pytest.raises(CannotRun, match="the label 10 is several tokens"):
        written(evaluator, tiny_llama, Generation(), labels=["1", "10"])


@pytest.mark.slow
def test_smollm2_scores_an_answer_that_comes_first_as_it_does_without_generating(evaluator):
    # Under the default prompt, only a scored reply is started for the model.
    axes = {"dataset": "iris", "serializer": "csv", "shots": 0, "rows": 4, "template": "default_v1"}
    nogen, gen = (
        evaluator.evaluate(make_case(f"smollm2-135m,{regime}", **axes)) for regime in ("", "regime=gen,max_tokens=1")
    )
    assert gen.invalid_rate == 0
    np.testing.assert_allclose(gen.predictions.scores, nogen.predictions.scores, atol=1e-4)
    assert gen.predictions.extras["reply"].tolist() == [f"{label:.0f}" for label in nogen.predictions.values]


def test_a_reply_that_the_context_has_cut_is_not_served_under_another_limit(evaluator, tiny_llama):
    prompt = Prompt("", "Go on.")

    def length(limit):
        engine = evaluator.backends.engines[f"hf:{tiny_llama},engine=transformers,max_model_len={limit}"]
        (reply,) = engine.generate([prompt], Generation(max_tokens=40, least_tokens=1))
        return reply.prompt_tokens + reply.completion_tokens

    assert [length(limit) for limit in (16, 24, 16)] == [16, 24, 16]
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr(TransformersEngine, "generate")
        assert length(16) == 16
