import hashlib

import numpy as np
import pytest
from sklearn.model_selection import train_test_split

from tabgate import suite
from tabgate.data.sources.catalog import DATASETS
from tabgate.data.splits.train_test import split_table

PINNED = [name for name in suite("tabfsbench") if DATASETS[name].sha256]


def test_the_suite_has_twelve_tables_of_three_tasks():
    assert (len(suite("tabfsbench")), len(PINNED)) == (12, 10)


@pytest.mark.parametrize("name", PINNED)
def test_each_offline_copy_has_its_pinned_checksum_and_tabfsbenchs_split(tables, shared, name):
    assert hashlib.sha256((shared / f"data/{name}.csv").read_bytes()).hexdigest() == DATASETS[name].sha256
    table = tables.load(name)
    assert set(table.description.features) == set(table.features)
    assert (table.description.task == "regression") == (name in ("abalone", "bike", "concrete", "laptop"))
    for rows, expected in zip(
        split_table(table), train_test_split(table.features, test_size=0.2, random_state=42), strict=True
    ):
        np.testing.assert_array_equal(rows.features.index, expected.index)
