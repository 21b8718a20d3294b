import os
import shutil
import sqlite3

import pytest

from support.checkpoints import save_checkpoint
from tabgate import Prompt
from tabgate.core.run_context import RunContext
from tabgate.core.settings import Settings
from tabgate.engines.cache.cached_engine import CachedEngine
from tabgate.engines.cache.call_cache import CallCache
from tabgate.engines.interface import Engine, Reply
from tabgate.errors import StorageError
from tabgate.models.backends import Backends

PROMPTS = [Prompt("", text) for text in ("a", "bb", "a", "ccc")]


class Counting(Engine):
    identity = None

    def __init__(self, weights="w", stop_after=None):
        self.identity, self.asked, self.stop_after = {"weights": weights}, [], stop_after

    def score(self, prompts, labels):
        for position, prompt in reversed(list(enumerate(prompts))):
            if len(self.asked) == self.stop_after:
                raise KeyboardInterrupt
            self.asked.append(prompt.user)
            yield position, Reply((-len(prompt.user), -1.0))


def asked(calls, prompts=PROMPTS, labels=("0", "1"), **options):
    engine = Counting(**options)
    replies = CachedEngine(engine, calls).score(prompts, labels)
    assert [reply.logprobs[0] for reply in replies] == [-len(prompt.user) for prompt in prompts]
    return sorted(engine.asked)


def test_each_distinct_request_is_made_once(calls):
    assert asked(calls) == ["a", "bb", "ccc"]
    assert asked(calls) == []
    assert asked(calls, [*PROMPTS, Prompt("", "dddd")]) == ["dddd"]


@pytest.mark.parametrize(
    "change", [{"weights": "other"}, {"labels": ("1", "0")}, {"prompts": [Prompt("Be brief.", "a")]}]
)
def test_any_change_to_the_model_or_the_request_is_a_miss(calls, change):
    asked(calls)
    assert "a" in asked(calls, **change)


def test_an_interrupted_case_keeps_what_it_had(calls):
    with pytest.raises(KeyboardInterrupt):
        asked(calls, stop_after=2)
    assert asked(calls) == ["a"]


def test_a_fresh_cache_reads_only_what_it_wrote(tmp_path):
    asked(CallCache(tmp_path))
    fresh = CallCache(tmp_path, RunContext(fresh=True))
    assert asked(fresh) == ["a", "bb", "ccc"]
    assert asked(fresh) == []


def test_a_checkpoint_overwritten_in_place_is_a_miss(tiny_llama, tmp_path):
    folder = shutil.copytree(tiny_llama, tmp_path / "model")
    weights, other = folder / "model.safetensors", save_checkpoint(tmp_path / "other", "llama", seed=1)
    before, stat = Backends(Settings(), RunContext()).engines[f"hf:{folder}"].score(PROMPTS, "01"), weights.stat()
    weights.write_bytes((other / weights.name).read_bytes())
    os.utime(weights, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert weights.stat().st_size == stat.st_size
    assert (
        Backends(Settings(), RunContext()).engines[f"hf:{folder}"].score(PROMPTS, "01")[0].logprobs
        != before[0].logprobs
    )


def test_a_cache_of_a_newer_format_is_refused_and_kept(tmp_path):
    with sqlite3.connect(tmp_path / "calls.sqlite") as connection:
        connection.execute("PRAGMA user_version = 99")
    with pytest.raises(StorageError, match=r"format 99.*upgrade tabgate"):
        asked(CallCache(tmp_path))


def test_a_damaged_cache_is_named_and_kept(tmp_path):
    (tmp_path / "calls.sqlite").write_bytes(b"not a database" * 100)
    with pytest.raises(StorageError, match=r"cannot use .*calls\.sqlite"):
        asked(CallCache(tmp_path))
    assert (tmp_path / "calls.sqlite").read_bytes().startswith(b"not a database")


def test_fresh_runs_side_by_side_keep_their_own_replies(tmp_path):
    runs = [CallCache(tmp_path, RunContext(fresh=True)) for _ in range(2)]
    assert [len(asked(run)) for run in runs * 2] == [3, 3, 0, 0]


def test_a_claim_binds_until_its_own_holder_lets_go(calls):
    with calls.coordinator.claiming(["a", "b"]) as first:
        for _ in range(2):
            with calls.coordinator.claiming(["b", "c"]) as second:
                assert (first, second) == (["a", "b"], ["c"])
