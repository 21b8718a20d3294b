"""What differs between OpenAI, OpenRouter and other servers: the URL, the API key and the request body."""

import ipaddress
import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from dotenv import dotenv_values

from tabgate.engines.interface import Generation
from tabgate.errors import CannotRun, ModelUnavailable, first_line

DEFAULT_URLS = {"openrouter": "https://openrouter.ai/api/v1", "openai": "https://api.openai.com/v1"}
KEY_NAMES = {"openrouter": ("OPENROUTER_API_KEY", "OPENROUTER_KEY"), "openai": ("OPENAI_API_KEY",)}
PRIVATE_DOMAINS = (".localhost", ".local", ".internal", ".lan", ".svc", ".home.arpa")
# The most tokens that OpenAI lists for a plain text.
PLAIN_TOP_LOGPROBS = 5
# A server applies a checkpoint's own sampling settings wherever a request leaves them open. Local engines never do.
NO_PENALTIES = {"repetition_penalty": 1.0, "presence_penalty": 0.0, "frequency_penalty": 0.0}
NO_TRUNCATION = {"top_p": 1.0, "top_k": -1, "min_p": 0.0}
# Without these, vLLM and SGLang close the assistant's message and open another. llama.cpp goes on from it by itself.
CONTINUE_ANSWER = {"continue_final_message": True, "add_generation_prompt": False}


@dataclass(frozen=True)
class Endpoint:
    """A model on a service. A request mentions thinking only if the spec does, since many models reject it."""

    service: str
    model: str
    base_url: str | None = None
    api_key_env: str | None = None
    mentions_thinking: bool = False
    top_logprobs: int = 20
    routing: Mapping[str, Any] = field(default_factory=dict)
    extra_body: Mapping[str, Any] = field(default_factory=dict)

    @property
    def url(self) -> str:
        return (self.base_url or DEFAULT_URLS[self.service]).rstrip("/")

    @property
    def has_default_url(self) -> bool:
        return self.url == DEFAULT_URLS[self.service]

    @property
    def is_openai(self) -> bool:
        """Whether this is OpenAI itself, and not a server that only speaks its protocol."""
        return self.service == "openai" and self.has_default_url

    @property
    def is_other_server(self) -> bool:
        """Whether this is a server that speaks OpenAI's protocol, and is neither OpenAI nor OpenRouter."""
        return self.service == "openai" and not self.has_default_url

    def key(self, env_file: Path) -> str:
        """Return the API key, or an empty string for the user's own server.

        A service's key is sent to another URL only if the spec names its variable.
        """
        if self.service == "openai" and not self.base_url and os.environ.get("OPENAI_BASE_URL"):
            raise ModelUnavailable(
                "OPENAI_BASE_URL is set, and OPENAI_API_KEY may belong to that server; "
                "name the server in the model's spec, as in base_url=URL,api_key_env=OPENAI_API_KEY"
            )
        names = (self.api_key_env,) if self.api_key_env else KEY_NAMES[self.service] if self.has_default_url else ()
        return read_key(self.model, names, env_file) if names else ""

    def body(self, scored: bool, generation: Generation | None) -> dict[str, Any]:
        """Return the body of a chat request, without its messages."""
        limit = "max_completion_tokens" if self.is_openai else "max_tokens"
        # Some servers scale their log-probabilities by the temperature, so scores are asked for at 1.
        body: dict[str, Any] = {"model": self.model, limit: 1, "temperature": 1}
        if generation:
            body |= {limit: generation.max_tokens, "temperature": generation.temperature}
        if scored:
            body |= {"logprobs": True, "top_logprobs": self.top_logprobs}
        if self.service == "openrouter":
            # By default, it may route to a provider that ignores parameters, and cut the middle out of a long prompt.
            body["provider"] = {**self.routing, "require_parameters": True}
            body |= {"transforms": [], "plugins": [{"id": "context-compression", "enabled": False}]}
        if self.mentions_thinking:
            body |= self._thinking(bool(generation and generation.thinking))
        return body | dict(self.extra_body)

    def completions_body(self, scored: bool, generation: Generation | None) -> dict[str, Any]:
        """Return the body of a `/completions` request, without its prompt."""
        if self.service == "openrouter":
            raise CannotRun("OpenRouter may put a plain text into a chat, so it takes no template with chat = false")
        body: dict[str, Any] = {"model": self.model, "max_tokens": 1, "temperature": 1}
        if generation:
            body |= {"max_tokens": generation.max_tokens, "temperature": generation.temperature}
        if scored:
            body["logprobs"] = min(self.top_logprobs, PLAIN_TOP_LOGPROBS) if self.is_openai else self.top_logprobs
        return body | dict(self.extra_body)

    def optional_fields(self, generation: Generation | None, chat: bool) -> dict[str, Any]:
        """Return the fields that ask for structured output, or override a third-party server's own defaults.

        One that the server refuses is left out.
        """
        fields: dict[str, Any] = {}
        if chat and generation and generation.reply_schema and "response_format" not in self.extra_body:
            schema = {"name": "reply", "strict": True, "schema": json.loads(generation.reply_schema)}
            fields["response_format"] = {"type": "json_schema", "json_schema": schema}
        if not self.is_other_server:
            return fields
        if generation:
            fields |= NO_PENALTIES | (NO_TRUNCATION if generation.temperature else {})
        # Ollama ignores chat_template_kwargs.
        if chat and self.mentions_thinking and not (generation and generation.thinking):
            fields["reasoning_effort"] = "none"
        return {name: value for name, value in fields.items() if name not in self.extra_body}

    def _thinking(self, on: bool) -> dict[str, Any]:
        if self.service == "openrouter":
            return {"reasoning": {"enabled": on}}
        if self.is_openai:
            return {"reasoning_effort": "medium" if on else "none"}
        return {"chat_template_kwargs": {"enable_thinking": on}}


def is_private(url: str) -> bool:
    """Whether an address is on this machine or on a private network. No name is looked up."""
    host = urlsplit(url).hostname or ""
    try:
        return not ipaddress.ip_address(host).is_global
    except ValueError:
        return "." not in host or host.endswith(PRIVATE_DOMAINS)


def read_key(model: str, names: Sequence[str], env_file: Path) -> str:
    """Return the key in the first of these variables that is set."""
    # No frame of the traceback may hold a key, since pytest can print their variables.
    if not _find_key(names, env_file):
        raise ModelUnavailable(f"{model} needs a key: set {names[0]} in the environment or in {env_file}")
    if not re.fullmatch("[!-~]+", _find_key(names, env_file)):
        raise ModelUnavailable(f"{names[0]} holds a character that no key has; copy it again")
    return _find_key(names, env_file)


def _find_key(names: Sequence[str], env_file: Path) -> str:
    try:
        in_file = dotenv_values(env_file, encoding="utf-8-sig", interpolate=False)
    except (OSError, UnicodeDecodeError) as error:
        raise ModelUnavailable(f"cannot read {env_file}: {first_line(error)}") from None
    found = [*map(os.environ.get, names), *map(in_file.get, names)]
    return next((key.strip() for key in found if key and key.strip()), "")
