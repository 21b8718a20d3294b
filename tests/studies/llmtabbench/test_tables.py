import pytest

from support import make_case
from tabgate import register_dataset, suite
from tabgate.core.settings import Settings
from tabgate.data.splits.train_test import split_table
from tabgate.errors import CannotRun
from tabgate.running.evaluation import Evaluator


@pytest.mark.parametrize(
    ("name", "rows", "positives"),
    [
        ("compas", 1760, 828),
        ("telco", 2348, 623),
        ("pc4", 486, 59),
        ("kc1", 703, 108),
        ("tae", 51, 18),
        ("irish", 167, 74),
        ("vote", 145, 89),
        ("steel", 647, 423),
    ],
)
def test_test_sets_have_llmtabbenchs_sizes(tables, name, rows, positives):
    _, test = split_table(tables.load(name))
    assert (len(test), test.target.sum()) == (rows, positives)


def test_a_task_without_its_folds_runs_only_once_another_split_is_declared(evaluator, shared):
    with pytest.raises(CannotRun, match=r"lacks its folds.*split=kfold"):
        evaluator.evaluate(make_case(dataset="diabetes"))
    assert evaluator.evaluate(make_case(dataset="diabetes", split="cv")).n_test == 154
    register_dataset("diabetes", split="kfold")
    evaluator = Evaluator(Settings(data_dirs=(shared / "data",)))
    result = evaluator.evaluate(make_case(dataset="diabetes"))
    assert result.n_test == 256
    assert "in place of the task's own folds" in result.provenance["split"]
    assert [caveat.kind for caveat in result.caveats] == ["note split"]


@pytest.mark.parametrize("name", suite("llmtabbench"))
def test_llmtabbench_tables_match_their_declarations(tables, name):
    table = tables.load(name)
    assert table.features.shape == table.dataset.shape
    assert set(table.description.features) == set(table.features.columns)
    assert table.description.task == "binary"
    assert table.dataset.credit


def test_the_suite_has_all_fifteen_tables():
    assert len(suite("llmtabbench")) == 15


@pytest.mark.parametrize("name", ["steel", "irish"])
def test_declared_leaks_do_give_the_target_away(tables, name):
    table = tables.load(name)
    leaks = [table.dataset.rename.get(column, column) for column in table.dataset.leaks]
    assert table.features.assign(y=table.target).groupby(leaks).y.nunique().max() == 1
