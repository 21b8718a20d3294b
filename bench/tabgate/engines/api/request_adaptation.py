"""Learns from a service's errors which request parameters it rejects, and adapts later requests to suit it."""

import re
from dataclasses import dataclass, field
from typing import Any

from tabgate.engines.api.endpoints import CONTINUE_ANSWER
from tabgate.engines.api.service_errors import ServiceError

Request = dict[str, Any]

# The limit on a reply's length has two names. If a service rejects one, the other is tried.
OTHER_NAME = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}
# A service's minimum reply length is accepted only up to this many tokens, which cost next to nothing.
LARGEST_MINIMUM = 64
MIN_TOP_LOGPROBS = 2

REJECTED = (
    r"unsupported|unrecogni[sz]ed|unknown|unexpected|deprecated|\bonly\b"
    r"|(not|n't) (\w+ )?(support|allow|permit|accept|enabl|set\b)"
)
AT_MOST = r"at most|less than|\bmax|between|exceed|<=|range|up to|limit"
AT_LEAST = r"at least|or more|or greater|minimum|>=|greater than or equal"
SYSTEM = r"\bsystem\b(?! error)|developer instruction"
# OpenRouter does not say which parameter leaves it without a provider.
NO_PROVIDER = "requested parameters"
ANSWER_START = r"prefill|continue_final_message|add_generation_prompt|\b(last|final) (message|role|turn)|\bassistant\b"
STRUCTURED = "jsonschema|structuredoutput|grammar"


@dataclass
class Adaptations:
    """The changes that one service needs. Each is only ever set or tightened, so retrying cannot loop for ever.

    `optional` names the fields of a request that may be `dropped`.
    """

    optional: frozenset[str] = frozenset()
    dropped: set[str] = field(default_factory=set)
    renamed: set[str] = field(default_factory=set)
    least_tokens: int = 0
    most_listed: int | None = None
    no_temperature: bool = False
    no_system: bool = False
    no_answer_start: bool = False

    def applied_to(self, request: Request) -> tuple[Request, str]:
        """Return the adapted request, and a description of what was changed."""
        sent = dict(request)
        changes = []
        for name in sorted(OTHER_NAME.keys() & request.keys()):
            if self.least_tokens and request[name] < self.least_tokens:
                sent[name] = self.least_tokens
                changes.append(f"{name} raised to {self.least_tokens}")
            if name in self.renamed:
                sent[OTHER_NAME[name]] = sent.pop(name)
                changes.append(f"{name} sent as {OTHER_NAME[name]}")
        for name in sorted(self.dropped & request.keys()):
            del sent[name]
            changes.append(f"{name} left out")
        if self.no_temperature and "temperature" in sent:
            del sent["temperature"]
            changes.append("temperature left out")
        listing = _top_logprobs_parameter(request)
        if self.most_listed and request.get(listing, 0) > self.most_listed:
            sent[listing] = self.most_listed
            changes.append(f"{listing} lowered to {self.most_listed}")
        if self.no_answer_start and _has_role(request, "assistant"):
            sent = {name: value for name, value in sent.items() if name not in CONTINUE_ANSWER}
            sent["messages"] = request["messages"][:-1]
            changes.append("the start of the answer left out")
        if self.no_system and _has_role(request, "system"):
            system, user, *answer = sent["messages"]
            sent["messages"] = [user | {"content": f"{system['content']}\n\n{user['content']}"}, *answer]
            changes.append("the system text opens the user's message")
        return sent, ", ".join(changes)

    def learn(self, fault: ServiceError, sent: Request) -> None:
        """Record any change to later requests that this error calls for."""
        if fault.kind in ("no credit", "too long", "refused", "cut off"):
            return
        said = f"{fault.message} {fault.parameter}".lower()
        not_taken = bool(re.search(REJECTED, said)) or fault.kind == "parameter"
        # One service names `presence_penalty` as presencePenalty.
        letters = re.sub("[_ ]", "", said)
        named = {name for name in self.optional & sent.keys() if name.replace("_", "") in letters}
        if "response_format" in self.optional & sent.keys() and (NO_PROVIDER in said or re.search(STRUCTURED, letters)):
            named.add("response_format")
        # A chat template that raises comes as a server's error from llama.cpp.
        if _has_role(sent, "system") and ((not_taken and re.search(SYSTEM, said)) or "roles must alternate" in said):
            self.no_system = True
        elif _has_role(sent, "assistant") and re.search(ANSWER_START, said):
            self.no_answer_start = True
        elif fault.kind == "transient":
            return
        elif named:
            self.dropped |= named
        elif "temperature" in sent and (NO_PROVIDER in said or (not_taken and "temperature" in said)):
            self.no_temperature = True
        elif "logprobs" in said and re.search(AT_MOST, said):
            asked = sent.get(_top_logprobs_parameter(sent), 0)
            cap = max((number for number in _numbers(said) if MIN_TOP_LOGPROBS <= number < asked), default=None)
            self.most_listed = min(filter(None, [cap, self.most_listed]), default=None)
        elif re.search(r"max_?\w*tokens", said) and re.search(AT_LEAST, said):
            above = [number for number in _numbers(said) if reply_limit(sent) < number <= LARGEST_MINIMUM]
            self.least_tokens = max(self.least_tokens, min(above, default=0))
        elif not_taken:
            self.renamed.update(name for name in OTHER_NAME if name in sent and name in said)

    def leave_out_answer_start(self, fault: ServiceError, sent: Request) -> bool:
        """Take a refusal that names no known cause for one of the answer's start. Return whether to try again."""
        is_refusal = fault.kind in ("bad request", "parameter")
        if not is_refusal or "logprobs" in fault.message + fault.parameter or not _has_role(sent, "assistant"):
            return False
        self.no_answer_start = True
        return True


def reply_limit(request: Request) -> int:
    return max((int(request[name] or 0) for name in OTHER_NAME if name in request), default=0)


def _top_logprobs_parameter(request: Request) -> str:
    """Return the name of the parameter that sets how many top log-probabilities are listed."""
    return "top_logprobs" if "messages" in request else "logprobs"


def _has_role(request: Request, role: str) -> bool:
    return any(message["role"] == role for message in request.get("messages", ()))


def _numbers(text: str) -> list[int]:
    """Return the numbers that stand alone in the text, unlike the 3 of `llama-3`."""
    return [int(number) for number in re.findall(r"(?<![\w.-])\d{1,9}(?!\w|[.-]\d)", text)]
