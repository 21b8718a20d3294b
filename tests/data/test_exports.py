"""Files as other programs and Git leave them: each gives the right table, or a message with the real cause."""

import json
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

import tabgate
from support import make_case, mentions, prompts_of
from tabgate.core.settings import Settings
from tabgate.data.loading import TableLoader
from tabgate.data.number_parsing import MISSING
from tabgate.errors import DataError, ModelUnavailable

LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 12345\n"


def rows(classes=("stayed", "left"), count=90):
    random = np.random.RandomState(0)
    return pd.DataFrame({"usage": random.normal(size=count).round(3), "label": random.choice(classes, count)})


@pytest.fixture
def load(folder):
    def load(frame=None, file="t.csv", **declared):
        if frame is not None:
            frame.to_csv(file, index=False)
        tabgate.register_dataset("t", file=file, **declared)
        return TableLoader(Settings(root=folder)).load("t")

    return load


@pytest.mark.parametrize("classes", [("A", "B"), ("0", "1")])
def test_no_spelling_of_a_missing_value_becomes_a_class(load, classes):
    for word in {*map(str.upper, MISSING), "None", "NaT", "nan"}:
        frame = rows(classes)
        frame.loc[[3, 20, 41, 77], "label"] = word
        with pytest.raises(DataError, match=r"missing in data row 4 and 3 more.*drop_unlabelled"):
            load(frame)
        table = load(drop_unlabelled=True)
        assert (len(table.target), table.description.task) == (86, "binary"), word


@pytest.mark.parametrize(
    ("classes", "declared"),
    [
        (("None", "Fraud"), {}),
        (("+", "-"), {}),
        (("EU", "NA", "APAC"), {}),
        (("None", "Mild", "Severe"), {"keep": "label"}),
    ],
)
def test_such_a_word_is_a_class_where_it_has_to_be_or_is_declared(load, classes, declared):
    assert {values[0] for values in load(rows(classes), **declared).spellings} == set(classes)


def test_classes_keep_their_commonest_spelling_in_prompts_and_results(folder, evaluator, load):
    frame = rows(("EU", "McKay", "de Vries"))
    frame.loc[frame.label.eq("McKay").idxmax(), "label"] = "mckay"
    table = load(frame)
    assert list(table.description.names.values()) == ["de Vries", "EU", "McKay"]
    assert mentions(table.notes["note classes"], "EU", "McKay")
    (prompt, *_) = prompts_of(evaluator, make_case("smollm2-135m", dataset="t", shots=0))
    assert mentions(str(prompt), "label is EU", "label is McKay")
    assert load(positive="mckay").description.classes == ("label is not McKay", "label is McKay")


@pytest.fixture
def dated():
    days = pd.Timestamp("2023-01-01") + pd.to_timedelta(np.random.RandomState(0).permutation(90), "D")
    return rows().assign(opened=days.strftime("%Y-%m-%d"))


@pytest.mark.parametrize("count", [1, 30, 70])
def test_serial_numbers_among_dates_are_the_dates_that_they_stand_for(load, dated, count):
    clean = load(dated)
    serials = (pd.to_datetime(dated.opened) - pd.Timestamp("2023-01-19")).dt.days + 44945
    table = load(dated.assign(opened=dated.opened.mask(dated.index < count, serials.astype(str))))
    assert (table.fingerprint, table.description.kinds) == (clean.fingerprint, {"opened": "dates"})
    assert "data row 1" in table.notes["note serial opened"]


@pytest.mark.parametrize("stray", ["unknown", "99999", "19/01/2023", "2023-02-31", "0"])
def test_any_other_stray_cell_among_dates_is_refused_with_its_row(load, dated, stray):
    dated.loc[40, "opened"] = stray
    with pytest.raises(DataError, match=f"opened holds dates.*data row 41 has '{stray}'"):
        load(dated)
    assert load(missing=stray).description.kinds == {"opened": "dates"}


def test_a_missing_value_among_dates_is_missing(load, dated):
    dated.loc[40, "opened"] = "NULL"
    table = load(dated)
    assert (table.features.opened.isna().sum(), table.description.kinds) == (1, {"opened": "dates"})


@pytest.mark.parametrize(
    ("metadata", "data", "name"),
    [
        ("_delta_log/00000000000000000000.json", ".", "Delta Lake"),
        ("_delta_log/00000000000000000000.json", "year=2026", "Delta Lake"),
        ("metadata/v1.metadata.json", "data", "Iceberg"),
        (".hoodie/hoodie.properties", "2026/01", "Hudi"),
    ],
)
def test_a_folder_that_keeps_replaced_rows_is_refused_by_name(folder, metadata, data, name):
    for path in (folder / "lake" / metadata, folder / "lake" / data / "x"):
        path.parent.mkdir(parents=True, exist_ok=True)
    (folder / "lake" / metadata).write_text(json.dumps({}))
    for number in range(2):
        rows().to_parquet(folder / "lake" / data / f"part-{number}.parquet")
    for path in {"lake", f"lake/{data}"}:
        with pytest.raises(DataError, match=name):
            tabgate.evaluate(folder / path, "naive_argmax")


@pytest.mark.parametrize("stored", [None, b"0"])
def test_formulas_with_no_stored_value_are_named(folder, load, stored):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet("data")
    sheet.append([None, "usage", "label", "twice"])
    for number, row in enumerate(rows().itertuples(index=False), 2):
        sheet.append([None, *row, f"=B{number}*2"])
    book.save("written.xlsx")

    def save(value):
        with zipfile.ZipFile("written.xlsx") as source, zipfile.ZipFile("t.xlsx", "w") as copy:
            for name in source.namelist():
                data = source.read(name).replace(b"<v />", b"<v></v>").replace(b"<v/>", b"<v></v>")
                copy.writestr(name, data.replace(b"<v></v>", b"<v>%s</v>" % value) if value else data)

    save(stored)
    with pytest.raises(DataError, match=r"'twice' has formulas with no stored value.*D2"):
        load(file="t.xlsx")
    assert list(load(file="t.xlsx", drop="twice").features) == ["usage"]
    save(b"7")
    assert set(load(file="t.xlsx").features.twice) == {7}


@pytest.mark.parametrize("file", ["t.csv", "t.parquet", "t.xlsx", "t.arff", "parts/part-0.parquet"])
def test_a_git_lfs_pointer_in_place_of_a_table_is_named(folder, load, file):
    (folder / file).parent.mkdir(exist_ok=True)
    (folder / file).write_text(LFS_POINTER)
    with pytest.raises(DataError, match="git lfs pull"):
        load(file=file.partition("/")[0])


@pytest.mark.parametrize(("file", "spec"), [("m.joblib", "file:./m.joblib"), ("m/model.safetensors", "hf:./m")])
def test_so_is_one_in_place_of_a_model(folder, file, spec):
    (folder / "m").mkdir()
    (folder / "m/config.json").write_text("{}")
    (folder / file).write_text(LFS_POINTER)
    with pytest.raises(ModelUnavailable, match="git lfs pull"):
        tabgate.evaluate("iris", spec)


def test_a_merge_conflict_in_a_table_is_named(folder, load):
    lines = rows().to_csv(index=False).splitlines()
    (folder / "t.csv").write_text("\n".join([*lines[:5], "<<<<<<< HEAD", lines[5], "=======", ">>>>>>> b", *lines[6:]]))
    with pytest.raises(DataError, match="merge conflict at line 6"):
        load()


@pytest.mark.parametrize(
    ("pattern", "damage", "fact"),
    [
        ("*.json", lambda text: LFS_POINTER, "git lfs pull"),
        ("*.npz", lambda text: LFS_POINTER, "git lfs pull"),
        ("*.json", lambda text: text.replace("\n", "\n<<<<<<< HEAD\n=======\n>>>>>>> main\n", 1), "merge conflict"),
    ],
)
def test_a_golden_that_git_left_unusable_fails_by_name(team, pattern, damage, fact):
    team.scorer()
    team.accept()
    (path,) = (team.path / "golden").rglob(pattern)
    path.write_text(damage(path.read_text(errors="replace")))
    assert fact in team.fails().text


@pytest.mark.needs_studies
def test_a_misspelt_target_is_the_first_and_only_cause_in_every_study(project):
    rows().to_csv(project.path / "mine.csv", index=False)
    project.study("each_column", 'dataset="iris", shots=4, shift="single"')
    project.study("each_width", 'dataset="iris", shots=4, shift="project"')
    for files in (["cases"], ["cases/test_each_column.py", "cases/test_each_width.py"]):
        outcome = project.run(*files, "--bench-dataset=mine.csv", "--bench-target=labl")
        assert (outcome.ret, outcome.parseoutcomes()["errors"]) == (1, 1)
        assert "it has no column 'labl'" in outcome.text
        assert "name one" not in outcome.text
