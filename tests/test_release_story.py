"""Fine-tuning on real weights: the steps of docs/release.md, the defaults, and the two published protocols."""

import re
import shlex

import pytest

import tabgate
from support import ROOT
from tabgate.cli import main

pytestmark = pytest.mark.slow


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / "docs/release.md").read_text(), re.M | re.S)


def test_a_good_adapter_passes_and_one_from_swapped_labels_fails_by_name(project):
    for name in ("conftest.py", "pyproject.toml", "cases/test_few_shot.py"):
        (project.path / name).unlink()
    assert main(["init", "."]) == 0
    tables, study = blocks("python")
    exec(tables, {})
    project.write("cases/test_release.py", study)
    project.write("pyproject.toml", (project.path / "pyproject.toml").read_text() + "\n" + blocks("toml")[0])

    outcomes = []
    for line in "".join(blocks("sh")).splitlines():
        program, *words = shlex.split(line)
        if program == "tabgate":
            assert main(words) == 0
        else:
            outcomes.append(project.run(*words))
    recorded, rerun, worse = outcomes
    assert (recorded.ret, rerun.ret, worse.ret) == (0, 0, 1)
    assert "Passed: 1 case" in rerun.text
    assert float(re.search(r"prod +feat_val +0 +(\S+)", rerun.text)[1]) > 0.85
    assert "worse: roc_auc went from" in worse.text
    assert "target changed: hf:./adapters/v1 -> hf:./adapters/v2" in worse.text
    assert re.search(r"adapter changed: sha256:\w+ -> sha256:\w+", worse.text)
    assert "weights changed" not in worse.text


@pytest.mark.needs_studies("tabllm")
def test_ia3_teaches_a_real_encoder_decoder_one_of_tabllms_tables(shared, monkeypatch):
    monkeypatch.setenv("TABGATE_DATA_DIR", str(shared / "data"))
    axes = {"serializer": "tabllm_text", "template": "tabllm", "seed": 42, "rows": 64}
    untrained, trained = (
        tabgate.evaluate("tabllm_heart", "flan-t5-small,finetune=ia3", shots=k, **axes) for k in (0, 32)
    )
    assert trained.roc_auc > max(untrained.roc_auc, 0.7)


@pytest.mark.needs_studies("feature_shift")
def test_a_fine_tuned_model_is_trained_once_and_loses_by_its_removed_columns():
    axes = {"shots": 24, "serializer": "csv", "rows": 30}
    intact, removed = (
        tabgate.evaluate("iris", "smollm2-135m,finetune=lora", shift=each, **axes) for each in ("none", "most:100")
    )
    assert intact.provenance["trained_weights"] == removed.provenance["trained_weights"]
    assert intact.roc_auc > 0.8
    assert removed.roc_auc == 0.5
