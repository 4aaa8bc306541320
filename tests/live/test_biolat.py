# SPDX-License-Identifier: MIT
"""asp-biolat against diskstats, and against disks whose latency is known."""
import collections
import itertools
import json
import os
import re
import shutil
import signal
import struct
import time

import pytest
from disks import Disk, Submitter, load_module, loop_disk, mapped_disk, scsi_disk, slow_disk
from footprint import BPFTOOL, bpf_objects, cpu_seconds
from harness import WORKLOADS, Cgroup, Process, asp, defer, run, start_asp, wait_until
from withheld import with_none_withheld

MS = 10**6


def trace(disk, *args, **options):
    return start_asp("biolat", "-d", disk.name, "--format", "json", *args, **options)


def totals(result, key, field="requests"):
    found = collections.Counter()
    for row in result.rows("latency"):
        found[row[key]] += row[field]
    return found


def withheld_share(result):
    """Some kernels withhold a burst of events. asp notices that, but not each one of them."""
    return 0.002 if result.lost()["unseen"] else 0


def mean(hist):
    return hist["sum"] / hist["count"]


def assert_matches_diskstats(result, stat):
    requests, size = totals(result, "op"), totals(result, "op", "bytes")
    assert requests["read"] == stat["reads"]
    assert requests["write"] + requests["flush"] == stat["writes"]
    assert requests["discard"] == stat["discards"]
    assert size["read"] == stat["read_sectors"] * 512
    assert size["write"] == stat["write_sectors"] * 512
    for row in result.rows("latency"):
        assert row["latency_ns"]["count"] == row["requests"]
    assert not result.lost()


@pytest.mark.matrix
def test_writes_and_flushes_count_once():
    disk = loop_disk()
    io, tracer, before = Submitter(disk), trace(disk, caps=["bpf", "perfmon"]), disk.stat()
    io.do("write 2000")
    io.do("flush 99")
    result = with_none_withheld(tracer.stop())
    (row,) = result.rows("latency")
    assert row["disk"] == disk.name
    assert row["latency_ns"]["count"] == 2099 == (disk.stat() - before)["writes"]
    summary = {row["op"]: row for row in result.rows("disks")}
    seconds = result.report()["duration_ns"] / 1e9
    assert summary["flush"]["requests"] == 99
    assert summary["write"]["requests_per_second"] == pytest.approx(2000 / seconds, rel=1e-3)
    assert summary["write"]["bytes_per_second"] == pytest.approx(2000 * 4096 / seconds, rel=1e-3)


@pytest.mark.matrix
@pytest.mark.parametrize("scheduler, disable", [("none", None), ("mq-deadline", "request_slots")])
def test_every_kind_of_request_matches_diskstats_and_its_submitter(scheduler, disable):
    disk = loop_disk()
    disk.tune("scheduler", scheduler)
    disk.tune("nomerges", 0)
    disk.tune("max_sectors_kb", 256)
    io, tracer = Submitter(disk), trace(disk, "--by", "pid,op", disable=disable)
    before = disk.stat()
    for command in ("read 50", "fua 20", "flush 5", "discard 3 65536", "write 4 1048576",
                    "overlap 5", "forwards 5", "backwards 5"):
        io.do(command)
    result, stat = with_none_withheld(tracer.stop()), disk.stat() - before
    assert stat["read_merges"] and stat["flushes"] >= 25
    assert_matches_diskstats(result, stat)
    assert {(row["pid"], row["comm"]) for row in result.rows("latency")} == {(io.pid, "block_io")}


def test_fio_matches_diskstats_over_the_shortest_intervals():
    disk = loop_disk()
    tracer, before = trace(disk, "-F", "--interval", "10ms"), disk.stat()
    run("fio", "--name=mix", f"--filename={disk.path}", "--direct=1", "--ioengine=libaio",
        "--iodepth=32", "--numjobs=2", "--rw=randrw", "--fsync=64", "--io_size=200m",
        "--norandommap")
    result, stat = tracer.stop(), disk.stat() - before
    requests = stat["reads"] + stat["writes"]
    assert requests > 90_000 and len(result.reports()) > 5
    if share := withheld_share(result):
        assert (1 - share) * requests < sum(totals(result, "op").values()) < requests
    else:
        assert_matches_diskstats(result, stat)


def test_a_request_whose_end_was_withheld_counts_as_lost():
    """Such a request leaves its time of issue behind, which is planted here in the only slot."""
    disk = loop_disk()
    disk.tune("scheduler", "none")
    io, tracer = Submitter(disk, cpus=[0]), trace(disk, disable="request_slots")
    io.do("read 1")
    maps = json.loads(run(BPFTOOL, "--json", "map", "show").stdout)
    (slots,) = [each["id"] for each in maps
                if each.get("name") == "slots" and ("map", each["id"]) in bpf_objects(tracer.pid)]
    entry = "id", slots, "key", 0, 0, 0, 0
    slot = json.loads(run(BPFTOOL, "--json", "map", "lookup", *entry).stdout)["value"]
    slot[8:16] = struct.pack("Q", time.monotonic_ns())
    run(BPFTOOL, "map", "update", *entry, "value", *slot)
    io.do("read 300")
    result = tracer.stop()
    really_withheld = 301 - totals(result, "disk")[disk.name]
    assert set(result.lost()) == {"unseen"} and result.lost()["unseen"] <= 1 + really_withheld


def test_more_disks_than_a_cpu_has_rows_for():
    tracer = start_asp("biolat", "-j", "-F")
    disks = [loop_disk() for _ in range(3)]
    for disk in disks:
        io = Submitter(disk, cpus=[0])
        for command in "read 10", "write 20", "flush 30", "discard 40":
            io.do(command)
    rows = with_none_withheld(tracer.stop()).rows("latency")
    for disk in disks:
        assert {row["op"]: row["requests"] for row in rows if row["disk"] == disk.name} == {
            "read": 10, "write": 20, "flush": 30, "discard": 40}


@pytest.mark.guest
def test_a_20_ms_disk_reads_as_20_ms_with_its_queue_apart():
    disk = slow_disk(20, "hw_queue_depth=4")
    disk.tune("scheduler", "mq-deadline")
    disk.tune("nr_requests", 64)
    io, tracer = Submitter(disk), trace(disk, "-F", "-Q", "--slower", "100ms")
    io.do("write 30")
    elapsed = io.do("overlap 1")
    result = with_none_withheld(tracer.stop())
    rows = {row["op"]: row for row in result.rows("latency")}
    alone, queued = rows["write"], rows["read"]
    # The kernel's own timing starts with asp's, and ends just after it.
    assert 30 * 20 * MS <= alone["latency_ns"]["sum"] <= (disk.stat()["write_ms"] + 1) * MS
    assert alone["latency_ns"]["p50"] > 0.85 * 20 * MS
    assert alone["queue_ns"]["p50"] < 3 * MS
    # Thirty-two reads of one sector, four at a time: the last waits for seven rounds.
    assert queued["requests"] == 32 and queued["device_ns"]["sum"] <= 4 * elapsed
    assert 7 * 20 * MS <= queued["queue_ns"]["max"] < queued["latency_ns"]["max"] <= elapsed
    assert queued["latency_ns"]["sum"] == queued["queue_ns"]["sum"] + queued["device_ns"]["sum"]
    slow = result.rows("events")
    assert len(slow) >= 16 and min(event["latency_ns"] for event in slow) >= 100 * MS


@pytest.mark.guest("6.12-amd64")
def test_a_request_older_than_the_window_is_clipped_to_it():
    disk = slow_disk(0)
    # dm-delay has no requests, but a loop device on top of it does.
    load_module("dm_delay")
    run("modprobe", "loop")
    held = mapped_disk("held", f"0 2048 delay {disk.path} 0 0")
    path = run("losetup", "--find", "--show", held.path).stdout.strip()
    defer(run, "losetup", "--detach", path)
    top = Disk(os.path.basename(path))
    io = Submitter(top)
    run("dmsetup", "suspend", "--noudevsync", "held")
    defer(run, "dmsetup", "resume", "--noudevsync", "held")
    io.process.send("read 1 4096 524288")
    wait_until(lambda: (top.sysfs / "inflight").read_text().split()[0] == "1")
    tracer = trace(top, "-Q")
    targeted = trace(top, "-p", io.pid)
    wait_until(lambda: f"{top.name} had I/O in flight" in tracer.err.text())
    run("dmsetup", "resume", "--noudevsync", "held")
    io.process.expect("done")
    report = with_none_withheld(tracer.stop()).report()
    (row,) = report["tables"]["latency"]
    assert 900 * MS <= row["latency_ns"]["max"] <= report["duration_ns"]
    result = targeted.stop()
    assert not result.rows("latency") and result.lost() == {"unknown_submitter": 1}


@pytest.mark.guest("amd64")
def test_requeues_partial_completions_and_errors_count_once():
    disk, driver = scsi_disk()
    io, tracer = Submitter(disk), trace(disk, "--by", "op,pid", "--slower", "0")
    before = disk.stat()
    # Every third command finds the queue full.
    (driver / "opts").write_text("0x8000")
    (driver / "every_nth").write_text("3")
    io.do("write 30")
    # Sector 0x1234 cannot be read, but those before it in the request can.
    (driver / "every_nth").write_text("0")
    (driver / "opts").write_text("2")
    io.do(f"read 3 65536 {0x1200 * 512}", failures=3)
    result = with_none_withheld(tracer.stop())
    assert_matches_diskstats(result, disk.stat() - before)
    assert totals(result, "pid") == {io.pid: 33}
    assert totals(result, "op", "errors") == {"read": 3, "write": 0}
    assert [(event["sector"], event["bytes"]) for event in result.rows("events")
            if event["errors"]] == [(0x1200, 65536)] * 3


@pytest.mark.matrix
def test_targets_pick_the_submitter():
    disk, parent = loop_disk(), Cgroup()
    other = Submitter(disk)
    by_cgroup = trace(disk, "-c", parent.path, "--by", "cgroup")
    child = parent.child()
    io = Submitter(disk, cgroup=child)
    by_pid = trace(disk, "-p", io.pid)
    other.process.send("overlap 20")
    io.do("read 100")
    other.process.expect("done")
    assert totals(with_none_withheld(by_pid.stop()), "disk") == {disk.name: 100}
    assert totals(with_none_withheld(by_cgroup.stop()), "cgroup") == {child.name: 100}


@pytest.mark.guest("v2")
def test_writeback_belongs_to_the_cgroup_that_dirtied_the_pages(tmp_path):
    disk, cgroup = loop_disk(), Cgroup("io")
    cgroup.write("memory.max", "max")
    run("mkfs.ext4", "-q", "-E", "lazy_itable_init=0", "-O", "^has_journal", disk.path)
    run("mount", disk.path, tmp_path)
    defer(run, "umount", tmp_path)
    tracer = trace(disk, "-c", cgroup.path, "--by", "cgroup,comm")
    run("dd", "if=/dev/zero", f"of={tmp_path}/file", "bs=1M", "count=4", cgroup=cgroup)
    os.sync()
    rows = [row for row in tracer.stop().rows("latency") if row["comm"].startswith("kworker")]
    assert {row["cgroup"] for row in rows} == {cgroup.name}
    assert sum(row["bytes"] for row in rows) >= 4 << 20


def test_outsiders_count_without_a_pid():
    disk = loop_disk()
    io = Submitter(disk)
    tracer = trace(disk, "--by", "pid", "--slower", "0",
                   under=["unshare", "--pid", "--fork", "--mount-proc"])
    io.do("read 10")
    os.killpg(tracer.pid, signal.SIGINT)
    result = with_none_withheld(tracer.wait(status=None))
    assert totals(result, "pid") == {None: 10}
    assert [event["pid"] for event in result.rows("events")] == [None] * 10


@pytest.mark.matrix
def test_requests_whose_rows_find_no_room_still_count():
    disk = loop_disk()
    io, tracer = Submitter(disk), trace(disk, "--by", "pid,op", disable="growing_rows")
    before = disk.stat()
    for command in "read 10", "write 20", "flush 30":
        io.do(command)
    assert_matches_diskstats(with_none_withheld(tracer.stop()), disk.stat() - before)


def test_a_command_is_followed():
    disk = loop_disk()
    result = asp("biolat", "-j", "--", "sh", "-c",
                 f"dd if={disk.path} of=/dev/null iflag=direct bs=4k count=7; exit 3", status=3)
    assert totals(with_none_withheld(result), "disk")[disk.name] == 7


def test_slower_lists_each_request():
    disk = loop_disk()
    io, every, none = Submitter(disk), trace(disk, "--slower", "0"), trace(disk, "--slower", "1m")
    elapsed = io.do("fua 1 8192 1048576")
    events = with_none_withheld(every.stop()).rows("events")
    (event,) = [event for event in events if event["op"] == "write"]
    assert (event["pid"], event["comm"], event["disk"]) == (io.pid, "block_io", disk.name)
    assert (event["sector"], event["bytes"], event["errors"]) == (2048, 8192, 0)
    assert 0 < event["latency_ns"] == event["device_ns"] <= elapsed - event["queue_ns"]
    assert none.stop().rows("events") == []


@pytest.mark.matrix
def test_queue_time_is_null_without_iostats():
    disk = loop_disk()
    disk.tune("scheduler", "none")
    disk.tune("iostats", 0)
    io, tracer = Submitter(disk), trace(disk)
    io.do("read 10")
    result = with_none_withheld(tracer.stop())
    (row,) = result.rows("latency")
    assert row["latency_ns"]["count"] == 10 and row["queue_ns"] is None
    assert "iostats" in result.stderr


@pytest.mark.matrix
def test_stacks_name_the_code_that_submitted():
    disk = loop_disk()
    io = Submitter(disk)
    tracer = start_asp("biolat", "-d", disk.name, "-p", io.pid, "--stacks", "--exact")
    io.do("read 60")
    io.do("write 40")
    found = collections.Counter()
    for stack, requests in tracer.stop().folded().items():
        assert stack[0] == "block_io" and "main" in stack and "blk_mq_submit_bio" in stack
        found[next(frame for frame in stack if frame in ("read_block", "write_block"))] += requests
    assert found == {"read_block": 60, "write_block": 40}


@pytest.mark.unsanitized
def test_stacks_keep_to_the_budget_and_still_add_up():
    def flood(seconds):
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            io.do("overlap 200")

    disk = loop_disk()
    io, before = Submitter(disk), disk.stat()
    tracer = trace(disk, "-p", io.pid, "--stacks", "--budget", 3)
    flood(1)
    spent, start = cpu_seconds(tracer), time.monotonic()
    flood(2)
    share = (cpu_seconds(tracer) - spent) / (time.monotonic() - start)
    result, reads = tracer.stop(), (disk.stat() - before)["reads"]
    assert share < 0.03 * 1.5
    assert totals(result, "disk") == {disk.name: pytest.approx(reads, rel=withheld_share(result))}
    assert sum(row["samples"] for row in result.rows("stacks")) == pytest.approx(reads, rel=0.3)


def test_text_takes_bcc_flags_and_keeps_names_as_text(tmp_path):
    disk, program = loop_disk(), tmp_path / "a;\x1b[2J\udcff"
    shutil.copy(WORKLOADS / "block_io", program)
    io = Process(program, disk.path)
    tracer = start_asp("biolat", "-TQmDFe", "-d", disk.path, "--by", "pid", "--slower", "0")
    io.send("read 3")
    io.expect("done")
    text = tracer.stop().stdout
    assert f"disk = {disk.name}  op = read" in text and "count 3 " in text
    assert re.search(r"msecs +: count +distribution\n +0 -> 1 +: ", text)
    assert "\x1b" not in text and "\udcff" not in text
    assert max(map(len, text.splitlines())) <= 80


def test_a_disk_that_completes_nothing_is_named(tmp_path):
    def diskstats(reads):
        with open(fake, "r+") as file:
            for name, done, in_flight in ("hung", 7, 2), ("idle", 7, 0), ("busy", reads, 2):
                print(f"   8  0 {name} {done:9} 0 0 0 0 0 0 0 {in_flight} 0 0 0 0 0 0", file=file)

    fake, reads = tmp_path / "diskstats", itertools.count()
    fake.touch()
    diskstats(next(reads))
    tracer = start_asp("biolat", "--interval", "10ms", "-j", under=[
        "unshare", "--mount", "sh", "-c", f'mount --bind {fake} /proc/diskstats && exec "$@"', "-"])
    wait_until(lambda: diskstats(next(reads)) or "hung had I/O in flight" in tracer.err.text())
    assert "idle had" not in tracer.stop().stderr


def test_silence_is_explained():
    disk = loop_disk()
    io = Submitter(disk)
    assert "buffered writes" in asp("biolat", "-p", io.pid, "10ms", 1).stderr
    assert "no block request" in asp("biolat", "-d", disk.name, "10ms", 1).stderr
    tracer = trace(disk, "--interval", "10ms")
    io.do("read 1")
    wait_until(lambda: '"requests":1' in tracer.out.text())
    assert "completed" not in tracer.stop().stderr


def test_interval_and_count_are_positional():
    assert len(asp("biolat", "-j", "0.05", "3").reports()) == 3


@pytest.mark.parametrize("name", ["nodisk", "../net/lo", "/dev/null", "x" * 5000])
def test_a_disk_that_does_not_exist(name):
    assert "there is no disk" in asp("biolat", "-d", name, status=1).stderr


@pytest.mark.guest("6.1-amd64")
def test_a_partition_is_refused_with_the_name_of_its_disk():
    disk, _ = scsi_disk("num_parts=1")
    assert f"use -d {disk.name}" in asp("biolat", "-d", f"{disk.path}1", status=1).stderr
