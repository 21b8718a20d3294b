"""Two models are compared over their seeds, and two folders case by case."""

import re

import numpy as np
import pytest

from support import mentions
from support.results import make_result, scores_with, stored
from tabgate.cli import main


def swinging(model, number, skill=1.0, swing=0.3, **case):
    """Five seeds, each with a skill of its own."""
    random = np.random.RandomState([number, len(model)])
    return [
        make_result(scores_with(skill + swing * random.normal(), number), model=model, seed=seed, **case)
        for seed in range(5)
    ]


@pytest.fixture
def compare(tmp_path, capsys):
    def run(name, old, new, *options, as_folders=False):
        folders = [tmp_path / f"{name}-{side}" for side in "ab"] if as_folders else [tmp_path / name] * 2
        for folder, results in zip(folders, (old, new), strict=True):
            stored(folder, results).store.close()
        sides = folders if as_folders else [results[0].case.model.name for results in (old, new)]
        status = main(["compare", *map(str, sides), f"--dir={folders[0]}", *options])
        return status, capsys.readouterr().out

    return run


@pytest.mark.slow
def test_equal_models_are_seldom_called_worse_where_the_gate_would_call_one_so(compare):
    tries = [(str(number), swinging("logreg", number), swinging("knn", number)) for number in range(12)]
    assert sum("got worse" in compare(*each)[1] for each in tries) <= 1
    assert sum("got worse" in compare(*each, as_folders=True)[1] for each in tries) >= 9


def test_a_better_model_passes_over_its_seeds(compare):
    status, output = compare("gain", swinging("logreg", 0, 1.0, 0.05), swinging("knn", 0, 1.4, 0.05))
    assert (status, output.startswith("Passed: 5 cases")) == (0, True)


def test_a_real_loss_is_found_and_the_output_says_what_it_allows_for(compare):
    old, new = swinging("logreg", 0, 1.5, 0.1), swinging("knn", 0, 0.7, 0.1)
    status, output = compare("loss", old, new)
    before, after = (np.mean([result.roc_auc for result in each]) for each in (old, new))
    assert (status, mentions(output.splitlines()[0], "Failed: 5 cases", "worse")) == (1, True)
    assert re.search(f"{before:.4f} +{after:.4f} +{before - after:.4f}", output)
    assert "and for the seeds" in output


def test_a_single_seed_is_said_not_to_allow_for_seeds(compare):
    status, output = compare("one", swinging("logreg", 0, 2)[:1], swinging("knn", 0, 0)[:1])
    assert (status, "test rows only" in output) == (1, True)


def test_one_seed_with_unusable_answers_fails_however_the_others_do(compare):
    broken = make_result(np.full(400, np.nan), model="knn", seed=4)
    status, output = compare("broken", swinging("logreg", 0), [*swinging("knn", 0, 2)[:4], broken])
    assert (status, "1 invalid" in output) == (1, True)


def test_wild_predictions_in_every_seed_are_no_noise(compare):
    labels = np.linspace(0, 10, 200)

    def results(model, wild):
        errors = [np.random.RandomState(seed).normal(size=200) + wild * (np.arange(200) == 7) for seed in range(3)]
        return [make_result(labels + each, labels, model=model, seed=seed) for seed, each in enumerate(errors)]

    assert compare("wild", results("logreg", 0), results("knn", 5000))[0] == 1


def test_a_large_drop_that_the_seeds_cannot_confirm_cannot_be_told_and_fails(compare):
    old = [make_result(scores_with(2), seed=seed) for seed in (1, 2)]
    new = [make_result(scores_with(skill), model="knn", seed=seed) for seed, skill in [(1, 2), (2, 0)]]
    status, output = compare("few", old, new)
    assert (status, "2 cases: 2 cannot tell" in output, "more than 2 seeds" in output) == (1, True, True)
