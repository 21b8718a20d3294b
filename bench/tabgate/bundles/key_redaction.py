"""Removes API keys from every text that goes into a bundle."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from dotenv import dotenv_values

from tabgate.engines.api.key_redaction import REDACTED, SHORTEST_SECRET

SECRET_NAME = r"(?:\w*_)?(?:api_?key|key|token|secret|password|passwd|authorization)"
PATTERNS = (
    # The forms that OpenAI, OpenRouter and Hugging Face give their keys.
    re.compile(r"(?<![\w-])()(?:sk-[\w-]{16,}|hf_[A-Za-z0-9]{20,})"),
    re.compile(r"(://)[^/\s:@'\"]+(?::[^/\s@'\"]+)(?=@)"),
    re.compile(rf"([?&](?:{SECRET_NAME}|sig|signature)=)[^&\s'\"]{{{SHORTEST_SECRET},}}", re.IGNORECASE),
    # As in `API_KEY = "..."`, `environ["MY_TOKEN"] = "..."` or `{'api_key': '...'}`. A key has a digit in it.
    re.compile(
        rf"(\b{SECRET_NAME}(?:\\?['\"]\]?)?\s*[:=]\s*\\?['\"](?:Bearer )?)(?=[^\s'\"]*\d)[^\s'\"\\]{{12,}}",
        re.IGNORECASE,
    ),
)


def known_keys(root: Path, texts: Iterable[str]) -> set[str]:
    """The values of the variables that are named like a key, or by an `api_key_env` in these texts."""
    named = {name for text in texts for name in re.findall(r"api_key_env\W{1,4}([A-Z_][A-Z0-9_]*)", text)}
    in_the_file = dotenv_values(root / ".env", encoding="utf-8-sig", interpolate=False)
    keys = [
        value
        for name, value in [*os.environ.items(), *in_the_file.items()]
        if name in named or re.fullmatch(rf"{SECRET_NAME}(?:_\w+)?", name, re.IGNORECASE)
    ]
    return {key.strip() for key in keys if key and len(key.strip()) >= SHORTEST_SECRET}


def redact_keys(text: str, keys: Iterable[str]) -> str:
    for key in sorted(keys, key=len, reverse=True):
        text = text.replace(key, REDACTED)
    for pattern in PATTERNS:
        text = pattern.sub(rf"\g<1>{REDACTED}", text)
    return text
