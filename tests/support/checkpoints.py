"""Tiny real architectures with random weights, and toy tokenizers."""

import pytest
import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

from tabgate import Prompt

CHAT = (
    "{{ bos_token }}{% for message in messages %}<|{{ message.role }}|>{{ message.content }}<|end|>{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>{% endif %}"
)
SPECIAL = ["<s>", "<|end|>", "<|system|>", "<|user|>", "<|assistant|>"]
SIZES = {
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "max_position_embeddings": 4096,
    "initializer_range": 0.3,
}
WINDOW = {"sliding_window": 24}
ARCHITECTURES = {
    "llama": {},
    "qwen3": {},
    "qwen3_moe": {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16},
    "qwen2": {"use_sliding_window": True, "max_window_layers": 1, **WINDOW},
    "mistral": WINDOW,
    "gemma": {},
    "gemma2": {"attn_logit_softcapping": 2.0, "final_logit_softcapping": 5.0, "query_pre_attn_scalar": 8, **WINDOW},
    "gemma3_text": {"layer_types": ["sliding_attention", "full_attention"], "query_pre_attn_scalar": 8, **WINDOW},
}
START = "Each row is a flower, and this sentence alone is longer than a sliding window. "
ROWS = ["5.1, 3.5", "5.1, 3.5, 1.4", "5.1, 3.7, 0.2", "6, 2", "a row that is itself longer than the window", "6, 2"]
PROMPTS = [Prompt("Be brief.", f"{START}{row}: ") for row in ROWS]
DEVICES = [
    "cpu",
    pytest.param(
        "cuda", marks=[pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")]
    ),
    pytest.param("mps", marks=pytest.mark.skipif(not torch.backends.mps.is_available(), reason="needs an MPS device")),
]


def byte_tokenizer(template=CHAT, merges=(), adds_bos=True):
    """One token for each byte, and for each merge. A space is spelt Ġ."""
    pieces = [*SPECIAL, *sorted(pre_tokenizers.ByteLevel.alphabet()), *("".join(merge) for merge in merges)]
    tokenizer = Tokenizer(models.BPE({piece: number for number, piece in enumerate(pieces)}, list(merges)))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(SPECIAL)
    if adds_bos:
        tokenizer.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 0)])
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token="<s>", eos_token="<|end|>", chat_template=template
    )


def save_checkpoint(folder, model_type, tokenizer=None, seed=0, **config):
    tokenizer = tokenizer or byte_tokenizer()
    tokens = {"vocab_size": len(tokenizer), "bos_token_id": 0, "eos_token_id": 1, "pad_token_id": None}
    torch.manual_seed(seed)
    model = transformers.AutoModelForCausalLM.from_config(
        transformers.AutoConfig.for_model(model_type, **SIZES | tokens | config)
    )
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def plain_model(source):
    """As transformers runs it by itself, with the attention that is written out in full."""
    return transformers.AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32, attn_implementation="eager")


def plain_logprob(model, ids, start):
    """The log-probability of `ids[start:]` after `ids[:start]`, from one ordinary forward pass."""
    with torch.no_grad():
        logprobs = model(torch.tensor([ids])).logits[0, start - 1 : -1].double().log_softmax(-1)
    return float(logprobs[range(len(ids) - start), ids[start:]].sum())


def save_adapter(folder, base, config=None, kind=transformers.AutoModelForCausalLM, seed=0, spread=0.2, **loading):
    """With random weights, as if it had been trained. Gives the peft model."""
    import peft

    torch.manual_seed(seed)
    config = config or peft.LoraConfig(task_type="CAUSAL_LM", r=4, target_modules="all-linear")
    model = peft.get_peft_model(kind.from_pretrained(base, dtype=torch.float32, **loading), config)
    with torch.no_grad():
        for weights in (each for each in model.parameters() if each.requires_grad):
            weights += spread * torch.randn_like(weights)
    model.save_pretrained(folder)
    return model.eval()


def marked_tokenizer(marks):
    """With no chat template, and with marks around each text, as an encoder's has."""
    tokenizer = byte_tokenizer(None, adds_bos=False)
    special = [("<s>", 0), ("<|end|>", 1)]
    tokenizer.backend_tokenizer.post_processor = processors.TemplateProcessing(single=marks, special_tokens=special)
    return tokenizer


def save_t5(folder):
    tokenizer = marked_tokenizer("$A <|end|>")
    sizes = {"d_model": 32, "d_ff": 48, "d_kv": 8, "num_layers": 2, "num_heads": 4, "vocab_size": len(tokenizer)}
    torch.manual_seed(0)
    config = transformers.T5Config(**sizes, pad_token_id=0, eos_token_id=1, decoder_start_token_id=0)
    transformers.T5ForConditionalGeneration(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def save_with_head(folder, model_type, labels, kind=transformers.AutoModelForSequenceClassification, **config):
    tokenizer = marked_tokenizer("<s> $A <|end|>")
    config |= {"id2label": dict(enumerate(labels)), "vocab_size": len(tokenizer), "pad_token_id": 2}
    torch.manual_seed(0)
    kind.from_config(transformers.AutoConfig.for_model(model_type, **SIZES | config)).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder
