"""The official client, with its key kept out of everything that comes back."""

import queue
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import httpx2
import openai
from pydantic_core import from_json, to_json

from tabgate.engines.api.key_redaction import redact, redact_in_logs
from tabgate.engines.api.limits import Deadlines, Line, ReplyTooLarge
from tabgate.engines.api.service_errors import ServiceError, classify_response
from tabgate.errors import first_line

SECONDS_TO_CONNECT = 10.0
# Much of a request's time on the CPU goes into its headers, and these two say nothing that a server needs.
LEAN: openai.RequestOptions = {
    "headers": {"x-stainless-retry-count": openai.Omit(), "x-stainless-read-timeout": openai.Omit()}
}


class ForeignClient(openai.OpenAI):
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
        self._kind = openai.OpenAI if to_openai else ForeignClient
        self._certificates = httpx2.create_ssl_context()
        self._idle: queue.SimpleQueue[tuple[openai.OpenAI, Line]] = queue.SimpleQueue()
        self._deadlines = Deadlines(timeout)

    def complete(self, body: dict[str, Any]) -> dict[str, Any] | ServiceError:
        path = "completions" if "prompt" in body else "chat/completions"
        try:
            with self._client() as client:
                response = client.post(
                    f"{self.url}/{path}", content=to_json(body), cast_to=httpx2.Response, options=LEAN
                )
        except openai.APIStatusError as error:
            response = error.response
        except (openai.APIConnectionError, TimeoutError) as error:
            cause = error.__cause__ or error
            if isinstance(cause, ReplyTooLarge):
                return ServiceError("bad request", str(cause), billed=True)
            reason = f"no answer from {self.url} ({self._hidden(first_line(cause))})"
            return ServiceError(
                "transient", reason, billed=not isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout)
            )
        text = self._hidden(response.content.decode(errors="replace"))
        try:
            parsed = from_json(text)
            if "\\" in text:  # JSON may spell a key with escapes.
                parsed = from_json(self._hidden(to_json(parsed).decode()))
        except ValueError:
            parsed = text
        return classify_response(response.status_code, response.headers, parsed) or dict(parsed)

    def get(self, path: str) -> Any:
        """None where the service does not say."""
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
            line = Line()
            client = self._new_client(line)
        try:
            with self._deadlines.value_on(line):
                yield client
        finally:
            was_cut = line.was_cut
            self._idle.put((client, line))
            # What the client made of the cut, be it an error or half a reply, says nothing.
            if was_cut:
                raise TimeoutError(f"it took over the timeout of {self._timeout.read:g} s") from None

    def _new_client(self, line: Line) -> openai.OpenAI:
        http = openai.DefaultHttpxClient(verify=self._certificates, event_hooks=line.hooks)
        del http.headers["Connection"], http.headers["Accept"]
        redact_in_logs(self._key)
        # Its own retries are off, since they never look at the body of an error.
        return self._kind(
            base_url=self.url, api_key=self._key or "none", max_retries=0, timeout=self._timeout, http_client=http
        )

    def _hidden(self, text: str) -> str:
        return redact(text, self._key)
