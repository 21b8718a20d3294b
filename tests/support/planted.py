"""Behaviour planted behind the API engine: each reads the whole-table prompt as a model would."""

import io
import json
import re
import zlib
from types import SimpleNamespace

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from support.api import completion

PAPER = {"split": "cv", "protocol": "table", "task_text": "plain", "shots": "all", "seed": 0}


def read_prompt(text):
    tables = re.findall(r"^([A-Za-z ]+) \(CSV\):\n(.*?)\n\n", text, re.M | re.S)
    frames = {title: pd.read_csv(io.StringIO(body)).to_numpy() for title, body in tables}
    labels = [int(label) for label in re.findall(r"\d+", re.search(r"A label is one of (.*?)\.", text)[1])]
    if by_index := "Test points" in frames:
        train, target, test = (
            frames["Labelled points"][:, :-1],
            frames["Labelled points"][:, -1],
            frames["Test points"][:, 1:],
        )
    else:
        train, target, test = frames["Training features"], frames["Training labels"][:, 0], frames.get("Test features")
    random = np.random.RandomState(zlib.crc32(text.encode()))
    return SimpleNamespace(
        train=train, target=target.astype(int), test=test, labels=labels, by_index=by_index, random=random
    )


def answering(predict, **stated):
    """`stated` holds an explanation and a rule_expression, for the prompts that ask for them."""

    def answer(request):
        (message,) = request["messages"]
        seen = read_prompt(message["content"])
        labels = [] if seen.test is None else [int(label) for label in predict(seen)]
        if "rule_expression" in message["content"]:
            return completion(f"```json\n{json.dumps({'predictions': labels, **stated})}\n```")
        lines = "\n".join(f"{index} {label}" for index, label in enumerate(labels))
        return completion(lines if seen.by_index else f"Let me see.\nPREDICTIONS: {labels}")

    return answer


def nearest(seen):
    return seen.target[cdist(seen.test, seen.train).argmin(axis=1)]


def unseen_label(seen):
    return next(label for label in seen.labels if label not in seen.target)


def with_noise(share):
    """1-NN that gives the majority class instead, with a probability that depends on the width."""

    def predict(seen):
        replaced = seen.random.random_sample(len(seen.test)) < share(seen.test.shape[1])
        return np.where(replaced, np.bincount(seen.target).argmax(), nearest(seen))

    return predict
