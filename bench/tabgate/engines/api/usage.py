"""Reads what a request used and cost from a service's completion.

- The cost is what the service states: OpenRouter's `cost`, or xAI's `cost_in_usd_ticks`. Otherwise it follows from the
  spec's prices.
- Reasoning counts as written tokens, also where a service leaves it out of `completion_tokens`.
- Prompt tokens that the service had cached cost `price_cached`. Without that option they count at `price_in`, and a
  warning says that the cost is an upper bound.
- A count of tokens or a cost that cannot be true counts as not given.
"""

from collections.abc import Mapping
from typing import Any

from tabgate.engines.interface import Price, Reply

# The largest figures that are believed for one request.
MAX_TOKENS, MAX_DOLLARS = 1e8, 1e4
TICKS_PER_DOLLAR = 1e10


def parse_usage(completion: Mapping[str, Any], price: Price | None, cached_price: float | None = None) -> Reply:
    usage = completion.get("usage")
    usage = usage if isinstance(usage, dict) else {}
    prompt = _tokens(usage, "prompt_tokens")
    reasoning = _tokens(usage.get("completion_tokens_details"), "reasoning_tokens")
    written = _tokens(usage, "completion_tokens")
    # What the total holds beyond both counts is reasoning that the service lists apart, or not at all.
    unlisted = max(_tokens(usage, "total_tokens") - prompt - written, 0) if prompt else 0
    written += unlisted or (reasoning if reasoning > written else 0)
    cached = _tokens(usage.get("prompt_tokens_details"), "cached_tokens") or _tokens(usage, "prompt_cache_hit_tokens")
    cached = min(cached, prompt)

    cost = _stated_cost(usage)
    is_upper_bound = False
    # A gateway that does not know a model's price says 0.
    if not cost and price and any(price):
        discount = 0.0 if cached_price is None else (price.prompt - cached_price) * cached / 1e6
        cost = price.of(prompt, written) - discount if prompt else None
        is_upper_bound = cached > 0 and cached_price is None
    return Reply(
        prompt_tokens=prompt,
        completion_tokens=written,
        cost=cost,
        cost_is_upper_bound=is_upper_bound,
        reasoned=reasoning > 0,
        provider=str(completion.get("provider") or ""),
        fingerprint=" ".join(str(completion[name]) for name in ("model", "system_fingerprint") if completion.get(name)),
    )


def _stated_cost(usage: Mapping[str, Any]) -> float | None:
    ticks = _plausible_number(usage, "cost_in_usd_ticks", MAX_DOLLARS * TICKS_PER_DOLLAR)
    if ticks is not None:
        return ticks / TICKS_PER_DOLLAR
    cost = _plausible_number(usage, "cost", MAX_DOLLARS)
    if usage.get("is_byok") and cost is not None:
        # With the user's own key to a provider, OpenRouter's cost is its fee alone.
        cost += _plausible_number(usage.get("cost_details"), "upstream_inference_cost", MAX_DOLLARS) or 0
    return cost


def _tokens(figures: object, name: str) -> int:
    return int(_plausible_number(figures, name, MAX_TOKENS) or 0)


def _plausible_number(figures: object, name: str, largest: float) -> float | None:
    value = figures.get(name) if isinstance(figures, dict) else None
    if isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value <= largest:
        return float(value)
    return None
