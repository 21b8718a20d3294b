import base64
import gzip
import re

import pytest

from support import runs
from tabgate.cli import main

CHAPTER = """
import tabgate

def chapters(report):
    name = report.result(report.records[0]).exhibits["classes"][0]
    own = tabgate.Section("mine", "My classes", lines=[{"class": name}], conclusion=f"One is {name}.")
    return {"Mine": [own, report.table("scores", "My scores", report.records, ["shots"])]}

tabgate.register_study("mine", tabgate.Study(chapters=chapters))
"""


def files_with(text, folder):
    found = set()
    for path in folder.rglob("*.*"):
        data = path.read_bytes()
        for pack in re.findall(rb'class="pack"[^>]*>([^<]*)', data):
            data += gzip.decompress(base64.b64decode(pack))
        if text.lower().encode() in data.lower():
            found.add(path.name)
    return found


@pytest.mark.parametrize("run", [runs.regression, runs.failing_endpoint])
def test_no_cell_class_or_subgroup_is_in_any_file(team, api, run):
    team.project.conftest(CHAPTER)
    run(team, api, runs.ONE_CASE)
    assert {"report.html", "report.md", "mine.md"} <= files_with(runs.SECRET, team.path / "reports")
    assert main(["report", "--no-values"]) == 0
    folder = team.path / "reports/no-values"
    assert files_with(runs.SECRET, folder) == files_with(f"usage = {team.test.usage[0]}", folder) == set()
    assert {path.suffix for path in folder.iterdir() if path.is_file()} == {".html", ".md", ".csv", ""}

    report = (folder / "report.md").read_text()
    assert "**Failed: " in report
    assert "### My scores" in report
    assert "- My classes" in report
    assert team.project.results("reports/no-values").roc_auc.equals(team.project.results().roc_auc)


def test_pytest_has_the_option_too(project):
    project.run("--model=naive_argmax", "--bench-no-values")
    assert [path.parent.name for path in (project.path / "reports").rglob("report.html")] == ["no-values"]
