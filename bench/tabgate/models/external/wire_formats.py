"""The requests and replies of MLflow's `/invocations` and of the Open Inference Protocol."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype, is_float_dtype, is_integer_dtype, is_numeric_dtype

from tabgate.data.number_parsing import Column
from tabgate.data.raw_table import name_key, quote_names
from tabgate.errors import ModelError
from tabgate.models.external.functions import outputs_of
from tabgate.models.external.options import EndpointOptions
from tabgate.models.external.outputs import Outputs, as_outputs

Json = dict[str, Any]

POSITIONAL_NOTE = "it takes one tensor, so it gets the columns by position, in this order"


class WireFormat(Protocol):
    def request(self, rows: pd.DataFrame) -> Json: ...

    def outputs(self, reply: Any, rows: int) -> Outputs: ...

    def notes(self, rows: pd.DataFrame) -> dict[str, str]: ...


def _cells(column: Column) -> list[Any]:
    """Return the values as JSON has them, with null for a missing one and a date in ISO format."""
    if column.dtype.kind in "Mm":
        column = column.map(lambda time: time.isoformat(), na_action="ignore")
    return list(column.astype(object).where(column.notna(), None).tolist())


@dataclass(frozen=True)
class MlflowFormat:
    options: EndpointOptions

    def request(self, rows: pd.DataFrame) -> Json:
        data = list(zip(*(_cells(column) for _, column in rows.items()), strict=True))
        body: Json = {"dataframe_split": {"columns": list(map(str, rows.columns)), "data": data}}
        return body | ({"params": self.options.params} if self.options.params else {})

    def outputs(self, reply: Any, rows: int) -> Outputs:
        # MLflow 1 gives the bare list.
        return outputs_of(reply["predictions"] if isinstance(reply, dict) else reply, rows)

    def notes(self, rows: pd.DataFrame) -> dict[str, str]:
        return {}


@dataclass(frozen=True)
class OpenInferenceFormat:
    """`inputs` are those of the model's metadata. With none, each column is sent under its name, as a DataFrame."""

    options: EndpointOptions
    inputs: list[Mapping[str, Any]]

    def request(self, rows: pd.DataFrame) -> Json:
        parameters = dict(self.options.params)
        if not self.inputs:
            parameters = {"content_type": "pd"} | parameters
            tensors = [_column_tensor(str(name), column, {}) for name, column in rows.items()]
        elif self._takes_one_tensor(rows):
            tensors = [_table_tensor(rows, self.inputs[0])]
        else:
            columns = {name_key(name): column for name, column in rows.items()}
            absent = [each["name"] for each in self.inputs if name_key(each["name"]) not in columns]
            if absent:
                raise ModelError(f"it takes inputs that the table's features lack: {quote_names(absent)}")
            tensors = [_column_tensor(each["name"], columns[name_key(each["name"])], each) for each in self.inputs]
        body: Json = {"inputs": tensors}
        if parameters:
            body["parameters"] = parameters
        if self.options.column:
            body["outputs"] = [{"name": self.options.column}]
        return body

    def outputs(self, reply: Any, rows: int) -> Outputs:
        outputs: dict[str, Any] = {}
        for tensor in reply["outputs"]:
            outputs |= as_outputs(tensor["name"], np.asarray(tensor["data"]).reshape(tensor["shape"]), rows)
        return outputs

    def notes(self, rows: pd.DataFrame) -> dict[str, str]:
        names = quote_names(list(map(str, rows.columns)))
        return {"note positions": f"{POSITIONAL_NOTE}: {names}"} if self._takes_one_tensor(rows) else {}

    def _takes_one_tensor(self, rows: pd.DataFrame) -> bool:
        return len(self.inputs) == 1 and name_key(self.inputs[0]["name"]) not in map(name_key, rows.columns)


def _column_tensor(name: str, column: Column, declared: Mapping[str, Any]) -> Json:
    kinds = ((is_bool_dtype, "BOOL"), (is_integer_dtype, "INT64"), (is_float_dtype, "FP64"))
    datatype = declared.get("datatype") or next((kind for fits, kind in kinds if fits(column)), "BYTES")
    is_flat = len(declared.get("shape", (-1, 1))) == 1
    tensor: Json = {"name": name, "shape": [len(column)] if is_flat else [len(column), 1], "datatype": datatype}
    if datatype != "BYTES":
        return tensor | {"data": _cells(column)}
    texts = [cell if cell is None else str(cell) for cell in _cells(column)]
    return tensor | {"data": texts} | ({} if declared else {"parameters": {"content_type": "str"}})


def _table_tensor(rows: pd.DataFrame, declared: Mapping[str, Any]) -> Json:
    texts = [str(name) for name, column in rows.items() if not is_numeric_dtype(column)]
    if texts:
        raise ModelError(f"it takes one tensor of numbers, and {quote_names(texts)} holds none; `drop` such columns")
    width = declared["shape"][-1]
    if width not in (-1, rows.shape[1]):
        raise ModelError(
            f"it takes {width} columns by position, and the table has {rows.shape[1]}; "
            "list its columns, in its order, as the table's `features`"
        )
    cells = pd.Series(rows.to_numpy(dtype=np.float64, na_value=np.nan).ravel())
    is_whole = "INT" in declared["datatype"] and not (cells % 1).any() and cells.notna().all()
    data = _cells(cells.astype("int64") if is_whole else cells)
    return {"name": declared["name"], "shape": list(rows.shape), "datatype": declared["datatype"], "data": data}
