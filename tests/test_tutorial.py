"""docs/tutorial.md, step by step in an empty folder, on real weights."""

import re
import shlex

import pytest

from support import ROOT
from tabgate.cli import main


@pytest.mark.slow
def test_the_tutorial_prints_what_it_says(project):
    for name in ("conftest.py", "pyproject.toml", "cases/test_few_shot.py"):
        (project.path / name).unlink()
    outcomes, printed = [], []
    for language, text in re.findall(r"^```(\w*)\n(.*?)^```", (ROOT / "docs/tutorial.md").read_text(), re.M | re.S):
        if language == "toml":
            project.write("pyproject.toml", (project.path / "pyproject.toml").read_text() + "\n" + text)
        elif "@grid" in text:
            project.write("cases/test_tumours.py", text)
        elif language == "python":
            exec(text, {})
        elif language == "sh":
            for program, *words in (shlex.split(line, comments=True) for line in text.splitlines()):
                if program == "tabgate":
                    assert main(words) == 0
                elif program == "pytest":
                    outcomes.append(project.run(*words))
        else:
            printed.append(text)
    assert [outcome.ret for outcome in outcomes] == [0, 0, 0, 1]
    assert "<title>Failed" in (project.path / "reports/report.html").read_text()

    def words(text):
        """The last digits depend on the machine."""
        return " ".join(re.sub(r"-?\d[\d.e-]*|-{2,}", "", text).split())

    for shown, outcome in zip(printed, (outcomes[0], outcomes[-1]), strict=True):
        assert [line for line in shown.splitlines() if line != "..." and words(line) not in words(outcome.text)] == []
