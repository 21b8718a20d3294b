"""Names, order, decimals, captions and colours, from the settings, the command line and Python."""

import re

import pandas as pd
import pytest
from matplotlib.colors import to_hex
from sklearn.naive_bayes import GaussianNB

import tabgate
from support import mentions
from tabgate.cli import main
from tabgate.errors import UsageError
from tabgate.reports.figures import COLUMN_WIDTH

AXES = {"shots": [8, 16], "seed": [1, 2], "rows": 60, "progress": False}
STYLE = """
report.against = "knn"
report.decimals = 2
report.names = { knn = "Neighbours & co", breast_cancer = "Tumours", dataset = "Table" }
report.order = ["mine", "logreg"]
report.captions.shots = "100% ours."
report.labels.shots = "tab:main"
report.colours.mine = "#123456"
"""


@pytest.fixture(autouse=True)
def cases(folder):
    tabgate.register_model("mine", GaussianNB())
    return tabgate.run("breast_cancer", ["logreg", "knn", "mine"], **AXES).cases


def test_the_settings_reach_every_table(folder, cases):
    (folder / "pyproject.toml").write_text(f"[tool.tabgate]\n{STYLE}")
    assert main(["report"]) == 0
    means = cases.query("shots == 8").groupby("model").roc_auc.mean()
    latex = (folder / "reports/tables/shots.tex").read_text()
    assert mentions(latex, r"\caption{100\% ours. ROC-AUC", r"\label{tab:main}")
    assert re.search(r"\{mine\}.*\{logreg\}.*\nTable & shots & .* & Neighbours \\& co", latex, re.S)
    assert f"Tumours & 8 & {means['mine']:.2f} " in latex
    assert f"({means['mine'] - means['knn']:+z.2f}" in (folder / "reports/tables/shots.md").read_text()
    assert "Neighbours" in (folder / "reports/tables/leaderboard.md").read_text()
    assert set(pd.read_csv("reports/results.csv").model) == {"knn", "logreg", "mine"}


def test_a_table_of_your_own_takes_them_as_options(folder, capsys):
    options = ["--against=knn", "--decimals=1", "--name=mine=Ours", "--order=mine", "--caption=Mine.", "--label=tab:x"]
    capsys.readouterr()
    assert main(["report", "--rows=model", "--columns=shots", *options]) == 0
    _, _, first, *_, caption = capsys.readouterr().out.splitlines()
    assert (first.split()[1], len(first.split()[3]), caption.split()[0]) == ("Ours", 3, "Mine.")
    assert mentions((folder / "reports/tables/pivot.tex").read_text(), r"\caption{Mine. ", r"\label{tab:x}")


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--name=knn=logreg", "would both be shown as logreg"),
        ("--name=knn", "--name takes OLD=NEW"),
        ("--decimals=-1", "decimals"),
        (r"--label=}\input{x", "labels"),
        ("--against=knm", "Did you mean knn"),
    ],
)
def test_a_wrong_choice_gets_one_line(capsys, option, message):
    assert main(["report", "--rows=shots", option]) == 4
    assert message in capsys.readouterr().err


def test_a_reference_that_did_not_run_is_named(folder):
    assert main(["report", "--against=rf"]) == 0
    assert "report.against names rf" in (folder / "reports/report.md").read_text()


def test_a_name_that_has_stood_for_two_targets_is_renamed_and_a_typo_is_told(folder, capsys):
    for target in ("knn", "naive_argmax"):
        tabgate.run("breast_cancer", f"prod={target}", **AXES)
    capsys.readouterr()
    assert main(["report", "--against=prod", "--name=prod=Ours", "--name=lgreg=Theirs", "--decimals=1"]) == 0
    ambiguous, unknown = capsys.readouterr().err.splitlines()
    assert mentions(ambiguous, "warning: --against", "prod (knn)", "prod (naive_argmax)")
    assert mentions(unknown, "warning: ", "lgreg", "logreg")
    assert "Ours (naive_argmax)" in (folder / "reports/tables/shots.md").read_text()
    assert not re.search(r"\[0\.\d\d", (folder / "reports/report.md").read_text())


def colours(figure):
    lines = [line for panel in figure.axes for line in panel.lines if not line.get_label().startswith("_")]
    return {(line.get_label(), to_hex(line.get_color())) for line in lines}


def test_a_model_keeps_its_colour_and_a_figure_can_be_restyled():
    results = tabgate.open_results()
    figures = [results.figure(name) for name in ("shots", "leaderboard", "calibration")]
    figures.append(results.plot(where={"model": "mine"}))
    found = set().union(*map(colours, figures))
    assert len(found) == len({colour for _, colour in found}) == 3
    assert {figure.get_figwidth() for figure in figures} == {COLUMN_WIDTH}

    figure = results.figure(
        "shots", colours={"mine": "red"}, names={"mine": "Ours"}, order=["mine"], rc={"font.size": 12}
    )
    assert ("mine", "#ff0000") in colours(figure)
    assert figure.legends[0].get_texts()[0].get_text() == "Ours"
    assert figure.axes[0].title.get_fontsize() == 12
    for wrong, message in [
        ({"colours": {"mine": "reddish"}}, "colour of mine"),
        ({"rc": {"font.sise": 3}}, "font.sise"),
    ]:
        with pytest.raises(UsageError, match=message):
            results.figure("shots", **wrong)
    with pytest.raises(UsageError, match="Did you mean shots"):
        results.figure("shot")


def test_a_table_in_python_takes_a_caption_a_label_and_names():
    table = tabgate.open_results().table(names={"mine": "Ours"}, order=["mine", 16], decimals=4)
    latex = table.to_latex(caption="All of it.", label="table:all")
    assert mentions(latex, r"\caption{All of it. ", r"\label{table:all}")
    assert "model & 16 shots & 8 shots" in latex
    value = table.frame.query("model == 'mine' and shots == 16").value.item()
    assert repr(table).splitlines()[2].split()[:2] == ["Ours", f"{value:.4f}"]
