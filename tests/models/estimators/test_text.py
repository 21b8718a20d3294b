"""Free text, dates and durations, for the baselines."""

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier

import tabgate
from tabgate.data.sources.catalog import register_published_datasets

ROWS = 240


def declared(tmp_path, name, column, labels, **fields):
    pd.DataFrame({"note": column, "label": labels.astype(int)}).to_csv(tmp_path / f"{name}.csv", index=False)
    tabgate.register_dataset(name, file=tmp_path / f"{name}.csv", keep="note", repeats="keep", **fields)
    return name


def columns():
    numbers = np.random.default_rng(0).permutation(ROWS)
    late = numbers >= ROWS / 2
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(numbers * 6, "D")
    spans = pd.to_timedelta(numbers * 301, "s")
    return late, [
        ("free text", [f"order {at * 7919} came {'broken' if bad else 'intact'} today" for at, bad in enumerate(late)]),
        ("dates", days.strftime("%Y-%m-%d")),
        ("dates", days.strftime("%d.%m.%Y")),
        ("dates", days.strftime("%Y-%m-%dT%H:%M:%S.25+01:00")),
        ("durations", spans.astype(str)),
        ("durations", [span.isoformat() for span in spans]),
        ("durations", [f"{number // 60}:{number % 60:02}:00" for number in numbers]),
    ]


LABELS, COLUMNS = columns()


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "column"), COLUMNS)
def test_a_column_with_a_new_value_in_every_row_is_learnt_from(tmp_path, kind, column):
    column = pd.Series(column).mask(np.arange(ROWS) % 60 == 0)
    result = tabgate.evaluate(declared(tmp_path, "own", column, LABELS), "logreg,search_steps=0")
    assert result.roc_auc > 0.95
    assert result.provenance["encoding"] == f"note as {kind}"
    assert tabgate.evaluate("own", "logreg,search_steps=0", shots=2).invalid_rate == 0
    as_before = tabgate.evaluate(
        declared(tmp_path, "plain", column, LABELS, categorical="note"), "logreg,search_steps=0"
    )
    assert as_before.roc_auc < 0.6


def test_a_class_of_the_users_gets_it_and_their_own_pipeline_and_published_baselines_do_not(tmp_path):
    name = declared(tmp_path, "own", COLUMNS[0][1], LABELS)
    tabgate.register_model("mine", DummyClassifier())
    assert tabgate.evaluate(name, "sklearn:sklearn.svm.SVC").roc_auc > 0.95
    assert ["encoding" in tabgate.evaluate(name, model).provenance for model in ("mine", "logreg-plain")] == [False] * 2


@pytest.mark.parametrize("values", [["2D", "3D"], ["a flat of my own", "a rented flat"], [f"C{n}" for n in range(99)]])
def test_categories_stay_categories(tmp_path, evaluator, values):
    assert evaluator.tables.load(declared(tmp_path, "own", np.resize(values, ROWS), LABELS)).description.kinds == {}


def test_a_published_table_keeps_its_encoding(tmp_path, evaluator):
    declared(tmp_path, "own", COLUMNS[0][1], LABELS)
    (tmp_path / "suite.toml").write_text(f'published.file = "{(tmp_path / "own.csv").as_posix()}"')
    register_published_datasets(tmp_path / "suite.toml")
    assert [bool(evaluator.tables.load(name).description.kinds) for name in ("own", "published")] == [True, False]


@pytest.mark.slow
@pytest.mark.parametrize("model", ["logreg", "gboost,search_steps=0"])
def test_youtube_spam_is_learnt_from_its_text(shared, model):
    """Without the date and the video: a missing date gives spam away."""
    path = shared / "data/structured/youtube_spam.csv"
    tabgate.register_dataset("spam", file=path, target="CLASS", drop=["DATE", "VIDEO"], repeats="drop")
    assert tabgate.evaluate("spam", model).roc_auc > 0.9
