"""The tables of report.html in a real browser: filters, links, paging, phones and print."""

import subprocess

import pytest

import tabgate
from support import mentions, runs
from support.api import completion, step
from support.browser import column, is_green, opened, program
from tabgate.cli import main

pytestmark = pytest.mark.slow

CASES = "[id='page:cases']"


@pytest.fixture
def reports(folder):
    models = ["logreg-plain", "naive_argmax", "a-model-with-quite-a-long-name=logreg-plain,C=0.1"]
    tabgate.run(["breast_cancer", "wine"], models, shots=[6, 8, 16, 18, 48, 7, 9], seed=[1, 2], rows=40, progress=False)
    assert main(["report"]) == 0
    return folder / "reports"


def is_on_screen(element):
    return element.evaluate(
        """element => {
            const { left, right, top, bottom } = element.getBoundingClientRect();
            return element.contains(document.elementFromPoint((left + right) / 2, (top + bottom) / 2));
        }"""
    )


def test_a_typed_filter_goes_by_column(reports):
    with opened(reports) as page:
        for words, shots in {"8": "8", "16 shots": "16", "shots=6 naive": "6"}.items():
            for table in ("#leaderboard", CASES):
                page.fill(f"{table} input", words)
                assert set(column(page, "shots", table)) == {shots}
        assert set(column(page, "model", "#leaderboard")) == {"naive_argmax"}


def test_every_table_keeps_its_filter_and_sort_in_a_link_that_outlives_a_new_report(reports, tmp_path):
    with opened(reports) as page:
        page.select_option("#leaderboard select[name=shots]", "16")
        page.select_option("#shots select[name=dataset]", "wine")
        for _ in range(2):
            page.click("#shots th:has-text('shots') button")
        page.click("nav a:text-is('Few shots')")
        page.wait_for_function("() => location.hash.includes('Few-shots?')")
        address = "#" + page.url.partition("#")[2]
        page.locator("#shots tbody tr").first.locator("a").last.click()
        page.wait_for_selector("text=The 2 cases behind")
        cell_address, behind = "#" + page.url.partition("#")[2], column(page, "model")

    tabgate.run("iris", "a=knn", shots=[6, 60], rows=40, progress=False)
    assert main(["report"]) == 0
    with opened(reports, address) as page:
        assert set(column(page, "shots", "#leaderboard")) == {"16"}
        assert column(page, "shots", "#shots") == ["48", "18", "16", "9", "8", "7", "6"]
        page.pdf(path=tmp_path / "report.pdf")
    printed = subprocess.check_output([program("pdftotext"), tmp_path / "report.pdf", "-"], text=True)
    assert mentions(printed, "shots is 16", "dataset is wine")
    with opened(reports, cell_address) as page:
        assert (column(page, "model"), set(column(page, "shots"))) == (behind, {"48"})


def test_next_shows_its_first_row_a_whole_row_opens_its_case_and_back_keeps_the_place(reports):
    with opened(reports, "#cases") as page:
        page.click(f"{CASES} button:text-is('Next')")
        assert is_on_screen(page.locator(f"{CASES} tbody td").first)
        cell = page.locator(f"{CASES} tbody tr").nth(3).locator("td").nth(1)
        top = page.evaluate("scrollY")
        cell.click()
        page.wait_for_selector("article h1")
        page.go_back()
        page.wait_for_selector("text=51 to 84 of 84")
        assert page.evaluate("scrollY") == top

        link = page.locator("#shots tbody a").nth(7)
        link.scroll_into_view_if_needed()
        top = page.evaluate("scrollY")
        link.click()
        page.wait_for_selector("text=The 2 cases behind")
        page.go_back()
        page.wait_for_function(f"() => scrollY === {top}")
        assert page.locator("text=The 2 cases behind").count() == 0


def test_on_a_phone_the_labels_of_a_row_stay_while_its_figures_are_swiped(reports):
    with opened(reports, width=390) as page:
        for table, labels in {"#shots": ["dataset", "shots"], "#leaderboard": ["shots", "model"]}.items():
            holder = page.locator(f"{table} .scroll")
            holder.locator(".pinned").first.wait_for()
            row = holder.locator("tbody tr").nth(1)
            row.scroll_into_view_if_needed()
            assert holder.evaluate("holder => (holder.scrollLeft = 9999, holder.scrollLeft)") > 0
            titles = holder.locator("th").all_inner_texts()
            assert all(is_on_screen(row.locator("td").nth(titles.index(label))) for label in labels)
            assert is_on_screen(row.locator("td").last)


def test_the_page_has_the_f1_and_accuracy_of_the_markdown_report(reports):
    markdown = (reports / "report.md").read_text()
    with opened(reports) as page:
        for title in ("F1", "accuracy"):
            cells = column(page, title, "[id='scores:few_shot:breast_cancer']")
            assert len(cells) == 21
            assert mentions(markdown, *cells)


def test_a_row_says_that_its_answer_comes_from_probabilities(folder, api):
    api.answer = completion("2", [step("2", {"2": -0.2, "0": -2.2, "1": -3.0})])
    tabgate.run("breast_cancer", api.spec(), shots=0, rows=10, progress=False)
    assert main(["report"]) == 0
    with opened(folder / "reports", "#cases") as page:
        page.click(f"{CASES} tbody a")
        page.click("article .row summary")
        row = page.locator("article .row").first
        assert row.locator("pre").first.inner_text() == "2"
        assert mentions(row.inner_text(), "69.0% sure", "highest probability")


@pytest.mark.needs_studies("diagnostics")
def test_failed_errored_and_unanswered_cases_each_open_with_their_cause(team, api):
    runs.every_failure(team, api)
    causes = {"worse": "roc_auc went from", "error": "no such key", "unanswered": "no attempt gave a label"}
    for verdict, cause in causes.items():
        with opened(team.path / "reports", width=390) as page:
            assert not is_green(page.locator(".status"))
            page.click(f".counts a[data-verdict={verdict}]")
            page.wait_for_selector(f"text=verdict is {verdict}")
            page.locator(f"{CASES} tbody tr").first.locator("td").nth(1).click()
            page.wait_for_selector("article h1")
            assert cause in page.inner_text("article")
            assert page.evaluate("document.documentElement.scrollWidth") == 390
