# SPDX-License-Identifier: MIT
"""Inside a PID namespace, no command tells who the tasks outside it are."""
import os
import signal
import time
from pathlib import Path

import pytest
from disks import loop_disk
from harness import Cgroup, Process, asp, defer, only_child, run, start_asp, wait_until
from network import Peer, accept, connect, listen, receive, send

NAME = "unlisted"
UNSHARE = ["unshare", "--pid", "--fork", "--kill-child"]
JSON = ("--format", "json")
IDENTITY = {"pid", "tid", "comm", "uid", "cgroup", "container", "unit", "pidns"}
PORT = 4000


def write_through(path):
    with open(path, "wb", buffering=0) as disk:
        disk.write(bytes(4096))
        os.fsync(disk.fileno())


def start_inside(*args):
    return start_asp(*args, *JSON, under=[*UNSHARE, "--mount-proc"])


def stop(tracer):
    os.kill(only_child(tracer.pid), signal.SIGINT)
    return tracer.wait()


def serve_with_loss(peer):
    listener = peer(listen, PORT)
    client = peer(connect, PORT)
    connection = peer(accept, listener)
    peer.drop(f"tcp dport {PORT}")
    peer(send, client)
    # The kernel may withhold any one of them.
    wait_until(lambda: peer.counter("TcpRetransSegs") >= 3, "retransmits")
    peer.run("nft", "flush ruleset")
    peer(receive, connection)
    peer(send, connection)
    peer(receive, client)


def test_what_outsiders_do_is_counted_under_no_name():
    """These commands measure something shared, so they cannot leave outsiders out."""
    parent, disk = Cgroup(), loop_disk()
    outsider = Peer(NAME, cgroup=parent.child(f"{NAME}.service"))
    options = ("--cgroup", parent.path, "--by", "comm,uid,cgroup,pidns")
    tracers = [
        (start_inside("syscalls", *options), ["syscalls"]),
        (start_inside("biolat", "-d", disk.name, "--stacks", "--slower", 0, *options),
         ["latency", "stacks", "events"]),
        (start_inside("accept", *options), ["listeners"]),
        (start_inside("red", *options), ["services"]),
        (start_inside("tcpretrans", *options), ["flows"]),
    ]
    outsider(write_through, disk.path)
    serve_with_loss(outsider)

    named = set()
    for tracer, tables in tracers:
        result = stop(tracer)
        for table in tables:
            assert result.rows(table), table
            if any(row.get(field) is not None for row in result.rows(table) for field in IDENTITY):
                named.add(table)
        assert named or NAME not in result.stdout + result.stderr
    assert not named


def test_the_files_of_an_outsider_are_not_listed(tmp_path):
    outsider = Peer(NAME)
    tracer = start_inside("files")
    outsider(write_through, tmp_path / NAME)
    result = stop(tracer)
    assert result.reports() and NAME not in result.stdout


def test_an_outsider_that_renames_itself_gives_its_listener_no_name():
    outsider = Peer("before")
    tracer = start_inside("accept", "--comm", NAME, "--by", "comm")
    outsider(listen, PORT)
    outsider(Path.write_text, Path("/proc/self/comm"), NAME)
    outsider(connect, PORT)
    (row,) = outsider.rows(stop(tracer), "listeners")
    assert row["comm"] is None


@pytest.mark.guest("6.1-amd64")
def test_writeback_does_not_name_the_cgroup_of_an_outsider(tmp_path):
    disk, cgroup = loop_disk(), Cgroup("io", name=NAME)
    cgroup.write("memory.max", "max")
    run("mkfs.ext4", "-q", "-E", "lazy_itable_init=0", "-O", "^has_journal", disk.path)
    run("mount", disk.path, tmp_path)
    defer(run, "umount", tmp_path)
    tracer = start_inside("biolat", "-d", disk.name, "--by", "cgroup")
    run("dd", "if=/dev/zero", f"of={tmp_path}/file", "bs=1M", "count=1", cgroup=cgroup)
    os.sync()
    (row,) = stop(tracer).rows("latency")
    assert row["cgroup"] is None and row["bytes"] >= 1 << 20


def test_an_outsider_that_wakes_and_preempts_an_insider_is_in_no_table():
    cpu = [max(os.sched_getaffinity(0))]
    insider = Process("cat", under=[*UNSHARE, "--mount-proc"], cpus=cpu)
    insider.send("ready")
    insider.expect("ready")
    inside = only_child(insider.pid)
    outsider = Peer(NAME, cgroup=Cgroup(name=f"asp-test-{NAME}-{os.urandom(4).hex()}"))
    outsider(os.sched_setaffinity, 0, cpu)
    keys = ("--by", "comm,cgroup")
    tracers = {args[0]: start_asp(*args, *JSON, under=["nsenter", "-t", inside, "--pid", "--mount"])
               for args in [("offcpu", "--wakers", "--exact", *keys),
                            ("runqlat", "--blame", "--slower", "1us", *keys),
                            ("tsa", "--locks", *keys), ("profile", "-F", 999, *keys),
                            ("use",), ("pmu", "--by", "pid")]}
    outsider(write_and_spin, f"/proc/{inside}/fd/0")
    insider.expect("woken")

    results = {command: stop(tracer) for command, tracer in tracers.items()}
    assert "[outside]" in {row["waker_comm"] for row in results["offcpu"].rows("stacks")}
    for command, result in results.items():
        assert result.reports() and NAME not in result.stdout + result.stderr, command


def write_and_spin(path):
    for _ in range(10):
        time.sleep(0.005)
        with open(path, "w") as pipe:
            pipe.write("woken\n")
        until = time.thread_time() + 0.005
        while time.thread_time() < until:
            pass


def test_the_outer_proc_is_not_searched_for_threads():
    Peer(NAME)
    result = asp("pmu", "--by", "pid", "--duration", "10ms", under=UNSHARE, status=1)
    assert "--mount-proc" in result.stderr and not result.stdout
