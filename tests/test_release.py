"""This repository's own gate: its workflow, its committed goldens and real weights."""

import os
import shlex
import shutil
import subprocess
import sys

import pytest
import yaml

from support import ROOT


def gate(tmp_path, *arguments):
    command = [sys.executable, "-m", "pytest", *arguments, f"--bench-dir={tmp_path}", "-p", "no:cacheprovider"]
    environment = os.environ | {"GITHUB_STEP_SUMMARY": str(tmp_path / "page.md")}
    outcome = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, check=False)
    return outcome.returncode, outcome.stdout


@pytest.mark.slow
@pytest.mark.needs_studies
def test_the_workflows_command_passes_the_committed_goldens(tmp_path):
    steps = yaml.safe_load((ROOT / ".github/workflows/gate.yml").read_text())["jobs"]["gate"]["steps"]
    program, *arguments = shlex.split(next(step["run"] for step in steps if step.get("name") == "Gate"))
    assert program.endswith("pytest")
    place = arguments.index("smollm2-135m")
    del arguments[place - 1 : place + 1]
    status, output = gate(tmp_path, *arguments, "-k", "few_shot and iris", f"--junitxml={tmp_path}/j.xml")
    assert status == 0, output
    assert "tabgate: passed" in (tmp_path / "page.md").read_text()


@pytest.mark.slow
@pytest.mark.needs_studies
def test_a_constant_model_fails_under_the_name_of_a_good_one(tmp_path):
    status, output = gate(tmp_path, "cases/test_few_shot.py", "-k", "iris", "--model", "logreg=naive_argmax")
    assert status == 1
    assert "target changed: logreg -> naive_argmax" in output


@pytest.mark.slow
@pytest.mark.needs_studies
def test_a_checkpoint_with_damaged_weights_fails_and_its_intact_copy_passes(tmp_path):
    import torch
    from huggingface_hub import snapshot_download
    from safetensors.torch import load_file, save_file

    original = snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["*.json", "model.safetensors"])
    copy = shutil.copytree(original, tmp_path / "checkpoint")
    case = ["cases/test_few_shot.py", "-k", "iris and csv-shots0"]
    of_the_copy = ["--bench-strict", f"--model=smollm2-135m=hf:{copy}"]
    status, output = gate(tmp_path, *case, *of_the_copy)
    assert status == 0, output
    # With this prompt the model has a ROC-AUC of about 0.8, which is enough for 50 rows to show a loss.
    case += ["--bench-template=default_v1", f"--bench-golden={tmp_path / 'golden'}"]
    assert gate(tmp_path, *case, "--model=smollm2-135m", "--bench-update")[0] == 0

    weights, random = load_file(copy / "model.safetensors"), torch.Generator().manual_seed(0)
    for name, tensor in weights.items():
        if "self_attn" in name:
            weights[name] = tensor + (0.2 * tensor.std() * torch.randn(tensor.shape, generator=random)).to(tensor.dtype)
    (copy / "model.safetensors").unlink()
    save_file(weights, copy / "model.safetensors", {"format": "pt"})
    status, output = gate(tmp_path, *case, *of_the_copy)
    assert status == 1
    assert "\nworse: roc_auc went from 0." in output
    assert "weights changed" in output
