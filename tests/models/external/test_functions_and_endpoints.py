"""A Python function, and an endpoint with planted behaviour. test_real_servers.py has the real ones."""

import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import tabgate
from support import fraud
from support.api import error
from tabgate.errors import ModelError, ModelUnavailable, UsageError
from tabgate.models.specs import resolve_model


@pytest.fixture
def rows(folder):
    yield fraud.declare(fraud.transactions(60).assign(worth=2.0), weight="worth")
    for name in [name for name in sys.modules if name.startswith("scoring")]:
        del sys.modules[name]


def function(body, options=""):
    head = "import numpy as np, pandas as pd\nfrom scipy.special import expit\n"
    Path("scoring.py").write_text(f"{head}def score(X):\n    p = expit(X.risk)\n    {body}\n")
    return fraud.evaluate(f"python:scoring:score,{options}")


def chances_of(result):
    return result.predictions.probabilities[:, 1]


@pytest.mark.parametrize(
    "returned",
    [
        "p.sort_values()",
        "p.tolist()",
        "p.to_numpy()[:, None]",
        "np.column_stack([1 - p, p])",
        "np.column_stack([1 - p, p]).ravel()",
        "pd.DataFrame({1: p, 0: 1 - p})",
        "X.assign(score=p)",
        "{'probabilities': np.column_stack([1 - p, p]), 'label': p > 0.5}",
        "[{'score': each} for each in p]",
    ],
)
def test_a_function_may_return_its_scores_in_any_usual_shape(rows, returned):
    assert chances_of(function(f"return {returned}")) == pytest.approx(expit(rows.risk))


def test_a_function_gets_the_features_as_pandas_reads_them_and_no_id_weight_or_label(rows):
    function("X.to_pickle('seen.pickle'); return p")
    pd.testing.assert_frame_equal(
        pd.read_pickle("seen.pickle"), pd.read_csv("labels.csv")[["risk", "amount", "region"]]
    )


def test_an_array_needs_the_names_of_its_classes_where_they_are_words(rows):
    fraud.declare(rows.assign(fraud=rows.fraud.map({0: "legit", 1: "fraud"})), positive="fraud")
    with pytest.raises(ModelError, match=r"no names.*classes=\["):
        function("return np.column_stack([p, 1 - p])")
    named = function("return np.column_stack([p, 1 - p])", "classes=[fraud,legit]")
    assert chances_of(named) == pytest.approx(expit(rows.risk))


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("return p[:-1]", "59 predictions for 60 rows"),
        ("return p.to_numpy()[:7]", r"shape \(7,\), for 60 rows"),
        ("return np.array([1 - p, p])", r"shape \(2, 60\)"),
        ("pass", "gives NoneType"),
        ("return X.risk", r"outside 0 to 1 in the table's data rows 1 \(id '1000'\)"),
        ("return X.absent", "raised AttributeError.*absent"),
    ],
)
def test_a_functions_fault_is_one_line_with_its_cause(rows, body, cause):
    with pytest.raises(ModelError, match=cause):
        function(body)


def test_a_missing_score_is_no_answer(rows):
    assert function("return p.mask(p.index < 6)").invalid_rate == 0.1


def test_a_change_in_a_functions_code_or_weights_shows_in_the_same_process(rows):
    Path("scoring_weights.py").write_text("from pathlib import Path\nSLOPE = float(Path('slope.txt').read_text())\n")
    body = "from scoring_weights import SLOPE; return expit(SLOPE * X.risk + {})"
    seen = []
    for slope, offset in ((1, 0), (2, 0), (2, 1)):
        Path("slope.txt").write_text(str(slope))
        result = function(body.format(offset))
        assert chances_of(result) == pytest.approx(expit(slope * rows.risk + offset))
        seen.append(result.provenance["code"])
    assert seen[1] != seen[2]


def test_a_function_that_cannot_be_found_says_so(rows):
    with pytest.raises(ModelUnavailable, match="No module named 'absent'"):
        fraud.evaluate("python:absent.module:score")
    with pytest.raises(UsageError, match=r"python:package\.module:function"):
        fraud.evaluate("python:scoring.py")


def risks(request):
    split = request["dataframe_split"]
    return np.array([row[split["columns"].index("risk")] for row in split["data"]])


def as_mlflow(request):
    return {"predictions": expit(risks(request)).tolist()}


@pytest.fixture
def mlflow(rows, api):
    api.answer = as_mlflow
    return f"endpoint:{api.url}/invocations,batch_size=5"


def test_an_endpoint_is_retried_and_keeps_to_its_concurrency_and_the_order_of_the_rows(rows, api, mlflow):
    api.script = [error(503), "hang up", error(429, headers={"Retry-After": "0.05"})]
    api.latency = 0.02
    assert chances_of(fraud.evaluate(f"{mlflow},concurrency=3")) == pytest.approx(expit(rows.risk))
    assert (len(api.requests), api.most_in_flight) == (12 + 3, 3)
    assert api.times[3] - api.times[2] >= 0.05


@pytest.mark.parametrize(
    ("answer", "cause", "requests"),
    [
        ((400, {"error_code": "BAD_REQUEST", "message": "no such column"}, ()), "400 no such column", 1),
        ((401, {"detail": "who are you"}, ()), "who are you.*api_key_env", 1),
        ((500, {"error": "it broke"}, ()), "after 2 retries: 500 it broke", 3),
        ((200, b"<html>sign in</html>", ()), "has to give a prediction for each row", 1),
        ({"scores": [0.5] * 5}, "malformed", 1),
        ({"predictions": [0.5] * 4}, r"shape \(4,\), for 5 rows", 1),
    ],
)
def test_a_broken_endpoint_costs_few_requests_and_gives_the_cause(api, mlflow, answer, cause, requests):
    api.answer = answer
    with pytest.raises(ModelError, match=cause):
        fraud.evaluate(f"{mlflow},retries=2")
    assert len(api.requests) == requests


def test_an_endpoint_is_asked_again_unless_the_run_resumes(api, mlflow):
    for _ in range(2):
        tabgate.run("fraud", mlflow)
    assert len(api.requests) == 24
    (record,) = tabgate.run("fraud", mlflow, resume=True).records
    assert len(api.requests) == 24
    assert "gate cached" in [caveat.kind for caveat in record.caveats]


def test_only_the_token_that_the_spec_names_is_sent_and_no_message_shows_it(api, mlflow, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "not-for-this-server")
    monkeypatch.setenv("MODEL_TOKEN", "a-secret-token")
    fraud.evaluate(mlflow)
    assert "not-for-this-server" not in str(api.headers)
    api.answer = error(403, f"{os.environ['MODEL_TOKEN']} has expired")
    with pytest.raises(ModelUnavailable, match=r"\[key\] has expired"):
        fraud.evaluate(f"{mlflow},api_key_env=MODEL_TOKEN")
    assert api.headers[-1]["authorization"] == "Bearer a-secret-token"


def test_an_address_holds_no_secret_and_transport_options_are_no_part_of_the_name():
    for address in ("http://me:pw@host/invocations", "http://host/invocations?key=1", "http://host/predict"):
        with pytest.raises(UsageError, match=r"password or query|/invocations or"):
            resolve_model(f"endpoint:{address}")
    model = resolve_model("endpoint:http://host/invocations,batch_size=8,retries=1")
    assert model.name == model.resolved == "endpoint:http://host/invocations"


TENSORS = {
    "flat": lambda p: {"shape": [len(p), 2], "data": np.column_stack([1 - p, p]).ravel().tolist()},
    "nested": lambda p: {"shape": [len(p), 2], "data": np.column_stack([1 - p, p]).tolist()},
    "one column": lambda p: {"shape": [len(p), 1], "data": p.tolist()},
    "a vector": lambda p: {"shape": [len(p)], "data": p.tolist()},
}


@pytest.mark.parametrize("form", TENSORS)
def test_inputs_follow_the_models_metadata_and_a_tensor_may_come_in_any_form(rows, api, form):
    inputs = [
        {"name": "REGION", "datatype": "BYTES", "shape": [-1]},
        {"name": "risk", "datatype": "FP32", "shape": [-1, 1]},
    ]
    api.pages["/v2/models/fraud"] = {"inputs": inputs}

    def answer(request):
        chances = expit(np.array(request["inputs"][1]["data"]))
        labels = {"name": "label", "shape": [len(chances)], "data": (chances > 0.5).astype(int).tolist()}
        return {"outputs": [labels, {"name": "output-1", **TENSORS[form](chances)}]}

    api.answer = answer
    assert chances_of(fraud.evaluate(f"endpoint:{api.url}/v2/models/fraud/infer")) == pytest.approx(expit(rows.risk))
    sent = [(each["name"], each["datatype"], each["shape"]) for each in api.requests[0]["inputs"]]
    assert sent == [("REGION", "BYTES", [60]), ("risk", "FP32", [60, 1])]
