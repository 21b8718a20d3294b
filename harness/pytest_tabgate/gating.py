"""Which models a run has to prove no worse, and which it only measures."""

from contextlib import suppress
from functools import partial

import pytest

from pytest_tabgate.options import options_of
from pytest_tabgate.workers import context_of, goldens_of
from tabgate.errors import StorageError
from tabgate.models.specs import ModelSpec
from tabgate.results.case_definition import Case
from tabgate.running.evaluation import Evaluator


def is_gated(config: pytest.Config, model: ModelSpec) -> bool:
    options = options_of(config)
    return not options.measure_only and (options.strict or goldens_of(config).has(model.name))


def has_golden(config: pytest.Config, case: Case) -> bool:
    """Whether the case has a golden, even a damaged one."""
    if options_of(config).measure_only:
        return False
    with suppress(StorageError):
        return goldens_of(config).get(case) is not None
    return True


def must_ask_again(config: pytest.Config, case: Case | None) -> bool:
    """Whether cached API replies from earlier runs must be ignored. A test with no case might check any model."""
    options = options_of(config)
    return not options.measure_only and (case is None or options.update or is_gated(config, case.model))


def keeps_first_prompt(config: pytest.Config, case: Case) -> str:
    """Return the reason to ask with the first version of the default prompt, or an empty string."""
    options = options_of(config)
    if options.migrated and options.migrated.keeps_first_prompt:
        return "as the protocol of its configuration file has it"
    return "" if options.measure_only else goldens_of(config).keeps_first_prompt(case)


def evaluator_of(config: pytest.Config) -> Evaluator:
    """Return a new evaluator, which asks each model as its goldens were asked."""
    keeps = partial(keeps_first_prompt, config)
    return Evaluator(options_of(config).settings, context_of(config), keeps_first_prompt=keeps)
