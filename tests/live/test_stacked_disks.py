# SPDX-License-Identifier: MIT
"""asp-biolat and asp-use on device-mapper, md, zram, NVMe multipath and SCSI, against diskstats."""
import ctypes
import fcntl
import struct

import pytest
from disks import (Submitter, load_module, loop_disk, mapped_disk, md_disk, nvme_namespace,
                   scsi_disk, zram_disk)
from harness import PLACE, defer, run, start_asp, state_of, stopped, wait_until
from pytest import approx
from use_support import finish, start_use

MS = 10**6
SG_IO = 0x2285


def trace(*args):
    return start_asp("biolat", "-j", "-F", *args)


def timed(result, disk):
    """{op: (requests, bytes)}, having checked that each request has a latency."""
    rows = [row for row in result.rows("latency") if row["disk"] == disk.name]
    assert all(row["latency_ns"]["count"] == row["requests"] for row in rows)
    return {row["op"]: (row["requests"], row["bytes"]) for row in rows}


def assert_use_matches(tables, disk, stat):
    """asp-use must be stopped during the I/O: 6.1 books a bio at its start, its time at its end."""
    row = tables.one("disks", disk=disk.name)
    seconds = stat["reads"] / row["reads_per_second"]
    assert row["writes_per_second"] * seconds == approx(stat["writes"], rel=0.02)
    assert row["read_bytes_per_second"] * seconds == approx(stat["read_sectors"] * 512, rel=0.02)
    assert row["read_wait_ns"] == approx(stat["read_ms"] * MS / stat["reads"])


def multipath_disk(path, features="0"):
    run("modprobe", "-a", "dm_multipath", "dm_round_robin")
    return mapped_disk("paths",
                       f"0 65536 multipath {features} 0 1 1 round-robin 0 1 1 {path.path} 1")


@pytest.mark.guest("6.1-arm64", "6.12-amd64")
def test_device_mapper_has_its_own_latency():
    below = loop_disk()
    load_module("dm_delay")
    disk = mapped_disk("slow", f"0 65536 delay {below.path} 0 40 {below.path} 0 0")
    io, other = Submitter(disk), Submitter(disk)
    every, use, before = trace(), start_use(), disk.stat()
    targeted = trace("-d", disk.path, "-p", io.pid, "-Q", "--slower", "0", "--stacks", "--exact")
    with stopped(use):
        elapsed = io.do("read 10")
        other.do("write 20 8192")
    result, stat = every.stop(), disk.stat() - before
    assert timed(result, disk) == timed(result, below) == {
        "read": (stat["reads"], 10 * 4096), "write": (stat["writes"], 20 * 8192)}
    assert not result.lost() and not result.rows("unmeasured")
    (reads,) = (row["latency_ns"] for row in result.rows("latency")
                if (row["disk"], row["op"]) == (disk.name, "read"))
    # dm-delay and diskstats count in ticks of 4 ms.
    assert 10 * 36 * MS <= reads["sum"] <= elapsed
    assert reads["sum"] >= (stat["read_ms"] - 10 * 4) * MS
    assert_use_matches(finish(use), disk, stat)

    result = targeted.stop()
    assert timed(result, disk) == {"read": (10, 10 * 4096)} and not result.lost()
    assert [event["pid"] for event in result.rows("events")] == [io.pid] * 10
    assert sum(row["samples"] for row in result.rows("stacks")) == 10


@pytest.mark.guest("amd64")
@pytest.mark.parametrize("kind", ["striped", "raid0", "raid1"])
def test_io_that_an_array_splits_counts_once(kind):
    members = loop_disk(), loop_disk()
    disk = (md_disk(kind, *members) if kind != "striped" else
            mapped_disk("wide", f"0 32768 striped 2 128 {members[0].path} 0 {members[1].path} 0"))
    io, tracer, use, before = Submitter(disk), trace(), start_use(), disk.stat()
    with stopped(use):
        for command in "read 30", "write 5 262144", "flush 4":
            io.do(command)
    result, stat = tracer.stop(), disk.stat() - before
    assert timed(result, disk) == {"read": (stat["reads"], stat["read_sectors"] * 512),
                                   "write": (5, stat["write_sectors"] * 512), "flush": (4, 0)}
    assert stat["reads"] == 30 and not result.lost() and not result.rows("unmeasured")
    assert_use_matches(finish(use), disk, stat)


@pytest.mark.guest("6.1-amd64")
def test_a_device_that_does_not_show_when_io_ends_is_named():
    """This md level hands the very same bio to the disk below."""
    disk = md_disk("linear", loop_disk(), loop_disk())
    io, tracer = Submitter(disk, cpus=[0]), trace("-d", disk.name)
    io.do("read 30")
    result = tracer.stop()
    assert not result.rows("latency") and 0 < result.lost()["unseen"] < 30
    assert f"did not show the end of some I/O on {disk.name}" in result.stderr


@pytest.mark.guest("amd64")
def test_zram_is_timed_or_listed():
    disk = zram_disk()
    io, tracer, use, before = Submitter(disk), trace("-d", disk.name), start_use(), disk.stat()
    with stopped(use):
        io.do("write 20")
        io.do("read 30")
    result, stat = tracer.stop(), disk.stat() - before
    assert (stat["reads"], stat["writes"]) == (30, 20)
    if PLACE == "6.1-amd64":
        # There, swapping goes around the tracepoints, so they would tell only part of the story.
        assert not result.rows("latency")
        assert [(row["disk"], row["ios"]) for row in result.rows("unmeasured")] == [(disk.name, 50)]
    else:
        assert timed(result, disk) == {"read": (30, 30 * 4096), "write": (20, 20 * 4096)}
        assert not result.rows("unmeasured")
    assert_use_matches(finish(use), disk, stat)


@pytest.mark.guest("6.12-amd64")
def test_the_first_such_device_is_listed_if_it_comes_after_the_start():
    below, tracer = loop_disk(), trace()
    disk = mapped_disk("vg-data", f"0 8192 linear {below.path} 0")
    Submitter(disk).do("read 25")
    result = tracer.stop()
    assert result.rows("unmeasured") == [
        {"disk": disk.name, "name": "vg-data", "ios": 25, "below": below.name}]
    assert timed(result, below) == {"read": (25, 25 * 4096)}


@pytest.mark.guest("6.12-amd64")
def test_failed_io_and_io_older_than_the_trace_are_counted():
    disk = mapped_disk("bad", "0 8192 error")
    io = Submitter(disk)
    run("dmsetup", "suspend", "--noudevsync", "bad")
    defer(run, "dmsetup", "resume", "--noudevsync", "bad")
    io.process.send("read 1")
    wait_until(lambda: state_of(io.pid) == "D")
    tracer = trace("-d", disk.name)
    run("dmsetup", "resume", "--noudevsync", "bad")
    io.process.expect("done")
    io.do("read 3", failures=3)
    result = tracer.stop()
    (row,) = result.rows("latency")
    assert (row["requests"], row["errors"], row["latency_ns"]["count"]) == (4, 4, 3)
    assert result.lost() == {"untimed": 1}


@pytest.mark.guest("amd64")
def test_an_nvme_namespace_is_measured_on_its_paths():
    disk, paths = nvme_namespace()
    io, every, use = Submitter(disk, cpus=[0]), trace(), start_use()
    chosen = trace("-d", disk.path, "-p", io.pid)
    with stopped(use):
        io.do("read 40")
    result = every.stop()
    assert result.rows("unmeasured") == [
        {"disk": disk.name, "name": None, "ios": 40, "below": " ".join(paths)}]
    for rows in result.rows("latency"), chosen.stop().rows("latency"):
        assert {row["disk"]: row["latency_ns"]["count"] for row in rows
                if row["disk"].startswith("nvme")} == dict.fromkeys(paths, 20)
    first, second = (row["reads_per_second"] for row in finish(use)["disks"]
                     if row["disk"] in paths)
    assert first == second > 0


@pytest.mark.guest("6.1-amd64")
def test_a_request_on_a_dm_multipath_path_belongs_to_its_submitter():
    path = loop_disk()
    disk = multipath_disk(path)
    busy, idle = Submitter(disk), Submitter(disk)
    tracers = [trace("-d", path.name, "-p", io.pid) for io in (busy, idle)]
    busy.do("read 25")
    results = [tracer.stop() for tracer in tracers]
    assert [timed(result, path) for result in results] == [{"read": (25, 25 * 4096)}, {}]
    assert not any(result.lost() for result in results)


@pytest.mark.guest("6.1-amd64")
def test_a_request_of_unknown_submitter_is_counted_as_lost():
    """The target submits it before the trace, but it goes down a path during the trace."""
    path = loop_disk()
    disk = multipath_disk(path, "1 queue_if_no_path")
    io = Submitter(disk)
    run("dmsetup", "message", "paths", 0, "fail_path", path.path)
    defer(run, "dmsetup", "message", "paths", 0, "reinstate_path", path.path)
    io.process.send("read 1")
    wait_until(lambda: state_of(io.pid) == "D")
    tracer = trace("-d", path.name, "-p", io.pid)
    run("dmsetup", "message", "paths", 0, "reinstate_path", path.path)
    io.process.expect("done")
    result = tracer.stop()
    assert not result.rows("latency") and result.lost() == {"unknown_submitter": 1}


def ask_for_smart_status(disk):
    """As smartd does, with ATA PASS-THROUGH. The answer is a CHECK CONDITION."""
    command = ctypes.create_string_buffer(bytes.fromhex("85062c00da00000000004f00c200b000"), 16)
    no_data = -1
    header = struct.pack("iiBBHIPPPI", ord("S"), no_data, 16, 0, 0, 0, 0,
                         ctypes.addressof(command), 0, 10_000).ljust(88, b"\0")
    with open(disk.path, "rb") as file:
        fcntl.ioctl(file, SG_IO, header)


@pytest.mark.guest("6.12-amd64")
def test_smart_queries_are_no_io_errors():
    def failed_commands():
        return int((disk.sysfs / "device/ioerr_cnt").read_text(), 16)

    disk, driver = scsi_disk()
    io, use, before = Submitter(disk), start_use(), failed_commands()
    io.do("read 10")
    for _ in range(3):
        ask_for_smart_status(disk)
    assert failed_commands() - before == 3
    assert finish(use).one("disks", disk=disk.name)["errors"] == 0

    use = start_use()
    (driver / "opts").write_text("2")
    io.do(f"read 2 4096 {0x1230 * 512}", failures=2)
    assert finish(use).one("errors", kind="io_errors")["errors"] == 2
