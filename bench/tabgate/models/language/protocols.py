"""What an engine is asked for one problem under any protocol, and what is recorded of its replies."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

from tabgate.engines.calls import Generation, Prompt, Reply


@dataclass(frozen=True)
class Questions:
    """With no `labels`, the engine is asked for no log-probabilities."""

    prompts: list[Prompt]
    labels: tuple[str, ...]
    generation: Generation | None


def reply_usage(replies: Sequence[Reply]) -> dict[str, float]:
    usage: dict[str, float] = {
        "prompt_tokens": sum(reply.prompt_tokens for reply in replies),
        "completion_tokens": sum(reply.completion_tokens for reply in replies),
    }
    costs = [reply.cost for reply in replies if reply.cost is not None]
    return usage | ({"cost": sum(costs)} if costs else {})


def reply_provenance(asked: Questions, replies: Sequence[Reply]) -> dict[str, str]:
    provenance = {"prompts": hashlib.sha256(b"".join(prompt.digest for prompt in asked.prompts)).hexdigest()[:16]}
    for name in ("provider", "fingerprint", "adapted"):
        if seen := sorted({getattr(reply, name) for reply in replies} - {""}):
            provenance[name] = "; ".join(seen)
    return provenance
