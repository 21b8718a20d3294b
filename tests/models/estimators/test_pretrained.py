"""The real packages, with tiny checkpoints of random weights: the published weights are not downloaded here."""

import numpy as np
import pytest

from support import make_case
from tabgate.errors import ModelUnavailable, UsageError
from tabgate.models.specs import resolve_model


def tiny_tabicl():
    from tabicl._model.tabicl import TabICL

    config = {"embed_dim": 16, "col_num_blocks": 1, "col_nhead": 2, "col_num_inds": 4, "row_num_blocks": 1}
    config |= {"row_nhead": 2, "icl_num_blocks": 1, "icl_nhead": 2}
    return config, TabICL(**config)


def tiny_tabpfn():
    from tabpfn.architectures import tabpfn_v2

    config = {"emsize": 16, "nlayers": 1, "nhead": 2, "max_num_classes": 10, "num_buckets": 10}
    return config, tabpfn_v2.get_architecture(tabpfn_v2.parse_config(config)[0])


def save(package, path, seed):
    import torch

    config, network = {"tabicl": tiny_tabicl, "tabpfn": tiny_tabpfn}[package]()
    torch.manual_seed(seed)
    for parameter in network.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    torch.save({"config": config, "state_dict": network.state_dict()}, path)


@pytest.mark.slow
@pytest.mark.parametrize(("package", "name"), [("tabpfn", "TabPFNClassifier"), ("tabicl", "TabICLClassifier")])
def test_the_scores_are_the_packages_own(loans, evaluator, tmp_path, package, name):
    module = pytest.importorskip(package, reason=f"needs the {package} extra, which make test-all installs")
    save(package, path := tmp_path / "tiny-v2.ckpt", seed=0)
    case = make_case(f"{package},model_path={path},n_estimators=2", dataset="loans", shots=16, rows=20)
    result, (split,) = evaluator.evaluate(case), evaluator.set_up(case).shifted
    train, test = (rows.features.astype({"home": "category"}) for rows in (split.examples, split.test))
    direct = getattr(module, name)(model_path=str(path), n_estimators=2, random_state=case.seed)
    expected = direct.fit(train, split.examples.target).predict_proba(test)
    np.testing.assert_allclose(result.predictions.scores, np.log(expected[:, 1] / expected[:, 0]), atol=1e-4)
    assert len(set(result.predictions.scores)) > 10
    assert package in result.provenance

    save(package, path, seed=1)
    assert not np.allclose(evaluator.evaluate(case).predictions.scores, result.predictions.scores)
    path.write_bytes(b"broken")
    with pytest.raises(ModelUnavailable, match=f"cannot load {package}"):
        evaluator.evaluate(case)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr("tabgate.models.estimators.providers.find_spec", lambda name: None)
    with pytest.raises(UsageError, match=r"pip install .*\[tabpfn\]"):
        resolve_model("tabpfn")


@pytest.mark.slow
def test_a_message_of_several_lines_is_shown_whole(loans, evaluator, monkeypatch):
    tabpfn = pytest.importorskip("tabpfn", reason="needs the tabpfn extra, which make test-all installs")

    def refuse(*_):
        raise RuntimeError("Accept the licence.\n\n" + "Log in. " * 40 + "\nThen set TABPFN_TOKEN.")

    monkeypatch.setattr(tabpfn.TabPFNClassifier, "fit", refuse)
    with pytest.raises(ModelUnavailable, match=r"Accept the licence.*TABPFN_TOKEN"):
        evaluator.evaluate(make_case("tabpfn", dataset="loans", shots=16, rows=20))
