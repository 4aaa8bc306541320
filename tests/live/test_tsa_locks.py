# SPDX-License-Identifier: MIT
"""asp-tsa --locks."""
from pathlib import Path

import pytest
from harness import only_child, start_asp, workload
from tsa_support import by_name, plant, tsa, wait_until_asleep


def ring(mode, size, **options):
    """Returns the process, and the address of the mutex that each member wants."""
    process = workload("lock_users", mode, size, **options)
    wanted = dict(process.expect("wants").split()[1:] for _ in range(size + 1))
    process.expect("ready")
    return process, wanted


def assert_is_ring(rows, wanted):
    size = len(wanted) - 1
    assert {(row["comm"], row["address"], row["holder_comm"]) for row in rows} == {
        (f"member{i}", wanted[f"member{i}"], f"member{(i + 1) % size}") for i in range(size)}
    assert [row["holder_tid"] for row in rows] == [row["tid"] for row in rows[1:] + rows[:1]]


@pytest.mark.matrix
def test_tsa_names_deadlocks_older_than_the_trace_and_nothing_else():
    rings = [ring("ring", 3), ring("ring", 1), ring("chain", 3), ring("timed_ring", 2)]
    for process, _ in rings:
        wait_until_asleep(process.pid)
    result = tsa("--locks", "-p", ",".join(str(process.pid) for process, _ in rings))

    rows = result.rows("deadlocks")
    assert len(rows) == 4 and len({row["cycle"] for row in rows}) == 2
    for process, wanted in rings[:2]:
        assert_is_ring([row for row in rows if row["pid"] == process.pid], wanted)

    # The thread that waits behind the ring is no part of it, but is among the waiters.
    process, wanted = rings[0]
    top = next(row for row in result.rows("locks") if row["pid"] == process.pid)
    assert (top["address"], top["waiters"], top["holder_comm"]) == (wanted["member3"], 2, "member1")
    assert top["wait_ns"] == 2 * result.report()["duration_ns"]


def test_tsa_names_a_deadlock_that_forms_in_a_deeper_pid_namespace():
    tracer = start_asp("tsa", "--locks", "--comm", "lock_users", "--format", "json")
    process, wanted = ring("ring", 2, under=["unshare", "--pid", "--fork"])
    pid = only_child(process.pid)
    wait_until_asleep(pid)
    rows = tracer.stop().rows("deadlocks")

    assert_is_ring(rows, wanted)
    for row in rows:
        assert Path(f"/proc/{pid}/task/{row['tid']}/comm").read_text().strip() == row["comm"]


@pytest.mark.matrix
def test_tsa_times_a_contended_mutex_across_intervals():
    process = workload("lock_users", "contend", 8)
    address = process.expect("ready").split()[1]
    tracer = start_asp("tsa", "--locks", "-p", process.pid, "--format", "json",
                       "--interval", "100ms")
    process.send()
    waited = dict(map(int, process.expect("waited").split()[1:]) for _ in range(2))
    result = tracer.wait()

    for tid, measured in waited.items():
        times = [row for row in result.rows("threads") if row["tid"] == tid]
        waits = [row for row in result.rows("lock_waits") if row["tid"] == tid]
        blocked = sum(row["wait_ns"] for row in waits if row["address"] == address)
        awake = sum(row["executing_ns"] + row["runnable_ns"] for row in times)
        assert measured - awake <= blocked <= measured
        assert blocked == pytest.approx(sum(row["lock_ns"] for row in times), rel=0.05)
    locks = [row for row in result.rows("locks") if row["address"] == address]
    by_hog = [row for row in locks if row["holder_tid"] == process.pid]
    assert sum(row["wait_ns"] for row in by_hog) > 0.7 * sum(row["wait_ns"] for row in locks)
    assert {row["holder_comm"] for row in by_hog} == {"hog"}
    assert not result.rows("deadlocks") and not result.lost()


def test_tsa_names_holders_only_where_the_lock_records_one():
    mutexes = ["mutex", "timed_mutex", "pi_mutex", "robust_mutex"]
    planted = plant(*mutexes, "rwlock_read", "rwlock_write", "file_lock", "condition")
    wait_until_asleep(planted.pid)
    result = tsa("--locks", "-p", planted.pid)

    holders = {name: row["holder_tid"] for name, row in by_name(result.rows("lock_waits")).items()}
    assert holders == {**dict.fromkeys(mutexes, planted.pid),
                       "rwlock_read": None, "rwlock_write": None}
    assert result.rows("next")[0]["command"].startswith("asp-offcpu")
