"""pytest, the command line and Python find the same parts. Each runs in a process of its own, as for a user."""

import subprocess
import sys

import pytest

from support import mentions

PARTS = """
import tabgate
from sklearn.naive_bayes import GaussianNB

tabgate.register_model("own", GaussianNB())
"""
WAYS = {
    "pytest": ["-m", "pytest", "--model=own", "--collect-only", "-p", "no:cacheprovider"],
    "command": ["-c", "import sys, tabgate.cli; sys.exit(tabgate.cli.main(['list', 'models']))"],
    "python": ["-c", "import tabgate; print(tabgate.evaluate('iris', 'own').case.id)"],
}


def run(folder, words):
    # -P, since the command `tabgate` does not have the working folder on its path either.
    done = subprocess.run([sys.executable, "-P", *words], cwd=folder, capture_output=True, text=True, check=False)
    return done.returncode, done.stdout + done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("way", WAYS)
def test_parts_are_found_in_modules_that_the_conftest_imports(project, way):
    project.write("beside.py", "import further")
    project.write("src/further.py", "")
    project.write("src/plugin.py", PARTS)
    project.write("conftest.py", 'import beside\npytest_plugins = ["pytest_tabgate", "pytester", "plugin"]')
    project.write("pyproject.toml", '[tool.pytest.ini_options]\npythonpath = ["src"]')
    status, output = run(project.path / "cases", WAYS[way])
    assert (status, "own" in output.replace("-", " ").split()) == (0, True), output


@pytest.mark.slow
def test_a_conftest_that_fails_gets_one_line_from_the_command_and_a_warning_in_python(project):
    project.conftest("import nowhere")
    status, output = run(project.path, WAYS["command"])
    assert (status, len(output.splitlines())) == (4, 1)
    assert mentions(output, "conftest.py:2", "No module named 'nowhere'")
    status, output = run(project.path, ["-c", "import tabgate; print(tabgate.evaluate('iris').n_test)"])
    assert (status, output.split()[0], "the parts that it registers are missing" in output) == (0, "50", True)


@pytest.mark.slow
def test_what_a_script_registers_goes_before_the_conftest_which_runs_once(project):
    project.conftest(PARTS + 'print("imported")')
    script = "import tabgate\ntabgate.register_model('own', 'naive_argmax')\n"
    script += "for _ in 1, 2: print(tabgate.evaluate('iris', 'own').roc_auc)"
    assert run(project.path, ["-c", script]) == (0, "imported\n0.5\n0.5\n")


def test_under_pytest_the_conftest_is_not_imported_again(project):
    project.conftest("open('imports', 'a').write('x')")
    project.write("cases/conftest.py", "")
    project.study(axes='dataset="iris", shots=6', body="import tabgate; tabgate.evaluate('wine')")
    assert project.run("--model=logreg").ret == 0
    assert (project.path / "imports").read_text() == "x"
