"""The money of a run. Before a request is sent, the most that it can cost is set aside."""

import threading
from typing import NamedTuple

from tabgate.core.context import RunContext
from tabgate.engines.locks import Locks
from tabgate.errors import BudgetSpent

SECONDS_BETWEEN_LOOKS = 0.02
UPSERT = """
    INSERT INTO spending VALUES (?, ?, ?, ?)
    ON CONFLICT DO UPDATE SET spent = spent + excluded.spent, held = held + excluded.held
"""


class Receipt(NamedTuple):
    """Requests that were answered, those among them of unknown cost, and what the others cost."""

    requests: int = 0
    unpriced: int = 0
    dollars: float = 0.0

    def plus(self, other: "Receipt") -> "Receipt":
        return Receipt(self.requests + other.requests, self.unpriced + other.unpriced, self.dollars + other.dollars)


class Budget:
    """`cap` binds all the processes of a run on this machine."""

    def __init__(self, locks: Locks, context: RunContext) -> None:
        self.cap = context.budget
        self._receipt = Receipt()
        self._locks = locks
        self._run_id = context.run_id
        changes = {" without --bench-fresh": context.fresh, " with --bench-resume": not context.reuse_remote}
        self._to_go_on = "the same command" + " and".join(change for change, needed in changes.items() if needed)
        self._lock = threading.Lock()

    def reserve(self, amount: float, stop: threading.Event) -> bool:
        """Wait while requests in flight hold the money, since most of it comes back. False if stopped meanwhile."""
        while self.cap is not None:
            with self._locks.transaction() as connection:
                rows = connection.execute("SELECT owner, spent, held FROM spending WHERE run = ?", [self._run_id])
                gone = held = 0.0
                for owner, spent, holding in rows.fetchall():
                    # What a dead process held may well have been charged.
                    lost = holding if holding > 1e-12 and not self._locks.is_alive(owner) else 0.0
                    gone = gone + spent + lost
                    held = held + holding - lost
                if gone + amount > self.cap:
                    raise BudgetSpent(
                        f"the next request could pass the budget of ${self.cap:g}; what was paid for is kept, "
                        f"and {self._to_go_on} goes on from there"
                    )
                if gone + held + amount <= self.cap + 1e-12:
                    connection.execute(UPSERT, (self._run_id, self._locks.name, 0.0, amount))
                    break
            if stop.wait(SECONDS_BETWEEN_LOOKS):
                return False
        return True

    def settle(self, reserved: float, cost: float | None, answered: bool) -> None:
        """An unknown `cost` takes all that was reserved."""
        with self._lock:
            if answered:
                self._receipt = self._receipt.plus(Receipt(1, cost is None, cost or 0.0))
        if self.cap is not None:
            with self._locks.transaction() as connection:
                spent = reserved if cost is None else cost
                connection.execute(UPSERT, (self._run_id, self._locks.name, spent, -reserved))

    def take_receipt(self) -> Receipt:
        """For this process's requests since the last receipt."""
        with self._lock:
            receipt = self._receipt
            self._receipt = Receipt()
        return receipt
