"""A release team's project: its own table with a test file, and its own model under the name `prod`."""

import re
import textwrap

import joblib
import numpy as np
import pandas as pd
from scipy.special import expit

TABLE = 'datasets.churn = { file = "train.csv", test_file = "test.csv", target = "churned", subgroups = ["region"] }'
NUMBERS = ["usage", "calls", "noise"]
GOOD = "2 * X.usage + X.calls"

# No fit: it is what a team wraps around a model that was trained elsewhere.
SCORER = """
import numpy as np
from scipy.special import expit
import tabgate

class Scorer:
    classes_ = np.array([0, 1])

    def predict_proba(self, X):
        chance = expit(np.asarray({logits}, dtype=float))
        return np.column_stack([1 - chance, chance])

    def predict(self, X):
        return (self.predict_proba(X)[:, 1] > {threshold}).astype(int)

tabgate.register_model("prod", Scorer())
"""


def churn(rows, seed, offset=0.0):
    """`GOOD` plus the offset gives the true log-odds."""
    random = np.random.RandomState(seed)
    frame = pd.DataFrame(random.normal(size=(rows, 3)).round(3), columns=NUMBERS)
    frame["region"] = random.choice(["north", "south", "west"], rows, p=[0.45, 0.45, 0.1])
    frame["churned"] = (random.random_sample(rows) < expit(2 * frame.usage + frame.calls + offset)).astype(int)
    return frame


class Team:
    def __init__(self, project):
        self.project, self.path = project, project.path
        self.tables(churn(300, 1), churn(600, 2))
        self.settings()
        self.study()

    def tables(self, train, test):
        self.train, self.test = train, test
        train.to_csv(self.path / "train.csv", index=False)
        test.to_csv(self.path / "test.csv", index=False)

    def settings(self, gate="", more=""):
        self.project.settings(f"{TABLE}\n{more}", gate=gate)

    def study(self, body="golden.check(result)", marks="", axes='dataset="churn", shots="all"', fixtures=""):
        head = f"import pytest\nfrom pytest_tabgate import grid\n\n{marks}\n@grid({axes})\n"
        body = textwrap.indent(textwrap.dedent(body).strip(), "    ")
        self.project.write("cases/test_few_shot.py", f"{head}def test_few_shot(result, golden{fixtures}):\n{body}\n")

    def scorer(self, logits=GOOD, threshold=0.5, more=""):
        self.project.conftest(SCORER.format(logits=logits, threshold=threshold) + textwrap.dedent(more))

    def ship(self, estimator):
        joblib.dump(estimator, self.path / "model.joblib")

    def run(self, *options, model="prod", **how):
        outcome = self.project.run("--model", model, *options, **how)
        found = re.search(r"^(Passed|Failed|Measured|Recorded): .*", outcome.text, re.M)
        outcome.sentence = found and found[0]
        return outcome

    def accept(self, *options, **how):
        outcome = self.run("--bench-update", *options, **how)
        assert outcome.ret == 0, outcome.text
        return outcome

    def passes(self, *options, **how):
        outcome = self.run(*options, **how)
        assert (outcome.ret, outcome.sentence[:7]) == (0, "Passed:"), outcome.text
        return outcome

    def fails(self, *options, **how):
        outcome = self.run(*options, **how)
        assert (outcome.ret, outcome.sentence[:7]) == (1, "Failed:"), outcome.text
        assert self.summary.startswith("## tabgate: failed\n\nFailed: ")
        return outcome

    @property
    def summary(self):
        return (self.path / "reports/summary.md").read_text()
