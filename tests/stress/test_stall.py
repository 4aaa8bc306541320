# SPDX-License-Identifier: MIT
"""A reader that stops reading."""
import contextlib
import os
import signal
import threading
import time

import pytest
import totals
from footprint import status_bytes
from harness import defer, wait_until
from loads import Load
from subjects import MB, TRACERS, Tracer

pytestmark = pytest.mark.timeout(300)

# asp-export has no reader to wait for.
WRITERS = [name for name in TRACERS if name != "export"]
GROUPS = [WRITERS[start:start + 5] for start in range(0, len(WRITERS), 5)]
FILLER = b"\0"


class Stalled(Tracer):
    """Its pipe is filled as soon as it has started, so that even a quiet command has to wait."""

    def __init__(self, name, load):
        self.reader, writer = os.pipe()
        defer(os.close, self.reader)
        super().__init__(name, load, "--interval", "1s", stdout=writer)
        own = os.open(f"/proc/self/fd/{writer}", os.O_WRONLY | os.O_NONBLOCK)
        self.head = self._pending()
        self.filled = 0
        with contextlib.suppress(BlockingIOError):
            while True:
                self.filled += os.write(own, FILLER * 512)
        os.close(own)
        os.close(writer)

    def _pending(self):
        os.set_blocking(self.reader, False)
        try:
            return os.read(self.reader, 1 << 20)
        except BlockingIOError:
            return b""
        finally:
            os.set_blocking(self.reader, True)

    def read_on(self):
        def copy():
            with open(self.reader, "rb", closefd=False) as pipe:
                self.path.write_bytes(self.head + pipe.read().replace(FILLER * self.filled, b"", 1))

        self.copier = threading.Thread(target=copy, daemon=True)
        self.copier.start()


@pytest.mark.parametrize("names", GROUPS, ids=",".join)
def test_stall(say, scale, names):
    load = Load("execs", scale)
    tracers = [Stalled(name, load) for name in names]
    time.sleep(1.5)
    before = [status_bytes(tracer.process.pid, "RssAnon") for tracer in tracers]
    load.start()
    truth = load.finish()
    after = [status_bytes(tracer.process.pid, "RssAnon") for tracer in tracers]
    for tracer in tracers:
        tracer.end_of_load()
        tracer.read_on()
        tracer.stop()
        tracer.copier.join()
    outcomes = [tracer.totals(truth) for tracer in tracers]
    for tracer, first, last, outcome in zip(tracers, before, after, outcomes):
        say(f"{tracer.command:<10} {tracer.memory()}, {(last - first) / MB:+.0f} MB while stalled; "
            + totals.describe(*outcome))
    for tracer, first, last, outcome in zip(tracers, before, after, outcomes):
        totals.check(*outcome)
        tracer.check_memory()
        assert tracer.command == "triage" or last - first < 4 * MB


def test_a_second_signal_ends_the_wait_for_the_reader(say):
    load = Load("execs", 0.001)
    tracers = [Stalled(name, load) for name in WRITERS]
    for _ in range(2):
        time.sleep(1)
        for tracer in tracers:
            assert tracer.process.popen.poll() is None, f"{tracer.command} gave up its report"
            tracer.process.send_signal(signal.SIGTERM)
    began = time.monotonic()
    for tracer in tracers:
        wait_until(lambda: tracer.process.popen.poll() is not None, f"{tracer.command} to end")
        tracer.process.wait(status=128 + signal.SIGTERM)
    say(f"{len(tracers)} commands ended in {time.monotonic() - began:.1f} s")
