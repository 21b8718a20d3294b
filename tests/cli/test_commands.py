import pytest

from support import make_case, prompts_of
from tabgate.cli import main


@pytest.fixture
def tabgate(project, capsys):
    def run(*arguments, status=0):
        capsys.readouterr()
        assert main(arguments) == status
        return "".join(capsys.readouterr())

    return run


def test_list_names_every_kind(tabgate):
    assert {"absent", "iris", "qwen3-14b", "gemma-7b-it", "logreg", "feat_val", "html_new", "none"} <= set(
        tabgate("list").split()
    )
    assert "absent" not in tabgate("list", "models")


def test_show_prints_the_prompt_of_a_case_from_its_id_or_its_axes(tabgate, evaluator):
    axes = {"serializer": "markdown", "shots": 4, "seed": 3, "rows": 9, "ratio": "25/75", "order": "cycle:ones_first"}
    case = make_case("qwen3-1.7b", **axes)
    prompt = prompts_of(evaluator, case)[2]
    row = f"--row={evaluator.set_up(case).split.test.features.index[2]}"
    expected = f"[system]\n{prompt.system}\n\n[user]\n{prompt.user}\n\n[assistant]\n{prompt.answer_start}\n"
    assert tabgate("show", f"cases/test_few_shot.py::test_few_shot[{case.id}]", row) == expected
    assert tabgate("show", "breast_cancer", *(f"--{axis}={value}" for axis, value in axes.items()), row) == expected


def test_show_applies_a_models_template(tabgate, tiny_llama):
    shown = tabgate("show", "iris", "--model", f"hf:{tiny_llama}")
    assert shown.endswith("0, 1 or 2?<|end|><|assistant|>The choices are (0), (1) or (2). The answer is (\n")


def test_show_knows_the_projects_own_serializers(tabgate, project):
    project.conftest("import tabgate\ntabgate.register_serializer('mine')(lambda columns, rows: f'>>{rows[0][-1]}')")
    assert "Row to label:\n>>\n" in tabgate("show", "iris", "--serializer", "mine")


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["show", "irsi"], 4, "Did you mean iris"),
        (["show"], 4, "give a dataset"),
        (["show", "iris", "--model", "logreg"], 4, "gets no prompt"),
        (["show", "iris", "--row", "50"], 4, "50 is no test row"),
        (["show", "absent"], 1, "put absent.csv"),
        (["report"], 4, "holds no results"),
        (["shwo"], 4, "invalid choice"),
    ],
)
def test_mistakes_get_a_line_and_a_status(tabgate, arguments, status, message):
    assert message in tabgate(*arguments, status=status)


def test_report_needs_only_the_store(tabgate, project):
    project.run("--model", "logreg")
    assert "report.md" in tabgate("report")
    assert len(project.results()) == 4
