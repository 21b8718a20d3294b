"""A case that is cut into batches and pages gives what it gives whole. perf/memory.py has the sizes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tabgate
from support import make_case
from tabgate import Prompt, Reply
from tabgate.engines import batching
from tabgate.engines.batching import CompressedPrompts, CompressedReplies, batches, prompt_digests, reply_field
from tabgate.results.transcript import pack_transcript, unpack_transcript
from tabgate.running.planning import plan_run

TEXTS = st.text("ab\né", max_size=6)
PROMPTS = st.lists(st.none() | st.builds(Prompt, TEXTS, TEXTS, st.booleans()), max_size=20)
LOGPROBS = st.tuples(st.floats(-9, 0), st.floats(-9, 0))
REPLY = st.builds(
    Reply, LOGPROBS, TEXTS, st.integers(0, 9), text=TEXTS, cost=st.none() | st.floats(0, 1), per_token=LOGPROBS
)


def in_small_batches(monkeypatch):
    monkeypatch.setattr(batching, "MAX_BATCH_PROMPTS", 5)
    monkeypatch.setattr(batching, "MOST_UNCOMPRESSED", 5)
    monkeypatch.setattr(batching, "PAGE_SIZE", 3)
    monkeypatch.setattr("tabgate.prompts.default_prompt.CELLS_PER_BATCH", 17)


@given(PROMPTS)
def test_pages_and_transcripts_give_back_every_prompt(prompts):
    with pytest.MonkeyPatch.context() as monkeypatch:
        in_small_batches(monkeypatch)
        paged = CompressedPrompts(prompts)
        assert list(paged) == prompts
        assert paged[::-1] == prompts[::-1]
        assert [each and each.digest for each in paged] == [each and each.digest for each in prompts]
        assert list(prompt_digests(paged)) == [each.digest if each else b"" for each in prompts]
        replies = list(map(str, range(len(prompts) + 1)))
        found, said = unpack_transcript(pack_transcript([*prompts, Prompt("", "ab")], replies))
        assert (list(found), said) == ([*prompts, Prompt("", "ab")], replies)


@given(st.lists(REPLY, max_size=10))
def test_pages_give_back_every_reply_and_each_field_alone(replies):
    with pytest.MonkeyPatch.context() as monkeypatch:
        in_small_batches(monkeypatch)
        paged = CompressedReplies(replies)
        assert list(paged) == replies
        assert paged[::-1] == replies[::-1]
        for name in vars(Reply()):
            assert list(reply_field(paged, name)) == [getattr(reply, name) for reply in replies]


def test_a_long_case_reads_its_replies_whole_only_once(evaluator, api, loans, monkeypatch):
    in_small_batches(monkeypatch)
    built = []
    monkeypatch.setattr(batching, "Reply", lambda *fields: built.append(fields) or Reply(*fields))
    evaluator.evaluate(make_case(api.spec(), dataset="loans", shots=4, rows=23))
    assert len(built) == 23


def test_a_batch_of_long_prompts_has_fewer():
    assert list(map(len, batches([Prompt("s", "x" * 9)] * 7, most_characters=30))) == [3, 3, 1]


def all_that_is_kept(result):
    record = result.record().to_json() | {"caveats": None}
    prompts, replies = result.transcript()
    return record, result.predictions.warnings, result.predictions.texts, list(prompts), replies


@pytest.mark.parametrize(
    ("options", "axes"),
    [
        ("", {}),
        ("regime=gen", {}),
        ("", {"template": "row_first"}),
        ("", {"method": "nearest+calibrate"}),
        ("", {"method": "ensemble:2"}),
        ("", {"method": "backwards"}),
        pytest.param("", {"shift": "random:50"}, marks=pytest.mark.needs_studies("feature_shift")),
    ],
)
def test_batches_change_no_result_and_no_plan(evaluator, api, loans, monkeypatch, options, axes):
    tabgate.register_template("row_first", "{{ row }}\n{{ table }}\nAnswer:")

    @tabgate.register_method("backwards", adaptive=False)
    def backwards(problem, ask):
        ask(rows=problem.test[::-1])
        parts = [ask(rows=problem.test[:7]), ask(rows=problem.test[7:])]
        return tabgate.Predictions.joined(parts)

    case = make_case(api.spec(f"price_in=1,price_out=2,{options}"), dataset="loans", shots=4, rows=23, **axes)
    whole_plan = plan_run(evaluator, [case])
    with monkeypatch.context() as small:
        in_small_batches(small)
        assert plan_run(evaluator, [case]) == whole_plan
        shown = []
        cut = evaluator.evaluate(case, lambda done, total, unit="prompts": shown.append((done, total)))
        assert isinstance(cut.predictions.prompts, CompressedPrompts)
    assert len(api.requests) == whole_plan[0].requests
    if not axes:
        assert shown[-1] == (23, 23)
        assert shown == sorted(shown)
    whole = evaluator.evaluate(case)
    assert all_that_is_kept(cut) == all_that_is_kept(whole)
    np.testing.assert_equal(cut.arrays(), whole.arrays())


def test_nearest_gives_the_same_when_it_asks_in_parts(evaluator, api, loans, monkeypatch):
    case = make_case(api.spec(), dataset="loans", shots=4, rows=23, method="nearest")
    whole = evaluator.evaluate(case)
    monkeypatch.setattr("tabgate.builtin_methods.ROWS_PER_BATCH", 4)
    cut = evaluator.evaluate(case)
    assert cut.transcript() == whole.transcript()
    np.testing.assert_equal(cut.arrays(), whole.arrays())


def test_a_users_engine_is_never_given_more_than_a_batch(evaluator, loans, monkeypatch):
    sizes = []

    class Counting(tabgate.Engine):
        identity = property(lambda self: {"engine": "counting"})

        def score(self, prompts, labels):
            sizes.append(len(prompts))
            yield from ((place, tabgate.Reply((-1.0, -len(each.user) / 999))) for place, each in enumerate(prompts))

    class Provider(tabgate.LanguageProvider):
        def engine(self, model, backends):
            return Counting()

    tabgate.register_provider("counting", Provider())
    in_small_batches(monkeypatch)
    evaluator.evaluate(make_case("counting:it", dataset="loans", shots=4, rows=23))
    assert sizes == [5, 5, 5, 5, 3]
