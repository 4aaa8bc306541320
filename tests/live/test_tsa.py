# SPDX-License-Identifier: MIT
"""asp-tsa, against threads planted in each state."""
import os
import signal
from pathlib import Path

import pytest
from disks import slow_disk
from harness import (ASP, IN_GUEST, WORKLOADS, Cgroup, Process, asp, defer, run, start_asp,
                     stolen_ns, stopped, wait_until)
from tsa_support import (STATES, assert_books_balance, by_name, plant, total, tsa,
                         wait_until_asleep)
from withheld import assert_nothing_else_lost

SLEEPERS = {
    "network_ns": ["socket_read", "socket_recv"],
    "other_ns": ["pipe"],
    "lock_ns": ["mutex", "timed_mutex", "pi_mutex", "robust_mutex", "rwlock_read", "rwlock_write",
                "file_lock"],
    "idle_ns": ["accept", "poll", "epoll", "eventfd", "timer", "condition", "semaphore", "barrier",
                "join"],
}
ROLES = [role for roles in SLEEPERS.values() for role in roles]


def assert_classed(rows, share):
    for field, roles in SLEEPERS.items():
        for row in (rows[role] for role in roles):
            asleep = total(row) - row["executing_ns"] - row["runnable_ns"]
            assert row[field] >= share * asleep > 0, row


@pytest.mark.matrix
def test_tsa_classes_waits_that_began_before_and_after_the_start():
    before, after = plant(*ROLES), plant()
    wait_until_asleep(before.pid)
    tracer = start_asp("tsa", "-p", f"{before.pid},{after.pid}", "--format", "json",
                       "--interval", "400ms")
    after.send(" ".join(ROLES))
    after.expect("ready")
    wait_until_asleep(after.pid)
    # An interval may have ended that is not printed yet, and so the one after it begun.
    whole = tracer.out.text().count("\n") + 2
    wait_until(lambda: tracer.out.text().count("\n") > whole, "a whole interval")
    result = tracer.stop()

    report = result.reports()[whole]
    assert_books_balance(report)
    for process in before, after:
        rows = [row for row in report["tables"]["threads"] if row["pid"] == process.pid]
        assert_classed(by_name(rows), 0.99)
    assert_nothing_else_lost(result, events=100)


def schedstats(pid):
    """Each thread's time on a CPU and waiting for one, once none is in the middle of either."""
    os.kill(pid, signal.SIGSTOP)
    tasks = list(Path(f"/proc/{pid}/task").iterdir())
    wait_until(lambda: all("(stopped)" in (task / "status").read_text() for task in tasks))
    return {int(task.name): [int(word) for word in (task / "schedstat").read_text().split()[:2]]
            for task in tasks}


@pytest.mark.matrix
def test_tsa_executing_and_runnable_match_schedstat():
    planted = plant("spin", "in_kernel", cpus=[0])
    before = schedstats(planted.pid)
    tracer = start_asp("tsa", "-p", planted.pid, "--format", "json")
    stolen = -stolen_ns()
    planted.send_signal(signal.SIGCONT)
    run("sleep", 1)
    after = schedstats(planted.pid)
    stolen += stolen_ns()
    report = tracer.stop().report()

    assert_books_balance(report)
    rows = by_name(report["tables"]["threads"])
    # An emulated CPU can stall between the scheduler's reading of the clock and the probe's.
    floor = 0.75 if IN_GUEST else 0.95
    for row in rows["spin"], rows["in_kernel"]:
        ran, waited = (end - start for start, end in zip(before[row["tid"]], after[row["tid"]]))
        # The kernel leaves out the wait of a thread preempted on its way to sleep,
        assert floor * waited <= row["runnable_ns"] <= 1.3 * waited
        # and what a hypervisor or interrupts took.
        assert floor * ran <= row["executing_ns"] <= 1.5 * ran + stolen
        assert row["other_ns"] > 0, "it was stopped at both ends"
    assert rows["spin"]["user_ns"] > 0.8 * rows["spin"]["executing_ns"]
    assert rows["in_kernel"]["system_ns"] > 0.8 * rows["in_kernel"]["executing_ns"]


@pytest.mark.matrix
def test_tsa_tells_throttling_from_a_busy_cpu():
    cgroup = Cgroup()
    cgroup.set_quota(10)
    limited = plant("spin", cgroup=cgroup, cpus=[0])
    bystander = plant("spin", cpus=[0], under=["nice", "-n", "19"])
    with stopped(limited), stopped(bystander):
        tracer = start_asp("tsa", "-p", f"{limited.pid},{bystander.pid}", "-P", "--format", "json")
        before = cgroup.throttled_ns()
    wait_until(lambda: cgroup.throttled_ns() - before > 2e9, "two seconds of throttling")
    with stopped(bystander), stopped(limited):
        throttled = cgroup.throttled_ns() - before
        rows = {row["pid"]: row for row in tracer.stop().rows("threads")}

    assert rows[limited.pid]["throttled_ns"] == pytest.approx(throttled, rel=0.3)
    assert rows[bystander.pid]["throttled_ns"] == 0
    assert rows[bystander.pid]["queued_ns"] > 0


def end(process):
    process.send_signal(signal.SIGKILL)
    process.wait(status=None)


@pytest.mark.guest
def test_tsa_tells_swapping_page_ins_disk_and_kernel_locks_apart():
    device = slow_disk(20, "memory_backed=1", "gb=1").path
    run("mkswap", device, 16384)
    run("swapon", device)
    defer(run, "swapoff", device)
    env = {"STATES_FILE": device}
    planted = [plant("swapping"), plant("disk", "page_in", env=env),
               plant("kernel_lock", "kernel_lock", "kernel_lock", env=env)]
    for process in planted:
        defer(end, process)
    pids = ",".join(str(process.pid) for process in planted)
    report = tsa("-p", pids, "--by", "comm", duration="1.5s").report()

    rows = by_name(report["tables"]["threads"])
    for role, field in ("swapping", "swapping_ns"), ("disk", "disk_ns"), ("page_in", "page_in_ns"):
        row = rows[role]
        assert total(row) == pytest.approx(report["duration_ns"], rel=0.01)
        assert row[field] > 0.9 * (total(row) - row["executing_ns"] - row["runnable_ns"]) > 0, row
    assert rows["kernel_lock"]["lock_ns"] > rows["kernel_lock"]["disk_ns"] > 0


@pytest.mark.guest("amd64")
def test_tsa_does_not_take_a_reader_of_the_kernel_log_for_disk_io():
    reader = Process("dd", "if=/proc/kmsg", "of=/dev/null")
    wait_until(lambda: "syslog" in Path(f"/proc/{reader.pid}/wchan").read_text())
    (row,) = tsa("-p", reader.pid).rows("threads")
    assert row["idle_ns"] > 0 == row["disk_ns"]


def test_tsa_tells_page_ins_from_reads_without_kallsyms(tmp_path):
    file = tmp_path / "data"
    with file.open("wb") as data:
        data.write(os.urandom(1 << 20))
        os.fsync(data.fileno())
    loop = run("losetup", "--find", "--show", file).stdout.strip()
    defer(run, "losetup", "--detach", loop)
    planted = plant("disk", "page_in", env={"STATES_FILE": loop})
    defer(end, planted)
    rows = by_name(tsa("-p", planted.pid, caps=["bpf", "perfmon"]).rows("threads"))

    assert rows["disk"]["disk_ns"] > 0.9 * rows["disk"]["sleeping_ns"]
    assert rows["page_in"]["page_in_ns"] > 0.5 * rows["page_in"]["sleeping_ns"]


@pytest.mark.matrix
def test_tsa_counts_threads_that_start_and_exit_for_their_lives_only():
    planted = plant()
    tracer = start_asp("tsa", "-p", planted.pid, "--format", "json", "--interval", "50ms")
    planted.send("brief brief brief")
    lives = dict(map(int, planted.expect("lived").split()[1:]) for _ in range(3))
    wait_until(lambda: len(os.listdir(f"/proc/{planted.pid}/task")) == 1, "the threads to exit")
    run("sleep", 0.1)
    result = tracer.stop()

    window = sum(report["duration_ns"] for report in result.reports())
    rows = result.rows("threads")
    assert sum(total(row) for row in rows if row["tid"] == planted.pid) == window
    for tid, lived in lives.items():
        own = [row for row in rows if row["tid"] == tid]
        assert lived <= sum(map(total, own)) <= window - 0.1e9
        assert 0.19e9 <= sum(row["idle_ns"] for row in own) <= lived


def test_tsa_follows_a_command_and_sums_by_name():
    result = asp("tsa", "--by", "comm", "--format", "json", "--",
                 "sh", "-c", "sleep 0.2 & sleep 0.2; wait; exit 3", status=3)
    sleep = by_name(result.rows("threads"))["sleep"]
    assert sleep["threads"] == 2 and "tid" not in sleep
    assert 0.39e9 <= sleep["idle_ns"] <= 2 * result.report()["duration_ns"]
    assert result.rows("next")[0]["command"].endswith(" -- COMMAND")


def test_tsa_sums_a_process_under_its_own_name():
    planted = plant("mutex", "mutex", "poll")
    wait_until_asleep(planted.pid)
    report = tsa("-P", "-p", planted.pid).report()

    (row,) = report["tables"]["threads"]
    assert (row["pid"], row["comm"], row["threads"]) == (planted.pid, "thread_states", 4)
    assert (row["lock_ns"], row["idle_ns"]) == (2 * report["duration_ns"], report["duration_ns"])


def test_tsa_loses_none_of_12000_threads_even_as_they_exit():
    planted = plant(under=["prlimit", f"--stack={256 << 10}"])
    for _ in range(120):
        planted.send("poll " * 100)
        planted.expect("ready")
    tracer = start_asp("tsa", "-p", planted.pid, "-P", "--format", "json", "--interval", "200ms")
    tracer.expect("{")
    planted.wait()
    result = tracer.wait()

    first = result.reports()[0]
    assert total(first["tables"]["threads"][0]) == 12001 * first["duration_ns"]
    assert sum(row["threads"] for row in result.rows("threads")[1:]) >= 12001
    assert_nothing_else_lost(result, events=12_000)


@pytest.mark.parametrize("roles, state, part, command", [
    (["mutex", "mutex"], "lock", None, "asp-tsa --locks"),
    (["socket_recv"] * 3 + ["mutex"] * 3, "sleeping", "network", "asp-offcpu --state sleep"),
    (["spin"] * 4, "runnable", "queued", "asp-runqlat --blame"),
])
def test_tsa_names_a_next_command_that_runs(roles, state, part, command):
    idle, planted = plant("poll", "poll", "poll"), plant(*roles, cpus=[0])
    tids = [tid for tid in os.listdir(f"/proc/{idle.pid}/task") if int(tid) != idle.pid]
    (step,) = tsa("-p", planted.pid, "--tid", ",".join(tids)).rows("next")

    assert (step["state"], step["part"]) == (state, part)
    assert step["command"] == f"{command} -p {planted.pid} --duration 10"
    asp(*step["command"].removeprefix("asp-").split()[:-1], "50ms")


def test_tsa_does_not_advise_looking_into_itself():
    result = tsa("--comm", ASP.name, "--interval", "50ms")
    assert any(row["executing_ns"] for row in result.rows("threads"))
    assert not result.rows("next")


def test_tsa_does_not_advise_looking_into_its_helper(tmp_path):
    script = ('exec "$0" record --only tsa,use -o "$1" --duration 1.5 '
              '--comm "$(printf asp-helper-%04d $(($$ % 10000)))"')
    run("sh", "-c", script, ASP, tmp_path / "own.asp")
    result = asp("report", tmp_path / "own.asp", "--only", "tsa", "--format", "json")
    assert any(row["executing_ns"] for row in result.rows("threads"))
    assert not result.rows("next")


@pytest.mark.undisturbed
def test_tsa_fits_one_screen_with_the_busiest_first():
    """A switch at the edge of the interval takes microseconds off the spinner, and its lead."""
    planted = plant(*["poll"] * 20, "spin", *ROLES, cpus=[1])
    lines = asp("tsa", "-p", planted.pid, "300ms", 1, cpus=[0]).stdout.splitlines()

    assert len(lines) <= 22 and max(map(len, lines)) <= 80
    assert lines[1].split() == "TID COMM BUSY EXEC RUNQ SWAP SLEEP LOCK IDLE".split()
    bars = {line.split()[1]: line.split("|")[1] for line in lines if "|" in line}
    assert next(iter(bars)) == "spin" and "poll" not in bars
    assert set(bars["mutex"]) == {"#"} and set(bars["socket_read"]) == {"n"}
    assert len(set(map(len, bars.values()))) == 1
    assert "asp-tsa --locks" in lines[-1]


def test_tsa_without_a_target_ranks_dormant_readers_last():
    dormant, stuck = plant("pipe", "socket_recv"), plant("mutex")
    wait_until_asleep(dormant.pid)
    result = tsa()

    rows = by_name(result.rows("threads"))
    assert rows["pipe"]["other_ns"] == result.report()["duration_ns"]
    assert rows["pipe"]["busy_ns"] == rows["socket_recv"]["busy_ns"] == 0
    assert f"-p {stuck.pid} " in result.rows("next")[0]["command"]
    assert all(row["pid"] and row["tid"] for row in result.rows("threads"))


def test_tsa_keeps_to_a_cgroup_and_its_later_children():
    cgroup = Cgroup()
    plant("mutex")
    tracer = start_asp("tsa", "--cgroup", cgroup.path, "--format", "json")
    inside = plant("socket_recv", cgroup=cgroup.child())
    wait_until_asleep(inside.pid)
    rows = tracer.stop().rows("threads")

    assert {row["pid"] for row in rows} == {inside.pid}
    assert by_name(rows)["socket_recv"]["network_ns"] > 0


def test_tsa_keeps_hostile_names_as_text(tmp_path):
    link = os.fsencode(tmp_path) + b"/a\x1b[2J;\n<b>\xff"
    os.symlink(WORKLOADS / "thread_states", link)
    planted = Process(os.fsdecode(link))
    planted.expect("ready")

    assert tsa("-p", planted.pid, duration="20ms").rows("threads")[0]["comm"].startswith("a\x1b")
    text = asp("tsa", "-p", planted.pid, "20ms", 1).stdout
    assert "\x1b" not in text and "<b>" in text.splitlines()[2]


def test_tsa_needs_only_bpf_and_perfmon():
    planted = plant(*ROLES)
    wait_until_asleep(planted.pid)
    result = tsa("-p", planted.pid, "--locks", caps=["bpf", "perfmon"])

    assert_classed(by_name(result.rows("threads")), 0.99)
    assert result.stderr.count("CAP_SYS_PTRACE") == 1
    assert [row["type"] for row in result.rows("locks") if row["holder_tid"]] == ["flock"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_tsa_reports_once_on_a_signal(number):
    planted = plant("poll")
    report = start_asp("tsa", "-p", planted.pid, "--format", "json").stop(number).report()
    assert_books_balance(report)
    assert set(STATES) <= set(report["tables"]["threads"][0])


@pytest.mark.guest("icount")
def test_tsa_pmu_counts_each_threads_own_instructions():
    planted = plant("poll", cpus=[0])
    wait_until_asleep(planted.pid)
    tracer = start_asp("tsa", "--pmu", "-p", planted.pid, "--format", "json", cpus=[0])
    planted.send("counted")
    planted.expect("counted")
    rows = by_name(tracer.stop().rows("threads"))

    assert rows["counted"]["instructions"] == pytest.approx(40e6, rel=0.05)
    # The emulated CPU retires one instruction a cycle.
    assert rows["counted"]["ipc"] == pytest.approx(1, rel=0.05)
    assert rows["poll"]["ipc"] is None, "it never ran"


@pytest.mark.guest("icount")
def test_tsa_pmu_counts_a_thread_that_keeps_its_cpu():
    planted = plant(cpus=[1])
    tracer = start_asp("tsa", "--pmu", "-p", planted.pid, "--format", "json", "--interval", "20ms",
                       cpus=[0])
    planted.send("spin")
    wait_until(lambda: tracer.out.text().count('"spin"') >= 3, "three intervals")
    end(planted)
    spins = [row for row in tracer.wait().rows("threads") if row["comm"] == "spin"]

    assert spins[1]["cycles"] == pytest.approx(spins[1]["executing_ns"], rel=0.3), "at 1 GHz"


def test_tsa_pmu_gives_ipc_or_else_null_and_one_hint():
    planted = plant("spin")
    result = tsa("--pmu", "-p", planted.pid)

    spin = by_name(result.rows("threads"))["spin"]
    cycles = next(row for row in result.rows("counters") if row["event"] == "cycles")
    assert (spin["ipc"] is None) == (spin["cycles"] is None) == (cycles["value"] is None)
    assert result.stderr.count("no hardware PMU") == (spin["ipc"] is None)
    assert spin["executing_ns"] > 0


def test_tsa_shares_one_probe_with_offcpu_and_runqlat(tmp_path):
    planted = plant("mutex", "timer", "spin")
    wait_until(lambda: "futex" in "".join(
        wchan.read_text() for wchan in Path(f"/proc/{planted.pid}/task").glob("*/wchan")))
    recording = tmp_path / "all.asp"
    asp("record", "--only", "tsa,offcpu,runqlat", "-p", planted.pid, "--duration", 1,
        "-o", recording)
    result = asp("report", recording, "--format", "json")

    threads = result.rows("threads")
    off_cpu = sum(total(row) - row["executing_ns"] for row in threads)
    assert sum(row["time_ns"] for row in result.rows("stacks")) == pytest.approx(off_cpu, rel=0.05)
    assert sum(row["lock_ns"] for row in threads) == pytest.approx(
        result.reports()[0]["duration_ns"], rel=0.05)
    assert sum(row["latency_ns"]["count"] for row in result.rows("latency")) >= 2
