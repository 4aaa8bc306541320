# SPDX-License-Identifier: MIT
"""Checks that every language runtime must pass.

Most take a started workload. It prints "ready" and waits for a line before it does the work that
the check describes, and does not end before another line. Functions are given as asp names them.
"""
import http.client
import json
import re
from pathlib import Path

import pytest
from browser import Browser
from footprint import status_bytes
from harness import asp, defer, start_asp, wait_until
from harness.disturbance import Disturbed
from pprof_support import pprof
from profile_support import JSON, sampled_share, total
from stack_tools import EVERY_SLEEP, MARKS, trace
from withheld import assert_unless_withheld

CONTAINER = ["unshare", "--pid", "--fork", "--mount-proc"]
# On a busy machine the usual budget samples waits, and a few dozen are too few for an estimate.
FEW_SLEEPS = ("--budget", 100, *JSON)


def installations(metafunc, runtime):
    """Debian's prefix, and under `make test-runtimes` that of each version."""
    given = [option.split("=", 1) for option in metafunc.config.option.runtime]
    return [Path("/usr"), *(Path(prefix) for name, prefix in given if name == runtime)]


def source_frames(row, column="frames"):
    """[name, file, line] of each frame that has a source."""
    return [[name, source["file"], source["line"]]
            for name, source in zip(row[column], row.get(f"{column}_source", [])) if source]


def switches_of(task):
    return int(re.search(rb"\nvoluntary_ctxt_switches:\s*(\d+)", (task / "status").read_bytes())[1])


def read_told(process, kinds):
    """Reads lines like `stack {"KIND": [[NAME, FILE, LINE], ...]}`, outermost frame first, in
    which the workload tells its stacks as its runtime sees them."""
    told = {}
    while set(told) != set(kinds):
        told.update(json.loads(process.expect("stack ").split(" ", 1)[1]))
    return told


def assert_as_told(rows, told, mark, plumbing):
    """The rows hold those stacks and no others, whole, and with no frame that matches plumbing."""
    assert sorted({json.dumps(source_frames(row)) for row in rows}) \
        == sorted(map(json.dumps, told.values()))
    for frames in (row["frames"] for row in rows):
        assert frames[0] not in MARKS and mark not in frames
        assert not [name for name in frames if re.match(plumbing, name)]


def assert_in_order(frames, *order):
    assert tuple(name for name in frames if name in order) == order


def measure_split(process, tracer, functions, weight):
    """The workload shares its time 70/30 between two functions, then prints `done TRUE_SHARE`."""
    process.send()
    true_share = float(process.expect("done").split()[1])
    result = tracer.stop()
    parts = [total(result.rows("stacks"), weight, under=name) for name in functions]
    return result, true_share, parts[0] / sum(parts), sum(parts)


def check_split_on_cpu(process, functions, least_share=0.95):
    """Returns the result. The two functions have at least that share of all samples."""
    tracer = start_asp("profile", "-p", process.pid, "-F", 999, "--exact", *JSON)
    result, true_share, share, samples = measure_split(process, tracer, functions, "samples")
    if true_share != pytest.approx(0.7, abs=0.03):
        raise Disturbed(f"a stall made the workload's own split {true_share:.2f}")
    assert share == sampled_share(true_share, samples)
    assert samples > least_share * total(result.rows("stacks"))
    return result


def check_split_off_cpu(process, functions):
    tracer = start_asp("offcpu", "-p", process.pid, *FEW_SLEEPS)
    result, true_share, share, _ = measure_split(process, tracer, functions, "time_ns")
    assert_unless_withheld(share == pytest.approx(true_share, abs=0.03), result, share)


def check_wakers(process, sleeper, waker, through="pipe_write"):
    """One function wakes another by way of a kernel function; then "ready" comes again."""
    tracer = trace(process, args=["--wakers"])
    process.send()
    process.expect("ready")
    rows = [row for row in tracer.stop().rows("stacks") if sleeper in row["frames"]
            and any(through in name for name in row["waker_frames"] or [])]
    assert {source_frames(row, "waker_frames")[-1][0] for row in rows} == {waker}


def check_block_requests(process, disk, function, count):
    """The function reads the disk that many times; then "ready" comes again."""
    tracer = start_asp("biolat", "-d", disk.name, "-p", process.pid, "--stacks", "--exact", *JSON)
    process.send()
    process.expect("ready")
    assert total(tracer.stop().rows("stacks"), under=function) == count


def trace_workers(master, cgroup, count):
    """Some are forked before "ready" and the rest after; each prints "forked". Returns the result,
    by PID, having checked asp's memory: so mark the test `unsanitized`."""
    tracer = start_asp(*EVERY_SLEEP, "--cgroup", cgroup.path, "--by", "pid", "--interval", "200ms")
    master.send()
    wait_until(lambda: master.out.text().count("forked") == count, "the workers")
    seen = tracer.out.text().count("\n")
    wait_until(lambda: tracer.out.text().count("\n") >= seen + 3, "more intervals")
    assert status_bytes(tracer.pid, "VmHWM") < 64 << 20
    return tracer.stop()


def check_source_survives_recording(pid, frame, folder, *args):
    """The process is blocked for good, with [name, file, line] in a stack of its own."""
    name, file, line = frame
    asp("record", "--only", "offcpu", "-p", pid, "--duration", 0.2, "-o", folder / "run.asp",
        *args)
    for ending in "json", "pb.gz", "html":
        asp("report", folder / "run.asp", "-o", folder / f"run.{ending}")

    assert json.dumps({"file": file, "line": line}, separators=",:") \
        in (folder / "run.json").read_text()
    assert f" {name} {file}:{line} " in pprof("-raw", folder / "run.pb.gz").stdout
    browser = Browser()
    defer(browser.close)
    browser.open(folder / "run.html")
    browser.hover(".frame", name)
    assert f"{file}:{line}" in browser.each(".tooltip")[0]


def check_finding(pid, kind, path):
    """asp's first finding is of that kind, and its path matches. Mark the test `undisturbed`."""
    # A sanitized asp would otherwise keep too few stacks to tell the hottest function.
    first = asp("-p", pid, *JSON, "--budget", 50, "--duration", 1.5).rows("findings")[0]
    assert first["kind"] == kind
    assert re.search(path, first["path"])


def get(port, path):
    connection = http.client.HTTPConnection("127.0.0.1", port)
    connection.request("GET", path)
    assert connection.getresponse().status == 200
    connection.close()


def check_waiting_handler(pid, request, function, mark, wait_ns=20e6, args=()):
    """Each request() makes a server wait that long in the function. Returns that wait's rows."""
    request()
    # A preemption can come at any instruction, even one at which a runtime's frames are half made.
    tracer = start_asp("offcpu", "-p", pid, "--state", "sleep", *FEW_SLEEPS, *args)
    for _ in range(25):
        request()
    result = tracer.stop()
    waits = [row for row in result.rows("stacks") if function in row["frames"]]
    waited_ns = total(waits, "time_ns")
    assert_unless_withheld(waited_ns >= 0.9 * 25 * wait_ns, result, waited_ns)
    (coverage,) = result.rows("coverage")
    assert coverage["whole_ns"] >= 99 * (coverage["truncated_ns"] + coverage["incomplete_ns"])
    assert not [row["frames"] for row in result.rows("stacks") if mark in row["frames"]]
    return waits
