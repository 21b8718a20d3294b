"""Separates a reply's answer from the model's reasoning, and from special tokens that a server left in it."""

import re

_THOUGHT = r"(?:think(?:ing)?|thoughts?|reason(?:ing)?|analysis|reflection|scratchpad)"
# Such as the `seed:` of <seed:think>, or the `inner_` of <inner_thoughts>.
_PREFIX = r"(?:[a-z]{1,12}[:_])?"
_BAR = r"[|\uff5c]"

OPENING = re.compile(
    rf"""
      (?i: [<\u25c1] {_PREFIX} {_THOUGHT} [>\u25b7] )          # <think>, <thought>, or with triangles
    | (?i: <\| (?:(?:begin|start)_(?:of_)?)? {_THOUGHT} \|> )  # <|begin_of_thought|>, <|START_THINKING|>
    | \[ {_THOUGHT.upper()} \]                                 # [THINK]
    | <\|channel\|?> {_THOUGHT}                                # the channels of gpt-oss and Gemma
    | \A analysis (?=[A-Z])                                    # gpt-oss, where a server drops special tokens
    """,
    re.VERBOSE,
)
CLOSING = re.compile(
    rf"""
      (?i: [<\u25c1] / {_PREFIX} {_THOUGHT} [>\u25b7] )
    | (?i: <\| (?:/|end_(?:of_)?) {_THOUGHT} \|> )
    | \[ / {_THOUGHT.upper()} \]
    | <\|channel\|> final [^\n]{{0,40}}? <\|message\|>
    | <channel\|>
    | assistantfinal
    """,
    re.VERBOSE,
)
# An opening tag of any other name stays, since `<td>1` or `<confidence>1` is no answer.
MARK = re.compile(
    rf"""
      < (?: {_BAR} [\w\u2581/]{{1,40}} {_BAR}? | \w{{1,40}} {_BAR} ) >   # a special token
    | < (?: eos | eot | end_of_turn ) >
    | < (?: final_)? (?: answer | response | solution | output | result | label | class | prediction ) >
    | </ [\w:]{{1,40}} > | \[/ \w{{1,40}} \]                             # any closing tag
    """,
    re.VERBOSE | re.IGNORECASE,
)


def has_finished_thinking(text: str) -> bool:
    """Whether the text holds a tag that closes a reasoning block."""
    return bool(CLOSING.search(text))


def holds_reasoning(text: str) -> bool:
    """Whether the text has a reasoning block that is not empty.

    >>> holds_reasoning("<think>Old, so likely.</think>1"), holds_reasoning("<think> </think>1")
    (True, False)
    """
    opening, closing = OPENING.search(text), CLOSING.search(text)
    if not (opening or closing):
        return False
    thought = text[opening.end() if opening else 0 : closing.start() if closing else None]
    return bool(_without_marks(thought).strip())


def split_off_reasoning(text: str) -> tuple[int, str]:
    """Return the offset at which the answer starts, and its text. The text is empty if the reasoning never ends.

    Special tokens are replaced by as many line breaks, so that offsets stay valid.

    >>> split_off_reasoning("[THINK]0?[/THINK]1</s>")
    (17, '1\\n\\n\\n\\n')
    """
    start = max((mark.end() for mark in CLOSING.finditer(text)), default=0)
    if OPENING.search(text, start):
        return len(text), ""
    answer = _without_marks(text[start:])
    first_thought = OPENING.search(text)
    if first_thought and not answer.strip():
        # The reasons came after the answer.
        return 0, _without_marks(text[: first_thought.start()])
    return start, answer


def strip_unclosed_reasoning_tag(text: str) -> str:
    """Remove an opening tag that a server left behind when it moved the reasoning to a separate field."""
    opening = OPENING.match(text.lstrip())
    if opening and not has_finished_thinking(text):
        return text.lstrip()[opening.end() :]
    return text


def _without_marks(text: str) -> str:
    return MARK.sub(lambda mark: "\n" * len(mark[0]), text)
