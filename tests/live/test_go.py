# SPDX-License-Identifier: MIT
"""Stripped Go programs. `make test-runtimes` runs those that take `go` on the newest Go too."""
import functools
import json
import re
import time
from http.client import HTTPConnection
from pathlib import Path

import pytest
import runtime_checks as checks
from harness import BUILD, WORKLOADS, Process, asp, start_asp, wait_until
from profile_support import JSON, total
from runtime_checks import source_frames
from stack_tools import EVERY_SLEEP, MARKS, stacks, trace
from why_support import (BACK, FRONT, causes_of, seconds_in, server, service_at,
                         stop_after_replies, watch)

GO_KINDS = {"inlined", "closure", "panic"}
C_KINDS = {"c", "callback", "c again", "thread"}
FOREVER = 1e6
DEBIAN = Path("/usr")
CLOCK_NANOSLEEP = ("230", "115")  # on x86-64 and arm64


def pytest_generate_tests(metafunc):
    if "go" in metafunc.fixturenames:
        prefixes = checks.installations(metafunc, "go")
        metafunc.parametrize("go", prefixes, ids=[prefix.name for prefix in prefixes])


def programs_of(go):
    return WORKLOADS if go == DEBIAN else BUILD / "tests" / go.name


def shop(go, build, *args):
    return Process(programs_of(go) / f"shop_go-{build}", *args)


def started(go, build, *args):
    process = shop(go, build, *args)
    return process, process.expect("ready")


def start_kinds(go, build, seconds):
    """Returns the process, and its own functions in each thread's stack as Go itself gives them."""
    process = shop(go, build, "kinds", seconds)
    return process, checks.read_told(process, GO_KINDS | (C_KINDS if build[0] == "c" else set()))


def tasks_of(process):
    return list(Path(f"/proc/{process.pid}/task").iterdir())


def is_asleep_for_good(task):
    """The runtime's monitor sleeps too, but asks for no remaining time."""
    call = (task / "syscall").read_text().split()
    return "nanosleep" in (task / "wchan").read_text() and len(call) > 4 \
        and (call[0] in CLOCK_NANOSLEEP or call[2] != "0x0")


def napping(rows):
    return [row for row in rows if "runtime.usleep" not in row["frames"]
            and any(re.search("sys_.*nanosleep", name) for name in row["frames"])]


def own_stacks(rows):
    """As tell() gives them, which is not there itself by the time of the nap."""
    return {json.dumps([frame for frame in source_frames(row)
                        if re.search(r"shop(_c)?\.go$", frame[1]) and "main.nap" not in frame[0]])
            for row in napping(rows)}


def assert_as_told(rows, told, build):
    assert not [row["frames"] for row in napping(rows) if row["frames"][0] in MARKS]
    assert sorted(own_stacks(rows)) == sorted(map(json.dumps, told.values()))
    if build != "c":
        return
    for outer, *order in [
            ("main.throughC", "c_call_back", "main.calledBack", "c_call_back", "main.calledBack"),
            ("main.backInC", "c_call_back", "main.calledBack", "c_nap"),
            ("c_thread", "main.calledFromThread")]:
        (frames, *_) = [row["frames"] for row in napping(rows) if outer in row["frames"]]
        checks.assert_in_order(frames, outer, *order)


BUILDS = ["pure", "pie", "c", "c-tls"]


def trace_blocked_threads(go, build):
    process, told = start_kinds(go, build, FOREVER)
    wait_until(lambda: sum(map(is_asleep_for_good, tasks_of(process))) == len(told), "the naps")
    assert_as_told(asp(*EVERY_SLEEP, "-p", process.pid, 0.1).rows("stacks"), told, build)


@pytest.mark.parametrize("build", BUILDS)
def test_threads_blocked_since_before_the_start(go, build):
    trace_blocked_threads(go, build)


def rows_so_far(tracer, first=0):
    return [row for line in tracer.out.text().split("\n")[first:-1]
            for row in json.loads(line)["tables"]["stacks"]]


def trace_waking_threads(go, build):
    def later_rows():
        return rows_so_far(tracer, first)

    process, told = start_kinds(go, build, 0.02)
    tracer = trace(process, args=["--interval", "100ms"])
    first = 0
    # Where C has moved Go's thread-local variable, asp tells BPF after the first stack.
    if build == "c-tls":
        wait_until(lambda: len(own_stacks(later_rows())) > 1, "a stack")
        first = tracer.out.text().count("\n") + 1
    wait_until(lambda: len(own_stacks(later_rows())) >= len(told), "each thread's stack")
    assert_as_told(later_rows(), told, build)


@pytest.mark.parametrize("build", BUILDS)
def test_threads_that_wake(go, build):
    trace_waking_threads(go, build)


@pytest.mark.guest("6.1")
def test_go_on_the_oldest_kernel():
    trace_blocked_threads(DEBIAN, "c")
    trace_waking_threads(DEBIAN, "c")


# The build, the work, a frame on the other stack, and the program's own caller.
OTHER_STACKS = {
    "vdso": ("pure", "vdso", "runtime.nanotime1", "main.readClock"),
    "system": ("pure", "allocate", "runtime.(*mheap).allocSpan", "main.allocate"),
    "growth": ("pure", "grow", "runtime.copystack", "main.deepen"),
    "signal": ("pure", "signal", "runtime.sigtrampgo", "main.signalSelf"),
    "signal-with-c": ("c", "signal", "runtime.sigtrampgo", "main.signalSelf"),
    "c": ("c", "c", "c_spin", "main.spinInC"),
}


def check_other_stack(go, build, work, inner, caller):
    def samples():
        return [row for row in rows_so_far(tracer) if inner in row["frames"]]

    process, _ = started(go, build, "repeat", work)
    tracer = start_asp("profile", "-p", process.pid, "-F", 999, "--exact", "--interval", "100ms",
                       *JSON)
    wait_until(lambda: total(samples()) >= 30, f"samples in {inner}")
    tracer.stop()
    process.stop(status=None)
    whole = [row for row in samples() if row["frames"][0] == "runtime.goexit"]
    # The runtime's own goroutines and threads do a little of the same.
    assert total(whole, under=caller) >= 0.8 * total(samples())
    rows = rows_so_far(tracer)
    assert total([row for row in rows if row["frames"][0] in MARKS]) <= 3 + 0.03 * total(rows)


@pytest.mark.parametrize("case", OTHER_STACKS)
def test_work_on_another_stack_leads_back_to_its_goroutine(go, case):
    check_other_stack(go, *OTHER_STACKS[case])


def test_a_goroutine_that_claims_all_of_memory_gives_a_marked_stack():
    process = Process(WORKLOADS / "false_goroutine")
    process.expect("ready")
    tracer = start_asp("profile", "-p", process.pid, "-F", 999, "--exact", "--interval", "50ms",
                       *JSON)
    wait_until(lambda: '"spin"' in tracer.out.text(), "a sample")
    assert {frames[0] for frames in stacks(tracer.stop(), "spin")} <= set(MARKS)


SPLIT = ["main.(*Cart).total", "main.(*Cart).tax"]  # both are inlined


def test_a_split_on_the_cpu(go):
    result = checks.check_split_on_cpu(started(go, "pure", "split", "on")[0], SPLIT, 0.9)
    (spin,) = [row for row in result.rows("functions") if row["function"] == "main.spin"]
    assert spin["module"] == "shop_go-pure"


def test_a_split_off_the_cpu(go):
    checks.check_split_off_cpu(started(go, "pure", "split", "off")[0], SPLIT)


def test_wakers():
    process, _ = started(DEBIAN, "pure", "wakers")
    tracer = trace(process, args=["--wakers"])
    process.send()
    process.expect("ready")
    rows = [row for row in tracer.stop().rows("stacks") if "main.awaitOrder" in row["frames"]
            and any("pipe_write" in name for name in row["waker_frames"] or [])]
    assert rows
    for row in rows:
        checks.assert_in_order(row["waker_frames"], "runtime.goexit", "main.placeOrder")


def test_the_waiting_handler_of_a_server(go):
    process, line = started(go, "web", "127.0.0.1:0")
    request = functools.partial(checks.get, int(line.split()[1]), "/checkout")
    for row in checks.check_waiting_handler(process.pid, request, "main.askBank", "[unknown]"):
        checks.assert_in_order(row["frames"], "net/http.(*conn).serve", "main.checkout",
                               "main.askBank")


def send_request(path):
    connection = HTTPConnection("127.0.0.1", FRONT)
    connection.request("GET", path)
    return connection


def finish_request(connection):
    with connection.sock:
        assert connection.getresponse().read()


def test_why_names_the_code_and_the_kind_of_a_goroutines_wait(go):
    front, back = shop(go, "web", f"127.0.0.1:{FRONT}"), server(BACK)
    front.expect("ready")
    tracer = watch("-p", f"{front.pid},{back.pid}")
    # This comes first since it needs no name: asp knows a Go program from its first stack on.
    finish_request(send_request("/news"))
    finish_request(send_request(f"/reorder?from=http://127.0.0.1:{BACK}/nap/800"))
    holder = send_request("/count")
    front.expect("counting")
    start = time.monotonic()
    finish_request(send_request("/pay"))
    waited = time.monotonic() - start
    finish_request(holder)
    result = stop_after_replies(tracer, front)

    asleep = causes_of(result, kind="sleep", function="main.countTill", queued=False)
    assert seconds_in(asleep) > 1
    (behind,) = causes_of(result, kind="sleep", function="main.countTill", queued=True)
    assert 0.5 * waited <= behind["time_ns"] / 1e9 <= waited
    assert re.fullmatch(r"waiting for a lock probably held by another thread, "
                        r"in main.pay \(shop_web.go:\d+\)", behind["chain"][0])
    assert "called from main.reorder (" in causes_of(result, function="nap")[0]["chain"][0]
    assert service_at(result)["long_polls"] == 1
