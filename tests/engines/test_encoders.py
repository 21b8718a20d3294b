"""Encoder-decoders and classification heads beside a plain forward pass, and the checkpoints that are refused."""

import math

import numpy as np
import pandas as pd
import peft
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from transformers import AutoModelForSeq2SeqLM, AutoModelForSequenceClassification, AutoTokenizer

import tabgate
from support.checkpoints import save_adapter, save_checkpoint, save_t5, save_with_head
from tabgate.errors import CannotRun, ModelError, ModelUnavailable

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:peft")


@pytest.fixture(autouse=True)
def mail(tmp_path):
    """A table and a template of the user's."""
    rows = [(number, number % 7, "spam" if number % 2 else "ham") for number in range(18)]
    pd.DataFrame(rows, columns=["links", "words", "kind"]).to_csv(tmp_path / "mail.csv", index=False)
    tabgate.register_dataset("mail", file=tmp_path / "mail.csv", target="kind", positive="spam", held_out=True)
    for name in ("iris", "diabetes_progression"):
        tabgate.register_dataset(name, held_out=True)
    tabgate.register_template("bare", "{{ row }}", labels="names")


def run(model, dataset="mail", **axes):
    return tabgate.evaluate(dataset, f"hf:{model}", **{"shots": 0, "template": "bare"} | axes)


def texts_of(result):
    return [prompt.plain_text for prompt in result.predictions.prompts]


def decoder_logprobs(model, tokenizer, text, label):
    """Of each of the label's tokens, and of the end token."""
    target = tokenizer(text_target=label, return_tensors="pt")["input_ids"]
    with torch.no_grad():
        logits = model(input_ids=tokenizer(text, return_tensors="pt")["input_ids"], labels=target).logits
    return logits[0].double().log_softmax(-1)[range(target.shape[1]), target[0]]


def decoder_odds(model, tokenizer, result, total=lambda each: each[:-1].sum(), labels=("ham", "spam")):
    totals = [[total(decoder_logprobs(model, tokenizer, text, label)) for label in labels] for text in texts_of(result)]
    return np.diff(totals)[:, 0]


def head_logits(model, tokenizer, result):
    with torch.no_grad():
        return np.array([model(torch.tensor([tokenizer(text)["input_ids"]])).logits[0] for text in texts_of(result)])


def test_an_encoder_decoder_agrees_with_transformers(tmp_path):
    folder = save_t5(tmp_path / "t5")
    model, tokenizer = AutoModelForSeq2SeqLM.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    result = run(folder)
    np.testing.assert_allclose(result.predictions.scores, decoder_odds(model, tokenizer, result), atol=1e-4, rtol=0)
    np.testing.assert_allclose(run(f"{folder},dtype=bfloat16").predictions.scores, result.predictions.scores, atol=0.5)

    tabgate.register_template("means", "{{ row }}", labels="names", length_normalised=True)
    means = run(folder, template="means")
    expected = decoder_odds(model, tokenizer, means, total=torch.mean)
    np.testing.assert_allclose(means.predictions.scores, expected, atol=1e-4, rtol=0)
    assert means.label_mass == pytest.approx(result.label_mass)


@pytest.mark.parametrize("kind", [peft.LoraConfig, peft.IA3Config])
def test_an_adapter_on_an_encoder_decoder_agrees_with_peft(tmp_path, kind):
    base = save_t5(tmp_path / "t5")
    model = save_adapter(tmp_path / "adapter", base, kind(task_type="SEQ_2_SEQ_LM"), AutoModelForSeq2SeqLM)
    result = run(tmp_path / "adapter")
    expected = decoder_odds(model, AutoTokenizer.from_pretrained(base), result)
    np.testing.assert_allclose(result.predictions.scores, expected, atol=1e-4, rtol=0)


@pytest.mark.slow
def test_flan_t5_scores_and_writes_as_in_transformers():
    name = "google/flan-t5-small"
    model, tokenizer = AutoModelForSeq2SeqLM.from_pretrained(name), AutoTokenizer.from_pretrained(name)
    result = run(name, template="default")
    expected = decoder_odds(model, tokenizer, result, labels="01")
    np.testing.assert_allclose(result.predictions.scores, expected, atol=1e-4, rtol=0)
    written = run(f"{name},logprobs=False,max_tokens=4", template="default")
    ids = model.generate(**tokenizer(texts_of(written)[0], return_tensors="pt"), max_new_tokens=4)
    assert written.predictions.replies[0] == tokenizer.decode(ids[0], skip_special_tokens=True)


@pytest.mark.parametrize(("model_type", "config"), [("bert", {}), ("llama", {"tie_word_embeddings": True})])
@pytest.mark.parametrize(("labels", "sign"), [(["ham", "spam"], 1), (["SPAM", "Ham"], -1)])
def test_a_head_agrees_with_transformers_and_its_labels_go_by_name(tmp_path, model_type, config, labels, sign):
    folder = save_with_head(tmp_path / "head", model_type, labels, **config)
    result = run(folder)
    model, tokenizer = AutoModelForSequenceClassification.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    expected = sign * np.diff(head_logits(model, tokenizer, result))[:, 0]
    np.testing.assert_allclose(result.predictions.scores, expected, atol=1e-4, rtol=0)
    assert np.ptp(expected) > 0.01
    assert "gate class numbers" not in result.predictions.warnings
    np.testing.assert_allclose(run(f"{folder},dtype=bfloat16").predictions.scores, expected, atol=0.5)


def test_labels_that_match_no_class_are_refused_until_a_template_names_them(tmp_path):
    folder = save_with_head(tmp_path / "head", "bert", ["junk", "wanted"])
    with pytest.raises(CannotRun, match=r"'junk', 'wanted'.*'ham', 'spam'"):
        run(folder)
    with pytest.raises(CannotRun, match="this table has 3 classes"):
        run(folder, "iris")
    tabgate.register_template("one_way", "{{ row }}", labels=["wanted", "junk"])
    tabgate.register_template("other_way", "{{ row }}", labels=["junk", "wanted"])
    one, other = (run(folder, template=name).predictions.scores for name in ("one_way", "other_way"))
    np.testing.assert_allclose(one, -other)
    with pytest.raises(CannotRun, match="writes neither text nor a number"):
        run(f"{folder},regime=gen", template="one_way")


@pytest.mark.parametrize(
    ("model_type", "kind"),
    [("llama", transformers.AutoModelForCausalLM), ("bert", transformers.AutoModelForPreTraining)],
)
def test_an_adapter_may_bring_the_head_whose_numbered_labels_match_numbered_classes(tmp_path, model_type, kind):
    base = save_with_head(tmp_path / "base", model_type, ["LABEL_0", "LABEL_1"], kind)
    config = peft.LoraConfig(task_type="SEQ_CLS")
    model = save_adapter(tmp_path / "adapter", base, config, AutoModelForSequenceClassification, num_labels=3)
    result = run(tmp_path / "adapter", "iris", rows=6)
    expected = torch.tensor(head_logits(model, AutoTokenizer.from_pretrained(base), result)).log_softmax(-1)
    np.testing.assert_allclose(result.predictions.logprobs, expected, atol=1e-4, rtol=0)


def test_numbered_labels_are_not_guessed_for_named_classes(tmp_path):
    folder = save_with_head(tmp_path / "head", "bert", ["LABEL_0", "LABEL_1"])
    with pytest.raises(CannotRun, match="a template's labels"):
        run(folder)
    scores = []
    for labels in (["LABEL_0", "LABEL_1"], ["LABEL_1", "LABEL_0"]):
        tabgate.register_template("numbered", "{{ row }}", labels=labels)
        scores.append(run(folder, template="numbered").predictions.scores)
    np.testing.assert_allclose(scores[0], -scores[1])


def test_a_head_with_one_output_is_a_regression(tmp_path):
    folder = save_with_head(tmp_path / "head", "bert", ["value"])
    result = run(folder, "diabetes_progression", rows=4)
    model, tokenizer = AutoModelForSequenceClassification.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    np.testing.assert_allclose(result.predictions.values, head_logits(model, tokenizer, result)[:, 0], atol=1e-4)


@pytest.mark.parametrize(
    "kind", [transformers.AutoModelForMaskedLM, transformers.AutoModelForTokenClassification, transformers.AutoModel]
)
def test_an_encoder_is_not_taken_for_a_causal_model(tmp_path, kind):
    with pytest.raises(ModelUnavailable, match="not a causal language model"):
        run(save_with_head(tmp_path / "model", "bert", "ab", kind))


def with_tensors(folder, change):
    path = folder / "model.safetensors"
    save_file(change({name: each.clone() for name, each in load_file(path).items()}), path, {"format": "pt"})
    return folder


def test_unused_tensors_are_refused_unless_that_is_meant(tmp_path):
    folder = save_checkpoint(tmp_path / "model", "llama")
    with_tensors(folder, lambda tensors: tensors | {"v_head.weight": torch.ones(1, 32)})
    with pytest.raises(ModelUnavailable, match=r"1 of its tensors would go unused, such as v_head.weight"):
        run(folder)
    assert run(f"{folder},allow_unused=True").invalid_rate == 0
    # Not even where the replies are in the cache.
    with pytest.raises(ModelUnavailable, match="would go unused"):
        run(folder)


def test_float32_is_advised_only_where_it_was_not_used(tmp_path):
    folder = save_checkpoint(tmp_path / "model", "llama")
    with_tensors(folder, lambda tensors: tensors | {"model.norm.weight": torch.full([32], math.nan)})
    with pytest.raises(ModelError, match=r"not finite; its weights may be damaged$"):
        run(folder)
    with pytest.raises(ModelError, match=r"not finite; try dtype=float32$"):
        run(f"{folder},dtype=bfloat16")


def test_other_faults_of_a_checkpoint_are_named(tmp_path):
    with pytest.raises(ModelUnavailable, match="has more tokens than the model: 261 against 200"):
        run(save_checkpoint(tmp_path / "few", "llama", vocab_size=200))
    for path in save_checkpoint(tmp_path / "bare", "llama").glob("tokenizer*"):
        path.unlink()
    with pytest.raises(ModelUnavailable, match=r"it has no tokenizer files$"):
        run(tmp_path / "bare")
    (tmp_path / "quantised").mkdir()
    (tmp_path / "quantised/model.gguf").write_bytes(b"GGUF")
    for name in ("quantised", "quantised/model.gguf"):
        with pytest.raises(ModelUnavailable, match=r"GGUF files are not loaded here; .*base_url"):
            run(tmp_path / name)
