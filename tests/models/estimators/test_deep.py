"""pytabkit's networks. `make test-all` installs them."""

import importlib.util

import numpy as np
import pandas as pd
import pytest

import tabgate
from tabgate.errors import CannotRun
from tabgate.models.catalog import DEEP_NETWORKS

pytestmark = [
    pytest.mark.slow,
    pytest.mark.needs_studies("feature_shift"),
    pytest.mark.skipif(not importlib.util.find_spec("pytabkit"), reason="needs the extra deep"),
]
# With their defaults, these take up to two minutes each.
FEWER_EPOCHS = {
    "ft-transformer": ",max_epochs=20",
    "realmlp": ",n_epochs=32",
    "tabm": ",n_epochs=15",
    "tabr": ",n_epochs=15",
}


@pytest.fixture(autouse=True)
def own_tables(tmp_path, monkeypatch):
    """Only `size` and `home` matter, and some of each are missing."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"size": random.normal(size=240), "noise": random.normal(size=240)})
    frame["home"] = random.choice(["owns", "rents"], len(frame))
    price = 3 * frame["size"] + (frame.home == "owns")
    frame.loc[::40, ["size", "home"]] = None
    for name, target in {"classes": price > 0.5, "prices": price}.items():
        frame.assign(label=target).to_csv(tmp_path / f"{name}.csv", index=False)
        tabgate.register_dataset(name, file=tmp_path / f"{name}.csv", regression=name == "prices")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", DEEP_NETWORKS)
def test_each_learns_both_tasks_and_loses_by_a_removed_column(name, tmp_path, capsys):
    name += FEWER_EPOCHS.get(name, "")
    assert tabgate.evaluate("classes", name).roc_auc > 0.9 > tabgate.evaluate("classes", name, shift="most:33").roc_auc
    assert tabgate.evaluate("prices", name).rmse < 1.5 < tabgate.evaluate("prices", name, shift="most:33").rmse
    assert sorted(path.name for path in tmp_path.iterdir()) == ["classes.csv", "prices.csv"]
    assert capsys.readouterr().out == ""


def test_few_examples_are_skipped_with_the_reason():
    with pytest.raises(CannotRun, match="needs 16 examples"):
        tabgate.evaluate("classes", "resnet", shots=8)
