# SPDX-License-Identifier: MIT
"""asp-offcpu's accounts: every wait counts once, under the right stack."""
import fcntl
import os
import re
import signal
import time
import xml.etree.ElementTree as ElementTree
from pathlib import Path

import pytest
from footprint import cpu_seconds, status_bytes
from harness import PLACE, Process, asp, defer, run, start_asp, wait_until, workload
from peers import bench_beside_peers
from pytest import approx
from stack_tools import FLAMEGRAPH
from waits import LAST_CPU, MS, play, ready, schedstat, spinning, threads_of, time_in, trace
from withheld import assert_nothing_else_lost, assert_unless_withheld, with_none_withheld

SITES = "many_short", "some_medium", "one_long"
VHOST_SET_OWNER = 0xAF01
SWITCH_OUT_ONLY = "irq_work_entry,sched_exit_tp,kprobe"


def check_mixed(*args, points=3, **options):
    target = ready("mixed", 40)
    tracer = trace("offcpu", target, "-v", *args, **options)
    measured = play(target)
    result = tracer.stop()
    rows = result.rows("stacks")
    if time_in(rows, "[lost]") > sum(measured) / 100:  # as when the one long wait went unseen
        with_none_withheld(result)
    seen = [time_in(rows, "main", site) for site in SITES]
    for ours, theirs in zip(seen, measured):
        assert ours / sum(seen) == approx(theirs / sum(measured), abs=points / 100)
    assert_nothing_else_lost(result, events=2400)
    return result, sum(seen) / sum(measured)


@pytest.mark.undisturbed
@pytest.mark.unsanitized  # whose cost would use up the budget for stacks
@pytest.mark.parametrize("args", [[], ["--exact"], ["--interval", "50ms"]], ids=" ".join)
def test_shares_and_total_match_the_workloads_own_timing(args):
    _, total = check_mixed(*args)
    assert total == approx(1, abs=0.02)


def check_method(name, disable=None):
    # Emulation makes the switch itself last long enough for the two clocks to disagree.
    result, total = check_mixed("--exact", points=5, disable=disable)
    assert total == approx(1, abs=0.1)
    assert f"stacks of waits: {name}" in result.stderr
    for row in result.rows("stacks"):
        assert not re.search("bpf|trace|kprobe|int3|brk_handler|irq_work",
                             " ".join(row["frames"])), PLACE


@pytest.mark.matrix
def test_the_best_method():
    check_method("a self-interrupt" if os.uname().machine == "x86_64" else "kprobe")


def test_the_fallback_on_sched_exit_tp():
    check_method("sched_exit_tp", disable="irq_work_entry")


@pytest.mark.guest("6.1-amd64")
def test_the_fallback_on_a_kprobe():
    check_method("kprobe", disable="irq_work_entry")


@pytest.mark.guest("6.1-amd64")
def test_a_cpu_that_comes_online_gets_stacks_too():
    online = Path("/sys/devices/system/cpu/cpu1/online")
    online.write_text("0")
    defer(online.write_text, "1")
    target = ready("mixed", 40)
    tracer = trace("offcpu", target, "--exact")
    online.write_text("1")
    os.sched_setaffinity(target.pid, [1])
    long_ns = play(target)[2]
    result = tracer.stop()
    assert time_in(result.rows("stacks"), "one_long") == approx(long_ns, rel=0.1)
    assert result.lost()["unseen"] > 0


@pytest.mark.guest("6.12-amd64")
def test_a_vhost_worker_has_no_user_stack():
    run("modprobe", "vhost_net")
    with open("/dev/vhost-net", "r+b", buffering=0) as device:
        fcntl.ioctl(device, VHOST_SET_OWNER)
        result = asp("offcpu", "--tid", threads_of(os.getpid())[-1], "--format", "json",
                     "--duration", "200ms")
    (row,) = result.rows("stacks")
    assert row["comm"].startswith("vhost-") and row["frames"][0].startswith("ret_from_fork")


@pytest.mark.matrix
def test_the_last_fallback():
    result, total = check_mixed("--exact", points=5, disable=SWITCH_OUT_ONLY)
    assert total == approx(1, abs=0.1)
    assert "stacks of waits: sched_switch alone" in result.stderr


def test_the_last_fallback_catches_a_long_wait_among_many_unsampled():
    target = ready("mixed", 40)
    tracer = trace("offcpu", target, "--budget", "0.2", disable=SWITCH_OUT_ONLY)
    long_ns = play(target)[2]
    result = tracer.stop()
    seen_ns = time_in(result.rows("stacks"), "one_long")
    assert_unless_withheld(seen_ns == approx(long_ns, rel=0.05), result, (seen_ns, long_ns))


@pytest.mark.parametrize("disable", [None, SWITCH_OUT_ONLY])
def test_a_threads_total_is_exact_however_few_stacks_are_taken(disable):
    target = ready("mixed", 30)
    tracer = trace("offcpu", target, "--budget", "0.01", disable=disable)
    ran_ns = -schedstat(target.pid)[0]
    play(target)
    ran_ns += schedstat(target.pid)[0]
    result = tracer.stop()
    waited_ns = result.report()["duration_ns"] - ran_ns
    assert time_in(result.rows("stacks")) == approx(waited_ns, rel=0.02)


@pytest.mark.matrix
def test_a_deadlock_from_before_the_start_fills_every_interval():
    target = ready("deadlock")
    tracer = trace("offcpu", target, "--by", "tid", "--interval", "200ms")
    for _ in range(2):
        tracer.expect("{")
    result = tracer.stop()
    for report in result.reports():
        stuck = [row for row in report["tables"]["stacks"] if "take_both" in row["frames"]]
        assert sorted(row["tid"] for row in stuck) == threads_of(target.pid)[1:]
        assert {row["time_ns"] for row in stuck} == {report["duration_ns"]}
    assert "whole stacks for 100.0%" in result.stderr.splitlines()[-1]


def test_twelve_thousand_threads_add_up():
    target = ready("dozers", 12_000)
    result = asp("offcpu", "-p", target.pid, "--by", "tid", "--format", "json", 2)
    rows, window = result.rows("stacks"), result.report()["duration_ns"]
    assert len({row["tid"] for row in rows}) == 12_001
    assert time_in(rows) == approx(12_001 * window, rel=0.01)
    assert max(row["time_ns"] for row in rows) <= window
    # How many of them get a stack depends on the CPU that asp gets.
    assert time_in(rows, "doze") + time_in(rows, "[unsampled]") > 0.99 * time_in(rows)
    assert time_in(rows, "doze") > 0.1 * time_in(rows)


@pytest.mark.undisturbed
def test_exact_keeps_every_one_of_8192_paths():
    target = ready("paths")
    tracer = trace("offcpu", target, "--exact", "-U")
    play(target)
    result = tracer.stop()
    turns = {tuple(frame for frame in row["frames"] if frame.startswith("go_"))
             for row in result.rows("stacks")}
    missing = 8192 - len({path for path in turns if len(path) == 13})
    # Where the kernel keeps a switch from the probe, that sleep must show as lost.
    assert 0 <= missing <= min(16, round(time_in(result.rows("stacks"), "[lost]") / (2 * MS)))
    assert missing <= result.lost()["unseen"]
    assert_nothing_else_lost(result, events=8192)


def test_stacks_that_find_no_room_are_counted_and_their_time_is_kept():
    target = ready("rally", 20_000)
    tracer = trace("offcpu", target, "--exact", "--by", "tid")
    tracer.send_signal(signal.SIGSTOP)
    play(target)
    tracer.send_signal(signal.SIGCONT)
    result = tracer.stop()
    assert result.lost()["ring_full"] > 10_000
    assert time_in(result.rows("stacks"), "[lost]") > 0
    assert f"lost {result.lost()['ring_full']} (ring_full)" in result.stderr.splitlines()[-1]


def own_cpu_share(*args):
    target = ready("rally", 10**9, cpus=LAST_CPU)
    target.send()
    tracer = trace("offcpu", target, *args)
    time.sleep(1)
    start, spent = time.monotonic(), cpu_seconds(tracer)
    time.sleep(1.5)
    share = (cpu_seconds(tracer) - spent) / (time.monotonic() - start)
    assert time_in(tracer.stop().rows("stacks"), "await_ball") > 0
    target.stop(signal.SIGKILL, status=None)
    return share


def test_brief_processes_that_go_unsampled_come_with_the_remedy():
    script = "for i in $(seq 300); do sleep 0.002; done"
    result = asp("offcpu", "--comm", "sleep", "--by", "pid", "--budget", "0.01", "--format", "json",
                 "--", "sh", "-c", script)
    assert time_in(result.rows("stacks"), "[unsampled]") > 0
    assert "raise --budget" in result.stderr


@pytest.mark.unsanitized
def test_the_samples_of_some_brief_processes_stand_for_all():
    """The split's error depends on the periods that the budget chose. A unit test fixes those."""
    target = workload("many_waiters", "processes", 400, 4)
    target.expect("ready")
    tracer = start_asp("offcpu", "--comm", "many_waiters", "--state", "sleep", "--budget", "2",
                       "--format", "json")
    target.send()
    target.expect("done")
    result = tracer.stop()
    rows, (coverage,), (sampling,) = map(result.rows, ("stacks", "coverage", "sampling"))
    common, rare = time_in(rows, "common_path"), time_in(rows, "rare_path")
    assert common + rare >= 0.95 * 1600 * 20 * MS and common and rare
    assert 0 < sampling["estimated_ns"] < coverage["whole_ns"]
    assert "estimated from other threads" in result.stderr


def test_a_wall_clock_profile_says_how_much_is_estimated():
    target = workload("many_waiters", "processes", 400, 2)
    target.expect("ready")
    tracer = start_asp("profile", "--wall", "--comm", "many_waiters", "--budget", "1",
                       "--format", "json")
    target.send()
    target.expect("done")
    result = tracer.stop()
    (coverage,), (sampling,) = result.rows("coverage"), result.rows("sampling")
    assert 0 < sampling["estimated_ns"] < coverage["whole_ns"]
    assert "estimated from other threads" in result.stderr


@pytest.mark.unsanitized
def test_the_budget_caps_asps_own_cpu():
    assert own_cpu_share("--budget", "2") < 0.02 < own_cpu_share("--exact")


@pytest.mark.parametrize("state, sites", [
    ("io", {"wait_uninterruptibly"}), ("2", {"wait_uninterruptibly"}),
    ("sleep", {"wait_interruptibly"}), ("preempted", {"compute"}), ("0", {"compute"}),
    ("io,preempted", {"wait_uninterruptibly", "compute"}),
])
def test_state_selects_waits(state, sites):
    ready("spin", cpus=LAST_CPU)
    target = ready("states", cpus=LAST_CPU)
    tracer = trace("offcpu", target, "--state", state, "--exact")
    play(target)
    rows = tracer.stop().rows("stacks")
    # On the side, a thread can be preempted anywhere, and wait for a page of its code anywhere.
    preempted = [row for row in rows if row["reason"] == "preempted"]
    blocked = [row for row in rows if row["reason"] not in ("preempted", "page_in")]
    times = {"wait_uninterruptibly": time_in(blocked, "wait_uninterruptibly"),
             "wait_interruptibly": time_in(blocked, "wait_interruptibly"),
             "compute": time_in(preempted, "compute")}
    assert {site for site, time_ns in times.items() if time_ns} == sites


def test_block_time_limits():
    target = ready("mixed", 10)
    tracer = trace("offcpu", target, "-m", "9000", "-M", "300ms", "--exact")
    short_ns, medium_ns, _ = play(target)
    rows = tracer.stop().rows("stacks")
    assert time_in(rows, "some_medium") == approx(medium_ns, rel=0.1)
    assert time_in(rows, "one_long") < 100 * MS
    # Of the 600 naps of 0.2 ms, those that a busy machine stretches past the limit do count.
    assert short_ns - time_in(rows, "many_short") > 0.8 * 600 * 0.2 * MS


@pytest.mark.matrix
def test_wakers_are_threads_or_interrupts_and_never_bystanders():
    target = ready("slow-rally", 40, cpus=LAST_CPU)
    tracer = trace("offcpu", target, "--wakers", "--exact")
    with spinning(1, "bystander", cpus=LAST_CPU):
        play(target)
    rows = tracer.stop().rows("stacks")
    by_returner = [row for row in rows if row["waker_comm"] == "returner"
                   and {"return_balls", "hit_ball"} <= set(row["waker_frames"])]
    assert time_in(by_returner, "main", "await_ball") > 0.8 * time_in(rows, "main", "await_ball")
    naps = [row for row in rows if "do_nanosleep" in row["frames"] and row["waker_comm"]]
    assert {row["waker_comm"] for row in naps} == {"[interrupt]"}
    assert not any("compute" in row["waker_frames"] for row in naps)


def test_the_least_capabilities_tell_an_interrupt_from_a_waker():
    target = ready("slow-rally", 40)
    tracer = trace("offcpu", target, "--wakers", "--exact", caps=["bpf", "perfmon"])
    play(target)
    rows = tracer.stop().rows("stacks")
    naps = [row for row in rows if "do_nanosleep" in row["frames"] and row["waker_comm"]]
    assert {row["waker_comm"] for row in naps} == {"[interrupt]"}


def test_folded_lines_follow_bcc():
    target = ready("slow-rally", 40)
    tracer = start_asp("offcpu", "-p", target.pid, "-d", "--wakers")
    play(target)
    lines = [";".join(frames) for frames in tracer.stop().folded()]
    shape = r"waits;_start;.*;main;.*await_ball;.*;-;.*pipe_read;.*;--;.*hit_ball;.*;returner"
    assert any(re.fullmatch(shape, line) for line in lines)


@pytest.mark.parametrize("flag, user, kernel", [("-U", True, False), ("-K", False, True)])
def test_one_side_only(flag, user, kernel):
    target = ready("deadlock")
    frames = {frame for stack in asp("offcpu", "-t", target.pid, flag, 0.05).folded()
              for frame in stack}
    assert ("main" in frames, "vfs_read" in frames) == (user, kernel)


@pytest.mark.guest("6.1-amd64")
def test_system_wide_has_kernel_threads_but_not_the_idle_task():
    result = asp("offcpu", "-k", "--by", "pid", "--format", "json", 0.5)
    names = {row["comm"] for row in result.rows("stacks")}
    assert "kthreadd" in names
    assert not any(name.startswith(("swapper", "python", "asp")) for name in names)
    assert max(row["time_ns"] for row in result.rows("stacks")) <= result.report()["duration_ns"]


def test_a_name_that_is_not_text_stays_one_frame():
    name = os.fsdecode(b"a;<b>\n\x1b[1m\xff 12\xc3")
    target = ready("deadlock", 0, name)
    assert {stack[0] for stack in asp("offcpu", "-p", target.pid, 0.05).folded()} \
        == {"a_<b>??[1m? 12?"}
    rows = asp("offcpu", "-p", target.pid, "--format", "json", 0.05).rows("stacks")
    assert {row["comm"] for row in rows} == {"a;<b>\n\x1b[1m? 12?"}
    assert "\x1b" not in asp("offcpu", "-p", target.pid, "--format", "text", 0.05).stdout


def test_stock_redis_has_whole_stacks_and_a_flame_graph(tmp_path):
    socket = tmp_path / "socket"
    server = Process("redis-server", "--port", 0, "--unixsocket", socket, "--dir", tmp_path,
                     "--appendonly", "yes", "--appendfsync", "always", "--save", "")
    wait_until(socket.exists)
    Process("redis-benchmark", "-s", socket, "-t", "set", "-n", 10**8, "-q")
    result = asp("offcpu", "-p", server.pid, "--by", "tid", "-o", tmp_path / "out.folded", 2)
    folded = result._replace(stdout=(tmp_path / "out.folded").read_text()).folded()

    assert {int(stack[0].split("/")[1]) for stack in folded} == set(threads_of(server.pid))
    main = {stack: us for stack, us in folded.items() if stack[0].endswith(f"/{server.pid}")}
    assert sum(us for stack, us in main.items() if "main" in stack) >= 0.95 * sum(main.values())
    assert any("flushAppendOnlyFile" in stack for stack in main)

    graph = run("perl", FLAMEGRAPH, tmp_path / "out.folded")
    assert graph.stderr == ""
    texts = ElementTree.fromstring(graph.stdout).itertext()
    assert any(text.startswith("aeMain") for text in texts)


@pytest.mark.unsanitized
def test_one_process_takes_under_64_mb():
    tracer = trace("offcpu", ready("slow-rally", 0), "--interval", "100ms")
    tracer.expect("{")
    assert status_bytes(tracer.pid, "VmHWM") < 64 << 20


@pytest.mark.guest("instructions-6.1", "instructions-6.12")
@pytest.mark.timeout(300)
def test_the_instructions_of_a_switch_are_counted_beside_offcputime(capsys):
    assert "asp's cost over its peer's" in bench_beside_peers("offcpu:instructions", capsys)
