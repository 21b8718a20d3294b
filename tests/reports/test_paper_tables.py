"""Conclusions that do not mislead, and tables that go into a paper as they are."""

import re
import subprocess

import pytest

import tabgate
from support import mentions
from support.browser import program
from support.results import make_result, scores_with, stored
from tabgate.cli import main
from tabgate.reports.aggregate.entries import to_entries
from tabgate.reports.aggregate.pivots import build_pivot
from tabgate.reports.chapters.leaderboard import build_rankings, leaderboard_section
from tabgate.reports.chapters.shots_and_serializers import standard_sections
from tabgate.reports.chapters.worth_in_rows import estimate_worths


def results_of(tmp_path, skills, noise=0.0):
    """`skills` are by model and shots."""
    results = [
        make_result(scores_with(skill) + noise * scores_with(0, seed), model=model, shots=shots)
        for seed, ((model, shots), skill) in enumerate(skills.items(), 1)
    ]
    reader = stored(tmp_path / "store", results)
    return to_entries(reader.records), reader


def test_a_lead_among_language_models_names_the_baselines_that_it_leaves_out(tmp_path):
    entries, reader = results_of(tmp_path, {("qwen3-8b", 4): 1, ("qwen3-1.7b", 4): 0.2, ("logreg", 4): 3})
    sections = {section.name: section for section in standard_sections(entries, reader, flipped=False)}
    assert sections["serializations"].conclusion.startswith("Leaving out logreg")
    assert sections["shots"].conclusion.startswith("logreg has the best")


def test_so_does_a_lead_at_shots_that_a_baseline_did_not_run(tmp_path):
    entries, reader = results_of(tmp_path, {("qwen3-8b", 0): 1, ("qwen3-1.7b", 0): 0.2, ("logreg", 4): 3})
    assert build_pivot(entries, ["shots"], ["model"], "roc_auc", reader).conclusion.startswith("Leaving out logreg")


@pytest.mark.parametrize(
    ("skills", "answer"),
    [
        ({("rf", 4): 2, ("knn", 4): 1, ("rf", 8): 2, ("knn", 8): 1}, "rf is best overall"),
        ({("rf", 4): 2, ("knn", 4): 1, ("rf", 8): 1, ("knn", 8): 2}, "No model"),
        ({("rf", 4): 2, ("knn", 4): 1, ("logreg", 8): 3}, "No model"),
    ],
)
def test_the_leaderboard_opens_with_one_overall_answer(tmp_path, skills, answer):
    entries, reader = results_of(tmp_path, skills)
    assert leaderboard_section(list(build_rankings(entries, reader))).conclusion.startswith(answer)


@pytest.mark.parametrize(("skill", "is_better"), [(1.501, False), (3, True)])
def test_a_model_does_better_only_beyond_noise(tmp_path, skill, is_better):
    entries, reader = results_of(tmp_path, {("rf", 4): 1, ("rf", 8): 1.45, ("qwen3-8b", 8): skill}, noise=0.3)
    (worth,) = estimate_worths(entries, reader)
    assert ("does better" in worth.sentence) == is_better


@pytest.fixture
def results(folder, api):
    tabgate.register_template("mine", "{% for e in examples %}{{ e.row }} {{ e.answer }}\n{% endfor %}{{ row }}")
    axes = {"template": ["default", "mine"], "shots": 4, "seed": [1, 2], "rows": 30, "progress": False}
    return tabgate.run("breast_cancer", [api.spec(), "logreg-plain"], **axes)


def test_a_users_template_gets_its_difference_from_a_baseline(results, capsys):
    assert main(["report", "--rows=model,template", "--against=logreg-plain"]) == 0
    (line,) = [line for line in capsys.readouterr().out.splitlines() if "| mine" in line]
    areas = results.cases.groupby(["model", "template"]).roc_auc.mean()
    assert f"({areas['remote', 'mine'] - areas['logreg-plain', 'default']:+.3f}" in line


def test_a_latex_cell_holds_one_figure_and_a_caption_keeps_the_legend(results, folder):
    options = ["--against=logreg-plain", "--metric=roc_auc,f1", "--intervals", "--caption=Our prompts."]
    assert main(["report", "--rows=model,template", *options]) == 0
    latex = (folder / "reports/tables/pivot.tex").read_text()
    (line,) = [line for line in latex.splitlines() if "& mine &" in line]
    cells = line.removesuffix(r" \\").replace("$-$", "-").split(" & ")[2:]
    table = results.table(["model", "template"], [], metric=["roc_auc", "f1"], against="logreg-plain", intervals=True)
    expected = []
    for row in table.frame.query("template == 'mine'").itertuples():
        expected += [
            rf"{row.value:.3f} $\pm$ {row.std:.3f}",
            f"{{[}}{row.low:.3f}, {row.high:.3f}]",
            f"{row.difference:+.3f}",
        ]
    assert [cell.removesuffix("{*}") for cell in cells] == expected
    assert mentions(re.search(r"\\caption.*", latex)[0], "{Our prompts. ", "standard deviation", "difference from")
    assert mentions(latex, r"\multicolumn{3}{c}{ROC-AUC}", r"\multicolumn{3}{c}{F1}")


@pytest.mark.slow
@pytest.mark.parametrize("packages", ["booktabs", "booktabs,graphicx"])
def test_a_wide_table_compiles_and_with_graphicx_fits_the_page(results, folder, packages):
    table = results.table(["model", "template"], metric=["roc_auc", "f1"], against="logreg-plain", intervals=True)
    start = rf"\documentclass{{article}}\usepackage{{{packages}}}\begin{{document}}"
    (folder / "paper.tex").write_text(f"{start}\n{table.to_latex()}\\end{{document}}")
    log = subprocess.check_output([program("pdflatex"), "-halt-on-error", "paper.tex"], text=True)
    assert ("Overfull" in log) == ("graphicx" not in packages)
