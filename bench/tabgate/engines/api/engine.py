"""The engine for a model behind an API in OpenAI's format.

Every reply is stored as it arrives, so the same command after a crash asks only for what is missing. Ctrl-C waits up to
10 s for the replies in flight. Processes that share a cache folder wait for each other's replies and do not ask again.
Workers stop sending once their controller is gone.

A model may change behind its name, so two kinds of run ask again. One is any run of a gated model, and any update, also
for an `LLMClassifier` inside your own estimator. The other is any run on a server of your own: one with no price, at a
loopback or private address. `--bench-resume` takes the earlier replies all the same, and no gate passes on them.

The cache keeps what the server said, and a later tabgate parses that again. A reply that release 0.1 stored without it
is asked for again if it shows any trace of a misreading.
"""

import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tabgate.core.hashing import short_digest
from tabgate.engines.api.budget import ASSUMED_PRICE, Budget
from tabgate.engines.api.cached_completions import REFUSED, reparse, with_completion
from tabgate.engines.api.completion_parsing import (
    NoLogprobs,
    UnscorableLabels,
    check_labels,
    parse_completion,
)
from tabgate.engines.api.concurrency import dispatch
from tabgate.engines.api.endpoints import CONTINUE_ANSWER, Endpoint, is_private
from tabgate.engines.api.request_adaptation import NO_PROVIDER, Adaptations, Request, reply_limit
from tabgate.engines.api.retries import Attempts, RetryPolicy
from tabgate.engines.api.service_errors import ServiceError
from tabgate.engines.api.usage import parse_usage
from tabgate.engines.interface import Engine, Generation, GivesNoLogprobs, Price, Prompt, Replies, Reply
from tabgate.errors import CannotRun, ModelError, ModelUnavailable, first_line

if TYPE_CHECKING:
    from tabgate.engines.api.client import Connection

# What a chat template may add to the bytes of the messages. No token is shorter than a byte.
TEMPLATE_TOKENS = 64
# Where max_tokens does not bound a model's reasoning, a request may write this many times the most seen beyond it.
EXCESS_FACTOR = 4
CUT_OFF_COMPLETION = {"choices": [{"message": {"content": ""}, "finish_reason": "length"}]}
OPTIONAL_MESSAGES = {"system": "a system message", "assistant": "the start of the answer"}
NO_LOGPROBS_HINT = "use the method verbal or sample:N, or add logprobs=False to its spec to judge its answers alone"


@dataclass(frozen=True)
class Transport:
    """Settings that cannot change a reply, and so are left out of the cache key."""

    concurrency: int
    retries: int
    timeout: float
    price: Price | None
    context_limit: int | None
    cached_price: float | None = None


class ApiEngine(Engine):
    def __init__(self, endpoint: Endpoint, transport: Transport, budget: Budget, env_file: Path) -> None:
        self.endpoint = endpoint
        self._transport = transport
        self._budget = budget
        self._env_file = env_file
        self._connection: Connection | None = None
        self._adaptations = Adaptations(
            optional=frozenset(endpoint.optional_fields(Generation(temperature=1, reply_schema="{}"), chat=True))
        )
        self._retry_policy = RetryPolicy(endpoint.model, transport.concurrency, transport.retries)
        self._has_answered = False
        self._has_scored = False
        self._markup = 1.0
        self._most_excess_tokens = 0
        self._has_charged = False

    @cached_property
    def identity(self) -> dict[str, str]:
        endpoint = self.endpoint
        bodies = [endpoint.body(True, generation) for generation in (None, Generation(thinking=True))]
        return {"engine": "api", "weights": endpoint.model, "endpoint": endpoint.url, "request": short_digest(bodies)}

    @property
    def context_limit(self) -> int | None:
        return self._transport.context_limit

    @property
    def is_own_server(self) -> bool:
        is_free = not any(self._transport.price or ())
        return is_free and self.endpoint.service == "openai" and is_private(self.endpoint.url)

    @property
    def takes_answer_start(self) -> bool:
        """OpenAI starts a new reply after it, and on OpenRouter that depends on the provider."""
        return self.endpoint.is_other_server

    @cached_property
    def price(self) -> Price | None:
        """The price in the spec, or else that of the most expensive provider that OpenRouter might choose."""
        if self._transport.price or self.endpoint.service != "openrouter":
            return self._transport.price
        try:
            offers = self.connection.get(f"/models/{self.endpoint.model}/endpoints")["data"]["endpoints"]
            price = Price(*(max(float(offer["pricing"][part]) for offer in offers) * 1e6 for part in Price._fields))
        except (ModelUnavailable, LookupError, TypeError, ValueError):
            return None
        return price if min(price) >= 0 else None

    @property
    def connection(self) -> "Connection":
        if self._connection is None:
            from tabgate.engines.api.client import Connection

            endpoint = self.endpoint
            self._connection = Connection(
                endpoint.url, endpoint.key(self._env_file), self._transport.timeout, endpoint.is_openai
            )
        return self._connection

    def score(self, prompts: Sequence[Prompt], labels: Sequence[str]) -> Replies:
        return self._start(prompts, labels, None)

    def generate(self, prompts: Sequence[Prompt], labels: Sequence[str], generation: Generation) -> Replies:
        return self._start(prompts, labels, generation)

    def parameters(self, prompt: Prompt, scored: bool, generation: Generation | None) -> tuple[list[str], str]:
        """Return the parameters that are sent with this prompt, and how they were adapted to the service."""
        sent, adapted = self._adaptations.applied_to(self._request(prompt, scored, generation))
        unsaid = ("model", "messages", "prompt", "stream", *CONTINUE_ANSWER)
        taken = [f"{name}={value}" for name, value in sent.items() if name not in unsaid]
        roles = {message["role"] for message in sent.get("messages", ())}
        taken += [words for role, words in OPTIONAL_MESSAGES.items() if role in roles]
        return taken, adapted

    def reread(self, reply: Reply, labels: Sequence[str], generated: bool) -> Reply | None:
        # So a resumed run knows, as the first one did, that the service can give log-probabilities.
        self._has_scored |= bool(reply.logprobs or reply.spots)
        return reparse(reply, labels, generated)

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def _start(self, prompts: Sequence[Prompt], labels: Sequence[str], generation: Generation | None) -> Replies:
        try:
            check_labels(labels)
        except UnscorableLabels as reason:
            raise _unscorable(reason) from None
        connection = self.connection
        price = self.price
        if self._budget.is_given and not price:
            raise ModelUnavailable(
                f"a budget needs the price of {self.endpoint.model}; "
                "add price_in=USD,price_out=USD, each for a million tokens, to its spec"
            )

        def ask(position: int, stop: threading.Event) -> Reply | None:
            prompt = prompts[position]
            request = self._request(prompt, bool(labels), generation)
            with Attempts(self._retry_policy, stop) as attempts:
                answer = self._send(connection, request, price, most_prompt_tokens(prompt), attempts)
            return answer and self._read(*answer, labels, generation is not None)

        def replies() -> Replies:
            # A model's first request goes alone. A wrong key or a refused parameter then costs one request, not dozens.
            alone = int(not self._has_answered)
            yield from dispatch(range(alone), ask, 1)
            yield from dispatch(range(alone, len(prompts)), ask, self._transport.concurrency)

        return replies()

    def _request(self, prompt: Prompt, scored: bool, generation: Generation | None) -> Request:
        common = {"stream": False, **self.endpoint.optional_fields(generation, prompt.chat)}
        if prompt.answer_start:
            common |= CONTINUE_ANSWER
        if prompt.chat:
            return self.endpoint.body(scored, generation) | common | {"messages": prompt.messages}
        return self.endpoint.completions_body(scored, generation) | common | {"prompt": str(prompt)}

    def _send(
        self, connection: "Connection", request: Request, price: Price | None, tokens: int, attempts: Attempts
    ) -> tuple[dict[str, Any] | None, Reply] | None:
        """Send one request, with retries. Return its completion and usage, or None if the run stops first.

        The completion is None if moderation refused the prompt. `tokens` is an upper bound on the prompt's length.
        """
        for _ in attempts:
            sent, adapted = self._adaptations.applied_to(request)
            is_free = self.is_own_server and not self._has_charged
            assumed = price or (Price(0, 0) if is_free else ASSUMED_PRICE)
            reserved = self._most_cost(assumed, tokens, sent)
            if not self._budget.reserve(reserved, attempts.stop):
                break
            started = time.monotonic()
            answer = connection.complete(sent)
            if isinstance(answer, ServiceError) and answer.kind == "cut off":
                answer = CUT_OFF_COMPLETION
            if not isinstance(answer, ServiceError):
                attempts.answered(time.monotonic() - started)
                usage = parse_usage(answer, price, self._transport.cached_price)
                self._most_excess_tokens = max(self._most_excess_tokens, usage.completion_tokens - reply_limit(sent))
                counted = assumed.of(usage.prompt_tokens, usage.completion_tokens) if usage.prompt_tokens else reserved
                self._budget.settle(reserved, usage.cost, answered=True, otherwise=counted)
                self._has_charged |= bool(usage.cost)
                at_our_price = assumed.of(tokens, max(reply_limit(sent), usage.completion_tokens))
                if usage.cost and at_our_price:
                    self._markup = max(self._markup, usage.cost / at_our_price)
                return answer, replace(usage, adapted=adapted)

            self._budget.settle(reserved, None if answer.billed else 0.0, answered=False)
            if answer.kind == "refused":
                attempts.answered(None)
                return None, refusal(answer)
            self._adaptations.learn(answer, sent)
            if self._adaptations.applied_to(request)[0] != sent:
                continue
            if not self._has_answered and self._adaptations.leave_out_answer_start(answer, sent):
                continue
            if answer.kind != "transient":
                raise self._rejection_error(answer, request)
            attempts.failed(answer, self._budget.resume_hint(self.is_own_server))
        return None

    def _most_cost(self, price: Price, tokens: int, sent: Request) -> float:
        return price.of(tokens, reply_limit(sent) + EXCESS_FACTOR * self._most_excess_tokens) * self._markup

    def _read(self, completion: dict[str, Any] | None, usage: Reply, labels: Sequence[str], generated: bool) -> Reply:
        try:
            reply = parse_completion(completion, usage, labels, generated) if completion else usage
        except NoLogprobs:
            source = f"{self.endpoint.model} from {usage.provider}" if usage.provider else self.endpoint.model
            kind = ModelUnavailable if self._has_scored else GivesNoLogprobs
            raise kind(f"{source} gave no log-probabilities; {NO_LOGPROBS_HINT}") from None
        except UnscorableLabels as reason:
            raise _unscorable(reason) from None
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise ModelUnavailable(f"{self.endpoint.url} gave a malformed completion ({first_line(error)})") from None
        self._has_answered = True
        self._has_scored |= bool(reply.logprobs or reply.spots)
        return with_completion(reply, completion) if completion else reply

    def _rejection_error(self, fault: ServiceError, request: Request) -> Exception:
        model = self.endpoint.model
        if fault.kind == "too long":
            return CannotRun(f"the prompt is too long for {model}: {fault.message}")
        if fault.kind == "no credit":
            return ModelUnavailable(f"out of credit for {model}: {fault.message}")
        names_logprobs = "logprobs" in fault.message + fault.parameter
        if "prompt" in request and not names_logprobs and fault.message.startswith(("400", "404", "405", "501")):
            return CannotRun(f"{model} has no /completions endpoint, which chat = false needs: {fault.message}")
        hint = ""
        if "logprobs" in request and (names_logprobs or NO_PROVIDER in fault.message):
            hint = f"; if it has no log-probabilities, {NO_LOGPROBS_HINT}"
            if not self._has_scored:
                return GivesNoLogprobs(f"{model} refuses the request: {fault.message}{hint}")
        elif fault.message.startswith("401") and not self.endpoint.has_default_url and not self.endpoint.api_key_env:
            hint = "; no key was sent, so name its variable in the spec, as in api_key_env=MY_KEY"
        kind = ModelError if self._has_answered and fault.kind == "bad request" else ModelUnavailable
        return kind(f"{model} refuses the request: {fault.message}{hint}")


def most_prompt_tokens(prompt: Prompt) -> int:
    return len((prompt.system + prompt.user + prompt.answer_start).encode()) + TEMPLATE_TOKENS


def refusal(fault: ServiceError) -> Reply:
    """Return the reply that stands for a prompt which moderation refused."""
    return Reply(text=f"{REFUSED}{fault.message}]")


def _unscorable(reason: UnscorableLabels) -> CannotRun:
    return CannotRun(
        f"an API scores only the first token of a reply, and {reason}; choose other labels, {NO_LOGPROBS_HINT}"
    )
