"""A language model whose skill depends on its prompt in a known way, for the tests and the benchmark of `search`."""

import hashlib
import re

import numpy as np
import pandas as pd
from scipy.special import log_expit, ndtri

import tabgate

FEATURE = re.compile(r"7\.\d{7}")


def table(rows, seed=0):
    """Every serializer writes the one feature in full. Its last digit gives the label, which is read with noise."""
    labels = np.arange(rows) % 2
    digits = np.random.RandomState(seed).choice(10**6, rows, replace=False)
    return pd.DataFrame(
        {"reading": [f"7.{own:06}{1 + label}" for own, label in zip(digits, labels, strict=True)], "label": labels}
    )


def _normal(*key):
    bits = int.from_bytes(hashlib.blake2b(repr(key).encode(), digest_size=4).digest())
    return float(ndtri((bits + 0.5) / 2**32))


class Moody(tabgate.Engine):
    """The true ROC-AUC of a wording is 0.75 plus a normal draw of deviation `spread`.

    Half of the variance of a row's noise is the same under every wording.
    """

    def __init__(self, world, spread):
        self.world, self.spread = world, spread
        self.asked = []

    @property
    def identity(self):
        return {"engine": "moody", "weights": f"{self.world} {self.spread}"}

    def true_auc(self, wording):
        return float(np.clip(0.75 + self.spread * _normal(self.world, wording), 0.02, 0.98))

    def score(self, prompts, labels):
        for position, prompt in enumerate(prompts):
            *_, last = FEATURE.finditer(prompt.user)
            wording, row = prompt.system + prompt.user[: last.start()], last[0]
            self.asked.append((wording, row))
            skill = np.sqrt(2) * ndtri(self.true_auc(wording))
            noise = (_normal(self.world, row) + _normal(self.world, row, wording)) / np.sqrt(2)
            odds = skill * (int(row[-1]) - 1.5) + noise
            yield position, tabgate.Reply((log_expit(-odds), log_expit(odds)), "1", 10)


def planted(world, spread=0.05):
    """Register it as `moody:it`, and return its engine."""
    engine = Moody(world, spread)

    class Provider(tabgate.LanguageProvider):
        def engine(self, model, backends):
            return engine

    tabgate.register_provider("moody", Provider())
    return engine


def searched(world, shots, spread=0.05, test_rows=200, method="search"):
    """Return the result, the engine, and how far the winner's true ROC-AUC is behind the best candidate's."""
    engine = planted(world, spread)
    rows = table(3 * shots // 2 + 3 * test_rows, world)
    settings = {"categorical": "reading", "keep": "reading", "shots": shots, "rows": test_rows, "method": method}
    result = tabgate.evaluate(rows, f"moody:{world}-{spread}", **settings)
    best = max(engine.true_auc(wording) for wording in {wording for wording, _ in engine.asked})
    return result, engine, best - engine.true_auc(engine.asked[-1][0])
