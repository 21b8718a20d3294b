import json
import math
from dataclasses import fields

import numpy as np

from support import make_case
from support.results import judged, make_result, scores_with, verdict_on
from tabgate import Record, Result
from tabgate.compare.pooled_over_cases import with_pooled_loss


def test_a_record_comes_back_from_json_as_it_was():
    old, new = make_result(scores_with(1)), make_result(scores_with(0.5))
    verdict = verdict_on(new, old, update=True, accept_loss=True)
    record, _ = with_pooled_loss(judged(new, notes=("a loss",), when=7.0, checks=verdict.checks), verdict.losses[0])
    again = Record.from_json(json.loads(json.dumps(record.to_json(), allow_nan=False)))
    assert [each.name for each in fields(Record) if getattr(again, each.name) != getattr(record, each.name)] == []
    assert again.checks[0].rows_to_retrain > 400


def test_what_is_not_defined_is_null_in_json_and_nan_in_a_record():
    stored = make_result(np.full(400, np.nan)).summary()
    assert stored["metrics"]["roc_auc"] == [None] * 3
    assert math.isnan(Record.from_json(stored).metrics["roc_auc"].value)


def test_fields_that_an_older_store_lacks_or_a_newer_one_adds_do_no_harm():
    record = Record.from_json({"case": make_case().columns(), "task": "binary", "from_the_future": 1})
    assert (record.verdict, record.main_metric, record.checks, record.case) == ("measured", "roc_auc", (), make_case())


def test_a_result_is_restored_from_its_summary():
    result = make_result(scores_with(1))
    again = Result.restore(json.loads(json.dumps(result.summary())), result.stored_arrays())
    assert (again.case, again.metrics) == (result.case, result.metrics)
