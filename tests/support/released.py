"""A small project on made-up tables, and a description of the public interface."""

import argparse
import dataclasses
import hashlib
import inspect
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

# The address is part of a reply's cache key, so it is fixed.
PORT = 18431
ADDRESS = f"http://127.0.0.1:{PORT}"
SCORED = f"scored=openai:org/m,base_url={ADDRESS}/v1,retries=0,price_in=1,price_out=2"
MODELS = ["--model=logreg-plain", "--model=mine", f"--model={SCORED}"]
EXPORT = ["export", "churn", "--shots=4", "--shift=most:40", "--rows=12"]

CONFTEST = """
from dataclasses import replace

from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

import tabgate

pytest_plugins = ["pytest_tabgate"]

numbers = make_column_transformer(("passthrough", make_column_selector(dtype_include="number")))
tabgate.register_model("mine", make_pipeline(numbers, GaussianNB()))


@tabgate.register_metric("recall", tasks=["binary"])
def recall(sample):
    return (sample.predictions[sample.labels == 1] == 1).mean()


@tabgate.register_serializer("tsv")
def tsv(columns, rows):
    return "\\n".join("\\t".join(map(tabgate.cell_text, line)) for line in [columns, *rows])


@tabgate.register_shift("later")
def later(split):
    features = split.test.features.assign(months=split.test.features.months + 12)
    return replace(split, test=replace(split.test, features=features))
"""
STUDIES = """
from pytest_tabgate import grid


@grid(dataset="churn", serializer=["csv", "tsv"], shots=[0, 8], shift=["none", "later"], rows=20)
def test_few_shot(result, golden):
    golden.check(result)
    golden.check(result, "recall")
    golden.check(result, "accuracy", where={"plan": "basic"})


@grid(dataset=["birds", "rents"], shots=9, rows=12)
def test_other_tasks(case, request, golden):
    if (case.model.name, case.dataset) == ("mine", "rents"):
        return
    golden.check(request.getfixturevalue("result"))


@grid(dataset="absent", shots=4)
def test_no_data(result):
    assert result.n_test
"""
SETTINGS = """
[tool.pytest.ini_options]
testpaths = ["cases"]

[tool.tabgate.datasets]
churn = {{ file = "churn.csv", target = "churned", subgroups = ["plan"], task = "Will this subscriber cancel?" }}
birds = {{ source = "{address}/birds.csv", sha256 = "{sha256}", target = "kind" }}
rents = {{ source = "openml:999999", target = "rent", regression = true }}
absent = {{ target = "label" }}
"""


def made_up_tables():
    random = np.random.RandomState(0)
    months, fee = random.randint(1, 60, 90), random.uniform(5, 40, 90).round(2)
    leaves = fee / 8 - months / 12 + random.normal(size=90) > 0
    plans = random.choice(["basic", "plus"], 90)
    churn = pd.DataFrame({"months": months, "fee": fee, "plan": plans, "churned": np.where(leaves, "yes", "no")})
    kind = np.arange(45) % 3
    wing, beak = (kind + random.normal(5, size=(2, 45))).round(1)
    birds = pd.DataFrame({"wing": wing, "beak": beak, "kind": np.array(["finch", "gull", "heron"])[kind]})
    area = random.uniform(20, 120, 45).round(1)
    rent = (9 * area + random.normal(0, 40, 45)).round(2)
    rents = pd.DataFrame({"area": area, "floor": random.choice(["low", "high"], 45), "rent": rent})
    return {"churn": churn, "birds": birds, "rents": rents}


def as_csv(frame):
    return frame.to_csv(index=False, lineterminator="\n").encode()


def write_project(folder):
    tables = made_up_tables()
    sha256 = hashlib.sha256(as_csv(tables["birds"])).hexdigest()
    (folder / "cases").mkdir(parents=True, exist_ok=True)
    (folder / "churn.csv").write_bytes(as_csv(tables["churn"]))
    (folder / "conftest.py").write_text(CONFTEST)
    (folder / "cases/test_few_shot.py").write_text(STUDIES)
    (folder / "pyproject.toml").write_text(SETTINGS.format(address=ADDRESS, sha256=sha256))


def signature_of(function):
    """For each parameter, its name, its kind and its default."""

    def spelt(default):
        return "a function" if inspect.isfunction(default) else repr(default)

    return [
        [each.name, each.kind.name, None if each.default is each.empty else spelt(each.default)]
        for each in inspect.signature(function).parameters.values()
    ]


def attributes_of(kind):
    fields = [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    fields += list(inspect.signature(kind).parameters)
    return sorted(name for name in {*fields, *dir(kind)} if not name.startswith("_") and not hasattr(tuple, name))


def public_names():
    """Of the library and the plugin: signatures, attributes, errors, settings and what is registered."""
    import pytest_tabgate
    import tabgate
    from pytest_tabgate.fixtures import GoldenCheck
    from tabgate import errors
    from tabgate.core.settings import GateSettings, SearchSteps, Settings
    from tabgate.data.dataset_declaration import Dataset
    from tabgate.data.sources.catalog import DATASETS
    from tabgate.data.splits.rows import Rows, Split
    from tabgate.data.table import Description
    from tabgate.engines.cache.cached_engine import CachedEngine
    from tabgate.engines.interface import Reply
    from tabgate.gate.verdicts import Verdict
    from tabgate.models.language_options import ApiOptions, LocalOptions
    from tabgate.models.predictions import Predictions
    from tabgate.models.specs import MODELS, ModelSpec
    from tabgate.prompts.serializers import SERIALIZERS
    from tabgate.shifts.registry import SHIFTS
    from tabgate.stats.metrics import METRICS, Estimate
    from tabgate.stats.sample import Sample

    functions = {name: getattr(tabgate, name) for name in tabgate.__all__ if name != "TabgateError"}
    functions |= {"grid": pytest_tabgate.grid, "golden.check": GoldenCheck.check}
    functions |= {"engine.score": CachedEngine.score, "engine.generate": CachedEngine.generate}
    for method in ("fit", "predict", "predict_proba", "decision_function"):
        functions[f"LLMClassifier.{method}"] = getattr(tabgate.LLMClassifier, method)
    handed = [tabgate.Case, tabgate.Result, tabgate.Prompt, tabgate.Generation, ModelSpec, Predictions, Estimate]
    handed += [Reply, Verdict, Sample, Split, Rows, Description]
    handed += [kind for kind in functions.values() if inspect.isclass(kind)]
    declarations = [Settings, GateSettings, SearchSteps, Dataset, LocalOptions, ApiOptions]
    failures = [kind for kind in vars(errors).values() if inspect.isclass(kind)]

    names = {f"attributes of {kind.__name__}": attributes_of(kind) for kind in handed}
    names |= {f"keys of {kind.__name__}": sorted(kind.model_fields) for kind in declarations}
    names |= {f"bases of {kind.__name__}": [base.__name__ for base in kind.__mro__] for kind in failures}
    names |= {f"{each.noun}s": sorted(each.aliases) for each in (DATASETS, MODELS, SERIALIZERS, SHIFTS, METRICS)}
    names |= {"tabgate.__all__": tabgate.__all__}
    return {"names": names, "signatures": {name: signature_of(function) for name, function in functions.items()}}


def command_options():
    from tabgate import cli

    options = {}
    for name in cli.COMMANDS:
        command = cli.command_module(name)
        command.add_arguments(parser := argparse.ArgumentParser())
        spellings = (action.option_strings or [action.dest] for action in parser._actions)
        options[f"options of tabgate {name}"] = sorted(word for each in spellings for word in each)
    return options


PROBE = """
import json, os

def pytest_collection_finish(session):
    group = session.config._parser.getgroup("tabgate")
    found = {
        "options of pytest": sorted(name for option in group.options for name in option.names()),
        "cases": sorted(f"{item.name} {item.callspec.params['case'].key}" for item in session.items),
    }
    with open(os.path.join(os.path.dirname(__file__), "found.json"), "w") as file:
        json.dump(found, file)
"""


def plugin_names(root, scratch):
    """The options, the fixtures, and the id and key of each case in the quick grids of the checkout at `root`."""
    (scratch / "tabgate_probe.py").write_text(PROBE)
    paths = os.pathsep.join(filter(None, [str(scratch), os.environ.get("PYTHONPATH")]))

    def run(*options):
        command = [
            sys.executable,
            "-m",
            "pytest",
            "cases",
            "-p",
            "no:cacheprovider",
            f"--bench-dir={scratch}",
            *options,
        ]
        environment = os.environ | {"PYTHONPATH": paths}
        return subprocess.run(command, cwd=root, env=environment, check=True, capture_output=True, text=True).stdout

    run("--collect-only", "-p", "tabgate_probe", "--model=logreg", "--model=smollm2-135m")
    fixtures = re.findall(r"^(\w+(?: \[\w+ scope\])?) -- \S*pytest_tabgate", run("--fixtures"), re.M)
    return json.loads(Path(scratch, "found.json").read_text()) | {"fixtures": sorted(fixtures)}


def only_documented(interface, manual):
    """Keep the attributes, settings and constructors that the text of a release's manual shows as code."""
    sections = dict(re.findall(r"^### tabgate\.(\w+)\n(.*?)(?=^#|\Z)", manual, re.M | re.S))
    elsewhere = re.sub(r"^### tabgate\.[A-Z]\w+\n.*?(?=^#|\Z)", "", manual, flags=re.M | re.S)

    def code_in(text):
        return "\n".join(re.findall(r"```.*?```|`[^`\n]+`", text, re.S))

    def shown(kind, names):
        words = set(re.findall(r"\w+", code_in(sections.get(kind, ""))))
        words |= set(re.findall(r"(?:[.`]|^|\(|, )(\w+)(?=[`=.( ]|$)", code_in(elsewhere), re.M))
        return [name for name in names if name in words]

    names, signatures = dict(interface["names"]), {}
    for name, signature in interface["signatures"].items():
        is_class = name[0].isupper() and "." not in name
        if not is_class or re.search(rf"\b{name}\(", code_in(manual)):
            signatures[name] = signature
        else:
            names.setdefault(f"attributes of {name}", [parameter for parameter, *_ in signature])
    for title in names:
        if title.startswith(("attributes of", "keys of")):
            names[title] = shown(title.split()[-1], names[title])
    return {"names": names, "signatures": signatures}
