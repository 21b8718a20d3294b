"""A fraud team's files: transactions with ids and amounts, and each model's scores for them."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import tabgate


def transactions(rows, seed=0, first_id=1000):
    """`2.5 * risk - 3` is the true log-odds, which makes about a fifth of the rows fraud."""
    random = np.random.RandomState(seed)
    frame = pd.DataFrame({"txn": first_id + np.arange(rows), "risk": random.normal(size=rows).round(4)})
    frame["amount"] = random.lognormal(4, 0.7, rows).round(2)
    frame["region"] = random.choice(["north", "south", "west"], rows, p=[0.45, 0.4, 0.15])
    return frame.assign(fraud=(random.random_sample(rows) < expit(2.5 * frame.risk - 3)).astype(int))


def scores(frame, noise=0.3, seed=1):
    """A row's score does not depend on which other rows there are."""
    wobble = np.sqrt(2) * np.sin(1e4 * seed * frame.risk + seed)
    return expit(2.5 * frame.risk - 3 + noise * wobble)


def write(name, frame, **columns):
    """Write the ids with these columns, or else the whole frame."""
    frame = frame[["txn"]].assign(**columns) if columns else frame
    frame.to_parquet(name) if str(name).endswith(".parquet") else frame.to_csv(name, index=False)
    return name


def declare(frame, **fields):
    write("labels.csv", frame)
    tabgate.register_dataset("fraud", **{"test_file": "labels.csv", "id": "txn", "target": "fraud"} | fields)
    return frame


def evaluate(spec, **axes):
    return tabgate.evaluate("fraud", spec, **axes)


def from_text(labels, predictions, options="", **fields):
    """Evaluate a file of predictions on a file of labels, both as they are typed."""
    Path("labels.csv").write_text(labels)
    Path("scores.csv").write_text(predictions)
    tabgate.register_dataset("fraud", test_file="labels.csv", id="txn", target="fraud", **fields)
    return evaluate(f"predictions:scores.csv,{options}")
