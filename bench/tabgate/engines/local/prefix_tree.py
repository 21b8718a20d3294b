"""Token sequences as a prefix tree, cut into packs that a model can run as one sequence each.

Nodes are numbered depth first. Every ancestor of a pack's nodes is then either in that pack, or on the path from the
root to its first node. So one path of keys and values is all that has to be kept between packs.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


def common_prefix_length(first: NDArray[np.int32], second: NDArray[np.int32]) -> int:
    length = min(len(first), len(second))
    differs = first[:length] != second[:length]
    return int(differs.argmax()) if differs.any() else length


@dataclass(frozen=True, eq=False)
class Pack:
    """Consecutive nodes. Slots below `start` hold the path to the first of them, and the nodes take the next slots.

    Every node sees the slots below `shared`; `visible` says which of the later slots each one sees.
    """

    tokens: NDArray[np.int32]
    depths: NDArray[np.int64]
    start: int
    shared: int
    visible: NDArray[np.bool_]
    sequences: NDArray[np.int64]
    ends: NDArray[np.int64]

    def path(self, node: int) -> NDArray[np.int64]:
        """The slots that lead from the root to one of these nodes."""
        return np.concatenate([np.arange(self.shared), self.shared + np.flatnonzero(self.visible[node])])


def packs(sequences: Sequence[NDArray[np.int32]], size: int) -> Iterator[Pack]:
    """Cover each distinct prefix once. `Pack.sequences` are those that end in a pack, at the nodes `Pack.ends`."""
    order = np.array(sorted(range(len(sequences)), key=lambda number: sequences[number].tobytes()))
    suffixes, levels = [], []
    previous = np.empty(0, dtype=np.int32)
    for number in order:
        sequence = sequences[number]
        shared = common_prefix_length(previous, sequence)
        suffixes.append(sequence[shared:])
        levels.append(np.arange(shared, len(sequence)))
        previous = sequence
    # A sequence sorts after its own prefixes, so it ends at the newest node, even when it adds none.
    ends = np.cumsum([len(suffix) for suffix in suffixes]) - 1
    tokens, depths = np.concatenate(suffixes), np.concatenate(levels)

    for first in range(0, len(tokens), size):
        nodes = slice(first, first + size)
        ending = slice(*np.searchsorted(ends, [first, first + size]))
        start = int(depths[first])
        shared = int(depths[nodes].min())
        visible = _ancestors(depths[nodes], start, shared)
        yield Pack(tokens[nodes], depths[nodes], start, shared, visible, order[ending], ends[ending] - first)


def _ancestors(depths: NDArray[np.int64], start: int, shared: int) -> NDArray[np.bool_]:
    on_path = np.arange(shared, start) < np.minimum.accumulate(depths)[:, None]
    # A node's subtree ends at the first later node that is no deeper than it.
    later = np.tri(len(depths), k=-1, dtype=bool)
    ended = np.logical_or.accumulate(later & (depths[:, None] <= depths), axis=0)
    return np.hstack([on_path, np.tri(len(depths), dtype=bool) & ~ended])
