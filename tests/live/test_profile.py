# SPDX-License-Identifier: MIT
"""asp-profile, against workloads that know where their own time went."""
import os
import pty
import re
import termios
from pathlib import Path

import pytest
from pytest import approx

from harness import (ASP, IN_GUEST, WORKLOADS, Process, asp, defer, run, start_asp, stopped,
                     wait_until)
from profile_support import JSON, let_burn, profile_burn, sampled_share, share, start_burn, total
from stack_tools import FLAMEGRAPH

# Enough samples in a short run for shares to settle, each with its stack.
FAST = ("-F", 199 if IN_GUEST else 1999, "--exact")


def assert_covers(done):
    due = total(done.result.rows("sampling")) + done.result.lost()["missed"]
    assert due * done.period() == done.work.sampled_as(done.cpu_ns, done.period())


@pytest.mark.matrix
def test_samples_fall_where_the_time_goes():
    result = profile_burn("split", 1000 if IN_GUEST else 400, *FAST, *JSON).result
    stacks, functions = result.rows("stacks"), result.rows("functions")
    major, minor = (total(stacks, under=name) for name in ("major_part", "minor_part"))
    assert major / (major + minor) == sampled_share(0.75, major + minor)
    assert share(stacks, "_start") > 0.95
    assert any(row["frames"][-4:] == ["main", "split", "major_part", "spin"] for row in stacks)
    assert set(result.lost()) <= {"missed", "throttled"}

    spin, split = ([row for row in functions if row["function"] == name]
                   for name in ("spin", "split"))
    assert (spin[0]["module"], spin[0]["kernel"]) == ("burn", False)
    assert total(spin, "self") == total([row for row in stacks if row["frames"][-1] == "spin"])
    assert total(split, "total") == total(stacks, under="split")
    assert total(functions, "self") == total(stacks)


@pytest.mark.undisturbed
def test_the_clock_gives_99_samples_a_second_without_a_pmu():
    done = profile_burn("split", 1000, *JSON, disable="pmu")
    sampling = done.sampling()
    assert (sampling["event"], sampling["period"]) == ("cpu-clock", 10**9 // 99)
    assert sampling["samples"] == total(done.stacks())
    assert_covers(done)


@pytest.mark.matrix
def test_kernel_frames_sit_on_the_user_frames_that_led_to_them():
    done = profile_burn("kernel", 500 if IN_GUEST else 100, *FAST, "-d", "-a")
    # Not by read_zero(): on arm64 its callee has no frame record, which hides it from most stacks.
    frames = next(stack for stack in done.result.folded() if "vfs_read_[k]" in stack)
    user, kernel = frames[:frames.index("-")], frames[frames.index("-") + 1:]
    assert user[:2] == ("burn", "_start") and "read_zeros" in user
    assert "vfs_read_[k]" in kernel
    assert all(frame.endswith("_[k]") for frame in kernel)


def test_a_function_with_no_name_is_still_one_function():
    symbols = run("nm", WORKLOADS / "burn").stdout.splitlines()
    (spin,) = [int(line.split()[0], 16) for line in symbols if line.endswith(" spin")]
    result = asp("profile", *FAST, *JSON, "--", WORKLOADS / "burn-stripped", "brief", 200)
    hottest = result.rows("functions")[0]
    assert hottest["function"] == f"burn-stripped+{spin:#x}" and hottest["self_ratio"] > 0.85


def test_one_side_only():
    user = profile_burn("kernel", 100, *FAST, "-U", *JSON)
    assert share(user.stacks(), "read_zeros") > 0.9
    assert not any(row["kernel"] for row in user.result.rows("functions"))
    kernel = profile_burn("split", 100, *FAST, "-K", *JSON)
    assert kernel.stacks()[0]["frames"] == ["[user]"]


def test_intervals_add_up_to_the_time_spent():
    done = profile_burn("split", 400, *FAST, "--interval", "50ms", *JSON, disable="pmu")
    assert len(done.result.reports()) > 3
    assert_covers(done)
    assert total(done.stacks()) == total(done.result.rows("sampling"))


@pytest.mark.matrix
def test_wall_time_is_split_between_work_and_waits():
    if IN_GUEST:
        # The emulated PMU's slow interrupts have had the kernel lower this, for the clock too.
        Path("/proc/sys/kernel/perf_event_max_sample_rate").write_text("100000")
    done = profile_burn("doze", 600, "--wall", *FAST, *JSON)
    stacks = done.stacks()
    waits = [row for row in stacks if row["frames"][-1] == "[off-cpu]_[w]"]
    work = [row for row in stacks if row not in waits]
    assert total(waits, "time_ns", under="doze") >= 20 * 20e6 * 0.9
    assert_covers(done)
    assert total(work, "time_ns") == done.sampling()["samples"] * done.period()
    missed_ns = done.result.lost()["missed"] * done.period()
    assert total(stacks, "time_ns", "work_and_doze") + missed_ns == done.work.wall_time_sampled(
        done.period())
    assert done.function("doze")["off_cpu_ns"] == total(waits, "time_ns", under="doze")


def test_folded_wall_time_is_in_microseconds_with_the_waits_marked(tmp_path):
    done = profile_burn("doze", 600, "--wall", "-F", 199, "--exact")
    folded = done.result.folded()
    period = 10**9 // 199
    missed_ns = period * sum(map(int, re.findall(r"(\d+) \(missed\)", done.result.stderr)))
    assert sum(1000 * us for stack, us in folded.items() if "work_and_doze" in stack) + missed_ns \
        == done.work.wall_time_sampled(period)
    (tmp_path / "wall.folded").write_text(done.result.stdout)
    assert not run("perl", FLAMEGRAPH, tmp_path / "wall.folded").stderr
    assert max((s for s in folded if "doze" in s), key=folded.get)[-1] == "[off-cpu]_[w]"
    assert any(stack[-1] == "spin" for stack in folded)


def test_page_faults_match_perf_stat():
    command = ("setarch", "-R", WORKLOADS / "burn", "faults", 30_000)
    stat = run("perf", "stat", "-x,", "-e", "page-faults", "--", *command)
    theirs = int(stat.stderr.split(",")[0])
    ours = asp("profile", "-e", "page-faults", *JSON, "--", *command)
    assert theirs > 30_000
    assert total(ours.rows("stacks"), "events") == approx(theirs, abs=20)
    assert not ours.lost()


@pytest.mark.matrix
def test_every_page_fault_is_charged_to_its_function():
    stacks = profile_burn("faults", 400, "-e", "page-faults", "--exact", *JSON).stacks()
    assert total(stacks, "events", under="touch_major") == 300
    assert total(stacks, "events", under="touch_minor") == 100


def test_a_period_weighs_each_sample():
    done = profile_burn("faults", 7000, "-e", "page-faults", "-c", 7, "--exact", *JSON, cpus=[0])
    # Their caller has faults of its own, for each page of libc that is not mapped yet.
    assert sum(total(done.stacks(), "samples", under=name)
               for name in ("touch_major", "touch_minor")) == approx(1000, abs=2)
    assert total(done.stacks(), "events") == 7 * total(done.stacks())


@pytest.mark.guest("host", "6.1-amd64")
@pytest.mark.unsanitized
def test_a_flood_is_thinned_to_the_budget_and_still_adds_up():
    faults = 20_000 if IN_GUEST else 150_000
    done = profile_burn("faults", faults, "-e", "page-faults", "--budget", 1, *JSON)
    assert total(done.stacks(), "events") == approx(faults, abs=20)
    assert done.sampling()["stacks_taken"] < faults / 4
    assert not done.result.lost()
    assert "--budget" in done.result.stderr
    assert share(done.stacks(), "touch_pages", "events") > 0.9


def test_samples_that_find_no_room_are_counted_as_lost():
    burn = start_burn("faults", 50_000)
    profile = start_asp("profile", "-p", burn.pid, "-e", "page-faults", "--exact", *JSON)
    with stopped(profile):
        let_burn(burn)
    result = profile.stop()
    assert result.lost()["ring_full"] > 10_000
    assert total(result.rows("stacks")) + result.lost()["ring_full"] == approx(50_000, abs=20)


@pytest.mark.guest("host", "6.12")
def test_short_lived_processes_have_named_leaves():
    count = 10 if IN_GUEST else 50
    result = asp("profile", *FAST, *JSON, "--", WORKLOADS / "burn", "burst", count)
    leaves = [row for row in result.rows("functions") if not row["kernel"] and row["self"]]
    # Debian strips the C library and the dynamic linker of their local functions.
    named = [row for row in leaves if "+0x" not in row["function"] and row["module"]
             or row["module"] and row["module"].startswith(("libc.so", "ld-linux"))]
    assert total([row for row in leaves if row["function"] == "spin"], "self") > count / 2
    assert total(named, "self") / total(leaves, "self") >= 0.95
    assert share(result.rows("stacks"), "[incomplete]") < 0.05


def test_stock_redis_reaches_its_roots(tmp_path):
    redis = Process("redis-server", "--bind", "127.0.0.1", "--save", "", cwd=tmp_path)
    wait_until(lambda: "Ready to accept" in redis.out.text(), "redis")
    profile = start_asp("profile", "-p", redis.pid, *FAST, *JSON)
    run("redis-benchmark", "-h", "127.0.0.1", "-q", "-n", 8000, "-P", 2, "-r", 1000,
        "-t", "set,get,lpush,zadd,lrange_100")
    stacks = profile.stop().rows("stacks")
    rooted = [row for row in stacks if not row["frames"][0].startswith("[")]
    assert total(stacks) > 200
    assert total(rooted) / total(stacks) >= 0.98
    assert share(stacks, "aeMain") > 0.9


@pytest.mark.guest("6.12-amd64")
def test_idle_cpus_are_sampled_only_when_asked():
    def idle_samples(*args):
        result = asp("profile", "-F", 499, "-K", *args, *JSON, "300ms")
        return total([row for row in result.rows("stacks") if row["comm"].startswith("swapper")])

    assert idle_samples() == 0 < idle_samples("-I")


def test_only_the_cpus_and_threads_asked_for():
    cpus = sorted(os.sched_getaffinity(0))[:2]
    burns = [start_burn("split", 100, cpus=[cpu]) for cpu in cpus]
    by_cpu = start_asp("profile", "--comm", "burn", "-C", cpus[1], "--by", "pid,cpu", *FAST, *JSON)
    by_thread = start_asp("profile", "-L", burns[0].pid, "--by", "tid", *FAST, *JSON)
    for burn in burns:
        let_burn(burn)
    assert {(row["pid"], row["cpu"]) for row in by_cpu.stop().rows("stacks")} == {
        (burns[1].pid, cpus[1])}
    assert {row["tid"] for row in by_thread.stop().rows("functions")} == {burns[0].pid}


def test_a_terminal_gets_the_hottest_functions():
    master, terminal = pty.openpty()
    defer(os.close, master)
    termios.tcsetwinsize(terminal, (24, 80))
    run(ASP, "profile", *FAST, "--", WORKLOADS / "burn", "brief", 100, stdout=terminal)
    os.close(terminal)
    lines = os.read(master, 1 << 16).decode().splitlines()
    heading, first = lines[lines.index("Hottest functions") + 1:][:2]
    assert heading.split() == ["SELF", "TOTAL", "FUNCTION", "MODULE"]
    assert first.split()[2:] == ["spin", "burn"]
    assert max(map(len, lines)) <= 80


def test_functions_can_be_ordered_by_total():
    """Page faults have many leaves, so none can tie with main() for the first row."""
    rows = profile_burn("faults", 40000, *FAST, "--sort", "total", *JSON).result.rows("functions")
    totals = [row["total"] for row in rows]
    assert totals == sorted(totals, reverse=True) and rows[0]["self"] < totals[0] / 10


@pytest.mark.parametrize("args, status, advice", [
    (["-F", 99, "-c", 100000], 2, "-F and -c"),
    (["-F", 0], 2, "from 1 up"),
    (["-F", 10**9], 1, "perf_event_max_sample_rate"),
    (["-e", "cpu-clock", "-c", 5], 2, "nanoseconds"),
    (["-e", "no-such-event"], 2, "no-such-event"),
    (["--wall", "-e", "page-faults"], 2, "--wall"),
    (["--wall", "-C", 0], 2, "on no CPU"),
    (["-C", "1-"], 2, "CPU numbers"),
    (["-C", 8000], 1, "no CPU 8000"),
    (["--sort", "name"], 2, "self or total"),
])
def test_bad_options_name_their_remedy(args, status, advice):
    (line,) = asp("profile", *args, "10ms", status=status).stderr.splitlines()
    assert advice in line


def set_online(online):
    Path("/sys/devices/system/cpu/cpu1/online").write_text(str(int(online)))


@pytest.mark.guest("6.1")
def test_a_cpu_that_comes_online_is_sampled():
    defer(set_online, True)
    set_online(False)
    profile = start_asp("profile", "--comm", "burn", "--by", "cpu", *FAST, *JSON)
    set_online(True)
    profile.expect("asp-profile: CPU 1 came online", stderr=True)
    let_burn(start_burn("split", 500, cpus=[1]))
    set_online(False)
    stacks = [row for row in profile.stop().rows("stacks") if row["cpu"] == 1]
    assert total(stacks, under="split") > 0


@pytest.mark.guest("6.12-amd64")
def test_a_cpu_that_was_offline_for_a_moment_is_sampled_again():
    defer(set_online, True)
    profile = start_asp("profile", "--comm", "burn", "-C", 1, *FAST, *JSON)
    with stopped(profile):
        set_online(False)
        set_online(True)
    profile.expect("asp-profile: CPU 1 came online", stderr=True)
    let_burn(start_burn("split", 500, cpus=[1]))
    assert total(profile.stop().rows("stacks"), under="split") > 0
