"""A user's project in a scratch folder."""

import textwrap

import pandas as pd

STUDY = """
from pytest_tabgate import grid

@grid({axes})
def test_{name}(result, golden):
    {body}
"""
AXES = 'dataset=["breast_cancer", "iris"], serializer=["csv", "table"], shots=[0, 8], seed=[1, 2], rows=60'

# Without the search for plugins, and the plugin that collects garbage at the end of each run.
QUICK_START = ("--disable-plugin-autoload", "-p", "xdist.plugin", "-p", "no:unraisableexception", "--assert=plain")


class Project:
    def __init__(self, pytester):
        self.pytester = pytester
        self.path = pytester.path
        self.conftest("")
        self.settings("")
        self.study()

    def write(self, name, text):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def conftest(self, code):
        self.write("conftest.py", 'pytest_plugins = ["pytest_tabgate"]\n' + textwrap.dedent(code))

    def settings(self, toml, gate="min_label_mass = 0"):
        """Random weights give the labels next to no probability, so that check is off unless a test wants it.

        The search is left to the tests of tuning. The table `absent` is in no data folder.
        """
        sections = ['[tool.pytest.ini_options]\ntestpaths = ["cases"]', "[tool.tabgate]", "search_steps.quick = 0"]
        sections.append('datasets.absent = { source = "openml:999999", target = "label" }')
        sections.append(textwrap.dedent(toml))
        self.write("pyproject.toml", "\n".join([*sections, "[tool.tabgate.gate]", gate]))

    def study(self, name="few_shot", axes=AXES, body="golden.check(result)"):
        self.write(f"cases/test_{name}.py", STUDY.format(name=name, axes=axes, body=body))

    def run(self, *arguments, subprocess=False):
        run = self.pytester.runpytest_subprocess if subprocess else self.pytester.runpytest_inprocess
        outcome = run(*QUICK_START, *arguments)
        outcome.text = "\n".join(outcome.outlines + outcome.errlines)
        for sign in ("Traceback", "INTERNALERROR"):
            assert sign not in outcome.text, outcome.text[outcome.text.index(sign) :][:4000]
        return outcome

    def collect(self, *arguments):
        lines = self.run("--collect-only", "-q", *arguments).outlines
        return [line.partition("::")[2] for line in lines if "::" in line]

    def results(self, folder="reports"):
        return pd.read_csv(self.path / folder / "results.csv")

    def goldens(self):
        files = sorted((self.path / "golden").rglob("[!.]*.*"))
        return {str(path.relative_to(self.path)): path.read_bytes() for path in files if path.is_file()}
