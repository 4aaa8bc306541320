# SPDX-License-Identifier: MIT
"""The default set's stacks of new memory, against a workload that takes known amounts."""
import sys

import pytest
from pytest import approx

from harness import Process, asp, start_asp, wait_until, workload

MIB = 1 << 20


def record(tmp_path, load, orders, *options):
    tracer = start_asp("record", "--only", "growth", "-p", load.pid, "-o", tmp_path / "run.asp",
                       *options)
    for order in orders:
        load.send(order)
        load.expect("done")
    tracer.stop()
    return asp("report", tmp_path / "run.asp", "--only", "growth", "--format", "json")


def bytes_under(rows, function):
    return sum(row["bytes"] for row in rows if function in row["frames"])


def started():
    load = workload("growing")
    load.expect("ready")
    return load


def age(pid):
    with open(f"/proc/{pid}/stat") as stat, open("/proc/uptime") as uptime:
        return float(uptime.read().split()[0]) - int(stat.read().split()[21]) / 100


@pytest.mark.matrix
def test_new_memory_is_charged_to_the_code_that_first_uses_it(tmp_path):
    result = record(tmp_path, started(), ["pages", "others", "huge", "populate"], "--exact")
    rows = result.rows("stacks")
    assert not result.lost()
    # A batch or a huge page can be pending at either end of each part.
    assert sum(row["bytes"] for row in rows) == approx(112 * MIB, abs=2 * MIB)
    assert bytes_under(rows, "take_huge") == approx(32 * MIB, abs=2 * MIB)
    assert bytes_under(rows, "take_at_once") == approx(16 * MIB, abs=2 * MIB)
    # The loop is as long as the kernel's batch. Of 250 samples, 0.14 is five deviations.
    assert bytes_under(rows, "take_much") / (64 * MIB) == approx(0.75, abs=0.14)
    assert bytes_under(rows, "take_little") / (64 * MIB) == approx(0.25, abs=0.14)
    assert bytes_under(rows, "_start") == sum(row["bytes"] for row in rows)


def test_the_total_holds_when_few_stacks_are_taken(tmp_path):
    load = started()
    wait_until(lambda: age(load.pid) > 0.6, "the process to count as established")
    rows = record(tmp_path, load, ["pages"] * 4).rows("stacks")
    assert sum(row["bytes"] for row in rows) == approx(256 * MIB, abs=MIB)
    assert bytes_under(rows, "take_much") > 0


def test_a_python_heap_grows_under_python_names(tmp_path):
    load = Process(sys.executable, "-uc", """
import sys
def remember(kept):
    kept.extend([str(n) * 9 for n in range(400_000)])
kept = []
print("ready")
for line in sys.stdin:
    remember(kept)
    print("done")
""")
    load.expect("ready")
    rows = record(tmp_path, load, [""], "--exact").rows("stacks")
    assert bytes_under(rows, "remember") > 0.9 * sum(row["bytes"] for row in rows) > 30 * MIB
