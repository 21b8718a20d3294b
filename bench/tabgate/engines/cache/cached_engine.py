"""`CachedEngine`: wraps an engine so that each distinct request is made once, and is stored as it is answered."""

import math
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

from pydantic_core import from_json, to_json

from tabgate.core.cache_statistics import CacheStatistics
from tabgate.core.hashing import digest
from tabgate.core.storage import DECODE_ERRORS
from tabgate.engines.awaiting import map_before_waiting
from tabgate.engines.batching import batches
from tabgate.engines.cache.call_cache import CallCache
from tabgate.engines.interface import Engine, Generation, LabelToken, Prompt, Replies, Reply, check_context_limit
from tabgate.engines.progress import Progress, no_progress
from tabgate.errors import ModelError

POLL_SECONDS, POLLS_BEFORE_NOTICE = 0.1, 200
REPLY_DEFAULTS = vars(Reply())


@dataclass
class _OverallProgress:
    """Converts one batch's progress into overall progress, assuming that the `later` prompts are not cached."""

    progress: Progress
    later: int
    earlier: int = 0

    def __call__(self, done: int, total: int, /, unit: str = "prompts") -> None:
        self.progress(self.earlier + done, self.earlier + total + self.later)
        if done == total:
            self.earlier += total


@dataclass(frozen=True)
class CachedEngine:
    """An engine behind the call cache. `max_model_len` is also checked for cached replies."""

    engine: Engine
    cache: CallCache
    remote: bool = False
    max_model_len: int | None = None

    def score(self, prompts: Sequence[Prompt], labels: Sequence[str], progress: Progress = no_progress) -> list[Reply]:
        """The log-probability of each label as the start of the reply to each prompt."""
        return self.answer(prompts, labels, None, progress)

    def generate(
        self, prompts: Sequence[Prompt], generation: Generation | None = None, labels: Sequence[str] = ()
    ) -> list[Reply]:
        """A text for each prompt, with the log-probabilities of `labels` wherever it spells one of them."""
        return self.answer(prompts, labels, generation or Generation())

    def keys(
        self, prompts: Sequence[Prompt], labels: Sequence[str], generation: Generation | None, per_token: bool = False
    ) -> list[str]:
        if generation and not generation.temperature:
            generation = replace(generation, seed=0, temperature=0.0)
        way = "per token" if per_token else generation and generation.settings
        common = digest([self.engine.identity, list(labels), way])
        return [common[:32] + prompt.digest[:16].hex() for prompt in prompts]

    def stored(self, keys: Sequence[str], labels: Sequence[str], generation: Generation | None) -> dict[str, Reply]:
        """Return the usable cached replies by key. A corrupt or misparsed one is left out."""
        return self._look_up(keys, labels, generation)[0]

    @property
    def gives_no_logprobs(self) -> bool:
        """Whether a service is known to give none. That is trusted for as long as its cached replies are."""
        return self.remote and bool(self.cache.find([self._no_logprobs_key], self._trusts_earlier_runs))

    def remember_no_logprobs(self) -> None:
        self.cache.put(self._no_logprobs_key, b"")

    @property
    def _no_logprobs_key(self) -> str:
        return digest(["gives no log-probabilities", self.engine.identity])

    @property
    def _trusts_earlier_runs(self) -> bool:
        context = self.cache.context
        return not self.remote or context.resume or not (context.is_gating or self.engine.is_own_server)

    def _fits_context_limit(self, reply: Reply, generation: Generation | None) -> bool:
        """Whether a cached reply is still right under today's context limit, which is not part of its key."""
        if self.remote or not (generation and generation.least_tokens and reply.completion_tokens):
            return True
        length = reply.prompt_tokens + reply.completion_tokens
        if reply.truncated and reply.completion_tokens < generation.max_tokens:
            return length == self.engine.context_limit
        return length <= (self.max_model_len or length)

    def _look_up(
        self, keys: Sequence[str], labels: Sequence[str], generation: Generation | None
    ) -> tuple[dict[str, Reply], list[str]]:
        """Return the usable cached replies, and the run that stored each."""
        replies = {}
        stored_by = []
        for key, (stored, run) in self.cache.find(keys, self._trusts_earlier_runs).items():
            reply = _decode(stored)
            reply = reply and self.engine.reread(reply, labels, generation is not None)
            if reply and self._fits_context_limit(reply, generation):
                replies[key] = _without_source(reply)
                stored_by.append(run)
        return replies, stored_by

    def answer(
        self,
        prompts: Sequence[Prompt],
        labels: Sequence[str],
        generation: Generation | None,
        progress: Progress = no_progress,
        per_token: bool = False,
    ) -> list[Reply]:
        return list(self.stream(prompts, labels, generation, progress, per_token))

    def stream(
        self,
        prompts: Sequence[Prompt],
        labels: Sequence[str],
        generation: Generation | None,
        progress: Progress = no_progress,
        per_token: bool = False,
    ) -> Iterator[Reply]:
        """Yield the replies in order. The engine gets one batch at a time, which bounds its memory."""
        overall = _OverallProgress(progress, later=len(prompts))

        def answer(batch: list[Prompt]) -> list[Reply]:
            overall.later -= len(batch)
            return self._answer_batch(batch, labels, generation, overall, per_token)

        for replies in map_before_waiting(answer, batches(prompts)):
            yield from replies

    def _answer_batch(
        self,
        prompts: Sequence[Prompt],
        labels: Sequence[str],
        generation: Generation | None,
        progress: Progress,
        per_token: bool,
    ) -> list[Reply]:
        keys = self.keys(prompts, labels, generation, per_token)
        wanted = dict(zip(keys, prompts, strict=True))
        replies, stored_by = self._look_up(list(wanted), labels, generation)
        looks = 0
        while missing := [key for key in wanted if key not in replies]:
            with self.cache.coordinator.claiming(missing) as claimed:
                # Another process may have answered some, and let go of them, since the last look.
                since, runs = self._look_up(missing, labels, generation)
                replies |= since
                stored_by += runs
                mine = {key: wanted[key] for key in claimed if key not in replies}
                if mine:
                    arriving = self._send(list(mine.values()), labels, generation, per_token)
                    replies |= self._receive(list(mine), arriving, progress)
            if not claimed:
                looks += 1
                if looks == POLLS_BEFORE_NOTICE:
                    print(
                        f"\ntabgate: waiting for {len(missing)} replies that another process is asking for",
                        file=sys.stderr,
                    )
                time.sleep(POLL_SECONDS)
        self.cache.count(CacheStatistics.API if self.remote else CacheStatistics.LOCAL, len(wanted), stored_by)
        if self.max_model_len and replies:
            check_context_limit(max(reply.prompt_tokens for reply in replies.values()), generation, self.max_model_len)
        return [replies[key] for key in keys]

    def _send(
        self, prompts: list[Prompt], labels: Sequence[str], generation: Generation | None, per_token: bool
    ) -> Replies:
        if generation:
            return self.engine.generate(prompts, labels, generation)
        return self.engine.score_per_token(prompts, labels) if per_token else self.engine.score(prompts, labels)

    def _receive(self, keys: list[str], arriving: Replies, progress: Progress) -> dict[str, Reply]:
        replies = {}
        progress(0, len(keys))
        previous = time.perf_counter()
        with closing(arriving):
            for position, reply in arriving:
                now = time.perf_counter()
                timed = reply if math.isnan(reply.seconds) else replace(reply, seconds=now - previous)
                self.cache.put(keys[position], _encode(timed))
                replies[keys[position]] = _without_source(timed)
                progress(len(replies), len(keys))
                previous = now
        if len(replies) != len(keys):
            raise ModelError(
                f"the engine answered {len(replies):,} of {len(keys):,} prompts; it has to yield a reply for each"
            )
        return replies


def _without_source(reply: Reply) -> Reply:
    return replace(reply, source="") if reply.source else reply


def _encode(reply: Reply) -> bytes:
    return to_json({name: value for name, value in vars(reply).items() if value != REPLY_DEFAULTS[name]})


def _decode(stored: bytes) -> Reply | None:
    try:
        fields = {name: tuple(value) if type(value) is list else value for name, value in from_json(stored).items()}
        if "spots" in fields:
            fields["spots"] = tuple(LabelToken(*spot) for spot in fields["spots"])
        return Reply(**fields)  # type: ignore[arg-type]
    except (*DECODE_ERRORS, AttributeError):
        return None
