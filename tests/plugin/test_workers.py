"""pytest-xdist, on this machine and on a socket."""

import os
import re
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest

from support.api import scored
from support.checkpoints import save_checkpoint

IRIS = 'dataset="iris", serializer=["csv", "table"], shots=[0, 3], rows=9'
# Logs each load and each release of weights. The tiny models run on the CPU, whichever GPU their worker was given.
LOGGING = """
import os
from tabgate.engines.local import transformers_engine as module

def log(*words):
    with open("loads.log", "a") as file:
        print(os.environ["PYTEST_XDIST_WORKER"], *words, file=file)

class Logged(module.TransformersEngine):
    def __init__(self, model, dtype, device, prefix_tree):
        super().__init__(model, dtype, "cpu", prefix_tree)
        self.label = model.source[2:], device

    @property
    def network(self):
        if self._network is None:
            log("open", *self.label)
        return super().network

    def close(self):
        if self._network is not None:
            log("close", *self.label)
        super().close()

import tabgate.models.language.providers
tabgate.models.language.providers.TransformersEngine = Logged
"""
MODELS = ["--model", "hf:./a", "--model", "hf:./b"]


@pytest.fixture
def two_models(project):
    for seed, name in enumerate("ab"):
        save_checkpoint(project.path / name, "llama", seed=seed)
    project.study(axes=IRIS)


def loads(project):
    return [line.split() for line in (project.path / "loads.log").read_text().splitlines()]


@pytest.mark.usefixtures("two_models")
@pytest.mark.slow
def test_four_workers_load_each_model_once_and_give_the_serial_results(project, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    options = [*MODELS, "--model", "logreg", "--model", "naive_argmax", "--bench-fresh", "--bench-report"]
    project.run(*options, "--bench-dir=serial")
    project.conftest(LOGGING)
    project.write("cases/test_own.py", "def test_own(engines, worker_id):\n    assert worker_id == 'gw0'")
    project.run(*options, "-n", "4", subprocess=True).assert_outcomes(passed=11)
    assert [line[:3] for line in loads(project)] == [
        ["gw0", event, name] for name in "ab" for event in ("open", "close")
    ]
    serial, spread = (
        pd.read_parquet(project.path / folder / "predictions.parquet") for folder in ("serial", "reports")
    )
    pd.testing.assert_frame_equal(serial.drop(columns="class_scores"), spread.drop(columns="class_scores"), atol=1e-4)


@pytest.mark.slow
@pytest.mark.usefixtures("two_models")
@pytest.mark.parametrize(
    ("extra", "expected"),
    [
        ("", {"gw0": {"a": "cuda:0", "b": "cuda:0"}, "gw1": {"a": "cuda:1", "b": "cuda:1"}}),
        (",device=cuda:1", {"gw0": {"a": "auto", "b": "cuda:1"}}),
    ],
)
def test_each_gpu_gets_a_replica_unless_a_model_names_its_own(project, monkeypatch, extra, expected):
    listing = project.write("bin/nvidia-smi", "#!/bin/sh\necho 'GPU 0: A'; echo 'GPU 1: A'")
    listing.chmod(0o755)
    monkeypatch.setenv("PATH", str(listing.parent), prepend=os.pathsep)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    project.conftest(LOGGING)
    project.run(*MODELS[:3], MODELS[3] + extra, "-n", "3", subprocess=True).assert_outcomes(passed=8)
    assert {worker for worker, *_ in loads(project)} == set(expected)
    for worker in expected:
        events = [line[1:] for line in loads(project) if line[0] == worker]
        assert [event for event, *_ in events] == ["open", "close"] * (len(events) // 2)
        assert len({name for _, name, _ in events}) == len(events) // 2
        assert {(name, device) for _, name, device in events} <= expected[worker].items()


@pytest.mark.slow
def test_estimators_get_their_share_of_the_cores(project, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.delenv("LOKY_MAX_CPU_COUNT", raising=False)
    project.conftest(
        """
        import os, joblib, tabgate, threadpoolctl
        from sklearn.dummy import DummyClassifier

        class Counting(DummyClassifier):
            def fit(self, *data):
                threads = [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]
                assert max(*threads, joblib.effective_n_jobs(-1)) <= max(os.cpu_count() // 2, 1)
                return super().fit(*data)

        tabgate.register_model("counting", Counting())
        """
    )
    project.run("--model", "counting", "-n", "2", subprocess=True).assert_outcomes(passed=4)


@pytest.mark.slow
@pytest.mark.usefixtures("two_models")
def test_a_crash_loses_only_the_case_in_flight_and_the_device_passes_on(project, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    project.study(
        axes=IRIS, body="import os; result.case.id.startswith('iris-csv-shots3-seed864-hf:._a') and os._exit(1)"
    )
    project.conftest(LOGGING)
    outcome = project.run(*MODELS, "--model", "logreg", "-n", "2", "--bench-report", subprocess=True)
    outcome.assert_outcomes(passed=8, failed=1)
    assert len(project.results()) == 8
    assert [line[0] for line in loads(project) if line[1] == "open"] == ["gw0", "gw2", "gw2"]


@pytest.mark.slow
def test_a_mode_that_would_load_a_model_everywhere_is_refused(project):
    outcome = project.run("--model", "qwen3-8b", "-n", "1", "--dist", "worksteal", subprocess=True)
    assert outcome.ret == pytest.ExitCode.USAGE_ERROR
    assert "use plain -n" in outcome.text


@contextmanager
def socket_worker(folder):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    environment = os.environ | {"TABGATE_CACHE_DIR": str(folder / "cache"), "PYTHONUNBUFFERED": "1"}
    command = [sys.executable, "-m", "execnet.script.socketserver", address]
    with subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert any("accept" in line.lower() for line in server.stdout)
            yield f"socket={address}//chdir={folder}"
        finally:
            server.kill()


@pytest.mark.slow
def test_a_remote_worker_needs_no_shared_disk_and_gets_a_fixed_share_of_the_budget(project, api, tmp_path_factory):
    project.study(axes='dataset="breast_cancer", shots=[2, 4], seed=[1, 2], rows=20, serializer="table"')
    far = shutil.copytree(project.path, tmp_path_factory.mktemp("far") / "checkout")
    project.run("--model", "logreg", "--bench-update", "--bench-report", "--bench-dir=serial")

    with socket_worker(far) as worker:
        options = ["--model", "logreg", "--bench-strict", "--bench-report", "--dist=load", "--tx", worker]
        assert "4 cases: 4 passed" in project.run(*options, subprocess=True).text
    np.testing.assert_array_equal(project.results().roc_auc, project.results("serial").roc_auc)
    assert (far / "cache/calls.sqlite").exists()
    assert not any((far / name).exists() for name in ("golden", "reports"))

    api.answer = lambda request: scored(request, cost=0.001)
    with socket_worker(far) as worker:
        options = ["--model", api.spec("price_in=1,price_out=1"), "--bench-budget=0.03", "--dist=load"]
        outcome = project.run(*options, "--tx", worker, "--tx", "popen", subprocess=True)
    assert re.search(r"exceed the budget of \$0\.015", outcome.text)
    assert 24 <= len(api.requests) <= 30
