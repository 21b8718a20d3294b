"""Draws the few-shot examples from the training rows, as LLMTabBench and TabFSBench do."""

import itertools
import re
from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from tabgate.core.registry import unknown_name_error
from tabgate.data.splits.rows import Rows
from tabgate.data.table import Description
from tabgate.errors import CannotRun, UsageError

Shots = int | Literal["all"]

BALANCED, NATURAL = "50/50", "natural"
ORDERS = ("default", "halves:zeros_first", "halves:ones_first", "cycle:zeros_first", "cycle:ones_first")


def canonical_ratio(ratio: str) -> str:
    """Validate a class ratio: `natural`, or the percentages of class 0 and class 1, as in `25/75`."""
    if str(ratio).strip().lower() == NATURAL:
        return NATURAL
    match = re.fullmatch(r"(\d+(?:\.\d+)?)/(\d+(?:\.\d+)?)", str(ratio).replace(" ", ""))
    if not match or Fraction(match[1]) + Fraction(match[2]) != 100:
        raise UsageError(
            f"the class ratio {ratio!r} is not two percentages that add up to 100, such as 25/75, nor natural"
        )
    return match[0]


def canonical_order(order: str) -> str:
    spelling = re.sub(r"^(halves|cycle)[:_ ]+", r"\1:", order.strip().lower())
    if spelling not in ORDERS:
        raise unknown_name_error("order", order, ORDERS)
    return spelling


def draw_shots(
    train: Rows,
    description: Description,
    shots: Shots,
    seed: int,
    ratio: str = BALANCED,
    order: str = "default",
    unseen: int | None = None,
) -> tuple[Rows, str]:
    """Return the examples, and the reason if there are fewer than `shots`.

    The class `unseen` gets no example, and the other classes share its quota.
    """
    if ratio not in (BALANCED, NATURAL) and description.task != "binary":
        raise CannotRun(f"the class ratio {ratio} needs a binary target, and this one is {description.task}")
    if shots == "all":
        return train, ""
    drawn, shortfall = _draw(train, len(description.classes), shots, seed=seed, ratio=ratio, order=order, unseen=unseen)
    # A user's model may change what it is given.
    return Rows(drawn.features.copy(deep=False), drawn.target.copy()), shortfall


# Every serializer, shift and model of a grid gets the same examples.
@lru_cache(maxsize=32)
def _draw(
    train: Rows, classes: int, shots: int, *, seed: int, ratio: str, order: str, unseen: int | None
) -> tuple[Rows, str]:
    """Draw the examples. `classes` is 0 for a regression."""
    if not classes:
        pools = [np.arange(len(train))]
        quotas = [shots]
    else:
        pools = [np.flatnonzero(train.target == label) for label in range(classes)]
        quotas = _quotas(shots, [len(pool) for label, pool in enumerate(pools) if label != unseen], ratio)
        if unseen is not None:
            quotas.insert(unseen, 0)
    drawn = [_shuffled(pool, seed)[:quota] for pool, quota in zip(pools, quotas, strict=True)]
    examples = train.take(_arranged(drawn, order, seed))

    reasons = [
        f"{f'class {label}' if classes else 'the table'} has {len(pool)} training rows, not {quota}"
        for label, (pool, quota) in enumerate(zip(pools, quotas, strict=True))
        if len(pool) < quota
    ]
    if sum(quotas) < shots:
        reasons.append(f"the class ratio {ratio} rounds down")
    left_out = sum(not quota for label, quota in enumerate(quotas) if label != unseen)
    if shots and left_out and ratio in (BALANCED, NATURAL):
        reasons.append(f"{left_out} of the {len(quotas)} classes have none")
    return examples, f"{shots} shots give {len(examples)} examples: {'; '.join(reasons)}" if reasons else ""


def _quotas(shots: int, sizes: Sequence[int], ratio: str) -> list[int]:
    classes = len(sizes)
    if ratio == NATURAL:
        # Each class's share is rounded down, and the largest remainders get the shots that are left.
        quotas, remainders = np.divmod(shots * np.array(sizes), max(sum(sizes), 1))
        quotas[np.argsort(-remainders, kind="stable")[: shots - quotas.sum()]] += 1
        return [int(quota) for quota in quotas]
    if classes == 2:
        return [shots * Fraction(percent) // 100 for percent in ratio.split("/")]
    return [len(range(label, shots, classes)) for label in range(classes)]


def _shuffled(positions: NDArray[np.int64], seed: int) -> NDArray[np.int64]:
    # The draw of `DataFrame.sample(random_state=seed)`, from the generator whose stream NumPy promises to keep.
    return positions[np.random.RandomState(seed).permutation(len(positions))]


def _arranged(drawn: Sequence[NDArray[np.int64]], order: str, seed: int) -> NDArray[np.int64]:
    if order == "default":
        return _shuffled(np.concatenate(drawn), seed)
    blocks = drawn[::-1] if order.endswith("ones_first") else drawn
    if order.startswith("halves"):
        return np.concatenate(blocks)
    turns = itertools.chain.from_iterable(itertools.zip_longest(*blocks))
    return np.array([position for position in turns if position is not None], dtype=np.int64)
