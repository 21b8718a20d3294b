"""The commands that accept a change, ready to paste into a shell."""

import os
import shlex

import pytest

from pytest_tabgate.options import FILE_OPTIONS, options_of
from tabgate.run.case import AXES, Case


def accept_command(item: pytest.Item, case: Case) -> str:
    """For this one case."""
    config = item.config
    words = []
    written = options_of(config).written.get(case.model.name)
    if written:
        words.append(f"--model={written}")
    words += [f"{axis.flag}={text}" for name, axis in AXES.entries.items() for text in _given(config, name)]
    words += [
        f"--bench-{name}={text}"
        for name in (*FILE_OPTIONS, "declare", "config", "profile", "golden", "dir", "budget")
        for text in _given(config, name)
    ]
    test = f"{os.path.relpath(item.path, config.invocation_params.dir)}::{item.nodeid.partition('::')[2]}"
    return shlex.join(["pytest", test, *words, *_update(config)])


def accept_all_command(config: pytest.Config) -> str:
    return shlex.join(["pytest", *config.invocation_params.args, *_update(config)])


def _update(config: pytest.Config) -> list[str]:
    """Where drift fails, no loss can be accepted while the best values are remembered."""
    if options_of(config).settings.gate.fail_on_drift:
        return ["--bench-update", "--bench-reset-best"]
    return ["--bench-update"]


def _given(config: pytest.Config, name: str) -> list[str]:
    value = getattr(config.option, f"bench_{name}", None)
    return [] if value is None else [value] if isinstance(value, str) else value
