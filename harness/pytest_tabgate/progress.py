"""Progress within a long case, with an estimate of the time left."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from datetime import timedelta
from typing import TextIO

import pytest

from pytest_tabgate.options import is_worker
from tabgate.engines.progress import Progress, no_progress
from tabgate.results.case_definition import Case

SECONDS_ON_TERMINAL, SECONDS_IN_LOG = 0.5, 20.0
# Save the cursor, write without wrapping, and go back: pytest's own line is left as it was.
IN_PLACE = "\x1b7\x1b[K\x1b[?7l{}\x1b[?7h\x1b8"


class ProgressMeter:
    """On a terminal, one status that is rewritten and then erased. In a log, a line now and then."""

    def __init__(self, name: str, stream: TextIO, in_place: bool, clock: Callable[[], float] = time.monotonic) -> None:
        self._name, self._stream, self._in_place, self._clock = name, stream, in_place, clock
        self._shown = clock()
        self._first_reply = self._shown
        self._written = False

    def __call__(self, done: int, total: int, unit: str = "prompts") -> None:
        now = self._clock()
        # The rate is taken from the first reply on, since the shared start of the prompts is paid for only once.
        # Replies come in batches, so the first estimate waits for some time to pass.
        if done <= 1:
            self._first_reply = self._shown = now
        if done < 2 or done == total or now - self._shown < (SECONDS_ON_TERMINAL if self._in_place else SECONDS_IN_LOG):
            return
        left = timedelta(seconds=round((now - self._first_reply) / (done - 1) * (total - done)))
        status = f"{done:,}/{total:,} {unit}, {left} left"
        if self._in_place:
            self._stream.write(IN_PLACE.format(f" {status}: {self._name}"))
        else:
            # pytest's own line is still open before the first.
            start = "" if self._written else "\n"
            self._stream.write(f"{start}{self._name}: {status}\n")
        self._stream.flush()
        self._shown, self._written = now, True

    def close(self) -> None:
        if self._in_place and self._written:
            self._stream.write(IN_PLACE.format(""))
            self._stream.flush()


@contextmanager
def showing_progress(config: pytest.Config, case: Case) -> Iterator[Progress]:
    """Output is not captured meanwhile, so that a download of weights shows too."""
    if not case.model.tags.reads_text or config.get_verbosity() < -1:
        yield no_progress
        return
    capture = config.pluginmanager.get_plugin("capturemanager")
    with capture.global_and_fixture_disabled() if capture else nullcontext():
        meter = ProgressMeter(case.id, sys.stderr, in_place=sys.stderr.isatty() and not is_worker(config))
        try:
            yield meter
        finally:
            meter.close()
