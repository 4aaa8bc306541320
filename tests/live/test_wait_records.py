# SPDX-License-Identifier: MIT
"""The scheduler probe's record of a wait, as its subscribers get it and as asp-offcpu shows it."""
import re
import signal
import time
from pathlib import Path

import pytest
from harness import BUILD, Process, asp, state_of, stopped, wait_until
from waits import LAST_CPU, MS, play, ready, spinning, threads_of

OBJECT_NONE, OBJECT_FD = 0, 1
WAKER_THREAD, WAKER_TIMER = 1, 2
STDIN, THERE, BACK = 0, 3, 5  # the workload's descriptors
ROUNDS, NAP_NS = 40, 5 * MS


def sleeps_of(pid, tid):
    status = Path(f"/proc/{pid}/task/{tid}/status").read_text()
    return int(re.search(r"^voluntary_ctxt_switches:\s*(\d+)", status, re.M)[1])


def all_asleep(pid):
    return all("pipe_read" in Path(f"/proc/{pid}/task/{tid}/wchan").read_text()
               for tid in threads_of(pid))


def record(*args):
    """Two threads take turns over two pipes, and the second sleeps before each of its turns.

    Returns the waits by their reader, the threads, how often each slept, and the time it took.
    """
    target = ready("slow-rally", ROUNDS, cpus=LAST_CPU)
    wait_until(lambda: all_asleep(target.pid), "both threads to block")
    tids = threads_of(target.pid)
    tracer = Process(BUILD / "tests/live/wait_records", "-p", target.pid, "--exact",
                     "--format", "json", *args)
    tracer.expect("Tracing", stderr=True)
    before, began = [sleeps_of(target.pid, tid) for tid in tids], time.monotonic_ns()
    with spinning(1, cpus=LAST_CPU):
        play(target)
        wait_until(lambda: all_asleep(target.pid), "both threads to block")
    ended = time.monotonic_ns()
    sleeps = {tid: sleeps_of(target.pid, tid) - count for tid, count in zip(tids, before)}
    result = tracer.stop()
    assert not result.lost()
    waits = {"first": [], "second": [], "slow": []}
    for row in result.rows("waits"):
        waits[row.pop("reader")].append(row)
    return waits, tids, sleeps, range(began, ended)


@pytest.mark.undisturbed
@pytest.mark.parametrize("args", [[], ["--all-views"]], ids=" ".join)
def test_every_subscriber_gets_every_wait_with_its_fields(args):
    readers, (server, returner), sleeps, span = record(*args)
    waits = readers["first"]
    assert waits == readers["second"]

    for tid in server, returner:
        own = [wait for wait in waits if wait["tid"] == tid]
        assert sum(wait["reason"] != "preempted" for wait in own) == sleeps[tid]
        times = [wait[field] for wait in own for field in ("start", "woken", "running")]
        assert times == sorted(times) and times[2] in span and times[-1] in span

    def facts(reason):
        return {(wait["tid"], wait["object_type"], wait["object"], wait["waker_kind"],
                 wait["waker"]) for wait in waits
                if wait["reason"] == reason and wait["start"] in span}

    assert facts("timer") == {(returner, OBJECT_NONE, 0, WAKER_TIMER, 0)}
    assert facts("pipe") - {(returner, OBJECT_FD, THERE, WAKER_THREAD, server)} \
        == {(server, OBJECT_FD, BACK, WAKER_THREAD, returner)}
    assert {wait["reason"] for wait in waits} <= {"timer", "pipe", "preempted"}
    # The wait that was older than the tracer.
    oldest = next(wait for wait in waits if wait["tid"] == server)
    assert (oldest["reason"], oldest["object_type"], oldest["object"]) == ("pipe", OBJECT_FD, STDIN)

    naps = [wait for wait in waits if wait["reason"] == "timer"]
    blocked = sorted(wait["woken"] - wait["start"] for wait in naps)
    assert len(naps) > ROUNDS / 2 and 0.9 * NAP_NS < blocked[len(naps) // 2] < 1.2 * NAP_NS
    assert any(wait["running"] > wait["woken"] for wait in naps)

    # The run-queue view sends the same waits.
    by_start = {(wait["tid"], wait["start"]): wait for wait in waits}
    pairs = [(wait, by_start[wait["tid"], wait["start"]]) for wait in readers["slow"]]
    assert len(pairs) > ROUNDS if args else not pairs
    for slow, sampled in pairs:
        assert slow == sampled


def test_the_records_of_every_cpu_come_in_order():
    """They pile up unread: in the buffer of each CPU, and past that in the one that all share."""
    target = ready("hops", 800)
    tracer = Process(BUILD / "tests/live/wait_records", "-p", target.pid, "--exact",
                     "--format", "json")
    tracer.expect("Tracing", stderr=True)
    with stopped(tracer):
        play(target)
    result = tracer.stop()
    waits = [row for row in result.rows("waits") if row["reader"] == "first"]
    assert sum(wait["reason"] == "timer" for wait in waits) + result.lost()["unseen"] >= 800
    starts = [wait["start"] for wait in waits]
    assert starts == sorted(starts)


@pytest.mark.guest("host", "6.1-amd64", "6.12-arm64")
def test_rows_of_waits_in_progress_have_their_reason():
    deadlock, halted = ready("deadlock"), ready("spin")
    halted.send_signal(signal.SIGSTOP)
    wait_until(lambda: state_of(halted.pid) == "T", "it to stop")
    rows = asp("offcpu", "-p", f"{deadlock.pid},{halted.pid}", "--by", "pid", "--format", "json",
               0.1).rows("stacks")
    assert {(row["pid"], "take_both" in row["frames"], row["reason"]) for row in rows} == {
        (deadlock.pid, True, "lock"), (deadlock.pid, False, "pipe"),
        (halted.pid, False, "stopped")}
