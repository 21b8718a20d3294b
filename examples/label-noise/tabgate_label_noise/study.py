"""The axis `label_noise`, and the study that acts on it: that share of the examples gets a wrong label."""

from dataclasses import replace

import numpy as np

import tabgate


def _share(text: object) -> float:
    share = float(str(text))
    if not 0 <= share <= 1:
        raise ValueError("it is a share, from 0 to 1")
    return share


LABEL_NOISE = tabgate.Axis(
    "label_noise",
    default=0.0,
    read=_share,
    role="apart",
    applies=lambda case: case.shots != 0,
    about="shares of the examples that get a wrong label",
)


def prepare(setup: tabgate.Setup) -> tabgate.Setup:
    if not setup.case.label_noise:
        return setup
    examples = setup.split.examples
    classes = len(setup.split.description.classes)
    if not classes:
        raise tabgate.errors.CannotRun("label_noise needs classes")
    random = np.random.RandomState(setup.seed)
    wrong = random.permutation(len(examples))[: round(setup.case.label_noise * len(examples))]
    target = examples.target.copy()
    target[wrong] = (target[wrong] + random.randint(1, classes, len(wrong))) % classes
    return replace(setup, split=replace(setup.split, examples=replace(examples, target=target)))


def measure(trial: tabgate.Trial) -> tabgate.Measurements | None:
    if trial.setup.case.study != "label_noise":
        return None
    examples = trial.setup.split.examples
    truth = trial.setup.table.target[examples.features.index]
    return tabgate.Measurements(findings={"wrong labels": (examples.target != truth).sum()})


def chapters(report: tabgate.Report) -> dict[str, list[tabgate.Section]]:
    records = [record for record in report.records if record.case.study == "label_noise"]
    rows = ["dataset", "label_noise"]
    return {
        "Label noise": [
            report.table("label_noise", "ROC-AUC with wrong labels", records, rows),
            report.table("wrong_labels", "Examples with a wrong label", records, rows, metric="wrong labels"),
        ]
    }
