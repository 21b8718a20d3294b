"""Specs, prompts and replies, for a study that has models or a protocol of its own."""

from tabgate.engines.cache.call_cache import CallCache
from tabgate.engines.local.vllm_engine import vllm_can_run
from tabgate.engines.reasoning_tags import has_finished_thinking, split_off_reasoning
from tabgate.models.language.reply_warnings import ANSWERS_ONLY_WARNING, QUOTED_LENGTH
from tabgate.models.predictions import log_odds
from tabgate.models.spec_syntax import format_spec, parse_spec
from tabgate.models.specs import MODELS
from tabgate.prompts.default_prompt import class_labels, label_meanings, table_cells

__all__ = [
    "ANSWERS_ONLY_WARNING",
    "MODELS",
    "QUOTED_LENGTH",
    "CallCache",
    "class_labels",
    "format_spec",
    "has_finished_thinking",
    "label_meanings",
    "log_odds",
    "parse_spec",
    "split_off_reasoning",
    "table_cells",
    "vllm_can_run",
]
