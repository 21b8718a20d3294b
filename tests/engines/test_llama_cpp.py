"""A real llama.cpp server beside the transformers engine, on the same weights. `make test-all` installs it."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from support import make_case
from support.servers import documented_command, real_server
from tabgate import Generation, Prompt, register_template
from tabgate.cli import main
from tabgate.errors import CannotRun

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("llama-server"), reason="needs llama-server")]

TRANSFORMERS = "smollm2-135m,engine=transformers,dtype=float32"
IRIS = {"dataset": "iris", "serializer": "csv", "rows": 24}
# By default the server keeps its keys and values in 16 bits, which would hide a small fault.
EXACT = ["--cache-type-k", "f32", "--cache-type-v", "f32", "--flash-attn", "off"]
TOLERANCE = 0.005


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    from huggingface_hub import snapshot_download

    from support.gguf_weights import write_gguf

    folder = tmp_path_factory.mktemp("llama")
    weights = snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["*.json", "model.safetensors"])
    path = write_gguf(Path(weights), folder / "model.gguf")
    command = [str(path) if word == "model.gguf" else word for word in documented_command("llama-server")]
    # Its threads spin while they wait, which starves the other tests' worker.
    with real_server([*command, *EXACT, "--threads", "1"], folder / "log") as url:
        yield f"openai:smol,base_url={url},concurrency=1"
    path.unlink()


@pytest.fixture
def compare(evaluator, served):
    def compare(regime="", tolerance=TOLERANCE, **axes):
        found, expected = (evaluator.evaluate(make_case(f"{spec},{regime}", **axes)) for spec in (served, TRANSFORMERS))
        assert found.invalid_rate == expected.invalid_rate < 1
        assert found.predictions.usage["prompt_tokens"] == expected.predictions.usage["prompt_tokens"]
        difference = np.nanmax(np.abs(found.predictions.scores - expected.predictions.scores))
        print(f"log-odds differ by at most {difference:.1e}; ROC-AUC {found.roc_auc:.4f} and {expected.roc_auc:.4f}")
        assert difference < tolerance
        return found, expected

    return compare


@pytest.mark.needs_studies("llmtabbench")
def test_scores_agree_on_compas(compare, shared):
    found, expected = compare(dataset="compas", serializer="csv", shots=4, rows=32)
    assert found.roc_auc == pytest.approx(expected.roc_auc, abs=0.001)


def test_a_generated_answer_is_scored_at_its_own_token(compare):
    compare("regime=gen,max_tokens=12", **IRIS, shots=0)


def test_a_users_plain_template_agrees(compare):
    text = "{% for e in examples %}{{ e.row }}\nKind: {{ e.answer }}\n\n{% endfor %}{{ row }}\nKind:"
    register_template("own", text, labels=["red", "green", "blue"], chat=False)
    # The server's figure for a label also holds its rare spellings.
    compare(tolerance=0.05, **IRIS, shots=9, template="own")


def test_structured_output_makes_a_small_model_state_a_number_for_each_label(evaluator, served):
    result = evaluator.evaluate(make_case(served, **IRIS | {"rows": 3}, shots=0, method="verbal"))
    assert "adapted" not in result.provenance
    assert [sorted(json.loads(reply)) for reply in result.transcript()[1]] == [["0", "1", "2"]] * 3


def test_it_writes_the_same_text(evaluator, served):
    prompts = [Prompt("", "What is the capital of France?")]
    (found,) = evaluator.backends.api_clients[served].generate(prompts, Generation(16))
    (expected,) = evaluator.backends.engines[TRANSFORMERS].generate(prompts, Generation(16))
    assert found.text == expected.text
    assert "Paris" in found.text


def test_a_prompt_over_its_context_is_skipped_with_the_reason(evaluator, served):
    with pytest.raises(CannotRun, match=r"too long.*context size"):
        evaluator.evaluate(make_case(served, dataset="breast_cancer", serializer="table", shots=32, rows=4))
    assert evaluator.evaluate(make_case(served, **IRIS, shots=0)).invalid_rate == 0


def test_the_check_passes(served, capsys):
    assert main(["check", served]) == 0
    assert "The service takes max_tokens=1, temperature=1, logprobs=True" in capsys.readouterr().out
