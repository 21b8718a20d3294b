"""A reply that an earlier tabgate misread does not stay in the cache."""

import json
import math
import os
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import tabgate
from support.api import completion, step
from tabgate.engines.api import cached_completions

RIGHT = completion("1", [step("▁1", {"▁1": math.log(0.9), "▁0": math.log(0.1)})])


@pytest.fixture
def ask(api):
    def ask(options=""):
        return tabgate.evaluate("breast_cancer", api.spec(f"price_in=1,price_out=1,{options}"), rows=4).predictions

    api.answer = RIGHT
    return ask


def rewrite(change):
    with closing(sqlite3.connect(Path(os.environ["TABGATE_CACHE_DIR"], "calls.sqlite"))) as cache, cache:
        for key, reply in cache.execute("SELECT key, reply FROM calls").fetchall():
            cache.execute(
                "UPDATE calls SET reply = ? WHERE key = ?", [json.dumps(change(json.loads(reply))).encode(), key]
            )


def test_what_the_server_said_is_read_anew_by_another_reader_with_no_request(ask, api, monkeypatch):
    first = ask()
    rewrite(lambda reply: reply | {"logprobs": [-0.1, -5.0]})
    assert (ask().scores < 0).all()
    monkeypatch.setattr(cached_completions, "parser_version", lambda: "mended")
    again = ask()
    np.testing.assert_allclose(again.scores, math.log(9))
    assert (len(api.requests), again.usage) == (4, first.usage)


@pytest.mark.parametrize(
    ("options", "old", "is_kept"),
    [
        ("", {"logprobs": [-2.3, -0.1], "top_token": "1"}, True),
        ("", {"text": "[refused: 403 flagged]"}, True),
        ("", {"text": "1", "top_token": "▁1"}, False),
        ("", {"logprobs": [-9.0, -8.0], "top_token": "▁1"}, False),
        ("", {"logprobs": [-2.3, -9.0], "censored": [1], "top_token": "0"}, False),
        ("", {"logprobs": [-2.3, 0.9], "top_token": "1"}, False),
        ("logprobs=False", {"text": "1"}, True),
        ("logprobs=False", {"text": "[{'type': 'text', 'text': '1'}]"}, False),
        ("logprobs=False", {"text": "<think>1"}, False),
        ("logprobs=False", {"completion_tokens": 1}, False),
        ("regime=gen", {"text": "1"}, False),
    ],
)
def test_a_reply_of_an_earlier_release_is_kept_unless_it_may_be_misread(ask, api, options, old, is_kept):
    ask(options)
    rewrite(lambda reply: old)
    ask(options)
    assert len(api.requests) == (4 if is_kept else 8)
