"""The run's spending limit. The most that a request can cost is reserved before it is sent.

One command spends $5 at most, unless `--bench-budget=USD` or the setting `budget` allows more. With no
`--bench-budget`, a run first estimates its cost as a plan does, and sends nothing if that is over the cap.

- Before each request, the most that it can cost is set aside: a token for each byte of the prompt, and a reply of full
  length. The real cost replaces that when it is known. A request that may have been charged without an answer, as after
  a timeout, counts in full, and the summary counts those apart. Where a service says that a request cost 0 and the spec
  has a price, the price holds.
- Some services do not count reasoning towards `max_tokens`, so nothing bounds a reply. Once one has gone beyond it,
  each request also sets aside four times the largest excess so far. Only a reply that is longer still, or the very
  first one, can pass the cap.
- The first case that the cap stops is an error, and later ones that need money are skipped. Cached cases still run.
- The cap covers all that a method asks, and an `LLMClassifier` inside your own estimator. For that, the estimator's
  `n_jobs` has no effect. A process that your code starts by other means is not covered.
- Workers on one machine share the cap. Each remote host gets its workers' share of it, and each of N shards gets 1/N.
- `--bench-budget` needs a price: the spec's, or else that of OpenRouter's costliest provider for the model. The aliases
  `gpt-4o-mini` and `claude-opus-4-6` carry their list prices, which `tabgate list models` shows. A price that is too
  low can let the first requests pass the cap.
- Against the default cap, a service that states no price counts as $15 for a million tokens read and $75 for a million
  written. A server of your own counts as free until it states a cost.
"""

import threading
from typing import NamedTuple

from tabgate.core.formatting import pluralize
from tabgate.core.run_context import RunContext
from tabgate.engines.cache.call_cache import CallCache
from tabgate.engines.interface import Price
from tabgate.errors import BudgetSpent, ModelUnavailable

POLL_SECONDS = 0.02
ASSUMED_PRICE = Price(15.0, 75.0)
UPSERT = """
    INSERT INTO spending VALUES (?, ?, ?, ?)
    ON CONFLICT DO UPDATE SET spent = spent + excluded.spent, held = held + excluded.held
"""


class Receipt(NamedTuple):
    """What a process has spent on APIs.

    Attributes:
        requests: Requests that were answered.
        unpriced: Those among them whose cost is unknown.
        dollars: The cost of the others.
        unanswered: Requests with no answer, as after a timeout. They may have been charged too.
    """

    requests: int = 0
    unpriced: int = 0
    dollars: float = 0.0
    unanswered: int = 0

    def plus(self, other: "Receipt") -> "Receipt":
        return Receipt._make(mine + theirs for mine, theirs in zip(self, other, strict=True))

    def line(self) -> str:
        """Return the summary's line on API spending, or an empty string if nothing was sent."""
        lost = f"{pluralize(self.unanswered, 'request')} got no answer, and may have been charged."
        if not self.requests:
            return f"API: {lost}" if self.unanswered else ""
        unpriced = f", and {self.unpriced:,} of unknown cost" if self.unpriced else ""
        spent = f"${self.dollars:,.4f}{unpriced}" if self.unpriced < self.requests else "of unknown cost"
        answered = f"API: {pluralize(self.requests, 'new request')}, {spent}."
        return f"{answered} Another {lost}" if self.unanswered else answered


class Budget:
    """The spending limit, shared through the cache folder by all of a run's processes on this machine."""

    def __init__(self, calls: CallCache, default: float) -> None:
        self._calls = calls
        self._locks = calls.coordinator
        self.default = default

    @property
    def is_given(self) -> bool:
        return self._calls.context.budget is not None

    @property
    def cap(self) -> float:
        context = self._calls.context
        return self.default * context.budget_share if context.budget is None else context.budget

    @property
    def _run_id(self) -> str:
        return self._calls.context.run_id

    def resume_hint(self, is_own_server: bool = False) -> str:
        """Return the advice on how to resume a stopped run without paying for its replies again."""
        context = self._calls.context
        needs_resume = (context.is_gating or is_own_server) and not context.resume
        changes = {" without --bench-fresh": context.fresh, " with --bench-resume": needs_resume}
        command = "the same command" + " and".join(change for change, needed in changes.items() if needed)
        return f"{command} resumes from there" + (", though a gate passes only on new replies" * context.is_gating)

    def reserve(self, amount: float, stop: threading.Event) -> bool:
        """Reserve `amount`, waiting while requests in flight hold the rest. Return False if `stop` is set meanwhile."""
        if self._calls.context.abandoned.is_set():
            raise ModelUnavailable("the main pytest process has exited, so this worker sends no more requests")
        while amount:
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
                        f"the next request could exceed the budget of ${self.cap:g}, which --bench-budget=USD sets; "
                        f"what was paid for is kept, and {self.resume_hint()}"
                    )
                if gone + held + amount <= self.cap + 1e-12:
                    connection.execute(UPSERT, (self._run_id, self._locks.name, 0.0, amount))
                    break
            if stop.wait(POLL_SECONDS):
                return False
        return True

    def settle(self, reserved: float, cost: float | None, answered: bool, otherwise: float | None = None) -> None:
        """Replace a reservation with the real cost. An unknown `cost` counts as `otherwise`, or as all that was
        reserved.
        """
        if answered:
            self._calls.context.costs.append(cost)
        elif cost is None:
            self._calls.context.unanswered.append(reserved)
        spent = next(amount for amount in (cost, otherwise, reserved) if amount is not None)
        self.count_as_spent(spent, reserved)

    def count_as_spent(self, spent: float, reserved: float) -> None:
        """Release a reservation and count `spent` against the cap, with nothing added to the receipt."""
        if spent or reserved:
            with self._locks.transaction() as connection:
                connection.execute(UPSERT, (self._run_id, self._locks.name, spent, -reserved))


def take_receipt(context: RunContext) -> Receipt:
    """Return a receipt for this process's requests since the last one."""
    costs = [context.costs.popleft() for _ in range(len(context.costs))]
    unanswered = [context.unanswered.popleft() for _ in range(len(context.unanswered))]
    return Receipt(len(costs), costs.count(None), sum(filter(None, costs)), len(unanswered))
