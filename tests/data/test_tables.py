import pandas as pd
import pytest

from support import mentions
from tabgate import register_dataset, suite
from tabgate.core.settings import Settings
from tabgate.data.dataset_declaration import Dataset
from tabgate.data.loading import TableLoader
from tabgate.data.raw_table import RawTable
from tabgate.data.sources.catalog import DATASETS
from tabgate.data.splits.rows import Rows
from tabgate.data.table_builder import build_table
from tabgate.errors import DataUnavailable, UsageError
from tabgate.prompts.default_prompt import row_prompts

CLEAN = "age,city,left\n31,Oslo,yes\n45.5,,no\n,Lima,no\n"


def load(folder, text, **fields):
    register_dataset("churn", **{"target": "left"} | fields)
    (folder / "churn.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return TableLoader(Settings(data_dirs=(folder,))).load("churn")


@pytest.mark.parametrize("name", suite("sklearn"))
def test_bundled_tables_load_with_no_file_and_no_network(name):
    assert TableLoader(Settings()).load(name).features.shape == DATASETS[name].shape


def test_pandas_dtypes_change_neither_fingerprint_nor_prompts():
    def seen(dtype):
        frame = pd.DataFrame({"city": pd.Series(["Oslo", None], dtype=dtype), "x": [0.1, 2], "y": ["a", "b"]})
        table = build_table(Dataset(name="t", target=("y",)), RawTable(frame, "memory"))
        return table.fingerprint, row_prompts(
            table.description, Rows(table.features, table.target), table.features, "csv"
        )

    assert seen("object") == seen("str") == seen("category")


def test_a_missing_table_says_where_to_put_the_file(tmp_path):
    register_dataset("absent")
    with pytest.raises(DataUnavailable) as caught:
        TableLoader(Settings(data_dirs=(tmp_path,))).load("absent")
    assert mentions(str(caught.value), "absent.csv", str(tmp_path))
    assert "\n" not in str(caught.value)


def test_the_environment_names_a_folder_that_is_searched_first(tmp_path, monkeypatch):
    first = tmp_path / "first"
    first.mkdir()
    (first / "churn.csv").write_text(CLEAN + "7,Rome,yes\n")
    monkeypatch.setenv("TABGATE_DATA_DIR", str(first))
    assert len(load(tmp_path, CLEAN).target) == 4


def test_a_misspelt_key_in_a_declaration_is_named():
    with pytest.raises(UsageError, match="Did you mean target"):
        register_dataset("churn", tagret="left")
