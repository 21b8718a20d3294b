"""xdist's load scheduling, with the items that need local weights kept to the workers that own a device."""

import itertools
from collections.abc import Container, Sequence
from typing import Any

import pytest
from xdist.scheduler import LoadScheduling

# A worker starts an item only once it knows the next one, or that there is none.
MIN_QUEUED, MAX_QUEUED = 2, 16


class DeviceScheduling(LoadScheduling):  # type: ignore[misc]
    def __init__(self, config: pytest.Config, log: Any, group: str, owners: Container[Any]) -> None:
        super().__init__(config, log)
        self._group = group
        self._owners = owners
        self._local: set[int] = set()

    def add_node_collection(
        self, node: Any, collection: Sequence[str], group_names: Sequence[str | None] | None = None
    ) -> None:
        if group_names is None:
            raise pytest.UsageError("tabgate needs pytest-xdist 3.9 or later to keep local models apart")
        self._local = {index for index, name in enumerate(group_names) if name and self._group in name}
        super().add_node_collection(node, collection)

    def schedule(self) -> None:
        if self.collection is None:  # type: ignore[has-type]
            if not self._check_nodes_have_same_collection():
                return
            self.collection = collection = next(iter(self.node2collection.values()))
            self.pending[:] = range(len(collection))
            # One each first, so that a few long cases still spread over all the workers.
            for node in self.nodes:
                self._send(node, 1)
        for node in self.nodes:
            self.check_schedule(node)

    def check_schedule(self, node: Any, duration: float = 0) -> None:
        queued = self.node2pending[node]
        if node.shutting_down or node not in self.node2collection or len(queued) >= MIN_QUEUED:
            return
        quick = 0 < duration < 0.1
        wanted = min(len(self.pending) // (4 * len(self.nodes)), MAX_QUEUED) if quick else 0
        self._send(node, max(wanted, MIN_QUEUED) - len(queued))
        if len(queued) < MIN_QUEUED:
            node.shutdown()

    def remove_node(self, node: Any) -> str | None:
        """A crash costs the item in flight. The others go back to their places, so that models stay together."""
        unfinished = self.node2pending.pop(node)
        self.pending[:] = sorted(self.pending + unfinished[1:])
        return str(self.collection[unfinished[0]]) if unfinished else None

    def _send(self, node: Any, count: int) -> None:
        local = (index for index in self.pending if index in self._local) if node in self._owners else ()
        others = (index for index in self.pending if index not in self._local)
        chosen = list(itertools.islice(itertools.chain(local, others), count))
        if chosen:
            for index in chosen:
                self.pending.remove(index)
            self.node2pending[node].extend(chosen)
            node.send_runtest_some(chosen)
