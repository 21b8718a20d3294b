"""What is sent, and to whom."""

import pytest

from support import make_case, prompts_of
from support.api import error, odds_of, scored
from tabgate import Generation, Prompt
from tabgate.engines.api import endpoints
from tabgate.errors import ModelUnavailable

KEYS = {"OPENAI_API_KEY": "sk-openai-secret", "OPENROUTER_API_KEY": "sk-router-secret"}
PROMPTS = [Prompt("Be brief.", f"row {number}") for number in range(12)]


@pytest.fixture
def at_home(api, monkeypatch):
    """Both services live on the scripted server."""
    monkeypatch.setattr(endpoints, "DEFAULT_URLS", {name: f"{api.url}/{name}" for name in endpoints.DEFAULT_URLS})


@pytest.fixture
def keys(monkeypatch):
    for name, key in KEYS.items():
        monkeypatch.setenv(name, key)


@pytest.fixture
def send(evaluator, api):
    def send(spec, generation=None):
        evaluator.backends.api_clients[spec].answer(PROMPTS[:1], ["0", "1"], generation)
        return api.requests[-1], api.headers[-1]

    return send


def test_each_row_gets_the_score_of_its_own_prompt(evaluator, api):
    api.answer = lambda request: scored(request, cost=0.001, provider="Acme", system_fingerprint="fp1")
    case = make_case(api.spec(), rows=40)
    result = evaluator.evaluate(case)
    expected = [odds_of({"messages": prompt.messages}) for prompt in prompts_of(evaluator, case)]
    assert result.predictions.scores == pytest.approx(expected)
    assert result.label_mass == pytest.approx(1)
    assert result.predictions.usage == {"prompt_tokens": 4000, "completion_tokens": 40, "cost": pytest.approx(0.04)}
    assert (result.provenance["provider"], result.provenance["fingerprint"]) == ("Acme", "fp1")


def test_requests_run_side_by_side_up_to_the_limit(evaluator, api):
    api.latency = 0.1
    evaluator.backends.api_clients[api.spec("concurrency=4")].score(PROMPTS, ["0", "1"])
    assert api.most_in_flight == 4


@pytest.mark.usefixtures("at_home", "keys")
def test_each_service_gets_its_own_key(send):
    assert send("gpt-4o-mini")[1]["authorization"] == "Bearer sk-router-secret"
    assert send("openai:gpt-4o-mini")[1]["authorization"] == "Bearer sk-openai-secret"


@pytest.mark.usefixtures("keys")
@pytest.mark.parametrize("service", ["openai", "openrouter"])
def test_another_server_gets_no_secret_unless_the_spec_names_it(send, api, monkeypatch, service):
    for name in ("OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "OPENAI_ADMIN_KEY"):
        monkeypatch.setenv(name, "account-secret")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Token: proxy-secret\nAuthorization: Bearer other-secret")
    assert "secret" not in str(send(api.spec(service=service)))
    _, headers = send(api.spec("api_key_env=OPENAI_API_KEY", service), Generation())
    assert headers["authorization"] == "Bearer sk-openai-secret"


@pytest.mark.usefixtures("at_home")
def test_llmtabbenchs_key_is_read_from_a_dotenv_file(send, tmp_path):
    (tmp_path / ".env").write_bytes(b'\xef\xbb\xbf# keys\r\nexport OPENROUTER_KEY = "sk-from-file"\r\n')
    assert send("gpt-4o-mini")[1]["authorization"] == "Bearer sk-from-file"


@pytest.mark.usefixtures("at_home")
def test_a_missing_key_is_named_and_nothing_is_sent(send, api, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-openai-secret")
    with pytest.raises(ModelUnavailable, match="set OPENROUTER_API_KEY"):
        send("gpt-4o-mini")
    monkeypatch.setenv("OPENAI_BASE_URL", api.url)
    with pytest.raises(ModelUnavailable, match="OPENAI_BASE_URL is set"):
        send("openai:gpt-4o-mini")
    assert api.requests == []


def test_a_key_reaches_no_cache_result_or_output_even_when_the_server_echoes_it(
    project, api, monkeypatch, tmp_path_factory
):
    key = "sk-very-secret-key"
    project.write(".env", f"MY_KEY={key}")
    project.study(axes='dataset="breast_cancer", shots=[0, 2], rows=6')
    api.script = [lambda request: scored(request, provider=key)] * 6
    api.answer = error(401, f"Incorrect API key: {key}")
    options = ["--bench-report", "--bench-update", "--showlocals", "--log-level=DEBUG", "--junitxml=junit.xml"]
    outcome = project.run("--model", api.spec("api_key_env=MY_KEY"), *options)
    outcome.assert_outcomes(passed=1, errors=1)
    assert "Incorrect API key: [key]" in outcome.text
    assert key not in outcome.text
    files = (path for path in tmp_path_factory.getbasetemp().rglob("*") if path.is_file())
    assert [path.name for path in files if key.encode() in path.read_bytes()] == [".env"]


def test_openrouter_may_neither_drop_a_parameter_nor_shorten_the_prompt(send, api):
    body, _ = send(api.spec("provider=Azure", "openrouter"))
    assert body["provider"] == {"only": ["Azure"], "allow_fallbacks": False, "require_parameters": True}
    assert (body["transforms"], body["plugins"]) == ([], [{"id": "context-compression", "enabled": False}])
    assert (body["logprobs"], body["top_logprobs"], body["max_tokens"]) == (True, 20, 1)
    assert body["messages"] == PROMPTS[0].messages
    assert "reasoning" not in body


@pytest.mark.usefixtures("at_home", "keys")
def test_thinking_is_switched_in_each_services_own_words(send, api):
    thinking = Generation(thinking=True)
    assert send("qwen3-235b-a22b")[0]["reasoning"] == {"enabled": False}
    assert send("qwen3-235b-a22b,regime=gen,thinking=True", thinking)[0]["reasoning"] == {"enabled": True}
    assert send("openai:o,regime=gen,thinking=True", thinking)[0]["reasoning_effort"] == "medium"
    assert send(api.spec("thinking=False"))[0]["chat_template_kwargs"] == {"enable_thinking": False}


@pytest.mark.parametrize(
    ("change", "asks_again"),
    [
        ("temperature=0.5", True),
        ("max_tokens=9", True),
        ("thinking=True", True),
        ("thinking=False", True),
        ("json_schema=True", True),
        ("logprobs=False", True),
        ("top_logprobs=5", True),
        ("provider=Azure", True),
        ("extra_body={'top_p': 0.9}", True),
        ("concurrency=2,retries=1,timeout=9,price_in=1,price_out=1,max_model_len=99999", False),
    ],
)
def test_whatever_reaches_the_model_is_part_of_the_cache_key(evaluator, api, change, asks_again):
    for options in ("regime=gen", f"regime=gen,{change}"):
        evaluator.evaluate(make_case(api.spec(options, "openrouter"), rows=2))
    assert len(api.requests) == (4 if asks_again else 2)


def test_seeds_share_replies_unless_they_are_sampled(evaluator, api):
    engine = evaluator.backends.api_clients[api.spec()]
    for temperature, total in ((0, 1), (0.7, 3)):
        for seed in (1, 2):
            engine.generate(PROMPTS[:1], Generation(temperature=temperature, seed=seed))
        assert len(api.requests) == total


def test_a_key_that_is_echoed_with_escapes_is_hidden_too(send, api, monkeypatch):
    monkeypatch.setenv("MY_KEY", "abcd/efgh+1234")
    api.answer = (401, rb'{"error": {"message": "bad key abcd\/efgh\u002b1234"}}', ())
    with pytest.raises(ModelUnavailable, match=r"bad key \[key\]$"):
        send(api.spec("api_key_env=MY_KEY"))


def test_a_traceback_for_a_missing_key_shows_no_other_key(project, api):
    project.write(".env", "OPENAI_API_KEY=sk-another-service")
    call = f"api_clients[{api.spec('api_key_env=MY_KEY')!r}].generate([Prompt('', 'a')])"
    project.write("test_own.py", f"from tabgate import Prompt\ndef test_own(api_clients):\n    {call}")
    outcome = project.run("test_own.py", "--showlocals", "-vv")
    assert "set MY_KEY" in outcome.text
    assert "sk-another-service" not in outcome.text
