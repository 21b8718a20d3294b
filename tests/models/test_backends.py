import pytest

from support import make_case
from tabgate.core.run_context import RunContext
from tabgate.core.settings import Settings
from tabgate.engines.local import vllm_engine
from tabgate.engines.local.forward_pass import ModelRunner
from tabgate.engines.local.transformers_engine import TransformersEngine
from tabgate.errors import ModelUnavailable
from tabgate.models.backends import Backends


def test_one_engine_is_closed_before_the_next_opens_and_regimes_share_one(evaluator, tiny_llama, monkeypatch):
    log, load = [], ModelRunner.__init__
    monkeypatch.setattr(
        ModelRunner, "__init__", lambda self, *given: log.append(f"open {given[1]}") or load(self, *given)
    )
    monkeypatch.setattr(ModelRunner, "__del__", lambda self: log.append("freed"), raising=False)
    for options in ("dtype=float32", "dtype=float32,regime=gen,max_tokens=2", "dtype=bfloat16"):
        evaluator.evaluate(make_case(f"hf:{tiny_llama},{options}", dataset="iris", shots=0, rows=3))
    evaluator.close()
    assert log == ["open float32", "freed", "open bfloat16", "freed"]


@pytest.mark.parametrize(
    ("build", "gpus", "options", "expected"),
    [
        (None, ["0"], "", "TransformersEngine"),
        (("0.32", False), ["0"], "", "VllmEngine"),
        (("0.32", False), [], "", "TransformersEngine"),
        (("0.32", False), ["0"], "device=cpu", "TransformersEngine"),
        (("0.32", False), ["0"], "engine=transformers", "TransformersEngine"),
        (("0.32+cpu", True), [], "", "TransformersEngine"),
        (("0.32+cpu", True), [], "engine=vllm", "VllmEngine"),
    ],
)
def test_vllm_is_chosen_where_it_is_installed_and_has_a_gpu(monkeypatch, tiny_llama, build, gpus, options, expected):
    monkeypatch.setattr(vllm_engine, "_installed_build", lambda: build)
    monkeypatch.setattr(vllm_engine, "may_have_accelerator", lambda: bool(gpus))
    monkeypatch.setattr(vllm_engine, "visible_gpus", lambda: gpus)
    engines = Backends(Settings(), RunContext()).engines
    assert type(engines[f"hf:{tiny_llama},{options}"].engine).__name__ == expected


@pytest.mark.parametrize(
    ("options", "more_tokens", "expected"),
    [("", 0, "VllmEngine"), ("dtype=float32", 0, "TransformersEngine"), ("", 8, "TransformersEngine")],
)
def test_an_adapter_that_vllm_cannot_apply_runs_on_transformers(
    monkeypatch, evaluator, tiny_llama, tmp_path, options, more_tokens, expected
):
    import peft
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained(tiny_llama)
    model.resize_token_embeddings(model.config.vocab_size + more_tokens)
    adapted = peft.get_peft_model(model, peft.LoraConfig(target_modules=["q_proj"]))
    adapted.save_pretrained(tmp_path / "adapter", save_embedding_layers=bool(more_tokens))
    monkeypatch.setattr(vllm_engine, "_installed_build", lambda: ("0.32", False))
    monkeypatch.setattr(vllm_engine, "may_have_accelerator", lambda: True)
    monkeypatch.setattr(vllm_engine, "visible_gpus", lambda: ["0"])
    engine = evaluator.backends.engines[f"hf:{tiny_llama},adapter={tmp_path / 'adapter'},{options}"].engine
    assert type(engine).__name__ == expected


def test_a_missing_vllm_names_its_extra(evaluator, tiny_llama):
    if vllm_engine._installed_build():
        pytest.skip("vLLM is installed")
    with pytest.raises(ModelUnavailable, match="needs vllm; install tabgate's `vllm` extra"):
        evaluator.evaluate(make_case(f"hf:{tiny_llama},gpu_memory_utilization=0.2"))


def test_a_replica_runs_on_its_workers_gpu_unless_the_spec_names_one():
    engines = Backends(Settings(), RunContext(gpu=2)).engines
    found = [
        engines[f"qwen3-8b,engine=transformers,{options}"].engine for options in ("", "device=cuda:1", "device=cpu")
    ]
    assert all(isinstance(engine, TransformersEngine) for engine in found)
    assert [engine.device for engine in found] == ["cuda:2", "cuda:1", "cpu"]
