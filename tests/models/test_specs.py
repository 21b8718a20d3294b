import pytest
from hypothesis import given
from hypothesis import strategies as st

from tabgate import register_model
from tabgate.errors import UsageError
from tabgate.models.spec_syntax import format_spec, parse_spec
from tabgate.models.specs import ModelSpec, resolve_model, resolve_models

SMOL = "hf:HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.mark.parametrize(
    ("text", "name", "resolved"),
    [
        ("SmolLM2-135M", "smollm2-135m", SMOL),
        ("qwen3-1.7b", "qwen3-1.7b", "hf:Qwen/Qwen3-1.7B"),
        ("Qwen/Qwen3-8B", "Qwen/Qwen3-8B", "hf:Qwen/Qwen3-8B"),
        ("smollm2-135m, dtype=bfloat16", "smollm2-135m,dtype=bfloat16", f"{SMOL},dtype=bfloat16"),
        ("smollm2-135m,device=cuda:1,dtype=auto", "smollm2-135m", SMOL),
        ("smollm2-135m,temperature=0.7", "smollm2-135m", SMOL),
        (
            "smollm2-135m,regime=gen,temperature=0.7",
            "smollm2-135m,regime=gen,temperature=0.7",
            f"{SMOL},regime=gen,temperature=0.7",
        ),
        (
            "smollm2-135m,gpu_memory_utilization=0.2,tensor_parallel_size=2",
            "smollm2-135m",
            f"{SMOL},tensor_parallel_size=2",
        ),
        ("gpt-4o-mini,concurrency=4", "gpt-4o-mini", "openrouter:openai/gpt-4o-mini"),
        ("openrouter:qwen/qwen3-8b:free", "openrouter:qwen/qwen3-8b:free", "openrouter:qwen/qwen3-8b:free"),
        ("prod=hf:./new=checkpoint", "prod", "hf:./new=checkpoint"),
        ("hf:./lr=0.1", "hf:./lr=0.1", "hf:./lr=0.1"),
        ("logreg=naive_argmax", "logreg", "naive_argmax"),
        ("logreg,C=10", "logreg,C=10", "logreg,C=10"),
        ("svc=sklearn:sklearn.svm.SVC,kernel=linear,C=10", "svc", "sklearn:sklearn.svm.SVC,C=10,kernel=linear"),
    ],
)
def test_a_spec_has_a_name_and_a_resolved_form(text, name, resolved):
    spec = resolve_model(text)
    assert (spec.name, spec.resolved) == (name, resolved)
    assert ModelSpec.restore(name, resolved).resolved == resolved


def test_commas_inside_brackets_and_quotes_do_not_split():
    written = parse_spec("m,sizes=(8, 4),text='a, b',map={'k': [1, 2]},flag=false,word=it's")
    assert written.options == {"sizes": (8, 4), "text": "a, b", "map": {"k": [1, 2]}, "flag": False, "word": "it's"}


@given(st.recursive(st.none() | st.booleans() | st.integers() | st.text(), lambda inner: st.lists(inner, max_size=3)))
def test_a_written_option_reads_back(value):
    assert parse_spec(format_spec("m", {"key": value, "next": 1})).options == {"key": value, "next": 1}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("qwen3-1.7", "Did you mean qwen3-1.7b"),
        ("smollm2", "smollm2-135m"),
        ("smollm2-135m,dtpye=float32", "Did you mean dtype"),
        ("smollm2-135m,dtype=int4", "dtype: Input should be"),
        ("hff:Qwen/Qwen3-8B", "Did you mean hf:"),
        ("logreg,naive_argmax", "repeat --model"),
        ("logreg,depth=3", "Invalid parameter 'depth'"),
        ("sklearn:sklearn.svm.SVM", "cannot import sklearn.svm.SVM"),
        ("sklearn:os.system", "not an estimator"),
        ("sklearn:sklearn.svm.SVC,D=1", "unexpected keyword argument 'D'"),
        ("logreg,C=(1", "brackets"),
        ("qwen3-8b,thinking=True", "thinking needs regime=gen"),
        ("qwen3-8b,swap_space=4", "unknown key 'swap_space'"),
        ("qwen3-8b,engine=transformers,tensor_parallel_size=2", "an argument of vLLM"),
        ("qwen3-8b,engine=vllm,logprobs_mode=processed_logits", "sets vLLM's logprobs_mode itself"),
        (
            "openai:gpt,api_key=sk-secret",
            "^the model openai:gpt: a spec is written to results, so it takes no api_key; [^=]*$",
        ),
        ("openai:gpt,api_key_env=sk-secret", "the name of a variable"),
        ("openai:gpt,base_url=http://me:secret@host/v1", "takes no password"),
        ("openai:gpt,base_url=localhost:8000", "must look like"),
        ("openai:gpt,price_in=1", "price_in and price_out"),
        ("prod=", "NAME=]TARGET"),
    ],
)
def test_a_wrong_spec_is_a_usage_error(text, message):
    with pytest.raises(UsageError, match=message):
        resolve_model(text)


def test_two_models_cannot_share_a_name():
    assert len(resolve_models(["logreg", "LogReg"])) == 1
    with pytest.raises(UsageError, match="two models have the name logreg"):
        resolve_models(["logreg", "logreg=naive_argmax"])


def test_an_alias_passes_its_options_on():
    register_model("prod", "smollm2-135m,dtype=bfloat16,max_model_len=512")
    assert resolve_model("prod").name == "prod"
    assert resolve_model("prod,dtype=float16").resolved == f"{SMOL},dtype=float16"
    assert resolve_model("prod,dtype=float16").language.max_model_len == 512


def test_an_alias_that_leads_to_itself_is_refused():
    register_model("loop", "loop")
    with pytest.raises(UsageError, match=r"loop.*itself"):
        resolve_model("loop")
