# SPDX-License-Identifier: MIT
"""Measures whether the machine was quiet, for the tests that need it to be."""
import contextlib
import math
import os
import time
from pathlib import Path

from .place import stolen_ns

TICK_NS = 10**9 // os.sysconf("SC_CLK_TCK")
# Shares of one CPU, past which a machine is not quiet.
MAX_STOLEN = 0.03
MAX_OUTSIDE = 0.10
# The counters move in ticks, so this much is rounding.
ROUNDING_NS = 3 * TICK_NS


class Disturbed(Exception):
    """A test has found that something outside the run spoilt its measurement."""


def ticks_of_processes():
    """For each in this PID namespace: its user and system time, and those of reaped children."""
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            fields = Path("/proc", pid, "stat").read_bytes().rpartition(b")")[2].split()
            yield [int(field) for field in fields[11:15]]


def outside_ns():
    """The machine's user time, less that of this PID namespace's processes, alive or reaped.

    System time is left out, since kernel threads spend it on the tests' behalf.
    """
    ticks = sum(map(int, Path("/proc/stat").read_text().split()[1:3]))
    ticks -= sum(user + reaped_user for user, _, reaped_user, _ in ticks_of_processes())
    return ticks * TICK_NS


def read_counters():
    return time.monotonic_ns(), stolen_ns(), outside_ns()


def since(counters, stolen_ms=math.inf):
    """What has disturbed the machine since read_counters() gave those, or None."""
    elapsed, stolen, outside = (now - then for now, then in zip(read_counters(), counters))
    if stolen > MAX_STOLEN * elapsed + ROUNDING_NS:
        return f"the hypervisor stole {stolen / elapsed:.0%} of a CPU"
    if stolen > stolen_ms * 1e6:
        return f"the hypervisor stole {stolen / 1e6:.0f} ms"
    if outside > MAX_OUTSIDE * elapsed + ROUNDING_NS:
        return f"other work used {outside / elapsed:.0%} of a CPU"
    return None


def wait_for_quiet(seconds):
    """Returns after a quiet half second, or once the time is up."""
    for _ in range(2 * seconds):
        counters = read_counters()
        time.sleep(0.5)
        if not since(counters):
            return
