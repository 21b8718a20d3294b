"""Files whose habits once gave a wrong table, or a refusal with no way on."""

import numpy as np
import pandas as pd
import pytest

import tabgate
from support import mentions
from tabgate import register_dataset
from tabgate.cli import main
from tabgate.core.settings import Settings
from tabgate.data.loading import TableLoader
from tabgate.data.raw_table import LIMITS
from tabgate.data.sources.user_tables import register_paths
from tabgate.errors import DataError

FRAME = pd.DataFrame({"width": np.arange(12) + 0.5, "site": ["east", "west", "west"] * 4, "label": [0, 1] * 6})


@pytest.fixture
def load(tmp_path):
    def load(content, name="own.csv", **fields):
        if content is not None:
            (tmp_path / name).write_text(content)
        register_dataset("own", file=name, **fields)
        return TableLoader(Settings(root=tmp_path)).load("own")

    return load


def labelled(*labels):
    return "x,label\n" + "".join(f"{number},{label}\n" for number, label in enumerate(labels * 3))


@pytest.mark.parametrize(
    "text",
    [
        "1.5,2,sound\n3.5,4,faulty\n5.5,6,sound\n7.5,8,faulty\n",
        "3.5;4;faulty\n1.5;2;sound\n7.5;8;faulty\n",
        "red,big,sound\nblue,big,sound\nred,small,sound\nred,flat,faulty\nblue,small,faulty\n",
    ],
)
def test_a_row_is_not_taken_for_the_header(load, text):
    with pytest.raises(DataError, match="it has no header"):
        load(text, target="faulty")


@pytest.mark.parametrize("header", ["a,b,faulty", "0,1,faulty", "Made,2024,by us\na,b,faulty"])
def test_a_target_may_have_its_own_name_as_a_value(load, header):
    assert len(load(f"{header}\n1.5,2,sound\n3.5,4,faulty\n", target="faulty").target) == 2


def test_columns_may_be_named_by_measurements(load):
    assert list(load("400.5,401.5,label\n1,2,a\n3,4,b\n").features) == ["400.5", "401.5"]


@pytest.mark.parametrize(
    ("positive", "negative"),
    [
        ("+", "-"),
        ("HER2+", "HER2-"),
        ("ckd", "notckd"),
        ("Employed", "unemployed"),
        ("1. Yes", "2. no"),
        ("(a) yes", "(b) no"),
        ("maybe", "no"),
        ("2+", "0-1"),
        ("z", "y"),
    ],
)
def test_the_positive_class_is_the_one_that_reads_so(load, positive, negative):
    table = load(labelled(positive, negative))
    assert table.target[:2].tolist() == [1, 0]
    assert "--bench-positive chooses the other" in table.notes["note classes"]
    assert load(None, positive=negative).target[:2].tolist() == [0, 1]


def test_a_golden_from_another_reading_is_stale_and_the_cause_is_named(project):
    project.write("own.csv", labelled(*["ckd", "notckd"] * 10))
    options = ["--bench-dataset=own.csv", "--model", "logreg", "--bench-shots=all", "--bench-seeds=1"]
    # Which is how the file was read by the alphabet alone.
    assert project.run(*options, "--bench-positive=notckd", "--bench-update").ret == 0
    outcome = project.run(*options)
    assert "1 stale" in outcome.text
    assert mentions(outcome.text, "reading of the table changed", "-> ckd")


@pytest.mark.parametrize("hole", ["", "NA", "na", "?", "N/A"])
@pytest.mark.parametrize("values", [("kept", "sold"), (1.5, 2.25, 7.5)])
def test_rows_with_no_target_are_refused_or_left_out_on_request(load, hole, values):
    with pytest.raises(DataError, match=r"and 2 more.*drop_unlabelled=true"):
        load(labelled(*values, hole))
    table = load(None, drop_unlabelled=True)
    assert len(table.target) == 3 * len(values)
    assert table.notes["note unlabelled"].startswith("3 rows with no target")


def test_a_test_file_keeps_its_own_rows_when_some_are_left_out(load, tmp_path):
    (tmp_path / "test.csv").write_text("x,label\n100,\n101,a\n102,b\n")
    table = load(labelled("a", "", "b"), test_file="test.csv", drop_unlabelled=True)
    ((train, test),) = table.folds
    assert (len(train), table.features.x[test].tolist()) == (6, [101, 102])


def test_na_among_codes_is_a_class_with_a_warning(load):
    table = load(labelled("EU", "NA", "APAC"))
    assert (len(table.description.classes), "missing=NA" in table.notes["class na"]) == (3, True)


@pytest.mark.parametrize("labels", [("<=50K", "<=50K.", ">50K"), ("very high", "very_high", "low")])
def test_classes_that_differ_only_in_punctuation_are_refused(load, labels):
    with pytest.raises(DataError, match="different spellings"):
        load(labelled(*labels))
    assert len(load(labelled("C", "C+", "C-")).description.classes) == 3


def test_a_column_with_no_name_is_named_by_its_place(load):
    table = load("x,,label\n1,5,a\n2,6,b\n")
    assert (list(table.features), "no name column 2" in table.notes) == (["x", "column 2"], True)
    assert list(load(None, drop="column 2").features) == ["x"]


ARFF = """% made up
@RELATION own
@ATTRIBUTE 'share %' INTEGER[0,1] % of all
@attribute made DATE "yyyy-MM-dd"
@attribute size real (0, 10)
@attribute label{'5 % up',down} % the target
@data
0.25,2024-01-31,1.5,'5 % up',
1,"2024-02-01",?,down % checked
"""


def test_arff_is_read_as_weka_reads_it(load):
    table = load(ARFF, "own.arff")
    assert table.features.fillna(-1).to_numpy().tolist() == [[0.25, "2024-01-31", 1.5], [1, "2024-02-01", -1]]
    assert table.spellings == (("5 % up",), ("down",))
    with pytest.raises(DataError, match="line 11"):
        load(f"{ARFF}\n1,2024-02-02,2,sideways\n", "own.arff")


def test_a_folder_of_parts_is_one_table(load, tmp_path):
    FRAME.to_parquet(tmp_path / "lake/by_site", partition_cols=["site"])
    (tmp_path / "lake/spark").mkdir()
    (tmp_path / "lake/spark/_SUCCESS").touch()
    for number, part in enumerate([FRAME[:5], FRAME[5:]]):
        part.to_parquet(tmp_path / f"lake/spark/part-{number}.snappy.parquet", index=False)
    assert register_paths(["lake"], tmp_path, {}) == ["by_site", "spark"]
    for name in ("by_site", "spark"):
        features = TableLoader(Settings()).load(name).features.sort_values("width", ignore_index=True)
        pd.testing.assert_frame_equal(features, FRAME[["width", "site"]])
    FRAME.assign(extra=1).to_parquet(tmp_path / "lake/spark/part-2.parquet")
    with pytest.raises(DataError, match="do not both have the columns 'extra'"):
        load(None, "lake/spark")


def test_a_named_index_is_a_column_of_a_file_and_is_mentioned_for_a_frame(load, tmp_path):
    FRAME.set_index(["width", "site"]).to_parquet(tmp_path / "own.parquet")
    assert list(load(None, "own.parquet").features) == ["width", "site"]
    result = tabgate.evaluate(FRAME.set_index("width"), "logreg-plain", shots=4)
    assert any("reset_index()" in caveat.text for caveat in result.caveats)


def test_a_long_list_is_written_whole_and_bytes_are_refused_by_name(load, tmp_path):
    traces = [[*[0] * 600, 70 + row, *[0] * 600] for row in range(12)]
    FRAME.assign(trace=traces, digest=b"\xff\xfe").to_parquet(tmp_path / "own.parquet")
    with pytest.raises(DataError, match="the column digest holds bytes"):
        load(None, "own.parquet")
    assert load(None, "own.parquet", drop="digest").features.trace.nunique() == 12


def test_a_sheet_that_describes_the_columns_is_passed_over(load, tmp_path, capsys):
    with pd.ExcelWriter(tmp_path / "own.xlsx") as book:
        pd.DataFrame({"name": list(FRAME), "about": "text"}).to_excel(book, sheet_name="Legend", index=False)
        FRAME.to_excel(book, sheet_name="Rows", index=False)
    assert len(load(None, "own.xlsx").target) == 12
    with pd.ExcelWriter(tmp_path / "two.xlsx") as book:
        FRAME.to_excel(book, sheet_name="2025", index=False)
        FRAME.to_excel(book, sheet_name="2026", index=False)
    assert main(["show", str(tmp_path / "two.xlsx")]) == 1
    assert "--bench-declare sheet=NAME" in capsys.readouterr().err
    assert main(["show", str(tmp_path / "two.xlsx"), "--bench-declare", "sheet=2026", "--bench-target", "label"]) == 0


def test_one_file_under_two_names_is_one_table(tmp_path):
    (tmp_path / "tables").mkdir()
    FRAME.to_csv(tmp_path / "own.csv")
    (tmp_path / "tables/own.csv").symlink_to(tmp_path / "own.csv")
    assert register_paths(["tables", "own.csv", "./tables/../own.csv"], tmp_path, {}) == ["own"]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(("what", "limit"), [("rows", 30), ("cells", 60)])
def test_a_file_just_over_a_limit_is_refused_before_its_rows_are_parsed(load, monkeypatch, end, what, limit):
    monkeypatch.setitem(LIMITS, "rows", 40)
    monkeypatch.setitem(LIMITS, what, limit)
    text = labelled(*"ab" * 5)
    assert len(load(text.replace("\n", end)).target) == 30
    monkeypatch.delattr("tabgate.data.readers.csv.frame_below_header")
    with pytest.raises(DataError, match=f"over the limit of {limit} {what}"):
        load(f"{text}1,a\n".replace("\n", end))


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("header_range.arff", (60, 2)),
        ("header_date.arff", (60, 3)),
        ("header_comment.arff", (60, 2)),
        ("trailing_comma.arff", (60, 2)),
        ("named_index.parquet", (60, 2)),
        ("partitioned.parquet", (60, 3)),
        ("parts.parquet", (60, 2)),
        ("unnamed_column.csv", (60, 3)),
        ("description_first.xlsx", (60, 2)),
    ],
)
def test_each_reported_file_is_read_whole(shared, name, shape):
    (dataset,) = register_paths([name], shared / "inputs", {})
    assert TableLoader(Settings()).load(dataset).features.shape == shape


@pytest.mark.parametrize("name", ["duration.parquet", "timestamp.csv"])
def test_the_baselines_can_use_a_reported_files_times(shared, name):
    assert tabgate.evaluate(shared / "inputs" / name, "logreg,search_steps=0", shots="all", rows="all").roc_auc > 0.9
