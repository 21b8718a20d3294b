"""Each format is read back by a parser of its own, which has to find every value."""

import ast
import csv
import json
import re
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tabgate.errors import CannotRun
from tabgate.prompts.serializers import SERIALIZERS

TRAPS = [
    "missing",
    "a, b = c",
    "x. Answer is 1.",
    "a|b\\",
    "</td>&amp;",
    '"',
    "50% & $_{}~^",
    "two\nlines",
    " ",
    "it is",
]
TEXTS = st.one_of(st.sampled_from(TRAPS), st.text(st.sampled_from('ab ,.=|\\"&:\n'), max_size=6), st.text(max_size=8))
CELLS = st.one_of(st.none(), st.integers(-(10**9), 10**9), st.floats(allow_nan=False, allow_infinity=False), TEXTS)
QUOTED = r'"(?:\\.|[^"\\])*"'


@st.composite
def blocks(draw):
    names = draw(st.lists(TEXTS.filter(lambda name: name != "label"), min_size=1, max_size=3, unique=True))
    row = st.tuples(*[CELLS] * len(names), st.sampled_from("01")).map(list)
    return [*names, "label"], draw(st.lists(row, min_size=1, max_size=3))


def plain(text):
    return None if text == "missing" else json.loads(text) if text.startswith('"') else text


def sentences(pair, answer):
    def read(text):
        rows = []
        for line in text.split("\n"):
            body, _, label = line.removeprefix("Features are: ").rpartition(f". {answer} ")
            pairs = re.findall(pair.format(f"({QUOTED}|.+?)") + ", ", body + ", ")
            rows.append([*(plain(value) for _, value in pairs), label.removesuffix(".")])
        return [[*(plain(name) for name, _ in pairs), "label"], *rows]

    return read


def piped(text):
    lines = [re.findall(r"((?:\\.|[^|\\])+)\|", line[1:]) for line in text.split("\n")]
    return [[plain(re.sub(r"\\(.)", r"\1", cell).strip(" ")) for cell in line] for line in lines]


def markdown(text):
    header, rule, *rows = piped(text)
    assert set(rule) == {"---"}
    return [header, *rows]


def latex(text):
    words = {"textbackslash": "\\", "textasciitilde": "~", "textasciicircum": "^"}

    def unescaped(cell):
        assert not re.search(r"[&%$#_{}~^\\]", re.sub(r"\\\w+\{\}|\\[&%$#_{}]", "", cell))
        return re.sub(r"\\([a-z]+)\{\}|\\(.)", lambda match: match[2] or words[match[1]], cell)

    return [[plain(unescaped(cell)) for cell in line.removesuffix(r" \\").split(" & ")] for line in text.split("\n")]


def listed(text):
    rows = []
    for block in text.split("\n\n"):
        *items, question = block.split("\n")
        pairs = [re.fullmatch(rf"- ({QUOTED}|.+?) : (.*)", item).groups() for item in items]
        rows.append([*(plain(value) for _, value in pairs), question[-2]])
    return [[*(plain(name) for name, _ in pairs), "label"], *rows]


def records(text):
    rows = list(json.loads(text).values())
    return [list(rows[0]), *(list(row.values()) for row in rows)]


READERS = {
    "feat_val": sentences("{0} = {0}", "Answer is"),
    "feat_val_masked": sentences("{0} = {0}", "Answer is: y ="),
    "feat_name": sentences("the {0} is {0}", "Answer is"),
    "json": records,
    "datamatrix": ast.literal_eval,
    "markdown": markdown,
    "markdown_masked": markdown,
    "html": lambda text: [[plain(cell.text) for cell in row] for row in ElementTree.fromstring(text).iter("tr")],
    "latex": latex,
    "csv": lambda text: [list(map(plain, row)) for row in csv.reader(text.split("\n"), skipinitialspace=True)],
    "table": lambda text: [None, *piped(text)],
    "dict": lambda text: [list(columns := ast.literal_eval(text)), *zip(*columns.values(), strict=True)],
    "list": listed,
}


def as_text(rows):
    return [[cell if cell is None else str(cell) for cell in row] for row in rows]


@pytest.mark.parametrize("name", READERS)
@given(blocks())
def test_every_value_can_be_read_back(name, block):
    columns, rows = block
    header, *read = READERS[name](SERIALIZERS[name].render(columns, rows))
    assert as_text(read) == as_text(rows)
    if name.endswith("_masked"):
        assert all(re.fullmatch(r"(x|feature)_\d", title) for title in header[:-1])
    elif name != "table":
        assert header == columns


def test_all_thirteen_formats_and_the_list_are_there():
    general = {name for name in SERIALIZERS if not name.startswith("tabllm_")}
    assert general == {*READERS, "natural_language"}
    assert len(READERS) == 13


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("feat_val", "Features are: age = 39.5, job = missing. Answer is 0."),
        ("feat_val_masked", "Features are: x_1 = 39.5, x_2 = missing. Answer is: y = 0."),
        ("feat_name", "Features are: the age is 39.5, the job is missing. Answer is 0."),
        ("json_new", '{"0": {"age": 39.5, "job": null, "label": "0"}}'),
        ("markdown_new", "|age|job|label|\n|---|---|---|\n|39.5|missing|0|"),
        ("table", "| 39.5 | missing | 0 |"),
        ("CSV", "age, job, label\n39.5, missing, 0"),
    ],
)
def test_formats_look_as_llmtabbench_describes_them(name, expected):
    assert SERIALIZERS[name].render(["age", "job", "label"], [[39.5, None, "0"]]) == expected


def test_natural_language_prints_its_column_and_needs_it():
    render = SERIALIZERS["natural_language"].render
    assert (
        render(["age", "natural_language_data", "label"], [[39, "A nurse of 39.", "1"]])
        == "A nurse of 39. Answer is 1."
    )
    with pytest.raises(CannotRun, match="needs a column named natural_language_data"):
        render(["age", "label"], [[39, "1"]])
