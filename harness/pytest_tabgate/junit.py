"""Verdicts and metrics as properties in `--junitxml`."""

from collections.abc import Iterable

import pytest

from tabgate.gate.pooled import Pooled
from tabgate.store.results import Summary

Properties = list[tuple[str, object]]


def case_properties(summary: Summary) -> Properties:
    """Of a result, or of a case that has none."""
    if "reason" in summary:
        return [("verdict", "error" if summary["failed"] else "skipped")]
    figures = {name: value for name, (value, *_) in summary["metrics"].items()}
    figures |= {name: summary[name] for name in ("n_test", "invalid_rate", "label_mass")}
    for check in summary["checks"]:
        own = {"verdict": "verdict", "golden": "old", "drop": "drop", "p_value": "p_value"}
        figures |= {f"{check['check']}.{title}": check.get(key) for title, key in own.items() if check["check"]}
    return [("verdict", summary["verdict"]), *((name, value) for name, value in figures.items() if value is not None)]


def pooled_properties(found: Pooled) -> Properties:
    drop = found.drop
    return [("verdict", found.verdict), ("cases", found.cases), ("drop", drop.size), ("p_value", drop.p_value)]


def add_to_suite(config: pytest.Config, properties: Iterable[tuple[str, object]]) -> None:
    """As `record_testsuite_property` does, which only a test can ask for."""
    writers = [plugin for plugin in config.pluginmanager.get_plugins() if hasattr(plugin, "add_global_property")]
    for name, value in properties:
        for writer in writers:
            writer.add_global_property(name, value)
