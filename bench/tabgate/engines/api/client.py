"""Sends requests with the official `openai` client, and redacts the API key from all that comes back."""

import queue
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import httpx2
import openai
from pydantic_core import from_json, to_json

from tabgate.engines.api.key_redaction import redact, redact_in_logs
from tabgate.engines.api.request_limits import ReplyTooLarge, TrackedSocket, Watchdog
from tabgate.engines.api.service_errors import ServiceError, classify_response
from tabgate.errors import first_line

SECONDS_TO_CONNECT = 10.0
# Much of a request's time on the CPU goes into its headers, and these two say nothing that a server needs.
FEWER_HEADERS: openai.RequestOptions = {
    "headers": {"x-stainless-retry-count": openai.Omit(), "x-stainless-read-timeout": openai.Omit()}
}


class Response(NamedTuple):
    """`body` is parsed JSON, or else text."""

    status: int
    headers: Mapping[str, str]
    body: Any


class ThirdPartyClient(openai.OpenAI):
    """For any server but OpenAI's, which alone may see the account headers taken from the environment."""

    @property
    def default_headers(self) -> dict[str, str | openai.Omit]:
        return {"Content-Type": "application/json", "User-Agent": "tabgate"}


class Connection:
    """Each request in flight has a client to itself. Threads that share one spend their time on its pool's lock."""

    def __init__(self, url: str, key: str, timeout: float, to_openai: bool) -> None:
        self.url = url
        self._key = key
        self._timeout = openai.Timeout(timeout, connect=min(timeout, SECONDS_TO_CONNECT))
        self._kind = openai.OpenAI if to_openai else ThirdPartyClient
        self._certificates = httpx2.create_ssl_context()
        self._idle: queue.SimpleQueue[tuple[openai.OpenAI, TrackedSocket]] = queue.SimpleQueue()
        self._watchdog = Watchdog(timeout)

    def complete(self, body: dict[str, Any]) -> dict[str, Any] | ServiceError:
        path = "completions" if "prompt" in body else "chat/completions"
        response = self.send(f"{self.url}/{path}", to_json(body))
        if isinstance(response, ServiceError):
            return response
        return classify_response(*response) or dict(response.body)

    def send(self, url: str, body: bytes | None) -> Response | ServiceError:
        """Post the body or, with none, get the address. The error is for a request that got no response."""
        try:
            with self._client() as client:
                if body is None:
                    response = client.get(url, cast_to=httpx2.Response, options=FEWER_HEADERS)
                else:
                    response = client.post(url, content=body, cast_to=httpx2.Response, options=FEWER_HEADERS)
        except openai.APIStatusError as error:
            response = error.response
        except (openai.APIConnectionError, TimeoutError) as error:
            cause = error.__cause__ or error
            if isinstance(cause, ReplyTooLarge):
                return ServiceError("bad request", str(cause), billed=True)
            reason = f"no answer from {self.url} ({self.redacted(first_line(cause))})"
            return ServiceError(
                "transient", reason, billed=not isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout)
            )
        return Response(response.status_code, response.headers, self.parse(response.content))

    def parse(self, content: bytes) -> Any:
        """Return a body as parsed JSON, or else as text, without the key."""
        text = self.redacted(content.decode(errors="replace"))
        try:
            parsed = from_json(text)
            if "\\" in text:  # JSON may spell a key with escapes.
                parsed = from_json(self.redacted(to_json(parsed).decode()))
        except ValueError:
            return text
        return parsed

    def client_for_files(self) -> openai.OpenAI:
        """Return a client with no limit on the size of a reply, or on the time of a whole request."""
        return self._new_client({})

    def get(self, path: str) -> Any:
        """Return the JSON at that path, or None if the request fails."""
        try:
            with self._client() as client:
                return client.get(path, cast_to=object)
        except (openai.APIError, ValueError, TimeoutError):
            return None

    def close(self) -> None:
        while not self._idle.empty():
            client, _ = self._idle.get()
            client.close()

    @contextmanager
    def _client(self) -> Iterator[openai.OpenAI]:
        try:
            client, line = self._idle.get_nowait()
        except queue.Empty:
            line = TrackedSocket()
            client = self._new_client(line.hooks)
        try:
            with self._watchdog.watching(line):
                yield client
        finally:
            was_cut = line.was_cut
            self._idle.put((client, line))
            # Whether the client raised an error or returned half a reply, the real cause is the timeout.
            if was_cut:
                raise TimeoutError(f"it took over the timeout of {self._timeout.read:g} s") from None

    def _new_client(self, hooks: Mapping[str, Any]) -> openai.OpenAI:
        http = openai.DefaultHttpxClient(verify=self._certificates, event_hooks=hooks)
        del http.headers["Connection"], http.headers["Accept"]
        redact_in_logs(self._key)
        # Its own retries are off, since they never look at the body of an error.
        return self._kind(
            base_url=self.url, api_key=self._key or "none", max_retries=0, timeout=self._timeout, http_client=http
        )

    def redacted(self, text: str) -> str:
        return redact(text, self._key)
