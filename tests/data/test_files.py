import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tabgate import register_dataset
from tabgate.core.settings import Settings
from tabgate.data.loading import TableLoader
from tabgate.data.raw_table import LIMITS
from tabgate.data.splits.train_test import split_table
from tabgate.errors import DataError

CLEAN = """age,pay,city,branch,since,left
31,1200.5,São Paulo,007,2020-01-31,yes
45.5,-80,None,130,2021-02-03,no
,1234567,NA,012,2019-12-25,no
"""
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def load(folder, content, name="churn.csv", **fields):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    register_dataset("churn", **{"file": name, "target": "left"} | fields)
    return TableLoader(Settings(root=folder)).load("churn")


def saved(write):
    frame = pd.read_csv(
        io.StringIO(CLEAN), dtype={"branch": str}, keep_default_na=False, na_values="", parse_dates=["since"]
    )
    write(frame, buffer := io.BytesIO())
    return buffer.getvalue()


def test_a_file_is_read_into_numbers_text_and_class_indices(tmp_path):
    table = load(tmp_path, CLEAN)
    np.testing.assert_array_equal(table.features[["age", "pay"]].T, [[31, 45.5, np.nan], [1200.5, -80, 1234567]])
    assert table.features.city.tolist() == ["São Paulo", "None", "NA"]
    assert table.features.branch.tolist() == ["007", "130", "012"]
    assert table.target.tolist() == [1, 0, 0]
    assert table.notes == {
        "note classes": "the positive class is left = yes, in 1 of 3 rows",
        "note kinds": "the baselines encode since as dates; categorical=COLUMN turns that off",
    }


SAME = {
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": GERMAN,
    "grouped thousands": GERMAN.replace("1200", "1.200").replace("1234567", "1.234.567"),
    "grouped by spaces": GERMAN.replace("1200", "1\u00a0200").replace("-80", "\u221280"),
    "quoted numbers": CLEAN.replace("1200.5", '"$1,200.50"').replace("-80", "($80)"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", " , "),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "bom": "\ufeff" + CLEAN,
    "cp1252": CLEAN.encode("cp1252"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "title": "Who left, spring\nleft,right\n\n" + CLEAN,
    "separator hint": "sep=;\n" + GERMAN,
    "empty rows": CLEAN.replace("\n", "\n\n") + ",,,,,\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "letter case": CLEAN.replace("left", "LEFT").replace("age", "Age").replace("yes", "Yes").replace("no", "NO", 1),
    "digits": CLEAN.replace("yes", "1.0").replace("no", "0"),
    "booleans": CLEAN.replace("yes", "TRUE").replace("no", "FALSE"),
    "missing word": CLEAN.replace("\n,", "\nN/A,"),
    "dates": CLEAN.replace("2020-01-31", "31.01.2020")
    .replace("2021-02-03", "3.2.2021")
    .replace("2019-12-25", "25.12.2019"),
    "saved index": saved(lambda frame, file: frame.to_csv(file)),
    "index twice": saved(lambda frame, file: frame.reset_index(names="Unnamed: 0").to_csv(file)),
    "named index": saved(lambda frame, file: frame.reset_index().to_csv(file, index=False)),
    "row names of R": saved(lambda frame, file: frame.set_axis([1, 2, 3]).to_csv(file, index_label=False)),
}


@pytest.mark.parametrize("form", SAME)
def test_a_file_as_people_save_it_gives_the_same_table(tmp_path, form):
    table, clean = load(tmp_path, SAME[form]), load(tmp_path, CLEAN)
    assert (table.fingerprint, table.description) == (clean.fingerprint, clean.description)


def test_every_format_gives_the_same_table(tmp_path):
    header = "@relation r\n@attribute age numeric\n@attribute pay numeric\n@attribute city string\n"
    header += "@attribute branch {007,012,130}\n@attribute since string\n@attribute left {yes,no}\n@data\n"
    files = {
        "a.tsv": CLEAN.replace(",", "\t"),
        "a.parquet": saved(lambda frame, file: frame.set_axis([7, 5, 9]).to_parquet(file)),
        "a.XLSX": saved(lambda frame, file: frame.to_excel(file, startrow=2, startcol=1)),
        "a.arff": header + CLEAN.partition("\n")[2].replace("São Paulo", "'São Paulo'").replace("\n,", "\n?,"),
    }
    assert {load(tmp_path, content, name).fingerprint for name, content in files.items()} == {
        load(tmp_path, CLEAN).fingerprint
    }


@given(st.lists(st.floats(-1e12, 1e12), min_size=1, max_size=8), st.sampled_from([",.", ".,", " ,", "'."]))
def test_numbers_read_back_however_they_are_grouped(tmp_path, numbers, marks):
    written = [f"{number:,.2f}".translate(str.maketrans(",.", marks)) for number in [*numbers, 0]]
    table = load(tmp_path, "x;left\n" + "".join(f"{cell};{row % 2}\n" for row, cell in enumerate(written)))
    assert table.features.x.tolist() == [float(f"{number:.2f}") for number in [*numbers, 0]]


def column(*cells, separator=";"):
    return f"x{separator}left\n" + "".join(f"{cell}{separator}{row % 2}\n" for row, cell in enumerate(cells))


@pytest.mark.parametrize(
    ("content", "fields", "message"),
    [
        ("", {}, "it is empty"),
        ("\n \n", {}, "it is empty"),
        ("age,left\n", {}, "it has no rows"),
        (GERMAN, {"target": "gone"}, "no column 'gone'; its columns are 'age', 'pay'"),
        (CLEAN, {"shape": [4, 5]}, "expected 4 rows of 5 features, found 3 of 5"),
        (CLEAN, {"drop": "cty"}, "no column 'cty'"),
        (CLEAN.replace("yes", ""), {}, "the target left is missing in data row 1"),
        (CLEAN.replace("no", "NA", 1), {}, "the target left is missing in data row 2"),
        (CLEAN.replace("city", "AGE"), {}, "'age' appears twice"),
        ("x,left,\n1,yes,\n2,5,no\n", {}, "column 3 has values and no name, as in data row 2"),
        (CLEAN.replace("yes", "no"), {}, "one class only"),
        (CLEAN, {"positive": "gone"}, "no class 'gone'"),
        (CLEAN.replace("45.5", "45,5"), {}, "data row 2 has 7 cells and the header has 6"),
        (CLEAN + "Total\n", {}, "data row 4 has 1 cell"),
        ('left,note\n1,a\n0,"b\n1,c\n', {}, "a quote in line 3 is not closed"),
        ('note,left\n"a,1\nb,0\n"c,1\nd,0\n', {}, "a quote in line 2 is not closed"),
        ("x,left\n70,5,0\n82,3,1\n", {}, "decimal comma left unquoted"),
        ('x,y,left\n"1,2","40,500",0\n"3,4",7,1\n', {}, "'40,500', which may have"),
        (column("937", "1.074", separator="\t"), {}, "'1.074', which may have"),
        (column("1,234", "12"), {}, "'1,234', which may have a decimal mark or grouped thousands"),
        (column("1.234", "12"), {}, "'1.234', which may have a decimal mark or grouped thousands"),
        (column("1.5", "2,5"), {}, "x mixes decimal marks"),
        (column(*range(30), "twelve"), {}, "data row 31 has 'twelve'"),
        (column("x" * 100_001, "y"), {}, "over the limit of 100,000 characters in a cell"),
        ("left," + ",".join(f"x{place}" for place in range(5001)) + "\n", {}, "over the limit of 5,000 columns"),
        ("label,target\n1,0\n", {"target": ["label", "target"]}, "both 'label' and 'target' could be the target"),
        (bytes(range(256)) * 9, {}, "cannot read"),
    ],
    ids=lambda value: str(value)[-24:].encode("ascii", "ignore").decode().replace("\0", ""),
)
def test_a_wrong_file_is_refused_in_one_line_that_names_the_cause(tmp_path, content, fields, message):
    with pytest.raises(DataError, match=message) as caught:
        load(tmp_path, content, **fields)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.arff"])
def test_a_file_that_is_not_what_its_name_says_is_refused(tmp_path, name):
    with pytest.raises(DataError, match=f"cannot read .*{name}"):
        load(tmp_path, CLEAN, name)


def test_too_many_rows_are_refused_before_they_are_parsed(tmp_path, monkeypatch):
    monkeypatch.delattr("tabgate.data.readers.csv.frame_below_header")
    with pytest.raises(DataError, match="over the limit of 20,000,000 rows"):
        load(tmp_path, "x,left\n" + "1,0\n" * (LIMITS["rows"] + 200))


def test_a_declaration_settles_what_the_file_leaves_open(tmp_path):
    assert [load(tmp_path, column("1.234", "12"), decimal=mark).features.x[0] for mark in ".,"] == [1.234, 1234]
    assert load(tmp_path, column("1.234", "12", separator=",")).features.x[0] == 1.234
    assert load(tmp_path, column("Łódź", "Gdańsk").encode("cp1250"), encoding="cp1250").features.x[0] == "Łódź"

    def twice(frame, file):
        with pd.ExcelWriter(file) as book:
            frame.to_excel(book, sheet_name="old")
            frame[:2].to_excel(book, sheet_name="new")

    with pytest.raises(DataError, match="the sheets 'old', 'new' all have the target"):
        load(tmp_path, saved(twice), "a.xlsx")
    assert len(load(tmp_path, saved(twice), "a.xlsx", sheet="New").target) == 2


@pytest.mark.parametrize(
    ("cells", "expected", "told"),
    [
        (["0", "1", "2", "3+"], None, "x is read as categories, since beside its numbers data row 4 has '3+'"),
        (["01/02/2024", "03/04/2024"], None, "day and month"),
        (["Oslo", "OSLO", "Oslo"], ["Oslo"] * 3, "'OSLO' is read as 'Oslo'"),
        (["12%", "3,5 %"], [12, 3.5], "without its currency or percent sign"),
        (["None", "1", "2"], None, "data row 1 has 'None'"),
        (["$ -", "$5.50"], [0, 5.5], ""),
        (['"two\nlines" ', "b"], ["two\nlines", "b"], ""),
        (["AA", "Aa", "aa"], None, ""),
        (["None", "NA"], None, ""),
        (["$5", "€5"], None, ""),
        (["12345678901234567", "12345678901234568"], None, ""),
    ],
)
def test_doubtful_cells_are_kept_or_read_with_a_word(tmp_path, cells, expected, told):
    table = load(tmp_path, column(*cells))
    assert table.features.x.tolist() == (expected or cells)
    assert told in " ".join(table.notes.values())


@pytest.mark.parametrize(
    ("values", "fields", "labels", "told"),
    [
        ("stay go stay", {}, [1, 0, 1], "the positive class is left = stay"),
        ("stay go stay", {"positive": "GO"}, [0, 1, 0], "the positive class is left = go"),
        ("1 0 1", {"positive": False}, [0, 1, 0], "the positive class is left = 0"),
        ("churn no_churn", {}, [1, 0], "the positive class is left = churn"),
        ("Ja nein", {}, [1, 0], "the positive class is left = ja"),
        ("T N F", {}, [2, 1, 0], "left has 3 classes"),
        ("1.0 0.0", {"positive": "0.0"}, [0, 1], "the positive class is left = 0"),
        ("-1 1 Y", {}, [0, 1, 1], "the positive class is left = 1 or y"),
        ("10 9 Other", {}, [0, 1, 2], "left has 3 classes"),
        ("-1 0 1", {}, [0, 1, 2], "left has 3 classes"),
        ("a b c", {"positive": "b"}, [0, 1, 0], "the positive class is left = b"),
        ("1,5 2 7", {}, [1.5, 2, 7], "left is predicted as a number"),
        ("1 2 7", {"regression": True}, [1, 2, 7], "left is predicted as a number"),
    ],
)
def test_the_run_states_how_the_target_is_read(tmp_path, values, fields, labels, told):
    table = load(
        tmp_path, "x;left\n" + "".join(f"{row};{value}\n" for row, value in enumerate(values.split())), **fields
    )
    assert table.target.tolist() == labels
    assert table.notes["note classes"].startswith(told)


def test_a_test_file_holds_the_test_rows_in_any_order_of_its_columns(tmp_path):
    (tmp_path / "test.csv").write_text("LEFT;id;X\nyes;1;7,5\nno;2;8\n")
    table = load(tmp_path, "id;x;left\n7;1;0\n8;2;1\n9;3;0\n", test_file="test.csv", drop="id")
    train, test = split_table(table)
    assert (train.features.x.tolist(), test.features.x.tolist(), test.target.tolist()) == ([1, 2, 3], [7.5, 8], [1, 0])
    with pytest.raises(DataError, match="do not both have the columns 'id', 'y'"):
        load(tmp_path, "x,y,left\n1,1,0\n", test_file="test.csv")


def test_ids_and_leaks_are_refused_until_they_are_dropped_or_vouched_for(tmp_path):
    random = np.random.RandomState(0)
    left = np.sort(random.randint(2, size=200))
    honest = pd.DataFrame(
        {"pay": random.randint(10**5, size=200) + 30_000 * left, "kind": random.choice([*"ab"], 200), "left": left}
    )
    assert set(load(tmp_path, honest.to_csv(index=False)).notes) == {"note classes"}

    frame = honest.assign(ref=[f"R{row}" for row in range(200)], CustomerId=random.permutation(10**6)[:200])
    frame = frame.assign(reason=np.where(left, "moved", ""), days=random.rand(200) + left)
    text, odd = frame.to_csv(index=False), ["ref", "CustomerId", "reason", "days"]
    with pytest.raises(DataError, match=r"'ref', 'CustomerId' .* id, .*'reason', 'days' .*predicts"):
        load(tmp_path, text)
    with pytest.raises(DataError, match="--bench-drop days or"):
        load(tmp_path, text, keep=odd[:3])
    assert list(load(tmp_path, text, drop=odd).features) == ["pay", "kind"]
    assert list(load(tmp_path, text, keep=odd[:2], leaks=odd[2:]).features) == ["pay", "kind", *odd]


def test_copied_rows_are_refused_unless_chance_explains_them(tmp_path):
    random = np.random.RandomState(0)
    frame = pd.DataFrame({"pay": random.rand(300), "kind": random.choice([*"ab"], 300), "left": np.arange(300) % 2})
    oversampled = pd.concat([frame, frame[frame.left == 1][:40]]).to_csv(index=False)
    with pytest.raises(DataError, match=r"40 of its 340 rows repeat.*row 301"):
        load(tmp_path, oversampled)
    assert (
        load(tmp_path, oversampled, repeats="drop").fingerprint == load(tmp_path, frame.to_csv(index=False)).fingerprint
    )
    assert len(load(tmp_path, oversampled, repeats="keep").target) == 340
    assert len(load(tmp_path, frame.assign(pay=frame.pay.round(1)).to_csv(index=False)).target) == 300

    frame[150:].to_csv(tmp_path / "test.csv", index=False)
    with pytest.raises(DataError, match="50 of its 150 test rows repeat a training row"):
        load(tmp_path, frame[:200].to_csv(index=False), test_file="test.csv")
    ((train, test),) = load(tmp_path, frame[:200].to_csv(index=False), test_file="test.csv", repeats="drop").folds
    assert (len(train), len(test)) == (200, 100)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_few_signs_do_not_change_the_alphabet(tmp_path, encoding):
    table = load(tmp_path, column(*(f"{row},50 €" for row in range(200))).replace("x", "âge").encode(encoding))
    assert table.features["âge"][7] == 7.5
    assert ("note encoding" in table.notes) == (encoding != "utf-8")


def test_thousands_between_commas_are_read_with_a_word_and_a_row_of_totals_is_refused(tmp_path):
    text = column(*['"$40,000"', "$900"] * 10, separator=",") + "1,10\n"
    with pytest.raises(DataError, match="only data row 21 has the class '10'"):
        load(tmp_path, text)
    table = load(tmp_path, text, keep=["left", "x"])
    assert table.features.x[0] == 40_000
    assert "which is read as 40000" in table.notes["mark x"]


def test_a_test_file_with_other_labels_is_refused(tmp_path):
    (tmp_path / "test.csv").write_text("x,left\n1,a.\n2,b.\n")
    with pytest.raises(DataError, match=r"the classes 'a', 'b', and the test rows 'a\.', 'b\.'"):
        load(tmp_path, "x,left\n1,a\n2,b\n", test_file="test.csv")
