import doctest

import pytest

import pytest_tabgate
import tabgate
from pytest_tabgate.fixtures import GoldenCheck
from tabgate.core.formatting import pluralize
from tabgate.prompts.answer_parsing import parse_label, parse_number
from tabgate.stats.averages import Average

PUBLIC = [*(getattr(tabgate, name) for name in tabgate.__all__), pytest_tabgate.grid, GoldenCheck.check]
FUNCTIONS = [each for each in PUBLIC if not isinstance(each, type)]


@pytest.mark.parametrize(
    "part", [*PUBLIC, pluralize, parse_label, parse_number, Average], ids=lambda part: part.__name__
)
def test_it_has_a_docstring_whose_examples_run(part, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runner = doctest.DocTestRunner()
    for test in doctest.DocTestFinder().find(part):
        runner.run(test)
    assert part.__doc__
    assert runner.failures == 0
    assert runner.tries > 0 or part not in FUNCTIONS
