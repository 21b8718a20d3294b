"""The files of one real run, in which every name, cell and reply is hostile."""

import subprocess

import pandas as pd
import pytest

from support.api import completion
from support.browser import opened, program
from tabgate.cli import main

SCRIPT = "</script><img src=x onerror=alert(1)>"
NAME = "+SUM(1)<b>\\input{x}%&$_é中"


@pytest.fixture
def reports(project, api):
    cells = [f"{SCRIPT} {row % 3}" for row in range(90)]
    frame = pd.DataFrame({"<i>size": range(90), "note": cells, "label": [row % 7 < 3 for row in range(90)]})
    frame.to_csv(project.path / "@churn.csv", index=False)
    project.study(axes='dataset="iris", serializer=["csv", "json"], shots=[4, 8, 16], seed=[1, 2]')
    api.answer = lambda request: completion(f"{SCRIPT}\n{len(request['messages'][1]['content']) % 2}")
    models = ["--model", api.spec("logprobs=False"), "--model", f"{NAME}=logreg", "--model", "knn"]
    outcome = project.run(
        *models, "--bench-dataset=./@churn.csv", "--bench-declare=subgroups=note", "--bench-report", "--bench-flipped"
    )
    outcome.assert_outcomes(passed=24)
    outcome.stdout.fnmatch_lines(["With 4 examples, remote does * on *churn*", "With 16 examples, remote does *"])
    return project.path / "reports"


@pytest.mark.slow
def test_the_page_opens_offline_sorts_filters_and_shows_text_as_text(reports):
    with opened(reports) as page:
        assert NAME in page.inner_text("#leaderboard")
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 4

        cases = page.locator("[id='page:cases']")
        column = cases.locator("th").all_inner_texts().index("score") + 1
        for descending in (False, True):
            cases.locator(f"th:nth-child({column}) button").click()
            scores = list(map(float, cases.locator(f"td:nth-child({column})").all_inner_texts()))
            assert scores == sorted(pd.read_csv(reports / "results.csv").roc_auc.round(3), reverse=descending)
        cases.locator("select[name=model]").select_option(NAME)
        page.reload()
        assert cases.locator("tbody tr").count() == 6
        cases.locator("select[name=model]").select_option("")
        cases.locator("input").fill("REMOTE json")
        assert cases.locator("tbody tr").count() == 6

        cases.locator("tbody a").first.click()
        page.click("article .row summary")
        details = page.wait_for_selector("article details[open] div").inner_text()
        assert all(part in details for part in ("Row to label", f"Reply\n{SCRIPT}", "<i>size"))
        assert page.locator("td i, dl i, pre *, article img, td b b").count() == 0


@pytest.mark.slow
def test_the_latex_compiles_and_prints_what_it_was_given(reports):
    command = [program("pdflatex"), "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "all.tex"]
    compiled = subprocess.run(command, cwd=reports / "tables", capture_output=True, text=True, errors="replace")
    assert compiled.returncode == 0, compiled.stdout[-2000:]
    text = subprocess.check_output([program("pdftotext"), "-layout", reports / "tables/all.pdf", "-"], text=True)
    assert all(part in text for part in ("+SUM(1)<b>\\input{x}%&$", "[U+4E2D]", "flipped", "ROC-AUC by serializer"))


@pytest.mark.slow
@pytest.mark.needs_studies("llmtabbench")
@pytest.mark.figures
def test_the_files_for_a_paper_and_a_spreadsheet(reports, monkeypatch, capsys):
    tables = {path.name for path in (reports / "tables").iterdir()}
    assert {f"{name}.{kind}" for name in ("shots", "serializations", "families") for kind in ("md", "tex")} <= tables
    assert (reports / "figures/shots.pdf").read_bytes().startswith(b"%PDF")
    assert SCRIPT not in (reports / "report.html").read_text()
    results = pd.read_csv(reports / "results.csv")
    assert f"'{NAME}" in set(results.model)
    assert not results.select_dtypes(exclude="number").stack().dropna().str.match("[=+@-]").any()
    assert (results.roc_auc_flipped >= 0.5).all()
    remote = results[results.model == "remote"]
    assert remote.tokens_per_1000_rows.tolist() == pytest.approx([101_000] * 12)

    assert main(["report", "--rows=serializer", "--columns=shots", "--metric=F1", "--where=model=remote"]) == 0
    own = remote[(remote.serializer == "csv") & (remote.shots == 4)].f1
    assert f"| csv        | {own.mean():.3f}" in capsys.readouterr().out
    assert main(["report", "--rows=serialiser"]) == 4
    assert "Did you mean serializer" in capsys.readouterr().err


def test_a_new_metric_needs_no_rerun_and_only_our_own_stale_files_go(project):
    project.study(axes='dataset="breast_cancer", shots=[4, 8], rows=40')
    project.run("--model", "knn", "--bench-report")
    project.conftest("""
        import tabgate

        @tabgate.register_metric("error")
        def error(sample):
            return (sample.predictions != sample.labels).mean()
    """)
    project.run("--bench-report").assert_outcomes()
    assert project.results().error.tolist() == pytest.approx((1 - project.results().accuracy).tolist())

    mine = project.write("reports/figures/mine.png", "")
    (project.path / "reports/results.sqlite").unlink()
    project.run("--model", "knn", "--bench-shots=4", "--bench-report")
    assert (mine.exists(), mine.with_name("shots.png").exists()) == (True, False)
