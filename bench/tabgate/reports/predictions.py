"""predictions.parquet: a row for each test row of each case."""

import itertools
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tabgate.run.result import Result

CASES_PER_GROUP = 200

CASE_COLUMNS = {
    **dict.fromkeys(["case_id", "study", "dataset", "serializer"], pa.string()),
    **dict.fromkeys(["shots", "seed"], pa.int64()),
    **dict.fromkeys(["model", "target", "shift"], pa.string()),
    "rows": pa.int64(),
    **dict.fromkeys(["ratio", "order", "task_text"], pa.string()),
    "fold": pa.int64(),
    **dict.fromkeys(["search", "split", "protocol"], pa.string()),
    **dict.fromkeys(["prompts", "orders"], pa.int64()),
    **dict.fromkeys(["effort", "probe"], pa.string()),
}
ROW_COLUMNS = {
    "row": pa.int64(),
    **dict.fromkeys(["label", "prediction", "score"], pa.float64()),
    "class_scores": pa.list_(pa.float64()),
    "label_mass": pa.float64(),
    **dict.fromkeys(["censored", "truncated"], pa.bool_()),
    **dict.fromkeys(["provider", "reply"], pa.string()),
}
SCHEMA = pa.schema(CASE_COLUMNS | ROW_COLUMNS)


def write_predictions(path: Path, results: Iterator[Result]) -> None:
    with pq.ParquetWriter(path, SCHEMA) as writer:
        while tables := [_table(result) for result in itertools.islice(results, CASES_PER_GROUP)]:
            writer.write_table(pa.concat_tables(tables))


def _table(result: Result) -> pa.Table:
    count, arrays, case = len(result.rows), result.arrays(), result.case.columns()
    if case["shots"] == "all":
        case["shots"] = result.n_examples
    rows = {name: pa.array(array, from_pandas=True) for name, array in arrays.items() if array.ndim == 1}
    scores = result.predictions.scores
    if scores is not None and scores.ndim == 2:
        rows["class_scores"] = pa.array(scores.tolist())
        chosen = np.nan_to_num(result.predictions.values).astype(int)
        rows["score"] = pa.array(scores[np.arange(count), chosen], from_pandas=True)
    columns = [_repeated(case[name], kind, count) for name, kind in CASE_COLUMNS.items()]
    columns += [
        rows[name].cast(kind) if name in rows else _repeated(None, kind, count) for name, kind in ROW_COLUMNS.items()
    ]
    return pa.Table.from_arrays(columns, schema=SCHEMA)


@lru_cache(maxsize=64)
def _repeated(value: str | int | None, kind: pa.DataType, count: int) -> pa.Array:
    return pa.repeat(pa.scalar(value, kind), count)
