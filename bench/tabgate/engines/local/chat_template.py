"""Encodes a prompt into token ids, through the model's own chat template.

A local model reads the prompt through its own chat template, unless your template has `chat = false`.

- There is exactly one BOS token where the tokenizer uses one.
- A template that prints today's date gets 26 July 2024.
- Where a template refuses or drops the system message, its text opens the user turn.
- Unless the spec has `thinking=True`, thinking is off, and a block that the template opens regardless is closed.
- A control token such as `<|im_end|>` stays text, in a cell or in your template.
- A model with no template continues the plain text.
"""

import re
from collections.abc import Sequence
from datetime import datetime
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tabgate.engines.batching import batches
from tabgate.engines.interface import Prompt
from tabgate.errors import ModelUnavailable, first_line

TokenIds = NDArray[np.int32]

# Llama 3's own default, for every template that would otherwise print today's date.
FIXED_DATE = datetime(2024, 7, 26)
CLOCK = re.compile(r"""strftime_now\(\s*(["'])(?P<format>.*?)\1\s*\)""")
PLACEHOLDERS = Prompt("\ue000system\ue000", "\ue000user\ue000")
ANSWER_PLACEHOLDER = "\ue000answer\ue000"
# A tokenizer needs a few hundred bytes for each token, so long inputs are encoded in batches.
CHARACTERS_PER_BATCH = 2**18


class ChatEncoder:
    """Encodes prompts up to the point where the model's reply starts."""

    def __init__(self, tokenizer: Any, thinking: bool = False) -> None:
        self.tokenizer = tokenizer
        self._thinking = thinking
        special = {str(token) for token in tokenizer.added_tokens_decoder.values() if token.special}
        self._special = re.compile("|".join(map(re.escape, sorted(special))) or "(?!)")

    def text(self, prompt: Prompt) -> str:
        if not (prompt.chat and self.tokenizer.chat_template):
            return f"{prompt.plain_text}\n{prompt.answer_start}" if prompt.answer_start else prompt.plain_text
        return self._up_to_the_reply(prompt) + prompt.answer_start

    def _up_to_the_reply(self, prompt: Prompt) -> str:
        turns = Prompt(prompt.system, prompt.user) if self._has_system_role else Prompt("", prompt.plain_text)
        try:
            text = self._render(turns)
        except Exception as error:  # A template is the checkpoint's own program.
            raise ModelUnavailable(f"the model's chat template fails: {first_line(error)}") from None
        # Some templates open a thinking block whatever they are told. Closed, it leaves the answer to come next.
        if not self._thinking and text.rstrip().endswith("<think>"):
            return text.rstrip() + "\n\n</think>\n\n"
        return text

    def encode(self, prompts: Sequence[Prompt], reply: str = "") -> list[TokenIds]:
        """The ids of each prompt, followed by `reply`, with one BOS where the model expects one."""
        encoded = []
        for batch in batches(prompts, CHARACTERS_PER_BATCH):
            for prompt, ids in zip(batch, self._ids([self.text(prompt) + reply for prompt in batch]), strict=True):
                if any(map(self._special.search, (prompt.system, prompt.user, prompt.answer_start))):
                    ids = self._ids_with_inert_text(prompt, reply)
                encoded.append(np.array(ids if ids[: len(self._bos)] == self._bos else self._bos + ids, dtype=np.int32))
        return encoded

    @cached_property
    def _bos(self) -> list[int]:
        bos = self.tokenizer.bos_token_id
        return [bos] if bos is not None and self.tokenizer("a")["input_ids"][:1] == [bos] else []

    @cached_property
    def _template(self) -> str:
        # transformers lets no function through to a template, so the clock is replaced in the template's text.
        template = self.tokenizer.get_chat_template()
        return CLOCK.sub(lambda call: repr(FIXED_DATE.strftime(call["format"])), template)

    @cached_property
    def _has_system_role(self) -> bool:
        try:
            return PLACEHOLDERS.system in self._render(PLACEHOLDERS)
        except Exception:
            return False

    def _render(self, prompt: Prompt) -> str:
        text: str = self.tokenizer.apply_chat_template(
            prompt.messages,
            chat_template=self._template,
            tokenize=False,
            add_generation_prompt=True,
            enable_thinking=self._thinking,
            date_string=FIXED_DATE.strftime("%d %b %Y"),
        )
        return text

    def _ids(self, texts: list[str], **options: bool) -> list[list[int]]:
        encoding = self.tokenizer(
            texts, add_special_tokens=False, return_attention_mask=False, verbose=False, **options
        )
        return list(encoding["input_ids"])

    def _ids_with_inert_text(self, prompt: Prompt, reply: str) -> list[int]:
        """Encode a prompt so that a control token spelled in its text, such as the end of a turn, stays plain text."""
        contents = {PLACEHOLDERS.system: prompt.system, PLACEHOLDERS.user: prompt.user}
        contents[ANSWER_PLACEHOLDER] = prompt.answer_start
        system = prompt.system and PLACEHOLDERS.system
        answer_start = prompt.answer_start and ANSWER_PLACEHOLDER
        frame = self.text(Prompt(system, PLACEHOLDERS.user, prompt.chat, answer_start)) + reply
        ids = []
        for number, piece in enumerate(re.split(f"({self._special.pattern})", frame)):
            filled = re.sub("|".join(contents), lambda slot: contents[slot[0]], piece)
            ids += self._ids([filled], split_special_tokens=number % 2 == 0)[0]
        return ids


class PlainEncoder(ChatEncoder):
    """Encodes plain text with the tokenizer's own special tokens, for encoder models, which have no chat turns."""

    def text(self, prompt: Prompt) -> str:
        return prompt.plain_text

    def encode(self, prompts: Sequence[Prompt], reply: str = "") -> list[TokenIds]:
        encoded = []
        for batch in batches(prompts, CHARACTERS_PER_BATCH):
            texts = [prompt.plain_text + reply for prompt in batch]
            encoding = self.tokenizer(texts, return_attention_mask=False, split_special_tokens=True, verbose=False)
            encoded += [np.array(ids, dtype=np.int32) for ids in encoding["input_ids"]]
        return encoded
