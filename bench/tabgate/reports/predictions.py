"""predictions.parquet: a row for each test row of each case."""

import itertools
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tabgate.run.case import axis_named
from tabgate.run.record import Record
from tabgate.run.result import Result
from tabgate.store.stored import Stored

CASES_PER_GROUP = 200

ROW_COLUMNS = {
    "row": pa.int64(),
    **dict.fromkeys(["label", "prediction", "score"], pa.float64()),
    "class_scores": pa.list_(pa.float64()),
    "label_mass": pa.float64(),
    **dict.fromkeys(["censored", "truncated"], pa.bool_()),
    **dict.fromkeys(["provider", "reply"], pa.string()),
}


def write_predictions(path: Path, stored: Stored) -> None:
    cases = [_columns(record) for record in stored.records]
    names = dict.fromkeys(name for case in cases for name in case)
    kinds = {name: _kind(name, {case.get(name) for case in cases}) for name in names}
    schema = pa.schema(kinds | ROW_COLUMNS)
    tables = (
        _table(stored.store.result(record), case, kinds, schema)
        for record, case in zip(stored.records, cases, strict=True)
    )
    with pq.ParquetWriter(path, schema) as writer:
        for _ in range(0, len(cases), CASES_PER_GROUP):
            writer.write_table(pa.concat_tables(itertools.islice(tables, CASES_PER_GROUP)))


def _columns(record: Record) -> dict[str, Any]:
    columns = record.case.columns()
    del columns["renamed"]
    if columns["shots"] == "all":
        columns["shots"] = record.n_examples
    return columns


def _kind(name: str, values: set[Any]) -> pa.DataType:
    """The default has a say, so that a column's type does not depend on which cases ran."""
    types = {type(value) for value in (*values, axis_named(name).default) if value is not None}
    if types <= {int}:
        return pa.int64()
    if types <= {int, float}:
        return pa.float64()
    return pa.bool_() if types == {bool} else pa.string()


def _table(result: Result, case: dict[str, Any], kinds: dict[str, pa.DataType], schema: pa.Schema) -> pa.Table:
    count = len(result.rows)
    arrays = {name: array for name, array in result.arrays().items() if name in ROW_COLUMNS}
    rows = {name: pa.array(array, from_pandas=True) for name, array in arrays.items() if array.ndim == 1}
    scores = result.predictions.scores
    if scores is not None and scores.ndim == 2:
        rows["class_scores"] = pa.array(scores.tolist())
        chosen = np.nan_to_num(result.predictions.values).astype(int)
        rows["score"] = pa.array(scores[np.arange(count), chosen], from_pandas=True)
    columns = [_repeated(case.get(name), kind, count) for name, kind in kinds.items()]
    columns += [
        rows[name].cast(kind) if name in rows else _repeated(None, kind, count) for name, kind in ROW_COLUMNS.items()
    ]
    return pa.Table.from_arrays(columns, schema=schema)


@lru_cache(maxsize=256, typed=True)
def _repeated(value: object, kind: pa.DataType, count: int) -> pa.Array:
    if kind == pa.string() and value is not None:
        value = str(value)
    return pa.repeat(pa.scalar(value, kind), count)
