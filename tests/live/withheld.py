# SPDX-License-Identifier: MIT
"""One vendor's kernel keeps a few events from BPF, and asp counts them as `unseen`.

The host may run that kernel. The guests run Debian's, where nothing may go unseen.
"""
import re

from harness import IN_GUEST
from harness.disturbance import Disturbed


def assert_nothing_else_lost(result, events):
    """Of about that many events. They are withheld in bursts of a few."""
    lost = result.lost()
    assert lost.pop("unseen", 0) <= (0 if IN_GUEST else 3 + events // 100)
    assert not lost


def from_exact_runs(processes):
    """A test that gives --exact needs every event. Says so if one of its runs went without."""
    for process in processes:
        if "--exact" in process.argv and not IN_GUEST and re.search(
                r'"unseen":[1-9]| \d+ \(unseen\)', process.out.text() + process.err.text()):
            return "the kernel withheld events from a run with --exact"
    return None


def with_none_withheld(result, cause="unseen"):
    """Returns the result, for a test that needs every event."""
    unseen = result.lost()[cause]
    if unseen and not IN_GUEST:
        raise Disturbed(f"the kernel withheld {unseen} events")
    assert not unseen
    return result


def assert_unless_withheld(condition, result, message):
    """For a bound that a few withheld events leave alone, and a burst of them does not."""
    if not condition:
        with_none_withheld(result)
    assert condition, message
