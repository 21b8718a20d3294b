"""Classifies a service's errors. The HTTP status is not enough: out of credit is a 429, and a 200 may hold an error.

An error is judged by its body as well as its status, also inside a 200, and is never cached. A worker's first request
to a model goes alone, so a wrong key or parameter costs it one request.

- Rate limit, timeout, server error, broken connection: Retried, from 0.5 s to 30 s apart. `Retry-After` pauses all of
  that worker's requests; over 10 minutes, it stops the model.
- Three of those in a row: One request keeps retrying while the others wait. If its retries end with no answer to any
  request, the model stops, with the command that resumes it.
- Out of credit, wrong key, unknown model: One error. The model's other cases send nothing.
- A parameter is refused: From then on, `max_tokens` is sent under its other name or raised to the service's minimum,
  `top_logprobs` is lowered to its cap, `temperature` or a neutral sampling setting is left out, or the system text
  opens the user's message. The result records it. `logprobs` is never dropped.
- The reply met `max_tokens`, which some models report as an error: It counts as a truncated reply.
- Over the context length: The case has no result.
- Refused by moderation: The row is invalid. This is the service's answer, so it is cached.

vLLM and llama.cpp refuse a prompt over their context. Others silently truncate it. So a case's longest prompt is sent
once more with a few tokens added, if it has 250 or more. Where the server's count of its tokens does not grow, or is
under half of tabgate's estimate, the case has no result either.
"""

import json
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from typing import Any, Literal

Kind = Literal["transient", "no credit", "parameter", "too long", "cut off", "refused", "no access", "bad request"]

NO_CREDIT = r"insufficient_quota|credit_balance_exhausted|_spend_limit_exceeded|billing_hard_limit_reached"
# Each server has words of its own, but all name the size of the prompt, and say that it is over a limit.
SIZE = r"(context|prompt|inputs?|sequence|model)`?[ _-]?(len|size|window|token|limit)|\bn_ctx\b"
OVER = r"exceed|too (long|large|many)|\bmax|must (be|have) (<|less)|should be|longer|larger|greater than|\bover\b"
TOO_LONG = (
    r"(prompt|input|messages?|request) (is |are |was )?too long|too many (input|prompt) tokens"
    r"|exceeds? the (available )?context|reduce the length of the (messages|prompt|input)"
)
CUT_OFF = "max_tokens or model output limit was reached"
MODERATION = r"content_filter|content_policy_violation|invalid_prompt|flagged_input"
PARAMETER = r"""[Uu]nsupported (?:parameter|value): \\*['"](\w+)"""
# An error inside a reply, and a gateway that gave up on a provider which may have gone on working.
MAYBE_BILLED = (200, 408, 502, 504, 524)
LONGEST_MESSAGE = 400
MAX_RETRY_AFTER = 86_400.0


@dataclass(frozen=True)
class ServiceError:
    """A failed request. `wait` is any Retry-After in seconds, and `billed` is whether it may have been charged."""

    kind: Kind
    message: str
    wait: float | None = None
    parameter: str = ""
    billed: bool = False


def classify_response(status: int, headers: Mapping[str, str], body: Any) -> ServiceError | None:
    """Return the error in a response, or None for a valid completion. `body` is parsed JSON, or else text."""
    error = _error_in(body)
    if status == 200 and error is None:
        return None
    return _classified(status, headers, error or {"message": str(body)})


def classify_error(status: int, headers: Mapping[str, str], body: Any) -> ServiceError | None:
    """Return the error in the response of a service that gives other JSON than completions, if it has one."""
    error = body.get("error") if isinstance(body, dict) else None
    if status == 200 and not error:
        return None
    if not isinstance(error, dict):
        said = (error or body.get("message") or body.get("detail")) if isinstance(body, dict) else None
        # MLflow quotes the rows first, and gives the cause last.
        error = {"message": str(said or body).rpartition(". Error: ")[2]}
    return _classified(status, headers, error)


def _classified(status: int, headers: Mapping[str, str], error: Mapping[str, Any]) -> ServiceError:
    inner = str(error.get("code"))
    code = status if status != 200 else int(inner) if re.fullmatch(r"[45]\d\d", inner) else 502
    text = json.dumps(error)
    wait = _retry_after(headers)
    named = re.search(PARAMETER, text)
    parameter = named[1] if named else str(error.get("param") or "")

    kind: Kind = "bad request"
    # OpenRouter also answers 402 while too much is in flight, and then says when to come back.
    if re.search(NO_CREDIT, text) or (code == 402 and wait is None):
        kind = "no credit"
    elif CUT_OFF in text:
        kind = "cut off"
    elif code == 413 or (code != 429 and _is_too_long(text.lower())):
        kind = "too long"
    elif code in (400, 403) and re.search(MODERATION, text):
        kind = "refused"
    elif named or (parameter and inner.startswith("unsupported_")):
        kind = "parameter"
    elif code in (402, 408, 409, 429) or code >= 500:
        kind = "transient"
    elif code in (401, 403, 404):
        kind = "no access"
    return ServiceError(kind, _message(code, error), wait, parameter, billed=status in MAYBE_BILLED)


def _is_too_long(error: str) -> bool:
    return bool(re.search(TOO_LONG, error) or (re.search(SIZE, error) and re.search(OVER, error)))


def _error_in(body: Any) -> dict[str, Any] | None:
    if not isinstance(body, dict):
        return {"message": f"not a completion: {body}"}
    choices = body.get("choices")
    choice = choices[0] if isinstance(choices, list) and choices and isinstance(choices[0], dict) else {}
    error = body.get("error") or choice.get("error")
    if error:
        return error if isinstance(error, dict) else {"message": error}
    has_text = isinstance(choice["message"], dict) if "message" in choice else isinstance(choice.get("text"), str)
    if choice.get("finish_reason") == "error" or not has_text:
        return body if "message" in body else {"message": f"not a completion: {json.dumps(body)}"}
    if not choice.get("message", {}).get("content", choice.get("text")) and not choice.get("finish_reason"):
        return {"message": "an empty reply that gives no reason for ending"}
    return None


def _message(code: int, error: Mapping[str, Any]) -> str:
    """Format an error with what the provider behind a gateway said, which is often the only real reason."""
    metadata = error["metadata"] if isinstance(error.get("metadata"), dict) else {}
    parts = [f"{code} {error.get('message') or ''}", metadata.get("provider_name"), metadata.get("raw")]
    return " ".join(": ".join(str(part)[:LONGEST_MESSAGE] for part in parts if part).split())


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        if re.fullmatch(r"\d+(\.\d+)?", headers.get(name, "")):
            return min(float(headers[name]) * unit, MAX_RETRY_AFTER)
    try:
        date = parsedate_tz(headers.get("retry-after", ""))
        return min(max(0.0, mktime_tz(date) - time.time()), MAX_RETRY_AFTER) if date else None
    except (ValueError, OverflowError):  # No calendar has that date.
        return None
