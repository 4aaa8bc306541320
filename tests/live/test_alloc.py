# SPDX-License-Identifier: MIT
"""asp-alloc, against programs whose allocations are known."""
import collections
import json
import math
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from harness import (WORKLOADS, Cgroup, Process, asp, only_child, run, start_asp, state_of,
                     stopped, wait_until, workload)
from pprof_support import Profile

MB = 1_000_000
ROUNDS = 40
# Each caller in heap_user's `family`, and the size of the blocks that it keeps.
FAMILY = {"by_malloc": 100, "by_big_malloc": 300_000, "by_calloc": 200, "by_realloc": 3000,
          "by_aligned_alloc": 512, "by_posix_memalign": 700, "by_mmap": 65536}
JEMALLOC, TCMALLOC = {"LD_PRELOAD": "libjemalloc.so.2"}, {"LD_PRELOAD": "libtcmalloc_minimal.so.4"}


def start(name="heap_user", **options):
    load = workload(name, **options)
    load.expect("ready")
    return load


def ask(load, command=""):
    load.send(command)
    return [int(word) for word in load.expect("done").split()[1:]]


def trace(pid, *args, **options):
    return start_asp("alloc", "-p", pid, "--format", "json", *args, **options)


def watch(pid, seconds, *args, **options):
    return asp("alloc", "-p", pid, "--format", "json", *args, seconds, **options)


def by_caller(result, field, prefix="by_"):
    """Sums a field of the stacks that pass through each function with that prefix."""
    sums = collections.Counter()
    for row in result.rows("stacks"):
        for name in {name for name in row["frames"] if prefix in name}:
            sums[name] += row[field] or 0
    return dict(sums)


def code_of(pid):
    """The process's executable memory, breakpoints and all."""
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            if " r-xp " in line and "/libc.so" in line:
                low, high = (int(edge, 16) for edge in line.split()[0].split("-"))
                memory.seek(low)
                return hash(memory.read(high - low))
    raise AssertionError("no C library")


def check_family(load, allocator, **options):
    tracer = trace(load.pid, "--exact", **options)
    ask(load, f"family {ROUNDS}")
    result = tracer.stop()
    assert [row["allocator"] for row in result.rows("processes")] == [allocator]
    # by_realloc first takes 8 bytes.
    assert by_caller(result, "calls") == {name: ROUNDS for name in FAMILY} | {
        "by_realloc": 2 * ROUNDS}
    assert by_caller(result, "allocated_bytes") == {
        name: ROUNDS * (size + 8 * (name == "by_realloc")) for name, size in FAMILY.items()}
    assert by_caller(result, "held_bytes") == {
        name: ROUNDS // 2 * size for name, size in FAMILY.items()}
    assert not result.lost()
    return result


@pytest.mark.matrix
def test_every_call_is_counted_even_under_seccomp():
    """A return probe would have it make a system call that kills it."""
    load = start()
    ask(load, "seccomp")
    result = check_family(load, "glibc")
    (row,) = [row for row in result.rows("stacks") if "by_calloc" in row["frames"]]
    assert row["frames"][0] == "_start" and row["frames"][-2] == "by_calloc"
    assert row["size_bytes"]["max"] == 200 and row["lifetime_ns"]["count"] == ROUNDS // 2
    load.wait()


@pytest.mark.parametrize("name, env, allocator", [
    ("heap_user-static", {}, "glibc"), ("heap_user-musl", {}, "musl"),
    ("heap_user-musl-static", {}, "musl"), ("heap_user-jemalloc", {}, "jemalloc"),
    ("heap_user-tcmalloc", {}, "tcmalloc"), ("heap_user", JEMALLOC, "jemalloc"),
    ("heap_user", TCMALLOC, "tcmalloc")])
def test_each_allocator(name, env, allocator):
    check_family(start(name, env=env), allocator)


@pytest.mark.parametrize("env", [{}, JEMALLOC, TCMALLOC], ids=["libstdc++", "jemalloc", "tcmalloc"])
def test_new_and_delete(env):
    load = start("heap_cc", env=env)
    tracer = trace(load.pid, "--exact")
    ask(load)
    result = tracer.stop()
    sizes = {"by_new": 120, "by_new_array": 400_000, "by_aligned_new": 256}
    assert by_caller(result, "calls") == {name: 100 for name in sizes}
    assert by_caller(result, "held_bytes") == {name: 50 * size for name, size in sizes.items()}
    assert set(sizes) <= {row["function"] for row in result.rows("callers")}


def test_rust_and_the_four_types_of_pprof(tmp_path):
    load = start("heap_rs")
    tracer = start_asp("alloc", "-p", load.pid, "--exact", "--interval", "50ms",
                       "-o", tmp_path / "heap.pb.gz")
    ask(load)
    time.sleep(0.15)  # what is held must count once, however many intervals pass
    tracer.stop()
    profile = Profile(tmp_path / "heap.pb.gz")
    assert profile.types == ["alloc_objects/count", "alloc_space/bytes[dflt]",
                             "inuse_objects/count", "inuse_space/bytes"]
    assert [profile.total(kind.split("/")[0], "heap_rs::by_vector")
            for kind in profile.types] == [100, 500_000, 50, 250_000]


def test_a_command_is_seen_from_its_first_call_and_drawn(tmp_path, browser):
    (tmp_path / "input").write_text(f"family {ROUNDS}\n")
    with open(tmp_path / "input") as commands:
        asp("alloc", "--exact", "--leaks", "-o", tmp_path / "run.asp", "--",
            WORKLOADS / "heap_user", stdin=commands)
    result = asp("report", tmp_path / "run.asp", "--format", "json")
    assert by_caller(result, "held_bytes")["by_calloc"] == ROUNDS // 2 * 200
    held = result.rows("held")[0]
    assert sum(held[f"under_{age}s_bytes"] for age in (1, 10, 60)) == held["held_bytes"] > 0
    asp("report", tmp_path / "run.asp", "-o", tmp_path / "run.html")
    browser.open(tmp_path / "run.html")
    for graph, field in ("heap", "held_bytes"), ("allocations", "allocated_bytes"):
        total = sum(row[field] or 0 for row in result.rows("stacks"))
        assert f"{total / 2**20:.3g} MiB" in browser.each(f"#{graph}")[0]
    # By its name, by_big_malloc is a wrapper.
    for table in "held", "allocators":
        assert "run_family" in browser.each(f"#{table} tbody tr")[0]


def test_blocks_stay_held_when_reports_of_mappings_are_lost():
    load = start(cpus=[0])
    tracer = trace(load.pid, "--exact", "--interval", "50ms")
    ask(load, f"family {ROUNDS}")
    with stopped(tracer):
        run(sys.executable, "-c", "import mmap\nfor _ in range(20000): mmap.mmap(-1, 1, prot=5)",
            cpus=[0])
    while not json.loads(tracer.expect("{"))["lost"]["mappings"]:
        run("true", cpus=[0])
    result = tracer.stop()
    assert by_caller(result, "held_bytes")["by_calloc"] == ROUNDS // 2 * 200
    assert result.rows("processes")[-1]["allocator"] == "glibc"


def test_windows_with_a_perf_event_for_each_probe():
    load = start()
    load.send("shares")
    tracer = trace(load.pid, "--interval", "100ms", "--budget", 20, disable="uprobe_multi")
    windows, callers = 0, []
    while not (windows and callers):
        tables = json.loads(tracer.expect("{"))["tables"]
        windows += tables["probing"][0]["windows"]
        callers = [row for row in tables["callers"] if row["function"] == "take_60"]
    assert "estimated from" in tracer.stop().stderr
    assert callers[0]["size_bytes"]["mean"] == 600


def test_an_interval_without_a_window_has_no_rate():
    load = start()
    load.send("shares")
    tracer = trace(load.pid, "--interval", "50ms")
    windows = 0
    while True:
        tables = json.loads(tracer.expect("{"))["tables"]
        windows += tables["probing"][0]["windows"]
        if windows and not tables["probing"][0]["probed_ns"]:
            break
    assert tables["processes"][0]["bytes_per_second"] is None


def test_shares_of_bytes_while_probing_part_of_the_time():
    load = start()
    load.send("shares")
    tracer = trace(load.pid, "--interval", "200ms", "--budget", 20)
    windows, samples = 0, collections.Counter()
    while samples.total() < 4000:
        tables = json.loads(tracer.expect("{"))["tables"]
        (probing,) = tables["probing"]
        # The period of sampling has settled by then. Each interval counts as its samples do.
        if windows >= 2:
            samples.update({row["function"]: probing["samples"] * (row["share"] or 0)
                            for row in tables["callers"]})
        windows += probing["windows"]
    assert "estimated from" in tracer.stop().stderr
    for name, share in {"take_60": 0.6, "take_30": 0.3, "take_10": 0.1}.items():
        assert math.isclose(samples[name] / samples.total(), share, abs_tol=0.05)


def test_there_are_shares_but_no_rates_under_a_cpu_quota():
    cgroup = Cgroup()
    cgroup.set_quota(20, period_us=20_000)
    load = start(cgroup=cgroup)
    load.send("shares")
    tracer = trace(load.pid, "--interval", "100ms", "--budget", 20)
    wait_until(lambda: "it is short of CPU" in tracer.err.text(), "the warning")
    while True:
        tables = json.loads(tracer.expect("{"))["tables"]
        if tables["callers"] and tables["callers"][0]["bytes_per_second"] is None:
            break
    tracer.stop()
    assert tables["processes"][0]["calls_per_second"] is None
    assert math.isclose(sum(row["share"] for row in tables["callers"]), 1, rel_tol=1e-6)


@pytest.mark.undisturbed
def test_a_leak_behind_churn_that_outlives_the_windows():
    """Blocks of one size pass addresses between the two callers, and most frees go unseen."""
    load = start()
    load.send("leak 50000")
    load.expect("full")
    result = watch(load.pid, 4, "--leaks", "--lines", "--budget", 25)
    line = 1 + next(number for number, text in enumerate(
        (Path(__file__).parent.parent / "workloads/heap_user.c").read_text().split("\n"))
        if "/* the leak */" in text)
    (leak,) = result.rows("leaks")
    assert result.rows("probing")[0]["windows"]
    assert (leak["verdict"], leak["function"]) == ("leak", f"remember_session (heap_user.c:{line})")
    assert math.isclose(leak["bytes_per_second"], MB, rel_tol=0.25)
    assert result.rows("held")[0]["function"] == leak["function"]


@pytest.mark.undisturbed
def test_a_leak_in_a_python_extension():
    load = Process(sys.executable, WORKLOADS / "gallery.py")
    load.expect("ready")
    result = watch(load.pid, 3, "--leaks", "--budget", 25)
    leak = result.rows("leaks")[0]
    assert (leak["verdict"], leak["function"]) == ("leak", "scale_image")
    assert leak["frames"][-3].startswith("make_thumbnail")
    assert math.isclose(leak["bytes_per_second"], MB, rel_tol=0.25)
    assert "Python's garbage-collected heap" in result.stderr


def test_a_full_cache_is_no_leak_though_no_new_block_is_freed():
    load = start()
    load.send("cache 100000")
    load.expect("full")
    result = watch(load.pid, 1, "--leaks", "--budget", 25)
    assert by_caller(result, "allocated_bytes", "remember_session")["remember_session"] > 0
    assert not result.rows("leaks") and "no leak" in result.stderr


def test_redis_with_a_full_cache_has_no_leak(tmp_path):
    socket = tmp_path / "socket"
    server = Process("redis-server", "--port", 0, "--unixsocket", socket, "--save", "",
                     "--maxmemory", "4mb", "--maxmemory-policy", "allkeys-lru")
    wait_until(socket.exists)
    Process("redis-benchmark", "-s", socket, "-t", "set", "-r", 10**8, "-d", 500, "-c", 4, "-l",
            stdout=subprocess.DEVNULL)

    def evicted():
        stats = run("redis-cli", "-s", socket, "info", "stats").stdout
        return int(stats.split("evicted_keys:")[1].split()[0])

    wait_until(lambda: evicted() > 10_000, "the cache to turn over")
    result = watch(server.pid, 2, "--leaks", "--budget", 25)
    (process,) = result.rows("processes")
    assert process["allocator"] == "jemalloc" and result.rows("callers")
    assert not result.rows("leaks")


def test_go_runs_on_and_its_heap_shows_by_page_faults():
    load = start("heap_go")
    tracer = trace(load.pid, "--leaks")
    ask(load)
    result = tracer.stop()
    leak = result.rows("leaks")[0]
    assert leak["verdict"] in ("growth", "uneven growth") and "main.recordVisit" in leak["frames"]
    assert by_caller(result, "calls", "c_scratch")["c_scratch"] > 0
    assert "Go's garbage-collected heap" in result.stderr
    assert load.popen.poll() is None


def test_coroutines_that_share_a_stack_run_on():
    load = start()
    tracer = trace(load.pid, "--exact")
    assert ask(load, "switch 200")[0] == 200
    result = tracer.stop()
    assert by_caller(result, "calls", "coroutine") == {"coroutine": 200}
    assert by_caller(result, "held_bytes", "coroutine") == {"coroutine": 2 * 50}


def test_no_breakpoint_is_left_in_a_fork_a_bystander_or_after_a_kill():
    load, bystander = start(), start()
    clean = code_of(load.pid)
    tracer = trace(load.pid, "--exact")
    assert code_of(load.pid) != clean
    assert code_of(bystander.pid) == clean
    child = ask(load, "fork")[0]
    wait_until(lambda: code_of(child) == clean, "the fork to be rid of its breakpoints")
    assert code_of(load.pid) != clean
    tracer.stop(signal.SIGKILL, status=-signal.SIGKILL)
    wait_until(lambda: code_of(load.pid) == clean, "the breakpoints to go")


def test_the_probes_are_out_while_asp_is_suspended():
    load = start()
    clean = code_of(load.pid)
    # Only a job can be suspended: a process group that is apart from its parent's.
    as_job = "import subprocess, sys; sys.exit(subprocess.call(sys.argv[1:], process_group=0))"
    shell = trace(load.pid, "--exact", under=[sys.executable, "-c", as_job])
    pid = only_child(shell.pid)
    os.kill(pid, signal.SIGTSTP)
    wait_until(lambda: state_of(pid) == "T", "asp to be suspended")
    assert code_of(load.pid) == clean
    os.kill(pid, signal.SIGCONT)
    wait_until(lambda: code_of(load.pid) != clean, "the breakpoints to come back")
    os.kill(pid, signal.SIGINT)
    assert "estimated from" in shell.wait().stderr


def test_an_idle_process_does_not_grow_by_being_probed():
    result = watch(start().pid, 0.1)
    assert result.rows("processes")[0]["growth_bytes_per_second"] == 0
    assert "saw no allocations" in result.stderr and "give --comm" in result.stderr


def test_a_process_that_joins_the_target_is_probed():
    cgroup = Cgroup(None)
    tracer = start_asp("alloc", "--cgroup", cgroup.path, "--exact", "--format", "json")
    load = start()
    clean = code_of(load.pid)
    cgroup.add(load.pid)
    wait_until(lambda: code_of(load.pid) != clean, "the breakpoints")
    assert [row["allocator"] for row in tracer.stop().rows("processes")] == ["glibc"]


def test_a_process_that_cannot_be_measured_is_not_said_to_have_no_leak():
    headless = Process(sys.executable, "-c", """if True:
        import ctypes, threading
        threading.Thread(target=input).start()
        ctypes.CDLL(None).pthread_exit(0)""")
    wait_until(lambda: state_of(headless.pid) == "Z")
    assert "no process could be measured" in asp("alloc", "--leaks", "-p", headless.pid, 1.1).stderr


def test_all_places_no_probe_and_shows_page_faults():
    load = start()
    clean = code_of(load.pid)
    tracer = start_asp("alloc", "--all", "--format", "json")
    assert code_of(load.pid) == clean
    load.send("cache 100000")
    load.expect("full")
    top = tracer.stop().rows("callers")[0]
    assert (top["comm"], top["function"], top["source"]) == (
        "heap_user", "remember_session", "faults")
    assert top["calls_per_second"] is None


def test_leaks_needs_a_target_and_a_whole_run():
    assert "give -p" in asp("alloc", "--leaks", status=2).stderr
    assert "leave out --interval" in asp("alloc", "--leaks", "-p", 1, "--interval", 1,
                                         status=2).stderr
