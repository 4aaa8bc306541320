# SPDX-License-Identifier: MIT
"""With many CPUs, asp's answers hold, and its memory is as docs/internals/stress.md says."""
import mmap
import os
import signal
import time
from pathlib import Path

import pytest
from footprint import (MEMORY_BASE, MEMORY_PER_CPU, bpf_objects, map_bytes, resident_in_maps,
                       status_bytes)
from harness import asp, start_asp
from pytest import approx
from waits import LAST_CPU, play, ready, schedstat, time_in
from why_support import BACK, Client, causes_of, server, service_at, watch

MB = 1 << 20
NAMES, ALL_SIDEBAND_RINGS = 96 * MB, 8 * MB
# The smallest ring for news of mappings, with its header, and the ring that interrupts the CPU.
RINGS_PER_CPU = (32 << 10) + 3 * mmap.PAGESIZE
CPU_LISTS = Path("/sys/devices/system/cpu")
PER_CPU_TYPES = {"5", "6", "10"}
HASH_ENTRY_BYTES = 64
RING_HEADER_BYTES = 3 * mmap.PAGESIZE


def sizes(tmp_path, **options):
    """Of every collector before its first read: (peak, now, full maps, each CPU's copies)"""
    tracer = start_asp("record", "--all", "--interval", "1h", "--force", "-o", tmp_path / "run.asp",
                       **options)
    # libbpf's copies of the kernel's BTF make a peak, but are freed before any name is read.
    peak = status_bytes(tracer.pid, "VmHWM") + map_bytes(tracer.pid)
    now = status_bytes(tracer.pid, "VmRSS") - resident_in_maps(tracer.pid) + map_bytes(tracer.pid)
    full = copies = 0
    for (kind, _), fields in bpf_objects(tracer.pid).items():
        if kind != "map":
            continue
        key, value, entries = (int(fields[name])
                               for name in ("key_size", "value_size", "max_entries"))
        full += entries * (key + value + HASH_ENTRY_BYTES) if key else entries + RING_HEADER_BYTES
        copies += entries * value if fields["map_type"] in PER_CPU_TYPES else 0
    tracer.stop(signal.SIGKILL, status=-signal.SIGKILL)
    return peak, now, full, copies


def listing_cpus(tmp_path, **counts):
    """A command that runs another with that many CPUs in each of sysfs's lists."""
    for name, count in counts.items():
        (tmp_path / name).write_text(f"0-{count - 1}\n")
    mounts = "".join(f"mount --bind {tmp_path / name} {CPU_LISTS / name} && " for name in counts)
    return ["unshare", "--mount", "sh", "-c", mounts + 'exec "$@"', "sh"]


def test_a_cpu_that_is_plugged_in_later_loses_nothing(tmp_path):
    target = ready("rally", 300, cpus=LAST_CPU)
    tracer = start_asp("offcpu", "--exact", "-p", target.pid, "--format", "json",
                       under=listing_cpus(tmp_path, present=1))
    play(target)
    result = tracer.stop()
    assert LAST_CPU != [0] and not result.lost()["ring_full"]
    assert time_in(result.rows("stacks"), "main") > 0


@pytest.mark.unsanitized
def test_each_cpu_costs_no_more_than_stated(tmp_path):
    """The kernel's copies are computed. The maps that asp sizes are made for 64 and 128 CPUs."""
    def full_bytes(count):
        return sizes(tmp_path, under=listing_cpus(tmp_path, possible=count, present=count))[2]

    cpus = int((CPU_LISTS / "possible").read_text().split("-")[-1]) + 1
    peak, now, _, copies = sizes(tmp_path)
    each = (full_bytes(cpus + 128) - full_bytes(cpus + 64)) / 64
    print(f"{copies >> 10} KB of copies, {each / 1024:.0f} KB of maps; {now / MB:.0f} MB in all")
    assert copies > 0 and each > 0
    assert copies + each + RINGS_PER_CPU <= MEMORY_PER_CPU
    assert max(peak, now + NAMES + ALL_SIDEBAND_RINGS) <= MEMORY_BASE + cpus * MEMORY_PER_CPU


@pytest.mark.guest("many-cpus")
@pytest.mark.timeout(300)
def test_a_recording_of_a_thread_that_visits_every_cpu(tmp_path, capsys):
    cpus, path = os.cpu_count(), tmp_path / "run.asp"
    target, began = ready("hops", 2 * cpus), time.monotonic()
    tracer = start_asp("record", "--exact", "--interval", "1h", "-p", target.pid, "-o", path)
    start_seconds = time.monotonic() - began
    waits = -schedstat(target.pid)[2]
    play(target)
    waits += schedstat(target.pid)[2]
    memory = (status_bytes(tracer.pid, "VmRSS") - resident_in_maps(tracer.pid)
              + map_bytes(tracer.pid))
    tracer.stop()
    with capsys.disabled():
        print(f"\n{cpus} CPUs: {memory / MB:.0f} MB, started in {start_seconds:.1f} s")
    reports = {each["command"]: each for each in asp("report", path, "--format", "json").reports()}
    (latency,) = reports["runqlat"]["tables"]["latency"]
    stacks = reports["offcpu"]["tables"]["stacks"]
    assert cpus >= 64 and memory <= MEMORY_BASE + cpus * MEMORY_PER_CPU
    assert latency["latency_ns"]["count"] == approx(waits, abs=2)
    assert time_in(stacks, "main") == time_in(stacks)
    assert not any(reports["offcpu"]["lost"].values())


@pytest.mark.guest("many-cpus")
@pytest.mark.timeout(300)
def test_a_request_is_followed_from_one_cpu_to_another():
    front, back = server(), server(BACK)
    os.sched_setaffinity(front.pid, [1])
    os.sched_setaffinity(back.pid, [os.cpu_count() - 1])
    tracer = watch()
    Client().get(f"/call/{BACK}/nap/1000", times=3)
    result = tracer.stop()
    assert service_at(result)["requests"] == 3
    assert causes_of(result)[0]["pid"] == back.pid
