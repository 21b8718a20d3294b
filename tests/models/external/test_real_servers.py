"""Real `mlflow models serve` and MLServer, on loopback. `make test-all` installs them."""

import json
import os
import subprocess

import numpy as np
import pandas as pd
import pytest

import tabgate
from support import ROOT
from support.servers import free_port, running
from support.team import churn
from tabgate.cli import main
from tabgate.errors import ModelError, ModelUnavailable

pytestmark = pytest.mark.slow


def prepared(server):
    """Write the tables and train the models. Return the server's program, its environment, and the owner's numbers."""
    programs = ROOT / f".venv-{server}/bin"
    if not (programs / server).exists():
        pytest.skip(f"needs `make .venv-{server}/installed`")
    for name, rows, seed in (("train", 400, 1), ("test", 700, 2)):
        frame = churn(rows, seed).assign(spend=lambda rows: 50 + 9 * rows.usage + 3 * np.sin(rows.index))
        frame.loc[::17, "calls"] = np.nan
        frame.assign(customer=frame.index + 1000 * seed).to_csv(f"{name}.csv", index=False)
    environment = {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}", "MLFLOW_DISABLE_TELEMETRY": "true"}
    train = [programs / "python", "-P", ROOT / "tests/support/served_models.py", server]
    subprocess.run(train, env=os.environ | environment, check=True)
    return programs / server, environment, pd.read_csv("own.csv")


def answer_of(spec, target="churned", drop=("spend",)):
    tabgate.register_dataset("churn", test_file="test.csv", id="customer", target=target, drop=drop)
    return tabgate.evaluate("churn", spec)


def probabilities_of(spec, **table):
    return answer_of(spec, **table).predictions.probabilities[:, 1]


def test_mlflow_gives_the_owners_own_probabilities(folder, capsys):
    program, environment, own = prepared("mlflow")
    port = free_port()
    serve = [program, "models", "serve", "-m", "./mlflow_model", "--env-manager", "local", "--port", str(port)]
    spec = f"endpoint:http://127.0.0.1:{port}/invocations"
    with running(serve, f"http://127.0.0.1:{port}/ping", folder / "log", environment):
        assert probabilities_of(f"{spec},batch_size=100") == pytest.approx(own.frame)
        with pytest.raises(ModelError, match=r"refuses the request: 400 .*usage"):
            answer_of(spec, drop=["spend", "usage"])

        pd.read_csv("test.csv")[["customer"]].assign(score=own.frame).to_csv("nightly.csv", index=False)
        options = ["--labels=test.csv", "--id=customer", "--target=churned", "--declare=drop=spend"]
        assert main(["compare", "nightly.csv", spec, *options]) == 0
        assert "No decision flipped" in capsys.readouterr().out


def test_mlserver_gives_the_owners_own_predictions_by_column_and_as_one_tensor(folder):
    program, environment, own = prepared("mlserver")
    ports = {name: free_port() for name in ("http_port", "grpc_port", "metrics_port")}
    (folder / "mlserver/settings.json").write_text(json.dumps({"host": "127.0.0.1", "parallel_workers": 0, **ports}))
    server = f"http://127.0.0.1:{ports['http_port']}/v2"
    with running([program, "start", "mlserver"], f"{server}/models/spend/ready", folder / "log", environment):
        by_name = f"endpoint:{server}/models/frame/infer"
        assert probabilities_of(f"{by_name},column=predict_proba") == pytest.approx(own.frame)
        labels = answer_of(by_name)
        assert labels.predictions.values.tolist() == (own.frame > 0.5).tolist()
        assert "roc_auc" not in labels.metrics
        assert any("column=predict_proba" in caveat.text for caveat in labels.caveats)

        # The last batch has one row.
        one_tensor = f"endpoint:{server}/models/tensor/infer,column=predict_proba,batch_size=699"
        assert probabilities_of(one_tensor, drop=["spend", "region"]) == pytest.approx(own.tensor)
        spend = answer_of(f"endpoint:{server}/models/spend/infer", target="spend", drop=["churned", "region"])
        assert spend.predictions.values == pytest.approx(own.spend)
        with pytest.raises(ModelUnavailable, match="404"):
            answer_of(f"endpoint:{server}/models/absent/infer")
