"""Sends many requests at once from threads, with rate limiting and a circuit breaker for outages."""

import math
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Sequence
from typing import TypeVar

T = TypeVar("T")

SECONDS_AFTER_INTERRUPT = 10.0
FAILURES_OF_AN_OUTAGE = 3
POLL_SECONDS = 0.02


class RateLimiter:
    """Spreads requests evenly, and holds all of them back while the service asks for a pause.

    Requests that leave together come back together, and then queue for the CPU. The spacing is the quickest answer so
    far over the concurrency, so it never lowers the rate that the service allows.
    """

    def __init__(self, concurrency: int) -> None:
        self._concurrency = concurrency
        self._quickest = math.inf
        self._next = self._quiet_until = 0.0
        self._lock = threading.Lock()

    def wait(self, stop: threading.Event) -> bool:
        """Wait for this request's turn. Return False if `stop` is set meanwhile."""
        while True:
            with self._lock:
                now = time.monotonic()
                turn = max(now, self._next, self._quiet_until)
                self._next = turn + (self._quickest / self._concurrency if math.isfinite(self._quickest) else 0)
            if stop.is_set() or (turn > now and stop.wait(turn - now)):
                return False
            if time.monotonic() >= self._quiet_until:
                return True

    def answered(self, seconds: float) -> None:
        self._quickest = min(self._quickest, seconds)

    def pause(self, seconds: float) -> None:
        self._quiet_until = max(self._quiet_until, time.monotonic() + seconds)


class CircuitBreaker:
    """After a few failures in a row, only one request keeps retrying. The others wait until the service is back."""

    def __init__(self) -> None:
        self.answers = 0
        self._failures = 0
        self._trying: object | None = None
        self._lock = threading.Lock()

    def answered(self) -> None:
        with self._lock:
            self.answers += 1
            self._failures = 0
            self._trying = None

    def failed(self) -> None:
        with self._lock:
            self._failures += 1

    def wait(self, request: object, stop: threading.Event) -> bool:
        """Wait until this request may be sent. Return False if `stop` is set meanwhile."""
        while not stop.is_set():
            with self._lock:
                if self._failures < FAILURES_OF_AN_OUTAGE:
                    return True
                if self._trying is None or self._trying is request:
                    self._trying = request
                    return True
            stop.wait(POLL_SECONDS)
        return False

    def leave(self, request: object) -> None:
        """Let another request retry, now that this one has ended."""
        with self._lock:
            if self._trying is request:
                self._trying = None


def dispatch(
    positions: Sequence[int], ask: Callable[[int, threading.Event], T | None], concurrency: int
) -> Generator[tuple[int, T]]:
    """Call `ask` for each position from `concurrency` threads, and yield each reply as it arrives.

    After an error or Ctrl-C, send nothing more, yield the replies in flight, and then raise it.

    The threads are daemons, unlike an executor's, so that a request that hangs cannot keep the process alive.
    """
    waiting = deque(positions)
    stop = threading.Event()
    arrived: queue.SimpleQueue[tuple[int, T] | Exception | None] = queue.SimpleQueue()

    def work() -> None:
        try:
            while not stop.is_set():
                try:
                    position = waiting.popleft()
                except IndexError:
                    break
                reply = ask(position, stop)
                if reply:
                    arrived.put((position, reply))
        except Exception as error:
            stop.set()
            arrived.put(error)
        finally:
            arrived.put(None)

    working = min(concurrency, len(positions))
    failure: BaseException | None = None
    deadline = None
    try:
        for _ in range(working):
            threading.Thread(target=work, daemon=True).start()
        while working:
            try:
                seconds_left = None if deadline is None else max(deadline - time.monotonic(), 0)
                news = arrived.get(timeout=seconds_left)
            except queue.Empty:
                break
            except KeyboardInterrupt as interrupt:
                if deadline:
                    raise
                stop.set()
                failure = interrupt
                deadline = time.monotonic() + SECONDS_AFTER_INTERRUPT
                continue
            if news is None:
                working -= 1
            elif isinstance(news, Exception):
                failure = failure or news
            else:
                yield news
    finally:
        stop.set()
    if failure:
        raise failure
