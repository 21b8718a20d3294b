"""Results as tables for other programs: results.csv by case, and predictions.parquet by test row.

- `results.csv`: A row for each case: its axes and settings, `target`, `n_examples`, `n_test`, `invalid_rate`,
  `label_mass`, `seconds`, `verdict`, `soundness`, `stopped_early`, `table_verdict`, each metric with `_low` and
  `_high`, seconds, tokens and cost for 1,000 rows, `prompt_tokens`, `completion_tokens`, `cost`, and provenance.
- `predictions.parquet`: A row for each test row: the case's columns, `row` (its position in the table), `label`,
  `prediction`, `score`, `class_scores` and `label_mass`. Where they apply: `censored`, `truncated`, `provider`,
  `stopped_early`, and the last 200 characters of the `reply`.

`score` is the log-odds of class 1. With more classes, `class_scores` holds each class's log-odds against the rest, and
`score` is the predicted class's. An estimator with no probabilities has its margins taken for logits. In
`predictions.parquet`, `shots` is a number even for `all`. `seconds` and `cost` are those of the run that really asked
the model, not of the cache.

Names, cells and replies stay text in every file. In a CSV, text that starts like a formula gets an apostrophe before
it. In LaTeX, a letter that pdfLaTeX cannot set is shown by its code point. A table or figure whose results are gone is
removed, and files of your own are not.

In the score tables, results from different data, task texts or estimator code all show, and a `version` column tells
them apart.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from tabgate.core.formatting import escape_control_characters
from tabgate.gate.goldens.golden import Arrays
from tabgate.reports.aggregate.entries import reading_order
from tabgate.reports.aggregate.metric_columns import COST_COLUMNS, FLIPPED, metric_values
from tabgate.reports.aggregate.table_verdicts import TableVerdicts
from tabgate.results.case_definition import axis_named
from tabgate.results.reader import ResultReader
from tabgate.results.record import Record
from tabgate.stats.metrics import built_in_metrics

FIGURES = ("task", "n_examples", "n_test", "invalid_rate", "label_mass", "seconds", "verdict")
OF_THE_RUN = ("soundness", "stopped_early")
OF_A_SHIFT = ("intact_accuracy", "intact_roc_auc", "intact_rmse", "importance")
USAGE = ("prompt_tokens", "completion_tokens", "cost", "requests", "unreadable")
PROVENANCE = ("data", "weights", "engine", "dtype", "scores", "provider", "fingerprint", "adapted", "reasoning")
FORMULA = re.compile(r"(?![-+]?[0-9.]+%?$|-$)\s*[=+\-@]|[\t\r]")
CASES_PER_GROUP = 200

ROW_COLUMNS = {
    "row": pa.int64(),
    **dict.fromkeys(["label", "prediction", "score"], pa.float64()),
    "class_scores": pa.list_(pa.float64()),
    "label_mass": pa.float64(),
    **dict.fromkeys(["censored", "truncated"], pa.bool_()),
    **dict.fromkeys(["provider", "reply"], pa.string()),
}


def results_frame(
    records: Sequence[Record], flipped: bool = False, verdicts: TableVerdicts | None = None
) -> pd.DataFrame:
    verdicts = verdicts or TableVerdicts(records)
    records = sorted(records, key=reading_order)
    cases = [record.case.columns() for record in records]
    frame = pd.DataFrame([case | _figures(record, verdicts) for case, record in zip(cases, records, strict=True)])
    axes = dict.fromkeys(name for case in cases for name in case if name != "renamed")
    metrics = dict.fromkeys([*built_in_metrics(), *(name for record in records for name in record.metrics)])
    numbers = [f"{name}{end}" for name in metrics for end in ("", "_low", "_high")]
    if flipped:
        numbers.append(FLIPPED)
    numbers += [*OF_A_SHIFT, *COST_COLUMNS]
    columns = [*axes, *FIGURES, *OF_THE_RUN, "table_verdict", *numbers, *USAGE, "split_method", *PROVENANCE]
    frame = frame.reindex(columns=columns)
    whole = dict.fromkeys(["seed", "rows", "prompt_tokens", "completion_tokens", "requests", "unreadable"], "Int64")
    return frame.astype(whole | dict.fromkeys([*numbers, "label_mass", "cost"], "float64"))


def to_safe_csv(frame: pd.DataFrame) -> str:
    """Return CSV text that is safe to open: a cell that looks like a formula gets an apostrophe before it."""

    def inert(cell: Any) -> Any:
        if not isinstance(cell, str):
            return cell
        return escape_control_characters(f"'{cell}" if FORMULA.match(cell) else cell)

    texts = {str(name): column.map(inert) for name, column in frame.select_dtypes(exclude="number").items()}
    return frame.assign(**texts).rename(columns=inert).to_csv(index=False)


def _figures(record: Record, verdicts: TableVerdicts) -> dict[str, Any]:
    row: dict[str, Any] = metric_values(record) | {name: getattr(record, name) for name in (*FIGURES, *OF_THE_RUN)}
    for name, (value, low, high) in record.metrics.items():
        row |= {name: value, f"{name}_low": low, f"{name}_high": high}
    row |= {f"intact_{name}": value for name, value in record.intact.items()}
    row["soundness"] = record.reported_soundness
    row["table_verdict"] = verdicts.word(record) or None
    row["split_method"] = record.provenance.get("split")
    row["importance"] = record.background.importance
    row |= {name: record.usage.get(name) for name in USAGE}
    return row | {name: record.provenance.get(name) for name in PROVENANCE} | {"weights": record.weights or None}


def write_predictions(
    path: Path, stored: ResultReader, left_out: Sequence[str] = (), clean: Callable[[str], str] = str
) -> None:
    """Write predictions.parquet. `clean` is applied to each text that describes a case."""
    schema, tables = _prediction_tables(stored, clean)
    kept = [name for name in schema.names if name not in left_out]
    with pq.ParquetWriter(path, schema.empty_table().select(kept).schema) as writer:
        for table in tables:
            writer.write_table(table.select(kept))


def rows_frame(stored: ResultReader) -> pd.DataFrame:
    """The columns of predictions.parquet, with each row's prompt and its whole reply."""
    _, tables = _prediction_tables(stored)
    frame: pd.DataFrame = pa.concat_tables(tables).to_pandas()
    prompts: list[str | None] = []
    replies: list[str | None] = []
    for result in stored.results(stored.records):
        for prompt, reply in zip(*result.transcript(), strict=True):
            prompts.append(str(prompt) if prompt else None)
            replies.append(reply if prompt else None)
    # A result from before prompts were stored has the end of its reply.
    ends = frame.pop("reply")
    frame = frame.astype({"seed": "Int64", "rows": "Int64"})
    return frame.assign(prompt=pd.Series(prompts, dtype="str"), reply=pd.Series(replies, dtype="str").fillna(ends))


def _prediction_tables(stored: ResultReader, clean: Callable[[str], str] = str) -> tuple[pa.Schema, Iterator[pa.Table]]:
    """A table for each group of cases."""
    cases = [_columns(record) for record in stored.records]
    names = dict.fromkeys(name for case in cases for name in case)
    kinds = {name: _kind(name, {case.get(name) for case in cases}) for name in names}
    schema = pa.schema(kinds | ROW_COLUMNS)

    def table_of(group: slice) -> pa.Table:
        rows = [_row_columns(stored.predictions(record)) for record in stored.records[group]]
        case_of_row = np.repeat(np.arange(len(rows)), [len(own["row"]) for own in rows])
        columns = [_case_column(cases[group], name, kind, clean).take(case_of_row) for name, kind in kinds.items()]
        columns += [_joined(rows, name, kind) for name, kind in ROW_COLUMNS.items()]
        return pa.Table.from_arrays(columns, schema=schema)

    groups = (slice(start, start + CASES_PER_GROUP) for start in range(0, len(cases), CASES_PER_GROUP))
    return schema, map(table_of, groups)


def _columns(record: Record) -> dict[str, Any]:
    columns = record.case.columns()
    del columns["renamed"]
    if record.stopped_early:
        columns["stopped_early"] = True
    if columns["shots"] == "all":
        columns["shots"] = record.n_examples
    return columns


def _kind(name: str, values: set[Any]) -> pa.DataType:
    """Choose a column's Arrow type. The axis default counts too, so the type does not depend on which cases ran."""
    types = {type(value) for value in (*values, axis_named(name).default) if value is not None}
    if types <= {int}:
        return pa.int64()
    if types <= {int, float}:
        return pa.float64()
    return pa.bool_() if types == {bool} else pa.string()


def _case_column(
    cases: Sequence[dict[str, Any]], name: str, kind: pa.DataType, clean: Callable[[str], str]
) -> pa.Array:
    values = [case.get(name) for case in cases]
    if kind == pa.string():
        values = [None if value is None else clean(str(value)) for value in values]
    return pa.array(values, kind)


def _row_columns(stored: Arrays) -> dict[str, pa.Array]:
    arrays = {name: array for name, array in stored.items() if name in ROW_COLUMNS}
    rows = {name: pa.array(array, from_pandas=True) for name, array in arrays.items() if array.ndim == 1}
    scores = stored.get("score")
    if scores is not None and scores.ndim == 2:
        rows["class_scores"] = pa.array(scores.tolist())
        chosen = np.nan_to_num(stored["prediction"]).astype(int)
        rows["score"] = pa.array(scores[np.arange(len(scores)), chosen], from_pandas=True)
    return rows


def _joined(cases: Sequence[dict[str, pa.Array]], name: str, kind: pa.DataType) -> pa.Array:
    """One column of several cases. It is empty for a case that lacks it."""
    return pa.concat_arrays([own[name].cast(kind) if name in own else pa.nulls(len(own["row"]), kind) for own in cases])
