"""Detects a server that silently truncates prompts to its context, from the token counts that it reports."""

from collections.abc import Sequence
from dataclasses import replace

from tabgate.engines.batching import reply_field
from tabgate.engines.cache.cached_engine import CachedEngine
from tabgate.engines.interface import Generation, Prompt, Reply
from tabgate.errors import CannotRun

# No server's context is much shorter.
SHORTEST_CONTEXT = 250
# Added at the start, so that it also defeats a server that counts only the tokens missing from its prefix cache.
PADDING = "1 2 3 4 5 6 7 8\n"
# No tokenizer needs this many times fewer tokens than the estimate.
MAX_ESTIMATE_RATIO = 2


def check_not_truncated(engine: CachedEngine, prompts: Sequence[Prompt | None], replies: Sequence[Reply]) -> None:
    """Send the longest prompt once more, with a few tokens added. A server that read it whole now counts more."""
    exchanges = ((prompt, read) for prompt, read in zip(prompts, reply_field(replies, "prompt_tokens"), strict=True))
    asked = ((prompt, read) for prompt, read in exchanges if prompt)
    prompt, read = max(asked, key=lambda exchange: len(exchange[0].user), default=(None, 0))
    if prompt is None or read < SHORTEST_CONTEXT:
        return
    padded = replace(prompt, system=prompt.system and PADDING + prompt.system, user=PADDING + prompt.user)
    try:
        (reply,) = engine.generate([padded], Generation(max_tokens=1))
    except CannotRun:  # This server refuses what it cannot hold.
        return
    (estimated,) = engine.engine.count_tokens([prompt])
    if reply.prompt_tokens and (reply.prompt_tokens <= read or reply.prompt_tokens * MAX_ESTIMATE_RATIO < estimated):
        raise CannotRun(
            f"the server truncates prompts: it read {read:,} tokens of one that has about {estimated:,}; use fewer "
            "shots, or give the server a longer context and run with --bench-fresh, which ignores cached replies"
        )
