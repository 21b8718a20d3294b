"""With `batch=True`, an `openai:` model is asked through the Batch API, at half the price and within 24 hours.

A run submits what the cache lacks and ends. Its waiting cases are errors, so it does not exit with 0. The same command
later collects the replies into the cache, where they are like any others.

- The first request of each batch is sent directly, at the full price. A wrong key or a refused parameter shows at once.
- `batches.sqlite` in the cache folder remembers what was submitted, so nothing is paid for twice, even after a crash.
- A request that expired, met a server error, or is in neither of the batch's result files is submitted again.
- A batch counts against the budget of the run that submits it, at the most that it can cost. Its real cost is in the
  summary of the run that collects it. A plan counts waiting requests as if they were still to be sent.
- `price_in` and `price_out` are needed, and are the prices without the discount.
- Replies from a batch have no time, so their cases show no speed.
- A case that asks in several steps, as `search` does, takes a run for each. `sample:N` submits all at once.
- A gate, `--bench-update` and `--bench-fresh` need replies from their own run, so they refuse `batch=True`.
"""

import math
import threading
from collections.abc import Generator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from tabgate.core.formatting import pluralize
from tabgate.engines.api.batch_ledger import BatchLedger, Submission
from tabgate.engines.api.budget import Budget
from tabgate.engines.api.endpoints import Endpoint
from tabgate.engines.api.engine import CUT_OFF_COMPLETION, ApiEngine, Transport, most_prompt_tokens, refusal
from tabgate.engines.api.service_errors import ServiceError
from tabgate.engines.api.usage import parse_usage
from tabgate.engines.cache.cached_engine import CachedEngine
from tabgate.engines.cache.call_cache import CallCache
from tabgate.engines.interface import Generation, Price, Prompt, Replies, Reply
from tabgate.errors import AwaitingBatch, BudgetSpent, ModelError, ModelUnavailable

if TYPE_CHECKING:
    from openai.types import Batch

    from tabgate.engines.api.batch_client import BatchClient, Outcome

DISCOUNT = 0.5
FINISHED = ("completed", "expired", "cancelled", "failed")


class BatchEngine(ApiEngine):
    def __init__(
        self, endpoint: Endpoint, transport: Transport, budget: Budget, env_file: Path, calls: CallCache
    ) -> None:
        super().__init__(endpoint, transport, budget, env_file)
        self._calls = calls
        self._ledger = BatchLedger(calls.folder)

    @property
    def planned_price(self) -> Price:
        assert self.price is not None
        return Price._make(DISCOUNT * each for each in self.price)

    @cached_property
    def _client(self) -> "BatchClient":
        from tabgate.engines.api.batch_client import BatchClient

        return BatchClient(self.connection)

    def close(self) -> None:
        if "_client" in vars(self):
            vars(self).pop("_client").close()
        self._ledger.close()
        super().close()

    def _start(self, prompts: Sequence[Prompt], labels: Sequence[str], generation: Generation | None) -> Replies:
        if self._calls.context.is_gating or self._calls.context.fresh:
            raise ModelError(
                "a gate, --bench-update and --bench-fresh need replies from their own run; remove batch=True"
            )
        keys = CachedEngine(self, self._calls).keys(prompts, labels, generation)
        unsent = {key: position for position, key in enumerate(keys)}
        waiting: dict[str, int] = {}
        for submission, own_keys in self._ledger.find(keys).items():
            batch = self._client.find(submission)
            if batch and batch.status not in FINISHED:
                waiting[batch.id] = len(own_keys)
                unsent = {key: position for key, position in unsent.items() if key not in own_keys}
                continue
            if batch:
                for key, reply in self._collect(batch, submission, own_keys, labels, generation):
                    yield unsent.pop(key), reply
            # The cache has every reply by now.
            self._ledger.remove(own_keys)

        if unsent:
            first = unsent.pop(next(iter(unsent)))
            for _, reply in super()._start([prompts[first]], labels, generation):
                yield first, reply
        if unsent:
            to_send = {key: prompts[position] for key, position in unsent.items()}
            waiting[self._submit(to_send, bool(labels), generation)] = len(unsent)
        if waiting:
            requests = pluralize(sum(waiting.values()), "request")
            raise AwaitingBatch(
                f"waiting for {requests} in {', '.join(waiting)}, for up to 24 hours; the same command collects them"
            )

    def _submit(self, prompts: Mapping[str, Prompt], scored: bool, generation: Generation | None) -> str:
        """Submit as many prompts as the budget allows, and return the id of their batch."""
        requests = {}
        adapted = ""
        over_budget = None
        for key, prompt in prompts.items():
            sent, adapted = self._adaptations.applied_to(self._request(prompt, scored, generation))
            most = self._most_cost(self.planned_price, most_prompt_tokens(prompt), sent)
            try:
                self._budget.reserve(most, threading.Event())
            except BudgetSpent as error:
                over_budget = error
                break
            self._budget.count_as_spent(most, reserved=most)
            requests[key] = sent
        batch_id = ""
        if requests:
            chat = next(iter(prompts.values())).chat
            file = self._client.upload(requests, chat)
            submission = Submission(file.id, file.created_at, adapted)
            self._ledger.add(submission, requests)
            batch_id = self._client.start(submission, chat).id
        if over_budget:
            raise over_budget
        return batch_id

    def _collect(
        self,
        batch: "Batch",
        submission: Submission,
        keys: set[str],
        labels: Sequence[str],
        generation: Generation | None,
    ) -> Generator[tuple[str, Reply], None, None]:
        """Yield the replies of a finished batch. Then raise for any error that another try would not mend."""
        wanted = set(keys)
        rejections = {}
        for key, outcome in self._client.outcomes(batch):
            if key not in wanted:
                continue
            if isinstance(outcome, ServiceError) and outcome.kind not in ("refused", "cut off"):
                rejections[key] = outcome
                continue
            wanted.remove(key)
            yield key, self._reply_of(outcome, submission, labels, generation)

        final = [fault for key, fault in rejections.items() if key in wanted and fault.kind != "transient"]
        if final or batch.status == "failed":
            self._ledger.remove(keys)
        if final:
            raise self._rejection_error(final[0], {})
        if batch.status == "failed":
            reasons = [str(error.message) for error in (batch.errors and batch.errors.data) or []]
            reason = self.connection.redacted(reasons[0]) if reasons else "no reason is given"
            raise ModelUnavailable(f"{batch.id} failed ({reason}); the same command submits it again")

    def _reply_of(
        self, outcome: "Outcome", submission: Submission, labels: Sequence[str], generation: Generation | None
    ) -> Reply:
        if isinstance(outcome, ServiceError) and outcome.kind == "refused":
            return replace(refusal(outcome), seconds=math.nan)
        completion = CUT_OFF_COMPLETION if isinstance(outcome, ServiceError) else outcome
        cached_price = self._transport.cached_price
        usage = parse_usage(completion, self.planned_price, cached_price and DISCOUNT * cached_price)
        self._calls.context.costs.append(usage.cost)
        usage = replace(usage, adapted=submission.adapted, seconds=math.nan)
        return self._read(completion, usage, labels, generation is not None)
