"""Files of predictions: the join by id, and which column is whose score."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, balanced_accuracy_score, mean_absolute_error

import tabgate
from support import fraud
from support.fraud import from_text
from tabgate.errors import CannotRun, DataError, ModelError

pytestmark = pytest.mark.usefixtures("folder")

CHANCES = [0.1, 0.8, 0.3, 0.6]


def table(ids="abcd", labels="0101"):
    return "txn,fraud\n" + "".join(f"{each},{label}\n" for each, label in zip(ids, labels, strict=True))


def scored(ids="abcd", header="score", cells=CHANCES):
    """In reverse order."""
    return f"txn,{header}\n" + "".join(reversed([f"{each},{cell}\n" for each, cell in zip(ids, cells, strict=True)]))


def chances_of(result):
    return result.predictions.probabilities[:, 1].tolist()


@pytest.mark.parametrize("name", ["scores.csv", "scores.parquet"])
def test_a_shuffled_file_gets_scikit_learns_numbers_and_is_read_anew_each_time(name):
    rows = fraud.declare(fraud.transactions(1500))
    for noise in (0.3, 3.0):
        own = fraud.scores(rows, noise)
        fraud.write(name, rows.sample(frac=1, random_state=0), score=own)
        result = fraud.evaluate(f"predictions:{name}")
        assert result.average_precision == pytest.approx(average_precision_score(rows.fraud, own))
    assert "txn" not in result.features


@pytest.mark.parametrize(
    "text",
    [
        "Scores of 3 May\n\nTXN;Score\na;0,1\n;\nb;0,8\nc;0,3\nd;0,6\n",
        "\ufefftxn\tscore\r\n a \t10%\r\nb\t80%\r\nc\t30%\r\nd\t60%\r\n",
        ",txn,score\n0,a,0.1\n1,b,0.8\n2,c,3e-1\n3,d,.6\n",
        '"","txn","score"\n"1","a",0.1\n"2","b",0.8\n"3","c",0.3\n"4","d",0.6\n',
        "txn,fraud,score,run,cents\na,0,0.1,may,12\nb,1,0.8,may,13\nc,0,0.3,may,12\nd,1,0.6,may,40\n",
    ],
    ids=["title and commas", "percentages", "pandas' index", "R", "with the labels and other columns"],
)
def test_a_file_as_people_save_it_gives_the_clean_ones_scores(text):
    assert chances_of(from_text(table(), text)) == pytest.approx(CHANCES)


@pytest.mark.parametrize(
    ("in_table", "in_file"),
    [
        (["007", "010", "0", "42"], ["7", "10", "0", "42"]),
        (["1", "2", "3", "4"], ["1.0", "2.0", "3.00", "004"]),
        (["1.1", "1.10", "NA", "nan"], None),
        (["7", "007", "07", "7.0"], None),
        ([str(2**53 + step) for step in range(4)], None),
        (["a", "A", "?", "null"], None),
    ],
)
def test_ids_that_a_spreadsheet_changed_match_and_distinct_ones_never_merge(in_table, in_file):
    assert chances_of(from_text(table(in_table), scored(in_file or in_table))) == pytest.approx(CHANCES)


def test_large_integers_in_parquet_keep_their_digits_and_floats_are_refused():
    ids = [2**60 + step for step in range(4)]
    from_text(table(ids), scored(ids))
    pd.DataFrame({"txn": ids, "score": CHANCES})[::-1].to_parquet("scores.parquet")
    assert chances_of(fraud.evaluate("predictions:scores.parquet")) == pytest.approx(CHANCES)
    pd.DataFrame({"txn": np.array(ids, dtype=float), "score": CHANCES}).to_parquet("scores.parquet")
    with pytest.raises(ModelError, match="stored as floats"):
        fraud.evaluate("predictions:scores.parquet")


@pytest.mark.parametrize(
    ("in_table", "text", "cause"),
    [
        ("abcd", scored("abc", cells=CHANCES[:3]), r"no row for the table's data row 4 \(id 'd'\)"),
        ("abcd", scored() + "b,0.5\n", "'b' is doubled, in data rows 3 and 5"),
        ("abcd", scored() + "z,0.5\n", r"lacks the ids of its data row 5 \(id 'z'\).*unknown_ids=ignore"),
        ("abcd", scored() + ",0.5\n", "empty in data row 5"),
        ("abcd", scored("ABCD"), "'a' and 'A' differ only in letter case"),
        (["1.10", "2", "3", "4"], scored(["1.1", "2", "3", "4"]), "'1.10' and '1.1' are the same as numbers"),
        (["1.10", "1.1", "3", "4"], scored(["1.1", "1.1", "3", "4"]), "doubled.*save them as text"),
        (["007", "7", "3", "4"], scored(["7", "3", "4"], cells=CHANCES[:3]), r"no row .*id '007'.*same as numbers"),
        (["123456789012345678", "2", "3", "4"], scored(["1.23457E+17", "2", "3", "4"]), "rounded by a spreadsheet"),
        (
            "abcd",
            scored(cells=[0.1, 1.8, 0.3, -0.2]),
            r"outside 0 to 1 in data rows 3 \(id 'b'\) and 1.*scores=margins",
        ),
        ("abcd", scored(cells=[0.1, "", 0.3, 0.6]), r"no prediction in data row 3 \(id 'b'\)"),
        ("abcd", scored(cells=[0.1, "error", 0.3, 0.6]), r"not a number in data row 3 .*'error'"),
        ("abcd", scored(header="pred", cells=["0", "1", "maybe", "2"]), "data row"),
        ("abcd", scored().replace("txn", "key"), "no column 'txn'"),
    ],
)
def test_a_fault_names_its_rows_and_its_cause(in_table, text, cause):
    with pytest.raises(ModelError, match=cause):
        from_text(table(in_table), text)


def test_options_name_the_id_and_the_column_and_allow_other_rows_and_other_scores():
    text = "key,v1,v2\nz,0,0\n" + "".join(
        f"{each},0.5,{np.log(p / (1 - p))}\n" for each, p in zip("abcd", CHANCES, strict=True)
    )
    options = "id=key,column=v2,unknown_ids=ignore"
    assert chances_of(from_text(table(), text, f"{options},scores=log_odds")) == pytest.approx(CHANCES)
    ranked = from_text(table(), text, f"{options},scores=margins")
    assert (ranked.average_precision, "log_loss" in ranked.metrics) == (1, False)
    assert from_text(table(), scored(), "threshold=0.3").predictions.values.tolist() == [0, 1, 1, 1]


BOTH = [f"{chance},{1 - chance:.1f}" for chance in CHANCES]
WORDS = ["stayed", "churned"] * 2


@pytest.mark.parametrize(
    ("labels", "header", "cells", "options"),
    [
        ("0101", "1,0", BOTH, ""),
        ("0101", "prob_1,prob_0", BOTH, ""),
        ("0101", "p1,p0", BOTH, ""),
        ("0101", "p_0", [1 - chance for chance in CHANCES], ""),
        ("0101", "fraud", CHANCES, ""),
        (["no", "yes"] * 2, "P(Yes),P(No)", BOTH, ""),
        (["no", "yes"] * 2, ".pred_yes,.pred_no", BOTH, ""),
        (["no", "yes"] * 2, "xgb", CHANCES, ""),
        (WORDS, "churned,stayed", BOTH, ""),
        (WORDS, "churned_probability", CHANCES, ""),
        (WORDS, "score", CHANCES, "positive=churned"),
    ],
)
def test_a_class_goes_by_its_name_wherever_its_column_stands(labels, header, cells, options):
    result = from_text(table(labels=labels), scored(header=header, cells=cells), options)
    assert result.predictions.probabilities[np.arange(4), result.labels] == pytest.approx([0.9, 0.8, 0.7, 0.6])


@pytest.mark.parametrize(
    ("labels", "header", "cells", "cause"),
    [
        (WORDS, "score", CHANCES, "unclear which of the classes 'churned', 'stayed'"),
        ("1212", "score", CHANCES, "unclear which of the classes"),
        ("0101", "p_not_fraud", CHANCES, "unclear which of the classes"),
        (WORDS, "0,1", BOTH, "class of each of its columns '0', '1' is unclear"),
        ("1212", "p_0,p_1", BOTH, "is unclear"),
        ("0101", "score,score_v2", BOTH, "is unclear.*column=NAME"),
        ("0101", "p_0,p_1", ["0.5,0.9"] * 4, "do not add up to 1"),
        ("0101", "prediction_label,prediction_score", ["0,0.9", "1,0.8", "0,0.7", "1,0.6"], "each row's own decision"),
    ],
)
def test_a_column_whose_class_is_unclear_is_refused(labels, header, cells, cause):
    with pytest.raises(ModelError, match=cause):
        from_text(table(labels=labels), scored(header=header, cells=cells))


def test_several_classes_go_by_name_and_add_up_where_the_table_joins_them():
    labels = table("abcdef", ["gold", "iron", "tin"] * 2)
    text = scored("abcdef", "p_tin,p_gold,p_iron", ["0.1,0.7,0.2", "0.2,0.3,0.5", "0.6,0.3,0.1"] * 2)
    assert from_text(labels, text).predictions.probabilities[0] == pytest.approx([0.7, 0.2, 0.1])
    assert chances_of(from_text(labels, text, positive="tin"))[:3] == pytest.approx([0.1, 0.2, 0.6])
    with pytest.raises(ModelError, match="named for the classes 'tin'"):
        from_text(labels, text.replace("p_tin", "p_zinc"))


def test_labels_alone_get_the_metrics_of_decisions_and_a_reason_for_the_rest():
    result = from_text(table(labels=WORDS), scored(header="fraud", cells=["Stayed", "churned", "churned", "churned"]))
    assert result.main_metric == "balanced_accuracy"
    assert result.balanced_accuracy == balanced_accuracy_score([0, 1, 0, 1], [0, 1, 1, 1])
    assert set(result.metrics) == {"accuracy", "balanced_accuracy", "f1", "mcc"}
    for name in ("roc_auc", "average_precision", "log_loss", "recall@0.3"):
        with pytest.raises(AttributeError, match="gives only labels"):
            getattr(result, name)


def test_decisions_beside_scores_are_the_models_own():
    result = from_text(table(), scored(header="score,prediction", cells=["0.1,0", "0.8,1", "0.3,1", "0.6,1"]))
    assert (result.roc_auc, result.accuracy) == (1, 0.75)


def test_a_regression_takes_a_number_and_passes_over_a_copy_of_the_truth():
    truth, own = [1.5, 2.5, 30.0, 4.0], [1.0, 3.0, 20.0, -4.0]
    text = scored(header="actual,estimate", cells=[f"{one},{other}" for one, other in zip(truth, own, strict=True)])
    assert from_text(table(labels=truth), text).mae == pytest.approx(mean_absolute_error(truth, own))


def test_it_needs_ids_and_rows_that_are_known_to_be_new():
    rows = fraud.transactions(200)
    fraud.write("scores.csv", rows, score=fraud.scores(rows))
    with pytest.raises(CannotRun, match="declares none"):
        tabgate.evaluate(rows.drop(columns="txn"), "predictions:scores.csv", target="fraud")
    with pytest.raises(ModelError, match="held_out=true"):
        tabgate.evaluate(rows, "predictions:scores.csv", target="fraud", id="txn")
    # Nothing can have been trained on a table of labels alone.
    assert tabgate.evaluate(rows[["txn", "fraud"]], "predictions:scores.csv", target="fraud", id="txn").n_test == 200


def test_a_table_refuses_a_doubled_id_also_across_its_two_files():
    Path("train.csv").write_text(table("wxya"))
    with pytest.raises(DataError, match="'a' is doubled, in data rows 4 and 5"):
        from_text(table(), scored(), file="train.csv")
