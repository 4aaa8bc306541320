# SPDX-License-Identifier: MIT
"""asp-wss, against a workload that touches a known part of its memory.

The machine may reclaim pages and clear their reference bits at any time, as DAMON does. So a load
keeps touching until it has been counted, and what must stay resident is locked or has no file.
"""
import json
import os
import struct
import sys
import time

import pytest
from pytest import approx

from harness import (ASP, IN_GUEST, Cgroup, Process, asp, defer, run, start_asp, wait_until,
                     workload)

MIB = 1 << 20
PAGE = os.sysconf("SC_PAGE_SIZE")
# The C library's pages count too, since any process can mark them as used.
LIBRARIES = 3 * MIB


def ready(*args, **options):
    load = workload("working_set", *args, **options)
    load.expect("ready")
    return load


def touch(*loads, order=""):
    for load in loads:
        load.send(order)
        load.expect("touched")


def start(*target, **options):
    return start_asp("wss", *target, "--format", "json", "--duration", "1h", **options)


def measure(loads, *target, **options):
    """Returns the last window, in which each load touched its part, and the closing line."""
    tracer = start(*target, **options)
    touch(*loads, order="spin")
    result = tracer.stop()
    return result.rows("windows")[-1], result.stderr


def cover(load, name, path):
    """Puts `path` in the place of one of its files in /proc. Returns that place."""
    place = f"/proc/{load.pid}/{name}"
    run("mount", "--bind", path, place)
    return place


def watch_resets(load, folder):
    """Returns a file that is empty until the load's reference bits are reset."""
    (folder / "clear_refs").touch()
    cover(load, "clear_refs", folder / "clear_refs")
    return folder / "clear_refs"


def limited(limit):
    cgroup = Cgroup("memory")
    cgroup.write("memory.max" if cgroup.version == 2 else "memory.limit_in_bytes", limit)
    return cgroup


@pytest.mark.matrix
def test_a_tenth_of_the_resident_memory_is_touched():
    resident = 250 if IN_GUEST else 1000
    cgroup = limited(1536 * MIB).child()
    load = ready("anon", resident, resident // 10, cgroup=cgroup)
    tracers = start("-p", load.pid), start("--cgroup", cgroup.path)
    touch(load, order="spin")
    for tracer in tracers:
        last = tracer.stop().rows("windows")[-1]
        assert last["anon_bytes"] == approx(resident * MIB / 10, rel=0.05)
        assert last["file_bytes"] < LIBRARIES
        assert last["working_set_bytes"] == last["anon_bytes"] + last["file_bytes"]
        assert last["resident_bytes"] == approx(resident * MIB, abs=LIBRARIES)
        assert (last["limit_bytes"], last["processes"]) == (1536 * MIB, 1)
        # On the host, a cgroup above the tests may be at its limit.
        assert last["reclaimed"] is False or not IN_GUEST


def test_a_window_includes_memory_that_was_freed_in_it(tmp_path):
    load = ready("anon", 1, 1)
    os.mkfifo(tmp_path / "smaps")
    place = cover(load, "smaps", tmp_path / "smaps")
    tracer = start("-p", load.pid)
    with open(tmp_path / "smaps", "w") as first_count:
        run("umount", "--lazy", place)
        first_count.write("0-6400000 rw-p 0 00:00 0\nRss: 102400 kB\nAnonymous: 102400 kB\n"
                          "Referenced: 51200 kB\nVmFlags:\n")
    time.sleep(0.2)  # or the last window may be rounded to the first
    last = tracer.stop().rows("windows")[-1]
    assert (last["working_set_bytes"], last["resident_bytes"]) == (50 * MIB, 100 * MIB)


def test_reclaim_is_reported_since_it_hides_pages_in_use(tmp_path):
    cgroup = limited(32 * MIB).child()
    load = ready("anon", 1, 1, cgroup=cgroup)
    tracer = start("-p", load.pid)
    run("truncate", "--size=64M", tmp_path / "sparse")
    run("dd", f"if={tmp_path}/sparse", "of=/dev/null", "bs=1M", cgroup=cgroup)
    result = tracer.stop()
    assert result.rows("windows")[-1]["reclaimed"] is True
    assert "may be too low" in result.stderr


def intervals(tracer):
    """The rows of each interval that has been reported so far."""
    return [json.loads(line)["tables"]["windows"] for line in tracer.out.text().split("\n")[:-1]]


def test_windows_grow_and_each_interval_starts_afresh():
    load = ready("anon", 100, 50)
    tracer = start_asp("wss", "-p", f"{load.pid},{load.pid}", "--format", "json", "400ms")

    def has_seen_a_touch():
        touch(load)
        return [rows for rows in intervals(tracer)
                if len(rows) > 1 and rows[-1]["anon_bytes"] > 45 * MIB]

    rows = wait_until(has_seen_a_touch, "an interval with several windows")[0]
    assert all(short["window_ns"] < long["window_ns"] for short, long in zip(rows, rows[1:]))
    assert rows[-1]["resident_bytes"] == approx(100 * MIB, abs=LIBRARIES)
    wait_until(lambda: intervals(tracer)[-1][-1]["anon_bytes"] < MIB, "an interval with no touch")


def test_a_cgroup_has_mapped_files_and_a_cache_that_cannot_be_judged(tmp_path):
    cgroup = Cgroup("memory")
    loads = [ready(tmp_path / "mapped", 120, 60, cgroup=cgroup.child()),
             ready("anon", 80, 40, cgroup=cgroup.child())]
    run("dd", "if=/dev/zero", "of=/run/cached", "bs=1M", "count=50", cgroup=cgroup.child())
    defer(os.unlink, "/run/cached")
    last, _ = measure(loads, "--cgroup", cgroup.path)
    assert last["anon_bytes"] == approx(40 * MIB, rel=0.1)
    assert last["file_bytes"] == approx(60 * MIB, rel=0.1)
    # Readahead goes past the end of what is mapped.
    assert 49 * MIB < last["unmeasured_bytes"] < 56 * MIB
    assert last["processes"] == 2


@pytest.mark.parametrize("kind", ["shared", "anon"])
def test_pages_that_processes_share_are_resident_once(kind):
    cgroup = Cgroup()
    last, closing_line = measure([ready(kind, 100, 40, 4, 4, cgroup=cgroup)],
                                 "--cgroup", cgroup.path)
    assert last["processes"] == 4
    assert last["resident_bytes"] == approx(100 * MIB, abs=LIBRARIES)
    assert last["min_bytes"] == approx(40 * MIB, rel=0.15)
    assert last["working_set_bytes"] <= last["resident_bytes"]
    assert "could be as low as" in closing_line


def test_mappings_that_start_at_different_places_of_a_file_are_resident_once(tmp_path):
    group, size = Cgroup("memory"), 64 * MIB
    (tmp_path / "data").write_bytes(bytes(size))
    for offset in 0, PAGE:
        Process(sys.executable, "-Suc", f"""if True:
            import ctypes, mmap, os
            data = mmap.mmap(os.open("{tmp_path}/data", os.O_RDWR), 0, offset={offset})
            start = ctypes.c_char.from_buffer(data)
            assert not ctypes.CDLL(None).mlock(ctypes.byref(start), ctypes.c_size_t(len(data)))
            print("ready")
            input()""", cgroup=group).expect("ready")
    window, _ = measure([], "--cgroup", group.path)
    assert size <= window["resident_bytes"] < 1.5 * size


def test_a_process_of_ones_own_needs_no_privilege_and_anothers_does():
    own, other = ready("anon", 100, 50, caps=[]), ready("anon", 1, 1)
    assert measure([own], "-p", own.pid, caps=[])[0]["anon_bytes"] == approx(50 * MIB, rel=0.1)
    refused = asp("wss", "-p", other.pid, caps=[], status=1)
    assert f"process {other.pid}; run with sudo" in refused.stderr


def test_a_command_is_measured_while_it_lives():
    tracer = start_asp("wss", "--format", "json", "100ms", "--", "sh", "-c", "cat; :")
    wait_until(lambda: [row for rows in intervals(tracer) for row in rows if row["processes"] == 2],
               "its child")
    assert all(row["resident_bytes"] for row in tracer.wait().rows("windows"))


def test_a_window_that_cannot_be_read_is_lost_and_the_run_goes_on():
    load = Process(sys.executable, "-uc", """
import ctypes
input("ready\\n")
ctypes.CDLL(None).prctl(4, 0)  # PR_SET_DUMPABLE
input("shut\\n")
""", caps=[])
    load.expect("ready")
    tracer = start("-p", load.pid, caps=[])
    load.send()
    load.expect("shut")
    result = tracer.stop()
    assert result.lost()["windows"] >= 1 and "run with sudo" in result.stderr


def test_only_its_own_command_resets_reference_bits(tmp_path):
    load = ready("anon", 1, 1)
    resets = watch_resets(load, tmp_path)
    assert "give a target" in asp("wss", status=2).stderr
    assert "Target (required):" in asp("wss", "--help").stdout
    for choice in ["--all"], ["--only", "use,wss"]:
        result = asp("record", *choice, "-p", load.pid, "--force", "-o", tmp_path / "a.asp", "10ms")
    assert "without wss: it affects its target" in result.stderr
    assert not resets.read_text()
    asp("wss", "-p", load.pid, "--duration", "10ms")
    assert resets.read_text() == "1"


def frames_of(pid, size):
    """Of the first `size` bytes of the process's largest mapping."""
    with open(f"/proc/{pid}/maps") as maps, open(f"/proc/{pid}/pagemap", "rb") as pagemap:
        spans = [[int(end, 16) for end in line.split()[0].split("-")] for line in maps]
        start = max(spans, key=lambda span: span[1] - span[0])[0]
        entries = os.pread(pagemap.fileno(), size // PAGE * 8, start // PAGE * 8)
    return [entry % 2**55 for entry, in struct.iter_unpack("Q", entries)]


@pytest.mark.parametrize("kind", ["anon", "huge", "shared"])
def test_idle_page_tracking_counts_each_frame_once(kind, tmp_path):
    """Debian lacks it, so a file stands in for the bitmap. The test clears its bits."""
    cgroup = Cgroup()
    load = ready(kind, 100, 40, 4, 3, cgroup=cgroup)
    resets, frames = watch_resets(load, tmp_path), frames_of(load.pid, 100 * MIB)
    (tmp_path / "page_idle").mkdir()
    (tmp_path / "page_idle/bitmap").touch()
    tracer = Process("unshare", "-m", "sh", "-c", 'mount --bind "$0" /sys/kernel/mm; exec "$@"',
                     tmp_path, ASP, "wss", "--cgroup", cgroup.path, "--comm", "working_set",
                     "--format", "json", "--duration", "1h")
    tracer.expect("Tracing", stderr=True)
    with open(tmp_path / "page_idle/bitmap", "r+b", buffering=0) as bitmap:
        for frame in frames[:40 * MIB // PAGE]:
            (byte,) = os.pread(bitmap.fileno(), 1, frame // 8) or b"\0"
            os.pwrite(bitmap.fileno(), bytes([byte & ~(1 << frame % 8)]), frame // 8)
    last = tracer.stop().rows("windows")[-1]
    # When compaction moves a page, the real bit goes with it, but the file's does not.
    moved = PAGE * sum(old != new for old, new in zip(frames, frames_of(load.pid, 100 * MIB)))
    touched = approx(40 * MIB, abs=LIBRARIES + moved)
    assert (last["method"], last["processes"]) == ("idle-page tracking", 3)
    assert last["file_bytes" if kind == "shared" else "anon_bytes"] == touched
    assert last["min_bytes"] == last["working_set_bytes"] == touched
    assert last["resident_bytes"] == approx(100 * MIB, abs=LIBRARIES + 2 * moved)
    assert not resets.read_text()
