import io

from pytest_tabgate.progress import ProgressMeter


def shown(times, in_place=False):
    stream, clock = io.StringIO(), iter([0, *times])
    meter = ProgressMeter("case", stream, in_place, lambda: next(clock))
    for done in range(len(times)):
        meter(done, 100)
    meter.close()
    return stream.getvalue()


def test_the_time_left_leaves_out_the_shared_start():
    assert shown([0, 60, 80]) == "\ncase: 2/100 prompts, 0:32:40 left\n"


def test_the_first_batch_of_replies_gives_no_estimate():
    assert shown([0, 60, 60, 60]) == ""


def test_a_short_case_shows_nothing():
    assert shown([0, 1, 2, 3]) == ""


def test_on_a_terminal_the_status_is_erased_at_the_end():
    first, last = shown([0, 1, 2], in_place=True).split("\x1b7")[1:]
    assert "2/100 prompts, 0:01:38 left" in first
    assert "\x1b[K" in last
    assert "prompts" not in last
