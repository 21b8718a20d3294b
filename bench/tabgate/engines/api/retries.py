"""When to send a request again. The API engine and endpoints share this."""

import random
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field

from tabgate.engines.api.concurrency import CircuitBreaker, RateLimiter
from tabgate.engines.api.service_errors import MAX_RETRY_AFTER, ServiceError
from tabgate.errors import ModelError, ModelUnavailable

FIRST_WAIT, LONGEST_BACKOFF, LONGEST_WAIT = 0.5, 30.0, 600.0


class RetryPolicy:
    """The state that all requests to one service share. `subject` is its name in messages."""

    def __init__(self, subject: str, concurrency: int, retries: int) -> None:
        self.subject = subject
        self.retries = retries
        self.circuit_breaker = CircuitBreaker()
        self.rate_limiter = RateLimiter(concurrency)


@dataclass(eq=False)
class Attempts:
    """The attempts at one request. Iterate over it, inside `with`, and report the end of each attempt.

    The iteration waits for the request's turn, and ends once `stop` is set.
    """

    policy: RetryPolicy
    stop: threading.Event
    _failures: int = field(default=0, init=False)
    _answers_at_first_failure: int = field(default=0, init=False)

    def __enter__(self) -> "Attempts":
        return self

    def __exit__(self, *_: object) -> None:
        self.policy.circuit_breaker.leave(self)

    def __iter__(self) -> Iterator[None]:
        while self.policy.circuit_breaker.wait(self, self.stop) and self.policy.rate_limiter.wait(self.stop):
            yield

    def answered(self, seconds: float | None) -> None:
        """`seconds` is None for a refusal, whose speed says nothing about that of a real answer."""
        self.policy.circuit_breaker.answered()
        if seconds is not None:
            self.policy.rate_limiter.answered(seconds)

    def failed(self, fault: ServiceError, resume_hint: str) -> None:
        """Wait after a transient error, or raise if no retry is left."""
        policy = self.policy
        policy.circuit_breaker.failed()
        if not self._failures:
            self._answers_at_first_failure = policy.circuit_breaker.answers
        if self._failures == policy.retries or (fault.wait or 0) > LONGEST_WAIT:
            raise self._exhausted_error(fault, resume_hint)
        if fault.wait is None:
            self.stop.wait(min(FIRST_WAIT * 2**self._failures, LONGEST_BACKOFF) * random.uniform(0.5, 1))
        else:
            # Retry-After applies to the whole client, so all requests pause.
            policy.rate_limiter.pause(fault.wait)
        self._failures += 1

    def _exhausted_error(self, fault: ServiceError, resume_hint: str) -> Exception:
        reason = f"{self.policy.subject} still fails after {self._failures} retries"
        pause = fault.wait or 0
        if pause:
            reason += f", and asks for a pause of {pause:.0f} s" if pause < MAX_RETRY_AFTER else ", for a day or more"
        if self.policy.circuit_breaker.answers > self._answers_at_first_failure and pause <= LONGEST_WAIT:
            # Other requests got through, so only this case fails.
            return ModelError(f"{reason}: {fault.message}")
        return ModelUnavailable(
            f"{reason}: {fault.message}; its replies so far are kept, and once the service is back, {resume_hint}"
        )
