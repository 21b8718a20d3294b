"""Real vLLM: in process, and as a server for the API engine. `make test-all` runs these."""

import importlib.util
import os
import sys
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest

from support import make_case, prompts_of
from support.servers import documented_command, real_server
from tabgate import Generation, Prompt, register_dataset, register_template
from tabgate.cli import main
from tabgate.core.run_context import RunContext
from tabgate.core.settings import Settings
from tabgate.errors import CannotRun, ModelUnavailable
from tabgate.models.specs import resolve_model
from tabgate.running.evaluation import Evaluator

pytestmark = [pytest.mark.vllm, pytest.mark.skipif(not importlib.util.find_spec("vllm"), reason="needs vLLM")]

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
VLLM = "smollm2-135m,engine=vllm,dtype=float32,enforce_eager=True,max_model_len=2048,gpu_memory_utilization=0.3"
# vLLM starts by running its largest batch, which takes minutes with an adapter.
SHORT_WARM_UP = "max_num_batched_tokens=128,max_num_seqs=8"
TRANSFORMERS = "smollm2-135m,engine=transformers,dtype=float32"
IRIS = {"dataset": "iris", "serializer": "csv", "rows": 24}
CANCER = {"dataset": "breast_cancer", "serializer": "table", "shots": 2, "rows": 8}
OWN = "{% for e in examples %}{{ e.row }}\nKind: {{ e.answer }}\n\n{% endfor %}{{ row }}\nKind:"
TOLERANCE, BFLOAT16_TOLERANCE = 1e-3, 0.25


@pytest.fixture(scope="module", autouse=True)
def loopback():
    with pytest.MonkeyPatch.context() as patch:
        settings = {"VLLM_HOST_IP": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo", "VLLM_CPU_KVCACHE_SPACE": "2"}
        for name, value in (settings | {"VLLM_NO_USAGE_STATS": "1", "VLLM_CPU_OMP_THREADS_BIND": "nobind"}).items():
            patch.setenv(name, os.environ.get(name, value))
        yield


@pytest.fixture(scope="module")
def evaluators(tmp_path_factory):
    """One for each engine, so that neither closes the other."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TABGATE_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        pair = [Evaluator(Settings(), RunContext(fresh=True)) for _ in range(2)]
    yield pair
    for evaluator in pair:
        evaluator.close()


@pytest.fixture
def compare(evaluators, record_property):
    def compare(spec, regime, tolerance=TOLERANCE, **axes):
        found, expected = (
            evaluator.evaluate(make_case(f"{model},{regime}", **axes))
            for evaluator, model in zip(evaluators, (spec, TRANSFORMERS), strict=True)
        )
        assert found.invalid_rate == expected.invalid_rate < 1
        difference = np.nanmax(np.abs(found.predictions.scores - expected.predictions.scores))
        record_property("largest_difference", difference)
        print(f"log-odds differ by at most {difference:.1e}")
        assert difference < tolerance
        return found, expected

    return compare


@pytest.mark.parametrize("axes", [IRIS | {"shots": 0}, IRIS | {"shots": 16}, CANCER])
def test_log_odds_agree_with_the_transformers_engine(compare, axes):
    found, expected = compare(VLLM, "", **axes)
    assert (found.provenance["engine"], expected.provenance["engine"]) == ("vllm", "transformers")
    assert found.label_mass == pytest.approx(expected.label_mass, abs=1e-4)


def test_labels_of_several_tokens_agree(evaluators):
    found, expected = (
        evaluator.backends.engines[model].score(
            [Prompt("", "What is 5 + 5? Give the number.")], ["1", "10", "11", "ten or so"]
        )
        for evaluator, model in zip(evaluators, (VLLM, TRANSFORMERS), strict=True)
    )
    np.testing.assert_allclose(found[0].logprobs, expected[0].logprobs, atol=TOLERANCE)
    assert found[0].top_token == expected[0].top_token


@pytest.mark.parametrize("regime", ["regime=gen,max_tokens=1", "regime=gen,max_tokens=12"])
def test_generated_texts_and_their_scores_agree(compare, regime):
    found, expected = compare(VLLM, regime, **IRIS, shots=0)
    assert found.predictions.extras["reply"].tolist() == expected.predictions.extras["reply"].tolist()


@pytest.mark.parametrize("chat", [True, False])
def test_a_users_template_and_a_method_agree(compare, chat):
    register_template("own", OWN, labels=["setosa", "Iris versicolor", "Iris virginica"], chat=chat)
    compare(VLLM, "", **IRIS | {"rows": 9}, shots=3, template="own", method="nearest+calibrate")


def test_temperature_changes_no_score_and_a_seed_repeats_a_sample(evaluators):
    engine, labels = evaluators[0].backends.engines[VLLM], ["0", "1", "2"]
    prompts = prompts_of(evaluators[0], make_case(VLLM, **IRIS, shots=0))
    sampled, again = (dict(engine.engine.generate(prompts, labels, Generation(1, 0.5, seed=1))) for _ in range(2))
    assert [sampled[row].text for row in sorted(sampled)] == [again[row].text for row in sorted(again)]
    assert len({reply.text for reply in sampled.values()}) > 1
    scored, answered = engine.score(prompts, labels), [row for row in sampled if sampled[row].spots]
    assert answered
    for row in answered:
        np.testing.assert_allclose(sampled[row].spots[0].logprobs, scored[row].logprobs, atol=TOLERANCE)


def test_a_case_is_one_batch_of_one_kind_that_reuses_its_prefix(evaluators, monkeypatch):
    engine = evaluators[0].backends.engines[VLLM].engine
    list(engine.score([Prompt("", "Load.")], "01"))
    core, events, outputs = engine._llm.llm_engine, [], []
    add, step = core.add_request, core.step
    monkeypatch.setattr(
        core, "add_request", lambda *request, **named: events.append(request[2]) or add(*request, **named)
    )
    monkeypatch.setattr(core, "step", lambda: events.append("step") or outputs.extend(new := step()) or new)
    prompts = prompts_of(evaluators[0], make_case(VLLM, **IRIS, shots=12, seed=5))
    list(engine.score(prompts, "012"))
    assert events.index("step") == len(prompts)
    assert all(request.logprob_token_ids and request.logprobs is None for request in events[: len(prompts)])
    assert np.median([output.num_cached_tokens / len(output.prompt_token_ids) for output in outputs]) > 0.5
    config = core.vllm_config
    assert (config.model_config.max_model_len, config.cache_config.gpu_memory_utilization) == (2048, 0.3)


def test_the_next_model_ends_the_process_of_the_last_and_has_a_float32_head(evaluators, compare):
    import psutil

    list(evaluators[0].backends.engines[VLLM].engine.score([Prompt("", "Load.")], "01"))
    first = max(psutil.Process().children(recursive=True), key=lambda process: process.memory_info().rss)
    found, _ = compare(
        f"{VLLM},{SHORT_WARM_UP}".replace("float32", "bfloat16"), "", BFLOAT16_TOLERANCE, **IRIS, shots=3
    )
    assert not first.is_running()
    assert len(np.unique(found.predictions.scores[:, 0])) > 20
    evaluators[0].backends.engines.close()


@pytest.fixture(scope="module")
def server(evaluators, tmp_path_factory):
    evaluators[0].backends.engines.close()
    folder = tmp_path_factory.mktemp("server")
    program, *words = documented_command("vllm")
    # As Qwen2.5's has, only stronger. No test may notice it.
    (folder / "generation_config.json").write_text('{"repetition_penalty": 1.5, "top_k": 1, "eos_token_id": 2}')
    command = [Path(sys.executable).with_name(program), *words, "--generation-config", str(folder)]
    if not any(metadata.distributions(name="vllm")):
        # The command looks its version up under the name vllm, and the CPU build is published as vllm-cpu.
        (folder / "vllm.dist-info").mkdir()
        (folder / "vllm.dist-info/METADATA").write_text(f"Name: vllm\nVersion: {metadata.version('vllm-cpu')}+cpu\n")
        command = ["env", f"PYTHONPATH={folder}", *command]
    with real_server(command, folder / "log") as url:
        yield f"openai:{SMOL},base_url={url}"


@pytest.mark.parametrize("regime", ["", "regime=gen,max_tokens=12"])
def test_the_api_engine_gets_the_same_scores_from_a_real_server(compare, server, regime):
    found, expected = compare(server, regime, **IRIS, shots=0)
    assert found.provenance["engine"] == "api"
    assert found.predictions.replies == expected.predictions.replies
    assert found.predictions.usage["prompt_tokens"] == expected.predictions.usage["prompt_tokens"]


@pytest.mark.parametrize("regime", ["", "regime=gen,max_tokens=4"])
def test_a_real_server_continues_a_plain_text(compare, server, regime):
    register_template("own", OWN, labels=["red", "green", "blue"], chat=False)
    # The server's figure for a label also holds its rare spellings, such as the one with no space before it.
    found, expected = compare(server, regime, 0.05, **IRIS, shots=9, template="own")
    assert found.predictions.usage["prompt_tokens"] == expected.predictions.usage["prompt_tokens"]
    register_template("own", OWN, labels=["setosa", "versicolor", "virginica"], chat=False)
    with pytest.raises(CannotRun, match="several tokens"):
        compare(server, "", **IRIS, shots=9, template="own")


def test_a_real_server_writes_the_same_text_whatever_the_checkpoints_sampling_settings(evaluators, server):
    prompts = [Prompt("", "Repeat this five times: red red red.")]
    served, local, penalised = (
        evaluator.backends.engine_for(resolve_model(spec)).generate(prompts, Generation(12))[0].text
        for evaluator, spec in zip(
            [*evaluators, evaluators[0]],
            [server, TRANSFORMERS, server + ",extra_body={'repetition_penalty': None}"],
            strict=True,
        )
    )
    assert served == local != penalised


def test_a_real_servers_refusal_of_a_long_prompt_skips_the_case(evaluators, server):
    with pytest.raises(CannotRun, match=r"too long.*2048"):
        evaluators[0].evaluate(make_case(server, **CANCER | {"shots": 32}))


def test_an_adapter_agrees_with_the_transformers_engine_and_one_that_does_nothing_is_refused(evaluators, tmp_path):
    from support.checkpoints import save_adapter

    def scores(evaluator, spec):
        return evaluator.evaluate(
            make_case(spec, **IRIS | {"dataset": "new_iris"}, shots=0, template="means")
        ).predictions.scores

    register_dataset("new_iris", like="iris", held_out=True)
    register_template("means", OWN, labels="names", length_normalised=True)
    save_adapter(tmp_path / "trained", SMOL, spread=0.02)
    expected = scores(evaluators[1], f"{TRANSFORMERS},adapter={tmp_path / 'trained'}")
    difference = np.abs(
        scores(evaluators[0], f"{VLLM},{SHORT_WARM_UP},adapter={tmp_path / 'trained'}") - expected
    ).max()
    print(f"log-odds differ by at most {difference:.1e}")
    assert difference < 1e-4
    assert np.abs(scores(evaluators[1], TRANSFORMERS) - expected).max() > 0.05
    save_adapter(tmp_path / "untrained", SMOL, spread=0)
    with pytest.raises(ModelUnavailable, match="changes no score"):
        scores(evaluators[0], f"{VLLM},{SHORT_WARM_UP},adapter={tmp_path / 'untrained'}")


def test_the_language_part_of_a_model_that_reads_images_is_configured_with_a_float32_head(evaluators, tmp_path):
    """vLLM's image models need torchvision, so this stops at the configuration that it gives their language part."""
    import transformers
    from vllm.config import ModelConfig, VllmConfig

    transformers.Gemma3Config(architectures=["Gemma3ForCausalLM"]).save_pretrained(tmp_path)
    engine = evaluators[0].backends.engines[f"hf:{tmp_path},engine=vllm"].engine
    options = {"dtype": "bfloat16", "max_model_len": 256, "skip_tokenizer_init": True}
    whole = ModelConfig(str(tmp_path), hf_overrides=engine._config_overrides(), **options)
    language = VllmConfig(model_config=whole).with_hf_config(whole.hf_config.text_config, ["Gemma3ForCausalLM"])
    assert str(language.model_config.head_dtype) == "torch.float32"


@pytest.mark.gpu
def test_the_check_passes_on_a_tiny_model_whose_context_is_over_what_memory_holds(evaluators, tmp_path, capsys):
    from support.checkpoints import save_checkpoint

    evaluators[0].backends.engines.close()
    sizes = {"hidden_size": 256, "head_dim": 64, "max_position_embeddings": 2**21, "initializer_range": 0.05}
    folder = save_checkpoint(tmp_path / "model", "llama", **sizes)
    assert main(["check", f"hf:{folder},engine=vllm,enforce_eager=True,gpu_memory_utilization=0.3"]) == 0
    text = capsys.readouterr().out
    assert "the engine is vllm" in text
    assert "The fast path agrees" in text
