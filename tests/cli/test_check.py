import itertools
import math

import pytest

import tabgate
from support import mentions
from support.api import completion, error, step
from tabgate import register_template
from tabgate.cli import main
from tabgate.engines.local import prefix_tree_attention

THIRDS = {label: math.log(0.3) for label in "012"}


@pytest.fixture
def check(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def check(*words):
        status = main(["check", *words])
        return status, "".join(capsys.readouterr())

    return check


def test_local_weights_are_checked_against_a_plain_forward_pass(check, tiny_llama):
    status, text = check(f"hf:{tiny_llama},engine=transformers,device=cpu")
    assert status == 0
    assert mentions(text, "engine is transformers", "device is cpu", "dtype is float32")
    assert mentions(text, "warning", "the labels get only")
    assert "ok      A repeated request gives the same answer" in text
    assert "ok      The fast path agrees" in text


def test_a_fast_path_that_is_wrong_on_this_hardware_fails(check, tiny_llama, monkeypatch):
    attend = prefix_tree_attention._attend
    spec = f"hf:{tiny_llama},engine=transformers"
    assert check(spec)[0] == 0
    monkeypatch.setattr(prefix_tree_attention, "_attend", lambda *given: 1.1 * attend(*given))
    status, text = check(spec)
    assert status == 1
    assert "failed  The fast path disagrees" in text
    assert check(f"{spec},prefix_tree=False")[0] == 0


def test_a_fast_path_that_is_wrong_only_for_many_short_prompts_fails(check, tiny_llama, monkeypatch):
    from tabgate.engines.local.forward_pass import ModelRunner

    read = ModelRunner.read

    def skewed(network, probes):
        skew = 0.01 if network.tree and len(probes) > 20 else 0
        for number, (first, *others), top in read(network, probes):
            yield number, [first - skew, *others], top

    monkeypatch.setattr(ModelRunner, "read", skewed)
    status, text = check(f"hf:{tiny_llama},engine=transformers")
    assert status == 1
    assert "log-odds differ by at most 0.01" in text


def test_a_users_template_that_needs_examples_is_checked_too(check, tiny_llama):
    register_template("like", "Like {{ examples[0].row }}: {{ examples[0].answer }}\n{{ row }}\nKind:", chat=False)
    status, text = check(f"hf:{tiny_llama},engine=transformers", "--template", "like")
    assert status == 0
    assert "ok      The fast path agrees" in text


def test_a_service_is_asked_anew_and_its_parameters_and_cost_are_told(check, api):
    refusal = error(400, "Unsupported parameter: 'temperature'")
    api.answer = lambda request: (
        refusal if "temperature" in request else completion("1", [step("1", THIRDS)], cost=0.01)
    )
    for _ in range(2):
        status, text = check(api.spec())
        assert status == 0
        assert "takes max_tokens=1, logprobs=True, top_logprobs=20, a system message, the start of the answer." in text
        assert "temperature left out" in text
        assert "get 90% of the probability" in text
        assert "12 new requests, $0.1200" in text


def test_a_service_whose_answers_change_gets_a_warning(check, api):
    count = itertools.count()
    api.answer = lambda request: completion("1", [step("1", THIRDS | {"0": -2 - next(count) // 6})])
    assert "warning A repeated request gives another result" in check(api.spec())[1]


def test_replies_with_no_label_fail(check, api):
    api.answer = completion("I would rather not say.")
    status, text = check(api.spec("logprobs=False"))
    assert status == 1
    assert "6 of 6 replies give no label" in text
    status, text = check(api.spec())
    assert status == 1
    assert "It gives no log-probabilities" in text
    api.answer = completion('{"0": 0.5, "1": 0.3, "2": 0.2}')
    status, text = check(api.spec())
    assert (status, "What the check cost: 13 new requests" in text) == (0, True)


def test_a_users_own_provider_and_template_are_checked(check):
    class Sure(tabgate.Engine):
        identity = property(lambda self: {"engine": "mine"})

        def score(self, prompts, labels):
            assert [label.strip() for label in labels] == ["a", "b", "c"]
            yield from enumerate([tabgate.Reply(logprobs=(-0.1, -4.0, -4.0))] * len(prompts))

    class Mine(tabgate.LanguageProvider):
        def engine(self, model, backends):
            return Sure()

    tabgate.register_provider("mine", Mine())
    tabgate.register_template("own", "{{ table }} {{ row }}", labels=["a", "b", "c"])
    status, text = check("mine:one", "--template", "own")
    assert status == 0
    assert "the engine is mine, the device is not stated" in text


def test_an_estimator_has_no_setup_to_check(check):
    status, text = check("logreg")
    assert status == 4
    assert "logreg is not a language model" in text
