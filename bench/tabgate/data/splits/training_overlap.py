"""Detects whether a model that is already trained may have been trained on the test rows.

An estimator that comes trained, a file of predictions, a function, an endpoint, a classification head, an adapter, and
on a table of your own any weights in a folder, are judged only on rows that are known to be new to them:

- the table's `test_file`, or all rows of a table that holds only ids and labels;
- rows that `tabgate export --layout adapter` did not train on, which it records beside the weights;
- the test rows of a table that declares `held_out = true`, as when the model was trained on another file.

Otherwise the case is an error that names these ways.
"""

import json
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from tabgate.core.storage import check_format, storage_errors
from tabgate.data.raw_table import declare_hint, name_key
from tabgate.data.splits.rows import Rows
from tabgate.errors import ModelError, StorageError, first_line

# The suffix is not .json, because JSON files count towards the digest of the weights.
TRAINED_ROWS = "tabgate_training.rows"
FORMAT = 1
# When rows are matched by content, this share of them may be equal by chance.
MAX_CHANCE_OVERLAP = 0.01


@dataclass(frozen=True)
class TrainedRows:
    """The rows that exported weights were trained on.

    `places` are their positions in the table whose fingerprint is `table`. `digests` identify them in any other table.
    `template` is the name of the prompt's template. Release 0.1 did not record it.
    """

    table: str
    places: Collection[int]
    digests: Collection[str]
    template: str = ""

    @classmethod
    def of(cls, table: str, features: pd.DataFrame, examples: Rows, template: str) -> "TrainedRows":
        places = examples.features.index
        return cls(table, sorted(set(places)), sorted(set(_digests(features.reindex(places)))), template)

    @classmethod
    def read(cls, folder: Path) -> "TrainedRows | None":
        path = folder / TRAINED_ROWS
        if not path.is_file():
            return None
        try:
            with storage_errors("read", path):
                stored = json.loads(path.read_bytes())
            check_format(path, stored["format"], FORMAT)
            return cls(stored["table"], stored["places"], stored["digests"], stored.get("template", ""))
        except (ValueError, KeyError, TypeError) as error:
            raise StorageError(f"{path} is damaged ({first_line(error)}); export the weights again") from None

    def write(self, folder: Path) -> None:
        (folder / TRAINED_ROWS).write_text(json.dumps({"format": FORMAT, **vars(self)}), "utf-8")

    def count_overlap(self, table: str, test: pd.DataFrame, declared_new: bool) -> int:
        """Count the test rows that were trained on. With `declared_new`, rows that merely look equal do not count."""
        if table == self.table:
            return int(test.index.isin(self.places).sum())
        alike = 0 if declared_new else int(np.isin(_digests(test), list(self.digests)).sum())
        return alike if alike > MAX_CHANCE_OVERLAP * len(test) else 0


def _digests(features: pd.DataFrame) -> list[str]:
    """Hash each row's cells, whatever the order of the columns."""
    ordered = features.rename(columns=name_key).sort_index(axis=1)
    return [f"{number:016x}" for number in pd.util.hash_pandas_object(ordered, index=False)]


def unknown_training_rows_error(model: str, dataset: str) -> ModelError:
    return ModelError(
        f"{model} is already trained, and may have seen the test rows of {dataset}, which are a random split; "
        f"give the table a test_file or, if it was trained on none of them, {declare_hint('held_out=true')}"
    )
