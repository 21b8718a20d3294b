"""`endpoint:URL`: a model behind MLflow's `/invocations`, or behind the Open Inference Protocol's `.../infer`.

It gets the features as a trained model does, in batches, with the retries, limits and concurrency of an API model.

- MLflow is sent `dataframe_split`. Its scikit-learn flavour returns labels, unless the model was logged with
  `pyfunc_predict_fn="predict_proba"`.
- The Open Inference Protocol is that of KServe, Triton and MLServer, at `/v2/models/NAME/infer`. The model's metadata
  says whether it takes one tensor, with the features in the table's order, or an input for each column. With no
  metadata, each column is sent under its name.

A reply is cached as an API's is. So a gate, and any run on a private address, asks again unless you add
`--bench-resume`. The address takes no password or query, since it is written to results.
"""

import re
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import numpy as np
import pandas as pd

from tabgate.core.addresses import is_http_address, refuse_secret_in
from tabgate.engines.api.endpoints import read_key
from tabgate.engines.api.json_service import JsonService
from tabgate.engines.progress import Progress
from tabgate.errors import ModelError, first_line
from tabgate.models.backends import Backends
from tabgate.models.external.options import EndpointOptions
from tabgate.models.external.outputs import OutputReader, Outputs
from tabgate.models.external.provider import ExternalProvider, describe_table_rows, input_rows
from tabgate.models.external.wire_formats import MlflowFormat, OpenInferenceFormat, WireFormat
from tabgate.models.predictions import Predictions, Problem
from tabgate.models.specs import ModelSpec

OPEN_INFERENCE = re.compile(r"(.*/v2/models/[^/]+(?:/versions/[^/]+)?)/infer")
ASK_FOR_SCORES = {
    MlflowFormat: 'log the model with pyfunc_predict_fn="predict_proba"',
    OpenInferenceFormat: "name their output in the spec, as in column=predict_proba",
}


class HttpEndpoint(ExternalProvider[EndpointOptions]):
    engine = "endpoint"
    options_type = EndpointOptions

    def check(self, model: ModelSpec) -> None:
        refuse_secret_in(model.location, "its address")
        path = urlsplit(model.location).path.rstrip("/")
        is_known = path.endswith("/invocations") or OPEN_INFERENCE.fullmatch(path)
        if not (is_http_address(model.location) and is_known):
            raise ValueError(
                "write it as endpoint:http://HOST/invocations or endpoint:http://HOST/v2/models/NAME/infer"
            )
        super().check(model)

    def answer(self, model: ModelSpec, problem: Problem, backends: Backends, progress: Progress) -> Predictions:
        options, url = self.options_of(model), model.location.rstrip("/")
        rows = input_rows(model, problem)
        service = JsonService(
            url,
            read_key(model.name, [options.api_key_env], backends.env_file) if options.api_key_env else "",
            backends.calls,
            concurrency=backends.calls.context.share_of(options.concurrency),
            retries=options.retries,
            timeout=options.timeout,
        )
        starts = range(0, len(rows), options.batch_size)
        batches = [rows.iloc[start : start + options.batch_size] for start in starts]
        with closing(service):
            wire = _wire_format(service, options)

            def read(position: int, reply: Any) -> Outputs:
                try:
                    return wire.outputs(reply, len(batches[position]))
                except (LookupError, TypeError, ValueError) as error:
                    raise ModelError(f"its reply is malformed ({first_line(error)}): {str(reply)[:200]}") from None

            parts = service.post_all(len(batches), lambda position: wire.request(batches[position]), read, progress)

        predictions = OutputReader(problem, options, partial(describe_table_rows, problem)).read(_joined(parts))
        notes = wire.notes(rows)
        if predictions.provenance.get("scores") == "labels":
            notes["note labels"] = f"it gives only labels; for scores, {ASK_FOR_SCORES[type(wire)]}"
        return replace(predictions, provenance={**predictions.provenance, "endpoint": url}, warnings=notes)


def _wire_format(service: JsonService, options: EndpointOptions) -> WireFormat:
    of_model = OPEN_INFERENCE.fullmatch(service.url)
    if not of_model:
        return MlflowFormat(options)
    metadata = service.get(of_model[1])
    inputs = (metadata.get("inputs") if isinstance(metadata, dict) else None) or []
    if not all(isinstance(each, dict) and {"name", "shape", "datatype"} <= each.keys() for each in inputs):
        raise ModelError(f"its metadata is malformed: {str(metadata)[:200]}")
    return OpenInferenceFormat(options, inputs)


def _joined(parts: list[Outputs]) -> Outputs:
    """Concatenate the outputs of all batches."""
    shapes = [{name: output.shape[1:] for name, output in part.items()} for part in parts]
    if any(shape != shapes[0] for shape in shapes) or not shapes[0]:
        raise ModelError("its replies do not all have the same outputs")
    joined: dict[str, Any] = {}
    for name, shape in shapes[0].items():
        whole = np.concatenate([np.asarray(part[name]) for part in parts])
        joined[name] = whole if shape else pd.Series(whole).infer_objects()
    return joined
