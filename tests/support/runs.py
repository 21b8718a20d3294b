"""Real runs of a team's own table and model, each of which ends in a report that tells another story."""

import math
import re

import numpy as np

from support.api import completion, error, step
from support.planted import answering, nearest
from support.team import churn
from tabgate.project import open_project
from tabgate.running.evaluation import Evaluator

COLUMNS = 40
SECRET = "Quaffleberg"
AXES = 'dataset="churn", serializer="feat_val", shots=[4, 8], seed=[1, 2]'
ONE_CASE = 'dataset="churn", serializer="feat_val", shots=4, seed=1'


def wide_table(team, axes=AXES):
    """With more columns than a glance takes in, and a last one whose values occur nowhere else."""

    def widened(frame):
        more = {f"extra_{number}": number for number in range(COLUMNS - 5)}
        regions = frame.region.replace("west", f"{SECRET}-west")
        classes = np.where(frame.churned, f"{SECRET}-left", f"{SECRET}-kept")
        return frame.assign(
            **more, region=regions, churned=classes, town=[f"{SECRET}-{row % 3}" for row in frame.index]
        )

    team.tables(widened(churn(60, 1)), widened(churn(120, 2)))
    team.study(axes=axes)


def reading_usage(weight):
    """A model that goes by the usage in the row that it is asked about."""

    def answer(request):
        odds = weight * float(re.findall(r"usage = (-?[\d.]+)", request["messages"][-1]["content"])[-1])
        top = {"0": -math.log1p(math.exp(odds)), "1": -math.log1p(math.exp(-odds))}
        return completion(str(int(odds > 0)), [step(str(int(odds > 0)), top)])

    return answer


def clean_pass(team, api):
    wide_table(team)
    api.answer = reading_usage(2)
    team.accept("--model=logreg", model=api.spec())
    team.passes("--model=logreg", "--bench-report", model=api.spec())


def regression(team, api, axes=AXES):
    wide_table(team, axes)
    team.settings('checks = ["roc_auc", "subgroups"]')
    api.answer = reading_usage(2)
    team.accept("--model=logreg", model=api.spec())
    api.answer = reading_usage(-1)
    team.fails("--model=logreg", "--bench-report", model=api.spec())


def failing_endpoint(team, api, axes=AXES):
    wide_table(team, axes)
    team.accept(model="logreg")
    api.answer = error(500, f"the server fell over {SECRET}")
    assert team.run("--model=logreg", "--bench-report", model=api.spec("retries=0")).ret == 1


def memorised_table(team, api):
    table = Evaluator(open_project(team.path)).tables.load("iris")
    known = dict(zip(map(tuple, table.features.to_numpy()), table.target, strict=True))
    api.answer = answering(lambda seen: [*map(known.get, map(tuple, seen.test), nearest(seen))])
    paper = 'split="cv", protocol="table", task_text="plain", shots="all", seed=0, fold=[0, 1, 2]'
    team.study(axes=f'dataset=["iris", "wine"], shift=["none", "unseen_class"], {paper}')
    assert team.run("--model=knn5", "--bench-report", model=api.spec()).ret == 0


def every_failure(team, api):
    """A model that got worse, one whose service refuses it, and one that never gives a label for each row."""
    team.scorer()
    team.accept()
    team.scorer("X.noise")
    team.fails()
    team.study(axes='dataset="iris", split="cv", protocol="table", task_text="plain", shots="all", seed=0')
    api.answer = completion("I cannot say.")
    team.run(model=api.spec())
    api.answer = error(401, "no such key")
    assert team.run("--bench-report", model=api.spec().replace("remote=", "refused=")).ret == 1
