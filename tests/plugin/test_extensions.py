import pytest

PARTS = """
from dataclasses import replace

from sklearn.tree import DecisionTreeClassifier

import tabgate

@tabgate.register_serializer("tsv")
def tsv(columns, rows):
    return "\\n".join("\\t".join(map(tabgate.cell_text, line)) for line in [columns, *rows])

@tabgate.register_shift("negated")
def negated(split):
    return replace(split, test=replace(split.test, features=-split.test.features))

@tabgate.register_metric("ones")
def ones(sample):
    return sample.predictions.mean()

tabgate.register_dataset("mine", file="rows.csv", target="big", keep="size")
tabgate.register_model("stump", DecisionTreeClassifier(max_depth=1))
"""


@pytest.mark.slow
def test_a_users_own_parts_work_in_workers(project, api):
    project.conftest(PARTS)
    project.write("rows.csv", "size,big\n" + "".join(f"{row % 2 * 9 + 1},{row % 2}\n" for row in range(30)))
    project.study(
        axes='dataset="mine", serializer="tsv", shots=4, shift="negated"', body='golden.check(result, "ones")'
    )
    command = ["-n", "2", "--model", "stump", "--model", api.spec(), "--bench-update", "--bench-report"]
    project.run(*command, subprocess=True).assert_outcomes(passed=2)
    stump = project.results().set_index("model").loc["stump"]
    assert (stump.intact_accuracy, stump.accuracy, stump.ones) == (1, 0.5, 0)
    assert all("size\tlabel\n" in prompt for prompt in api.prompts())
    assert len(project.goldens()) == 4


@pytest.mark.slow
@pytest.mark.parametrize("option", ["--help", "--collect-only"])
def test_help_and_collection_import_nothing_heavy(project, option):
    project.conftest("""
        import atexit, sys
        heavy = {"torch", "vllm", "transformers", "matplotlib", "sklearn"}
        atexit.register(lambda: print("heavy:", heavy & set(sys.modules)))
    """)
    outcome = project.pytester.runpytest_subprocess(option, "--model", "qwen3-8b")
    assert (outcome.ret, outcome.outlines[-1]) == (0, "heavy: set()")
