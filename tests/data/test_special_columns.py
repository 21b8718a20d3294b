"""The id, the weight, the group, the costs and the threshold of a table."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import precision_recall_curve, roc_auc_score

import tabgate
from support import fraud
from tabgate.data.dataset_declaration import Dataset
from tabgate.data.readers import csv
from tabgate.data.row_ids import hash_texts, rehash
from tabgate.errors import CannotRun, DataError, ModelError, UsageError

pytestmark = pytest.mark.usefixtures("folder")

SCORES = "predictions:scores.csv"


@pytest.fixture
def rows():
    frame = fraud.transactions(600)
    fraud.write("scores.csv", frame, score=fraud.scores(frame))
    return frame


def test_the_hashes_that_goldens_hold_never_change():
    hashes = hash_texts(pd.Series(["7", "kunde-\u00e4"]))
    assert [*hashes.tolist(), *rehash(hashes, 1).tolist()] == [
        639464881952108352,
        16442494374189690302,
        10502357912620517000,
        7102004276122032185,
    ]


def test_a_row_of_weight_zero_changes_no_value_and_no_interval(rows):
    rows["worth"] = np.where(rows.index % 4, rows.amount, 0)
    fraud.declare(rows, weight="worth", costs={"false_positive": 1})
    with_them = fraud.evaluate(SCORES)
    assert with_them.roc_auc == pytest.approx(roc_auc_score(rows.fraud, fraud.scores(rows), sample_weight=rows.worth))
    assert "worth" not in with_them.features

    fraud.declare(rows[rows.worth > 0], weight="worth", costs={"false_positive": 1})
    assert fraud.evaluate(f"{SCORES},unknown_ids=ignore").metrics == with_them.metrics


def test_a_group_widens_the_interval_is_no_feature_and_stays_on_one_side(rows, evaluator):
    orders = rows.loc[rows.index.repeat(4)].reset_index(drop=True)
    orders = orders.assign(customer="c" + orders.txn.astype(str), txn=orders.index)
    orders.loc[::2, "customer"] = orders.customer.str.upper()
    fraud.write("scores.csv", orders, score=fraud.scores(orders))
    widths = []
    for fields in ({"drop": "customer"}, {"group": "customer"}):
        fraud.declare(orders, **fields)
        _, low, high = fraud.evaluate(SCORES).metrics["average_precision"]
        widths.append(high - low)
    assert widths[1] == pytest.approx(2 * widths[0], rel=0.1)

    for ids in ({"id": "txn"}, {"drop": "txn"}):
        result = tabgate.evaluate(orders, "logreg-plain", target="fraud", group="customer", repeats="keep", **ids)
        assert set(np.bincount(result.rows // 4)) == {0, 4}
        assert "customer" not in result.features


def test_costs_come_from_numbers_columns_and_a_matrix(rows):
    decided = fraud.scores(rows) > 0.5
    expected = (5 * (decided & (rows.fraud == 0)) + rows.amount * (~decided & (rows.fraud == 1))).mean()
    for costs in ({"false_positive": 5, "false_negative": "Amount"}, {"0": {"1": "5"}, "1": {"0": "amount"}}):
        fraud.declare(rows, costs=costs)
        result = fraud.evaluate(SCORES)
        assert result.expected_cost == pytest.approx(expected)
        assert "amount" in result.features


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"weight": "risk"}, "risk, which is negative in data rows"),
        ({"weight": "gap"}, "gap, which is missing in data row 3"),
        ({"weight": "region"}, "should hold numbers"),
        ({"group": "gap"}, "gap, which is missing in data row 3"),
        ({"group": "household"}, "group names 'household'"),
        ({"weight": "fraud"}, "names the target"),
        ({"costs": {"false_negative": "risk"}}, "negative"),
        ({"costs": {"2": {"1": 5}}}, "the class '2'"),
        ({"costs": {"false_negativ": 1}}, "false_negative"),
        ({"costs": {"true_positive": -20}}, "gain"),
        ({"threshold": 30}, "between 0 and 1"),
        ({"threshold": "cost"}, "needs costs"),
        ({"weight": "amount", "subgroups": "amount"}, "cannot be a feature"),
    ],
)
def test_a_wrong_declaration_names_the_cause(rows, fields, cause):
    def run():
        fraud.declare(rows.assign(gap=rows.amount.mask(rows.index == 2)), **fields)
        fraud.evaluate(SCORES)

    with pytest.raises((DataError, UsageError), match=cause):
        run()


def test_with_ids_a_random_split_and_its_examples_ignore_the_order_and_keep_their_rows_as_the_table_grows():
    def answers(frame, **axes):
        result = tabgate.evaluate(frame, "logreg-plain", target="fraud", id="txn", **axes)
        return pd.Series(result.predictions.scores, frame.txn.to_numpy()[result.rows]).sort_index()

    whole = fraud.transactions(900)
    for axes in ({"shots": "all"}, {"shots": 16, "rows": 50}):
        pd.testing.assert_series_equal(answers(whole, **axes), answers(whole.sample(frac=1, random_state=0), **axes))
    early, later = answers(whole[:600]).index, answers(whole).index
    assert early.equals(later[later < 1600])
    assert len(later) == pytest.approx(300, rel=0.15)


def test_a_threshold_is_chosen_on_the_validation_rows_whatever_the_test_labels_are(rows):
    validation = fraud.transactions(800, seed=5, first_id=5000)
    both = pd.concat([rows, validation])
    fraud.write("validation.csv", validation)
    fraud.write("scores.csv", both, score=fraud.scores(both))
    precision, recall, thresholds = precision_recall_curve(validation.fraud, fraud.scores(validation))
    expected = thresholds[recall[:-1] == recall[precision >= 0.8].max()].max()

    for labels in (rows.fraud, np.roll(rows.fraud, 1)):
        fraud.declare(rows.assign(fraud=labels), file="validation.csv", threshold="precision@0.8")
        result = fraud.evaluate(SCORES)
        assert result.provenance["threshold"].startswith(f"{expected:.6g}, chosen for precision@0.8 on 800 rows")
        assert result.predictions.values.tolist() == (fraud.scores(rows) >= expected).tolist()


def test_a_threshold_is_never_chosen_on_test_rows_or_made_up(rows):
    fraud.declare(rows, threshold="f1")
    with pytest.raises(CannotRun, match="never chosen on test rows"):
        fraud.evaluate(SCORES)
    fraud.write("scores.csv", rows, score=0.5)
    fraud.write("validation.csv", rows[:300])
    fraud.declare(rows[300:], file="validation.csv", threshold="precision@0.9")
    with pytest.raises(ModelError, match=r"no threshold gives .* precision@0.9"):
        fraud.evaluate(SCORES)


@pytest.mark.parametrize("shots", [16, "all"])
def test_a_model_that_is_fitted_here_gets_a_threshold_from_rows_that_it_was_not_shown(rows, shots):
    asked = []

    class Spy(tabgate.Provider):
        def predict(self, model, problem, backends, progress):
            asked.append((set(problem.examples.features.index), set(problem.test.index)))
            return tabgate.Predictions(np.zeros(len(problem.test)), problem.test.risk.to_numpy())

    tabgate.register_provider("spy", Spy())
    result = tabgate.evaluate(rows, "spy:it", target="fraud", id="txn", threshold="recall@0.9", shots=shots)
    (_, test_rows), *for_the_threshold = asked
    assert len(for_the_threshold) == (3 if shots == "all" else 1)
    assert not any(held & (shown | test_rows) for shown, held in for_the_threshold)
    assert result.recall == pytest.approx(0.9, abs=0.1)
    threshold = float(result.provenance["threshold"].partition(",")[0])
    assert result.predictions.values.tolist() == (expit(result.predictions.scores) >= threshold).tolist()


@pytest.mark.parametrize(
    ("line", "is_regular"),
    [
        ("7,  a b ,1", True),
        ('7,"a,""b""",1', True),
        ('7, "a, b" ,1', False),
        ('7,"two\nlines",1', False),
        ("", False),
        (",,", False),
        ("x,note,label", False),
        ("7,a,1,", False),
    ],
)
def test_a_long_file_is_read_the_same_by_arrow_and_line_by_line(line, is_regular, monkeypatch):
    lines = ["A title", "x,note,label", *(f"{row},word,{row % 2}" for row in range(1200))]
    Path("long.csv").write_text("\r\n".join([*lines[:1100], line, *lines[1100:], "", ""]), newline="")
    read_regular, taken = csv._read_regular, []
    monkeypatch.setattr(csv, "_read_regular", lambda *given: taken.append(read_regular(*given)) or taken[0])
    quick = csv.read_csv(Path("long.csv"), Dataset(name="long"))
    monkeypatch.setattr(csv, "_read_regular", lambda *given: None)
    slow = csv.read_csv(Path("long.csv"), Dataset(name="long"))
    pd.testing.assert_frame_equal(quick.frame, slow.frame)
    assert (taken[0] is not None) == is_regular
