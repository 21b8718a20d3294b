from dataclasses import replace

import numpy as np
import pytest

from support import make_case
from support.results import make_result, scores_with
from tabgate import register_dataset
from tabgate.results.record import TableBackground
from tabgate.studies.llmtabbench.chapters import complexity_figure, family_table, plain_entries


def stored(skill, background=(), rows=400, **case):
    labels = np.arange(rows) % 2
    result = replace(
        make_result(scores_with(skill, labels=labels), labels, **case), background=TableBackground(*background)
    )
    return result.record()


def area(record):
    return record.metrics["roc_auc"].value


def test_each_table_counts_once_and_other_settings_not_at_all():
    seeds = [stored(skill, seed=seed) for seed, skill in enumerate([0, 1, 2])]
    other, network = stored(3, dataset="wine"), stored(1, ("mlp", 2), dataset="mlp2_1")
    apart = [
        stored(9, shift="scaling"),
        stored(9, ratio="25/75"),
    ]
    (line,) = family_table(plain_entries([*seeds, other, network, *apart])).lines()
    real = np.mean([np.mean(list(map(area, seeds))), area(other)])
    assert line == {
        "model": "logreg",
        "shots": "8",
        "Real": f"{real:.3f} (2)",
        "MLP-synthetic": f"{area(network):.3f} (1)",
    }


def test_a_table_is_new_to_the_models_whose_cutoff_it_is_past(evaluator, tmp_path):
    (tmp_path / "fresh.csv").write_text("x,label\n" + "".join(f"{row},{row % 2}\n" for row in range(30)))
    register_dataset("fresh", published="2025-04")
    assert evaluator.evaluate(make_case(dataset="fresh")).background.published == "2025-04-01"

    def families(*models):
        cutoffs = [getattr(make_case(model).model.language, "cutoff", None) for model in models]
        records = [
            stored(1, ("real", None, "2025-04-01", cutoff), model=model)
            for model, cutoff in zip(models, cutoffs, strict=True)
        ]
        return {entry.model: entry.family.lower() for entry in plain_entries(records)}

    assert families("smollm2-135m", "hf:a/b", "hf:a/c,cutoff=2024", "logreg") == {
        "smollm2-135m": "new",
        "hf:a/b": "real",
        "hf:a/c": "new",
        "logreg": "new",
    }
    assert families("smollm2-135m", "qwen3-8b", "logreg") == {
        "smollm2-135m": "new",
        "qwen3-8b": "real",
        "logreg": "real",
    }


def test_the_complexity_plot_draws_the_mean_over_the_copies_of_each_level():
    records = {
        (level, copy): stored(copy / level, ("mlp", level), dataset=f"mlp{level}_{copy}")
        for level in (1, 4)
        for copy in (1, 2)
    }
    (panel,) = complexity_figure(plain_entries(list(records.values()))).axes
    expected = [[level, np.mean([area(records[level, copy]) for copy in (1, 2)])] for level in (1, 4)]
    assert panel.containers[0].lines[0].get_xydata() == pytest.approx(np.array(expected))
    assert complexity_figure(plain_entries([stored(1)])) is None


@pytest.mark.figures
def test_a_run_over_several_families_shows_their_table(project):
    project.study(axes='dataset=["iris", "mlp1_1", "loan_default"], shots=6, rows=30')
    outcome = project.run("--model", "logreg", "--bench-report")
    areas = project.results().set_index("dataset").roc_auc
    cells = [f"{areas[name]:.3f} (1)" for name in ("iris", "mlp1_1", "loan_default")]
    outcome.stdout.fnmatch_lines(["model*Real*MLP-synthetic*LLM-synthetic", "logreg*6*{}*{}*{}".format(*cells)])
    assert "![complexity](figures/complexity.png)" in (project.path / "reports/report.md").read_text()
    assert (project.path / "reports/figures/complexity.png").read_bytes().startswith(b"\x89PNG")


def test_the_headline_table_sets_language_models_with_no_examples_beside_the_others_with_sixteen(project, api):
    project.study(axes='dataset=["breast_cancer", "mlp1_1"], shots=[0, 4, 16], seed=[1, 2], rows=30')
    project.run("--model", api.spec(), "--model=logreg", "--bench-report")
    areas = project.results().groupby(["dataset", "model", "shots"]).roc_auc.mean()
    text = (project.path / "reports/tables/llmtabbench_headline.md").read_text().replace("*", "")
    titles, _, *lines = ([cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines()[:4])
    assert titles == ["family", "logreg, 16 shots", "remote, 0 shots"]
    assert [[cell.split()[0] for cell in line] for line in lines] == [
        [family, f"{areas[table, 'logreg', 16]:.3f}", f"{areas[table, 'remote', 0]:.3f}"]
        for family, table in {"Real": "breast_cancer", "MLP-synthetic": "mlp1_1"}.items()
    ]
