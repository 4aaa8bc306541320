# SPDX-License-Identifier: MIT
"""What a running asp holds, and what it leaves behind when it is killed."""
import contextlib
import ctypes
import os
import platform
import re
import signal
import struct
import subprocess
import time
from pathlib import Path

from harness import ASP, Process, run, scope, start_asp, state_of, wait_until

BPFTOOL = [*Path("/usr/lib/linux-tools").glob("*/bpftool"), "bpftool"][0]
SYS_BPF = {"x86_64": 321, "aarch64": 280}[platform.machine()]
GET_NEXT_ID = {"prog": 11, "map": 12, "link": 31}
MEMORY_BASE, MEMORY_PER_CPU = 256 << 20, 1200 << 10  # see docs/internals/stress.md


def commands():
    return re.findall(r"^  (\w+)  ", subprocess.check_output([ASP, "--help"], text=True), re.M)


def status_number(pid, field):
    return int(re.findall(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0])


def status_bytes(pid, field):
    """With the helper's, if it has one. Their peaks add up to more than they ever held at once."""
    return sum(status_number(each, field) for each in (pid, helper_pid(pid)) if each) << 10


def helper_pid(parent):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        for pid in Path(f"/proc/{parent}/task/{parent}/children").read_text().split():
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                if Path(f"/proc/{pid}/comm").read_text().startswith("asp-helper-"):
                    return int(pid)
    return None


def helper_of(tracer):
    """The PID of the child that reads files for asp, or None while there is none."""
    return helper_pid(tracer.pid)


def helper_files(tracer):
    """A listing of the files that it has open."""
    return run("ls", "-l", f"/proc/{helper_of(tracer)}/fd", status=None).stdout


def with_helper(tracer):
    return filter(None, (tracer.pid, helper_of(tracer)))


def cpu_seconds(tracer):
    """Of all threads, from the clocks that clock_getcpuclockid(3) names."""
    return sum(time.clock_gettime(~pid << 3 | 2) for pid in with_helper(tracer))


def descriptors(tracer):
    return sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in with_helper(tracer))


def bpf_objects(pid):
    """{(kind, id): the fields of its fdinfo}"""
    objects = {}
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        with contextlib.suppress(FileNotFoundError):
            fields = dict(re.findall(r"(\w+):\s*(.*)", path.read_text()))
            for kind in GET_NEXT_ID:
                if f"{kind}_type" in fields:
                    objects[kind, int(fields[f"{kind}_id"])] = fields
    return objects


def map_bytes(pid):
    return sum(int(fields["memlock"]) for (kind, _), fields in bpf_objects(pid).items()
               if kind == "map")


def resident_in_maps(pid):
    """A ring is mapped twice, so VmRSS has each of its pages twice, beside the map's own size."""
    smaps = Path(f"/proc/{pid}/smaps").read_text()
    return sum(map(int, re.findall(r"anon_inode:bpf-map\n(?:.*\n)*?Rss: +(\d+)", smaps))) << 10


def map_ids(pid, name):
    held = [number for kind, number in bpf_objects(pid) if kind == "map"]
    return (number for number in held
            if f" name {name} " in run(BPFTOOL, "map", "show", "id", number).stdout)


def map_id(pid, name):
    return next(map_ids(pid, name))


def bpf_exists(kind, number):
    """Asks for the next ID after the one before, which takes no reference."""
    attr = ctypes.create_string_buffer(struct.pack("II", number - 1, 0), 12)
    failed = ctypes.CDLL(None).syscall(SYS_BPF, GET_NEXT_ID[kind], attr, len(attr))
    return not failed and struct.unpack_from("II", attr)[1] == number


def is_in_state(pid, states):
    """One that is gone is in state X."""
    try:
        return state_of(pid) in states
    except (FileNotFoundError, ProcessLookupError):
        return "X" in states


def is_gone_or_running(pid, program):
    with contextlib.suppress(OSError):
        if is_in_state(pid, "S") and Path(f"/proc/{pid}/comm").read_text() == f"{program}\n":
            return True
    return is_in_state(pid, "XZ")


def kill_and_check(tracer):
    """It is stopped first, so that the list of what it holds is whole. Returns that list."""
    tracer.send_signal(signal.SIGSTOP)
    threads = f"/proc/{tracer.pid}/task"
    wait_until(lambda: all(is_in_state(tid, "TX") for tid in os.listdir(threads)), "asp to stop")
    held = bpf_objects(tracer.pid)
    assert all(bpf_exists(*name) for name in held)
    children = [pid for file in Path(threads).glob("*/children")
                for pid in file.read_text().split()]
    tracer.stop(signal.SIGKILL, status=-signal.SIGKILL)
    wait_until(lambda: all(is_gone_or_running(pid, "sleep") for pid in children),
               "asp's children to end or run")
    return held


def kill_at_moments(args, moments):
    """Kills asp at even steps through its start, and once it traces. Returns how much it held."""
    args = [*args, "--", "sleep", 100]
    with scope.Scope():
        began = time.monotonic()
        tracer = start_asp(*args)
        start_seconds = time.monotonic() - began
        time.sleep(0.2)
        held = [kill_and_check(tracer)]
        for moment in range(1, moments):
            tracer = Process(ASP, *args)
            time.sleep(start_seconds * moment / moments)
            held.insert(-1, kill_and_check(tracer))
        wait_until(lambda: not any(bpf_exists(*name) for objects in held for name in objects),
                   "the BPF objects to go")
    return [len(objects) for objects in held]
