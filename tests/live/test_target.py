# SPDX-License-Identifier: MIT
"""Choosing and grouping tasks across PID namespaces and cgroups."""
import os
import time
from pathlib import Path

import pytest
from harness import WORKLOADS, Cgroup, Process, asp, defer, only_child, run, start_asp, wait_until
from waits import LAST_CPU, play, ready, threads_of, time_in, trace

UNSHARE = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]
CONTAINER = "0123456789abcdef" * 4


def contained(mode, *args, under=UNSHARE):
    """Starts the workload as process 1 of a new namespace, and returns its PID here."""
    process = Process(WORKLOADS / "waits", mode, *args, under=under)
    process.expect("ready")
    return only_child(process.pid)


@pytest.mark.matrix
def test_a_target_in_a_container_goes_by_its_outer_pid():
    pid = contained("deadlock", under=[*UNSHARE, "--net"])
    rows = asp("offcpu", "-p", pid, "--by", "tid,pidns", "--format", "json", 0.1).rows("stacks")
    assert {row["tid"] for row in rows} == set(threads_of(pid))
    assert {(row["pid"], row["pidns"]) for row in rows} \
        == {(pid, os.stat(f"/proc/{pid}/ns/pid").st_ino)}
    assert time_in(rows, "take_both") > time_in(rows, "main") > 0


@pytest.mark.matrix
def test_inside_a_container_outsiders_are_unseen():
    # The sibling namespace has a process 1 too, and at the same depth.
    contained("dozers", 1, "sibling")
    ready("dozers", 1, "outsider")
    inside = contained("deadlock", 0, "insider")
    enter = ["nsenter", "--target", inside, "--pid", "--mount"]
    rows = asp("offcpu", "--by", "pid", "--format", "json", 0.3, under=enter).rows("stacks")
    assert {row["comm"] for row in rows if not row["comm"].startswith("asp")} == {"insider"}
    assert not [row for row in rows if "[truncated]" in row["frames"]]
    assert {row["pid"] for row in rows if row["comm"] == "insider"} == {1}
    assert time_in(rows, "take_both") > 0


def test_inside_a_container_an_outside_neighbour_is_blamed_without_a_name():
    ready("spin", 0, "outsider", cpus=LAST_CPU)
    inside = contained("spin", 0, "insider")
    os.sched_setaffinity(inside, LAST_CPU)
    result = asp("runqlat", "-p", 1, "--blame", "--format", "json", 0.3, 1,
                 under=["nsenter", "--target", inside, "--pid", "--mount"])
    top = result.rows("blame")[0]
    assert (top["cause"], top["holder_pid"], top["holder_comm"]) == ("outside", None, None)


def test_a_reused_pid_is_not_the_target():
    first, keeper = ready("deadlock", 0, "first"), ready("deadlock", 0, "keeper")
    tracer = start_asp("offcpu", "-p", f"{first.pid},{keeper.pid}", "--format", "json")
    first.wait()
    # This counter belongs to the tests' own PID namespace.
    Path("/proc/sys/kernel/ns_last_pid").write_text(str(first.pid - 1))
    assert ready("deadlock", 0, "impostor").pid == first.pid
    assert {row["comm"] for row in tracer.stop().rows("stacks")} == {"first", "keeper"}


def test_new_threads_are_the_target_and_new_processes_are_not():
    target = ready("states")
    threads = ready("paths")
    tracer = start_asp("offcpu", "-p", f"{target.pid},{threads.pid}", "--by", "tid",
                       "--format", "json")
    play(target)
    threads.send()
    wait_until(lambda: len(threads_of(threads.pid)) == 9)
    time.sleep(0.1)
    rows = tracer.stop().rows("stacks")
    assert {row["pid"] for row in rows} == {target.pid, threads.pid}
    assert len({row["tid"] for row in rows}) == 10


def test_comm_takes_a_process_or_a_thread_by_its_whole_name():
    long_name = "a-name-longer-than-the-kernel-keeps"
    target = ready("slow-rally", 0, long_name)
    ready("deadlock", 0, long_name[:14])
    for name, tids in (long_name, threads_of(target.pid)), ("returner", threads_of(target.pid)[1:]):
        rows = asp("offcpu", "--comm", name, "--by", "tid", "--format", "json", 0.05).rows("stacks")
        assert sorted({row["tid"] for row in rows}) == tids


def test_by_uid():
    target = ready("deadlock", caps=[])
    rows = trace("offcpu", target, "--by", "uid", 0.05).wait().rows("stacks")
    assert {row["uid"] for row in rows} == {65534}


def check_cgroup(top, name):
    outsider = ready("bursts", 5, "outsider")
    tracer = start_asp("runqlat", "--cgroup", name, "--by", "cgroup,comm", "--format", "json")
    play(outsider)
    late = top.child("web.service").child(f"docker-{CONTAINER}.scope")
    gone = top.child("gone")
    play(ready("bursts", 5, "late", cgroup=late))
    brief = ready("bursts", 5, "brief", cgroup=gone)
    play(brief)
    brief.wait()
    gone.path.rmdir()
    rows = {row["comm"]: row for row in tracer.stop().rows("latency")}
    assert "outsider" not in rows
    assert rows["brief"]["cgroup"] == gone.name
    assert (rows["late"]["cgroup"], rows["late"]["container"], rows["late"]["unit"]) \
        == (late.name, CONTAINER, late.path.name)


@pytest.mark.matrix
def test_cgroup_takes_descendants_made_after_the_start():
    top = Cgroup("cpu")
    check_cgroup(top, top.path)


@pytest.mark.guest("hybrid", "host")
def test_the_unified_side_of_a_hybrid_host():
    top = Cgroup(None)
    check_cgroup(top, top.name)


@pytest.mark.guest("v1")
def test_a_hierarchy_with_no_controller(tmp_path):
    run("mount", "-t", "cgroup", "-o", "none,name=asp", "none", tmp_path)
    defer(run, "umount", tmp_path)
    top = Cgroup("name=asp")
    check_cgroup(top, top.path)


def test_by_cgroup_alone_picks_the_more_specific_hierarchy():
    groups = [Cgroup("cpu").child().child().child(), Cgroup(None).child().child().child().child()]
    targets = [ready("deadlock", cgroup=group) for group in groups]
    rows = asp("offcpu", "-p", ",".join(str(target.pid) for target in targets),
               "--by", "pid,cgroup", "--format", "json", 0.05).rows("stacks")
    assert {row["pid"]: row["cgroup"] for row in rows} \
        == {target.pid: group.name for target, group in zip(targets, groups)}


def test_a_time_namespace_does_not_shift_the_window():
    target = ready("deadlock")
    result = asp("offcpu", "--tid", target.pid, "--format", "json", 0.1,
                 under=["unshare", "--time", "--fork", "--monotonic", "1000000"])
    assert time_in(result.rows("stacks"), "main") == result.report()["duration_ns"]
