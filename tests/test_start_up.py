"""What is imported, and when. perf/startup.py has the times."""

import pickle
import subprocess
import sys

import pytest

import tabgate

HEAVY = "{'numpy', 'pandas', 'pyarrow', 'pydantic', 'scipy', 'sklearn', 'matplotlib', 'openai', 'jinja2', 'torch'}"


def printed_by(code, given=b""):
    done = subprocess.run([sys.executable, "-c", f"import sys\n{code}"], input=given, capture_output=True, check=False)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode().splitlines()


@pytest.mark.parametrize(
    "code",
    [
        "import tabgate; tabgate.errors.TabgateError",
        "from tabgate.cli import main; main(['--help'])",
        "from tabgate.cli import main; main(['--version'])",
    ],
)
def test_no_heavy_library_is_loaded(code):
    assert printed_by(f"{code}\nprint({HEAVY} & set(sys.modules))")[-1] == "set()"


@pytest.mark.slow
def test_every_public_name_is_there_for_a_star_import_and_for_completion():
    code = "import tabgate; names = dir(tabgate)\nfrom tabgate import *\nprint(sorted(set(names) & set(globals())))"
    assert printed_by(code) == [str(sorted(tabgate.__all__))]


@pytest.mark.slow
def test_a_users_part_that_is_registered_first_stands_over_ours():
    code = """
import tabgate
tabgate.register_model("logreg", "naive_argmax")
print(tabgate.evaluate("iris", "logreg").roc_auc)
"""
    assert printed_by(code) == ["0.5"]


@pytest.mark.slow
def test_a_pickled_result_is_whole_in_a_process_that_has_imported_nothing():
    result = tabgate.evaluate("iris", "logreg-plain", shots=8)
    code = "import pickle\nresult = pickle.load(sys.stdin.buffer)\nprint(result.case.fold, result.case.key, result.f1)"
    assert printed_by(code, pickle.dumps(result)) == [f"0 {result.case.key} {result.f1}"]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_any_package_can_be_the_first_to_be_imported():
    """As in a worker that is sent one of its functions. The import contracts rule out cycles within a package."""
    code = """
import importlib, os, pathlib
import bs4, jinja2, pandas, peft, pydantic, scipy.special, sklearn.linear_model, tabgate, transformers.modeling_utils
root = pathlib.Path(tabgate.__file__).parent
for package in sorted(root.rglob("__init__.py")):
    path = max(package.parent.glob("*.py"), key=lambda module: module.stat().st_size)
    name = ".".join(path.relative_to(root.parent).with_suffix("").parts).removesuffix(".__init__")
    if not os.fork():
        importlib.import_module(name)
        from tabgate.results.case_definition import AXES
        os._exit("shots" not in AXES)
    assert os.wait()[1] == 0, name
"""
    assert printed_by(code) == []
