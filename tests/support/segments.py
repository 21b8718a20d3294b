"""Simulated builds for the search for segments."""

import numpy as np
import pandas as pd
from scipy.special import expit

from tabgate.compare.segments import find_segments
from tabgate.stats.sample import Sample


def segments_of(seed, rows, harm=0.0, group_size=1, offset=-3.0):
    """The new build's log-odds are `harm` too high where d is over 0.5 and the kind is x."""
    random = np.random.RandomState(seed)
    features = pd.DataFrame(random.normal(size=(rows, 4)), columns=list("abcd"))
    features["kind"] = pd.Series(random.choice(list("uvwxyz"), rows), dtype="str")
    groups = np.arange(rows) // group_size
    features["b"] = features.b.to_numpy()[groups]
    odds = 2 * features.a.to_numpy() + offset
    labels = (random.random_sample(rows) < expit(odds)).astype(int)
    # Both builds are noisier where c is high, and a group shares its noise.
    old, new = (odds + (0.5 + (features.c.to_numpy() > 1)) * random.normal(size=rows)[groups] for _ in range(2))
    new = new + harm * ((features.d > 0.5) & (features.kind == "x")).to_numpy()
    samples = (
        Sample(np.arange(rows), labels, (own > 0) * 1.0, own, groups=groups if group_size > 1 else None)
        for own in (old, new)
    )
    return find_segments(*samples, features, groups, alpha=0.05)
