"""`JsonService`: posts JSON to a model's endpoint, with the API engine's client, retries and concurrency."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from pydantic_core import from_json, to_json

from tabgate.core.cache_statistics import CacheStatistics
from tabgate.core.hashing import digest
from tabgate.core.storage import DECODE_ERRORS
from tabgate.engines.api.concurrency import dispatch
from tabgate.engines.api.endpoints import is_private
from tabgate.engines.api.retries import Attempts, RetryPolicy
from tabgate.engines.api.service_errors import ServiceError, classify_error
from tabgate.engines.cache.call_cache import CallCache
from tabgate.engines.progress import Progress
from tabgate.errors import ModelError, ModelUnavailable

T = TypeVar("T")

RESUME_HINT = "run the same command again"
HINTS = {
    "401": "; if it needs a token, name its variable in the spec, as in api_key_env=MY_KEY",
    "413": "; set a lower batch_size in the spec",
}


class JsonService:
    def __init__(self, url: str, key: str, cache: CallCache, concurrency: int, retries: int, timeout: float) -> None:
        from tabgate.engines.api.client import Connection

        self.url = url
        self._cache = cache
        self._concurrency = concurrency
        self._policy = RetryPolicy(url, concurrency, retries)
        self._connection = Connection(url, key, timeout, to_openai=False)

    def get(self, url: str) -> Any:
        """Return the JSON at that address, or None if it is not found. A gateway may expose only the model itself."""
        answer = self._send(url, None, threading.Event())
        return None if isinstance(answer, ServiceError) else answer

    def post_all(
        self, count: int, request: Callable[[int], Any], read: Callable[[int, Any], T], progress: Progress
    ) -> list[T]:
        """Post `request(position)` for each position, and return what `read` makes of each reply, in order.

        A reply is cached once it has been read without an error.
        """
        context = self._cache.context
        trusts_earlier_runs = context.resume or not (context.is_gating or is_private(self.url))
        stored_by: list[str] = []

        def ask(position: int, stop: threading.Event) -> tuple[T] | None:
            body = to_json(request(position), inf_nan_mode="null", fallback=str)
            key = digest([self.url, digest(body)])
            with suppress(*DECODE_ERRORS):
                reply, run = self._cache.find([key], trusts_earlier_runs)[key]
                known = read(position, from_json(reply))
                stored_by.append(run)
                return (known,)
            answer = self._send(self.url, body, stop)
            if isinstance(answer, ServiceError):
                raise self._rejection_error(answer)
            if stop.is_set() and answer is None:
                return None
            outputs = read(position, answer)
            self._cache.put(key, to_json(answer))
            return (outputs,)

        found: dict[int, T] = {}
        # The first request goes alone, so that a wrong one is not sent many times.
        for positions, concurrency in ((range(1), 1), (range(1, count), self._concurrency)):
            for position, (outputs,) in dispatch(positions, ask, concurrency):
                found[position] = outputs
                progress(len(found), count, unit="requests")
        self._cache.count(CacheStatistics.API, count, stored_by)
        return [found[position] for position in range(count)]

    def close(self) -> None:
        self._connection.close()

    def _send(self, url: str, body: bytes | None, stop: threading.Event) -> Any:
        """Return the reply, or an error that is not transient, or None if `stop` is set first."""
        with Attempts(self._policy, stop) as attempts:
            for _ in attempts:
                started = time.monotonic()
                response = self._connection.send(url, body)
                fault = response if isinstance(response, ServiceError) else classify_error(*response)
                if fault is None and not isinstance(response, ServiceError):
                    attempts.answered(time.monotonic() - started if body else None)
                    return response.body
                assert fault
                if fault.kind != "transient":
                    return fault
                attempts.failed(fault, RESUME_HINT)
        return None

    def _rejection_error(self, fault: ServiceError) -> Exception:
        reason = f"refuses the request: {fault.message}{HINTS.get(fault.message[:3], '')}"
        if fault.kind in ("no access", "no credit"):
            return ModelUnavailable(f"{self.url} {reason}")
        return ModelError(f"its server {reason}")
