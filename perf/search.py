"""How close `search` comes to the best of 24 candidates, and how much it asks, on a model with planted skill.

python perf/search.py [--worlds 40]
"""

import argparse
import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
from tabulate import tabulate

sys.path.append(str(Path(__file__).parents[1] / "tests"))
searched = import_module("support.planted_prompts").searched

SHOTS, SPREAD, TEST_ROWS = (128, 512, 2048), 0.05, 100
MOST_OF_THE_GRID, MOST_BEHIND = 0.25, 0.01


def one_search(world: int, shots: int) -> tuple[float, float]:
    """Return how far its winner is behind the best, and its calls as a share of the full grid's."""
    with tempfile.TemporaryDirectory() as cache:
        os.environ["TABGATE_CACHE_DIR"] = cache
        _, engine, behind = searched(world, shots, SPREAD, TEST_ROWS)
    return behind, len(engine.asked) / (24 * shots)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--worlds", type=int, default=40)
    worlds = range(parser.parse_args().worlds)
    lines = []
    for shots in SHOTS:
        with ProcessPoolExecutor() as pool:
            behind, calls = np.transpose(list(pool.map(partial(one_search, shots=shots), worlds)))
        lines.append([shots, f"{behind.mean():.3f}", f"{(behind <= MOST_BEHIND).mean():.0%}", f"{calls.max():.0%}"])
    titles = ["Shots", "Behind the best, on average", "Within 0.01", "Calls, of the full grid, at most"]
    print(tabulate(lines, titles, "github", disable_numparse=True))
    sys.exit(int(behind.mean() > MOST_BEHIND or calls.max() > MOST_OF_THE_GRID))
