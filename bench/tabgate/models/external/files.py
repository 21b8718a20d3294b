"""`predictions:FILE`: predictions that were made elsewhere, joined to the table by its id column.

The file is CSV, Parquet or a workbook, and is read as a table is. It has the table's id column, and a row for each test
row in any order. It may also hold the table's other rows and, with `unknown_ids=ignore`, any others. A missing, doubled
or unknown id is an error, and so is an empty cell. It is read again in every run, and its digest is in the result's
provenance. It has no case under a shift.
"""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from pandas.api.types import is_string_dtype

from tabgate.core.hashing import file_digest, short_digest
from tabgate.core.settings import validate_declaration
from tabgate.data.column_parsing import ColumnParser
from tabgate.data.column_selection import is_saved_index
from tabgate.data.dataset_declaration import Dataset
from tabgate.data.number_parsing import Column
from tabgate.data.raw_table import clean_name, name_key, quote_names
from tabgate.data.readers.formats import read_file
from tabgate.data.row_ids import (
    Positions,
    RowIds,
    cause_of_mismatch,
    check_distinct,
    describe_rows,
    positions_in,
    read_ids,
)
from tabgate.engines.progress import Progress
from tabgate.errors import CannotRun, DataError, ModelError, ModelUnavailable
from tabgate.models.backends import Backends
from tabgate.models.external.options import FileOptions
from tabgate.models.external.outputs import OutputReader, as_outputs
from tabgate.models.external.provider import ExternalProvider
from tabgate.models.predictions import Predictions, Problem
from tabgate.models.specs import ModelSpec, Tags


class PredictionFile(ExternalProvider[FileOptions]):
    engine = "predictions"
    options_type = FileOptions

    def tags(self, model: ModelSpec) -> Tags:
        return replace(super().tags(model), reads_features=False)

    def predict(self, model: ModelSpec, problem: Problem, backends: Backends, progress: Progress) -> Predictions:
        if problem.source.ids is None:
            raise CannotRun(
                f"{model.name} is joined by id, and {problem.source.dataset} declares none; name it as `id`"
            )
        return super().predict(model, problem, backends, progress)

    def answer(self, model: ModelSpec, problem: Problem, backends: Backends, progress: Progress) -> Predictions:
        options, table_ids = self.options_of(model), problem.source.ids
        assert table_ids
        path = Path(model.location).expanduser()
        if not path.exists():
            raise ModelUnavailable(f"{model.name}: there is no file {model.location}")
        try:
            ids, columns = _read(path, options.id or table_ids.column, options)
            places = _join(table_ids, problem.test.index.to_numpy(), ids, options)
        except DataError as error:
            raise ModelError(str(error)) from None

        outputs: dict[str, Any] = {}
        for name, column in columns.items():
            outputs |= as_outputs(name, column.iloc[places], len(places))
        reader = OutputReader(problem, options, lambda rows: describe_rows(places[rows], ids))
        predictions = reader.read(outputs)
        if not predictions.valid.all():
            raise ModelError(f"it has no prediction in {describe_rows(places[~predictions.valid], ids)}")
        digest = _digest(path)
        return replace(predictions, variant=digest, provenance={**predictions.provenance, "file": digest})


def _read(path: Path, id_column: str, options: FileOptions) -> tuple[Column, dict[str, Column]]:
    """Return the file's ids, and its other columns. Those that hold numbers are converted."""
    fields = options.model_dump(include={"encoding", "decimal", "sheet"})
    raw = read_file(path, validate_declaration(Dataset, {"name": "", "target": id_column, **fields}, "its options"))
    names = list(map(clean_name, raw.frame.columns))
    keys = list(map(name_key, names))
    repeated = [name for name, key in zip(names, keys, strict=True) if keys.count(key) > 1 and not is_saved_index(name)]
    if repeated:
        raise DataError(f"the column {repeated[0]!r} appears twice")
    if name_key(id_column) not in keys:
        raise DataError(
            f"it has no column {id_column!r}, but {quote_names(names)}; name its ids in the spec, as id=NAME"
        )

    frame = raw.frame.set_axis(names, axis=1).reset_index(drop=True)
    ids = read_ids(frame.iloc[:, keys.index(name_key(id_column))])
    others = [name for name in names if name_key(name) != name_key(id_column) and not is_saved_index(name)]
    if not others:
        raise DataError("it has no column beside the ids")
    parser = ColumnParser(raw.separator, options.decimal)
    return ids, {name: _as_numbers(frame[name], parser) for name in others}


def _as_numbers(column: Column, parser: ColumnParser) -> Column:
    if not is_string_dtype(column):
        return column
    if parser.separator == "," and parser.mark != ",":
        with suppress(ValueError):  # Plain numbers, which are far quicker to convert.
            return column.astype("float64[pyarrow]").astype("float64")
    name = str(column.name)
    parsed = parser.read(column.to_frame(name), numeric=(), categorical=(), lenient=[name])[name]
    is_percent = parsed.dtype.kind == "f" and column.str.contains("%").any()
    return parsed / 100 if is_percent else parsed


def _join(table: RowIds, rows: Positions, ids: Column, options: FileOptions) -> Positions:
    """Return the file's row for each of these rows of the table."""
    in_file = positions_in(table.in_source, ids)
    taken = np.bincount(in_file[in_file >= 0], minlength=len(ids))
    if not taken.all():  # Only the first of two rows with one id is matched.
        check_distinct(ids)
    if taken.max() > 1:  # One id matched as it is, and another without its number format.
        in_file = np.where((taken[in_file] > 1) & (table.in_source != ids.to_numpy()[in_file]), -1, in_file)
    places = in_file[table.source_rows[rows]]

    missing = rows[places < 0]
    unknown = np.flatnonzero(taken == 0)
    faults = []
    if len(missing):
        faults.append(f"it has no row for the table's {describe_rows(missing, table.texts)}")
    if len(unknown) and options.unknown_ids == "refuse":
        faults.append(f"the table lacks the ids of its {describe_rows(unknown, ids)}")
    if not faults:
        return places
    if len(missing):
        cause = cause_of_mismatch(table.texts.iloc[missing], ids.iloc[unknown] if len(unknown) else ids)
    else:
        cause = "; to leave such rows aside, add unknown_ids=ignore to the spec"
    raise ModelError(", and ".join(faults) + cause)


def _digest(path: Path) -> str:
    files = sorted(each for each in path.rglob("*") if each.is_file()) if path.is_dir() else [path]
    return short_digest([file_digest(file).hex() for file in files])
