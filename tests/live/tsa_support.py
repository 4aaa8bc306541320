# SPDX-License-Identifier: MIT
"""What the tests of asp-tsa share."""
import contextlib
from pathlib import Path

from harness import asp, wait_until, workload

STATES = ["executing_ns", "runnable_ns", "swapping_ns", "sleeping_ns", "lock_ns", "idle_ns"]
PARTS = {"executing_ns": ["user_ns", "system_ns"],
         "runnable_ns": ["queued_ns", "throttled_ns"],
         "sleeping_ns": ["disk_ns", "network_ns", "page_in_ns", "other_ns"]}


def total(row):
    return sum(row[state] for state in STATES)


def by_name(rows):
    return {row["comm"]: row for row in rows}


def plant(*roles, **options):
    planted = workload("thread_states", *roles, **options)
    planted.expect("ready")
    return planted


def wait_until_asleep(pid):
    def states():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # one has just ended
            return {stat.read_text().rsplit(")", 1)[1].split()[0]
                    for stat in Path(f"/proc/{pid}/task").glob("*/stat")}

    wait_until(lambda: states() == {"S"}, "every thread to sleep")


def tsa(*args, duration="300ms", **options):
    return asp("tsa", "--format", "json", "--duration", duration, *args, **options)


def assert_books_balance(report):
    """For threads that lived through the whole report."""
    assert report["tables"]["threads"]
    for row in report["tables"]["threads"]:
        assert abs(total(row) - report["duration_ns"]) <= 0.01 * report["duration_ns"], row
        for state, parts in PARTS.items():
            assert row[state] == sum(row[part] for part in parts), row
