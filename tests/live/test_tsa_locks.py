# SPDX-License-Identifier: MIT
"""asp-tsa --locks."""
import base64
import gzip
import re
import signal
from pathlib import Path

import pytest
from harness import WORKLOADS, asp, only_child, run, start_asp, wait_until, workload
from tsa_support import by_name, plant, tsa, wait_until_asleep
from withheld import assert_nothing_else_lost, assert_unless_withheld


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
        assert_unless_withheld(measured - awake <= blocked <= measured, result,
                               (measured, awake, blocked))
        # It may also wait for the lock of its output, or for one in the kernel.
        assert sum(row["wait_ns"] for row in waits) == pytest.approx(
            sum(row["lock_ns"] for row in times), rel=0.05)
    locks = [row for row in result.rows("locks") if row["address"] == address]
    by_hog = [row for row in locks if row["holder_tid"] == process.pid]
    assert sum(row["wait_ns"] for row in by_hog) > 0.7 * sum(row["wait_ns"] for row in locks)
    assert {row["holder_comm"] for row in by_hog} == {"hog"}
    assert not result.rows("deadlocks")
    assert_nothing_else_lost(result, events=100)


def test_tsa_names_holders_only_where_the_lock_records_one():
    mutexes = ["mutex", "timed_mutex", "pi_mutex", "robust_mutex"]
    planted = plant(*mutexes, "rwlock_read", "rwlock_write", "file_lock", "condition")
    wait_until_asleep(planted.pid)
    result = tsa("--locks", "-p", planted.pid)

    holders = {name: row["holder_tid"] for name, row in by_name(result.rows("lock_waits")).items()}
    assert holders == {**dict.fromkeys(mutexes, planted.pid),
                       "rwlock_read": None, "rwlock_write": None, "file_lock": planted.pid}
    assert result.rows("next")[0]["command"].startswith("asp-offcpu")


def start_false_mutexes():
    process = workload("false_mutexes")
    process.expect("ready")
    return process


def wait_on_false_mutexes(process):
    """Returns the address that each thread waits on."""
    process.send()
    addresses = dict(process.expect("waits").split()[1:] for _ in range(5))
    wait_until_asleep(process.pid)
    return addresses


@pytest.mark.matrix
@pytest.mark.parametrize("ended", [False, True], ids=["waiting", "ended"])
def test_tsa_names_only_a_holder_that_can_hold_the_lock(ended):
    process = start_false_mutexes()
    tracer = start_asp("tsa", "--locks", "--comm", "false_mutexes", "--format", "json")
    addresses = wait_on_false_mutexes(process)
    if ended:
        process.send()
        process.wait()
    result = tracer.stop()
    holders = {row["comm"]: (row["holder_tid"], row["holder_comm"])
               for row in result.rows("lock_waits") if row["address"] in addresses.values()}
    expected = {**dict.fromkeys(addresses, (None, None)), "genuine": (process.pid, "false_mutexes")}
    assert_unless_withheld(holders == expected, result, holders)


def test_tsa_names_a_holder_that_is_not_traced():
    process = start_false_mutexes()
    addresses = wait_on_false_mutexes(process)
    tids = [task.name for task in Path(f"/proc/{process.pid}/task").iterdir()
            if task.name != str(process.pid)]
    rows = tsa("--locks", "--tid", ",".join(tids)).rows("lock_waits")
    assert {row["comm"]: row["holder_comm"] for row in rows} == {
        **dict.fromkeys(addresses), "genuine": "false_mutexes"}


def file_locker(name, kind, path, byte=0):
    process = workload("file_lock", name, kind, path, byte)
    process.expect("ready")
    return process


def hold(*args):
    process = file_locker(*args)
    process.send()
    process.expect("locked")
    return process


def queue(process):
    def waiting():
        return Path("/proc/locks").read_text().count("->")

    before = waiting()
    process.send()
    wait_until(lambda: waiting() > before, "the request to block")
    wait_until_asleep(process.pid)


@pytest.mark.matrix
def test_tsa_names_the_file_and_holder_of_each_file_lock(tmp_path):
    """Each lock has a wait older than the trace, and a newer one that queues behind that."""
    locks = [(kind, tmp_path / name, byte) for kind, name, byte in [
        ("flock", "whole", 0), ("posix", "bytes", 0), ("posix", "bytes", 5), ("ofd", "bytes", 9)]]
    holders = [hold(f"holder{i}", *lock) for i, lock in enumerate(locks)]
    old, new = ([file_locker("waiter", *lock) for lock in locks] for _ in range(2))
    for waiter in old:
        queue(waiter)
    tracer = start_asp("tsa", "--locks", "--comm", "waiter", "--format", "json")
    for waiter in new:
        queue(waiter)
    for waiter in old[:2] + new[:2]:
        waiter.stop(signal.SIGKILL, status=None)
    (tmp_path / "whole").unlink()
    result = tracer.stop()

    rows = result.rows("locks")
    assert {(row["pid"], row["type"], row["lock"], row["holder_tid"], row["holder_comm"])
            for row in rows if row["type"] != "kernel"} == {
        (waiters[i].pid, kind, str(path), holders[i].pid, f"holder{i}")
        for i, (kind, path, _) in enumerate(locks) for waiters in (old, new)}
    assert sum(row["wait_ns"] for row in rows) == sum(
        row["lock_ns"] for row in result.rows("threads"))


def test_triage_names_a_file_lock_that_holds_a_process_up(tmp_path):
    holder = hold("hoarder", "flock", tmp_path / "f")
    waiter = file_locker("waiter", "flock", tmp_path / "f")
    queue(waiter)
    text = " ".join(asp("triage", "-p", waiter.pid, 1).stdout.split())
    assert text.startswith("lock-contention")
    assert str(tmp_path / "f") in text and f"hoarder ({holder.pid})" in text


def page_text(path):
    page = path.read_text()
    (packed,) = re.findall(r'type="application/gzip">(.*?)</script>', page, re.S)
    return page + gzip.decompress(base64.b64decode(packed)).decode()


def test_recordings_and_pages_name_locks_without_their_addresses(tmp_path):
    deadlocked, wanted = ring("ring", 2)
    on_heap = start_false_mutexes()
    addresses = [*wanted.values(), *wait_on_false_mutexes(on_heap).values()]
    wait_until_asleep(deadlocked.pid)
    target = ["-p", f"{deadlocked.pid},{on_heap.pid}", "--duration", "300ms"]
    asp("record", "--only", "tsa", "--interval", "100ms", *target, "-o", tmp_path / "record.asp")
    asp("tsa", "--locks", *target, "-o", tmp_path / "tsa.asp")
    asp("tsa", "--locks", *target, "-o", tmp_path / "tsa.html")
    asp("triage", "--only", "tsa", *target, "-o", tmp_path / "triage.html")

    for path in tmp_path.iterdir():
        text = gzip.open(path, "rt").read() if path.suffix == ".asp" else page_text(path)
        assert not [address for address in addresses if address[2:] in text], path
        assert "lock_users+0x" in text

    (offset,) = re.findall(r"(\w+) b mutexes", run("nm", WORKLOADS / "lock_users").stdout)
    report = asp("report", tmp_path / "record.asp", "--only", "tsa", "--format", "json")
    assert f"lock_users+{int(offset, 16):#x}" in {row["lock"] for row in report.rows("deadlocks")}
    # Each keeps one name through the intervals.
    names = [row["address"] for row in report.rows("locks") if row["pid"] == on_heap.pid]
    assert len(names) == len(set(names)) == 5
