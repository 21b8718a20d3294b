"""report.html in a real browser, on the stores of real runs."""

import json
import re
import shlex
import subprocess

import pytest

import tabgate
from support import mentions, runs
from support.browser import column, is_green, opened, program
from tabgate.cli import main

pytestmark = pytest.mark.slow


def test_a_clean_pass_is_green_and_names_its_leader(team, api):
    runs.clean_pass(team, api)
    with opened(team.path / "reports") as page:
        assert page.inner_text(".status h1").startswith("Passed: 8 cases")
        assert is_green(page.locator(".status"))
        assert "remote leads at 4 and 8 shots" in page.inner_text("header")
        assert "higher is better" in page.inner_text("#leaderboard")
        assert column(page, "verdict", "#gate") == ["passed", "passed"]
        for chapter in page.locator(".chapter").all():
            assert chapter.locator("> h2 + .conclusion").inner_text().endswith(".")


def test_a_regression_leads_from_the_top_to_the_rows_that_changed(team, api, capsys):
    runs.regression(team, api)
    with opened(team.path / "reports") as page:
        assert mentions(page.inner_text(".status h1"), "Failed: 4 of 8 cases", "worse")
        assert not is_green(page.locator(".status"))
        page.click("#gate a:text-is('failed')")
        page.wait_for_selector("text=The 4 cases behind")
        assert column(page, "model") == ["remote"] * 4
        page.click("[id='page:cases'] tbody a")
        changed = page.locator("article section", has_text="Rows that changed")
        changed.wait_for()
        row = changed.locator(".row").first
        golden, now = (row.locator("summary span").nth(place).inner_text() for place in (2, 3))
        assert {golden.split()[1], now.split()[1]} == {"0:", "1:"}

        row.locator("summary").click()
        number = row.locator("summary span").first.inner_text().split()[1]
        case = page.inner_text("article h1")
        (stored,) = tabgate.open_results().rows.query(f"case_id == @case and row == {number}").itertuples()
        assert [each.text_content() for each in (row.locator("pre").first, row.locator("pre").last)] == [
            stored.reply,
            stored.prompt,
        ]
        assert row.locator("dt").all_inner_texts() == list(team.test.drop(columns="churned"))

        wrong = tabgate.open_results().rows.query("case_id == @case and label != prediction")
        assert page.locator("article section", has_text="Wrong rows").locator(".row").count() == len(wrong) > 25
        address = page.url
        page.keyboard.press("Escape")
        page.wait_for_selector("text=The 4 cases behind")
    with opened(team.path / "reports", "#" + address.partition("#")[2]) as page:
        assert page.inner_text("article h1") == case


def test_display_names_keep_the_badges_and_the_links(team, api):
    runs.clean_pass(team, api)
    team.settings('[tool.tabgate.report.names]\nverdict = "Outcome"\npassed = "Fine"\nmodel = "System"')
    assert main(["report"]) == 0
    with opened(team.path / "reports") as page:
        assert is_green(page.locator("#gate .badge:text-is('Fine')").first)
        page.click(".counts a:text-is('8 Fine')")
        page.wait_for_selector("text=Only where Outcome is Fine")
        assert column(page, "Outcome") == ["Fine"] * 8
        page.click("[id='page:cases'] tbody a")
        assert is_green(page.locator("article .badge:text-is('Fine')"))


def test_where_a_limit_leaves_rows_out_the_page_gives_a_command_that_shows_them(team, api, capsys, monkeypatch):
    monkeypatch.setattr("tabgate.reports.render.html_cases.MAX_ROWS", 7)
    monkeypatch.setattr("tabgate.reports.render.html_cases.MAX_CASES_WITH_ROWS", 4)
    runs.regression(team, api)
    for model, said in {"remote": "holds the first 7 of them", "logreg": "holds no rows of this case"}.items():
        with opened(team.path / "reports", f"#cases?model={model}") as page:
            page.click("[id='page:cases'] tbody a")
            command = page.locator("article p", has_text=said).last.locator("code").first.inner_text()
            case = page.inner_text("article h1")  # noqa: F841
        capsys.readouterr()
        assert main(shlex.split(command)[1:]) == 0
        wrong = tabgate.open_results().rows.query("case_id == @case and label != prediction")
        assert capsys.readouterr().out.count("=== row ") == len(wrong)


def test_a_failing_endpoint_is_red_and_its_model_is_listed_with_the_reason(team, api):
    runs.failing_endpoint(team, api)
    with opened(team.path / "reports") as page:
        assert page.inner_text(".status h1").startswith("Failed: 4 of 8 cases had no result")
        green = [each.inner_text() for each in page.locator("header [data-verdict]").all() if is_green(each)]
        assert green == ["4 passed"]
        assert column(page, "model", "#leaderboard_unranked") == ["remote"]
        assert "the server fell over" in page.inner_text("#leaderboard_unranked")
        page.click("header a:text-is('1 error')")
        page.wait_for_selector("text=verdict is error")
        page.click("[id='page:cases'] tbody a")
        assert "the server fell over" in page.wait_for_selector("article pre").inner_text()


@pytest.mark.needs_studies("diagnostics")
def test_a_memorised_table_is_said_at_the_top_and_beside_the_lead(team, api):
    runs.memorised_table(team, api)
    with opened(team.path / "reports") as page:
        top = page.inner_text("header")
        assert top.startswith("Measured")
        assert "remote has memorised iris" in top
        assert "remote (memorised) leads" in top
        assert set(column(page, "verdict", "#memorisation")) == {"memorised", "not memorised"}
        assert "retained" not in page.inner_text("body")
        assert page.locator("#memorisation img").count() == 1
    assert set(team.project.results().table_verdict) == {"memorised", "retained"}


@pytest.fixture
def many(project):
    """A study of the user's, with an axis and a chapter of its own."""
    project.conftest("""
        import tabgate

        tabgate.register_axis(tabgate.Axis("flavour", "plain", role="apart"))

        def chapters(report):
            lines = [{"model": "knn", "worth": text} for text in ("more than 16", "8", "4 or fewer", "n/a", "16", "4")]
            return {"Mine": [tabgate.Section("mine", "My table", lines=lines, conclusion="It is mine.")]}

        tabgate.register_study("mine", tabgate.Study(chapters=chapters))
    """)
    axes = 'dataset="breast_cancer", shots=[4, 16, 128, "all"], seed=[1, 2, 3, 4], flavour=["plain", "sweet"], rows=40'
    project.study(axes=axes)
    project.run("--model=knn", f"--model={'long-' * 12}name=logreg-plain", "--bench-report")
    return project.path / "reports"


def test_cases_filter_on_every_axis_and_on_ids_and_words_sort_among_numbers(many):
    with opened(many) as page:
        page.select_option("#cases select[name=flavour]", "sweet")
        page.select_option("#cases select[name=seed]", "2")
        page.fill("#cases input[name=q]", "seed2-KNN-none")
        page.click("[id='page:cases'] th:has-text('shots') button")
        assert column(page, "shots") == ["4", "16", "128", "all"]
        page.click("[id='page:cases'] th:has-text('shots') button")
        page.reload()
        assert column(page, "shots") == ["all", "128", "16", "4"]

        page.click("#mine th:has-text('worth') button")
        assert column(page, "worth", "#mine") == ["4 or fewer", "4", "8", "16", "more than 16", "n/a"]
        page.click("#mine a:text-is('8')")
        page.wait_for_selector("text=model is knn")
        assert set(column(page, "model")) == {"knn"}


def test_it_fits_a_phone_works_by_keyboard_and_prints_whole(many, tmp_path):
    with opened(many, width=390) as page:
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        while "case?" not in (page.evaluate("document.activeElement.href") or ""):
            page.keyboard.press("Tab")
        link = page.evaluate("document.activeElement.href")
        page.keyboard.press("Enter")
        page.wait_for_selector("article h1:focus")
        for key in ("Tab", "Enter"):
            page.keyboard.press(key)
        page.wait_for_selector("article details[open] dl")
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        page.keyboard.press("Escape")
        page.wait_for_selector(f"a[href={json.dumps('#' + link.partition('#')[2])}]:focus")

        assert len(column(page, "verdict")) == 50
        page.pdf(path=tmp_path / "report.pdf")
    text = subprocess.check_output([program("pdftotext"), "-layout", tmp_path / "report.pdf", "-"], text=True)
    last_columns = [line.split()[-1] for line in text.splitlines() if line.split()[:1] == ["measured"]]
    assert last_columns == ["40"] * 64
    pages = [page for page in text.split("\f") if re.search(r"^ *measured .* 40$", page, re.M)]
    assert len(pages) > 1
    assert all("verdict" in page for page in pages)
