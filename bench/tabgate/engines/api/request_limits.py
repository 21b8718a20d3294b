"""Limits the total time of a request, and the size of its reply.

The client's own timeout is for each read, so a reply that arrives a byte at a time would never reach it. `AsyncOpenAI`
under `asyncio.timeout` needs no watchdog, but it sends about 5% fewer requests a second in perf/api.py.
"""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import httpx2

MAX_REPLY_BYTES = 100_000_000
POLL_SECONDS = 0.05


class ReplyTooLarge(httpx2.TransportError):
    pass


class TrackedSocket:
    """The socket of one client, which has one request at a time. `hooks` are event hooks for that client."""

    def __init__(self) -> None:
        self.was_cut = False
        self.hooks: dict[str, list[Any]] = {"request": [self._follow], "response": [_limit_size]}
        self._socket: socket.socket | None = None

    def cut(self) -> None:
        """Shut the socket down from another thread, so that any read or write fails at once."""
        self.was_cut = True
        if self._socket:
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)

    def _follow(self, request: httpx2.Request) -> None:
        request.extensions["trace"] = self._note_socket

    def _note_socket(self, event: str, details: dict[str, Any]) -> None:
        if event.endswith(("connect_tcp.complete", "start_tls.complete")):
            self._socket = details["return_value"].get_extra_info("socket")


class Watchdog:
    """Cuts the socket of any request that is over its time. One thread watches all, and ends when there are none."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._deadlines: dict[TrackedSocket, float] = {}
        self._watching = False
        self._lock = threading.Lock()

    @contextmanager
    def watching(self, line: TrackedSocket) -> Iterator[None]:
        with self._lock:
            line.was_cut = False
            self._deadlines[line] = time.monotonic() + self._seconds
            if not self._watching:
                self._watching = True
                threading.Thread(target=self._watch, daemon=True).start()
        try:
            yield
        finally:
            with self._lock:
                del self._deadlines[line]

    def _watch(self) -> None:
        while True:
            time.sleep(POLL_SECONDS)
            with self._lock:
                if not self._deadlines:
                    self._watching = False
                    return
                for line, due in self._deadlines.items():
                    if time.monotonic() > due:
                        line.cut()


class _LimitedStream(httpx2.SyncByteStream):
    def __init__(self, stream: httpx2.SyncByteStream) -> None:
        self._stream = stream

    def __iter__(self) -> Iterator[bytes]:
        size = 0
        for chunk in self._stream:
            size += len(chunk)
            if size > MAX_REPLY_BYTES:
                raise ReplyTooLarge(f"the response is larger than tabgate's limit of {MAX_REPLY_BYTES / 1e6:g} MB")
            yield chunk

    def close(self) -> None:
        self._stream.close()


def _limit_size(response: httpx2.Response) -> None:
    assert isinstance(response.stream, httpx2.SyncByteStream)
    response.stream = _LimitedStream(response.stream)
