"""The calls of OpenAI's Batch API: upload requests, start a batch, find it again, and download its results."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import httpx2
import openai
from openai.types import Batch, FileObject
from pydantic_core import to_json

from tabgate.engines.api.batch_ledger import Submission
from tabgate.engines.api.client import Connection
from tabgate.engines.api.request_adaptation import Request
from tabgate.engines.api.service_errors import ServiceError, classify_response
from tabgate.errors import ModelUnavailable, first_line

PAGE_SIZE = 100
# Batches are listed newest first. The search for one goes on for this many seconds before its file was uploaded.
CLOCK_TOLERANCE = 3600

Outcome = dict[str, Any] | ServiceError


class BatchClient:
    """No call is retried: a batch that was created without an answer must not be created again."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._client = connection.client_for_files()

    def upload(self, requests: Mapping[str, Request], chat: bool) -> FileObject:
        lines = [
            {"custom_id": key, "method": "POST", "url": _path(chat), "body": body} for key, body in requests.items()
        ]
        content = b"".join(to_json(line) + b"\n" for line in lines)
        with self._explaining("upload a batch"):
            return self._client.files.create(file=("tabgate.jsonl", content), purpose="batch")

    def start(self, submission: Submission, chat: bool) -> Batch:
        with self._explaining("start a batch"):
            return self._client.batches.create(
                input_file_id=submission.file_id, endpoint=_path(chat), completion_window="24h"
            )

    def find(self, submission: Submission) -> Batch | None:
        """Return the batch of this file, or None if it was never started."""
        with self._explaining("list its batches"):
            for batch in self._client.batches.list(limit=PAGE_SIZE):
                if batch.input_file_id == submission.file_id:
                    return batch
                if batch.created_at < submission.uploaded - CLOCK_TOLERANCE:
                    break
        # Another account's key lists no such batch either, but does not know the file.
        with self._explaining("find a submitted file; use the key that sent it, or delete batches.sqlite in the cache"):
            self._client.files.retrieve(submission.file_id)
        return None

    def outcomes(self, batch: Batch) -> Iterator[tuple[str, Outcome]]:
        """Yield each request's key and outcome, in any order. The batch's own counts of failures are not trusted."""
        for file_id in filter(None, [batch.output_file_id, batch.error_file_id]):
            with (
                self._explaining(f"give the results of {batch.id}"),
                # The service deletes results after a time.
                suppress(openai.NotFoundError),
                self._client.files.with_streaming_response.content(file_id) as response,
            ):
                for line in filter(bytes.strip, _lines(response.iter_bytes())):
                    entry = self._connection.parse(line)
                    if not isinstance(entry, dict):
                        raise ModelUnavailable(f"the results of {batch.id} have a line that cannot be read")
                    yield str(entry.get("custom_id")), _outcome(entry)

    def close(self) -> None:
        self._client.close()

    @contextmanager
    def _explaining(self, task: str) -> Iterator[None]:
        try:
            yield
        except (openai.APIError, httpx2.HTTPError) as error:
            reason = first_line(Exception(self._connection.redacted(str(error))))
            raise ModelUnavailable(f"{self._connection.url} could not {task} ({reason})") from None


def _path(chat: bool) -> Any:
    return "/v1/chat/completions" if chat else "/v1/completions"


def _lines(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Split at line feeds only. The client's own lines also end at U+2028, which a reply may hold."""
    rest = b""
    for chunk in chunks:
        *whole, rest = (rest + chunk).split(b"\n")
        yield from whole
    yield rest


def _outcome(entry: Mapping[str, Any]) -> Outcome:
    response = entry.get("response")
    if not isinstance(response, dict):
        return ServiceError("transient", f"it was not run: {entry.get('error')}")
    body = response.get("body")
    return classify_response(int(response.get("status_code") or 200), {}, body) or dict(body or {})
